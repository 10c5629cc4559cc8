"""Comparing the newest items with the background, and with the oldest of the join window."""

from collections.abc import Sequence
from itertools import takewhile

from torch import Tensor

from sin.insight.drift import EARLIER, FEWEST, NEWEST, Alarm, new_topics, rate_jumps
from sin.insight.naming import Vocabulary
from sin.model import Model
from sin.models.backgrounds import BACKGROUND
from sin.progress import Track, untracked
from streamer.actions.labels.scorer import item_view, learnt, usable
from streamer.actions.recent import affordable
from streamer.actions.session import ClusterSession
from streamer.actions.stream.discovery import read
from streamer.actions.views import Alert, Drift
from topics.records import JoinItem

_SHOWN = 10  # items of an alert
_MOST_JUMPS = 20


def look(session: ClusterSession, track: Track = untracked) -> Drift:
    """It depends only on what Kafka holds, so every worker sees the same."""
    model, calibration = session.model(), session.versions().calibration
    since = calibration.ts if calibration else 0
    table = learnt(session, model).served().table
    arrivals = takewhile(lambda arrival: arrival[0] >= since, session.recent.arrivals())
    latest = affordable((item for _, item in arrivals), 2 * NEWEST)
    newest = affordable(latest[: len(latest) // 2], NEWEST)
    ids = {item.id for item in newest}
    oldest = takewhile(lambda item: item.id not in ids, session.recent.oldest(since))
    (newest, now), (earlier, then) = (
        usable(model, newest),
        usable(model, affordable(oldest, EARLIER)),
    )
    (vectors, tags), (before, tagged) = (
        read(model, table, now, track),
        read(model, table, then, track),
    )
    words = Vocabulary([x.content.text or "" for x in (*newest, *earlier)])

    def alert(change: Alarm, label: str | None, shown: Sequence[JoinItem]) -> Alert:
        return Alert(
            kind="rate" if label else "topic",
            label=label,
            keywords=words.keywords(change.rows) if change.share > change.before else [],
            share=round(change.share, 4),
            before=round(change.before, 4),
            window=change.window,
            since=newest[change.window - 1].ts,
            items=[item_view(item) for item in shown[:_SHOWN]],
        )

    topics = new_topics(vectors, _background(model, before))
    alerts = [alert(x, None, [newest[row] for row in x.rows]) for x in topics]
    for column, x in list(rate_jumps(tags, tagged).items())[:_MOST_JUMPS]:
        # What a fall shows is the items that no longer come.
        side, own = (newest, tags) if x.share > x.before else (earlier, tagged)
        alerts.append(
            alert(x, table.labels[column], [side[r] for r in own[:, column].nonzero()[0]])
        )
    enough = min(len(newest), len(earlier)) >= FEWEST
    return Drift(newest=len(newest), earlier=len(earlier), compared=enough, alerts=alerts)


def _background(model: Model, otherwise: Tensor) -> Tensor:
    """A model for any domain has one from other streams until it is calibrated."""
    own = model.tensors.get(BACKGROUND)
    if own is None or model.needs_calibration or own.shape[1:] != otherwise.shape[1:]:
        return otherwise
    return own.float().cpu()

"""Comparing the newest items with the background, and with the oldest of the join window."""

from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from torch import Tensor

from sin.heads import Table
from sin.insight.discovery import TYPICAL, Vocabulary, is_dismissed
from sin.insight.drift import EARLIER, FEWEST, NEWEST, Alarm, new_topics, rate_jumps
from sin.model import Model
from sin.models.backgrounds import BACKGROUND
from sin.models.builtin.model import BuiltinModel
from sin.progress import Track, untracked
from streamer.actions.labels.scorer import current_heads, embed_and_tag, item_view, learnable_items
from streamer.actions.recent import limited_sample
from streamer.actions.session import ClusterSession
from streamer.actions.stream.dismissals import dismissed_means
from streamer.actions.views import Alert, Drift, Rise
from topics.records import JoinItem

_MOST_JUMPS = 20


class Change(NamedTuple):
    alarm: Alarm
    label: str | None  # None for a new topic
    items: list[JoinItem]
    dismissed: bool = False

    @property
    def rise(self) -> Rise:
        _, window, share, before = self.alarm
        return Rise(share=round(share, 4), before=round(before, 4), window=window)


class Comparison(NamedTuple):
    """The items that were compared, and the changes between them."""

    newest: list[JoinItem]
    earlier: list[JoinItem]
    found: list[Change]

    def alerts(self) -> list[Alert]:
        """Describe the changes that nobody has dismissed."""
        if not (standing := [change for change in self.found if not change.dismissed]):
            return []
        words = Vocabulary([x.content.text or "" for x in (*self.newest, *self.earlier)])
        return [_alert(change, words, self.newest) for change in standing]


def detect(session: ClusterSession, *, track: Track = untracked) -> Drift:
    """Report new topics, and labels whose rates have jumped.

    It depends only on what Kafka holds, so every worker sees the same. A topic that is dismissed,
    or for which someone has made a label, is no longer reported, and neither is that label's rise.
    """
    newest, earlier, _ = comparison = compare(session, session.model(), track)
    enough, alerts = min(len(newest), len(earlier)) >= FEWEST, comparison.alerts()
    return Drift(newest=len(newest), earlier=len(earlier), compared=enough, alerts=alerts)


def compare(session: ClusterSession, model: Model, track: Track) -> Comparison:
    """Find the changes among the newest items since the last calibration."""
    calibration = session.versions().calibration
    since = calibration.ts if calibration else 0
    table = current_heads(session, model).served().table
    arrivals = takewhile(lambda arrival: arrival[0] >= since, session.recent.arrivals())
    latest = limited_sample((item for _, item in arrivals), 2 * NEWEST)
    newest = limited_sample(latest[: len(latest) // 2], NEWEST)
    ids = {item.id for item in newest}
    oldest = takewhile(lambda item: item.id not in ids, session.recent.oldest(since))
    newest, now = learnable_items(model, newest)
    earlier, then = learnable_items(model, limited_sample(oldest, EARLIER))
    vectors, tags = embed_and_tag(model, table, now, track)
    earlier_vectors, earlier_tags = embed_and_tag(model, table, then, track)

    was_made_for = partial(_was_made_for, session, model, table, latest)
    changes, usual = [], _background(model, earlier_vectors)
    for x in new_topics(vectors, usual):
        # A label that tags much else, such as a fallback, is not the topic's own.
        own = (tags[x.rows].mean(0) >= 0.5) & (tags[: x.window].mean(0) <= 2 * x.share)
        if not any(was_made_for(column, x) for column in own.nonzero()[0]):
            typical, unwanted = vectors[x.rows[:TYPICAL]], dismissed_means(session, model)
            dismissed = is_dismissed(typical, usual.mean(0), unwanted)
            changes.append(Change(x, None, [newest[row] for row in x.rows], dismissed))
    for column, x in list(rate_jumps(tags, earlier_tags).items())[:_MOST_JUMPS]:
        if x.share > x.before and was_made_for(column, x):
            continue
        # For a rate that fell, show the earlier items: those are the kind that no longer comes.
        items, tagged = (newest, tags) if x.share > x.before else (earlier, earlier_tags)
        rows = tagged[:, column].nonzero()[0]
        changes.append(Change(x, table.labels[column], [items[row] for row in rows]))
    return Comparison(newest, earlier, changes)


def _was_made_for(
    session: ClusterSession,
    model: Model,
    table: Table,
    latest: Sequence[JoinItem],
    column: int,
    rise: Alarm,
) -> bool:
    """Tell whether a rise was under way when this label was made.

    It was if the label tags the items of that time at half of the present share, or more.
    """
    ledger = session.ledger()
    if not (made := ledger.named_at(ledger.names.of(table.labels[column]))):
        return False
    around = [item for item in latest if item.ts <= made] or session.recent.oldest(made)
    _, inputs = learnable_items(model, limited_sample(around, rise.window))
    _, tags = embed_and_tag(model, table, inputs)
    return bool(inputs) and tags[:, column].mean() >= rise.share / 2


def _alert(change: Change, words: Vocabulary, newest: Sequence[JoinItem]) -> Alert:
    alarm = change.alarm
    return Alert(
        kind="rate" if change.label else "topic",
        label=change.label,
        keywords=words.keywords(alarm.rows) if alarm.share > alarm.before else [],
        **dict(change.rise),
        since=newest[alarm.window - 1].ts,
        items=[item_view(item) for item in change.items[:TYPICAL]],
    )


def _background(model: Model, otherwise: Tensor) -> Tensor:
    """Return the model's background, unless that still comes from other people's streams."""
    own = model.tensors.get(BACKGROUND)
    if isinstance(model, BuiltinModel):  # whose encoder may have been fitted since
        own = model.background.own_vectors
    if own is None or model.needs_calibration or own.shape[1:] != otherwise.shape[1:]:
        return otherwise
    return own.float().cpu()

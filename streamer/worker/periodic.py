"""Looking at the stream unasked: for drift, and for audits whose figures are out of date."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable

from sin.errors import SinError
from streamer import metrics
from streamer.actions.labels import audits
from streamer.actions.session import ClusterSession
from streamer.actions.session_thread import LaneName, SessionThread
from streamer.actions.stream import drift
from streamer.actions.views import Alert
from streamer.worker.service import Streamer

log = logging.getLogger(__name__)

_SHARE = 0.03  # of one core, at most
_LONGEST_REST = 600.0  # seconds
_AUDITS_A_LOOK = 20


class PeriodicJobs:
    """It looks only on the worker whose collector is active, so a cluster does this once."""

    def __init__(
        self, streamer: Streamer, lane: Callable[[LaneName], SessionThread], every: float
    ) -> None:
        self._streamer, self._lane, self._every = streamer, lane, every
        self._seen: object = None  # the state of the stream at the last look
        self._alerts: list[Alert] = []
        self._began: dict[str | None, int] = {}  # when each standing alert was first seen

    async def run(self) -> None:
        context, spent = await self._streamer.context(), 0.0
        while True:
            await asyncio.sleep(max(self._every, min(spent / _SHARE, _LONGEST_REST)))
            if not context.collecting:
                metrics.drift.clear()
                continue
            try:
                spent = await self._lane("monitoring").submit(self._look)
            except SinError as error:
                log.debug("Could not look at the stream: %s", error)
            except Exception:
                log.exception("Looking at the stream failed. Tagging goes on")

    def _look(self, session: ClusterSession) -> float:
        """Returns the seconds of work."""
        began, heads = time.thread_time(), session.heads()
        ends = session.cluster.scanner.bounds(session.topics.predictions)
        if self._seen != (state := (ends, heads.fingerprint)):
            self._report(drift.look(session).alerts)
            self._seen = state
        kinds = Counter(alert.kind for alert in self._alerts)
        for kind in ("topic", "rate"):
            metrics.drift.labels(kind).set(kinds[kind])
        names = session.register().names
        changes = {label and names.of(label): ts for label, ts in self._began.items()}
        audits.renew(session, audits.outdated(session, changes)[:_AUDITS_A_LOOK], changes)
        return time.thread_time() - began

    def _report(self, alerts: list[Alert]) -> None:
        """Each change is logged when it begins. The log gets no words of the items."""
        for alert in alerts:
            if alert.label not in self._began:
                log.warning(
                    "Drift: %s %.1f%% of the last %d items, against %.1f%% before. "
                    "The command `drift` shows them.",
                    f"the label {alert.label!r} tags" if alert.label else "a new topic makes up",
                    *(100 * alert.share, alert.window, 100 * alert.before),
                )
        if self._alerts and not alerts:
            log.info("Drift: the stream is as it was again")
        self._began = {x.label: self._began.get(x.label, x.since) for x in alerts}
        self._alerts = alerts

"""How the agents of one worker share its cores."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

# All times are in seconds.
_ADAPTER_BURST = 15.0  # of work without a rest, which is hundreds of labels
_ADAPTER_SHARE = 0.1  # of the time, after that
_ADAPTER_LONGEST_REST = 10.0  # a rebalance or a stop waits for it
_TAGGER_LONGEST_WAIT = 0.3  # for the adapter, before each batch
_TAGGER_WAITS_ABOVE = 2.0  # of the adapter's budget: one that has used its burst is not waited for
_TUNER_SHARE = 0.25  # of the time
_TUNER_LONGEST_REST = 10.0
_JOINER_PAUSE, _JOINER_LONGEST_WAIT = 0.03, 0.3


class Scheduler:
    """Decides which agent waits while the tagger has a backlog. Without one, there is time for all.

    New labels come first, since an item that is tagged without them stays so. The adapter has a
    budget, so that a flood of labels cannot stop the tagging.
    """

    def __init__(self) -> None:
        self.runs_cluster_jobs = False  # true on one worker: that whose collector is active
        self.tagger_sends = 0  # grows while there is live traffic
        self._backlog = self._tagging = self._adapting = False
        self._budget_full_at = float("-inf")
        self._tuner_woke = float("inf")

    def note_backlog(self, backlog: bool) -> None:
        """Note whether items are waiting. Once none are, the adapter's budget is full again."""
        self._backlog = backlog
        if not backlog:
            self._budget_full_at = float("-inf")

    def note_tagger_send(self) -> None:
        self.tagger_sends += 1

    @asynccontextmanager
    async def tagger_turn(self) -> AsyncIterator[None]:
        """Let a busy adapter go first for a moment, and mark the tagger as busy in the block."""
        self._tagging = True
        if self._backlog and self.adapter_budget(time.monotonic()) > _TAGGER_WAITS_ABOVE:
            await _wait_while(lambda: self._adapting, _TAGGER_LONGEST_WAIT)
        yield
        self._tagging = False

    async def rest_adapter(self) -> None:
        """Wait while the tagger has a backlog and the adapter is over its budget."""
        while self._backlog and self.adapter_budget(time.monotonic()) < 0:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    @contextmanager
    def adapter_turn(self) -> Iterator[None]:
        """Mark the adapter as busy in the block."""
        self._adapting = True
        yield
        self._adapting = False

    def charge_adapter(self, seconds: float, now: float) -> None:
        """Take work that has just ended out of the adapter's budget."""
        full_at = max(self._budget_full_at, now - seconds) + seconds / _ADAPTER_SHARE
        latest = now + _ADAPTER_BURST / _ADAPTER_SHARE + _ADAPTER_LONGEST_REST
        self._budget_full_at = min(full_at, latest)

    def adapter_budget(self, now: float) -> float:
        """Return the seconds that the adapter may work before it must rest."""
        return _ADAPTER_BURST - max(self._budget_full_at - now, 0) * _ADAPTER_SHARE

    def rest_tuner(self) -> None:
        """Hold the tuning's thread after a step, so that it keeps to its share of the time."""
        now = time.monotonic()
        due = now + min((now - self._tuner_woke) * (1 / _TUNER_SHARE - 1), _TUNER_LONGEST_REST)
        while self._backlog and time.monotonic() < due:
            time.sleep(0.02)
        self._tuner_woke = time.monotonic()

    async def rest_joiner(self) -> None:
        """Pause after a batch that nobody waits for, so that items come in fewer batches."""
        await asyncio.sleep(_JOINER_PAUSE)
        await _wait_while(lambda: self._backlog and self._tagging, _JOINER_LONGEST_WAIT)


async def _wait_while(condition: Callable[[], bool], at_most: float) -> None:
    deadline = time.monotonic() + at_most
    while condition() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.03)

"""The adapter's second job: taking up requests to tune the encoder.

An adapter claims a request by writing its progress to `heads`, and writes it again every second.
The last record decides whose job it is. Once those records stop, any adapter begins it anew.
"""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import partial
from typing import TypeVar

from sin.errors import SinError
from streamer.actions.cluster import tuning_run
from streamer.actions.cluster.tuning_run import HoldsForgotten, Superseded, TuningResult
from streamer.actions.session_thread import LaneName, SessionThread
from streamer.agents.base import Context
from streamer.clock import now_ms
from streamer.errors import Unreachable
from streamer.kafka.publisher import Outgoing
from topics.heads import SILENT_TUNER_AFTER, TuningJob, TuningProgress

log = logging.getLogger(__name__)
T = TypeVar("T")

_LOOK_EVERY, _REPORT_EVERY = 0.25, 1.0  # seconds
_GPU_HEAD_START = 2.0  # seconds, in which only an adapter with a GPU claims a job
_MOST_ATTEMPTS = 5  # or a tuning that takes too much memory would end one adapter after another
_GIVEN_UP = f"{_MOST_ATTEMPTS} adapters ended while tuning: see whether they ran out of memory"


async def take_tuning_jobs(context: Context, thread: Callable[[LaneName], SessionThread]) -> None:
    """Do every tuning that is wanted and that no other adapter does, until cancelled."""
    versions, seen, since = context.versions, None, 0.0
    delay = _GPU_HEAD_START * (context.model.device.type != "cuda")
    await context.heads_log.catch_up()
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        if (job := versions.tuning_job) != seen:
            seen, since = job, time.monotonic()
        if not (job and job.is_open) or versions.behind or versions.serving.to_relearn():
            continue
        if time.monotonic() - since >= delay + SILENT_TUNER_AFTER * bool(job.progress):
            await _Attempt(context, job).run(thread("tuning"))


class _Attempt:
    """One adapter's turn at a job. A thread tunes, while the event loop reports on it."""

    def __init__(self, context: Context, job: TuningJob) -> None:
        self._context, self._request, self._is_over = context, job.request, False
        self._progress = TuningProgress(
            base=job.request.base,
            request=job.request.id,
            adapter=uuid.uuid4().hex[:8],
            device=context.model.device.type,
            attempt=job.progress.attempt + 1 if job.progress else 1,
            ts=now_ms(),
            step="Reading examples",
        )

    async def run(self, thread: SessionThread) -> None:
        """Claim the job, and see it to its end unless it is cancelled or taken over."""
        if self._progress.attempt > _MOST_ATTEMPTS:
            return await self._finish(TuningResult("failed", _GIVEN_UP))
        log.info("Tuning the encoder on %s, for %s", self._progress.device, self._request.source)
        await self._report()
        work = asyncio.create_task(self._tune(thread))
        try:
            while not (await asyncio.wait([work], timeout=_REPORT_EVERY))[0]:
                await self._context.heads_log.catch_up()
                self._is_over |= not self._is_ours()
                if not self._is_over:
                    await self._report()
        finally:
            self._is_over = True
            work.cancel()
        job = self._context.versions.tuning_job
        if (result := work.result()) and job and job.request.id == self._request.id:
            await self._finish(result)

    async def _tune(self, thread: SessionThread) -> TuningResult | None:
        work = partial(tuning_run.run, request=self._request, track=self._track)
        while not self._is_over:
            try:
                return await thread.submit(work)
            except Superseded:
                break
            except HoldsForgotten:
                log.info("Tuning begins again, since an item that it has read is forgotten")
            except Unreachable as error:
                log.warning("Tuning has to begin again: %s", error)
            except SinError as error:
                return TuningResult("failed", str(error))
            except Exception as error:
                log.exception("Tuning failed. Tagging goes on")
                return TuningResult("failed", f"{type(error).__name__}: see the adapter's log")
            await asyncio.sleep(_REPORT_EVERY)
        log.info("Tuning stops here, since it was cancelled or another adapter has it")
        return None

    def _track(self, steps: Iterable[T], description: str, /) -> Iterator[T]:
        """Note each step, stop if the job is over, and leave the tagger its time."""
        progress, total = self._progress, len(steps) if isinstance(steps, Sized) else None
        for done, step in enumerate(steps):
            if self._is_over:
                raise Superseded
            self._progress = progress.model_copy(
                update={"step": description, "done": done, "total": total}
            )
            self._context.scheduler.rest_tuner()
            yield step

    def _is_ours(self) -> bool:
        job = self._context.versions.tuning_job
        latest = job.progress if job and job.is_open else None
        return bool(latest and latest.adapter == self._progress.adapter)

    async def _finish(self, result: TuningResult) -> None:
        log.info("Tuning has ended (%s): %s", result.outcome, result.summary)
        self._progress = self._progress.model_copy(update=result._asdict())
        await self._report()

    async def _report(self) -> None:
        context, record = self._context, self._progress.model_copy(update={"ts": now_ms()})
        topic = context.topics.heads
        await context.publisher.publish([Outgoing(topic, record.key, record.encode(), 0)])
        await context.heads_log.catch_up()

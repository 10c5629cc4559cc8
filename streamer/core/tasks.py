"""The tasks topic, folded."""

from typing import Literal, TypeVar

from topics.tasks import Backfill, Cancellation, Resent, Task

BackfillState = Literal["running", "done", "incomplete", "cancelled"]
T = TypeVar("T")


class Tasks:
    def __init__(self) -> None:
        self._latest: dict[str, Task] = {}

    def add(self, key: str, task: Task | None) -> None:
        """Progress never goes back, whichever worker wrote it."""
        held = self._latest.get(key)
        if task is None:
            self._latest.pop(key, None)
        elif not (isinstance(held, Backfill) and isinstance(task, Backfill)) or (
            task.done > held.done
        ):
            self._latest[key] = task

    def backfills(self) -> list[Backfill]:
        """Oldest first."""
        return sorted(self.of(Backfill), key=lambda backfill: (backfill.started, backfill.id))

    def state(self, backfill: Backfill) -> BackfillState:
        if backfill.done >= backfill.total:
            return "incomplete" if backfill.interrupted else "done"
        return "cancelled" if Cancellation(cancel=backfill.id).key in self._latest else "running"

    def resent(self) -> list[Resent]:
        return self.of(Resent)

    def of(self, kind: type[T]) -> list[T]:
        return [task for task in self._latest.values() if isinstance(task, kind)]

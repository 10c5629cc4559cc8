"""The tasks topic, folded, and the rules by which a backfill tags a past item."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, TypeVar

from msgspec.json import encode

from streamer.ledger.ledger import Ledger
from topics.limits import MAX_TAGS
from topics.messages import BackfillMark, Content, Prediction, ScoredLabel
from topics.plain import PlainContent
from topics.records import digest
from topics.tasks import Backfill, Cancellation, Resent, Task


def scope(backfill: Backfill, ledger: Ledger, live: Mapping[str, str]) -> dict[str, str]:
    """Select the live labels, as a map from id to name, that this backfill is for.

    A label brings its ancestors.
    """
    chosen = set(map(ledger.names.of, backfill.labels))
    chosen.update(*(ledger.ancestors.get(label, ()) for label in chosen))
    return {label: name for label, name in live.items() if not chosen or label in chosen}


def amend(
    predictions: Sequence[Prediction],
    items: Sequence[PlainContent],
    backfill: Backfill,
    labels: Mapping[str, str],
    ledger: Ledger,
    exclusive: bool,
) -> None:
    """Mark predictions as backfilled, limit them to `labels`, and apply people's verdicts.

    A confirmed tag displaces its rivals in its group, and the fallback. A tag that goes takes its
    descendants with it. A verdict on another content of the same id is left out.
    """
    mark = BackfillMark(id=backfill.id, labels=sorted(labels.values()) if backfill.labels else None)
    ids = {name: label for label, name in labels.items()}
    settings = cache(ledger.register.settings)

    def group(label: str) -> str | None:
        return "" if exclusive else settings(label).group_id

    def above(label: str) -> tuple[str, ...]:
        return ledger.ancestors.get(label, ())

    def displaces(confirmed: str, guessed: str) -> bool:
        if confirmed in above(guessed) or guessed in (confirmed, *above(confirmed)):
            return False
        if group(guessed) is None:
            return settings(guessed).fallback and {*above(guessed)[:1]} <= {*above(confirmed)}
        return group(guessed) == group(confirmed)

    for prediction, item in zip(predictions, items, strict=True):
        guessed = {ids[tag.label]: tag for tag in prediction.tags if tag.label in ids}
        said = ledger.said(prediction.id, guessed)
        if said:
            content = PlainContent(item.text, item.features)
            seen = digest(Content.model_validate_json(encode(content)).encode())
            outdated = {
                x for x, (_, judged) in ledger.judged(prediction.id).items() if judged != seen
            }
            said = {label: yes for label, yes in said.items() if label not in outdated}
        confirmed = [x for x in sorted(said) if said[x] and not settings(x).retired]
        tags = [
            ScoredLabel(label=labels[label], score=1, confirmed=True)
            for label in sorted(confirmed, key=lambda label: len(above(label)))
            if label in labels
        ]
        gone = {x for x in said if not said[x]}
        gone.update(x for x in guessed if x not in said and any(displaces(y, x) for y in confirmed))
        tags += [
            tag for x, tag in guessed.items() if x not in said and gone.isdisjoint((x, *above(x)))
        ]
        prediction.tags, prediction.backfill = tags[:MAX_TAGS], mark


BackfillState = Literal["running", "done", "incomplete", "cancelled"]
T = TypeVar("T")


class Tasks:
    """The latest record of each key in the tasks topic."""

    def __init__(self) -> None:
        self._latest: dict[str, Task] = {}

    def add(self, key: str, task: Task | None) -> None:
        """Apply a record or a tombstone. A backfill's progress never goes back."""
        held = self._latest.get(key)
        if task is None:
            self._latest.pop(key, None)
        elif not (isinstance(held, Backfill) and isinstance(task, Backfill)) or (
            task.done > held.done
        ):
            self._latest[key] = task

    def backfills(self) -> list[Backfill]:
        """List the backfills, oldest first."""
        return sorted(self.of(Backfill), key=lambda backfill: (backfill.started, backfill.id))

    def state(self, backfill: Backfill) -> BackfillState:
        if backfill.done >= backfill.total:
            return "incomplete" if backfill.interrupted else "done"
        return "cancelled" if Cancellation(cancel=backfill.id).key in self._latest else "running"

    def resent(self) -> list[Resent]:
        return self.of(Resent)

    def of(self, kind: type[T]) -> list[T]:
        """List the tasks of one class."""
        return [task for task in self._latest.values() if isinstance(task, kind)]

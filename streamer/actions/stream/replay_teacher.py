"""Teaching a running worker exactly the evidence of an evaluation protocol."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic import ValidationError

from sin.content import Content, Sparse
from sin.evaluation.pool import Pool
from sin.evaluation.protocols import Task, arrivals
from sin.progress import Track
from streamer.actions.files.reading import ExampleRow
from streamer.actions.labels.teaching import settle, teach, wait_for_adapter
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from streamer.kafka.receipts import Receipts
from topics import messages
from topics.messages import Annotation
from topics.records import Statement


def wire_content(content: Content) -> dict[str, Any]:
    """An item's `text` or `features` field."""
    if isinstance(content, str):
        return {"text": content}
    if isinstance(content, Sparse):
        indices, values = list(content.indices), list(content.values)
        return {"features": messages.SparseFeatures(indices=indices, values=values)}
    return {"features": list(content)}


def reviews(pool: Pool, task: Task, seed: int) -> Iterator[Annotation]:
    """`complete` annotations under which each label has the evidence of the `reviewed` task.

    A worker counts reviews against a label from its earliest positive on, with no end. So the
    items go last to first: each label is born with its last shot, and is retracted from the few
    items before its first.
    """
    stream = arrivals(pool, seed)
    places = {row: place for place, row in enumerate(stream.tolist())}
    labels = np.array(task.labels, dtype=object)
    first, last = (np.array([places[x.positives[end]] for x in task.lessons]) for end in (0, -1))
    truth = pool.truth(stream, task.labels)
    for place in range(last.max(), -1, -1):
        yield Annotation(
            item_id=pool.item_id(stream[place]),
            item=messages.Content(**wire_content(pool.data.contents[stream[place]])),
            labels=labels[truth[place] & (place <= last)].tolist(),
            retract=labels[place < first].tolist(),
            complete=True,
        )


class Teacher:
    def __init__(
        self, cluster: Cluster, pool: Pool, task: Task, patience: float, track: Track
    ) -> None:
        self._cluster = cluster
        self._pool = pool
        self._task = task
        self._patience = patience
        self._track = track
        self._receipts = Receipts(cluster)

    def shown(self) -> list[str]:
        """The labels as the worker spells them."""
        return [receipt.label for receipt in self._receipts.of(self._task.labels)]

    def retract_earlier_replays(self) -> None:
        """Their reviews need no undoing, being older than any positive that follows."""
        said, prefix = defaultdict(set), self._pool.item_id("")
        for record in self._cluster.reader(self._cluster.topics.evidence, from_start=True).to_end():
            with suppress(ValidationError):  # a tombstone, or not written by a worker
                statement = Statement.decode(record.value or b"")
                if statement.labels and statement.item_id.startswith(prefix):
                    said[statement.item_id].update(statement.labels)
        self._annotate(Annotation(item_id=x, retract=sorted(said[x])) for x in said)
        self._settle()
        self._check_untaught()

    def teach_shots(self) -> list[float]:
        """Seconds from each label's last annotation to its `live` receipt, one label at a time."""

        def shot(label: str, row: int) -> Annotation:
            return Annotation(item_id=self._pool.item_id(row), labels=[label])

        lessons, delays = self._task.lessons, []
        self._annotate(shot(x.name, row) for x in lessons for row in x.positives[:-1])
        self._settle()
        self._check_shots()
        for lesson in self._track(lessons, "Teaching labels"):
            start = time.monotonic()
            self._annotate([shot(lesson.name, lesson.positives[-1])])
            self._await_live([lesson.name])
            delays.append(time.monotonic() - start)
        self._settle()  # a past label is live all along
        return delays

    def teach_reviews(self, seed: int) -> None:
        rows = [ExampleRow(*row) for row in enumerate(reviews(self._pool, self._task, seed))]
        taught = teach(self._cluster, rows, self._patience, self._track, self._receipts)
        if refused := taught.refused:
            raise UserError(f"the worker refused {len(refused)} reviews: {refused[min(refused)]}")
        self._check_shots()
        self._await_live(self._task.labels)

    def _settle(self) -> None:
        settle(self._cluster, self._patience)
        self._receipts.catch_up()
        wait_for_adapter(self._receipts, self._task.labels, self._patience)

    def _await_live(self, labels: list[str]) -> None:
        for label in labels:
            if not self._receipts.wait([label], lambda r: r.state == "live", self._patience):
                raise UserError(
                    f"{label!r} did not go live in {self._patience:g} s: "
                    "check that a worker has the adapter role and the same model, and that "
                    "approval is off"
                )

    def _check_untaught(self) -> None:
        for receipt in self._receipts.of(self._task.labels):
            adjusted = receipt.threshold or receipt.state in ("muted", "retired")
            if receipt.positives or receipt.negatives or adjusted:
                raise UserError(
                    f"{receipt.label!r} has other examples or settings here, which would change "
                    "the figures: run the worker and the replay with another SIN_PREFIX"
                )

    def _check_shots(self) -> None:
        shots = self._cluster.settings.shots
        for receipt in self._receipts.of(self._task.labels):
            if receipt.needed != shots:
                raise UserError(
                    f"the worker needs {receipt.needed} shots a label and this replay sends "
                    f"{shots}: give both the same SIN_SHOTS"
                )

    def _annotate(self, annotations: Iterable[Annotation]) -> None:
        encoded = ((annotation.item_id, annotation.encode()) for annotation in annotations)
        self._cluster.produce(self._cluster.topics.annotations, encoded)

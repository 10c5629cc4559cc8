"""Replaying labelled data through a running worker, under a stream protocol."""

import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from sin.content import Content, Sparse
from sin.datasets.catalogue import Benchmark
from sin.evaluation.plan import Plan, plan
from sin.evaluation.protocols import Pool, Task, arrival_order
from sin.evaluation.request import Request
from sin.evaluation.run import encode_pool
from sin.evaluation.split_methods import SplitMethods
from sin.metrics import Quality, accuracies, quality
from sin.model import Model
from sin.models.training_data import check_items
from sin.progress import Track
from streamer.actions.files.reading import ExampleRow
from streamer.actions.labels.teaching import teach, wait_for_adapter, wait_for_annotations
from streamer.actions.session import ClusterSession
from streamer.actions.stream.sending import ItemStream, TimedPrediction
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from topics import messages
from topics.codec import explain
from topics.messages import Annotation, Item
from topics.records import Statement

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Delay:
    median_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Delay":
        return cls(*(np.percentile(seconds, [50, 99]) * 1000).tolist())


@dataclass(frozen=True)
class ReplayReport:
    data: str
    protocol: str
    model: str
    shots: int
    labels: int
    items: int
    answered: int
    true_tags_per_item: float
    sin: Quality
    centroid: Quality
    rate_only: Quality | None
    tagged_right: float | None  # in exclusive mode, of the items that have a label
    out_of_scope_untagged: float | None
    items_per_second: float
    item_delay: Delay
    label_delay: Delay | None  # reviews teach many labels at once, so it is not measured


class Replay:
    """A benchmark that teaches a running worker, streams test items and scores the tags."""

    def __init__(self, cluster: Cluster, model: Model, patience: float, track: Track) -> None:
        self._cluster = cluster
        self._model = model
        self._patience = patience
        self._track = track
        self._stream = ItemStream(cluster)
        self._session = ClusterSession(cluster, lambda: model, patience)
        self._tagging = model.fingerprint  # the model of the last prediction

    def run(
        self, name: str, data: Benchmark, protocol: str | None, seed: int | None, rate: float | None
    ) -> ReplayReport:
        """Replay the data, and compare the worker's tags with offline baselines.

        `seed` draws the shots. Without one they are those of the split's own seed.
        """
        model, run, shots = self._model, uuid.uuid4().hex[:8], self._cluster.settings.shots
        protocol = protocol or ("gfsl" if model.exclusive else "taught")
        if (protocol == "gfsl") != model.exclusive:
            raise UserError(
                "exclusive mode is replayed under gfsl, and only it: leave out --protocol, and "
                "give the worker and the replay the same SIN_EXCLUSIVE"
            )
        seed = (model.split.seed if model.split else 0) if seed is None else seed
        pool, request = Pool.of(name, data), Request(protocol, shots=[shots], seeds=[seed])
        (planned,) = plan(pool, request.fitted(name, pool.data), model)
        _check_sendable(pool, model)
        exam = planned.tables[0].testing
        (task,), (truth,) = exam.tasks, exam.truths

        def item(item_id: str, row: int) -> Item:
            return Item(id=item_id, **wire_content(pool.data.contents[row]))

        self._predictions([item(f"{name}-{run}-probe", task.queries[0])], "Probing")
        teacher = ReplayTeacher(self._session, pool, task, self._track)
        teacher.retract_earlier_replays()
        if protocol == "reviewed":
            teacher.teach_reviews(planned.seed)
            label_delay = None
        else:
            rows = sorted({row for lesson in task.lessons for row in lesson.positives})
            self._predictions([item(pool.item_id(row), row) for row in rows], "Sending the shots")
            label_delay = Delay.of(teacher.teach_shots())
        items = [item(f"{name}-{run}-{index}", row) for index, row in enumerate(task.queries)]
        answers = self._predictions(items, "Streaming test items", rate)

        tags = [{tag.label for tag in answers[item.id].prediction.tags} for item in items]
        shown = teacher.label_names()
        emitted = np.array([[label in found for label in shown] for found in tags])
        chosen = accuracies(emitted.astype(float), emitted, truth) if model.exclusive else {}
        baselines, times = self._baselines(pool, planned, protocol), answers.values()
        seconds = max(a.received for a in times) - min(a.sent for a in times)
        return ReplayReport(
            data=name,
            protocol=protocol,
            model=self._tagging,
            shots=shots,
            labels=len(task.labels),
            items=len(items),
            answered=len(answers),
            true_tags_per_item=float(truth.sum(1).mean()),
            sin=quality(emitted, truth),
            centroid=baselines["centroid"],
            rate_only=baselines.get("rate-only"),
            tagged_right=chosen.get("tagged_right"),
            out_of_scope_untagged=chosen.get("out_of_scope_untagged"),
            items_per_second=len(items) / seconds,
            item_delay=Delay.of([a.received - a.sent for a in times]),
            label_delay=label_delay,
        )

    def _predictions(
        self, items: list[Item], title: str, rate: float | None = None
    ) -> dict[str, TimedPrediction]:
        answers = {}
        arriving = self._stream.predictions(items, self._patience, rate)
        for _, answer in zip(self._track(items, title), arriving, strict=True):
            if answer.prediction.model != self._tagging:
                self._switch_to(answer.prediction.model)
            answers[answer.prediction.id] = answer
        return answers

    def _switch_to(self, model: str) -> None:
        """Go on with what the cluster has made of our model, and refuse any other."""
        ours, stored = self._model.fingerprint, self._session.stored_models()
        if model not in {ours, *(x.model for x in stored.changes.values() if x.base == ours)}:
            raise UserError(
                f"the worker runs model {model}, but the labels held out here are those of {ours}: "
                "restart the worker, or give both the same SIN_MODEL and SIN_EXCLUSIVE"
            )
        if self._tagging == ours:
            log.warning(
                "The cluster has fitted the model to its stream, so the figures are not those of "
                "`evaluate`. For those, use a new SIN_PREFIX and SIN_CALIBRATE=manual"
            )
        self._tagging = model

    def _baselines(self, pool: Pool, plan: Plan, protocol: str) -> dict[str, Quality]:
        """Score the baselines offline on the same evidence, as `evaluate` does."""
        model, (tuning, exam) = self._model, plan.tables[0]
        items = encode_pool(pool, model, None, model.device.type, self._track)
        split_methods = SplitMethods(pool, items, plan.split, lambda: model, self._track)
        names = ["centroid", "rate-only"] if protocol == "reviewed" else ["centroid"]
        methods = ((name, split_methods.method(name, tuning)) for name in names)
        return {
            name: quality(method(exam.tasks)[0].decisions, exam.truths[0])
            for name, method in methods
            if method
        }


def _check_sendable(pool: Pool, model: Model) -> None:
    """Refuse rows that no message could hold, before anything is taught."""
    check_items(pool.data.contents, model.encoder)
    try:
        for content in pool.data.contents:
            messages.Content(**wire_content(content))
        for label in pool.data.labels:
            Annotation(item_id=pool.item_id(len(pool.data.contents)), labels=[label])
    except ValidationError as error:
        raise UserError(f"{pool.name} cannot be sent ({explain(error)}): mend that row") from None


def wire_content(content: Content) -> dict[str, Any]:
    """Convert content to an item's `text` or `features` field."""
    if isinstance(content, str):
        return {"text": content}
    if isinstance(content, Sparse):
        indices, values = list(content.indices), list(content.values)
        return {"features": messages.SparseFeatures(indices=indices, values=values)}
    return {"features": list(content)}


def reviews(pool: Pool, task: Task, seed: int) -> Iterator[Annotation]:
    """Make `complete` annotations that give each label the evidence of the `reviewed` task.

    A worker counts reviews against a label from its earliest positive on, with no end. So the items
    go last to first: each label starts with its last shot, and is retracted from the few items
    before its first.
    """
    stream = arrival_order(pool, seed)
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


class ReplayTeacher:
    """Teaches a running worker exactly the evidence of an evaluation task."""

    def __init__(self, session: ClusterSession, pool: Pool, task: Task, track: Track) -> None:
        self._session, self._cluster = session, session.cluster
        self._pool = pool
        self._task = task
        self._patience = session.patience
        self._track = track
        self._receipts = session.receipts()

    def label_names(self) -> list[str]:
        """Return the task's labels as the worker spells them."""
        return [receipt.label for receipt in self._receipts.of(self._task.labels)]

    def retract_earlier_replays(self) -> None:
        """Retract the positives of earlier replays.

        Their reviews need no undoing, being older than any positive that follows.
        """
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
        """Teach one label at a time, and return the seconds from its last shot to going live."""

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
        taught = teach(self._session, rows, self._track)
        if refused := taught.refused:
            raise UserError(f"the worker refused {len(refused)} reviews: {refused[min(refused)]}")
        self._check_shots()
        self._await_live(self._task.labels)

    def _settle(self) -> None:
        wait_for_annotations(self._cluster, self._patience)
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

"""Replaying labelled data through a running worker, under a stream protocol."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from sin.datasets.catalogue import Benchmark
from sin.evaluation.plan import Plan, plan
from sin.evaluation.pool import Pool
from sin.evaluation.request import Request
from sin.evaluation.run import encode_pool
from sin.evaluation.split_methods import SplitMethods
from sin.metrics import Quality, accuracies, quality
from sin.model import Model
from sin.models.past_labels.training.corpus import check_items
from sin.progress import Track
from streamer.actions.stream.replay_teacher import Teacher, wire_content
from streamer.actions.stream.sending import ItemStream, Outcome
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from topics.codec import explain
from topics.messages import Annotation, Content, Item


@dataclass(frozen=True)
class Delay:
    median_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Delay":
        return cls(*(np.percentile(seconds, [50, 99]) * 1000).tolist())


@dataclass(frozen=True)
class Report:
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
    def __init__(self, cluster: Cluster, model: Model, patience: float, track: Track) -> None:
        self._cluster = cluster
        self._model = model
        self._patience = patience
        self._track = track
        self._stream = ItemStream(cluster)

    def run(
        self, name: str, data: Benchmark, protocol: str | None, seed: int | None, rate: float | None
    ) -> Report:
        """`seed` draws the shots. Without one they are those of the split's own seed."""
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

        self._answers([item(f"{name}-{run}-probe", task.queries[0])], "Probing")
        teacher = Teacher(self._cluster, pool, task, self._patience, self._track)
        teacher.retract_earlier_replays()
        if protocol == "reviewed":
            teacher.teach_reviews(planned.seed)
            label_delay = None
        else:
            rows = sorted({row for lesson in task.lessons for row in lesson.positives})
            self._answers([item(pool.item_id(row), row) for row in rows], "Sending the shots")
            label_delay = Delay.of(teacher.teach_shots())
        items = [item(f"{name}-{run}-{index}", row) for index, row in enumerate(task.queries)]
        answers = self._answers(items, "Streaming test items", rate)

        tags = [{tag.label for tag in answers[item.id].prediction.tags} for item in items]
        shown = teacher.shown()
        emitted = np.array([[label in found for label in shown] for found in tags])
        chosen = accuracies(emitted.astype(float), emitted, truth) if model.exclusive else {}
        baselines, times = self._baselines(pool, planned, protocol), answers.values()
        seconds = max(a.received for a in times) - min(a.sent for a in times)
        return Report(
            data=name,
            protocol=protocol,
            model=self._model.fingerprint,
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

    def _answers(
        self, items: list[Item], title: str, rate: float | None = None
    ) -> dict[str, Outcome]:
        answers = {}
        arriving = self._stream.answers(items, self._patience, rate)
        for _, answer in zip(self._track(items, title), arriving, strict=True):
            if answer.prediction.model != self._model.fingerprint:
                raise UserError(
                    f"the worker runs model {answer.prediction.model}, but the labels held out "
                    f"here are those of {self._model.fingerprint}: restart the worker, "
                    "or give both the same SIN_MODEL and SIN_EXCLUSIVE"
                )
            answers[answer.prediction.id] = answer
        return answers

    def _baselines(self, pool: Pool, plan: Plan, protocol: str) -> dict[str, Quality]:
        """Offline, from the same evidence, as `evaluate` scores them."""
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
    """Before anything is taught: a file can hold more than a message may."""
    check_items(pool.data.contents, model.encoder)
    try:
        for content in pool.data.contents:
            Content(**wire_content(content))
        for label in pool.data.labels:
            Annotation(item_id=pool.item_id(len(pool.data.contents)), labels=[label])
    except ValidationError as error:
        raise UserError(f"{pool.name} cannot be sent ({explain(error)}): mend that row") from None

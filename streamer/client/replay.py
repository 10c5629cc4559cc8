"""Replaying a benchmark through a running worker, under the `taught` protocol."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sin.content import Content, Sparse
from sin.data.benchmarks import Benchmark
from sin.data.splits import LabelSplit
from sin.evaluation.centroid import Centroid
from sin.evaluation.metrics import Quality, quality
from sin.evaluation.taught import draw_shots, scored_labels
from sin.model import Model
from sin.progress import Track
from streamer.client.cluster import Cluster
from streamer.client.receipts import Receipts
from streamer.client.streaming import Answer, ItemStream
from streamer.client.teaching import settle, wait_for_adapter
from streamer.errors import UserError
from topics.messages import Annotation, Item, SparseFeatures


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
    items_per_second: float
    item_delay: Delay
    label_delay: Delay


class Replay:
    def __init__(
        self, cluster: Cluster, model: Model, split: LabelSplit, patience: float, track: Track
    ) -> None:
        self._cluster = cluster
        self._model = model
        self._split = split
        self._patience = patience
        self._track = track
        self._shots = cluster.settings.shots
        self._stream = ItemStream(cluster)
        self._receipts = Receipts(cluster)

    def run(self, data: Benchmark, seed: int, rate: float | None) -> Report:
        split, run = self._split, uuid.uuid4().hex[:8]
        labels = scored_labels(data, split.new, self._shots)
        shots = draw_shots(data.train, labels, self._shots, seed)
        items = [_item(f"{split.data}-{run}-{i}", c) for i, c in enumerate(data.test.contents)]
        self._answers([_item(f"{split.data}-{run}-probe", data.test.contents[0])], "Probing")
        label_delays = self._teach(
            {label: [data.train.contents[row] for row in rows] for label, rows in shots.items()}
        )
        answers = self._answers(items, "Streaming test items", rate)

        tags = [{tag.label for tag in answers[item.id].prediction.tags} for item in items]
        shown = [receipt.label for receipt in map(self._receipts.get, labels) if receipt]
        emitted = np.array([[label in found for label in shown] for found in tags])
        truth = data.test.with_labels(labels).truth
        validation = scored_labels(data, split.validation, self._shots)
        centroid = Centroid(
            self._model.encoder, data.train, draw_shots(data.train, validation, self._shots, seed)
        )
        times = answers.values()
        seconds = max(a.received for a in times) - min(a.sent for a in times)
        return Report(
            data=split.data,
            protocol="taught",
            model=self._model.fingerprint,
            shots=self._shots,
            labels=len(labels),
            items=len(items),
            answered=len(answers),
            true_tags_per_item=float(truth.sum(1).mean()),
            sin=quality(emitted, truth),
            centroid=quality(centroid.tag(data.test.contents, shots), truth),
            items_per_second=len(items) / seconds,
            item_delay=Delay.of([a.received - a.sent for a in times]),
            label_delay=Delay.of(label_delays),
        )

    def _answers(
        self, items: list[Item], title: str, rate: float | None = None
    ) -> dict[str, Answer]:
        answers = {}
        arriving = self._stream.answers(items, self._patience, rate)
        for _, answer in zip(self._track(items, title), arriving, strict=True):
            if answer.prediction.model != self._model.fingerprint:
                raise UserError(
                    f"the worker runs model {answer.prediction.model}, but the labels held out "
                    f"here are those of {self._model.fingerprint}: restart the worker, "
                    "or give both the same SIN_MODEL"
                )
            answers[answer.prediction.id] = answer
        return answers

    def _teach(self, shots: Mapping[str, Sequence[Content]]) -> list[float]:
        """Seconds from each label's last annotation to its `live` receipt.

        A shot's id depends only on its label and place, so a second run replaces the first's.
        """
        labels, last = list(shots), self._shots - 1

        def shot_id(label: str, place: int) -> str:
            return f"{self._split.data}-shot-{label}-{place}"

        items = [_item(shot_id(x, i), c) for x in labels for i, c in enumerate(shots[x])]
        self._answers(items, "Sending the shots")
        # Retracting the last shot of an earlier run lets this run time the same event.
        self._annotate(
            [Annotation(item_id=shot_id(x, i), labels=[x]) for x in labels for i in range(last)]
            + [Annotation(item_id=shot_id(x, last), retract=[x]) for x in labels]
        )
        settle(self._cluster, self._patience)
        self._receipts.catch_up()
        wait_for_adapter(self._receipts, labels, self._patience)
        self._check_one_short(labels)

        delays = []
        for label in self._track(labels, "Teaching labels"):
            start = time.monotonic()
            self._annotate([Annotation(item_id=shot_id(label, last), labels=[label])])
            if not self._receipts.wait([label], lambda r: r.state == "live", self._patience):
                raise UserError(
                    f"{label!r} did not go live in {self._patience:g} s: "
                    "check that a worker has the adapter role and the same model"
                )
            delays.append(time.monotonic() - start)
        return delays

    def _check_one_short(self, labels: list[str]) -> None:
        for receipt in filter(None, map(self._receipts.get, labels)):
            if receipt.needed != self._shots:
                raise UserError(
                    f"the worker needs {receipt.needed} shots a label and this replay sends "
                    f"{self._shots}: give both the same SIN_SHOTS"
                )
            if (receipt.positives, receipt.negatives) != (self._shots - 1, 0):
                raise UserError(
                    f"{receipt.label!r} has other examples on this cluster, which would change "
                    "the figures: run the worker and the replay with another SIN_PREFIX"
                )

    def _annotate(self, annotations: list[Annotation]) -> None:
        messages = ((annotation.item_id, annotation.encode()) for annotation in annotations)
        self._cluster.produce(self._cluster.topics.annotations, messages)


def _item(item_id: str, content: Content) -> Item:
    if isinstance(content, str):
        return Item(id=item_id, text=content)
    if isinstance(content, Sparse):
        sparse = SparseFeatures(indices=list(content.indices), values=list(content.values))
        return Item(id=item_id, features=sparse)
    return Item(id=item_id, features=list(content))

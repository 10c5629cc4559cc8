"""The networks of `sin.models.paper` as methods of `evaluate`: it feeds them tasks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sin.data.dataset import LabelSplit
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.protocols import QUERIES_A_LABEL, Method, Pool, Scores, Setting, Task, episodes
from sin.evaluation.task_set import TaskSet, usable
from sin.models.paper.episode import Episode, Network
from sin.models.paper.extractor import Extractor
from sin.models.paper.network import (
    Thresholded,
)
from sin.models.paper.training import (
    SHARES_NETWORK_WITH,
    Schedule,
    has_meta_threshold,
    meta_train,
    untrained,
)
from sin.models.sampling import seeded
from sin.progress import Track

_WAYS_ON_A_STREAM = 5
_MOST_SHOTS = 20  # a network for more shots is trained on this many
_VALIDATION_EPISODES = 100


@dataclass(frozen=True)
class FrozenFeatures:
    """The frozen extractor's features and label vectors, which all the networks share."""

    features: Tensor  # (items, width)
    label_vectors: dict[str, Tensor]
    past: dict[str, int]  # label -> its row in `past_vectors`
    past_vectors: Tensor

    @classmethod
    def of(
        cls, items: EncodedDataset, extractor: Extractor, vectors: Tensor, past: Sequence[str]
    ) -> "FrozenFeatures":
        """Extract every item's features. `vectors` has a row for each of the items' labels."""
        return cls(
            extractor.features(items.inputs),
            dict(zip(items.label_columns, vectors, strict=True)),
            {label: row for row, label in enumerate(past)},
            extractor.past_vectors,
        )

    def episode(self, task: Task) -> Episode:
        """Turn a task into tensors.

        The support is all the lessons' examples. Each is a negative for the labels that lack it.
        """
        groups = (g for x in task.lessons for g in (x.positives, x.negatives, x.passed_over))
        support = sorted({row for group in groups for row in group})
        positives = [set(lesson.positives) for lesson in task.lessons]
        visible = self.features.new_ones(len(self.past))
        visible[[self.past[label] for label in task.labels if label in self.past]] = 0
        return Episode(
            self.features[support],
            self.features.new_tensor([[row in rows for rows in positives] for row in support]),
            self.features[task.queries],
            torch.stack([self.label_vectors[label] for label in task.labels]),
            visible,
        )


class Episodic:
    """A trained network as a method.

    A stream's labels are taken `ways` at a time, so each has the others' shots as negatives.
    """

    def __init__(
        self, network: Network, backbone: FrozenFeatures, ways: int, decides: bool
    ) -> None:
        """Wrap a network. If it `decides`, a positive logit is a tag."""
        self._network = network.eval()
        self._backbone = backbone
        self._ways = ways
        self._decides = decides

    @torch.no_grad()
    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        results = []
        for task in tasks:
            starts = range(0, len(task.lessons), self._ways)
            groups = (replace(task, lessons=task.lessons[i : i + self._ways]) for i in starts)
            logits = torch.cat([self._network(self._backbone.episode(x)) for x in groups], 1).cpu()
            emitted = (logits > 0).numpy() if self._decides else None
            results.append(Scores(logits.double().sigmoid().numpy(), emitted))
        return results


class PaperTrainer:
    """Trains the paper's methods on one label split, each network once."""

    def __init__(
        self,
        backbone: FrozenFeatures,
        tuning: Pool,
        split: LabelSplit,
        schedule: Schedule,
        track: Track,
    ) -> None:
        """Prepare to train on `tuning`, which holds training items only."""
        self._backbone = backbone
        self._tuning = tuning
        rows = np.union1d(tuning.train_rows, tuning.queries)
        self._training = Pool(tuning.name, tuning.data, rows, rows)
        self._split = split
        self._schedule = schedule
        self._track = track
        self._trained: dict[tuple[str, Setting], Network] = {}

    def method(self, name: str, setting: Setting) -> Method:
        """Return the method of this name, trained for the setting's ways and shots."""
        ways = setting.ways or self._stream_ways(setting.shots)
        setting = Setting("episodes", min(setting.shots, _MOST_SHOTS), ways)
        kind, features = SHARES_NETWORK_WITH.get(name, name), self._backbone.features
        past_vectors, training = self._backbone.past_vectors, features[self._training.train_rows]
        network = self._network(
            kind, setting, partial(untrained, kind, ways, past_vectors, training)
        )
        decides = has_meta_threshold(name)
        if decides:
            build = partial(Thresholded, network, features.shape[1], ways)
            network = self._network(f"{name}'s threshold", setting, build)
        return Episodic(network, self._backbone, ways, decides)

    def _stream_ways(self, shots: int) -> int:
        setting = Setting("episodes", shots, 2)
        validation = usable(self._tuning, self._split.validation, setting, "validation")
        return min(_WAYS_ON_A_STREAM, len(validation))

    def _network(self, name: str, setting: Setting, build: Callable[[], Network]) -> Network:
        if (name, setting) not in self._trained:
            title = f"{name}, {setting}"
            with seeded(self._split.seed):
                network = build().to(self._backbone.features.device)
                tasks, validate = self._tasks(setting), self._validator(setting)
                meta_train(network, tasks, validate, self._schedule, self._track, title)
            self._trained[name, setting] = network
        return self._trained[name, setting]

    def _tasks(self, setting: Setting) -> Iterator[tuple[Episode, Tensor]]:
        pool, ways = self._training, setting.ways or _WAYS_ON_A_STREAM
        both = setting._replace(shots=setting.shots + QUERIES_A_LABEL)  # drawn from the same items
        labels = usable(pool, self._split.past, both, "past")
        for task in episodes(pool, labels, ways, setting.shots, self._split.seed):
            truth = torch.from_numpy(pool.truth(task.queries, task.labels))
            yield self._backbone.episode(task), truth.to(self._backbone.features)

    def _validator(self, setting: Setting) -> Callable[[Network], float]:
        """Make the score for early stopping: AUC on validation labels, or F1 for a threshold."""
        labels = usable(self._tuning, self._split.validation, setting, "validation")
        validation = TaskSet.draw(
            self._tuning, labels, setting, self._split.seed, _VALIDATION_EPISODES
        )

        def validate(network: Network) -> float:
            method = Episodic(
                network, self._backbone, len(validation.tasks[0].lessons), decides=True
            )
            figures = validation.measure(method(validation.tasks))
            return figures["micro_f1" if isinstance(network, Thresholded) else "auc"]

        return validate

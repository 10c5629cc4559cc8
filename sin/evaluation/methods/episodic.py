"""Training the episodic methods of one label split, each network once."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sin.data.splits import LabelSplit
from sin.evaluation.methods.backbone import Backbone
from sin.evaluation.pool import Pool
from sin.evaluation.protocols import QUERIES_A_LABEL, Setting, episodes
from sin.evaluation.scores import Method
from sin.evaluation.task_set import TaskSet, usable
from sin.models.paper.baselines import Am3, Maml, ProtoNet
from sin.models.paper.episode import Episode, Network
from sin.models.paper.network import (
    LEVELS,
    NAMES_INNER_RATE,
    UNNORMALISED_INNER_RATE,
    PaperSin,
    Thresholded,
)
from sin.models.paper.training import Episodic, Schedule, meta_train
from sin.models.sampling import seeded
from sin.progress import Track

_WAYS_ON_A_STREAM = 5
_MOST_SHOTS = 20  # a network for more shots is trained on this many
_VALIDATION_EPISODES = 100
_SAME_NETWORK = {"sin-paper-no-threshold": "sin-paper", "sin-paper-no-inference": "maml-names"}


class Trainer:
    def __init__(
        self, backbone: Backbone, tuning: Pool, split: LabelSplit, schedule: Schedule, track: Track
    ) -> None:
        """`tuning` holds training items only."""
        self._backbone = backbone
        self._tuning = tuning
        rows = np.union1d(tuning.teachers, tuning.queries)
        self._training = Pool(tuning.name, tuning.data, rows, rows)
        self._split = split
        self._schedule = schedule
        self._track = track
        self._trained: dict[tuple[str, Setting], Network] = {}

    def method(self, name: str, setting: Setting) -> Method:
        ways = setting.ways or self._stream_ways(setting.shots)
        setting = Setting("episodes", min(setting.shots, _MOST_SHOTS), ways)
        kind = _SAME_NETWORK.get(name, name)
        network = self._network(kind, setting, partial(self._untrained, kind, ways))
        decides = name.startswith("sin-paper") and name != "sin-paper-no-threshold"
        if decides:
            build = partial(Thresholded, network, self._backbone.features.shape[1], ways)
            network = self._network(f"{name}'s threshold", setting, build)
        return Episodic(network, self._backbone, ways, decides)

    def _stream_ways(self, shots: int) -> int:
        setting = Setting("episodes", shots, 2)
        validation = usable(self._tuning, self._split.validation, setting, "validation")
        return min(_WAYS_ON_A_STREAM, len(validation))

    def _untrained(self, name: str, ways: int) -> Network:
        past_vectors = self._backbone.past_vectors
        width = past_vectors.shape[1]
        match name:
            case "protonet":
                return ProtoNet(width)
            case "am3":
                return Am3(width)
            case "maml":
                return Maml(width, ways)
            case "maml-names":
                return PaperSin(past_vectors, ["feature"], l2=False, rate=NAMES_INNER_RATE)
            case "sin-paper-no-l2":
                network = PaperSin(past_vectors, l2=False, rate=UNNORMALISED_INNER_RATE)
                return network.scaled_to(self._backbone.features[self._training.teachers])
        without = name.removeprefix("sin-paper-no-")
        return PaperSin(past_vectors, [x for x in LEVELS if x != without])

    def _network(self, name: str, setting: Setting, build: Callable[[], Network]) -> Network:
        if (name, setting) not in self._trained:
            title = f"{name}, {setting}"
            with seeded(self._split.seed):
                network = build().to(self._backbone.features.device)
                tasks, merit = self._tasks(setting), self._merit(setting)
                meta_train(network, tasks, merit, self._schedule, self._track, title)
            self._trained[name, setting] = network
        return self._trained[name, setting]

    def _tasks(self, setting: Setting) -> Iterator[tuple[Episode, Tensor]]:
        pool, ways = self._training, setting.ways or _WAYS_ON_A_STREAM
        both = setting._replace(shots=setting.shots + QUERIES_A_LABEL)  # drawn from the same items
        labels = usable(pool, self._split.past, both, "past")
        for task in episodes(pool, labels, ways, setting.shots, self._split.seed):
            truth = torch.from_numpy(pool.truth(task.queries, task.labels))
            yield self._backbone.episode(task), truth.to(self._backbone.features)

    def _merit(self, setting: Setting) -> Callable[[Network], float]:
        """The AUC on episodes of the validation labels; for a threshold, their F1."""
        labels = usable(self._tuning, self._split.validation, setting, "validation")
        exam = TaskSet.draw(self._tuning, labels, setting, self._split.seed, _VALIDATION_EPISODES)

        def merit(network: Network) -> float:
            method = Episodic(network, self._backbone, len(exam.tasks[0].lessons), decides=True)
            figures = exam.mark(method(exam.tasks))
            return figures["micro_f1" if isinstance(network, Thresholded) else "auc"]

        return merit

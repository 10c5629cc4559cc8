"""Algorithm 1 of the paper, and a trained network as a method."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile

import torch
from torch import Tensor

from sin.evaluation.methods.backbone import Backbone
from sin.evaluation.protocols import Task
from sin.evaluation.scores import Scores
from sin.models.paper.episode import Episode, Network
from sin.progress import Track


@dataclass(frozen=True)
class Schedule:
    """The paper's, but that it ends once `patience` epochs have not beaten the best."""

    epochs: int = 100
    tasks_an_epoch: int = 200
    tasks_a_step: int = 4
    patience: int = 4


def meta_train(
    network: Network,
    tasks: Iterator[tuple[Episode, Tensor]],
    merit: Callable[[Network], float],
    schedule: Schedule,
    track: Track,
    title: str,
) -> None:
    """Equation 11. `tasks` carry their queries' truth. The epoch of the highest merit is kept."""
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, weight_decay=1e-6, fused=True)
    best, best_epoch, state = -torch.inf, 0, network.state_dict()
    epochs = takewhile(
        lambda epoch: epoch <= best_epoch + schedule.patience, range(schedule.epochs)
    )
    for epoch in track(epochs, title):
        network.train()
        for _ in range(schedule.tasks_an_epoch // schedule.tasks_a_step):
            optimiser.zero_grad()
            for episode, truth in islice(tasks, schedule.tasks_a_step):
                network.loss(network(episode), truth).backward()
            optimiser.step()
        with torch.no_grad():
            found = merit(network.eval())
        if found > best:
            best, best_epoch, state = found, epoch, copy.deepcopy(network.state_dict())
    network.load_state_dict(state)


class Episodic:
    """A stream's labels are taken `ways` at a time, so each has the others' shots as negatives."""

    def __init__(self, network: Network, backbone: Backbone, ways: int, decides: bool) -> None:
        """A network that `decides` emits wherever its logit is positive."""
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

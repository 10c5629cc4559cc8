"""Building the paper's networks by name, and meta-training them (its Algorithm 1)."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

import torch
from torch import Tensor

from sin.models.paper.baselines import Am3, Maml, ProtoNet
from sin.models.paper.episode import Episode, Network
from sin.models.paper.network import LEVELS, NAMES_INNER_RATE, UNNORMALISED_INNER_RATE, PaperSin
from sin.progress import Track

# These ablations differ from another method only in whether they add the meta-threshold.
SHARES_NETWORK_WITH = {
    "sin-paper-no-threshold": "sin-paper",
    "sin-paper-no-inference": "maml-names",
}


def untrained(method: str, ways: int, past_vectors: Tensor, features: Tensor) -> Network:
    """Build the network of `sin-paper`, of one of its ablations, or of a baseline.

    `past_vectors` is (past, width). `features` are the (items, width) training items.
    """
    width = past_vectors.shape[1]
    match method:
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
            return network.scaled_to(features)
    left_out = method.removeprefix("sin-paper-no-")
    return PaperSin(past_vectors, [level for level in LEVELS if level != left_out])


def has_meta_threshold(method: str) -> bool:
    """Tell whether this method learns its own thresholds, with `Thresholded`."""
    return method.startswith("sin-paper") and method != "sin-paper-no-threshold"


@dataclass(frozen=True)
class Schedule:
    """The paper's schedule, with early stopping after `patience` epochs without gain."""

    epochs: int = 100
    tasks_an_epoch: int = 200
    tasks_a_step: int = 4
    patience: int = 4


def meta_train(
    network: Network,
    tasks: Iterator[tuple[Episode, Tensor]],
    validate: Callable[[Network], float],
    schedule: Schedule,
    track: Track,
    title: str,
) -> None:
    """Train the network on episodes, each given with its queries' truth (equation 11).

    The weights of the epoch that `validate` scores highest are kept.
    """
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
            found = validate(network.eval())
        if found > best:
            best, best_epoch, state = found, epoch, copy.deepcopy(network.state_dict())
    network.load_state_dict(state)

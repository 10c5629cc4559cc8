"""The sizes of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """For a model with past labels. The defaults train on Delicious in minutes."""

    hidden: int = 512  # of the extractor
    epochs: int = 15
    classifier_hidden: int = 1536
    classifier_epochs: int = 12
    folds: int = 4
    background: int = 2048
    queries: int = 2048
    labels_a_step: int = 32
    meta_steps: int = 700
    threshold_tasks: int = 120
    reviewed_share: float = 0.3  # of tasks, in which `complete` annotations reveal the rate
    queue_share: float = 0.15  # of tasks, which are reviewed queues of a few equally common labels
    exercises: int = 60  # simulated review sessions, which train the corrector
    answer_steps: int = 150

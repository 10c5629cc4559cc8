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
    serve_past: bool = True
    beta: float = 1.0  # of the F-score that the threshold maximises; above 1 favours recall
    reviewed_share: float = 0.3  # of tasks, in which `complete` annotations reveal the rate
    queue_share: float = 0.15  # of tasks, which are reviewed queues of a few equally common labels
    # The share of tasks whose stream holds only their own labels' items, as a small queue does.
    narrow_share: float = 0.0
    # How far each copy of a fold's items is moved from the background, to simulate other domains.
    shifts: tuple[float, ...] = (0.0,)
    keywords: int = (
        0  # made-up labels for each domain; see `sin.models.past_labels.training.keywords`
    )
    domains: tuple[str, ...] = ()  # the benchmarks that a model for any domain is trained on
    exercises: int = 60  # of simulated answers; with none, the model is of format 3
    answer_steps: int = 150


# For `builtin-1`. Its past labels inform new ones but are not served:
# nobody wants cooking tags on their tickets.
BUILTIN = Recipe(
    hidden=96,
    epochs=8,
    classifier_hidden=128,
    classifier_epochs=6,
    background=832,
    meta_steps=900,
    serve_past=False,
    narrow_share=0.5,
    shifts=(0.0, 0.2, 0.4, 0.6),
    keywords=150,
    exercises=0,
    domains=("cooking", "clinc150", "liu54", "huffpost"),
)

# For the learner that `calibrate` switches to. Shots that say little look alike for a rare label
# and a common one, and firing too widely is the worse mistake.
CALIBRATED_BETA = 0.65

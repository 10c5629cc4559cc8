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
    keywords: int = 0  # made-up labels for each domain; see `sin.training.keywords`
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


@dataclass(frozen=True)
class GeneralRecipe:
    """For `builtin`. Each of its learners is trained with these sizes."""

    domains: tuple[str, ...] = (
        *("cooking", "robotics", "travel", "corefx", "huffpost", "films", "disasters", "emotions"),
        *("clinc150", "liu54", "hint3", "hint3-curekart", "hint3-sofmattress", "threats"),
    )
    # The package holds no vectors of these: they are long, or people's own messages.
    unquoted: tuple[str, ...] = (
        "films",
        "disasters",
        "hint3",
        "hint3-curekart",
        "hint3-sofmattress",
    )
    items: int = 5500  # of each domain, before its test items are left out
    background: int = 512
    near: int | None = None  # of a background's items, how many can be an item's neighbours
    streams: int = 60
    tasks: int = 6  # on each stream
    prior_steps: int = 600
    waves: tuple[int, ...] = (10, 24)  # of streams on which people answer
    exercises: int = 3  # on each of those
    answer_steps: int = 130  # after each wave
    cutoff_steps: int = 150
    group_streams: int = 44
    # More of those, with made-up intents as their labels. Four times as many for calibrated texts.
    intent_streams: int = 9
    referee_steps: int = 700
    referees: int = 3  # of a learner whose background is the stream's own; otherwise one
    vectors: bool = True  # whether to add a learner for users' own vectors

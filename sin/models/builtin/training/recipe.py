"""The sizes of a training run of the built-in learner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BuiltinRecipe:
    """The sizes with which each learner is trained. The defaults are those of `builtin`."""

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
    cutoff_steps: int = 150  # for the threshold
    joint_streams: int = 150
    jobs: int = 7  # on each of those
    joint_steps: int = 1500
    vectors: bool = True  # whether to add a learner for users' own vectors

"""Synthetic sparse items, and a model so small that a run spends its time on the stream."""

import random
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from sin.models.past_labels.training.recipe import Recipe

WIDTH = 112
QUICK = Recipe(
    hidden=64,
    epochs=5,
    classifier_hidden=64,
    classifier_epochs=5,
    folds=2,
    background=256,
    meta_steps=60,
    threshold_tasks=20,
    exercises=3,
    answer_steps=4,
)
_PAST = 24


@cache
def pattern(subject: str) -> list[int]:
    """Pick the two features that a subject switches on."""
    return sorted(random.Random(subject).sample(range(WIDTH), 2))


def features(subject: str, rng: random.Random) -> dict[str, Any]:
    """Make a noisy sparse item on this subject."""
    values = {rng.randrange(WIDTH): 0.3 * rng.random() for _ in range(3)}
    values |= {index: 0.7 + rng.random() for index in pattern(subject)}
    indices = sorted(values)
    return {"indices": indices, "values": [round(values[index], 3) for index in indices]}


def toy_model(home: Path) -> Path:
    """Return the toy model's folder, and train the model if it is not there."""
    folder = home / "toy-model"
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            _train(folder)
    return folder


def _train(folder: Path) -> None:
    from sin.content import Sparse
    from sin.data.dataset import Dataset
    from sin.models.past_labels.training.pipeline import metatrain

    rng = random.Random(0)
    past = [f"past-{n}" for n in range(_PAST)]
    # Items on other subjects give it a background that it must stay quiet on.
    subjects = [rng.choice(past) if n % 2 else f"other-{n}" for n in range(2000)]
    rows = ((Sparse(**features(x, rng)), [x] if x in past else []) for x in subjects)
    data = Dataset.from_rows(rows, WIDTH)
    metatrain([data], recipe=QUICK, device="cpu").save(folder)

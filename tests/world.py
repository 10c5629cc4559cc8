"""Synthetic feature data: each subject switches on four features of its own, plus noise."""

import json
import zlib
from dataclasses import replace
from unittest import mock

import numpy as np

from benchmarks.rig.toy import QUICK
from sin.content import Sparse
from sin.data.dataset import Dataset, LabelSplit
from sin.datasets.catalogue import Benchmark
from sin.models import kinds
from sin.models.mgimn.training import MatcherRecipe
from sin.models.past_labels.training.pipeline import metatrain
from sin.models.training_plan import TrainingPlan
from sin.progress import untracked

PAST = (  # noqa: SIM905
    "apple bridge candle desert engine forest guitar harbour island jacket kettle ladder "
    "magnet needle orchard pillow quarry river saddle tunnel umbrella valley window yacht"
).split()
NEW = ["comet", "violin", "glacier", "pepper"]
WIDTH = 4 * len(PAST + NEW)
BRIEF = MatcherRecipe(ways=4, steps=60, check_every=30, validation_episodes=2, network_rate=1e-3)
# Model-written.
FORMS = [
    "Tell me about the {}",
    "Where is my {}?",
    "A new {}, please",
    "That {} is too old",
    "Who saw the {} today?",
    "I like this {}",
    "Is the {} still there?",
    "We need another {}",
    "The {} looks fine",
    "How big is your {}?",
    "Show me a {}",
    "One more {} for them",
]


def vector(*subjects, seed=0):
    rng = np.random.default_rng([seed, zlib.crc32(" ".join(subjects).encode())])
    values = (rng.random(WIDTH) < 0.03) * rng.random(WIDTH)
    for subject in subjects:
        start = 4 * (PAST + NEW).index(subject)
        values[start : start + 4] += 0.7 + rng.random(4)
    return values.round(3).tolist()


def sparse(values, most):
    """Its largest entries."""
    indices = np.argsort(values)[-most:].tolist()
    return Sparse(indices, [values[index] for index in indices])


def vectors(subject, count, seed=0):
    return [vector(subject, seed=seed + i) for i in range(count)]


def training_rows(count=1400):
    rng = np.random.default_rng(0)
    for i in range(count):
        subjects = rng.choice(PAST + NEW, size=rng.integers(1, 3), replace=False).tolist()
        yield vector(*subjects, seed=10_000 + i), [s for s in subjects if s in PAST]


def benchmark(count=1500):
    """Every subject is labelled, the new ones too."""
    rng = np.random.default_rng(1)
    drawn = (
        rng.choice(PAST + NEW, rng.integers(1, 4), replace=False).tolist() for _ in range(count)
    )
    rows = ((vector(*subjects, seed=i), subjects) for i, subjects in enumerate(drawn))
    return Benchmark.of(Dataset.from_rows(rows, WIDTH))


def hasty():
    """For a training whose quality is not tested: its networks take few steps."""
    return mock.patch("sin.models.paper.extractor._FEWEST_STEPS", 30)


def train(seed=0, device="cpu", recipe=QUICK):
    data = Dataset.from_rows(training_rows(), WIDTH)
    return metatrain([data], recipe=recipe, seed=seed, device=device)


def texts(subject, count=None):
    return [form.format(subject) for form in FORMS[:count]]


# A text's desk depends on its tone and its subject together, which no head on frozen vectors can
# learn, and a tuning can.
_DESKS = [
    (f"{tone} {form.format(subject).lower()}", f"desk {(loud + outdoors) % 2}")
    for form in FORMS
    for loud, tone in enumerate(["Hello.", "Urgent complaint!"])
    for outdoors, subjects in enumerate(["violin guitar piano", "glacier desert forest"])
    for subject in subjects.split()
]
DESK_EXAMPLES, DESK_TEST = _DESKS[:72], _DESKS[120:]
DESK_ITEMS = [text for text, _ in _DESKS[96:120]]


def crossed_vectors(count):
    """Vectors in two classes, by whether their first two of sixteen numbers have one sign."""
    rows = np.random.default_rng(0).normal(size=(count, 16))
    return rows, (rows[:, 0] * rows[:, 1] > 0).astype(int)


def text_rows(subjects=PAST + NEW):
    return [{"text": text, "label": subject} for subject in subjects for text in texts(subject)]


def text_data(subjects=PAST + NEW):
    return Dataset.from_rows((row["text"], [row["label"]]) for row in text_rows(subjects))


def train_mgimn(method="mgimn", device="cpu", steps=BRIEF.steps):
    split = LabelSplit(data="toy", seed=0, past=PAST[:18], validation=PAST[18:], new=NEW)
    plan = TrainingPlan("toy", [text_data(PAST)], split, QUICK, 0, replace(BRIEF, steps=steps))
    return kinds.train(plan, method, None, device, untracked)


def item(item_id, *subjects, seed=None):
    seed = zlib.crc32(str(item_id).encode()) if seed is None else seed
    return {"id": item_id, "features": vector(*subjects, seed=seed)}


def examples(label, count=5, start=0):
    """Annotations with inline content."""
    return [
        {"item_id": f"{label}-{i}", "labels": [label], "item": {"features": vector(label, seed=i)}}
        for i in range(start, start + count)
    ]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


# Model-written.
SOURDOUGH = [
    "How do I keep a sourdough starter alive?",
    "My starter smells of acetone",
    "Why is my sourdough loaf so dense?",
    "How often should I feed a rye starter?",
    "Can I proof sourdough overnight in the fridge?",
]
UNRELATED = [
    "My flight to Lisbon was cancelled",
    "How do I sharpen a chef's knife?",
    "What wine goes with grilled salmon?",
    "The printer on the second floor is jammed",
    "How long can cooked rice stay in the fridge?",
    "Which oil is best for deep frying?",
    "Reset my password please",
    "How do I stop pasta from sticking together?",
]

"""A model as a method, and the cache of the models that `evaluate` trains."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import cast

import torch

from sin.content import Content
from sin.data.dataset import Dataset, LabelSplit
from sin.errors import SinError
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.protocols import Pool, Scores, Task
from sin.folder import check_writable
from sin.heads import AnyHead
from sin.labels import Evidence, capped
from sin.model import Model
from sin.models.loading import load_model
from sin.models.past_labels.training.folds import Corpus
from sin.models.past_labels.training.pipeline import train_model
from sin.models.past_labels.training.recipe import Recipe
from sin.models.training_data import FEWEST_PAST_LABELS, check_enough
from sin.progress import Track

log = logging.getLogger(__name__)

_TASKS_AT_ONCE = 32
_PACKAGE = Path(__file__).parents[2]
_TRAINING_CODE = (
    "encoders/*.py",
    "models/*.py",
    "models/feedback/*.py",
    "models/paper/extractor.py",
    "models/past_labels/**/*.py",
    "labels.py",
)


class ModelMethod:
    """A model as a method: it learns and tags through the same calls as in the worker.

    A text model should have an encoding cache, since tasks share their items.
    """

    def __init__(self, model: Model, contents: Sequence[Content]) -> None:
        self._model, self._contents = model, contents

    def __call__(self, tasks: Sequence[Task], /) -> list[Scores]:
        # A head depends on its own label's evidence alone, so tasks can be learnt together.
        results = []
        for start in range(0, len(tasks), _TASKS_AT_ONCE):
            batch = tasks[start : start + _TASKS_AT_ONCE]
            evidence = [self._with_contents(x) for task in batch for x in task.lessons]
            heads = iter(self._model.adapt(evidence))
            results += [self._scores(task, [*islice(heads, len(task.lessons))]) for task in batch]
        return results

    def _scores(self, task: Task, heads: Sequence[AnyHead]) -> Scores:
        table = self._model.table(heads)
        columns = [table.labels.index(head.label) for head in heads]
        queries = [self._contents[row] for row in task.queries]
        values, emitted, _ = self._model.decisions(queries, table)
        return Scores(values[:, columns], emitted[:, columns])

    def _with_contents(self, lesson: Evidence[int]) -> Evidence[Content]:
        """Replace rows by their contents, and leave out the examples that the worker would."""
        model = self._model
        groups = lesson.positives, lesson.negatives, lesson.passed_over[: model.caps.passed_over]
        contents = ([self._contents[row] for row in rows] for rows in groups)
        yes, no, passed_over = ([*filter(model.can_learn_from, group)] for group in contents)
        evidence = cast(Evidence[Content], lesson)
        evidence = replace(evidence, positives=yes, negatives=no, passed_over=passed_over)
        return capped(evidence, model.caps)


def trained_model(
    pool: Pool, items: EncodedDataset, split: LabelSplit, recipe: Recipe, cache: Path, track: Track
) -> Model:
    """Train as `metatrain` does on the split's past labels, or load that from the cache."""
    train = pool.data.with_items(pool.train_rows).with_labels(split.past)
    check_enough([train], FEWEST_PAST_LABELS)
    facts = split, recipe, items.name_encoder.digest
    folder, device = cache / cache_key(train, facts, _TRAINING_CODE), items.inputs.device
    if folder.exists():
        try:
            model = load_model(folder, device.type)
        except SinError as error:
            log.warning("Training again, because %s", error)
        else:
            log.info("Split %d: using the model in %s", split.seed, folder)
            return model
    check_writable(folder)
    corpus = Corpus(
        text=items.text,
        labels=split.past,
        names=items.names(split.past),
        inputs=items.inputs[pool.train_rows],
        truth=torch.from_numpy(train.truth).to(device),
        mentions=items.mentions[pool.train_rows][:, items.columns(split.past)],
    )
    model = train_model(corpus, items.name_encoder, split, recipe, split.seed, track)
    model.save(folder)
    log.info("Split %d: kept the model in %s", split.seed, folder)
    return model


def cache_key(train: Dataset, facts: object, code: Sequence[str]) -> str:
    """Hash the data, the settings and the training code, so that no stale model is scored."""
    digest = hashlib.sha256(repr((facts, train.width)).encode() + train.truth.tobytes())
    for content in train.contents:
        digest.update(ascii(content).encode())
    for pattern in code:
        if not (paths := sorted(_PACKAGE.glob(pattern))):
            raise FileNotFoundError(f"{pattern} matches no file in {_PACKAGE}")
        digest.update(b"".join(path.read_bytes() for path in paths))
    return digest.hexdigest()[:16]

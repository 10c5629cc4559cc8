"""Models that `evaluate` has trained, kept so that each protocol need not train them again."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import torch

from sin.data.dataset import Dataset
from sin.data.splits import LabelSplit
from sin.errors import SinError
from sin.evaluation.methods.items import EncodedDataset
from sin.evaluation.pool import Pool
from sin.folder import check_writable
from sin.model import Model
from sin.models.loading import load_model
from sin.models.past_labels.training.corpus import Corpus
from sin.models.past_labels.training.pipeline import FEWEST_PAST_LABELS, check_enough, train_model
from sin.models.past_labels.training.recipe import Recipe
from sin.progress import Track

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parent.parent
_TRAINING_CODE = (
    "encoders/*.py",
    "models/*.py",
    "models/multilabel/*.py",
    "training/*.py",
    "labels.py",
)


def trained_model(
    pool: Pool, items: EncodedDataset, split: LabelSplit, recipe: Recipe, cache: Path, track: Track
) -> Model:
    """Trained as by `metatrain`, on the past labels of the pool's teachers."""
    train = pool.data.with_items(pool.teachers).with_labels(split.past)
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
        inputs=items.inputs[pool.teachers],
        truth=torch.from_numpy(train.truth).to(device),
        mentions=items.mentions[pool.teachers][:, items.columns(split.past)],
        item_domain=torch.zeros(len(pool.teachers), dtype=torch.long, device=device),
        label_domain=torch.zeros(len(split.past), dtype=torch.long, device=device),
    )
    model = train_model(corpus, items.name_encoder, split, recipe, split.seed, track)
    model.save(folder)
    log.info("Split %d: kept the model in %s", split.seed, folder)
    return model


def cache_key(train: Dataset, facts: object, code: Sequence[str]) -> str:
    """Covers the code too, so that no figure comes from an earlier version of it."""
    digest = hashlib.sha256(repr((facts, train.width)).encode() + train.truth.tobytes())
    for content in train.contents:
        digest.update(ascii(content).encode())
    for pattern in code:
        if not (paths := sorted(_PACKAGE.glob(pattern))):
            raise FileNotFoundError(f"{pattern} matches no file in {_PACKAGE}")
        digest.update(b"".join(path.read_bytes() for path in paths))
    return digest.hexdigest()[:16]

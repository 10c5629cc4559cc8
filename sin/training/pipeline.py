"""From labelled data to a model."""

from collections.abc import Sequence

import torch

from sin.data.dataset import Dataset
from sin.data.splits import LabelSplit
from sin.device import pick_device
from sin.encoders import Encoder
from sin.encoders.features import FeatureEncoder
from sin.encoders.text import DEFAULT_ENCODER, TextEncoder
from sin.errors import SinError
from sin.evaluation.metrics import best_threshold
from sin.folder import Config, Weights
from sin.model import Model
from sin.network.learner import MetaLearner
from sin.progress import Track, untracked
from sin.training.corpus import Corpus, encode_corpus, trainable
from sin.training.extractor import train_extractor
from sin.training.folds import background_size, build_folds
from sin.training.meta import train_learner, train_threshold
from sin.training.recipe import Recipe

FEWEST_LABELS = 20
FEWEST_USES = 10
FEWEST_ITEMS = 100
MAX_FEATURES = 20_000


def metatrain(
    domains: Sequence[Dataset],
    *,
    split: LabelSplit | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    device: str = "auto",
    track: Track = untracked,
) -> Model:
    """Train on every label of `domains`. `split` only records which labels were kept out."""
    recipe = recipe or Recipe()
    target, width = pick_device(device), domains[0].width
    text_encoder = TextEncoder(DEFAULT_ENCODER, target)
    encoder: Encoder = text_encoder if width is None else FeatureEncoder(width, target)
    domains = [trainable(domain, encoder) for domain in domains]
    _check_enough(domains)
    corpus = encode_corpus(domains, encoder, text_encoder, track)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        weights, past_threshold = _train(corpus, recipe, track)
    config = Config(
        encoder=DEFAULT_ENCODER,
        encoder_digest=text_encoder.digest,
        features=width,
        past_labels=corpus.labels if recipe.serve_past else [],
        past_threshold=past_threshold,
        split=split,
    )
    return Model(config, weights.packed(), text_encoder, target)


def _train(corpus: Corpus, recipe: Recipe, track: Track) -> tuple[Weights, float]:
    folds = build_folds(corpus, recipe, track)
    learner = MetaLearner(corpus.names.shape[1]).to(corpus.inputs.device)
    train_learner(learner, folds, recipe, track)
    train_threshold(learner, folds, recipe, track)

    rows = torch.randperm(len(corpus.inputs))
    held_out, fitted = rows.tensor_split([background_size(len(rows), recipe)])
    extractor = train_extractor(
        corpus.inputs[fitted], corpus.truth[fitted], corpus.names, recipe, track, "Final extractor"
    )
    background = corpus.inputs[held_out]
    scores = extractor(background)[1].sigmoid()
    past_threshold = best_threshold(scores.cpu().numpy(), corpus.truth[held_out].cpu().numpy())
    return Weights(extractor, learner, background), past_threshold


def _check_enough(domains: Sequence[Dataset]) -> None:
    items = sum(len(domain.contents) for domain in domains)
    usable = sum(int((domain.truth.sum(0) >= FEWEST_USES).sum()) for domain in domains)
    if usable < FEWEST_LABELS or items < FEWEST_ITEMS:
        raise SinError(
            f"meta-training needs {FEWEST_ITEMS} items and {FEWEST_LABELS} labels with "
            f"{FEWEST_USES} items each; found {items} items and {usable} such labels. "
            "For text, teach the labels to the built-in model instead (--model builtin)"
        )
    if (domains[0].width or 0) > MAX_FEATURES:
        raise SinError(f"{domains[0].width} features are too many: the limit is {MAX_FEATURES}")

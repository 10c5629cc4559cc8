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
from sin.seeding import seeded
from sin.training.corpus import Corpus, encode_corpus, trainable
from sin.training.folds import Fold, build_folds
from sin.training.meta import train_learner, train_threshold
from sin.training.past import Past, train_classifier, train_extractor
from sin.training.recipe import Recipe

FEWEST_LABELS = 20
FEWEST_PAST_LABELS = 12  # what a split leaves of those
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
    check_enough(domains, FEWEST_PAST_LABELS if split else FEWEST_LABELS)
    corpus = encode_corpus(domains, encoder, text_encoder, track)
    return train_model(corpus, text_encoder, split, recipe, seed, track)


def train_model(
    corpus: Corpus,
    text_encoder: TextEncoder,
    split: LabelSplit | None,
    recipe: Recipe,
    seed: int,
    track: Track,
) -> Model:
    """`metatrain`, for items that are checked and encoded already."""
    with seeded(seed):
        weights, past_threshold = _train(corpus, recipe, track)
    config = Config(
        encoder=DEFAULT_ENCODER,
        encoder_digest=text_encoder.digest,
        features=None if corpus.text else corpus.inputs.shape[1],
        past_labels=corpus.labels if recipe.serve_past else [],
        past_threshold=past_threshold,
        split=split,
    )
    return Model(config, weights.packed(), text_encoder, corpus.inputs.device)


def _train(corpus: Corpus, recipe: Recipe, track: Track) -> tuple[Weights, float]:
    folds = build_folds(corpus, recipe, track)
    learner = MetaLearner().to(corpus.inputs.device)
    train_learner(learner, folds, recipe, track)
    train_threshold(learner, folds, recipe, track)
    past = Past(corpus.inputs, corpus.truth)
    classifier = train_classifier(past, recipe, track, "Final classifier")
    extractor = train_extractor(past, corpus.names, recipe, track, "Final extractor")
    background = corpus.inputs[torch.randperm(len(corpus.inputs))[: recipe.background]]
    past_threshold = _past_threshold(folds) if recipe.serve_past else 0.5
    return Weights(classifier, extractor, learner, background), past_threshold


def _past_threshold(folds: list[Fold]) -> float:
    """Tuned on the items that each fold's classifier has not seen."""
    scores = [fold.space.past_probabilities(fold.items[fold.queries]).flatten() for fold in folds]
    truth = [fold.past_truth.flatten() for fold in folds]
    return best_threshold(*(torch.cat(part).cpu().numpy() for part in (scores, truth)))


def check_enough(domains: Sequence[Dataset], fewest: int = FEWEST_LABELS) -> None:
    items = sum(len(domain.contents) for domain in domains)
    usable = sum(int((domain.truth.sum(0) >= FEWEST_USES).sum()) for domain in domains)
    if usable < fewest or items < FEWEST_ITEMS:
        raise SinError(
            f"meta-training needs {FEWEST_ITEMS} items and {fewest} labels with "
            f"{FEWEST_USES} items each; found {items} items and {usable} such labels. "
            "For text, teach the labels to the built-in model instead (--model builtin)"
        )
    if (domains[0].width or 0) > MAX_FEATURES:
        raise SinError(f"{domains[0].width} features are too many: the limit is {MAX_FEATURES}")

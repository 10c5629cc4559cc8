"""From labelled data to a SIN model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sin.data.dataset import Dataset
from sin.data.splits import LabelSplit
from sin.defaults import DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders import SentenceEncoder, item_encoder, load_encoder
from sin.errors import SinError
from sin.folder import FORMAT, NEWEST_FORMAT, Config
from sin.labels import MAX_EXCLUSIVE_SHOTS
from sin.metrics import best_threshold
from sin.models.groups.kernel import ROWS_AT_ONCE
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.training.answers import new_corrector
from sin.models.past_labels.training.corpus import Corpus, encode_corpus, labelled_corpus, trainable
from sin.models.past_labels.training.folds import Fold, build_folds, relabelled
from sin.models.past_labels.training.keywords import keyword_labels
from sin.models.past_labels.training.meta import new_learner
from sin.models.past_labels.training.recipe import CALIBRATED_BETA, Recipe
from sin.models.past_labels.training.streams import build_streams
from sin.models.past_labels.training.supervised import Past, train_classifier, train_extractor
from sin.models.past_labels.weights import Weights
from sin.models.sampling import seeded, shuffled, where
from sin.progress import Track, untracked

FEWEST_LABELS = 20
FEWEST_PAST_LABELS = 12  # what a split leaves of those
FEWEST_USES = 10
FEWEST_ITEMS = 100
MAX_FEATURES = 20_000
_FEWEST_PAST_SHOTS = 8


def metatrain(
    domains: Sequence[Dataset],
    *,
    split: LabelSplit | None = None,
    recipe: Recipe | None = None,
    encoder: str = DEFAULT_ENCODER,
    seed: int = 0,
    device: str = "auto",
    track: Track = untracked,
) -> PastLabelsModel:
    """Train on every label of `domains`. `split` only records which labels were kept out."""
    recipe = recipe or Recipe()
    text_encoder = load_encoder(encoder, pick_device(device), compiled=not domains[0].width)
    reader = item_encoder(domains[0].width, text_encoder)
    domains = [trainable(domain, reader) for domain in domains]
    if recipe.exercises and not domains[0].width:  # of format 4, so it will read them like this
        cleaned = ([text_encoder.cleaned(str(text)) for text in x.contents] for x in domains)
        pairs = zip(domains, cleaned, strict=True)
        domains = [trainable(replace(x, contents=texts), reader) for x, texts in pairs]
    check_enough(domains, FEWEST_PAST_LABELS if split else FEWEST_LABELS)
    corpus = encode_corpus(domains, reader, text_encoder, track)
    if recipe.keywords:
        rng = np.random.default_rng(seed)
        made_up = [keyword_labels(each, text_encoder, recipe.keywords, rng) for each in domains]
        corpus = replace(corpus, keywords=labelled_corpus(made_up, corpus.inputs, text_encoder))
    return train_model(corpus, text_encoder, split, recipe, seed, track)


def train_model(
    corpus: Corpus,
    text_encoder: SentenceEncoder,
    split: LabelSplit | None,
    recipe: Recipe,
    seed: int,
    track: Track,
) -> PastLabelsModel:
    """`metatrain`, for items that are checked and encoded already."""
    with seeded(seed):
        weights, past_threshold = _train(corpus, recipe, track)
    config = Config(
        format=NEWEST_FORMAT if weights.corrector else FORMAT,
        encoder=text_encoder.source,
        encoder_digest=text_encoder.digest,
        features=None if corpus.text else corpus.inputs.shape[1],
        past_labels=corpus.labels if recipe.serve_past else [],
        past_threshold=past_threshold,
        split=split,
        trained_on=list(recipe.domains),
    )
    return PastLabelsModel(config, weights.packed(), text_encoder)


def _train(corpus: Corpus, recipe: Recipe, track: Track) -> tuple[Weights, float]:
    folds = build_folds(corpus, recipe, track)
    made_up = [relabelled(fold, corpus.keywords) for fold in folds] if corpus.keywords else []
    labels = sum(len(fold.names) for fold in folds + made_up) // len(recipe.shifts)
    # A few steps in a row on each kind of label would make the learner swing between them.
    mixed = [x for pair in zip(folds, made_up, strict=True) for x in pair] if made_up else folds
    learner, calibrated = new_learner(mixed, labels, recipe, track), None
    if not recipe.serve_past:
        unshifted = slice(None, None, len(recipe.shifts))
        streams = build_streams(corpus, folds[unshifted], made_up[unshifted], track)
        on_streams = replace(recipe, beta=CALIBRATED_BETA, narrow_share=0)
        calibrated = new_learner(streams, labels, on_streams, track)
    past = Past(corpus.inputs, corpus.truth)
    classifier = train_classifier(past, recipe, track, "Final classifier")
    extractor = train_extractor(past, corpus.names, recipe, track, "Final extractor")
    background = corpus.inputs[torch.randperm(len(corpus.inputs))[: recipe.background]]
    past_shots = _past_shots(corpus) if corpus.text and recipe.serve_past else None
    answering = recipe.serve_past and recipe.exercises
    corrector = new_corrector(learner, folds, recipe, track) if answering else None
    weights = Weights(classifier, extractor, learner, background, calibrated, past_shots, corrector)
    return weights, _past_threshold(folds) if recipe.serve_past else 0.5


def _past_shots(corpus: Corpus) -> Tensor:
    """As many as exclusive mode solves for at once, leaving room for new labels."""
    room = ROWS_AT_ONCE // (2 * len(corpus.labels))
    count = min(max(room, _FEWEST_PAST_SHOTS), MAX_EXCLUSIVE_SHOTS)
    shots = [corpus.inputs[shuffled(where(applies))[:count]] for applies in corpus.truth.T]
    return torch.nn.utils.rnn.pad_sequence(shots, batch_first=True)


def _past_threshold(folds: list[Fold]) -> float:
    """Tuned on the items that each fold's classifier has not seen."""
    scores = [fold.space.past_probabilities(fold.items[fold.queries]).flatten() for fold in folds]
    truth = [fold.past_truth.flatten() for fold in folds]
    return best_threshold(*(torch.cat(part).cpu().numpy() for part in (scores, truth)))


def check_enough(domains: Sequence[Dataset], fewest: int = FEWEST_LABELS) -> None:
    items = sum(len(domain.contents) for domain in domains)
    usable = sum(int((domain.truth.sum(0) >= FEWEST_USES).sum()) for domain in domains)
    if usable < fewest or items < FEWEST_ITEMS:
        labels = sum(len(domain.labels) for domain in domains)
        instead = "teach them to the built-in model, which needs no training (--model builtin)"
        raise SinError(
            f"meta-training needs {FEWEST_ITEMS} items and {fewest} labels with {FEWEST_USES} "
            f"items each; found {items} items and {usable} such labels, of {labels}. Label more "
            f"items, or {'give them as text and ' if domains[0].width else ''}{instead}"
        )
    if (domains[0].width or 0) > MAX_FEATURES:
        raise SinError(f"{domains[0].width} features are too many: the limit is {MAX_FEATURES}")

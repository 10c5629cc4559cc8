"""From labelled data to a past-labels model."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from sin.data.dataset import Dataset, LabelSplit
from sin.defaults import DEFAULT_ENCODER
from sin.device import pick_device
from sin.encoders import SentenceEncoder, item_encoder, load_encoder
from sin.folder import Config
from sin.formats import PAST_LABELS_FORMAT
from sin.labels import MAX_EXCLUSIVE_SHOTS
from sin.metrics import best_threshold
from sin.models.groups.classes import ROWS_AT_ONCE
from sin.models.paper.extractor import PastLabelData
from sin.models.past_labels.model import PastLabelsModel, Weights
from sin.models.past_labels.training.folds import (
    Corpus,
    Fold,
    build_folds,
    encode_corpus,
    train_classifier,
    train_extractor,
)
from sin.models.past_labels.training.meta import train_corrector, train_meta_learner
from sin.models.past_labels.training.recipe import Recipe
from sin.models.sampling import seeded, shuffled, where
from sin.models.training_data import FEWEST_LABELS, FEWEST_PAST_LABELS, check_enough, trainable
from sin.progress import Track, untracked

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
    """Train a model on every label of the data. `split` only records which were kept out."""
    (data,) = domains
    text_encoder = load_encoder(encoder, pick_device(device), compiled=not data.width)
    reader = item_encoder(data.width, text_encoder)
    data = trainable(data, reader)
    if not data.width:  # train on the texts as the model will read them
        cleaned = [text_encoder.cleaned(str(text)) for text in data.contents]
        data = trainable(replace(data, contents=cleaned), reader)
    check_enough([data], FEWEST_PAST_LABELS if split else FEWEST_LABELS)
    corpus = encode_corpus(data, reader, text_encoder, track)
    return train_model(corpus, text_encoder, split, recipe or Recipe(), seed, track)


def train_model(
    corpus: Corpus,
    text_encoder: SentenceEncoder,
    split: LabelSplit | None,
    recipe: Recipe,
    seed: int,
    track: Track,
) -> PastLabelsModel:
    """Train as `metatrain` does, on items that are checked and encoded already."""
    with seeded(seed):
        weights, past_threshold = _train(corpus, recipe, track)
    config = Config(
        format=PAST_LABELS_FORMAT,
        encoder=text_encoder.source,
        encoder_digest=text_encoder.digest,
        features=None if corpus.text else corpus.inputs.shape[1],
        past_labels=corpus.labels,
        past_threshold=past_threshold,
        split=split,
    )
    return PastLabelsModel(config, weights.packed(), text_encoder)


def _train(corpus: Corpus, recipe: Recipe, track: Track) -> tuple[Weights, float]:
    folds = build_folds(corpus, recipe, track)
    learner = train_meta_learner(folds, recipe, track)
    past = PastLabelData(corpus.inputs, corpus.truth)
    classifier = train_classifier(past, recipe, track, "Final classifier")
    extractor = train_extractor(past, corpus.names, recipe, track, "Final extractor")
    background = corpus.inputs[torch.randperm(len(corpus.inputs))[: recipe.background]]
    past_shots = _past_shots(corpus) if corpus.text else None
    corrector = train_corrector(learner, folds, recipe, track)
    weights = Weights(classifier, extractor, learner, background, past_shots, corrector)
    return weights, _past_threshold(folds)


def _past_shots(corpus: Corpus) -> Tensor:
    """Sample each past label's shots for exclusive mode, as (past, shots, inputs).

    They take half of the rows that it solves for at once, which leaves room for new labels.
    """
    room = ROWS_AT_ONCE // (2 * len(corpus.labels))
    count = min(max(room, _FEWEST_PAST_SHOTS), MAX_EXCLUSIVE_SHOTS)
    shots = [corpus.inputs[shuffled(where(applies))[:count]] for applies in corpus.truth.T]
    return torch.nn.utils.rnn.pad_sequence(shots, batch_first=True)


def _past_threshold(folds: list[Fold]) -> float:
    """Tune the past labels' threshold on the items that each fold's classifier has not seen."""
    scores = [fold.space.past_probabilities(fold.items[fold.queries]).flatten() for fold in folds]
    truth = [fold.past_truth.flatten() for fold in folds]
    return best_threshold(*(torch.cat(part).cpu().numpy() for part in (scores, truth)))

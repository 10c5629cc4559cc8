"""Training the past labels' networks, and holding labels out of them for meta-training.

Labels that the networks were trained on look too easy, and a mixer trained on those learns to
ignore the shots. So each fold trains a classifier and an extractor of its own, without the fold's
labels. This is cross-fitting.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.data.dataset import Dataset
from sin.encoders import Encoder, SentenceEncoder, encode_items
from sin.models.paper.extractor import Extractor, PastLabelData, fit_to_past_labels
from sin.models.past_labels.mentions import Mentions
from sin.models.past_labels.space import Classifier, Provenance, Space
from sin.models.past_labels.training.recipe import Recipe
from sin.progress import Track

FEWEST_SHOTS = 3


@dataclass(frozen=True)
class Corpus:
    """Training data, encoded once."""

    text: bool  # whether the items are texts, not feature vectors
    labels: list[str]
    names: Tensor  # (labels, label_width)
    inputs: Tensor  # (items, inputs)
    truth: Tensor  # (items, labels)
    mentions: Tensor  # (items, labels)


def encode_corpus(
    data: Dataset, encoder: Encoder, name_encoder: SentenceEncoder, track: Track
) -> Corpus:
    """Encode the items and the label names of a data set."""
    inputs = encode_items(data.contents, encoder, track)
    return Corpus(
        text=data.width is None,
        labels=list(data.labels),
        names=name_encoder.encode_names(data.labels),
        inputs=inputs,
        truth=torch.from_numpy(data.truth).to(inputs.device).contiguous(),
        mentions=Mentions(data.labels).find(data.contents).to(inputs.device),
    )


def train_classifier(past: PastLabelData, recipe: Recipe, track: Track, title: str) -> Classifier:
    """Train a classifier on the past labels. `title` heads its progress bar."""
    classifier = Classifier(past.inputs.shape[1], recipe.classifier_hidden, past.truth.shape[1])
    classifier.output.bias.data = past.prior
    return fit_to_past_labels(classifier, past, recipe.classifier_epochs, 0.4, track, title)


def train_extractor(
    past: PastLabelData, names: Tensor, recipe: Recipe, track: Track, title: str
) -> Extractor:
    """Train an extractor against the centred (past, label_width) names, with a bias each."""
    extractor = Extractor(past.inputs.shape[1], recipe.hidden, *names.shape)
    extractor.name_centre = names.mean(0)
    extractor.past_vectors = extractor.label_vectors(names)
    extractor.past_bias.data = past.prior
    return fit_to_past_labels(extractor, past, recipe.epochs, 0.01, track, title)


@dataclass(frozen=True)
class Fold:
    """Simulated new labels, with the items that can teach them and those that test them."""

    space: Space
    names: Tensor  # (labels, label_width)
    other_names: Tensor  # of labels outside the fold
    items: Tensor  # (items, width)
    truth: Tensor  # (items, labels)
    mentions: Tensor  # (items, labels)
    teachers: Tensor  # the rows that examples are drawn from
    queries: Tensor  # the rows that are scored
    past_truth: Tensor  # (queries, past), for the labels outside the fold


def build_folds(corpus: Corpus, recipe: Recipe, track: Track) -> list[Fold]:
    """Split the labels into folds, and train each fold's networks on the other labels."""
    plans = list(_splits(corpus, recipe))
    folds = []
    for number, (new, teachers, queries) in enumerate(plans, 1):
        past = PastLabelData(corpus.inputs[teachers], corpus.truth[teachers][:, ~new])
        fold = f"fold {number} of {len(plans)}"
        space = Space(
            train_classifier(past, recipe, track, f"Classifier of {fold}"),
            train_extractor(past, corpus.names[~new], recipe, track, f"Extractor of {fold}"),
            past.inputs[: recipe.background],
            corpus.text,
            Provenance.OWN,
        )
        has_shots = new & (corpus.truth[teachers].sum(0) >= FEWEST_SHOTS)
        if not has_shots.any():
            continue
        rows = torch.cat([teachers, queries])
        local = torch.arange(len(rows), device=rows.device)
        torch.randn(len(rows))  # unused, but dropping it would change each seed's model
        folds.append(
            Fold(
                space,
                corpus.names[has_shots],
                corpus.names[~new],
                space.represent(normalize(corpus.inputs[rows], dim=1)),
                corpus.truth[rows][:, has_shots],
                corpus.mentions[rows][:, has_shots],
                teachers=local[: len(teachers)],
                queries=local[len(teachers) :],
                past_truth=corpus.truth[queries][:, ~new],
            )
        )
    return folds


def _splits(corpus: Corpus, recipe: Recipe) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield for each fold the mask of its new labels, its training rows and its query rows."""
    device = corpus.truth.device
    fold_of_label = torch.randperm(len(corpus.labels)).to(device) % recipe.folds
    for fold in range(recipe.folds):
        # Like a stream's items, the queries are new to the networks.
        rows = torch.randperm(len(corpus.inputs)).to(device)
        queries = min(recipe.queries, len(rows) // 5)
        yield fold_of_label == fold, rows[queries:], rows[:queries]

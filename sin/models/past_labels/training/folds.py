"""Cross-fitting: the meta-learner meets only labels that its networks have never seen.

Labels that they were trained on look too easy, and a mixer trained on those learns to ignore the
shots. So each fold trains a classifier and an extractor of its own, without the fold's labels.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sin.models.past_labels.space import Provenance, Space
from sin.models.past_labels.training.corpus import Corpus
from sin.models.past_labels.training.recipe import Recipe
from sin.models.past_labels.training.supervised import Past, train_classifier, train_extractor
from sin.models.sampling import shuffled, where
from sin.progress import Track

FEWEST_SHOTS = 3


@dataclass(frozen=True)
class Fold:
    """Simulated new labels, with the items that can teach them and those that test them."""

    space: Space
    rows: Tensor  # of the corpus, one for each item
    names: Tensor  # (labels, label_width)
    other_names: Tensor  # of labels outside the fold
    items: Tensor  # (items, width)
    truth: Tensor  # (items, labels)
    mentions: Tensor  # (items, labels)
    teachers: Tensor  # rows
    queries: Tensor  # rows
    past_truth: Tensor  # (queries, past), for the labels outside the fold
    usual_rate: Tensor  # of its labels


def build_folds(corpus: Corpus, recipe: Recipe, track: Track) -> list[Fold]:
    plans = list(_plans(corpus, recipe))
    folds = []
    for number, (new, fitted, teachers, queries) in enumerate(plans, 1):
        past = Past(corpus.inputs[fitted], corpus.truth[fitted][:, ~new])
        fold = f"fold {number} of {len(plans)}"
        space = Space(
            train_classifier(past, recipe, track, f"Classifier of {fold}"),
            train_extractor(past, corpus.names[~new], recipe, track, f"Extractor of {fold}"),
            past.inputs[: recipe.background],
            corpus.text,
            Provenance.OWN if recipe.serve_past else Provenance.FOREIGN,
        )
        teachable = new & (corpus.truth[teachers].sum(0) >= FEWEST_SHOTS)
        if not teachable.any():
            continue
        rows = torch.cat([teachers, queries])
        local = torch.arange(len(rows), device=rows.device)
        folds += [
            Fold(
                space,
                rows,
                corpus.names[teachable],
                corpus.names[~new],
                space.represent(_shifted(corpus.inputs[rows], shift)),
                corpus.truth[rows][:, teachable],
                corpus.mentions[rows][:, teachable],
                teachers=local[: len(teachers)],
                queries=local[len(teachers) :],
                past_truth=corpus.truth[queries][:, ~new],
                usual_rate=space.expected_rate,
            )
            for shift in recipe.shifts
        ]
    return folds


def relabelled(fold: Fold, corpus: Corpus) -> Fold:
    """With the labels of another corpus of the same items."""
    truth = corpus.truth[fold.rows]
    teachable = truth[fold.teachers].sum(0) >= FEWEST_SHOTS
    return replace(
        fold,
        names=corpus.names[teachable],
        truth=truth[:, teachable],
        mentions=corpus.mentions[fold.rows][:, teachable],
        usual_rate=truth[:, teachable].float().mean(),
    )


def _shifted(inputs: Tensor, distance: float) -> Tensor:
    """Unit vectors that all share one more trait, as the texts of one site or one form do."""
    trait = torch.randn(len(inputs)).to(inputs) @ (inputs - inputs.mean(0))
    return normalize(inputs + distance * normalize(trait, dim=0), dim=1)


def _plans(corpus: Corpus, recipe: Recipe) -> Iterator[tuple[Tensor, ...]]:
    """A mask of new labels; rows for the networks, for teaching and for testing."""
    domains = int(corpus.item_domain.max()) + 1
    if domains > 1:
        # A model for any domain must cope with one that its background does not cover.
        for domain in range(domains):
            own = shuffled(where(corpus.item_domain == domain))
            other = shuffled(where(corpus.item_domain != domain))
            queries = len(own) // 3
            yield corpus.label_domain == domain, other, own[queries:], own[:queries]
        return
    fold_of_label = torch.randperm(len(corpus.labels)).to(corpus.truth.device) % recipe.folds
    for fold in range(recipe.folds):
        # Like a stream's items, the queries are new to the networks.
        rows = shuffled(where(corpus.item_domain == 0))
        queries = min(recipe.queries, len(rows) // 5)
        yield fold_of_label == fold, rows[queries:], rows[queries:], rows[:queries]

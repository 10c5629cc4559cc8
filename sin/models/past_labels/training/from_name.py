"""Fitting the head of a label without examples, on labels that the networks have not seen."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from sin.metrics import best_threshold
from sin.models.past_labels.from_name import FromName, clues
from sin.models.past_labels.training.folds import Fold

_PAIRS = 400_000  # of an item and a label, over all folds


@torch.no_grad()
def fit_from_name(head: FromName, folds: Sequence[Fold]) -> None:
    """Each fold weighs the same in the threshold, however common its labels are."""
    tables, truths, weights = [], [], []
    for fold in folds:
        rows = fold.queries[: max(_PAIRS // (len(folds) * len(fold.names)), 1)]
        vectors, offsets = clues(fold.space, fold.names)
        scores = fold.items[rows] @ vectors.mT + offsets[:, None]
        tables.append(torch.cat([scores, fold.mentions[rows][None]]).flatten(1).T.cpu().numpy())
        truths.append(fold.truth[rows].flatten().cpu().numpy())
        weights.append(np.full(len(truths[-1]), 1 / (truths[-1].sum() + 10)))
    table, truth, weight = map(np.concatenate, (tables, truths, weights))
    fitted = LogisticRegression(max_iter=300).fit(table, truth, weight / weight.mean())
    head.weights.copy_(torch.from_numpy(fitted.coef_[0]))
    head.bias.fill_(float(fitted.intercept_[0]))
    head.threshold.fill_(best_threshold(fitted.decision_function(table), truth, weight))

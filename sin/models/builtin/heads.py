"""From a label's names and examples to its head."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sin.encoders.base import WIDEST
from sin.heads import Head
from sin.labels import MAX_EXCLUSIVE_SHOTS, MAX_NEGATIVES, Evidence
from sin.models.builtin.background import Background, unit
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.learner import FewShot, Learner
from sin.models.builtin.passages import Passages
from sin.models.builtin.prior import Case, Mix, Standard
from sin.models.builtin.views import BASE, SIZES, Views, scores_of
from sin.models.feedback.answers import HeadUpdate, Scored
from sin.models.feedback.corrector import Placed, can_overrule, pushed_below

_PASSAGES_OVERRULED = 128  # of a label's rejected texts: those that score highest
_MOST_REJECTED_NUMBERS = MAX_NEGATIVES * WIDEST  # so that a head fits in one record


@torch.no_grad()
def make_heads(
    learner: Learner,
    background: Background,
    evidence: Sequence[Evidence[Any]],
    names: Sequence[WhitenedItems],
    examples: Sequence[WhitenedItems],
    passages: Callable[[Sequence[Any]], Passages | None] = lambda examples: None,
    footers: Sequence[Sequence[str]] = (),
) -> list[Head]:
    """Each label's `examples` are in the order of `Evidence.examples`. Its `footers` get no tag."""
    shots = [x.span(0, len(e.positives)) for x, e in zip(examples, evidence, strict=True)]
    few = FewShot.of(background, names, shots)
    mixes = _upright(learner.prior(few.case), few.case)
    heads = []
    for row, (each, items) in enumerate(zip(evidence, examples, strict=True)):
        views, standard, mix = few.views[row], few.standard.of_label(row), mixes.of_label(row)
        others = standard(scores_of([views], items.span(len(each.positives), len(items))))
        placed = _placed(mix, torch.cat([few.held_out[row], others[0]]), items)
        usual = mix.scored(few.case.background[row, None], few.case.weights[row, None])
        change, threshold = learner.corrector(each, placed, usual, background.own)
        rejected = items.own[:0]
        negatives, footer = each.negatives if can_overrule(each) else (), footers and footers[row]
        if negatives or footer:
            yes = len(each.positives)
            pushed = Placed(*(part[yes : yes + len(negatives)] for part in placed))
            offsets = torch.zeros_like(pushed.logits)
            if within := passages([*negatives, *(f"{x}\n" for x in footer)]):
                own = _placed(mix, standard(scores_of([views], within.seen))[0], within.seen)
                worst = (own.logits - within.costs).argsort(descending=True, stable=True)
                worst = worst[:_PASSAGES_OVERRULED]
                pushed = Placed(
                    *(torch.cat([a, b[worst]]) for a, b in zip(pushed, own, strict=True))
                )
                offsets = torch.cat([offsets, within.costs[worst]])
            change = pushed_below(pushed, placed.vectors[:yes], change, threshold + offsets)
            rejected = pushed.vectors
        head = _head(each.name, views, standard, mix, change, threshold)
        if each.group is not None:
            usual = change.applied(usual, change.direction @ background.own.T)
            standing = _standing(each, placed, usual, threshold)
            head = _competing(head, each, names[row], items, rejected, standing)
        heads.append(head)
    return heads


def _upright(mixes: Mix, case: Case) -> Mix:
    """No label prefers the items that are least like its shots.

    The prior can say so where each shot has a twin in the background, as in templated texts.
    """
    scored = mixes.scored(case.background, case.weights)
    agreement = scored.mean((scored.logits - mixes.bias[:, None]) * case.background[..., BASE])
    return mixes._replace(weights=mixes.weights.where(agreement[:, None] >= 0, mixes.weights.abs()))


def _placed(mix: Mix, scores: Tensor, items: WhitenedItems) -> Placed:
    return Placed(scores @ mix.weights[0] + mix.bias, scores, items.own)


def _head(
    label: str, views: Views, standard: Standard, mix: Mix, change: HeadUpdate, threshold: Tensor
) -> Head:
    """Folds the standardising and the answers into the views."""
    weights = (change.slope * mix.weights + change.views)[0] / standard.spread[0, 0]
    bias = change.slope * mix.bias + change.offset - weights @ standard.centre[0, 0]
    on_dense, on_probes, on_words = weights.split(list(SIZES))
    dense = on_dense @ views.dense
    dense[: change.direction.shape[1]] += change.direction[0]
    parts = dense, views.probes, on_probes, views.words @ on_words
    dense_, probes, probe_weights, term_weights = map(_flat, parts)
    sparse = probes, probe_weights, views.terms, term_weights
    return Head(
        label, dense_, float(bias), 0.0, float(threshold.sigmoid()), *sparse, bar=float(threshold)
    )


def _standing(evidence: Evidence[Any], placed: Placed, usual: Scored, threshold: Tensor) -> Tensor:
    """(STANDING,): what a group should know of how far to trust this head."""
    groups = evidence.positives, evidence.negatives, evidence.passed_over
    counts = threshold.new_tensor([*map(len, groups)])
    held_out = (placed.logits[: len(evidence.positives)] / 3).asinh().sum() / counts[0].clamp(min=1)
    rate = (usual.mean(usual.logits.sigmoid())[0] + 1e-4).log()
    facts = torch.stack([held_out, rate / 2 + 2, threshold + 1])
    return torch.cat([counts.log1p() / 2 - 1, facts])


def _competing(
    head: Head,
    evidence: Evidence[Any],
    names: WhitenedItems,
    examples: WhitenedItems,
    rejected: Tensor,
    standing: Tensor,
) -> Head:
    """With what its group needs. There the labels decide, so it has no threshold of its own."""
    name = unit(names.own.sum(0, keepdim=True))
    shots = torch.cat([name, examples.own[: min(len(evidence.positives), MAX_EXCLUSIVE_SHOTS)]])
    rejected = rejected[: _MOST_REJECTED_NUMBERS // rejected.shape[1]]
    vectors = {"shots": _flat(shots), "rejected": _flat(rejected), "standing": _flat(standing)}
    return replace(head, threshold=0.0, bar=0.0, group=evidence.group, **vectors)  # type: ignore[arg-type]


def _flat(values: Tensor) -> NDArray[np.float32]:
    return values.cpu().numpy().flatten()

"""From a label's names and examples to its head. Start at `make_heads`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sin.encoders.base import MAX_WIDTH
from sin.heads import Head
from sin.labels import MAX_EXCLUSIVE_SHOTS, MAX_NEGATIVES, Evidence
from sin.models.builtin.background import Background, unit
from sin.models.builtin.groups import new_group_scorers
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.passages import Passages
from sin.models.builtin.prior import Prior, PriorInputs, Standardiser, ViewMix
from sin.models.builtin.views import BASE, SIZES, Views, make_views, scores_of
from sin.models.feedback.answers import HeadUpdate, Scored
from sin.models.feedback.corrector import Corrector, ScoredExamples, can_overrule, pushed_below

_PASSAGES_OVERRULED = 128  # of a label's rejected texts: those that score highest
_MOST_REJECTED_NUMBERS = MAX_NEGATIVES * MAX_WIDTH  # so that a head fits in one record


class Learner(nn.Module):
    """All the meta-learned weights. The attributes' names are tensor keys in model folders."""

    def __init__(self) -> None:
        super().__init__()
        self.prior = Prior()
        self.corrector = Corrector()
        self.referees = nn.ModuleList()  # the `GroupScorer`s, which are trained last

    @classmethod
    def of(cls, state: Mapping[str, Tensor]) -> Self:
        """Load a frozen learner from a folder's tensors."""
        learner = cls()
        turns = {name.split(".")[1] for name in state if name.startswith("referees.")}
        learner.referees = new_group_scorers(max(len(turns), 1))
        learner.load_state_dict(state)
        return learner.requires_grad_(False)


class FewShot(NamedTuple):
    """Some labels' views, standardised on the background and ready for the prior."""

    views: list[Views]
    standardiser: Standardiser
    held_out: list[Tensor]  # for each label, (positives, VIEWS) standardised scores
    inputs: PriorInputs

    @classmethod
    def of(
        cls, background: Background, names: Sequence[WhitenedItems], shots: Sequence[WhitenedItems]
    ) -> Self:
        views = [make_views(background, *label) for label in zip(names, shots, strict=True)]
        scores = scores_of(views, background.items)
        weights = torch.stack([each.unseen for each in views]).softmax(1)
        standardiser = Standardiser.of(scores, weights)
        held_out = [standardiser.of_label(row)(x.held_out)[0] for row, x in enumerate(views)]
        inputs = PriorInputs.of(held_out, standardiser(scores), weights)
        return cls(views, standardiser, held_out, inputs)

    def scores(self, items: WhitenedItems) -> Tensor:
        """Give the items' standardised scores: (labels, items, VIEWS)."""
        return self.standardiser(scores_of(self.views, items))


class _FewShotHead(NamedTuple):
    """One label's head before its answers."""

    views: Views
    standardiser: Standardiser
    mix: ViewMix

    def view_scores(self, items: WhitenedItems) -> Tensor:
        """Give the items' standardised scores: (items, VIEWS)."""
        return self.standardiser(scores_of([self.views], items))[0]

    def scored(self, items: WhitenedItems, view_scores: Tensor) -> ScoredExamples:
        logits = view_scores @ self.mix.weights[0] + self.mix.bias
        return ScoredExamples(logits, view_scores, items.whitened)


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
    """Make one head for each label: a few-shot prior, corrected by the label's answers.

    Each label's `examples` are in the order of `Evidence.examples`. Its negatives, their `passages`
    and its `footers` are pushed below the threshold.
    """
    shots = [x.span(0, len(e.positives)) for x, e in zip(examples, evidence, strict=True)]
    few_shot = FewShot.of(background, names, shots)
    inputs = few_shot.inputs
    mixes = _without_inversion(learner.prior(inputs), inputs)
    heads = []
    for row, (each, items) in enumerate(zip(evidence, examples, strict=True)):
        prior = _FewShotHead(
            few_shot.views[row], few_shot.standardiser.of_label(row), mixes.of_label(row)
        )
        yes = len(each.positives)
        others = prior.view_scores(items.span(yes, len(items)))
        scored = prior.scored(items, torch.cat([few_shot.held_out[row], others]))
        on_background = prior.mix.scored(inputs.background[row, None], inputs.weights[row, None])
        change, threshold = learner.corrector(each, scored, on_background, background.whitened)

        rejected = items.whitened[:0]
        negatives = each.negatives if can_overrule(each) else ()
        footer = footers[row] if footers else ()
        if negatives or footer:
            pushed = ScoredExamples(*(part[yes : yes + len(negatives)] for part in scored))
            # The line break makes a footer count as a long text, which is cut into passages.
            within = passages([*negatives, *(f"{x}\n" for x in footer)])
            pushed, penalties = _with_passages(pushed, within, prior)
            change = pushed_below(pushed, scored.vectors[:yes], change, threshold + penalties)
            rejected = pushed.vectors

        head = _head(each.name, prior, change, threshold)
        if each.group is not None:
            on_background = change.applied(on_background, change.direction @ background.whitened.T)
            reliability = _reliability(each, scored, on_background, threshold)
            head = _for_group(head, each, names[row], items, rejected, reliability)
        heads.append(head)
    return heads


def _without_inversion(mixes: ViewMix, inputs: PriorInputs) -> ViewMix:
    """Flip the negative weights of a label that prefers the items least like its shots.

    The prior can give such weights where each shot has a twin in the background, as in templated
    texts.
    """
    scored = mixes.scored(inputs.background, inputs.weights)
    agreement = scored.mean((scored.logits - mixes.bias[:, None]) * inputs.background[..., BASE])
    return mixes._replace(weights=mixes.weights.where(agreement[:, None] >= 0, mixes.weights.abs()))


def _with_passages(
    rejected: ScoredExamples, passages: Passages | None, prior: _FewShotHead
) -> tuple[ScoredExamples, Tensor]:
    """Add the highest-scoring passages to the rejected items. Also give each row's penalty."""
    penalties = torch.zeros_like(rejected.logits)
    if not passages:
        return rejected, penalties
    scored = prior.scored(passages.items, prior.view_scores(passages.items))
    worst = (scored.logits - passages.costs).argsort(descending=True, stable=True)
    worst = worst[:_PASSAGES_OVERRULED]
    joined = ScoredExamples(
        *(torch.cat([a, b[worst]]) for a, b in zip(rejected, scored, strict=True))
    )
    return joined, torch.cat([penalties, passages.costs[worst]])


def _head(label: str, prior: _FewShotHead, change: HeadUpdate, threshold: Tensor) -> Head:
    """Fold the standardising and the answers' update into the views, to give one linear head."""
    views, standardiser, mix = prior
    weights = (change.slope * mix.weights + change.views)[0] / standardiser.spread[0, 0]
    bias = change.slope * mix.bias + change.offset - weights @ standardiser.centre[0, 0]
    on_dense, on_probes, on_words = weights.split(list(SIZES))
    dense = on_dense @ views.dense
    dense[: change.direction.shape[1]] += change.direction[0]
    parts = dense, views.probes, on_probes, views.words @ on_words
    dense_, probes, probe_weights, term_weights = map(_flat, parts)
    sparse = probes, probe_weights, views.terms, term_weights
    return Head(
        label, dense_, float(bias), 0.0, float(threshold.sigmoid()), *sparse, bar=float(threshold)
    )


def _reliability(
    evidence: Evidence[Any], scored: ScoredExamples, on_background: Scored, threshold: Tensor
) -> Tensor:
    """Compute the (RELIABILITY_FACTS,) numbers that tell a group how far to trust a head."""
    groups = evidence.positives, evidence.negatives, evidence.passed_over
    counts = threshold.new_tensor([*map(len, groups)])
    held_out = (scored.logits[: len(evidence.positives)] / 3).asinh().sum() / counts[0].clamp(min=1)
    rate = (on_background.mean(on_background.logits.sigmoid())[0] + 1e-4).log()
    facts = torch.stack([held_out, rate / 2 + 2, threshold + 1])
    return torch.cat([counts.log1p() / 2 - 1, facts])


def _for_group(
    head: Head,
    evidence: Evidence[Any],
    names: WhitenedItems,
    examples: WhitenedItems,
    rejected: Tensor,
    reliability: Tensor,
) -> Head:
    """Add what a group needs of a head. The group decides, so it has no threshold of its own."""
    name = unit(names.whitened.sum(0, keepdim=True))
    count = min(len(evidence.positives), MAX_EXCLUSIVE_SHOTS)
    shots = torch.cat([name, examples.whitened[:count]])
    rejected = rejected[: _MOST_REJECTED_NUMBERS // rejected.shape[1]]
    vectors = {"shots": _flat(shots), "rejected": _flat(rejected), "standing": _flat(reliability)}
    return replace(head, threshold=0.0, bar=0.0, group=evidence.group, **vectors)  # type: ignore[arg-type]


def _flat(values: Tensor) -> NDArray[np.float32]:
    return values.cpu().numpy().flatten()

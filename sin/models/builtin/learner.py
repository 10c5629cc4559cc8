"""From a label's names and examples to its head. Start at `make_heads`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sin.heads import Head
from sin.labels import Evidence
from sin.models.builtin.background import Background, unit
from sin.models.builtin.items import WhitenedItems
from sin.models.builtin.joint import QUANTILES, JointScorer
from sin.models.builtin.passages import Passages
from sin.models.builtin.prior import Prior, PriorInputs, Standardiser, ViewMix
from sin.models.builtin.views import BASE, SIZES, Views, make_views, scores_of
from sin.models.feedback.answers import HeadUpdate, Scored
from sin.models.feedback.corrector import Corrector, ScoredExamples, pushed_below

# Of the examples that a head keeps, so that it fits in one record.
_MOST_NUMBERS, _MOST_TERMS = 160_000, 48_000


class Learner(nn.Module):
    """All the meta-learned weights. The attributes' names are tensor keys in model folders."""

    def __init__(self) -> None:
        super().__init__()
        self.prior = Prior()
        self.corrector = Corrector(robust=True)
        self.joint = JointScorer()

    @classmethod
    def of(cls, state: Mapping[str, Tensor]) -> Self:
        """Load a frozen learner from a folder's tensors."""
        learner = cls()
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
        inputs = PriorInputs.of(held_out, standardiser(scores), weights, background.size)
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
    keys: Sequence[NDArray[np.int64]],
    footers: Sequence[Passages | None] = (),
) -> list[Head]:
    """Make one head for each label: a few-shot prior, corrected by the label's answers.

    Each label's `examples` and their `keys` are in the order of `Evidence.examples`. The passages
    of its `footers` are pushed below the threshold.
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
        if footers and (footer := footers[row]):
            pushed = prior.scored(footer.items, prior.view_scores(footer.items))
            change = pushed_below(pushed, scored.vectors[:yes], change, threshold + footer.costs)
        on_background = change.applied(on_background, change.direction @ background.whitened.T)
        head = replace(
            _head(each.name, prior, change, threshold),
            group=each.group,
            facts=_flat(_facts(each, scored.logits, on_background, threshold)),
        )
        heads.append(_with_examples(head, names[row], items, keys[row], yes))
    return heads


def _without_inversion(mixes: ViewMix, inputs: PriorInputs) -> ViewMix:
    """Flip the negative weights of a label that prefers the items least like its shots.

    The prior can give such weights where each shot has a twin in the background, as in templated
    texts.
    """
    scored = mixes.scored(inputs.background, inputs.weights)
    agreement = scored.mean((scored.logits - mixes.bias[:, None]) * inputs.background[..., BASE])
    return mixes._replace(weights=mixes.weights.where(agreement[:, None] >= 0, mixes.weights.abs()))


def _head(label: str, prior: _FewShotHead, change: HeadUpdate, threshold: Tensor) -> Head:
    """Fold the standardising and the answers' update into the views, to give one linear head.

    Its logit is zero at the `threshold`. The threshold for tags is left to the table.
    """
    views, standardiser, mix = prior
    weights = (change.slope * mix.weights + change.views)[0] / standardiser.spread[0, 0]
    bias = change.slope * mix.bias + change.offset - weights @ standardiser.centre[0, 0] - threshold
    on_dense, on_probes, on_words = weights.split(list(SIZES))
    dense = on_dense @ views.dense
    dense[: change.direction.shape[1]] += change.direction[0]
    parts = dense, views.probes, on_probes, views.words @ on_words
    dense_, probes, probe_weights, term_weights = map(_flat, parts)
    sparse = probes, probe_weights, views.terms, term_weights
    return Head(label, dense_, float(bias), 0.0, 0.0, *sparse)


def _facts(
    evidence: Evidence[Any], logits: Tensor, on_background: Scored, threshold: Tensor
) -> Tensor:
    """Say how far a head can be trusted. `logits` are its examples', before their answers.

    The last numbers count the yeses, and all the answers, around each of `QUANTILES`.
    """
    yes, no = len(evidence.positives), len(evidence.negatives)
    counts = logits.new_tensor([max(yes, evidence.all_positives), no, len(evidence.passed_over)])
    held_out = (logits[:yes] / 3).asinh().sum() / max(yes, 1)
    rate = on_background.mean(on_background.logits.sigmoid())[0]
    tagged = on_background.mean((4 * (on_background.logits - threshold)).sigmoid())[0]
    # The ranks are soft, so that a rounding error cannot swap two and move a score.
    answers = logits[: (yes + no) * bool(no)]
    ranks = (4 * (answers[:, None] - answers)).sigmoid().sum(1) / max(len(answers), 1)
    near = (-((ranks[:, None] - ranks.new_tensor(QUANTILES)) / 0.15).square()).exp()
    own = torch.stack([held_out, rate, threshold, tagged])
    return torch.cat([counts, own, near[:yes].sum(0), near.sum(0)])


def _with_examples(
    head: Head, names: WhitenedItems, examples: WhitenedItems, keys: NDArray[np.int64], yes: int
) -> Head:
    """Give a head the rows that all labels are fitted to: its name, then a sample of examples.

    The first `yes` examples are the positives. They come twice as often as the others.
    """
    turns = np.zeros(len(keys))
    for side, step in (slice(yes), 1), (slice(yes, None), 2):
        turns[side] = step * (np.argsort(keys[side]).argsort() + 1)
    rows = np.argsort(turns, kind="stable")[: _MOST_NUMBERS // names.whitened.shape[1]].tolist()
    vectors = torch.cat([unit(names.whitened.sum(0, keepdim=True)), examples.whitened[rows]])
    terms = [np.unique(np.concatenate(names.terms)), *(examples.terms[row] for row in rows)]
    terms = [each[: _MOST_TERMS // len(terms)] for each in terms]
    return replace(
        head,
        examples=vectors.half().cpu().numpy().flatten(),
        example_keys=np.r_[0, keys[rows]],
        example_terms=np.concatenate(terms),
        example_sizes=np.array(list(map(len, terms)), np.int32),
    )


def _flat(values: Tensor) -> NDArray[np.float32]:
    return values.cpu().numpy().flatten()

"""Labels that learn from each other. Start at `JointFit`.

A head knows only its own label. Here one ridge regression is fitted to the examples of all labels,
on their vectors and their words, so that each label's examples count against the others. Then a
meta-learned `JointScorer` says how far to trust the head and the regression, how strongly each pair
of labels competes for an item, and from which score a label is a tag.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from sin.device import product
from sin.heads import Head
from sin.models.builtin.background import SAME, Background
from sin.models.builtin.items import NO_TERMS, Terms, WhitenedItems, term_matrix
from sin.models.feedback.corrector import Threshold
from sin.models.layers import perceptron, zero_linear

QUANTILES = (0.1, 0.35, 0.6, 0.9)  # of a label's answers, by score, at which its yeses are counted
_MEASURES, _FACTS, _PAIR_FACTS = 8, 59, 7
_HIDDEN, _PAIR_HIDDEN = 48, 8
_ALIKE = 0.5  # the cosine of two centroids from which their labels can compete fully
_TWINS_FROM, _TWINS = 0.65, 0.85  # and between which they become twins
_THRESHOLD = 5  # the place among a head's facts of the logit that was taken off its bias
_NAME_BAR = 0.3  # about what the scorer asks of a mere name beside labels that have examples
_RIDGE, _WORDS_WEIGHT = 2.0, 2.0
_MOST_ROWS, _MOST_TERMS = 2048, 16_384  # of one regression


class Gates(NamedTuple):
    """What the scorer makes of some labels."""

    weights: Tensor  # (labels, measures)
    bias: Tensor  # (labels,)
    rivalry: Tensor  # (labels, labels), from 0 to 1: how far a column's label displaces a row's
    twins: Tensor | None  # the same, for labels that are nearly alike and share no example
    thresholds: Tensor  # (labels,) logits

    def logits(self, measures: Sequence[Tensor]) -> Tensor:
        """Weigh (items, labels) measures, and let the labels compete.

        With a rivalry of 1 throughout, the scores would be a softmax over the labels and none.
        Of two twins, such as opposites, the weaker loses far more.
        """
        alone = self.bias
        for measure, weight in zip(measures, self.weights.unbind(1), strict=True):
            alone = torch.addcmul(alone, measure, weight)
        alone = alone.clamp(-40, 40)
        logits = alone - (1 + product(alone.exp(), self.rivalry)).log()
        if self.twins is None:
            return logits
        sharp = 4 * alone.clamp(-15, 15)
        return logits - softplus((product(sharp.exp(), self.twins) + 1e-36).log() - sharp)


def gates_of_names(heads: Sequence[Head], device: torch.device) -> Gates:
    """Make the gates that keep each head's own probability, for labels of which none has a yes.

    The scorer judges by held-out positives, and without any it would tag every item.
    """
    bias = torch.tensor([float(np.asarray(head.facts)[_THRESHOLD]) for head in heads]).to(device)
    weights = bias.new_tensor([[4.0] + [0.0] * (_MEASURES - 1)]).expand(len(heads), -1)
    rivalry = bias.new_zeros(len(heads), len(heads))
    return Gates(weights, bias, rivalry, None, torch.full_like(bias, _NAME_BAR).logit())


class JointFacts(NamedTuple):
    """All that the scorer reads of some labels. None of it depends on the encoder's axes."""

    labels: Tensor  # (labels, _FACTS)
    pairs: Tensor  # (labels, labels, _PAIR_FACTS)
    free: Tensor  # (labels, labels): whether the two are different and in no group together


class JointScorer(nn.Module):
    """The network that turns the facts of some labels into their gates."""

    def __init__(self) -> None:
        super().__init__()
        self.usual = zero_linear(_FACTS, _MEASURES + 1)
        self.weigh = perceptron(_FACTS, _MEASURES + 1 + 2 * _PAIR_HIDDEN, _HIDDEN)
        self.pair_in = nn.Linear(_PAIR_FACTS, _PAIR_HIDDEN)
        self.pair_out = nn.Linear(_PAIR_HIDDEN, 1)
        self.pair_usual = zero_linear(_PAIR_FACTS, 1)
        self.cutoff = Threshold(_FACTS)
        with torch.no_grad():  # training starts from the heads as they are
            self.usual.bias[0], self.usual.bias[-1] = 2.0, -0.5
            self.cutoff.theory.zero_()

    def forward(self, facts: JointFacts) -> Gates:
        own, as_row, as_column = self.weigh(facts.labels).split(
            [_MEASURES + 1, _PAIR_HIDDEN, _PAIR_HIDDEN], dim=1
        )
        gates = 2 * (own + self.usual(0.3 * facts.labels))
        hidden = (self.pair_in(facts.pairs) + as_row[:, None] + as_column).tanh()
        rivalry = (2 * self.pair_out(hidden) + self.pair_usual(facts.pairs) - 2)[..., 0].sigmoid()
        cosines, shared = (facts.pairs[..., 0] + 0.5) / 3, facts.pairs[..., 2]
        # An item that fits two unlike labels is about both, even if no example has both.
        rivalry = rivalry * (cosines / _ALIKE).clamp(0, 1).square() * facts.free
        twins = (
            ((cosines - _TWINS_FROM) / (_TWINS - _TWINS_FROM)).clamp(0, 1)
            * (1 - shared)
            * facts.free
        )
        thresholds = self.cutoff(facts.labels)
        return Gates(
            gates[:, :-1], gates[:, -1], rivalry, twins if twins.any() else None, thresholds
        )


class _Rows(NamedTuple):
    """What the regression is fitted to: the labels' examples, each once, and then their names."""

    vectors: Tensor  # (rows, width)
    terms: list[Terms]
    targets: Tensor  # (rows, labels)

    @classmethod
    def of(cls, heads: Sequence[Head], device: torch.device) -> Self:
        """Collect the rows. Beyond `_MOST_ROWS`, the labels with most examples give some up."""
        own = [np.asarray(head.example_keys) for head in heads]
        keys = np.concatenate(own)
        ranks = np.concatenate([np.arange(len(x)) for x in own])
        order = np.lexsort([keys, ranks])
        names, examples = order[: len(heads)], order[len(heads) :]
        firsts = np.sort(np.unique(keys[examples], return_index=True)[1])
        examples = examples[firsts[:_MOST_ROWS]]
        rows = np.r_[examples, np.sort(names)]

        vectors = np.concatenate([np.asarray(x.examples) for x in heads]).reshape(len(keys), -1)
        ends = np.concatenate([np.asarray(head.example_sizes) for head in heads]).cumsum()
        terms = np.split(np.concatenate([np.asarray(head.example_terms) for head in heads]), ends)
        said = [np.isin(keys[examples], head.positives) for head in heads]
        targets = np.r_[np.stack(said, axis=1), np.eye(len(heads))]
        on_device = (
            torch.from_numpy(x).to(device, torch.float32) for x in (vectors[rows], targets)
        )
        return cls(next(on_device), [terms[row] for row in rows], next(on_device))


class JointFit:
    """The regression and the centroids of some labels, with facts that say how good they are."""

    def __init__(self, heads: Sequence[Head], background: Background) -> None:
        sample = background.sample
        rows = _Rows.of(heads, sample.vectors.device)
        vectors, targets = rows.vectors, rows.targets
        self._terms, rarity = _vocabulary(rows.terms, sample)
        bags = _bags(rows.terms, self._terms)
        weighted = bags @ diags_array(_WORDS_WEIGHT * rarity)

        gram = vectors @ vectors.T + torch.from_numpy((weighted @ bags.T).toarray()).to(vectors)
        gram.diagonal().add_(_RIDGE)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        dual, sums = inverse @ targets, targets.T @ vectors
        self._words = weighted.T @ dual.cpu().numpy()  # (terms, labels)
        lengths = sums.norm(dim=1).clamp(min=0.1)
        centroids = sums / lengths[:, None]
        self._dense = torch.cat([dual.T @ vectors, centroids])

        # Each example is scored as it would be if it were left out, which has a closed form.
        examples = slice(len(vectors) - len(heads))
        truth, along = targets[examples], vectors[examples] @ sums.T
        regressed = (targets - dual / inverse.diagonal()[:, None])[examples]
        without_itself = (along - 1) / (lengths.square() - 2 * along + 1).clamp(min=0.01).sqrt()
        cosines = torch.where(truth > 0, without_itself, along / lengths)

        twins = (sample.whitened @ vectors[examples].T > SAME).any(1, keepdim=True)
        weights = normalize(1.001 - twins.float(), p=1, dim=0)
        on_sample = self._linear(sample)
        facts = [
            *_count_facts(heads, truth, background.size),
            *_separation_facts(regressed, truth, on_sample[0], weights),
            *_separation_facts(cosines, truth, on_sample[1], weights),
        ]
        groups = np.array([head.group for head in heads], object)
        free = (groups[:, None] != groups) | np.array([x is None for x in groups])
        np.fill_diagonal(free, False)
        self.facts = JointFacts(
            torch.stack([each.expand(len(heads)) for each in facts], dim=1),
            _pair_facts(centroids, cosines, truth, on_sample[0], weights),
            torch.from_numpy(free).to(vectors.device),
        )

    def measures(self, items: WhitenedItems, logits: Tensor) -> list[Tensor]:
        """Measure items, given the heads' logits. Each is (items, labels) or (items, 1)."""
        regressed, cosines, by_words = (3 * each for each in self._linear(items))
        best = [(logits.logsumexp(1) / 2).asinh(), regressed.amax(1), cosines.amax(1)]
        each = [logits / 4, (logits / 2).tanh(), regressed, cosines, by_words]
        return [*each, *(x[:, None] for x in best)]

    def _linear(self, items: WhitenedItems) -> tuple[Tensor, Tensor, Tensor]:
        """Give the regression, the cosines to the centroids, and the regression's part in words."""
        regressed, cosines = product(items.whitened, self._dense).chunk(2, dim=1)
        by_words = (items.term_matrix(self._terms) @ self._words) * _scales(items.terms)[:, None]
        on_device = torch.from_numpy(by_words).to(regressed)
        return regressed + on_device, cosines, on_device


def _vocabulary(rows: Sequence[Terms], sample: WhitenedItems) -> tuple[Terms, NDArray[np.float32]]:
    """Choose the rows' commonest terms, and weigh each by its squared inverse frequency."""
    terms, uses = np.unique(np.concatenate([NO_TERMS, *rows]), return_counts=True)
    uses = uses + sample.term_matrix(terms).sum(0)
    kept = np.sort(np.argsort(-uses, kind="stable")[:_MOST_TERMS])
    total = len(rows) + len(sample)
    rarity = np.log((total + 1) / (uses[kept] + 1)) / math.log(max(total / 8, 4))
    return terms[kept], np.square(rarity, dtype=np.float32)


def _bags(rows: Sequence[Terms], vocabulary: Terms) -> csr_array:
    """Build (rows, terms) bags of words of about unit length."""
    return csr_array(diags_array(_scales(rows)) @ term_matrix(rows, vocabulary))


def _scales(rows: Sequence[Terms]) -> NDArray[np.float32]:
    return (np.fromiter(map(len, rows), np.float32, len(rows)) + 2) ** -0.5


def _count_facts(heads: Sequence[Head], truth: Tensor, stream_size: int) -> list[Tensor]:
    """Describe the evidence, and each head's own view of it: (labels,) or one number for all.

    `truth` is (examples, labels). Uneven counts are the mark of a history, in which they give the
    labels' rates away. Yeses among the lowest-scoring answers are the mark of a person's slips.
    """
    own = torch.from_numpy(np.array([head.facts for head in heads])).to(truth)
    yes, no, passed_over, held_out, rate, threshold, tagged = own[:, :7].unbind(1)
    yeses, answers = own[:, 7:].chunk(2, dim=1)
    logs, counts, labels = yes.log1p(), truth.sum(0), truth.sum(1)
    rows, shared = (labels > 0).sum(), (labels > 1).float()
    slips = ((yeses + 0.1) / (answers + 1)).log() / 1.5 + 1
    pooled_slips = ((yeses.sum(0) + 0.1) / (answers.sum(0) + 1)).log() / 1.5 + 1
    overall = [
        math.log(len(heads)) / 2 - 1,
        len(heads) == 1,
        math.log1p(stream_size / 30) / 2 - 1.5,
    ]
    return [
        *(logs / 2 - 1, (yes == 0).float(), (yes == 1).float(), (yes == 5).float()),
        *(no.log1p() / 2 - 0.5, passed_over.log1p() / 2 - 0.5),
        *(rows.log1p() / 2 - 2, ((counts + 0.5) / (rows + 1)).log() / 2 + 1.5),
        *(logs.mean() / 2 - 1, 2 * logs.std(correction=0) - 0.5),
        *(2 * (shared @ truth) / (counts + 1) - 0.5, 3 * shared.sum() / (rows + 1) - 0.5),
        *(*truth.new_tensor(overall), truth.new_tensor([x.group is not None for x in heads])),
        *(held_out, held_out.mean(), (rate + 1e-4).log() / 2 + 2, (rate.sum() + 1e-3).log() / 2),
        *(threshold + 1, (tagged + 1e-3).log() / 2 + 2),
        *(*slips.unbind(1), *pooled_slips, pooled_slips.amin()),
        *((yeses.amin(1) + 0.1).log() / 2 + 0.5, no.log1p().mean() / 2 - 0.5),
    ]


def _separation_facts(
    held_out: Tensor, truth: Tensor, sample: Tensor, weights: Tensor
) -> list[Tensor]:
    """Describe how well a measure sets each label's positives apart from all else.

    `held_out` and `truth` are (examples, labels), `sample` is the measure on the background, and
    `weights` is (background, 1). If the background's best scores are as high as the examples',
    nearly every item has one of the labels.
    """
    counts, others = truth.sum(0), 1 - truth
    pooled = (held_out * truth).sum() / (counts.sum() + 1e-6)
    mean = ((held_out * truth).sum(0) + pooled) / (counts + 1)
    spread = ((((held_out - mean).square() * truth).sum(0) + 0.02) / (counts + 1)).sqrt()
    usual = (sample * weights).sum(0)
    noise = (((sample - usual).square() * weights).sum(0) + 1e-4).sqrt()
    facts = [4 * mean - 1.5, 4 * pooled - 1.5, 8 * spread - 1, 4 * usual]
    facts.append(((mean - usual) / noise).asinh() - 1.5)
    for level in (usual + mean) / 2, mean:
        of_sample = ((4 * (sample - level) / noise).sigmoid() * weights).sum(0)
        of_others = ((4 * (held_out - level) / noise).sigmoid() * others).sum(0)
        of_others = (of_others + of_sample) / (others.sum(0) + 1)
        facts += [(share + 1e-3).log() / 2 + 2 for share in (of_sample, of_others)]

    best, labelled = held_out.amax(1, keepdim=True), truth.amax(1, keepdim=True)
    gaps = sample.amax(1, keepdim=True) - (best * labelled).sum() / (labelled.sum() + 1e-6)
    covered = ((20 * gaps).sigmoid() * weights).sum()
    facts += [6 * (gaps * weights).sum() + 1, (covered + 0.01).log() / 1.5 + 1]
    right = ((20 * (held_out - best)).exp() * truth).sum(0)
    accuracies = (right + 0.5) / (counts + 1), (right.sum() + 0.5) / (counts.sum() + 1)
    return [*facts, *(2 * accuracy - 1 for accuracy in accuracies)]


def _pair_facts(
    centroids: Tensor, cosines: Tensor, truth: Tensor, sample: Tensor, weights: Tensor
) -> Tensor:
    """Describe how alike each two labels are, and how often they share an example."""
    counts, likeness, together = truth.sum(0), centroids @ centroids.T, truth.T @ truth
    peaks = normalize((sample - (sample * weights).sum(0)).relu().square() * weights.sqrt(), dim=0)
    across = (truth.T @ cosines + likeness / 2) / (counts[:, None] + 0.5)
    confusion, shares = 3 * (across - across.diagonal()) + 1, 3 * together / (counts + 1)
    facts = [3 * likeness - 0.5, 3 * peaks.T @ peaks - 0.5, together.clamp(max=1)]
    return torch.stack([*facts, shares, shares.T, confusion, confusion.T], dim=2)

"""Whether a tuned model tags better than the one that it would replace."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from sin.content import Content
from sin.insight.audit import Range
from sin.labels import Evidence
from sin.metrics import Counts
from sin.model import Model
from sin.progress import Track

_CHUNK, _LABELS_A_STEP = 256, 8  # items and labels between two reports of progress
_DRAWS = 1000
_MOST_LOST = 0.1  # of precision times recall on the unlabelled items
_FEW_TAGS = 3
_LEAST_SKILL, _CHANCE = 0.08, 2.5  # the latter in about the spread of a guesser's skill


def decisions_of(
    model: Model, labels: Sequence[Evidence[Content]], items: Sequence[Content], track: Track
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Learn the labels, and give the (items, labels) scores and tags."""
    firsts = track(range(0, len(labels), _LABELS_A_STEP), "Learning labels")
    heads = [head for x in firsts for head in model.adapt(labels[x : x + _LABELS_A_STEP])]
    table = model.table(heads)
    columns = [table.labels.index(head.label) for head in heads]
    starts = track(range(0, len(items), _CHUNK), "Tagging")
    found = [model.decisions(items[x : x + _CHUNK], table) for x in starts]
    scores, tags = np.vstack([x.scores for x in found]), np.vstack([x.emitted for x in found])
    return scores[:, columns], tags[:, columns]


class Trial(NamedTuple):
    """A model's scores and tags of held-out examples, and its number of tags on other items."""

    scores: NDArray[np.float32]
    tags: NDArray[np.bool_]
    stream_tags: int

    @classmethod
    def of(
        cls,
        model: Model,
        labels: Sequence[Evidence[Content]],
        held_out: Sequence[Content],
        stream: Sequence[Content],
        track: Track,
    ) -> Self:
        """Learn the labels, which lack the `held_out` examples, and tag those and the stream."""
        scores, tags = decisions_of(model, labels, [*held_out, *stream], track)
        count = len(held_out)
        return cls(scores[:count], tags[:count], int(tags[count:].sum()))

    @classmethod
    def joined(cls, folds: Sequence["Trial"]) -> Self:
        scores, tags, counts = zip(*folds, strict=True)
        return cls(np.vstack(scores), np.vstack(tags), sum(counts))


class Proof(NamedTuple):
    """The micro-F1 of two models on held-out examples, and the gain with its 90% interval."""

    before: float
    after: float
    gain: Range
    objection: str  # why the new model is not better, or nothing if it is

    @classmethod
    def of(cls, old: Trial, new: Trial, truth: NDArray[np.bool_]) -> Self:
        """Compare two trials on the same examples, which have this `truth`."""
        before, after = (Counts.of(x.tags, truth) for x in (old, new))
        draws = np.random.default_rng(0).poisson(size=(_DRAWS, len(truth)))  # a paired bootstrap
        gains = _f1(new.tags, truth, draws) - _f1(old.tags, truth, draws)
        gain = Range(after.f1 - before.f1, *map(float, np.quantile(gains, [0.05, 0.95])))
        ranked = [_skill(x.scores, truth) for x in (old, new)]
        # An example may name only one of its labels, so giving fewer tags flatters the F1. A gain
        # that could be chance therefore counts only if no fewer examples are found.
        is_better = gain.low > 0 or (ranked[1] > ranked[0] and after.hits >= before.hits)
        # Examples cannot show false tags on items that have no label at all. More tags on the
        # stream, without more of the examples found, do.
        growth = (new.stream_tags + _FEW_TAGS) / (old.stream_tags + _FEW_TAGS)
        if gain.value < 0 or not is_better:
            objection = "the tuned one is no better"
        elif ranked[1] < max(_LEAST_SKILL, _CHANCE * (truth.mean() / truth.sum()) ** 0.5):
            objection = "neither is much better than chance on these examples"
        elif growth > 1 and ((after.hits + 1) / (before.hits + 1)) ** 2 / growth < 1 - _MOST_LOST:
            objection = f"the tuned one gives the items {growth:.1f} times as many tags"
        else:
            objection = ""
        return cls(before.f1, after.f1, gain, objection)

    def summary(self, held_out: int) -> str:
        """Say what was decided, and by which figures."""
        figures = (
            f"F1 on {held_out:,} held-out examples is {self.before:.3f} before tuning and "
            f"{self.after:.3f} after (a gain of {self.gain.low:+.3f} to {self.gain.high:+.3f})."
        )
        if self.objection:
            return f"The model stays as it was, because {self.objection}. {figures}"
        return f"The encoder is tuned. {figures}"


def _skill(scores: NDArray[np.float32], truth: NDArray[np.bool_]) -> float:
    """Give the average precision over all cells, scaled so that chance is 0 and the best is 1."""
    precision, rate = average_precision_score(truth.ravel(), scores.ravel()), truth.mean()
    return float((precision - rate) / max(1 - rate, 1e-9))


def _f1(tags: NDArray[np.bool_], truth: NDArray[np.bool_], draws: NDArray) -> NDArray:
    """Give the micro-F1 under each of (draws, items) weights."""
    return 2 * (draws @ (tags & truth).sum(1)) / (draws @ (tags.sum(1) + truth.sum(1))).clip(1)

"""Training the `JointScorer` on simulated jobs: a stream's labels, taught as people teach them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sin.heads import Head
from sin.labels import WIDEST_CAPS, Evidence
from sin.models.builtin.joint import JointFacts, JointFit, JointScorer
from sin.models.builtin.learner import Learner, make_heads
from sin.models.builtin.table import HeadBlock, within_group
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.builtin.training.streams import Stream
from sin.models.feedback.simulated_people import answered
from sin.models.feedback.training import ThresholdCounts, fit_threshold, head_loss, minimise
from sin.models.sampling import draw, happens, priority_sample, shuffled, where
from sin.progress import Track

_MOST_LABELS = 80
_FEW_LABELS = (1, 2, 3, 3, 4, 6, 10, 15, 25)
_SHOTS = (0, 1, 2, 3, 5, 5, 5, 5, 5, 5, 5, 10, 20)
_CELLS = 10_000  # of a job's tested items and labels, that are kept
_JOBS_A_STEP, _DECAY, _THRESHOLD_DECAY, _LEAST_RECALL = 8, 1.0, 2.0, 0.1


class Job(NamedTuple):
    """Some taught labels, and a weighted sample of the items that they are tested on."""

    facts: JointFacts
    measures: list[Tensor]
    truth: Tensor  # (labels, items)
    weights: Tensor  # (labels, items)
    grouped: bool

    def logits(self, scorer: JointScorer, as_served: bool = False) -> Tensor:
        """Score the items: (labels, items). Only `as_served` do twins and groups pick winners."""
        gates = scorer(self.facts)
        logits = (gates if as_served else gates._replace(twins=None)).logits(self.measures)
        if self.grouped:
            logits, beaten = within_group(logits)
            logits = logits.masked_fill(beaten & as_served, -torch.inf)
        return logits.T

    def loss(self, scorer: JointScorer) -> Tensor:
        usual = ((self.truth * self.weights).sum() + 10) / len(self.truth)
        return head_loss(self.logits(scorer), self.truth, self.weights, usual, ranking=0.5)

    @torch.no_grad()
    def threshold_counts(self, scorer: JointScorer) -> ThresholdCounts:
        logits = self.logits(scorer, as_served=True)
        return ThresholdCounts.of(self.facts.labels, logits, self.truth, self.weights)


def simulate_jobs(learner: Learner, streams: Iterable[Stream], count: int) -> list[Job]:
    """Teach `count` random sets of labels on each stream."""
    return [_Teacher(learner, stream).job() for stream in streams for _ in range(count)]


def train_scorer(jobs: Sequence[Job], recipe: BuiltinRecipe, track: Track) -> JointScorer:
    """Train a scorer for good probabilities, and then its threshold for F1."""
    scorer = JointScorer().to(jobs[0].truth.device)

    def loss() -> Tensor:
        return torch.stack([draw(jobs).loss(scorer) for _ in range(_JOBS_A_STEP)]).mean()

    steps = track(range(recipe.joint_steps), "Learning how labels bear on each other")
    minimise(scorer, loss, steps, recipe.joint_steps, _DECAY)
    counts = [job.threshold_counts(scorer) for job in jobs]
    fit_threshold(scorer.cutoff, counts, recipe.cutoff_steps, _THRESHOLD_DECAY, _LEAST_RECALL)
    return scorer


class _Teacher:
    """Someone who picks some labels of a stream, and teaches them in one of several ways."""

    def __init__(self, learner: Learner, stream: Stream) -> None:
        self._learner, self._stream = learner, stream
        cheap = [self._shots, self._sheet, self._history] * 3
        self._teach = draw([*cheap, self._review, self._review, self._review, self._checked_rows])
        every = len(stream.truth)
        count = draw([*_FEW_LABELS, *[every] * 6, every * 2 // 3 + 1, every // 2 + 1])
        most = _MOST_LABELS if self._teach in cheap else draw((3, 8, 12))
        labels, self._names = stream.labels(min(count, every, most), shots=0, alike=happens(0.1))
        self._truth = stream.truth[labels]
        self._pool = self._truth[:, : stream.pool]

    @torch.no_grad()
    def job(self) -> Job:
        stream = self._stream
        grouped = bool((self._truth.sum(0) > 1).float().mean() < 0.05) and happens(0.25)
        heads = self._heads([replace(x, group="" if grouped else None) for x in self._teach()])
        tested = stream.items.span(stream.pool, len(stream.items))
        truth = self._truth[:, stream.pool :].float()
        logits = HeadBlock(heads, truth.device).logits(tested)
        best, kept = logits.amax(1)[None], min(max(_CELLS // len(heads), 150), len(tested))
        (rows,), weights = priority_sample(best, torch.ones_like(best), kept, truth.amax(0)[None])
        fit = JointFit(heads, stream.background)
        measures = [each[rows] for each in fit.measures(tested, logits)]
        return Job(fit.facts, measures, truth[:, rows], weights.expand(len(heads), -1), grouped)

    def _heads(self, evidence: Sequence[Evidence[int]]) -> list[Head]:
        examples = [self._stream.items.take(each.examples) for each in evidence]
        keys = [np.array(each.examples, np.int64) for each in evidence]
        background = self._stream.background
        heads = make_heads(self._learner, background, evidence, self._names, examples, keys)
        said = (np.array(each.positives, np.int64) for each in evidence)
        return [replace(head, confirmed=own) for head, own in zip(heads, said, strict=True)]

    def _shots(self, least: int = 0) -> list[Evidence[int]]:
        """Give each label a few examples, each of which names that label alone."""
        usual, uneven = draw(_SHOTS), happens(0.25)
        least = max(least, not self._stream.background.named)
        counts = (max(draw((*_SHOTS, 40)) if uneven else usual, least) for _ in self._pool)
        shots = (self._stream.shots(*each) for each in zip(self._pool, counts, strict=True))
        return [Evidence("", own) for own in shots]

    def _sheet(self) -> list[Evidence[int]]:
        """Give a few rows of each label, each row with all of its labels."""
        rows = sorted({row for each in self._shots(1) for row in each.positives})
        return [Evidence("", [x for x in rows if own[x]]) for own in self._pool.tolist()]

    def _history(self) -> list[Evidence[int]]:
        """Give many sorted rows, and five for each label that is newer than those."""
        said, size = torch.zeros_like(self._pool), draw((100, 300, 1000, 1000))
        old, new = torch.randperm(said.shape[1])[:size], min(draw((0, 1, 3, 3)), len(said) - 1)
        said[new:, old] = self._pool[new:, old]
        lacking = self._pool[~said.any(1)]
        added = [row for own in lacking for row in self._stream.shots(own, 5)]
        said[:, added] = self._pool[:, added]
        return [Evidence("", shuffled(where(own)).tolist()) for own in said]

    def _review(self) -> list[Evidence[int]]:
        """Answer what the review queue asks, now and then wrongly."""
        evidence, pool = self._shots(1), self._stream.items.span(0, self._stream.pool)
        slips = torch.rand(self._pool.shape).to(pool.vectors) < draw((0, 0, 0, 0.04, 0.1, 0.1))
        for count in draw(((3,), (6, 14), (6, 14), (15, 35), (15, 35, 50), (15, 35, 50))):
            logits = HeadBlock(self._heads(evidence), slips.device).logits(pool)
            evidence = answered(evidence, self._pool ^ slips, -logits.T.abs(), count)
        return evidence

    def _checked_rows(self) -> list[Evidence[int]]:
        """Say yes or no to every label on random rows: by name, or by `complete` annotations."""
        chance, count = torch.rand(self._pool.shape[1]).expand_as(self._pool), draw((30, 200, 1500))
        evidence = answered(self._shots(1), self._pool, chance, count)
        if happens(0.5):
            return evidence
        kept = draw((32, WIDEST_CAPS.passed_over))
        return [
            Evidence("", x.positives, (), x.negatives[:kept], len(x.examples), len(x.positives))
            for x in evidence
        ]

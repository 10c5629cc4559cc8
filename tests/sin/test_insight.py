"""Audits, discovery, drift and search, on streams whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit, logit
from torch.nn.functional import normalize

from sin.insight import audit
from sin.insight.audit import Curve
from sin.insight.discovery import discover
from sin.insight.drift import new_topics, rate_jumps
from sin.insight.search import Sketches, rank
from sin.labels import Evidence
from tests import world


def stream(rng, shift=0.0, size=2000):
    """Scores, and labels that follow them. With a `shift` below zero the scores are too sure."""
    scores = expit(rng.normal(-4, 3, size))
    return scores, rng.random(size) < expit(logit(scores) + shift)


def audited(rng, count, shift=0.0):
    scores, truth = stream(rng, shift)
    rows = audit.draw(scores, scores >= 0.5, rng)[:count]
    return Curve(scores, scores[rows], truth[rows], np.ones(count), [0.5])


@pytest.mark.parametrize("shift", [-2.0, 0.0, 1.5])
def test_the_interval_holds_the_later_precision_however_the_scores_mislead(shift):
    rng, held = np.random.default_rng(0), []
    for _ in range(25):
        _, low, high = audited(rng, 30, shift).precision(0.5)
        scores, truth = stream(rng, shift)
        held.append(low <= truth[scores >= 0.5].mean() <= high and high - low < 0.45)
    assert sum(held) >= 19


def test_more_answers_narrow_the_interval_and_lighter_ones_widen_it():
    scores, truth = stream(rng := np.random.default_rng(0))
    rows = audit.draw(scores, scores >= 0.5, rng)

    def width(count, weight=1.0):
        said = scores[rows[:count]], truth[rows[:count]], np.full(count, weight)
        _, low, high = Curve(scores, *said, [0.5]).precision(0.5)
        return high - low

    assert width(150) < width(150, 0.1)
    assert width(150) < width(10)


def test_a_target_is_met_unproven_or_out_of_reach():
    rng = np.random.default_rng(1)
    threshold, standing, _ = audited(rng, 80, 1.0).choose(0.9)
    scores, truth = stream(rng, 1.0)
    assert standing == "met"
    assert truth[scores >= threshold].mean() > 0.87
    assert audited(rng, 80, -7.0).choose(0.9).standing == "out of reach"
    doubtful = audited(rng, 6).choose(0.96)
    assert (doubtful.standing, doubtful.needed >= 10) == ("unproven", True)


def test_a_stream_without_the_label_does_not_draw_its_threshold_down():
    rng = np.random.default_rng(0)
    unrelated, answered = expit(rng.normal(-8, 0.7, 3000)), rng.uniform(0.3, 0.95, 30)
    curve = Curve(unrelated, answered, np.ones(30, bool), np.ones(30), [0.3])
    assert curve.choose(0.9, 0.3) == (0.3, "unproven", None)


class Altered:
    """A model whose tags are changed by a function."""

    def __init__(self, model, alter):
        self.adapt, self.table, self._model, self._alter = model.adapt, model.table, model, alter

    def decisions(self, contents, table):
        found = self._model.decisions(contents, table)
        return replace(found, emitted=self._alter(found.emitted))


@pytest.mark.parametrize(
    ("alter", "labels", "worse"),
    [
        (np.zeros_like, 4, True),
        (np.ones_like, 1, True),
        (lambda tags: np.roll(tags, 1, axis=1), 4, True),
        (lambda tags: tags & (np.arange(len(tags)) > 0)[:, None], 4, False),
        (np.zeros_like, 0, False),
    ],
    ids=["silent", "flooding", "confused", "a few misses", "no evidence"],
)
def test_a_model_is_worse_only_beyond_noise(feature_model, alter, labels, worse):
    evidence = [Evidence(x, world.vectors(x, 20)) for x in world.NEW[:labels]]
    items = [content for content, _ in world.training_rows(100)]
    altered = Altered(feature_model, alter)
    assert audit.is_clearly_worse(altered, feature_model, evidence, items) == worse
    assert not audit.is_clearly_worse(feature_model, altered, evidence, items)


def test_a_head_that_only_remembers_its_answers_is_not_flattered():
    items = [f"item {n}" for n in range(400)]
    answers = [audit.AuditAnswer(item, n % 4 == 0) for n, item in enumerate(items[:40])]
    evidence = Evidence("x", *([x.item for x in answers if x.yes == y] for y in (True, False)))

    def judge(evidence, asked):
        known = dict.fromkeys(evidence.positives, 0.99) | dict.fromkeys(evidence.negatives, 0.01)
        return np.array([known.get(item, 0.8) for item in asked])

    curve = audit.measure(judge, evidence, answers, items, judge(evidence, items), [0.5])
    assert curve.precision(0.5).value == pytest.approx(0.25, abs=0.12)


def points(subjects, seed=0):
    """Unit vectors around each subject's own direction. A subject of -1 is noise."""
    centres = torch.randn(20, 48, generator=torch.Generator().manual_seed(99))
    noise = torch.randn(len(subjects), 48, generator=torch.Generator().manual_seed(seed))
    subjects = torch.as_tensor(subjects)
    return normalize(centres[subjects] * (subjects >= 0)[:, None] + 0.6 * noise)


def test_untagged_groups_are_proposed_with_their_words_and_their_growth():
    subjects = np.array([0, 1, 2, -1, -1] * 30 + [3, 0, 1, 2, -1] * 30)
    texts = [
        f"{world.NEW[x]} question {n}" if x >= 0 else f"misc {n}" for n, x in enumerate(subjects)
    ]
    vectors, tags = points(subjects), (subjects == 0)[:, None]
    found = discover(vectors, tags, texts, 3)
    assert sorted(x.keywords[0] for x in found) == sorted(world.NEW[1:])
    for proposal in found:
        (subject,) = set(subjects[proposal.rows[:12]])
        assert world.NEW[subject] in proposal.name
        assert (proposal.growth > 5, proposal.part_of) == (subject == 3, None)

    unwanted = vectors[found[0].rows[:12]].mean(0, keepdim=True)
    assert found[0].name not in [x.name for x in discover(vectors, tags, texts, 20, unwanted)]


def test_the_missed_part_of_a_label_is_called_so():
    subjects = np.array([0, 1, -1, -1, -1] * 60)
    tags = ((subjects == 0) & (np.arange(300) % 15 > 0))[:, None]
    found = discover(points(subjects), tags, count=60)
    assert {subjects[x.rows[0]]: x.part_of for x in found if subjects[x.rows[0]] >= 0} == {
        0: 0,
        1: None,
    }


@pytest.mark.parametrize("others", [0, 300])
def test_a_broad_topic_is_one_proposal_with_its_true_size(others):
    subjects = np.array([0] * 120 + [1] * 60 + [-1] * others)
    parts = points(np.where(subjects >= 0, 2 + 9 * subjects + np.arange(len(subjects)) % 6, -1), 1)
    vectors = normalize(points(subjects) + 0.5 * parts)
    stray = np.random.default_rng(0).random((len(subjects), 3)) < 0.15
    found = [x for x in discover(vectors, stray) if subjects[x.rows[0]] >= 0]
    sizes = sorted((subjects[x.rows[0]], len(x.rows)) for x in found)
    assert sizes == [(0, pytest.approx(120, rel=0.15)), (1, pytest.approx(60, rel=0.15))]


def test_near_copies_do_not_fill_a_proposals_typical_items():
    subjects = np.array([0, 1, -1, -1, -1] * 40)
    vectors, copies = points(subjects), np.flatnonzero(subjects == 0)[:15]
    vectors[copies] = normalize(vectors[subjects == 0].mean(0) + 0.1 * points([-1] * 15))
    (found, *_) = (
        x for x in discover(vectors, np.zeros((200, 0), bool)) if subjects[x.rows[0]] == 0
    )
    assert np.isin(found.rows[:12], copies).sum() == 1


def test_a_risen_topic_comes_first_once_and_with_its_earlier_items():
    subjects = np.array([0, 1, 2, -1, -1] * 60)
    risen = np.flatnonzero(subjects == 2)[20:].tolist()
    first, *rest = discover(points(subjects), np.zeros((300, 0), bool), risen=[risen])
    assert (first.rise, (subjects[first.rows] == 2).sum()) == (0, 60)
    assert len(first.rows) < 66
    assert 2 not in [subjects[x.rows[0]] for x in rest]


@pytest.mark.parametrize("count", [1, 4, 50])
def test_copies_of_one_item_are_no_topic(count):
    assert discover(points([0]).repeat(count, 1), np.zeros((count, 0), bool)) == []


def test_a_new_topic_is_noticed_and_a_steady_stream_is_not():
    rng = np.random.default_rng(0)
    earlier, subjects = points(rng.integers(-1, 10, 1000), 1), rng.integers(-1, 10, 500)
    assert new_topics(points(subjects, 2), earlier) == []
    subjects[::20] = 15
    (topic,) = new_topics(points(subjects, 2), earlier)
    assert (subjects[topic.rows] == 15).mean() > 0.8
    assert topic.share == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("every", [1, 2, 5])
def test_a_large_new_topic_has_its_true_share(every):
    rng = np.random.default_rng(0)
    earlier, subjects = points(rng.integers(-1, 10, 1000), 1), rng.integers(-1, 10, 500)
    subjects[::every] = 15
    (topic,) = new_topics(points(subjects, 2), earlier)
    assert (topic.share, topic.before) == pytest.approx((1 / every, 0), abs=0.02)


def test_only_the_labels_whose_rate_jumps_or_falls_are_named():
    rng = np.random.default_rng(0)
    newest, earlier = (
        rng.random((1000, 3)) < [0.2, 0.1, 0],
        rng.random((2000, 3)) < [0.04, 0.1, 0.1],
    )
    jumps = rate_jumps(newest, earlier)
    assert {x: y.share > y.before for x, y in jumps.items()} == {0: True, 2: False}


def test_search_goes_by_meaning_and_by_a_code_as_spelt(text_model):
    items = [*world.UNRELATED, "Order ZX-4471 is missing", "Order AB-9912 is missing"]
    sketches = Sketches.of(text_model, items)
    for query, wanted in [("the airline called off my trip", 0), ("ab-9912", 9), ("4471", 8)]:
        found = rank(text_model, query, items)
        assert (found.rows[0], found.close) == (wanted, True)
        assert sketches.likeness(Sketches.of(text_model, [query]))[0].argmax() == wanted
    assert not rank(text_model, "xqzv blorf wubble", items).close
    assert not sketches.likeness(Sketches.of(text_model, ["447"]))[1].any()

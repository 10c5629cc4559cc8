"""The simulation of the review queue, on toy data."""

import numpy as np
import pytest

from benchmarks.review_queue import Stream, simulate
from sin.evaluation.pool import Pool
from sin.evaluation.protocols import taught
from sin.review import least_sure
from tests import world


@pytest.fixture(scope="module")
def pool():
    return Pool.of("toy", world.benchmark())


def test_both_arms_answer_truly_on_recent_items_that_nobody_has_judged(feature_model, pool):
    lessons = taught(pool, world.NEW[::-1], 5, 0).lessons
    recent = np.unique([*pool.teachers[:80], *(row for x in lessons for row in x.positives)])
    stream, queued = Stream(feature_model, pool, recent), lessons
    for _ in range(3):
        queued = stream.from_queue(queued)
    everything = stream.at_random(lessons, len(recent), 0)
    for arm, count in (queued, 8), (stream.at_random(lessons, 3, 0), 8), (everything, len(recent)):
        for lesson in arm:
            judged = [*lesson.positives, *lesson.negatives]
            assert len(judged) == len(set(judged) & set(recent)) == count
            assert pool.positives(np.array(judged), lesson.name).tolist() == lesson.positives


def test_a_label_is_asked_about_the_item_first_in_its_own_queue(feature_model, pool):
    lessons = taught(pool, sorted(world.NEW)[::-1], 5, 0).lessons
    shots = [row for lesson in lessons for row in lesson.positives]
    stream = Stream(feature_model, pool, np.setdiff1d(pool.teachers[:200], shots))
    for before, after in zip(lessons, stream.from_queue(lessons), strict=True):
        scores, _, (threshold,) = stream.decide([before], stream.recent)
        first = stream.recent[least_sure(stream.model, scores[:, 0], threshold)[0]]
        assert {*after.positives, *after.negatives} - {*before.positives} == {first}


def test_the_lead_is_that_of_the_queue_and_counts_a_label_once(feature_model, pool):
    tasks = {seed: taught(pool, world.NEW, 1, seed) for seed in (0, 1)}
    results = simulate(feature_model, pool, tasks, answers=3)
    before, random, queue, lead = results.values()
    assert before["yes_answers"] == 0 < queue["yes_answers"] <= 3
    assert queue["f1"] > before["f1"]
    assert lead["f1"] == pytest.approx(queue["f1"] - random["f1"])
    assert lead["labels"] == len(world.NEW)

from itertools import islice

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from sin.data.dataset import Dataset
from sin.datasets.catalogue import Benchmark
from sin.evaluation.methods.baselines import always_yes
from sin.evaluation.protocols import (
    Pool,
    Scores,
    Setting,
    arrival_order,
    episodes,
    reviewed,
    scored_labels,
    taught,
)
from sin.evaluation.report.plots import reliability
from sin.evaluation.results import MeanAndSpread
from sin.evaluation.studies import corrected, mistaught
from sin.evaluation.task_set import TaskSet
from sin.labels import example_rank, rounded
from sin.metrics import average_precisions, best_threshold, quality
from tests import world

TAUGHT = Setting("taught", 5)


@pytest.fixture(scope="module")
def pool():
    return Pool.of("toy", world.benchmark())


def test_shots_are_readable_positives_whatever_else_is_drawn():
    data = Dataset.from_rows([([0.0] * world.WIDTH, ["apple"])] * 500 + [*world.training_rows(300)])
    pool = Pool.of("toy", Benchmark(data, data))
    shots = taught(pool, ["river", "apple"], 5, seed=0).lessons[1].positives
    assert len(set(shots)) == 5
    assert all(500 <= row < 800 for row in shots)
    assert pool.truth(shots, ["apple"]).all()
    assert shots == taught(pool, ["apple"], 20, seed=0).lessons[0].positives[:5]
    assert shots != taught(pool, ["apple"], 5, seed=1).lessons[0].positives


def test_scored_labels_need_the_shots_and_enough_uses_or_queries():
    def part(counts):
        return Dataset(["x"] * 30, list("abcde"), np.arange(30)[:, None] < np.array(counts))

    pool = Pool.of("toy", Benchmark(part([19, 18, 4, 25, 5]), part([1, 1, 20, 0, 13])))
    assert scored_labels(pool, list("abcde"), TAUGHT) == ["a"]
    assert scored_labels(pool, list("abcde"), Setting("episodes", 5, 2)) == ["e"]


def test_tuning_touches_no_test_item(pool):
    tuning = pool.without_queries()
    assert sorted([*tuning.train_rows, *tuning.queries]) == pool.train_rows.tolist()
    assert not set(pool.train_rows) & set(pool.queries)


def test_reviewed_evidence_runs_from_the_first_positive_to_the_last_shot(pool):
    for lesson in reviewed(pool, world.NEW, 5, seed=3).lessons:
        positives, others = [], []
        for row in arrival_order(pool, 3):
            if pool.truth([row], [lesson.name]).item():
                positives.append(row)
            elif positives:
                others.append(row)
            if len(positives) == 5:
                break
        assert lesson.positives == positives
        assert (lesson.reviewed, lesson.reviewed_positives) == (5 + rounded(len(others)), 5)
        assert set(lesson.passed_over) <= set(others)
        assert len(lesson.passed_over) == min(len(others), 32)


@pytest.mark.parametrize(("misses", "kept"), [(511, 32), (512, 64), (1024, 128), (5000, 256)])
def test_the_sample_of_passed_over_items_grows_as_the_workers_does(misses, kept):
    data = Dataset(["x"] * (misses + 2), ["a"], np.zeros((misses + 2, 1), bool))
    pool = Pool.of("toy", Benchmark(data, data))
    pool.data.truth[arrival_order(pool, 0)[[0, -1]]] = True
    (lesson,) = reviewed(pool, ["a"], 2, seed=0).lessons
    assert len(lesson.passed_over) == kept
    assert lesson.passed_over == sorted(
        lesson.passed_over, key=lambda row: example_rank(pool.item_id(row))
    )


def test_an_episode_has_its_shots_and_queries_and_the_truth_of_all_its_labels(pool):
    labels = scored_labels(pool, world.PAST, Setting("episodes", 3, 4))
    for task in islice(episodes(pool, labels, ways=4, shots=3, seed=0), 20):
        support = {*task.lessons[0].positives, *task.lessons[0].passed_over}
        assert len(set(task.labels)) == 4
        assert len(support) == 12
        assert support <= set(pool.train_rows)
        assert len(set(task.queries)) == len(task.queries) <= 4 * 13
        assert set(task.queries) <= set(pool.queries)
        assert (pool.truth(task.queries, task.labels).sum(0) >= 13).all()
        for lesson in task.lessons:
            assert len(lesson.positives) >= 3
            assert {*lesson.positives, *lesson.passed_over} == support
            assert pool.truth(lesson.positives, [lesson.name]).all()
            assert not pool.truth(lesson.passed_over, [lesson.name]).any()


def test_corrections_are_the_first_ten_false_tags_of_training_items(pool):
    task_set = corrected(TaskSet.for_testing(pool, world.NEW, TAUGHT, 0), always_yes, seed=0)
    for lesson in task_set.tasks[0].lessons:
        stream = arrival_order(pool, 0)
        assert lesson.negatives == stream[~pool.truth(stream, [lesson.name])[:, 0]][:10].tolist()


def test_a_mistaught_label_has_one_wrong_shot(pool):
    for lesson in mistaught(TaskSet.for_testing(pool, world.NEW, TAUGHT, 0), 0).tasks[0].lessons:
        assert pool.truth(lesson.positives, [lesson.name])[:, 0].tolist() == [True] * 4 + [False]


def test_tuning_picks_the_best_form_and_its_threshold_and_keeps_a_methods_own(pool):
    def knowing(sign):
        return lambda tasks: [Scores(5.0 + sign * pool.truth(t.queries, t.labels)) for t in tasks]

    tuning = TaskSet.for_tuning(pool.without_queries(), world.PAST, TAUGHT, 0)
    task_set = TaskSet.for_testing(pool, world.NEW, TAUGHT, 0)
    figures = task_set.measure(tuning.tune([knowing(-1), knowing(1), knowing(0)])(task_set.tasks))
    assert (figures["map"], figures["micro_f1"], figures["mean_score"]) == (1, 1, 6)
    assert task_set.measure(tuning.tune([always_yes])(task_set.tasks))["tags_per_item"] == len(
        world.NEW
    )


def test_metrics_on_a_case_worked_out_on_paper():
    truth = np.array([[1, 0], [1, 0], [1, 1]], dtype=bool)
    emitted = np.array([[1, 1], [0, 0], [0, 1]], dtype=bool)
    result = quality(emitted, truth)
    assert (result.precision, result.recall, result.tags_per_item) == pytest.approx((2 / 3, 0.5, 1))
    assert (result.micro_f1, result.macro_f1) == pytest.approx((4 / 7, (1 / 2 + 2 / 3) / 2))
    assert quality(emitted[:, 1:], truth[:, 1:]).micro_f1 == pytest.approx(2 / 3)
    scores = np.array([[0.9, 0.1], [0.8, 0.5], [0.7, 0.4]])
    assert best_threshold(scores, truth) == 0.4
    assert average_precisions(scores, truth) == [1, 0.5]


def test_metrics_agree_with_scikit_learn():
    emitted, truth = np.random.default_rng(0).random((2, 50, 30)) < 0.05
    micro, macro = (
        precision_recall_fscore_support(truth, emitted, average=average, zero_division=0)
        for average in ("micro", "macro")
    )
    found = quality(emitted, truth)
    assert (found.precision, found.recall, found.micro_f1) == pytest.approx(micro[:3])
    assert found.macro_f1 == pytest.approx(macro[2])


def test_the_interval_is_students():
    estimate = MeanAndSpread.of([1.0, 2.0, 3.0])
    assert (estimate.mean, estimate.interval) == pytest.approx((2, 4.3027 / 3**0.5), abs=1e-4)
    assert MeanAndSpread.of([1.0]).interval is None


def test_reliability_leaves_out_bands_with_few_scores():
    scores = np.array([0.25] * 20 + [0.55] * 3 + [0.95] * 10)
    truth = np.array([1] * 5 + [0] * 15 + [1] * 3 + [1] * 9 + [0], dtype=bool)
    np.testing.assert_allclose(reliability(scores, truth), [[0.25, 0.95], [0.25, 0.9]])

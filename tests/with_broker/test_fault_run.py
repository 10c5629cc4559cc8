"""The short scenario of benchmarks/faults."""

import signal

import pytest

from benchmarks.faults.run import run
from benchmarks.faults.schedule import SHORT, Scenario
from benchmarks.rig.deployment import Setup

pytestmark = pytest.mark.timeout(900)


def test_nothing_is_lost_and_all_workers_agree_after_faults(kafka_cache, feature_folder, tmp_path):
    outcome = run(Setup(kafka_cache, feature_folder), SHORT, 0, tmp_path)
    assert outcome.problems == []
    assert any(fault.in_flight for fault in outcome.faults)
    assert outcome.verdict.items == SHORT.items
    assert outcome.verdict.routed > 0
    assert outcome.verdict.workers_compared == 3
    assert outcome.verdict.labels_compared > SHORT.labels / 2


def test_the_checker_fails_a_worker_that_acknowledges_early(kafka_cache, feature_folder, tmp_path):
    setup = Setup(kafka_cache, feature_folder, "benchmarks.faults.early_ack")
    scenario = Scenario(items=1000, labels=10, workers=1, faults=[], join_window="1s")
    outcome = run(setup, scenario, 0, tmp_path)
    assert [each.status for each in outcome.exits] == [-signal.SIGKILL]
    assert any("items without a prediction" in problem for problem in outcome.problems), outcome

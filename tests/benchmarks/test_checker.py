"""The fault run's checker, on topics written by hand."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.checker.fold import fold
from benchmarks.checker.reading import Log, Record
from benchmarks.checker.verdict import COMPACTED, TakenBack, judge
from benchmarks.faults.schedule import FULL, schedule
from benchmarks.faults.workload import Workload
from sin.labels import example_rank

FEATURES = {"indices": [1], "values": [1]}
ROUTE = {"label": "x", "topic": "queue"}
ORPHAN = {"item_id": "never", "labels": ["x"], "ts": 3}


def item(name):
    return {"id": name, "features": FEATURES}


def prediction(name, **scores):
    return {"id": name, "tags": [{"label": x, "score": score} for x, score in scores.items()]}


def routed(name, **scores):
    return prediction(name, **scores) | item(name)


def letter(topic, offset, payload, index=None):
    place = {"topic": topic, "partition": 0, "offset": offset, "index": index}
    return place | {"payload_b64": base64.b64encode(raw(payload)).decode()}


def receipt(label, state, positives, negatives=0):
    return {"label": label, "state": state, "positives": positives, "negatives": negatives}


def raw(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


@pytest.fixture
def topics():
    """What a faultless run leaves."""
    return {
        "items": [[item("a"), {"id": "empty"}, item("b")], b"junk", item("p0"), item("p1")],
        "annotations": [
            {"item_id": "a", "labels": ["x", "y"], "ts": 1},
            {"item_id": "b", "labels": ["x"], "ts": 2},
            ORPHAN,
        ],
        "predictions": [*map(prediction, "ab"), prediction("p0", x=0.5), prediction("p1", x=0.5)],
        "queue": [routed("p0", x=0.5), routed("p1", x=0.5)],
        "dead-letters": [
            letter("items", 0, {"id": "empty"}, 1),
            letter("items", 1, b"junk"),
            letter("annotations", 2, ORPHAN),
        ],
        "labels": [receipt("x", "live", 2), receipt("y", "collecting", 1)],
    }


def judged(topics, removed=1, probed=(["p0"], ["p1"]), stored=()):
    logs = {name: Log([x for x in stored if x.topic == name], removed) for name in COMPACTED}
    for name, values in topics.items():
        field = {"labels": "label", "queue": "id"}.get(name)
        keys = [field and value[field].encode() for value in values]
        records = [Record(name, 0, n, keys[n], raw(value)) for n, value in enumerate(values)]
        logs[name] = Log(records, removed)

    def offline(annotations, commands, probes):
        assert commands == [ROUTE, {"label": "y", "retired": True}]  # it has too few examples
        return [prediction(name, x=0.50005) for name in probes]

    return judge(logs, 4, 2, [ROUTE], probed, offline, TakenBack(["vandal"], ["b-secret"]))


def test_repeats_are_counted_and_are_no_problem(topics):
    topics["predictions"] += topics["predictions"][:2]
    topics["dead-letters"] += topics["dead-letters"][:1]
    verdict = judged(topics)
    assert verdict.problems == []
    assert (verdict.items, verdict.repeated_predictions, verdict.repeated_dead_letters) == (2, 2, 1)


@pytest.mark.parametrize(
    ("topic", "place", "instead", "problem"),
    [
        ("predictions", 1, [], "items without a prediction"),
        ("predictions", 4, [prediction("stranger")], "predictions without an item"),
        ("predictions", 3, [prediction("p1", x=0.5003)], "scores unlike"),
        ("predictions", 3, [prediction("p1")], "scores unlike"),
        ("predictions", 3, [prediction("p1", x=0.5, y=0.9)], "scores unlike"),
        ("queue", 1, [], "missing from their route"),
        ("queue", 2, [routed("a", y=0.9)], "without the route's label"),
        ("queue", 1, [prediction("p1", x=0.5)], "another key or content"),
        ("queue", 2, [routed("stranger", x=0.5)], "another key or content"),
        ("dead-letters", 0, [], "bad inputs without a dead letter"),
        ("dead-letters", 1, [], "bad inputs without a dead letter"),
        ("dead-letters", 2, [], "bad inputs without a dead letter"),
        ("dead-letters", 1, [letter("items", 1, b"other")], "another payload"),
        ("dead-letters", 3, [letter("annotations", 0, b"")], "good inputs with a dead letter"),
        ("labels", 1, [], "wrong receipts"),
        ("labels", 2, [receipt("x", "live", 3)], "wrong receipts"),
        ("labels", 2, [receipt("x", "live", 2, 1)], "wrong receipts"),
        ("labels", 2, [receipt("x", "collecting", 2)], "wrong receipts"),
        ("labels", 2, [receipt("stranger", "collecting", 1)], "wrong receipts"),
    ],
)
def test_each_kind_of_loss_is_caught(topics, topic, place, instead, problem):
    topics[topic][place : place + 1] = instead
    (found,) = judged(topics).problems
    assert problem in found


def test_what_was_taken_back_must_not_count(topics):
    topics["annotations"] += [
        {"item_id": "b", "labels": ["y"], "ts": 8, "source": "vandal"},
        {"item_id": "b-secret", "labels": ["x"], "ts": 9, "item": {"features": FEATURES}},
    ]
    assert (judged(topics).problems, judged(topics).annotations_taken_back) == ([], 2)
    topics["labels"][0] = receipt("x", "live", 3)
    assert "wrong receipts" in judged(topics).problems[0]


@pytest.mark.parametrize("trace", ["b-secret", example_rank("b-secret")])
def test_a_trace_of_a_forgotten_item_is_caught(topics, trace):
    kept = Record("evidence", 0, 0, b"key", raw({"item": trace}))
    assert "forgotten ids in evidence" in judged(topics, stored=[kept]).problems[0]
    assert judged(topics, stored=[kept, kept._replace(value=None)]).problems == []


def test_a_worker_on_an_earlier_model_is_caught(topics):
    manifest = Record("heads", 0, 0, b"calibration/old/new", raw({"model": "new"}))
    topics["predictions"] = [x | {"model": "new"} for x in topics["predictions"]]
    assert judged(topics, stored=[manifest]).problems == []
    topics["predictions"][-1]["model"] = "old"
    assert "the last calibration" in judged(topics, stored=[manifest]).problems[0]


def test_a_run_that_proves_too_little_fails(topics):
    assert "never compacted" in judged(topics, removed=0).problems[0]
    assert "without a probe" in judged(topics, probed=(["p0", "p1"], [])).problems[0]


def test_the_fold_follows_times_and_commands():
    said = [
        ("early", {"complete": True}),
        ("a", {"labels": ["x", "gone"]}),
        ("b", {"labels": ["x", "old"]}),
        ("c", {"labels": ["x"]}),
        ("d", {"labels": ["x", "source"]}),
        ("e", {"labels": ["x"]}),
        ("b", {"not_labels": ["x", "new"]}),
        ("c", {"retract": ["x"]}),
        ("d", {"not_labels": ["x"]}),
        ("e", {"labels": [], "replace": True}),
        ("late", {"complete": True}),
    ]
    annotations = [{"item_id": x, "ts": ts} | claims for ts, (x, claims) in enumerate(said)]
    commands = [
        {"label": "old", "name": "new"},
        {"label": "source", "into": "x"},
        {"label": "gone", "retired": True},
    ]
    assert fold(annotations[::-1], commands, 2) == {
        "x": ("live", 2, 2),
        "new": ("collecting", 0, 1),
        "gone": ("retired", 1, 1),
    }


def test_the_seed_fixes_the_workload_and_the_faults():
    first, again, other = ((Workload(n, 600, 20, 3).waves, schedule(FULL, n)) for n in (1, 1, 2))
    assert first == again
    assert first[0] != other[0] and first[1] != other[1]


def test_the_checker_imports_nothing_of_the_product():
    code = "import sys, benchmarks.checker.verdict; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert not {b"sin", b"streamer", b"topics"} & set(loaded.split())

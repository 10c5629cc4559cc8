"""When a cluster calibrates itself."""

from types import SimpleNamespace

import pytest

from streamer.actions.cluster.calibrating import awaited_size
from streamer.clock import now_ms
from streamer.heads.versions import ModelVersions
from topics.heads import Calibration, ModelChange, undo_record


def ago(hours):
    return now_ms() - hours * 3_600_000


def session(mode="auto", packaged=True, items=0, hours=0):
    model = SimpleNamespace(fingerprint="m", former_fingerprints=(), needs_calibration=packaged)
    versions = ModelVersions(model)
    if items:
        rows = [("", 0)] * items
        versions.calibration = Calibration(base="m", model="c", ts=ago(hours), pieces=1, items=rows)
    cluster = SimpleNamespace(settings=SimpleNamespace(calibrate=mode))
    return SimpleNamespace(versions=lambda: versions, cluster=cluster)


@pytest.mark.parametrize(("items", "size"), [(0, 200), (250, 750), (900, 2048), (2047, None)])
def test_it_waits_until_the_sample_can_grow_much(items, size):
    assert awaited_size(session(items=items), None) == size


def test_only_drift_that_lasts_renews_a_full_sample():
    assert awaited_size(session(items=2048, hours=9), ago(1)) is None
    assert awaited_size(session(items=2048, hours=9), ago(7)) == 200
    assert awaited_size(session(items=2048, hours=1), ago(7)) is None


@pytest.mark.parametrize(("hours", "size"), [(1, 900), (7, 200)])
def test_a_rejection_holds_for_a_while(hours, size):
    facts = {"source": "s", "base": "m", "model": "m", "items": 300}
    (cluster := session()).versions().add(ModelChange(ts=ago(hours), action="rejected", **facts))
    assert awaited_size(cluster, None) == size


def test_a_persons_choice_stands():
    assert awaited_size(session("manual"), None) is None
    assert awaited_size(session(packaged=False), None) is None
    (cluster := session()).versions().add(undo := undo_record("m", ago(9)))
    assert awaited_size(cluster, ago(7)) is None
    undo.action = "erased"  # too few items were left
    assert awaited_size(cluster, None) == 200

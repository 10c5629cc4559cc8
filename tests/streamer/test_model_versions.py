"""Which model learns and which tags, as calibrations pass through the heads topic."""

import copy

import pytest
import torch
from safetensors.torch import save

from sin.calibration import calibrate, encode_background, without_rows
from sin.labels import example_rank
from sin.progress import untracked
from streamer.heads.fit import StreamFit
from streamer.heads.versions import ModelVersions
from tests import world
from topics.heads import (
    HeadRecord,
    StoredTuning,
    calibration_records,
    decode_heads_entry,
    undo_record,
)

STREAM = [content for content, _ in world.training_rows(60)]


@pytest.fixture
def versions(feature_model):
    versions = ModelVersions(feature_model)
    feed(versions, head(feature_model.fingerprint, "a", 1), head(feature_model.fingerprint, "b", 2))
    return versions


def head(model, label, offset, digest="d"):
    return HeadRecord(model=model, label_id=label, offset=offset, digest=digest, withdrawn=True)


def feed(versions, *records):
    for record in records:
        versions.add(decode_heads_entry(record.encode()))


def records(model, ts=0):
    background = save(encode_background(model, STREAM, untracked))
    pieces, manifest = calibration_records(model.fingerprint, ts, background, [])
    return *pieces, manifest


def calibrated(versions, ts=0):
    feed(versions, *(written := records(versions.deployed, ts)))
    new = written[-1].model
    feed(versions, head(new, "a", 5), head(new, "b", 5))
    return new, {x.key for x in written} | {head(new, x, 5).key for x in "ab"}


def test_the_old_model_tags_until_the_new_one_has_every_label(versions, feature_model):
    old = versions.serving
    feed(versions, *records(feature_model))
    new = versions.learning.fingerprint
    feed(versions, head(new, "a", 5), head(new, "c", 5), head(old.fingerprint, "a", 7, "later"))
    feed(versions, head(new, "b", 5))
    assert (versions.serving, versions.behind, old.to_relearn()) == (old, {"a"}, set())
    feed(versions, head(new, "a", 6, "later"))
    assert versions.serving.model.fingerprint == new != old.fingerprint
    offline = calibrate(feature_model, STREAM).tensors
    assert versions.serving.model.tensors.keys() == offline.keys()
    assert not versions.serving.to_relearn()


def test_undoing_waits_for_what_changed_meanwhile_and_frees_the_rest(versions, feature_model):
    base, (new, keys) = feature_model.fingerprint, calibrated(versions)
    feed(versions, changed := head(new, "c", 9), undo_record(base, 1))
    assert (versions.serving.fingerprint, versions.behind, versions.superseded()) == (
        new,
        {"c"},
        [],
    )
    feed(versions, head(base, "c", 9))
    assert versions.serving.model is feature_model
    superseded = versions.superseded()
    assert set(superseded) == keys | {changed.key}
    assert superseded[-1].startswith("calibration/")
    for key in superseded:
        versions.mark_tombstoned(key)
    assert not versions.superseded()


def test_an_undo_does_not_wait_for_the_heads_of_an_erased_calibration(versions, feature_model):
    _, keys = calibrated(versions)
    feed(versions, *records(feature_model, ts=1))
    for key in keys:
        versions.mark_tombstoned(key)
    feed(versions, undo_record(feature_model.fingerprint, 2))
    assert versions.serving.model is feature_model


def test_the_same_items_at_another_time_make_another_model(versions):
    (first, keys), (second, _) = calibrated(versions, 0), calibrated(versions, 1)
    assert versions.serving.fingerprint == second != first
    assert set(versions.superseded()) == keys


def test_a_background_that_is_damaged_or_of_another_model_changes_nothing(versions, feature_model):
    piece, manifest = records(feature_model)
    feed(versions, *(x.model_copy(update={"base": "other"}) for x in (piece, manifest)))
    assert not versions.superseded()
    feed(versions, piece.model_copy(update={"data": piece.data[1:]}), manifest)
    assert (versions.learning.model, versions.calibration) == (feature_model, None)
    assert versions.superseded() == [piece.key, manifest.key]


def test_a_predecessors_calibration_serves_until_it_is_undone(feature_model):
    successor, former = copy.copy(feature_model), [feature_model.fingerprint] * 2
    successor.fingerprint = "newer"
    successor.config = successor.config.model_copy(update={"former_fingerprints": former})
    versions, written = ModelVersions(successor), records(feature_model)
    feed(versions, *written, head(written[-1].model, "a", 1))
    migrated = versions.serving.model
    assert migrated.fingerprint not in (written[-1].model, "newer", feature_model.fingerprint)
    assert len(migrated.tensors["background"]) == len(STREAM)
    assert (versions.serving.to_relearn(), versions.superseded()) == ({"a"}, [])

    feed(versions, own := head(migrated.fingerprint, "a", 1), undo_record("newer", 1))
    feed(versions, head("newer", "a", 1), *(late := records(feature_model, ts=2)))
    assert versions.learning.model is versions.serving.model is successor
    assert set(versions.superseded()) == {x.key for x in (*written, own, *late)}


def test_forgetting_takes_a_tuning_or_rows_of_its_background_and_leaves_the_other():
    def named(*numbers):
        return [(example_rank(str(n)), n) for n in numbers]

    def left(*forgotten):
        after = fit.without(lambda *item: item in named(*forgotten))
        assert ("tuned.x" in after.tensors) == bool(after.tuning)
        assert len(after.tensors.get("background", ())) == len(after.items)
        return len(after.items), bool(after.tuning)

    tuning = StoredTuning.of(named(0, 99), request="r", examples=2, summary="")
    tensors = {"background": torch.zeros(51, 2), "tuned.x": torch.zeros(1)}
    fit = StreamFit(tensors, named(*range(51)), tuning)
    assert [left(), left(1), left(1, 2)] == [(51, True), (50, True), (0, True)]
    assert [left(99), left(0), left(0, 1)] == [(51, False), (50, False), (0, False)]


def test_a_background_without_an_item_is_as_if_it_had_never_come(text_model):
    texts = ["Call Zyxwv today", "Zyxwv called", *world.text_data().contents[:50]]
    whole, rest = (encode_background(text_model, x, untracked) for x in (texts, texts[1:]))
    reduced = without_rows(whole, {0})
    assert reduced.keys() == rest.keys()
    for name in ("background", "background.part_counts", "background.terms"):
        assert reduced[name].numpy() == pytest.approx(rest[name].numpy(), abs=1e-3)

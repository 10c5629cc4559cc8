"""Which model learns and which tags, as calibrations pass through the heads topic."""

import pytest
from safetensors.torch import save

from sin.calibration import calibrate, encode_background, without_rows
from sin.progress import untracked
from streamer.heads.versions import Lineup
from tests import world
from topics.backgrounds import calibration_records, decode_heads_entry, undoing
from topics.records import HeadRecord

STREAM = [content for content, _ in world.training_rows(60)]


@pytest.fixture
def lineup(feature_model):
    lineup = Lineup(feature_model)
    feed(lineup, head(feature_model.fingerprint, "a", 1), head(feature_model.fingerprint, "b", 2))
    return lineup


def head(model, label, offset, digest="d"):
    return HeadRecord(model=model, label_id=label, offset=offset, digest=digest, withdrawn=True)


def feed(lineup, *records):
    for record in records:
        lineup.add(decode_heads_entry(record.encode()))


def records(model, ts=0):
    background = save(encode_background(model, STREAM, untracked))
    pieces, manifest = calibration_records(model.fingerprint, ts, background, [])
    return *pieces, manifest


def calibrated(lineup, ts=0):
    feed(lineup, *(written := records(lineup.deployed, ts)))
    new = written[-1].model
    feed(lineup, head(new, "a", 5), head(new, "b", 5))
    return new, {x.key for x in written} | {head(new, x, 5).key for x in "ab"}


def test_the_old_model_tags_until_the_new_one_has_every_label(lineup, feature_model):
    old = lineup.serving
    feed(lineup, *records(feature_model))
    new = lineup.learning.fingerprint
    feed(lineup, head(new, "a", 5), head(new, "c", 5), head(old.fingerprint, "a", 7, "later"))
    feed(lineup, head(new, "b", 5))
    assert (lineup.serving, lineup.behind, old.to_relearn()) == (old, {"a"}, set())
    feed(lineup, head(new, "a", 6, "later"))
    assert lineup.serving.model.fingerprint == new != old.fingerprint
    offline = calibrate(feature_model, STREAM).tensors
    assert lineup.serving.model.tensors.keys() == offline.keys()
    assert not lineup.serving.to_relearn()


def test_undoing_waits_for_what_changed_meanwhile_and_frees_the_rest(lineup, feature_model):
    base, (new, keys) = feature_model.fingerprint, calibrated(lineup)
    feed(lineup, changed := head(new, "c", 9), undoing(base, 1))
    assert (lineup.serving.fingerprint, lineup.behind, lineup.superseded()) == (new, {"c"}, [])
    feed(lineup, head(base, "c", 9))
    assert lineup.serving.model is feature_model
    superseded = lineup.superseded()
    assert set(superseded) == keys | {changed.key}
    assert superseded[-1].startswith("calibration/")
    for key in superseded:
        lineup.buried(key)
    assert not lineup.superseded()


def test_the_same_items_at_another_time_make_another_model(lineup):
    (first, keys), (second, _) = calibrated(lineup, 0), calibrated(lineup, 1)
    assert lineup.serving.fingerprint == second != first
    assert set(lineup.superseded()) == keys


def test_a_background_that_is_damaged_or_of_another_model_changes_nothing(lineup, feature_model):
    piece, manifest = records(feature_model)
    feed(lineup, *(x.model_copy(update={"base": "other"}) for x in (piece, manifest)))
    assert not lineup.superseded()
    feed(lineup, piece.model_copy(update={"data": piece.data[1:]}), manifest)
    assert (lineup.learning.model, lineup.calibration) == (feature_model, None)
    assert lineup.superseded() == [piece.key, manifest.key]


def test_a_background_without_an_item_is_as_if_it_had_never_come(text_model):
    texts = ["Call Zyxwv today", "Zyxwv called", *world.text_data().contents[:50]]
    whole, rest = (encode_background(text_model, x, untracked) for x in (texts, texts[1:]))
    reduced = without_rows(whole, {0})
    assert reduced.keys() == rest.keys()
    for name in ("background", "background.part_counts", "background.terms"):
        assert reduced[name].numpy() == pytest.approx(rest[name].numpy(), abs=1e-3)

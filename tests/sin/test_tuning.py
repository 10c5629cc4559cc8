"""Tuning: what it gains, what it refuses, and that the result is an ordinary model."""

import pickle
import random

import numpy as np
import pytest
import torch

from sin import SinClassifier, SinError, Tagger
from sin.calibration import calibrate, calibrate_vectors
from sin.encoders.tuned import TunedEncoder
from sin.labels import Evidence
from sin.models.loading import load_model
from sin.tuning import tune, untuned
from sin.tuning.examples import Examples
from sin.tuning.proof import Proof, Trial
from sin.tuning.students import were_tuned_on
from tests import world
from tests.command import cli

pytestmark = pytest.mark.slow


def scores(tagger, items=world.DESK_ITEMS[:6]):
    return np.array([[*x.scores.values()] for x in tagger.tag(items, scores=True)])


def accuracy(tagger, rows):
    found = [[tag.label for tag in x.tags] for x in tagger.tag([item for item, _ in rows])]
    return np.mean([tags == [label] for tags, (_, label) in zip(found, rows, strict=True)])


@pytest.fixture(scope="module")
def taught(text_model):
    tagger = Tagger(text_model)
    tagger.teach_many(*zip(*world.DESK_EXAMPLES, strict=True))
    return tagger


@pytest.fixture(scope="module")
def tuned(taught):
    return taught.tune(world.DESK_ITEMS)


def test_tuning_tags_new_items_better_and_leaves_the_old_tagger_alone(taught, tuned):
    tuning = tuned.tuning
    assert tuning.accepted
    assert tuning.gain.low <= tuning.after - tuning.before <= tuning.gain.high
    assert f"{tuning.after:.3f}" in tuning.summary
    assert accuracy(tuned, world.DESK_TEST) > accuracy(taught, world.DESK_TEST) + 0.1
    assert (tuned.labels, taught.tuning) == (taught.labels, None)
    fresh = Tagger.load("builtin")
    fresh.teach_many(*zip(*world.DESK_EXAMPLES, strict=True))
    assert np.allclose(scores(fresh), scores(taught), atol=1e-6)


def test_a_tuned_tagger_is_saved_pickled_and_taught_like_any_other(tuned, tmp_path):
    tuned.save(tmp_path)
    for copy in Tagger.load(tmp_path), pickle.loads(pickle.dumps(tuned)):
        assert copy.model.fingerprint == tuned.model.fingerprint
        assert np.allclose(scores(copy), scores(tuned), atol=1e-6)
    copy.teach("sourdough", ["My starter smells of acetone", "How often to feed a starter?"])
    assert copy.tag(["Can I freeze a sourdough starter?"])[0].tags[0].label == "sourdough"
    alone = np.vstack([scores(tuned, [x]) for x in world.DESK_ITEMS[:6]])
    assert np.allclose(alone, scores(tuned), atol=1e-4)


def test_dropping_a_tuning_gives_the_calibrated_model_exactly(text_model, tuned):
    sample = [*world.DESK_ITEMS, *(text for text, _ in world.DESK_EXAMPLES)]
    assert untuned(tuned.model).fingerprint == calibrate(text_model, sample).fingerprint
    assert not isinstance(untuned(tuned.model).text_encoder, TunedEncoder)


def test_calibrating_keeps_the_tuning_and_stores_what_the_untuned_encoder_gives(text_model, tuned):
    again, plain = (calibrate(x, world.DESK_ITEMS[:9]) for x in (tuned.model, text_model))
    assert again.text_encoder is tuned.model.text_encoder
    assert untuned(again).fingerprint == plain.fingerprint


def test_a_text_that_was_tuned_on_is_moved_less_than_its_twin_that_was_not(tuned):
    encoder, texts = tuned.model.text_encoder, [text for text, _ in world.DESK_EXAMPLES]
    own, twins = (encoder.encode(x)[0] for x in (texts, [x.upper() for x in texts]))
    before = encoder.carried(encoder.untuned.encode_parts(texts)).vectors
    nearer = (own * before).sum(1) > (twins * before).sum(1) + 1e-5
    assert nearer.all()
    assert were_tuned_on(tuned.model, [texts[0], world.DESK_ITEMS[0]]) == [True, False]


def test_labels_that_mean_nothing_leave_the_model_as_it_was():
    chance, items = random.Random(0), [world.vector(seed=n) for n in range(400)]
    tagger = Tagger(calibrate_vectors(items))
    tagger.teach_many(items, [chance.choice("abcdef") for _ in items])
    after = tagger.tune()
    assert (after.tuning.accepted, after.model) == (False, tagger.model)
    assert "stays as it was" in after.tuning.summary


def test_too_few_examples_and_other_kinds_of_model_are_named(text_model, feature_model):
    tagger = Tagger(text_model)
    with pytest.raises(SinError, match="teach some labels"):
        tagger.tune()
    tagger.teach("violin", world.texts("violin", 5))
    assert "too few examples" in tagger.tune().tuning.summary
    with pytest.raises(SinError, match="cannot be tuned"):
        tune(feature_model, [Evidence("comet", world.vectors("comet", 30))])


def test_an_exception_from_the_progress_display_cancels_and_no_global_state_moves(text_model):
    def track(steps, description):
        for number, step in enumerate(steps):
            if description == "Tuning" and number:
                raise KeyboardInterrupt
            yield step

    evidence = [Evidence(x, world.texts(x, 4)) for x in world.NEW]
    state, vector = torch.random.get_rng_state(), text_model.embed(["Show me a violin"])
    with pytest.raises(KeyboardInterrupt):
        tune(text_model, evidence, track=track, calibrate=False)
    assert torch.equal(state, torch.random.get_rng_state())
    assert torch.equal(vector, text_model.embed(["Show me a violin"]))


def test_each_label_gives_up_its_share_whatever_the_order_and_keeps_rows_beyond_the_limit():
    rows = [f"text {n}" for n in range(300)]
    evidence = [Evidence("big", rows[:200], rows[200:]), Evidence("small", rows[200:205])]
    evidence.append(Evidence("tiny", rows[205:207]))
    examples = Examples.of(evidence)
    folds = examples.folds(set())
    assert [examples.yes[fold].sum(0).tolist() for fold in folds] == [[30, 1, 0]] * 3
    assert len({row for fold in folds for row in fold}) == sum(map(len, folds))
    backwards = [Evidence(x.name, x.positives[::-1], x.negatives[::-1]) for x in evidence]
    assert Examples.of(backwards).contents == examples.contents
    assert Examples.of(evidence, 30).yes.sum(0)[1:].tolist() == [5, 2]


def test_a_model_that_floods_the_stream_is_refused_though_it_finds_more_examples():
    truth = np.eye(10, dtype=bool)

    def trial(found, on_stream):
        tags = truth * (np.arange(10) < found)
        return Trial(tags.astype(np.float32), tags, on_stream)

    assert not Proof.of(trial(8, 40), trial(9, 44), truth).objection
    assert "times as many tags" in Proof.of(trial(8, 40), trial(9, 200), truth).objection
    assert "no better" in Proof.of(trial(9, 40), trial(8, 40), truth).objection


def test_a_gain_that_could_be_chance_is_refused_if_fewer_examples_are_found():
    truth = np.eye(20, dtype=bool)
    wrong = np.roll(truth, 1, axis=1) * (np.arange(20) >= 16)
    old_tags = truth * (np.arange(20) < 12) | wrong
    old = Trial(old_tags.astype(np.float32), old_tags, 0)

    def proof(found, false_tags):
        tags = truth * (np.arange(20) < found) | false_tags
        return Proof.of(old, Trial(truth.astype(np.float32), tags, 0), truth)

    assert proof(11, False).gain.low <= 0 < proof(11, False).gain.value
    assert "no better" in proof(11, False).objection
    assert not proof(12, wrong).objection


def test_vectors_get_a_small_network_that_learns_what_no_line_can(tmp_path):
    rows, classes = world.crossed_vectors(1200)
    plain, tuned = (SinClassifier(tune=x).fit(rows[:800], classes[:800]) for x in (False, True))
    assert tuned.score(rows[800:], classes[800:]) > plain.score(rows[800:], classes[800:]) + 0.05
    assert np.array_equal(pickle.loads(pickle.dumps(tuned)).predict(rows), tuned.predict(rows))

    examples = [{"features": rows[x].tolist(), "label": f"c{classes[x]}"} for x in range(800)]
    file = world.write_jsonl(tmp_path / "vectors.jsonl", examples)
    (report,) = cli("tune", "--examples", file, "--out", tmp_path / "model", "--json").rows
    assert report["accepted"]
    assert load_model(tmp_path / "model").fingerprint == report["model"]


def test_the_command_writes_the_model_that_tag_would_tune(tmp_path):
    rows = [{"text": text, "label": label} for text, label in world.DESK_EXAMPLES]
    examples = "--examples", world.write_jsonl(tmp_path / "examples.jsonl", rows)
    items = world.write_jsonl(tmp_path / "items.jsonl", [{"text": x} for x in world.DESK_ITEMS])
    written = cli("tune", *examples, "--items", items, "--out", tmp_path / "model")
    assert "The encoder is tuned" in written.out
    assert cli("tag", items, *examples, "--model", tmp_path / "model").rows == (
        cli("tag", items, *examples, "--tune").rows
    )
    assert cli("tune", *examples).refused("--out DIR")

"""What every kind of model must do, and that a new kind or encoder needs only its own code."""

from dataclasses import replace
from unittest import mock

import pytest

from sin import SinError, Tagger, encoders
from sin.data.dataset import LabelSplit
from sin.defaults import BERT_TINY
from sin.labels import Evidence
from sin.models import training_plan
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.kinds import KINDS, methods, train
from sin.models.loading import load_model
from sin.models.training_plan import TrainingPlan
from sin.progress import untracked
from streamer.heads.store import from_wire, to_wire
from tests import toys, world
from tests.command import cli

SPLIT = LabelSplit(
    data="toy", seed=0, past=world.PAST[:18], validation=world.PAST[18:], new=world.NEW
)
PLAN = TrainingPlan(
    "toy",
    [world.text_data(world.PAST)],
    SPLIT,
    replace(world.QUICK, meta_steps=20, threshold_tasks=4),
    0,
    replace(world.BRIEF, steps=2, check_every=2, validation_episodes=1),
)
EVIDENCE = [Evidence(subject, world.texts(subject, 5)) for subject in world.NEW]
ITEMS = [world.texts(subject)[-1] for subject in world.NEW]


@pytest.fixture(scope="module", autouse=True)
def _with_a_new_kind():
    with mock.patch.dict(KINDS, mean=toys.MEAN):
        yield


@pytest.fixture(scope="module", params=[*methods(), "mean", "builtin"])
def model(request):
    if request.param == "builtin":
        return load_model("builtin", "cpu")
    return train(PLAN, request.param, None, "cpu", untracked)


def scores(model, heads, items=ITEMS):
    tagged = model.tag(items, model.table(heads), scores=True)
    return [each.scores[label] for each in tagged for label in world.NEW]


def test_it_opens_as_it_was_saved(model, tmp_path):
    model.save(tmp_path)
    opened = load_model(tmp_path, "cpu")
    assert (type(opened), opened.fingerprint) == (type(model), model.fingerprint)
    found = scores(opened, opened.adapt(EVIDENCE))
    assert found == pytest.approx(scores(model, model.adapt(EVIDENCE)), abs=1e-4)


def test_scores_depend_on_no_batch_no_order_and_no_trip_through_kafka(model):
    one_by_one = [model.adapt([each])[0] for each in reversed(EVIDENCE)]
    heads = [from_wire(to_wire(head)) for head in one_by_one]
    alone = [score for item in ITEMS for score in scores(model, heads, [item])]
    assert alone == pytest.approx(scores(model, model.adapt(EVIDENCE)), abs=1e-4)
    assert max(alone) - min(alone) > 0.01


def test_without_labels_or_text_it_gives_no_tag(model):
    assert model.tag(ITEMS[:1], model.table([]))[0].tags == []
    assert model.tag([" "], model.table(model.adapt(EVIDENCE)))[0].tags == []


def test_one_entry_lets_the_commands_train_serve_and_score_a_new_kind(tmp_path):
    data, folder = world.write_jsonl(tmp_path / "rows.jsonl", world.text_rows()), tmp_path / "m"
    few = world.write_jsonl(tmp_path / "few.jsonl", world.text_rows(world.NEW))
    assert cli("metatrain", data, "--method", "mean", "--out", folder).status == 0
    first = cli("tag", few, "--examples", few, "--model", folder).rows[0]
    assert first["tags"][0]["label"] == "comet"
    assert cli("tag", few, "--examples", few, "--model", folder, "--exclusive").refused("no exclu")

    (results,) = cli(
        "evaluate", few, "--seed", 0, "--json", "--model", folder, SIN_HOME=tmp_path
    ).rows
    assert results["tables"][0]["methods"]["mean"]["map"]["mean"] > 0.9

    with mock.patch.dict(KINDS):
        del KINDS["mean"]
        assert cli("tag", few, "--examples", few, "--model", folder).refused(
            "kind 'mean'", "upgrade"
        )


def test_an_encoder_needs_only_the_interface(monkeypatch, tmp_path):
    monkeypatch.setattr(encoders, "TextEncoder", lambda *given, **_: toys.HashedWords(*given))
    train(PLAN, "sin", "hashed words", "cpu", untracked).save(tmp_path)
    for exclusive in (False, True):
        tagger = Tagger.load(tmp_path, device="cpu", past_labels=False, exclusive=exclusive)
        assert isinstance(tagger.model.encoder, toys.HashedWords)
        for each in EVIDENCE:
            tagger.teach(each.name, each.positives)
        found = [each.scores for each in tagger.tag(ITEMS, scores=True)]
        assert [max(each, key=each.get) for each in found] == world.NEW
    with pytest.raises(SinError, match="mgimn matches tokens"):
        train(PLAN, "mgimn", "hashed words", "cpu", untracked)


class Loaded(Exception):
    """Ends a training once its data is known."""


@pytest.mark.parametrize(
    ("method", "trainer", "expected"),
    [
        ("sin", "builtin.training.pipeline.train_builtin", {*BuiltinRecipe().domains} - {"liu54"}),
        ("mgimn", "mgimn.training.train_mgimn", {"cooking", "clinc150", "huffpost"}),
    ],
)
def test_a_model_for_any_domain_loads_each_set_it_uses_once_and_no_other(
    method, trainer, expected, monkeypatch
):
    loaded, data = [], world.text_data()

    def sample_of(name, *_, **__):
        loaded.append(name)
        return data

    monkeypatch.setattr(training_plan, "sample_of", sample_of)
    monkeypatch.setattr(training_plan, "load_benchmark", lambda x, _: mock.Mock(train=sample_of(x)))
    plan = TrainingPlan.of("builtin", mock.Mock(), 0, ["liu54"])
    with mock.patch(f"sin.models.{trainer}", side_effect=Loaded), pytest.raises(Loaded):
        train(plan, method, BERT_TINY, "cpu", untracked)
    assert sorted(loaded) == sorted(expected)

"""What must hold in exclusive mode, for the built-in model and for MGIMN."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sin import Tagger
from sin.heads import Shots
from sin.models.groups.classes import Classes, KernelClassifier
from sin.models.loading import load_model
from sin.models.past_labels.training.pipeline import metatrain
from tests import world

CPU = torch.device("cpu")
ASKED = [world.texts(subject)[-1] for subject in world.NEW]


@pytest.fixture(scope="module", params=["builtin", "mgimn"])
def model(request):
    source = "builtin" if request.param == "builtin" else request.getfixturevalue("mgimn_folder")
    return load_model(source, "cpu", exclusive=True)


def taught(model, subjects=world.NEW, shots=5):
    tagger = Tagger(model, past_labels=False)
    for subject in subjects:
        tagger.teach(subject, world.texts(subject, shots))
    return tagger


def labels(tagger, items):
    return [[tag.label for tag in result.tags] for result in tagger.tag(items)]


def scores(tagger, items=ASKED):
    return np.array([[x.scores[y] for y in world.NEW] for x in tagger.tag(items, scores=True)])


def test_an_item_gets_its_one_label_and_scores_are_probabilities(model):
    tagger = taught(model)
    assert labels(tagger, ASKED) == [[subject] for subject in world.NEW]
    both = ["Tell me about the violin and the comet"]
    assert len(labels(tagger, both)[0]) <= 1
    found = scores(tagger, ASKED + both + world.UNRELATED)
    assert (found >= 0).all() and (found.sum(1) <= 1 + 1e-6).all()


@pytest.mark.parametrize("subjects", [world.NEW[:3], world.NEW[:1]])
def test_an_item_that_fits_no_label_gets_none_even_if_there_is_only_one(model, subjects):
    tagger = taught(model, subjects)
    assert labels(tagger, ASKED[:1]) == [["comet"]]
    assert not any(labels(tagger, ["", " \n"]))
    # A matcher that is trained so briefly differs between processors, and one item is near its bar.
    strays = sum(map(bool, labels(tagger, [*world.UNRELATED, *world.SOURDOUGH])))
    assert strays <= (1 if model.config.method == "mgimn" else 0)


def test_with_no_label_nothing_is_tagged(model):
    assert labels(taught(model, []), ASKED) == [[]] * 4


def test_order_repeats_and_batch_neighbours_change_no_score(model):
    tagger = Tagger(model, past_labels=False)
    for subject in world.NEW[::-1]:
        tagger.teach(subject, world.texts(subject, 5)[::-1] * 2)
    among = scores(tagger, [world.UNRELATED[0] * 40, *ASKED])[1:]
    assert among == pytest.approx(scores(taught(model)), abs=1e-4)


def test_a_rejected_item_loses_that_tag_and_others_keep_theirs(model):
    tagger = taught(model)
    tagger.teach("comet", world.texts("comet", 5), ASKED[:1])
    assert ["comet"] not in labels(tagger, ASKED[:1])
    assert labels(tagger, [world.texts("comet")[0], *ASKED[1:]]) == [[x] for x in world.NEW]
    alone = Tagger(model, past_labels=False)
    alone.teach("comet", world.texts("comet", 5), ASKED[:1])
    assert alone.tag(ASKED[:1], scores=True)[0].scores == {"comet": pytest.approx(0)}


def test_a_text_beyond_the_limit_is_marked(model):
    assert [x.truncated for x in taught(model).tag(["word " * 3000, "word"])] == [True, False]


def test_saving_and_loading_changes_no_score(model, tmp_path):
    model.save(tmp_path)
    again = load_model(tmp_path, "cpu", exclusive=True)
    assert again.fingerprint == model.fingerprint
    assert (scores(taught(again)) == scores(taught(model))).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU on this machine")
def test_cuda_agrees_with_the_cpu(model, tmp_path):
    model.save(tmp_path)
    both = [
        taught(x, world.NEW + world.PAST) for x in (model, load_model(tmp_path, exclusive=True))
    ]
    assert both[1].model.device.type == "cuda"
    for tagger in both:
        tagger.teach("comet", world.texts("comet", 5), ASKED[1:2])
    assert scores(both[1]) == pytest.approx(scores(both[0]), abs=1e-4)


def test_heads_of_the_two_modes_are_never_mixed(text_model):
    assert load_model("builtin", "cpu", exclusive=True).fingerprint != text_model.fingerprint


@pytest.mark.parametrize("method", ["sin", "mgimn", "mgimn-frozen"])
def test_past_labels_compete_with_new_ones(method, tmp_path, mgimn_folder):
    if method == "sin":
        brief = replace(world.QUICK, meta_steps=4, threshold_tasks=2)
        with world.hasty():
            metatrain([world.text_data(world.PAST)], recipe=brief).save(tmp_path)
    elif method == "mgimn-frozen":
        world.train_mgimn(method, steps=30).save(tmp_path)
    tagger = Tagger.load(mgimn_folder if method == "mgimn" else tmp_path, exclusive=True)
    tagger.teach("violin", world.texts("violin", 5))
    assert labels(tagger, ["Show me the guitar", "Show me the violin"]) == [["guitar"], ["violin"]]


def test_a_feature_model_gives_the_best_of_its_tags(feature_folder, feature_model):
    items = [world.vector("apple", "river"), world.vector("comet")]
    every = Tagger(feature_model).tag(items)
    assert [len(result.tags) for result in every] == [2, 0]
    best = Tagger.load(feature_folder, device="cpu", exclusive=True).tag(items)
    assert [result.tags for result in best] == [result.tags[:1] for result in every]


def clusters(count, noise, rng, rows=5):
    centres = np.random.default_rng(0).normal(size=(count, 1, 64))
    points = centres + noise * rng.normal(size=(count, rows, 64))
    return (points / np.linalg.norm(points, axis=2, keepdims=True)).astype(np.float32)


def classes_of(points):
    return Classes([Shots(str(n), x[:0], x, x[:0]) for n, x in enumerate(points)], 0.0, CPU)


@pytest.mark.parametrize("noise", [0.4, 1.2])
def test_the_bar_lets_nearly_all_fitting_items_pass_be_classes_tight_or_loose(noise):
    rng = np.random.default_rng(1)
    classes = classes_of(clusters(40, noise, rng))
    items = torch.from_numpy(clusters(40, noise, rng, 20)).flatten(0, 1)
    strangers = torch.from_numpy(clusters(440, noise, rng, 1)[40:, 0])
    passed, intruded = (
        classes.choose(x, x @ classes.prototypes.T)[1].any(1).mean() for x in (items, strangers)
    )
    assert passed > 0.9
    assert intruded < 0.15


def test_many_labels_are_solved_in_groups_with_nearly_the_same_choices(monkeypatch):
    rng = np.random.default_rng(1)
    classes = classes_of(clusters(300, 1.2, rng))
    items = torch.from_numpy(clusters(300, 1.2, rng, 1)[:, 0])
    whole = KernelClassifier(classes).logits(items)
    monkeypatch.setattr("sin.models.groups.classes.ROWS_AT_ONCE", 100)
    grouped = KernelClassifier(classes).logits(items)
    assert not torch.equal(whole, grouped)
    assert (whole.argmax(1) == grouped.argmax(1)).float().mean() > 0.95

"""Saved and pickled taggers and classifiers open whole, and are migrated to tag alike."""

import json
import pickle

import numpy as np
import pytest

from sin import SinClassifier, Tagger
from tests.released.stored import SECOND, assert_holds, assert_same_model, assert_same_scores

FOLDER, SEEN = SECOND.folder / "python", SECOND.read("python/seen.json")


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.fixture(scope="module", params=["saved", "pickled"])
def tagger(request):
    if request.param == "pickled":
        return unpickled("tagger")
    return Tagger.load(FOLDER / "tagger", device="cpu")


@pytest.fixture(scope="module", params=["text-classifier", "vector-classifier"])
def classifier(request):
    """A classifier, and what the release said of it."""
    return unpickled(request.param), SEEN[request.param]


def test_a_tagger_opens_whole(tagger, tmp_path):
    assert tagger.labels == SEEN["tagger"]["labels"]
    tagger.save(tmp_path)
    assert_same_model(tmp_path, FOLDER / "tagger")
    taught = json.loads((tmp_path / "taught.json").read_bytes())
    assert_holds(taught, SECOND.read("python/tagger/taught.json"))


def test_a_tagger_tags_alike(tagger):
    assert_same_scores(tagger, SEEN["tagger"]["items"], SEEN["tagger"])


def test_a_classifier_opens_whole(classifier, tmp_path):
    fitted, seen = classifier
    assert isinstance(fitted, SinClassifier)
    assert_holds(fitted.get_params(), seen["params"])
    assert fitted.classes_.tolist() == seen["classes"]
    fitted.tagger_.save(tmp_path)
    taught = json.loads((tmp_path / "taught.json").read_bytes())
    assert_holds(taught, seen["saved"]["taught.json"])


def test_a_migrated_tagger_is_pickled_again_with_its_scores(tagger):
    again, items = pickle.loads(pickle.dumps(tagger)), SEEN["tagger"]["items"]
    assert again.model.fingerprint == tagger.model.fingerprint != SEEN["tagger"]["fingerprint"]
    assert again.tag(items, scores=True) == tagger.tag(items, scores=True)


def test_a_classifier_still_knows_its_classes(classifier):
    """The first three items are one of each class. Classes without names are in that order."""
    fitted, seen = classifier
    chances, predicted = fitted.predict_proba(seen["items"]), fitted.predict(seen["items"])
    assert (chances.shape, predicted.shape) == tuple(
        np.shape(seen[name]) for name in ("predict_proba", "predict")
    )
    best = fitted.classes_[chances.argmax(1)].tolist()
    assert best[:3] in (["comet", "violin", "glacier"], [0, 1, 2])

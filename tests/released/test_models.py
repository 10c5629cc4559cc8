"""A released model folder opens whole, and keeps its scores, or its tags if it is migrated."""

import pytest
from safetensors.torch import load_file, save_file

from sin import Tagger
from sin.calibration import calibrate
from sin.models.backgrounds import FOR_TEXTS, LEARNER, prefixed, under
from sin.models.loading import load_model
from tests import world
from tests.released.stored import (
    FIRST,
    RELEASES,
    SECOND,
    assert_same_model,
    assert_same_scores,
    content,
)

FOLDERS = [(release, name) for release in RELEASES for name in release.models]
SCORED = [
    (release, case)
    for release in RELEASES
    for case in release.read("scores.json")
    if not (release is FIRST and case.startswith("builtin"))  # no longer in the package
]


@pytest.mark.parametrize(("release", "name"), FOLDERS, ids=str)
def test_a_folder_opens_whole(release, name, tmp_path):
    tagger = Tagger.load(source := release.model(name, tmp_path), device="cpu")
    tagger.save(tmp_path / "saved")
    assert_same_model(tmp_path / "saved", source)
    again = Tagger.load(tmp_path / "saved", device="cpu").model
    assert again.fingerprint == tagger.model.fingerprint
    assert again.former_fingerprints == tagger.model.former_fingerprints


@pytest.mark.parametrize(("release", "case"), SCORED, ids=str)
def test_a_model_gives_the_same_scores(release, case, tmp_path, float32):
    name, *exclusive = case.split()
    taught = release.read("taught.json")["features" if name in ("features", "vectors") else "text"]
    tagger = Tagger.load(release.model(name, tmp_path), device="cpu", exclusive=bool(exclusive))
    for label, (examples, negatives) in taught["lessons"].items():
        tagger.teach(label, map(content, examples), map(content, negatives))
    assert_same_scores(tagger, map(content, taught["items"]), release.read("scores.json")[case])


def test_a_folder_that_was_never_calibrated_migrates_and_can_be_calibrated(tmp_path):
    """Such a folder of format 4 is a calibrated one's tensors, with a second set of weights."""
    weights = (source := SECOND.model("calibrated", tmp_path)) / "weights.safetensors"
    tensors = {name: value.clone() for name, value in load_file(weights).items()}
    spare = {name: value.clone() for name, value in under(LEARNER, tensors).items()}
    save_file(tensors | prefixed(FOR_TEXTS, spare), weights)
    model = load_model(source, "cpu")
    assert model.needs_calibration and model.tensors["general.background"].equal(
        tensors["background"]
    )
    tagger = Tagger(calibrate(model, world.UNRELATED))
    tagger.teach("violin", world.texts("violin", 5))
    assert [len(x.tags) for x in tagger.tag(["Show me a violin", world.SOURDOUGH[0]])] == [1, 0]

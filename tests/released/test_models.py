"""A released model folder opens whole, and keeps its fingerprint and its scores."""

import pytest

from sin import Tagger
from tests.released.stored import FIRST, RELEASES, assert_same_model, assert_same_scores, content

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


@pytest.mark.parametrize(("release", "case"), SCORED, ids=str)
def test_a_model_gives_the_same_scores(release, case, tmp_path):
    name, *exclusive = case.split()
    taught = release.read("taught.json")["features" if name in ("features", "vectors") else "text"]
    tagger = Tagger.load(release.model(name, tmp_path), device="cpu", exclusive=bool(exclusive))
    for label, (examples, negatives) in taught["lessons"].items():
        tagger.teach(label, map(content, examples), map(content, negatives))
    assert_same_scores(tagger, map(content, taught["items"]), release.read("scores.json")[case])

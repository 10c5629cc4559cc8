"""A released model folder keeps its fingerprint and its scores."""

import pytest

from sin.folder import read_folder
from sin.models.loading import load_model
from tests.released.comparison import assert_holds
from tests.released.stored import RELEASES, outcome


@pytest.mark.parametrize(
    ("release", "case"), [(x, case) for x in RELEASES for case in x.read("scores.json")], ids=str
)
def test_a_model_gives_the_fingerprint_and_the_scores_that_it_gave(release, case, tmp_path):
    name, *exclusive = case.split()
    taught, then = release.read("taught.json"), release.read("scores.json")[case]
    source = release.model(name, tmp_path)
    now = outcome(source, bool(exclusive), **taught.get(name, taught["text"]))
    assert (now["fingerprint"], now["tags"]) == (then["fingerprint"], then["tags"])
    assert now["scores"] == [pytest.approx(scores, abs=1e-4) for scores in then["scores"]]


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_folder_is_opened_whole_and_can_be_saved_again(release, tmp_path):
    for name in (folder.name for folder in (release.folder / "models").iterdir()):
        config, tensors = read_folder(source := release.model(name, tmp_path))
        stored = release.read(f"models/{name}/config.json")
        assert_holds(config.model_dump(mode="json"), stored | {"encoder": config.encoder})
        load_model(source, "cpu").save(tmp_path / "saved")
        saved_config, saved = read_folder(tmp_path / "saved")
        config = config.model_copy(update={"encoder_revision": saved_config.encoder_revision})
        assert (saved_config, saved.keys()) == (config, tensors.keys())
        assert all(saved[key].equal(value) for key, value in tensors.items())

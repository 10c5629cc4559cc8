"""A released export of labels gives the same labels and scores without a broker.

`tests/with_broker/test_released_topics.py` checks that a cluster takes it in whole.
"""

import pytest

from sin import Tagger
from tests import world
from tests.command import cli
from tests.released.stored import FIRST, STREAMS, assert_holds

pytestmark = pytest.mark.parametrize(
    ("release", "stream", "export"),
    [(x, y, file.name) for x, y in STREAMS for file in sorted((x.folder / y).glob("export.*"))],
    ids=str,
)


@pytest.fixture
def model(release, stream, tmp_path):
    """The folder with which the release tagged from its export."""
    return release.model(stream if release is FIRST else "calibrated", tmp_path)


def test_an_export_opens_with_all_its_labels(release, stream, export, model):
    seen = release.read(f"{stream}/seen.json")
    tagger = Tagger.from_export(release.folder / stream / export, model, device="cpu")
    live = {x["label"] for x in seen["receipts"] if x["state"] == "live"}
    kept = {x["label"] for x in seen["receipts"] if x["state"] != "retired"}
    assert live <= set(tagger.labels) <= kept


def test_an_export_gives_the_same_scores(release, stream, export, model, tmp_path):
    seen = release.read(f"{stream}/seen.json")
    items = world.write_jsonl(tmp_path / "items.jsonl", seen["probes"])
    options = "--model", model, "--past-labels", "--scores", "--device=cpu"
    rows = cli("tag", items, "--examples", release.folder / stream / export, *options).rows
    assert_holds(rows, seen["offline"])
    assert [x["scores"].keys() for x in rows] == [x["scores"].keys() for x in seen["offline"]]

"""A released export of labels gives the same labels and scores without a broker.

`tests/with_broker/test_released_topics.py` checks that a cluster takes it in whole.
"""

import pytest

from sin import Tagger
from tests import world
from tests.command import cli
from tests.released.stored import FIRST, STREAMS, assert_alike_tags, assert_holds, content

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


def test_an_export_gives_the_same_scores(release, stream, export, model, tmp_path, float32):
    seen = release.read(f"{stream}/seen.json")
    items = world.write_jsonl(tmp_path / "items.jsonl", seen["probes"])
    options = "--model", model, "--past-labels", "--scores", "--device=cpu", "--no-calibrate"
    rows = cli("tag", items, "--examples", release.folder / stream / export, *options).rows
    assert [x["scores"].keys() for x in rows] == [x["scores"].keys() for x in seen["offline"]]
    if release is not FIRST:  # its model is migrated
        labels = ([[tag["label"] for tag in x["tags"]] for x in y] for y in (rows, seen["offline"]))
        return assert_alike_tags(*labels)

    for probe, row, released in zip(seen["probes"], rows, seen["offline"], strict=True):
        if content(probe) in release.examples(stream):
            scored = {label: x for label, x in row["scores"].items() if x not in (0, 1)}
            assert_holds(released["scores"], scored)
        else:
            assert_holds(row, released)

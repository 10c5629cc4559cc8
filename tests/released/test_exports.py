"""A released export of labels reads back to the same evidence and scores."""

import io
import json

import pytest

from streamer.actions.export import write
from streamer.actions.files import read_examples
from streamer.actions.offline import fold_examples
from tests import world
from tests.command import cli
from tests.released.comparison import assert_holds
from tests.released.stored import RELEASES

pytestmark = pytest.mark.parametrize(
    ("release", "export"),
    [(x, file) for x in RELEASES for file in sorted(x.folder.glob("*/export.*"))],
    ids=lambda x: "/".join(x.parts[-2:]) if hasattr(x, "parts") else str(x),
)


def in_order(lines):
    rows = map(json.loads, lines.splitlines())
    settings = "sin_settings"
    return sorted(
        rows,
        key=lambda x: (x.get("ts", 0), x.get("item_id", ""), x.get(settings, {}).get("label", "")),
    )


def test_it_holds_the_settings_and_the_examples_that_it_held(release, export):
    read = read_examples(str(export), lambda content: None)
    write(fold_examples("", read.rows, read.settings, 100), again := io.StringIO(), "jsonl")
    released = export.with_suffix(".jsonl").read_text("utf-8")
    assert_holds(in_order(again.getvalue()), in_order(released))


def test_it_gives_the_scores_that_it_gave(release, export, tmp_path):
    stream = export.parent.name
    seen = release.read(f"{stream}/seen.json")
    items = world.write_jsonl(tmp_path / "items.jsonl", seen["probes"])
    options = "--model", release.model(stream, tmp_path), "--past-labels", "--scores"
    rows = cli("tag", items, "--examples", export, *options, "--device=cpu").rows
    assert_holds(rows, seen["offline"])
    assert [x["scores"].keys() for x in rows] == [x["scores"].keys() for x in seen["offline"]]

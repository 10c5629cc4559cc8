"""`calibrate` and `tag` on a user's own vectors and encoders, and groups from a file."""

import json
from pathlib import Path

import pytest

from sin import Tagger
from sin.defaults import BERT_TINY
from tests import world
from tests.command import cli
from tests.released.stored import RELEASES

SUBJECTS = world.PAST + world.NEW


def sparse(values, stride=1, **more):
    indices = [index for index, value in enumerate(values) if value]
    return {"indices": [x * stride for x in indices], "values": [values[x] for x in indices]} | more


FORMS = {
    "dense": (lambda values: values, world.WIDTH),
    "sparse": (lambda values: sparse(values, width=200), 200),
    "wide": (lambda values: sparse(values, 9000), 2**20),
}


def files(folder, form=lambda values: values):
    stream = [x for x in SUBJECTS for _ in range(8)]
    items = [
        {"id": f"{x}/{n}", "features": form(world.vector(x, seed=n))} for n, x in enumerate(stream)
    ]
    shots = [{"features": form(y), "label": x} for x in world.NEW for y in world.vectors(x, 5, 900)]
    return world.write_jsonl(folder / "items.jsonl", items), world.write_jsonl(
        folder / "shots.jsonl", shots
    )


@pytest.mark.parametrize("name", FORMS)
def test_vectors_are_tagged_with_no_training_and_no_text_encoder(
    name, tmp_path, monkeypatch, caplog
):
    monkeypatch.delattr("sin.encoders.TextEncoder")
    form, width = FORMS[name]
    items, shots = files(tmp_path, form)
    assert cli("calibrate", items, "--model", "builtin", "--out", tmp_path / "own").status == 0
    assert json.loads((tmp_path / "own/config.json").read_text())["features"] == width
    assert ("No item states its width" in caplog.text) == (name == "wide")
    named = cli("tag", items, "--examples", shots, "--model", tmp_path / "own").rows
    found = {(row["id"].partition("/")[0], tag["label"]) for row in named for tag in row["tags"]}
    assert found == {(label, label) for label in world.NEW}

    unnamed = cli("tag", "-", "--examples", shots, stdin=(tmp_path / "items.jsonl").read_bytes())
    assert [(x["id"], x["tags"]) for x in unnamed.rows] == [(x["id"], x["tags"]) for x in named]
    assert "builtin was calibrated on them" in caplog.text


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        ({"features": [1, 2]}, (), "line 225: expected 112 features, got 2"),
        ({"text": "words"}, (), "line 225: has only text"),
        ({"features": {"indices": [3, 3], "values": [1, 1]}}, (), "line 225: features: give each"),
        ({"features": {"indices": [112], "values": [1]}}, (), "give all one width"),
        ({"features": {"indices": [1], "values": [1], "width": "wide"}}, (), "a whole number"),
        (None, ("--width", 100), "line 1: features: --width is 100, and this has 112"),
        (None, ("--encoder", BERT_TINY), "line 1: has no text"),
        (None, ("--from-stream",), "without ITEMS"),
    ],
)
def test_what_cannot_make_one_model_is_refused(row, flags, cause, tmp_path):
    items, _ = files(tmp_path)
    with Path(items).open("a") as file:
        file.write(json.dumps(row) if row else "")
    assert cli("calibrate", items, "--out", tmp_path / "own", *flags).refused(cause)
    assert not (tmp_path / "own").exists()


def test_a_released_text_model_that_cannot_learn_vectors_names_the_remedy(tmp_path):
    items, _ = files(tmp_path)
    first = next(release for release in RELEASES if str(release) == "d556c25")
    model = first.model("any-domain", tmp_path / "released")
    result = cli("calibrate", items, "--out", tmp_path / "own", "--model", model)
    assert result.refused("`calibrate ITEMS --model builtin --out DIR`")
    assert not (tmp_path / "own").exists()


def test_another_encoder_needs_no_training(tmp_path):
    items = world.write_jsonl(tmp_path / "items.jsonl", world.text_rows())
    (made,) = cli(
        "calibrate", items, "--encoder", BERT_TINY, "--out", tmp_path / "m", "--json"
    ).rows
    tagger = Tagger.load(tmp_path / "m")
    assert (tagger.model.fingerprint, tagger.model.encoder.width) == (made["model"], 128)
    tagger.teach("violin", world.texts("violin", 5))
    right, wrong = tagger.tag(["Show me a violin", "Show me a ladder"])
    assert ([tag.label for tag in right.tags], wrong.tags) == (["violin"], [])


def test_a_file_of_labels_gives_their_groups(tmp_path):
    items, shots = files(tmp_path)
    with Path(items).open("a") as file:
        file.write(json.dumps({"features": world.vector("comet", "violin", "pepper")}))
    labels = tmp_path / "labels.csv"
    labels.write_text("Label,Group\ncomet,1\nviolin, 1\npepper,\n")
    scores = cli("tag", items, "--examples", shots, "--labels", labels, "--scores").rows[-1][
        "scores"
    ]
    free = cli("tag", items, "--examples", shots, "--scores").rows[-1]["scores"]
    assert scores["comet"] + scores["violin"] <= 1 + 1e-5
    assert all(scores[x] != pytest.approx(free[x]) for x in ("comet", "violin"))
    labels.write_text("label,group\ncomet,a\nComet,b\n")
    assert cli("tag", items, "--labels", labels).refused("line 3", "another group")

"""The commands that need no broker, and what the others say without one."""

import gzip
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from sin import Tagger
from sin.models import training_plan
from streamer.processes import free_port
from tests import world
from tests.command import ROOT, cli


@pytest.fixture
def examples(tmp_path):
    rows = [{"text": text, "labels": ["Sourdough"]} for text in world.SOURDOUGH]
    return world.write_jsonl(tmp_path / "examples.jsonl", rows)


def tag(items, examples, *flags, model="builtin"):
    stdin = items if isinstance(items, bytes) else "\n".join(map(json.dumps, items)).encode()
    return cli("tag", "-", "--examples", examples, "--model", model, *flags, stdin=stdin)


def test_help_imports_neither_torch_nor_faust():
    command = [sys.executable, "-X", "importtime", "cli.py", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "faust", "sklearn", "kafka", "openpyxl"}


def test_complete_examples_taught_in_a_row_stay_off_unrelated_items(tmp_path):
    rows = [{"text": text, "labels": ["sourdough"], "complete": True} for text in world.SOURDOUGH]
    rows += [{"text": text, "labels": ["other"], "complete": True} for text in world.UNRELATED[:2]]
    items = [{"text": text} for text in ["Can I freeze a sourdough starter?", *world.UNRELATED]]
    results = tag(items, world.write_jsonl(tmp_path / "examples.jsonl", rows)).rows
    tagged = ["sourdough" in {tag["label"] for tag in row["tags"]} for row in results]
    assert tagged == [True] + [False] * len(world.UNRELATED)


def test_tag_prints_one_prediction_a_line_in_order_and_agrees_with_the_library(examples):
    texts = ["Can I freeze a sourdough starter?", world.UNRELATED[0], "", "word " * 3000]
    items = [{"text": text} for text in texts]
    items[0] |= {"id": "q", "meta": {"site": "eu"}}
    packed = gzip.compress("\n".join(map(json.dumps, items)).encode())
    rows = tag(packed, examples, "--scores", "--no-calibrate").rows
    assert [row["id"] for row in rows] == ["q", "2", "3", "4"]
    assert [[t["label"] for t in row["tags"]] for row in rows] == [["Sourdough"], [], [], []]
    assert [row.get("truncated") for row in rows] == [None, None, None, True]
    assert rows[0]["meta"] == {"site": "eu"}

    tagger = Tagger.load("builtin")
    tagger.teach("Sourdough", world.SOURDOUGH)
    for row, result in zip(rows, tagger.tag(texts, scores=True), strict=True):
        assert row["scores"] == pytest.approx(result.scores, abs=1e-4)


def test_tag_uses_every_label_in_row_order_and_past_labels_only_if_asked(feature_folder, tmp_path):
    rows = [
        world.item("a", "comet") | {"labels": ["comet", "wrong"]},
        {"item_id": "a", "retract": ["wrong"]},
        world.item(2, "apple"),
        {"item_id": "2", "labels": ["apple"]},
        world.item("unlabelled", "river"),
    ]
    examples, items = world.write_jsonl(tmp_path / "e", rows), [world.item("x", "river")]
    (plain,) = tag(items, examples, "--scores", model=feature_folder).rows
    assert (set(plain["scores"]), plain["tags"]) == ({"comet", "apple"}, [])
    (past,) = tag(items, examples, "--past-labels", model=feature_folder).rows
    assert ([t["label"] for t in past["tags"]], "scores" in past) == (["river"], False)


def test_tag_gives_a_saved_spreadsheet_the_result_of_json_lines(examples, tmp_path):
    texts = ["Can I freeze a sourdough starter, or not?", "", "Le café est fermé"]
    clean = tag([{"id": f"t{i}", "text": t} for i, t in enumerate(texts)], examples, "--scores")
    saved = tmp_path / "examples.csv"
    lines = [f'"{text}";Sourdough' for text in world.SOURDOUGH]
    saved.write_text("\n".join(["Our examples", "", "Body;Topic", *lines]), "utf-8-sig")
    items = "Ticket\tBody\r\n" + "".join(f"t{i}\t{text}\r\n" for i, text in enumerate(texts))
    flags = "--text-column body --label-column topic --id-column ticket --encoding cp1252"
    assert tag(items.encode("cp1252"), saved, "--scores", *flags.split()).rows == clean.rows
    assert [bool(row["tags"]) for row in clean.rows] == [True, False, False]


def test_format_is_for_the_items_and_labels_can_be_kept_whole(tmp_path):
    (tmp_path / "e.csv").write_text('text,label\nA hose for the lawn,"Home, Garden"\n')
    flags = "--scores", "--format", "text", "--label-separator", "none"
    rows = tag(b"text\n\n{not JSON\n", tmp_path / "e.csv", *flags).rows
    assert [(row["id"], *row["scores"]) for row in rows] == [(n, "Home, Garden") for n in "12"]


def test_tag_answers_the_rows_before_a_bad_one_and_names_it(examples):
    result = tag([{"text": "fine"}, {"text": None}, {"text": "never read"}], examples)
    assert result.refused("line 2", "needs text or features")
    assert len(result.rows) == 1


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([{"text": "no labels"}], ["holds no examples"]),
        ([{"text": "a", "labels": {"x": 0.4}}], ["line 1", "labels"]),
        ([{"features": [1], "labels": ["x"]}], ["line 1", "reads text"]),
        ([{"text": "a", "labels": ["x"]}, {"id": 7, "labels": ["x"]}], ["line 2", "no row gives"]),
    ],
)
def test_a_bad_examples_file_is_explained(tmp_path, rows, words):
    assert tag([], world.write_jsonl(tmp_path / "e", rows)).refused(*words)


def test_text_refused_by_a_feature_model_names_the_remedy(examples, feature_folder):
    assert tag([], examples, model=feature_folder).refused("--model builtin")


def test_metatrain_on_a_file_serves_all_its_labels(tmp_path, monkeypatch, hasty):
    monkeypatch.setattr(training_plan, "Recipe", lambda: replace(world.QUICK, meta_steps=4))
    rows = ({"features": features, "labels": labels} for features, labels in world.training_rows())
    data, folder = world.write_jsonl(tmp_path / "d", rows), tmp_path / "new" / "model"
    result = cli("metatrain", data, "--out", folder, "--json")
    tagger = Tagger.load(folder)
    assert result.rows[0]["model"] == tagger.model.fingerprint
    assert tagger.labels == world.PAST
    assert "Meta-training" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["metatrain", "nowhere"], ["neither a file nor a benchmark"]),
        (["metatrain", "--method", "magic"], ["unknown method"]),
        (["metatrain", "--device", "tpu"], ["--device"]),
        (["replay", "nothing"], ["neither a file nor a benchmark"]),
        (["tag", "a"], ["--examples"]),
        (["tag", "-", "--examples", "-"], ["standard input"]),
        (["tag", "a", "--examples", "b", "--model", "nowhere"], ["no model in nowhere"]),
        (["teach", "nowhere"], ["cannot read nowhere"]),
        (["teach", "a", "--encoding", "klingon"], ["unknown --encoding"]),
        (["send", "a", "--format", "pdf"], ["unknown --format", "xlsx"]),
        (["send", "a", "--delimiter", "::"], ["--delimiter"]),
        (["frobnicate"], ["frobnicate"]),
    ],
)
def test_a_mistake_gets_one_line(arguments, words):
    assert cli(*arguments).refused(*words)


def test_no_broker_is_said_plainly():
    address = f"127.0.0.1:{free_port()}"
    assert cli("labels", "list", SIN_BROKER=address).refused("no Kafka broker", address)

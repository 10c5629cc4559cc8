"""The commands on text with one label an item, from a spreadsheet's CSV."""

import csv
from dataclasses import replace
from functools import partial

import pytest

from sin.datasets.catalogue import Benchmark
from sin.evaluation import run, task_set
from sin.models import training_plan
from tests import command, world

CHOOSING = ["name-only", "centroid", "name-centroid", "logistic"]
COLUMNS = "--text-column", "Question", "--label-column", "Topic"


def write_csv(path, rows, header=("Question", "Topic")):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *rows])
    return path


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def table(home):
    rows = [row.values() for row in world.text_rows()]
    return write_csv(
        home / "questions.csv", rows + [(x, "") for x in world.UNRELATED + world.SOURDOUGH]
    )


@pytest.fixture
def cli(home, monkeypatch):
    quick = partial(run.Evaluator, recipe=world.QUICK, regimen=world.BRIEF)
    monkeypatch.setattr(run, "Evaluator", quick)
    monkeypatch.setattr(task_set, "SINGLE_LABEL_EPISODES", 10)
    monkeypatch.setattr(task_set, "_TUNING_LESSONS", 10)
    planned = training_plan.TrainingPlan.of
    monkeypatch.setattr(
        training_plan.TrainingPlan,
        "of",
        lambda *given: replace(planned(*given), regimen=world.BRIEF),
    )
    return partial(command.cli, SIN_HOME=home)


def means(table):
    return {x: {y: z["mean"] for y, z in row.items()} for x, row in table["methods"].items()}


def test_each_class_keeps_five_items_to_teach_with_and_some_to_test():
    sizes = {"a": 3, "b": 7, "c": 10, "d": 100}
    rows = ((f"{label}{n}", [label]) for label, size in sizes.items() for n in range(size))
    data = Benchmark.of(world.Dataset.from_rows(rows))
    assert data.test.truth.sum(0).tolist() == [0, 2, 5, 20]
    assert data.train.truth.sum(0).tolist() == [3, 5, 5, 80]


def test_gfsl_scores_all_classes_and_what_is_out_of_scope(cli, table, tmp_path):
    options = "--protocol", "gfsl", "--model", "builtin", "--seed", 0, *COLUMNS
    (found,) = cli("evaluate", table, *options, "--json", "--report", tmp_path / "r.html").rows
    methods = means(found["tables"][0])
    assert (list(methods), found["tables"][0]["labels"]) == (["sin", *CHOOSING], [28])
    assert methods["sin"]["accuracy"] >= methods["sin"]["tagged_right"] > 0.8
    assert methods["sin"]["out_of_scope_untagged"] == 1
    assert "tagged_right" not in methods["centroid"]
    assert "out of scope untagged" in (tmp_path / "r.html").read_text()


def test_matchers_are_trained_once_for_both_protocols(cli, table, caplog):
    methods = "--method", "mgimn", "--method", "rtc", "--seed", 0, "--json", *COLUMNS
    (gfsl,) = cli("evaluate", table, "--protocol", "gfsl", *methods).rows
    found = means(gfsl["tables"][0])
    assert list(found) == ["mgimn", "rtc-bm25", "rtc-encoder", "rtc-mgimn", *CHOOSING]
    assert all(row["accuracy"] > 0.6 for row in found.values())
    assert [name for name, row in found.items() if "ms_per_item" in row] == list(found)[:4]
    caplog.clear()
    (episodes,) = cli("evaluate", table, "--protocol", "episodes", *methods).rows
    assert [(x["ways"], x["shots"]) for x in episodes["tables"]] == [(5, 5)]
    assert "using" in caplog.text and "on validation labels" not in caplog.text


def test_a_method_and_data_that_do_not_fit_are_refused(cli, table, tmp_path):
    evaluate = partial(cli, "evaluate", table, *COLUMNS)
    assert evaluate("--method", "mgimn").refused("--protocol gfsl or episodes")
    assert evaluate("--method", "am3", "--protocol", "gfsl").refused("does not choose one")
    assert evaluate("--calibrate").refused("--model builtin")
    assert evaluate("--model", "builtin", "--encoder", "x").refused("its own encoder")
    several = write_csv(tmp_path / "several.csv", [("A text", "a|b")] * 30)
    assert cli("evaluate", several, "--protocol", "gfsl", *COLUMNS).refused("one label an item")
    assert cli("metatrain", several, "--method", "mgimn", *COLUMNS, "--out", tmp_path).refused(
        "30 items", "--label-separator none"
    )
    assert cli("metatrain", "builtin", "--without", "amzn").refused("takes some of cooking")


def test_metatrain_mgimn_serves_the_files_labels_and_new_ones(cli, tmp_path):
    past = write_csv(tmp_path / "past.csv", [row.values() for row in world.text_rows(world.PAST)])
    new = write_csv(tmp_path / "new.csv", [(x, "violin") for x in world.texts("violin", 5)])
    (summary,) = cli(
        "metatrain", past, "--method", "mgimn", "--out", tmp_path / "m", "--json", *COLUMNS
    ).rows
    assert summary["past_labels"] == len(world.PAST)
    options = "--examples", new, "--model", tmp_path / "m", "--past-labels", *COLUMNS
    tagged = cli("tag", "-", *options, stdin=b"Question\nShow me a yacht\nShow me a violin\n").rows
    assert [[tag["label"] for tag in row["tags"]] for row in tagged] == [["yacht"], ["violin"]]


def test_calibrate_then_tag_with_examples_and_described_labels(cli, table, tmp_path):
    (summary,) = cli(
        "calibrate", table, "--model", "builtin", "--out", tmp_path / "m", "--json", *COLUMNS
    ).rows
    assert summary["items"] == 28 * 12 + 13
    examples = write_csv(tmp_path / "e.csv", [(x, "comet") for x in world.texts("comet", 5)])
    described = [("T4", "a violin or a fiddle"), ("glacier", "")]
    labels = write_csv(tmp_path / "labels.csv", described, ("Label", "Description"))
    items = write_csv(tmp_path / "i.csv", [[f"Show me a {x}"] for x in world.NEW], ["Question"])
    options = "--examples", examples, "--labels", labels, "--model", tmp_path / "m", *COLUMNS
    for mode in ("--no-exclusive", "--exclusive"):
        rows = cli("tag", items, *options, mode).rows
        assert [[tag["label"] for tag in row["tags"]] for row in rows[:3]] == [
            ["comet"],
            ["T4"],
            ["glacier"],
        ]
        assert (rows[0]["model"] == summary["model"]) == (mode == "--no-exclusive")

    write_csv(labels, [*described, ("t4", "a harp")], ("Label", "Description"))
    assert cli("tag", items, *options).refused("line 4", "another description")
    assert cli("tag", items).refused("--examples")
    blank = write_csv(tmp_path / "blank.csv", [], ["Question"])
    calibrated = cli("calibrate", blank, "--model", "builtin", "--out", tmp_path / "few", *COLUMNS)
    assert calibrated.refused("no text")
    assert not (tmp_path / "few").exists()


def test_classes_of_ten_items_can_be_scored_on_a_stream(cli, tmp_path):
    rows = [(text, subject) for subject in world.NEW for text in world.texts(subject, 10)]
    options = "--model", "builtin", "--seed", 0, "--json", *COLUMNS
    (found,) = cli("evaluate", write_csv(tmp_path / "small.csv", rows), *options).rows
    assert (found["tables"][0]["labels"], found["tables"][0]["shots"]) == ([4], 5)
    assert means(found["tables"][0])["sin"]["map"] > 0.9


@pytest.mark.parametrize("count", [2, 3])
def test_gfsl_scores_a_file_of_very_few_classes(cli, tmp_path, count):
    rows = [row.values() for row in world.text_rows(world.NEW[:count])]
    options = "--protocol", "gfsl", "--seed", 0, "--json", *COLUMNS
    (found,) = cli("evaluate", write_csv(tmp_path / "few.csv", rows), *options).rows
    assert found["tables"][0]["labels"] == [count]
    assert means(found["tables"][0])["sin"]["accuracy"] == 1

"""The `evaluate` command, on a user's files and with small trainings."""

import base64
import json
import re
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import pytest

from sin.data.labelled import read_dataset
from sin.datasets.catalogue import BENCHMARKS, Benchmark
from sin.evaluation import run, task_set
from sin.models.paper.training import Schedule
from tests import command, world

PLAIN = ["always-yes", "name-only", "centroid", "name-centroid", "logistic", "script"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def cli(home, monkeypatch, hasty):
    quick = partial(
        run.Evaluator, recipe=replace(world.QUICK, meta_steps=30), schedule=Schedule(1, 8)
    )
    monkeypatch.setattr(run, "Evaluator", quick)
    monkeypatch.setattr(task_set, "_TUNING_LESSONS", 10)
    monkeypatch.setattr(task_set, "TEST_EPISODES", 20)
    return partial(command.cli, "evaluate", SIN_HOME=home)


@pytest.fixture(scope="module")
def features(home):
    data = world.benchmark(2000).train
    rows = (
        {"features": content, "labels": [x for x, y in zip(data.labels, truth, strict=True) if y]}
        for content, truth in zip(data.contents, data.truth, strict=True)
    )
    return world.write_jsonl(home / "features.jsonl", rows)


@pytest.fixture(scope="module")
def texts(home):
    subjects = {
        "bread": "sourdough starter",
        "flights": "cancelled flight",
        "printer": "jammed printer",
        "password": "forgotten password",
    }
    rows = [
        {"text": f"<img src=x> Question {n} about a {subject}", "labels": [f"<script>{label}"]}
        for label, subject in subjects.items()
        for n in range(30)
    ]
    rows += [{"text": f"<img src=x> {text}", "labels": []} for text in subjects.values()] * 5
    return world.write_jsonl(home / "texts.jsonl", rows)


def test_twenty_answers_are_a_protocol_and_leave_the_name_alone_as_it_was(cli, texts):
    options = texts, "--model", "builtin", "--seed", 0, "--json"
    before, after = (
        cli(*options, "--protocol", x).rows[0]["tables"][0]["methods"]
        for x in ("taught", "answers")
    )
    assert list(after) == ["sin", *PLAIN]
    assert after["name-only"]["map"] == before["name-only"]["map"]
    assert after["sin"]["mean_score"] != before["sin"]["mean_score"]
    assert after["sin"]["micro_f1"]["mean"] > 0.8
    assert cli(*options, "--protocol", "answers", "--studies").refused("--protocol taught")


def test_a_file_is_scored_over_its_splits_and_its_models_are_kept(cli, features):
    first = cli(features, "--seed", 0, "--seed", 1, "--json")
    (results,) = first.rows
    (table,) = results["tables"]
    assert list(table["methods"]) == ["sin", *PLAIN]
    assert (results["seeds"], table["labels"], len(results["models"])) == ([0, 1], [6, 6], 2)
    sin, yes = table["methods"]["sin"], table["methods"]["always-yes"]
    assert sin["map"]["mean"] == pytest.approx(sum(sin["map"]["values"]) / 2)
    assert sin["map"]["mean"] > 0.8 > 0.2 > yes["map"]["mean"]
    assert (yes["recall"]["mean"], yes["tags_per_item"]["mean"]) == (1, 6)
    assert "mean_score" in sin
    assert "mean_score" not in table["methods"]["centroid"]

    again = cli(features, "--seed", 0, "--seed", 1, "--json")
    assert again.rows == first.rows
    assert "Meta-training" not in again.err


def test_reviewed_adds_the_rate_only_baseline_and_the_studies_keep_one_label_set(cli, features):
    (results,) = cli(features, "--seed", 0, "--protocol", "reviewed", "--studies", "--json").rows
    assert "rate-only" in results["tables"][0]["methods"]
    assert [table["shots"] for table in results["curve"]] == [1, 5, 20]
    assert len({tuple(table["labels"]) for table in results["curve"]}) == 1
    before, wrong = (x["methods"]["centroid"] for x in (results["tables"][0], results["mistaught"]))
    assert wrong["map"]["mean"] < before["map"]["mean"]
    assert results["corrected"]["methods"]["centroid"] == before


def test_episodes_with_word_vectors_stand_beside_the_published_figures(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "delicious", lambda store: world.benchmark(2500))
    vectors = tmp_path / "glove.txt"
    vectors.write_text(
        "".join(f"{x} {len(x)} {n} 1\n" for n, x in enumerate(world.PAST + world.NEW))
    )
    options = "--protocol episodes --method sin-paper --seed 0 --shots 1".split()  # noqa: SIM905
    page = tmp_path / "page.html"
    result = cli("delicious", *options, "--label-vectors", vectors, "--report", page)
    assert re.findall(r"\d+-way \d+-shot", result.out) == ["5-way 1-shot"]  # 10 ways do not fit
    assert re.search(r"sin-paper +\d+\.\d\d +\d+\.\d\d +46\.17 +75\.38", result.out)
    assert re.search(r"leo +42\.52 +72\.39", result.out)
    assert "Meta-training" not in result.err
    assert "46.17" in page.read_text()


def test_a_model_is_scored_on_the_split_stored_in_it(cli, features, home):
    (trained,) = cli(features, "--seed", 1, "--json").rows
    folders = (home / "evaluate").iterdir()
    (folder, *_) = (
        x for x in folders if json.loads((x / "config.json").read_text())["split"]["seed"] == 1
    )
    assert cli(features, "--model", folder, "--json").rows == [trained]


def test_validation_scores_the_labels_for_tuning(cli, features):
    options = "--method", "centroid", "--seed", 0, "--validation", "--json"
    (results,) = cli(features, *options).rows
    assert (results["scored"], results["tables"][0]["labels"]) == ("validation", [5])


def test_the_report_is_one_inert_file_with_plots_and_mistakes(cli, texts, tmp_path):
    result = cli(
        texts,
        "--model",
        "builtin",
        "--seed",
        0,
        "--seed",
        1,
        "--report",
        tmp_path / "new" / "report.html",
    )
    assert "mean of seeds 0, 1," in result.out
    page = (tmp_path / "new" / "report.html").read_text()
    titles = "mAP against shots", "Precision against recall", "Calibration", "Worst labels of sin"
    assert all(title in page for title in titles)
    assert "&lt;script&gt;" in page
    assert "&lt;img src=x&gt;" in page
    assert "<script" not in page
    assert "href=" not in page
    sources = re.findall(r'src="([^"]*)"', page)
    assert len(sources) == 4
    for source in sources:
        kind, payload = source.split(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(base64.b64decode(payload)).tag.endswith("svg")


def test_twenty_items_a_label_are_enough(cli, tmp_path):
    rows = [{"text": f"{x} {n}", "labels": [x]} for x in ("bread", "flight") for n in range(20)]
    file = world.write_jsonl(tmp_path / "small.jsonl", rows)
    (results,) = cli(file, "--model", "builtin", "--seed", 0, "--json").rows
    assert results["tables"][0]["methods"]["sin"]["map"]["mean"] == 1


def test_the_built_in_model_is_flagged_on_data_that_it_was_trained_on(cli, texts, monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "cooking", lambda store: Benchmark.of(read_dataset(texts)))
    assert "trained on cooking" in cli("cooking", "--model", "builtin", "--seed", 0).out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--protocol exam", ["unknown protocol", "taught"]),
        ("--protocol gfsl", ["one label an item", "taught"]),
        ("--method svm", ["unknown method", "protonet"]),
        ("--method rate-only", ["--protocol reviewed"]),
        ("--shots 0", ["--shots"]),
        ("--shots 120", ["120 items to teach with", "lower --shots"]),
        ("--seed -1", ["--seed"]),
        ("--ways 5", ["--protocol episodes"]),
        ("--protocol episodes --ways 20", ["needs 20", "--ways"]),
        ("--protocol episodes --shots 1 --shots 120", ["120 items to teach with"]),
        ("--protocol episodes --studies", ["needs a stream"]),
        ("--label-vectors glove.txt", ["--method sin-paper"]),
        ("--label-vectors absent --method am3", ["cannot read absent"]),
        ("--report .", ["overwrite"]),
        ("--model builtin", ["reads text"]),
    ],
)
def test_a_mistake_is_refused_before_any_training(cli, features, options, words):
    result = cli(features, *options.split())
    assert result.refused(*words)
    assert "Classifier" not in result.err


def test_data_that_cannot_be_scored_says_what_to_do(cli, texts, features, feature_folder, tmp_path):
    assert cli("absent.jsonl").refused("neither a file nor a benchmark", "mirflickr")
    assert cli(texts, "--method", "am3").refused("12 past labels")
    assert cli(texts, "--report", texts).refused("overwrite")
    assert cli(texts, "--model", "builtin", "--method", "am3").refused("leave out --model")
    rows = ({"features": content, "labels": labels} for content, labels in world.training_rows(99))
    known = world.write_jsonl(tmp_path / "known.jsonl", rows)
    assert cli(known, "--model", feature_folder).refused("0 labels that are new")
    for rows in ([], [{"text": "a"}], [{"text": " ", "labels": ["a", "b"]}]):
        empty = world.write_jsonl(tmp_path / "empty.jsonl", rows)
        assert cli(empty).refused()
        assert cli(empty, "--model", "builtin").refused()

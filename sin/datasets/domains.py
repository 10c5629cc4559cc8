"""Public sets of labelled texts from many domains. They come with no test part of their own."""

import csv
import json
from collections.abc import Callable, Iterator
from functools import partial

from sin.data.files import read_json_lines
from sin.datasets.downloads import DataStore

_Rows = Iterator[tuple[str, list[str]]]
# The data file numbers them in this order, from 1.
_EMOTIONS = ("anger", "anticipation", "disgust", "fear", "joy", "sadness", "surprise", "trust")
_OUT_OF_SCOPE = "NO_NODES_DETECTED"


def _csv_rows(store: DataStore, name: str) -> Iterator[dict[str, str]]:
    with store.find(name).open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file)


def _tsv_rows(store: DataStore, name: str) -> list[list[str]]:
    return [line.split("\t") for line in store.find(name).read_text("utf-8").strip().split("\n")]


def _robotics(store: DataStore) -> _Rows:
    return (
        (row["title"], row["tags"].split()) for row in _csv_rows(store, "robotics/robotics.csv")
    )


def _travel(store: DataStore) -> _Rows:
    return ((row["title"], row["tags"].split(",")) for row in _csv_rows(store, "travel/travel.csv"))


def _disasters(store: DataStore) -> _Rows:
    for part in ("test", "validation"):
        for row in _csv_rows(store, f"disasters/disaster_response_{part}.csv"):
            columns = list(row)
            labels = columns[columns.index("request") : columns.index("direct_report") + 1]
            yield row["message"], [label for label in labels if row[label] == "1"]


def _emotions(store: DataStore) -> _Rows:
    for text, numbers in _tsv_rows(store, "emotions/en-annotated.tsv"):
        yield text, [_EMOTIONS[int(number) - 1] for number in numbers.split(",")]


def _hint3(bot: str, store: DataStore) -> _Rows:
    for part in ("train", "test"):
        for row in _csv_rows(store, f"hint3/{bot}_{part}.csv"):
            yield row["sentence"], [] if row["label"] == _OUT_OF_SCOPE else [row["label"]]


def _corefx(store: DataStore) -> _Rows:
    _, *rows = _tsv_rows(store, "corefx/corefx-issues-train.tsv")
    return ((title, [area]) for _, area, title, *_ in rows)


def _threats(store: DataStore) -> _Rows:
    rows = json.loads(store.find("threats/single_label.json").read_bytes())
    return ((row["text"], [row["label"]]) for row in rows)


def _films(store: DataStore) -> _Rows:
    rows = json.loads(store.find("films/movies-2010s.json").read_bytes())
    return ((row["extract"], row["genres"]) for row in rows if row.get("extract"))


def _tweets(language: str, store: DataStore) -> _Rows:
    rows = read_json_lines(store.find(f"tweets/{language}_1000.jsonl"))
    return ((row["text"], row["topics"]) for _, row in rows)


def _clothing(store: DataStore) -> _Rows:
    for part in ("Train", "Test"):
        for row in json.loads(store.find(f"clothing/{part}.json").read_bytes()):
            yield row["raw_words"], [each["category"] for each in row["quadruples"]]


DOMAINS: dict[str, Callable[[DataStore], _Rows]] = {
    "robotics": _robotics,
    "travel": _travel,
    "disasters": _disasters,
    "emotions": _emotions,
    "hint3": partial(_hint3, "powerplay11"),
    "hint3-curekart": partial(_hint3, "curekart"),
    "hint3-sofmattress": partial(_hint3, "sofmattress"),
    "corefx": _corefx,
    "threats": _threats,
    "films": _films,
    "tweets": partial(_tweets, "en"),
    **{f"tweets-{language}": partial(_tweets, language) for language in ("es", "gr", "ja")},
    "clothing": _clothing,
}

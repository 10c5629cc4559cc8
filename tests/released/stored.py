"""Read what each release wrote into the folder named for its commit. `pin.py` makes one.

Users keep such files and records. Never write one again: a change that fails on it needs a
migration. Tests that data opens whole are kept apart from tests that it gives the same scores,
since a better learner may change the second and never the first. The built-in learner does: its
folders keep their background, get the packaged weights, and must still tag sensibly.
"""

import json
import shutil
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest
from safetensors.torch import load_file

from sin import Sparse
from sin.formats import NEWEST_FORMAT
from sin.models.builtin.model import KIND


class Record(NamedTuple):
    topic: str  # without its prefix
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


@dataclass(frozen=True)
class Release:
    folder: Path

    def __str__(self):
        return self.folder.name

    def read(self, name):
        parse = tomllib.loads if name.endswith(".toml") else json.loads
        return parse((self.folder / name).read_text("utf-8"))

    @property
    def models(self):
        """The names of its model folders."""
        return sorted(x.name for x in (self.folder / "models").iterdir())

    @property
    def streams(self):
        """The names of its recorded clusters."""
        return sorted(x.parent.name for x in self.folder.glob("*/topics.jsonl"))

    def model(self, name, scratch):
        """Return a source to load: a built-in model's name, or a copy of a folder in `scratch`."""
        name = name.removesuffix(" exclusive")
        if name.startswith("builtin"):
            return name
        copy = shutil.copytree(self.folder / "models" / name, scratch / name, dirs_exist_ok=True)
        config = json.loads((copy / "config.json").read_text())
        if config["encoder"] == "encoder":  # a config names a local encoder by its absolute path
            config["encoder"] = str(self.folder / "encoder")
            (copy / "config.json").write_text(json.dumps(config))
        return copy

    def examples(self, stream):
        """Return the contents that people have given verdicts on, which no release applied."""
        lines = (self.folder / stream / "export.jsonl").read_bytes().splitlines()
        return [content(x["item"]) for x in map(json.loads, lines) if "item" in x]

    def records(self, stream, topic=None):
        """Return a recorded cluster's records, of one topic or of all."""
        lines = (self.folder / stream / "topics.jsonl").read_bytes().splitlines()
        return [
            Record(name, partition, offset, key and key.encode(), value and value.encode())
            for name, partition, offset, key, value in map(json.loads, lines)
            if topic in (None, name)
        ]


RELEASES = FIRST, SECOND = [Release(Path(__file__).with_name(x)) for x in ("d556c25", "5872853")]
STREAMS = [(release, stream) for release in RELEASES for stream in release.streams]


def content(message):
    """Return an item's content as the library takes it."""
    features = message.get("features")
    return Sparse(**features) if isinstance(features, dict) else features or message["text"]


def assert_holds(today, released):
    """Compare two JSON values. Objects may have gained fields, and numbers agree within 1e-4."""
    if isinstance(released, dict):
        assert today.keys() >= released.keys()
        for name, value in released.items():
            assert_holds(today[name], value)
    elif isinstance(released, list):
        assert len(today) == len(released), (today, released)
        for pair in zip(today, released, strict=True):
            assert_holds(*pair)
    else:
        wanted = pytest.approx(released, abs=1e-4) if isinstance(released, float) else released
        assert today == wanted, (today, released)


def assert_same_scores(tagger, items, released):
    """Compare a tagger's fingerprint, scores and tags with those that a release recorded."""
    results = tagger.tag(items, scores=True)
    if tagger.model.config.method == KIND:
        assert tagger.model.former_fingerprints == (released["fingerprint"],)
        assert [x.scores.keys() for x in results] == [x.keys() for x in released["scores"]]
        return assert_alike_tags([dict(x.tags) for x in results], released["tags"])
    assert [x.scores for x in results] == [pytest.approx(x, abs=1e-4) for x in released["scores"]]
    assert [sorted(tag.label for tag in x.tags) for x in results] == released["tags"]
    assert tagger.model.fingerprint == released["fingerprint"]


def assert_alike_tags(today, released):
    """Check that a migrated model gives five items in six the labels that it gave them before."""
    pairs = [(set(now), set(then)) for now, then in zip(today, released, strict=True)]
    assert 6 * sum(now != then for now, then in pairs) <= len(pairs), pairs


def assert_same_model(saved, released):
    """Compare two model folders: their settings and every tensor, the background included.

    Of a migrated model's tensors, only the background is the user's own.
    """
    now, then = (json.loads((x / "config.json").read_bytes()) for x in (saved, released))
    is_migrated = then["method"] == KIND
    if is_migrated:
        then |= {"format": NEWEST_FORMAT, "trained_on": None}
    assert_holds(now, {name: value for name, value in then.items() if value is not None})
    now, then = (load_file(x / "weights.safetensors") for x in (saved, released))
    if is_migrated:
        now, then = ({x: y[x] for x in y if x.startswith("background")} for y in (now, then))
    assert then and now.keys() == then.keys()
    assert [name for name in then if not now[name].equal(then[name])] == []

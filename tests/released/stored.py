"""What each release wrote, in a folder named for its commit. `pin.py` makes one.

Users keep such files and records. Never write one again: a change that fails on it needs a
migration.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sin import Sparse, Tagger

# The recorded clusters, each with the models that served it in turn. It has the first one's name.
STREAMS = {
    "text": ("text", "text exclusive", "mgimn"),
    "features": ("features", "features exclusive"),
}


class Record(NamedTuple):
    topic: str  # without its prefix
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


NUMBERS = {"d556c25": 1}  # under which each release's built-in models live on


@dataclass(frozen=True)
class Release:
    folder: Path

    def __str__(self):
        return self.folder.name

    def read(self, name):
        return json.loads((self.folder / name).read_bytes())

    def model(self, name, scratch):
        """What to load. A config names an encoder's folder by its absolute path."""
        name = name.removesuffix(" exclusive")
        if name.startswith("builtin"):
            return f"{name}-{NUMBERS[self.folder.name]}"
        copy = shutil.copytree(self.folder / "models" / name, scratch / name, dirs_exist_ok=True)
        config = json.loads((copy / "config.json").read_text())
        if (encoder := self.folder / config["encoder"]).is_dir():
            (copy / "config.json").write_text(json.dumps(config | {"encoder": str(encoder)}))
        return copy

    def records(self, stream, topic=None):
        lines = (self.folder / stream / "topics.jsonl").read_bytes().splitlines()
        return [
            Record(name, partition, offset, key and key.encode(), value and value.encode())
            for name, partition, offset, key, value in map(json.loads, lines)
            if topic in (None, name)
        ]


RELEASES = [Release(x.parent) for x in sorted(Path(__file__).parent.glob("*/surface.json"))]


def content(message):
    """Of an item, as the library takes it."""
    features = message.get("features")
    return Sparse(**features) if isinstance(features, dict) else features or message["text"]


def outcome(source, exclusive, lessons, items):
    """A model's fingerprint, and its scores and tags once it has been taught."""
    tagger = Tagger.load(source, device="cpu", exclusive=exclusive)
    for label, (examples, negatives) in lessons.items():
        tagger.teach(label, map(content, examples), map(content, negatives))
    results = tagger.tag(map(content, items), scores=True)
    return {
        "fingerprint": tagger.model.fingerprint,
        "scores": [{x: round(score, 6) for x, score in each.scores.items()} for each in results],
        "tags": [sorted(label for label, _ in each.tags) for each in results],
    }

"""What a seed sends: waves of items, annotations, label commands and bad messages."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, pairwise
from typing import Any

from benchmarks.rig.toy import WIDTH, features, pattern

GOOD_ITEM, ORPHAN = "item-", "never-sent"  # how their ids begin
VANDAL = "vandal"  # the source of all that is taken back
_SECRETS = 8  # items that are to be forgotten
_EPOCH = 1_700_000_000_000
_EXAMPLES_A_LABEL = 11
_TOO_WIDE = {"indices": [WIDTH], "values": [1]}
_BAD_ITEMS: list[dict[str, Any]] = [{"id": "bad", "features": _TOO_WIDE}, {"id": "empty"}]
# The start of a registry's format, nothing at all, and nesting beyond the limit.
_ODD = [b"\x00\x80\x00\x00\x01x", b"", b'{"a":' * 250 + b"1" + b"}" * 250]
_GROUP = 8  # labels
_THINGS = (  # noqa: SIM905
    "apple bridge candle desert engine forest guitar harbour island jacket kettle ladder "
    "magnet needle orchard pillow quarry river saddle tunnel umbrella valley window yacht"
).split()
_PLACES = "door", "gate", "stairs", "station", "bank", "school", "market", "corner"
_TEMPLATES = ("Where is my {}?", "That {} is too old", "We need another {}", "The {} looks fine")


@dataclass
class Wave:
    """One burst of input.

    `before` and `after` are the annotations that go ahead of the items, and behind them.
    """

    items: list[bytes]
    good_items: int
    before: list[bytes]
    after: list[bytes]
    commands: list[dict[str, Any]] = field(default_factory=list)


class Workload:
    """All waves of one seed.

    Only the wave `varied` has enough different texts for a cluster to calibrate itself. It also
    brings the `secrets`, which are annotated once and never again.
    """

    def __init__(
        self,
        seed: int,
        items: int,
        labels: int,
        waves: int,
        text: bool = False,
        varied: int | None = None,
    ) -> None:
        self._text, self._varied = text, varied
        self.secrets: list[str] = []
        self._rng = random.Random(f"workload {seed}")
        self._labels = [f"label-{n}" for n in range(labels)]
        self._new_names: dict[str, str] = {}
        self._untouched = self._rng.sample(self._labels, labels)  # by any command
        self.audited = self._untouched.pop()
        self.subjects: dict[str, str] = {}  # by item id
        self._annotated: list[tuple[str, str]] = []
        self._said = 0
        self._last_with_orphans = waves // 3  # the run cannot end until their window has passed
        size, examples = -(-items // waves), labels * _EXAMPLES_A_LABEL // waves
        self.waves = [self._wave(n, size, examples) for n in range(waves)]

    def route(self, topics: Sequence[str]) -> None:
        """Route the group's labels to these topics in turn, before any of them has an example."""
        for command, topic in zip(self.waves[0].commands, cycle(topics)):
            command["topic"] = topic

    def probes(self) -> list[dict[str, Any]]:
        """Make a typical item of each label, and a less clear one between it and the next."""
        if self._text:
            things = [*_THINGS, *map(" or ".join, pairwise(_THINGS))]
            return [{"text": f"Who saw the {thing}?"} for thing in things]
        pure = [pattern(label) for label in self._labels]
        patterns = pure + [sorted({*x, *y}) for x, y in pairwise(pure)]
        return [{"features": {"indices": x, "values": [1.2] * len(x)}} for x in patterns]

    def vandalism(self, until_wave: int) -> tuple[list[bytes], list[dict[str, Any]]]:
        """Make a bad round: wrong yeses, flipped examples, a threshold and a merge."""
        victim, merged, into = self._rng.sample(self._untouched, 3)
        sent = [x for x in self._annotated if int(x[0].split("-")[1]) <= until_wave]
        said = [
            {"item_id": x, "labels": [victim, "junk"], "not_labels": [subject]}
            for x, subject in self._rng.sample([x for x in sent if x[1] != victim], 18)
        ]
        annotations = [encoded(x | {"source": VANDAL, "ts": self._time()}) for x in said]
        commands = {"label": victim, "threshold": 0.01}, {"label": merged, "into": into}
        return annotations, [x | {"source": VANDAL} for x in commands]

    def _wave(self, number: int, size: int, examples: int) -> Wave:
        rng = self._rng
        subjects = {f"{GOOD_ITEM}{number}-{n}": rng.choice(self._labels) for n in range(size)}
        items = [{"id": x, **self._content(label)} for x, label in subjects.items()]
        self.subjects |= subjects
        said = [
            self._first_annotation(*pair) for pair in rng.sample(list(subjects.items()), examples)
        ]
        said += [self._inline(f"inline-{number}-{n}") for n in range(examples // 10)]
        said += [self._correction() for _ in range(examples // 3)]
        said += [self._review()]
        if number == self._varied:
            for item in items:
                item["text"] += f", by the {rng.choice(_PLACES)}"
            unused = sorted(subjects.keys() - dict(self._annotated).keys())
            self.secrets = rng.sample(unused, _SECRETS)
            said += [{"item_id": x, "labels": [subjects[x]]} for x in self.secrets]
        said += [{"item_id": "too-wide", "labels": ["x"], "item": {"features": _TOO_WIDE}}, {}]
        if number <= self._last_with_orphans:
            said += [{"item_id": f"{ORPHAN}-{number}-{n}", "labels": ["x"]} for n in range(3)]
        annotations = [encoded(each | {"ts": self._time()}) for each in said] + [
            b"\xff junk",
            *_ODD,
        ]
        rng.shuffle(annotations)
        half = len(annotations) // 2
        commands = [self._command(number)] if number else self._grouping()
        return Wave(
            list(self._messages(items)), size, annotations[:half], annotations[half:], commands
        )

    def _messages(self, items: list[dict[str, Any]]) -> Iterator[bytes]:
        rng, singles = self._rng, len(items) // 100
        yield from map(encoded, items[:singles])
        yield from (b"junk", b'[{"id": "cut-short"', *_ODD, *map(encoded, _BAD_ITEMS))
        start = singles
        while array := items[start : start + rng.randint(20, 600)]:
            start += len(array)
            if rng.random() < 0.2:
                bad = rng.choice(_BAD_ITEMS)
                array.insert(rng.randrange(len(array)), bad)
            yield encoded(array)

    def _first_annotation(self, item_id: str, subject: str) -> dict[str, Any]:
        self._annotated.append((item_id, subject))
        other = self._rng.choice(self._labels)
        said = {"item_id": item_id, "labels": [self._name(subject)]}
        if other != subject and self._rng.random() < 0.3:
            said["not_labels"] = [self._name(other)]
        return said

    def _inline(self, item_id: str) -> dict[str, Any]:
        subject = self._rng.choice(self._labels)
        return self._first_annotation(item_id, subject) | {"item": self._content(subject)}

    def _content(self, subject: str) -> dict[str, Any]:
        if not self._text:
            return {"features": features(subject, self._rng)}
        said = self._rng.choice(_TEMPLATES).format(_THINGS[self._labels.index(subject)])
        return {"text": f"{said} Order {self._rng.randrange(1000)}"}

    def _grouping(self) -> list[dict[str, Any]]:
        return [{"label": self._untouched.pop(), "group": "rivals"} for _ in range(_GROUP)]

    def _correction(self) -> dict[str, Any]:
        """Annotate again an item of any wave so far, which may have left the join window."""
        item_id, subject = self._rng.choice(self._annotated)
        label, other = self._name(subject), self._name(self._rng.choice(self._labels))
        choices: list[dict[str, Any]] = [
            {"not_labels": [label]},
            {"retract": [label]},
            {"labels": [label]},
            {"labels": [other], "replace": True},
        ]
        return {"item_id": item_id} | self._rng.choice(choices)

    def _review(self) -> dict[str, Any]:
        item_id, subject = self._rng.choice(self._annotated)
        labels = [self._name(subject)] * self._rng.randrange(2)
        return {"item_id": item_id, "labels": labels, "complete": True}

    def _command(self, number: int) -> dict[str, Any]:
        label = self._untouched.pop()
        if number % 3 == 1:
            self._new_names[label] = f"{label}-renamed"
            return {"label": label, "name": self._new_names[label]}
        if number % 3 == 2:
            return {"label": label, "into": self._untouched.pop()}
        return {"label": label, "retired": True}

    def _name(self, label: str) -> str:
        return self._rng.choice([label, self._new_names.get(label, label)])

    def _time(self) -> int:
        """Make a unique timestamp, only roughly in the order of sending."""
        self._said += 1
        return _EPOCH + (self._said + self._rng.randrange(300)) * 100_000 + self._said


def encoded(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()

"""Was anything lost, and do all workers have the labels that the annotations call for?"""

import base64
import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.checker.fold import Receipt, fold
from benchmarks.checker.inputs import Inputs, Json, Place, parsed, sort_inputs
from benchmarks.checker.offline import tag_offline
from benchmarks.checker.reading import Log, Record, latest, read_topic

COMPACTED = ("evidence", "jobs", "heads", "labels")
_TOPICS = ("items", "annotations", "predictions", "dead-letters", *COMPACTED)
_TOLERANCE = 1e-4

Offline = Callable[[Sequence[Json], Sequence[Json], Mapping[str, Json]], list[Json]]


@dataclass(frozen=True)
class TakenBack:
    """The sources whose annotations were reverted, and the ids that were forgotten."""

    sources: Collection[str] = ()
    ids: Collection[str] = ()

    def voids(self, said: Json) -> bool:
        return said.get("source") in self.sources or said["item_id"] in self.ids

    def traces(self, log: Log) -> list[str]:
        """List the forgotten ids that a key's last value holds, as they are or hashed."""
        held = b"".join(latest(log.records).values())
        forms = {x: (f'"{x}"', hashlib.sha256(x.encode()).hexdigest()[:32]) for x in self.ids}
        return [x for x in forms if any(form.encode() in held for form in forms[x])]


@dataclass
class Verdict:
    """The problems that the checker found, and how much it checked.

    `items` leaves out the probes. `labels_compared` are those that tag some probe with a score
    below 0.99: a saturated score would hide a difference between heads.
    """

    problems: list[str] = field(default_factory=list)
    items: int = 0
    annotations: int = 0
    annotations_taken_back: int = 0
    bad_inputs: int = 0
    repeated_predictions: int = 0
    repeated_dead_letters: int = 0
    routed: int = 0
    labels: int = 0
    labels_live: int = 0
    labels_compared: int = 0
    workers_compared: int = 0
    largest_score_gap: float = 0
    compacted_away: dict[str, int] = field(default_factory=dict)

    def expect_none(self, what: str, found: Collection[object]) -> None:
        """Record a problem if anything was found."""
        if found:
            self.problems.append(f"{len(found)} {what}, such as {min(map(str, found))}")


def check(
    broker: str,
    prefix: str,
    *,
    model: Path,
    width: int | None,
    shots: int,
    sent: Mapping[str, int],
    commands: Sequence[Json],
    probed: Sequence[Sequence[str]],
    taken_back: TakenBack,
) -> Verdict:
    """Read a run's topics and judge them.

    `sent` counts the messages to each topic. `probed` has the ids that each worker tagged.
    """
    logs = {name: read_topic(broker, f"{prefix}.{name}") for name in _TOPICS}
    logs |= {topic: read_topic(broker, topic) for topic in _routes(commands)}
    verdict = judge(logs, width, shots, commands, probed, partial(tag_offline, model), taken_back)
    # The annotations with a key are the product's own: the answers of audits.
    theirs = [record for record in logs["annotations"].records if record.key is None]
    for name, records in (("items", logs["items"].records), ("annotations", theirs)):
        if (found := len(records)) != (due := sent[f"{prefix}.{name}"]):
            verdict.problems.append(f"{name} holds {found} messages, and {due} were sent")
    return verdict


def judge(
    logs: Mapping[str, Log],
    width: int | None,
    shots: int,
    commands: Sequence[Json],
    probed: Sequence[Sequence[str]],
    offline: Offline,
    taken_back: TakenBack = TakenBack(),
) -> Verdict:
    """Compare predictions, routes, dead letters, receipts and scores with what is due."""
    inputs = sort_inputs(logs["items"].records, logs["annotations"].records, width)
    said = len(inputs.annotations)
    inputs.annotations = [x for x in inputs.annotations if not taken_back.voids(x)]
    probes = {x: inputs.items[x] for ids in probed for x in ids}
    due = fold(inputs.annotations, commands, shots)
    verdict = Verdict(
        items=len(inputs.items) - len(probes),
        annotations=said,
        annotations_taken_back=said - len(inputs.annotations),
        bad_inputs=len(inputs.bad),
        labels=len(due),
        labels_live=sum(receipt.state == "live" for receipt in due.values()),
        workers_compared=sum(map(bool, probed)),
        compacted_away={name: logs[name].removed for name in COMPACTED},
    )
    predictions = [parsed(record.value) for record in logs["predictions"].records]
    _check_predictions(verdict, inputs, predictions)
    for topic, labels in _routes(commands).items():
        _check_route(verdict, inputs, predictions, labels, logs[topic].records)
    _check_dead_letters(verdict, inputs, [parsed(x.value) for x in logs["dead-letters"].records])
    _check_receipts(verdict, due, list(map(json.loads, latest(logs["labels"].records).values())))
    answers = [prediction for prediction in predictions if prediction["id"] in probes]
    # `tag` would also learn labels that have too few examples to be live, and let them compete.
    retirements = [{"label": x, "retired": True} for x in due if due[x].state == "collecting"]
    _check_scores(
        verdict, due, answers, offline(inputs.annotations, [*commands, *retirements], probes)
    )
    _check_model(verdict, logs["heads"], answers)
    for name in COMPACTED:
        verdict.expect_none(f"forgotten ids in {name}", taken_back.traces(logs[name]))
    verdict.expect_none("workers without a probe", [n for n, x in enumerate(probed) if not x])
    verdict.expect_none("topics never compacted", [x for x in COMPACTED if not logs[x].removed])
    return verdict


def _check_predictions(verdict: Verdict, inputs: Inputs, predictions: list[Json]) -> None:
    ids = {prediction["id"] for prediction in predictions}
    verdict.repeated_predictions = len(predictions) - len(ids)
    verdict.expect_none("items without a prediction", inputs.items.keys() - ids)
    verdict.expect_none("predictions without an item", ids - inputs.items.keys())


def _routes(commands: Sequence[Json]) -> dict[str, set[str]]:
    """Return each route's labels. They were routed before they could tag, and are not renamed."""
    topics = {x["topic"] for x in commands if "topic" in x}
    return {topic: {x["label"] for x in commands if x.get("topic") == topic} for topic in topics}


def _check_route(
    verdict: Verdict,
    inputs: Inputs,
    predictions: list[Json],
    labels: set[str],
    records: list[Record],
) -> None:
    found = [((record.key or b"").decode(), parsed(record.value)) for record in records]
    due = {x["id"] for x in predictions if labels & _scores(x).keys()}
    verdict.routed += len(due)
    verdict.expect_none("tagged items missing from their route", due - dict(found).keys())
    strays = [key for key, x in found if not labels & _scores(x).keys()]
    verdict.expect_none("routed items without the route's label", strays)
    altered = [key for key, x in found if (key, inputs.items.get(key)) != (x["id"], _content(x))]
    verdict.expect_none("routed items with another key or content", altered)


def _check_dead_letters(verdict: Verdict, inputs: Inputs, letters: list[Json]) -> None:
    found = {
        Place(x["topic"], x["partition"], x["offset"], x.get("index")): x["payload_b64"]
        for x in letters
    }
    verdict.repeated_dead_letters = len(letters) - len(found)
    verdict.expect_none("bad inputs without a dead letter", inputs.bad.keys() - found.keys())
    verdict.expect_none("good inputs with a dead letter", found.keys() - inputs.bad.keys())
    both = found.keys() & inputs.bad.keys()
    altered = [x for x in both if parsed(base64.b64decode(found[x])) != inputs.bad[x]]
    verdict.expect_none("dead letters with another payload", altered)


def _check_receipts(verdict: Verdict, due: Mapping[str, Receipt], receipts: list[Json]) -> None:
    found = {
        x["label"]: Receipt(x["state"], x["positives"], x["negatives"])
        for x in receipts
        if not x.get("past")
    }
    wrong = [
        f"{label}: {found.get(label)} instead of {due.get(label)}"
        for label in found.keys() | due.keys()
        if found.get(label) != due.get(label)
    ]
    verdict.expect_none("wrong receipts", wrong)


def _check_scores(
    verdict: Verdict, due: Mapping[str, Receipt], answers: list[Json], offline: list[Json]
) -> None:
    expected = {x["id"]: _scores(x) for x in offline}
    fired = {label for scores in expected.values() for label in scores if scores[label] < 0.99}
    verdict.labels_compared = len(fired & due.keys())
    wrong = []
    for answer in answers:
        found, wanted = _scores(answer), expected[answer["id"]]
        for label in found.keys() | wanted.keys():
            gap = abs(found.get(label, 0) - wanted.get(label, 0))
            verdict.largest_score_gap = max(verdict.largest_score_gap, round(gap, 6))
            if gap > _TOLERANCE:
                wrong += [f"{label} on {answer['id']}: {found.get(label)}, not {wanted.get(label)}"]
    verdict.expect_none("scores unlike those of `tag`", wrong)


def _check_model(verdict: Verdict, heads: Log, answers: list[Json]) -> None:
    manifests = [x.value for x in heads.records if (x.key or b"").startswith(b"calibration/")]
    for last in list(filter(None, manifests))[-1:]:
        others = {x["model"] for x in answers} - {json.loads(last)["model"]}
        verdict.expect_none("models that tag in place of the last calibration", others)


def _content(routed: Json) -> Json:
    return {name: routed[name] for name in ("text", "features") if name in routed}


def _scores(prediction: Json) -> dict[str, float]:
    return {tag["label"]: tag["score"] for tag in prediction["tags"]}

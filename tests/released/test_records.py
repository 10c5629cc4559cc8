"""What a released worker left in its topics decodes whole, and means what it meant."""

import json

import pytest
from pydantic import ValidationError

from sin.models.loading import load_model
from sin.progress import untracked
from streamer.actions.offline import learn
from streamer.core.adapter import adapt, read_label
from streamer.core.collector import Collector
from streamer.core.heads import HeadStore
from streamer.core.joiner import Joiner
from streamer.ledger.ledger import Ledger
from tests.released.comparison import assert_holds
from tests.released.stored import RELEASES, STREAMS, content
from topics.messages import DeadLetter, Prediction, Receipt
from topics.plain import decode_packed
from topics.records import (
    FORMAT,
    Definition,
    Forgetting,
    HeadRecord,
    Job,
    JoinBatch,
    NewerFormat,
    Policy,
    Statement,
    decode_command,
    decode_evidence,
)
from topics.tasks import Backfill, Cancellation, Resent, decode_task

# Each topic's decoder, the kinds that it must tell apart, and the key of a record.
INTERNAL = {
    "join": (JoinBatch.decode, {JoinBatch}, lambda x: None),
    "evidence": (decode_evidence, {Statement, Definition, Policy, Forgetting}, lambda x: x.key),
    "jobs": (Job.decode, {Job}, lambda x: x.label_id),
    "heads": (HeadRecord.decode, {HeadRecord}, lambda x: x.key),
    "tasks": (decode_task, {Backfill, Cancellation, Resent}, lambda x: x.key),
}
PUBLIC = {
    "predictions": (Prediction.model_validate_json, {Prediction}, lambda x: x.id),
    "labels": (Receipt.model_validate_json, {Receipt}, lambda x: x.label.casefold()),
    "dead-letters": (DeadLetter.model_validate_json, {DeadLetter}, lambda x: None),
}

pytestmark = [
    pytest.mark.parametrize("stream", STREAMS),
    pytest.mark.parametrize("release", RELEASES, ids=str),
]


def decoded(release, stream, topic):
    decode, _, _ = (INTERNAL | PUBLIC)[topic]
    return [(x, decode(x.value)) for x in release.records(stream, topic) if x.value]


def ledger_of(release, stream):
    ledger = Ledger()
    for record, entry in decoded(release, stream, "evidence"):
        ledger.add(entry, record.offset)
    return ledger


def heads_of(release, stream, model):
    store = HeadStore(model)
    for _, head in decoded(release, stream, "heads"):
        store.add(head)
    return store


@pytest.mark.parametrize("topic", INTERNAL | PUBLIC)
def test_every_record_reads_back_whole_and_keeps_its_key(release, stream, topic):
    _, kinds, key = (INTERNAL | PUBLIC)[topic]
    pairs = decoded(release, stream, topic)
    assert {type(entry) for _, entry in pairs} == kinds
    for record, entry in pairs:
        assert_holds(json.loads(entry.encode()), json.loads(record.value))
        assert key(entry) == (record.key and record.key.decode())


def test_commands_are_picked_out_of_the_evidence(release, stream):
    for record, entry in decoded(release, stream, "evidence"):
        assert decode_command(record.value) == (None if isinstance(entry, Statement) else entry)


@pytest.mark.parametrize("topic", INTERNAL)
def test_a_newer_format_stops_the_reader_whatever_its_shape_and_junk_does_not(
    release, stream, topic
):
    decode, newer = INTERNAL[topic][0], {"v": FORMAT + 1}
    records = [json.loads(record.value) for record, _ in decoded(release, stream, topic)]
    for fields in [*records, {}]:
        with pytest.raises(NewerFormat, match="upgrade"):
            decode(json.dumps(fields | newer).encode())
    with pytest.raises(ValidationError):
        decode(b"hello")


def test_the_join_window_gives_the_statements_that_it_gave(release, stream):
    ledger, windows, keys = Ledger(), {}, set()
    for record, batch in decoded(release, stream, "join"):
        window = windows.get(record.partition) or Joiner(ledger)
        windows[record.partition] = window
        joined = window.add(record.offset, len(record.value), decode_packed(record.value) or batch)
        keys |= {statement.key for statement in joined.statements}
    said = decoded(release, stream, "evidence")
    assert keys == {record.key.decode() for record, x in said if isinstance(x, Statement)}


def test_the_evidence_and_the_heads_give_the_same_receipts_and_only_renamed_labels_new_jobs(
    release, stream, tmp_path
):
    model = load_model(release.model(stream, tmp_path), "cpu")
    ledger, heads = ledger_of(release, stream), heads_of(release, stream, model).records
    jobs = {job.label_id: job for _, job in decoded(release, stream, "jobs")}
    readings = [read_label(ledger, model, label, job.needed) for label, job in jobs.items()]
    changed = [x for x in readings if x.digest != heads[x.stored.id].digest]
    assert all(x.stored.former_names for x in changed) and len(changed) < len(readings)
    heads |= {record.label_id: record for record in adapt(model, changed)}
    outbox = Collector(ledger, model.past_labels, 5, 100, {}, jobs).step(heads, 0)
    now = {x.label: json.loads(x.encode()) for x in outbox.receipts.values()}
    then = {x["label"]: x for x in release.read(f"{stream}/seen.json")["receipts"]}
    assert now.keys() == then.keys()
    assert {job.label_id for job in outbox.jobs} == {x.stored.id for x in changed}
    for label, receipt in then.items():  # a version tells only when the receipt was written
        assert_holds(now[label] | {"version": receipt["version"]}, receipt)


def test_the_stored_heads_and_heads_from_the_evidence_give_the_same_tags(release, stream, tmp_path):
    seen, ledger = release.read(f"{stream}/seen.json"), ledger_of(release, stream)
    for name, then in seen["tags"].items():
        model = load_model(release.model(name, tmp_path), "cpu", exclusive="exclusive" in name)
        stored = heads_of(release, stream, model).served().table
        for table in stored, learn(model, ledger, True, untracked):
            tags = [dict(x.tags) for x in model.tag([*map(content, seen["probes"])], table)]
            assert tags == [pytest.approx(x, abs=1e-4) for x in then], name

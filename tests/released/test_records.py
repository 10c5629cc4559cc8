"""What a released worker left in its topics decodes whole.

`tests/with_broker/test_released_topics.py` checks that it still means what it meant.
"""

import json

import pytest
from pydantic import ValidationError

from tests.released.stored import STREAMS, assert_holds
from topics.heads import decode_heads_entry
from topics.messages import DeadLetter, Prediction, Receipt
from topics.records import FORMAT, Job, JoinBatch, NewerFormat, decode_evidence
from topics.tasks import decode_task

# Each topic's decoder, and the key of a decoded record.
INTERNAL = {
    "join": (JoinBatch.decode, lambda x: None),
    "evidence": (decode_evidence, lambda x: x.key),
    "jobs": (Job.decode, lambda x: x.label_id),
    "heads": (decode_heads_entry, lambda x: x.key),
    "tasks": (decode_task, lambda x: x.key),
}
PUBLIC = {
    "predictions": (Prediction.model_validate_json, lambda x: x.id),
    "labels": (Receipt.model_validate_json, lambda x: x.label.casefold()),
    "dead-letters": (DeadLetter.model_validate_json, lambda x: None),
}
# Fields of the heads of a built-in model of format 4. Its labels are learnt again from `evidence`.
OF_A_REPLACED_LEARNER = "shots", "rejected", "standing", "bar"

pytestmark = pytest.mark.parametrize(("release", "stream"), STREAMS, ids=str)


@pytest.mark.parametrize("topic", INTERNAL | PUBLIC)
def test_every_record_reads_back_whole_and_keeps_its_key(release, stream, topic):
    decode, key = (INTERNAL | PUBLIC)[topic]
    records = [x for x in release.records(stream, topic) if x.value]
    assert records
    for record in records:
        entry = decode(record.value)
        stored = json.loads(record.value)
        for name in OF_A_REPLACED_LEARNER:
            stored.get("head", {}).pop(name, None)
        assert_holds(json.loads(entry.encode()), stored)
        assert key(entry) == (record.key and record.key.decode())


@pytest.mark.parametrize("topic", INTERNAL)
def test_a_newer_format_stops_the_reader_and_junk_does_not(release, stream, topic):
    decode, newer = INTERNAL[topic][0], {"v": FORMAT + 1}
    records = [json.loads(x.value) for x in release.records(stream, topic) if x.value]
    for fields in [*records, {}]:
        with pytest.raises(NewerFormat, match="upgrade"):
            decode(json.dumps(fields | newer).encode())
    with pytest.raises(ValidationError):
        decode(b"hello")

"""Users keep these bytes in their topics. A change that fails here needs a migration."""

import pytest
from pydantic import ValidationError

from topics.records import (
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

FORMAT_1 = {
    JoinBatch: b'{"v":1,"at":9,"items":[{"content":{"text":"a"},"ts":1,"offset":2,"id":"q"}],'
    b'"annotations":[{"payload":"{}","ts":3,"origin":["sin.annotations",0,4]}]}',
    Statement: b'{"item_id":"q","labels":["A"],"not_labels":[],"retract":[],"complete":false,'
    b'"replace":false,"v":1,"ts":3,"offset":4,"snapshot":{"content":{"features":'
    b'{"indices":[1],"values":[0.5]}},"ts":1,"offset":2}}',
    Definition: b'{"v":1,"label":"A","ts":3,"description":"d","shots":2,"threshold":0.5,'
    b'"muted":true,"retired":false,"approved":true,"unset":["shots"],"name":"B","into":"C"}',
    Policy: b'{"v":1,"approval":true,"ts":3}',
    Forgetting: b'{"v":1,"forget":"h","ts":3}',
    Backfill: b'{"v":1,"id":"b","labels":["A"],"started":3,"spans":[{"partition":0,"start":1,'
    b'"next":2,"end":3}],"items":1,"tagged":1,"skipped":0}',
    Cancellation: b'{"v":1,"cancel":"b"}',
    Resent: b'{"v":1,"partition":0,"offsets":[4]}',
    Job: b'{"v":1,"label_id":"a","offset":5,"needed":5,"digest":"d"}',
    HeadRecord: b'{"v":1,"model":"m","label_id":"a","offset":5,"digest":"d","unusable":0,"head":'
    b'{"label":"A","weights":"AACAPw==","bias":-1.0,"mention":0.0,"threshold":0.25}}',
}


@pytest.mark.parametrize("kind", FORMAT_1)
def test_format_1_reads_back_whole(kind):
    assert kind.decode(FORMAT_1[kind]).encode() == FORMAT_1[kind]


@pytest.mark.parametrize("kind", FORMAT_1)
def test_a_newer_format_stops_the_reader_whatever_its_shape(kind):
    for payload in (FORMAT_1[kind].replace(b'"v":1', b'"v":2'), b'{"v":2}'):
        with pytest.raises(NewerFormat, match="upgrade"):
            kind.decode(payload)


def test_the_kinds_of_record_in_one_topic_are_told_apart():
    commands, tasks = [Definition, Policy, Forgetting], [Backfill, Cancellation, Resent]
    for decode, kinds in ((decode_evidence, [Statement, *commands]), (decode_task, tasks)):
        assert [type(decode(FORMAT_1[kind])) for kind in kinds] == kinds
    assert [type(decode_command(FORMAT_1[kind])) for kind in commands] == commands
    assert decode_command(FORMAT_1[Statement]) is None


def test_foreign_bytes_are_not_a_record():
    with pytest.raises(ValidationError):
        Statement.decode(b"hello")

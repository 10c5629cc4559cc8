"""The quick readers and writers, against the models that define the messages."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topics.codec import decode_item
from topics.messages import Content, Prediction, ScoredLabel
from topics.plain import PlainPrediction, PlainTag, decode_items, decode_packed, encode, plain
from topics.records import JoinBatch, JoinItem

NUMBERS = st.integers() | st.floats() | st.sampled_from([0, 1, 2**31, 2**70, 10**400])
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text(st.characters(codec=None), max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)
VALUES = st.lists(NUMBERS, max_size=2)
SPARSE = st.fixed_dictionaries({"indices": VALUES, "values": VALUES})
ITEMS = st.fixed_dictionaries(
    {"id": st.text() | NUMBERS | JSON},
    optional={
        "text": st.text() | JSON,
        "features": VALUES | SPARSE | JSON,
        "meta": JSON,
        "x": JSON,
    },
)


@settings(max_examples=400)
@given(ITEMS)
def test_what_is_read_quickly_is_what_the_model_reads(item):
    payload = json.dumps(item).encode()
    quick = decode_items(payload)
    assert quick is None or quick == [plain(decode_item(payload))]
    assert decode_items(b" [%b, %b]" % (payload, payload)) == (quick and quick * 2)


@pytest.mark.parametrize(
    "payload",
    [
        b'{"id": "a", "text": "\\u00e9 \\ud83c\\udf5e", "colour": [1, {}]}',
        b'{"id": 7, "features": [1, 2.5e3], "text": null, "meta": null}',
        b'{"id": "a", "features": {"indices": [3], "values": [1]}, "meta": {"k": [null, 1e2]}}',
        b'{"id": "first", "id": "last", "text": ""}',
    ],
)
def test_the_usual_forms_are_read_quickly(payload):
    assert decode_items(payload) == [plain(decode_item(payload))]


@pytest.mark.parametrize(
    "fields",
    [
        b'"text": "\xff"',
        b'"text": "\\ud83c"',
        b'"text": "a", "other": "\xff"',
        b'"text": "a", "meta": "%b"' % (b"x" * 70_000),
        b'"text": "a", "meta": %b%b' % (b"[" * 201, b"]" * 201),
        b'"text": "a", "other": %b' % (b"[" * 100_000),
        b'"text": "%b"' % (b"\\u0000" * 100_000),
        b'"features": [1e999]',
        b'"features": [true]',
        b'"features": {"indices": [1.0], "values": [1]}',
        b'"features": {"indices": [1, 2], "values": [1]}',
    ],
    ids=lambda fields: fields[:30],
)
def test_what_the_model_refuses_is_left_to_it(fields):
    assert decode_items(b'{"id": "a", %b}' % fields) is None


def test_the_largest_content_that_is_read_quickly_is_within_the_limit():
    def item(chars, entries):
        features = {
            "indices": [2**31 - 1] * entries,
            "values": [-2.2250738585072014e-308] * entries,
        }
        return json.dumps({"id": "a", "text": "\0" * chars, "features": features}).encode()

    assert decode_items(item(20_000, 8_000)) == [plain(decode_item(item(20_000, 8_000)))]
    assert decode_items(item(20_001, 8_000)) is decode_items(item(20_000, 8_001)) is None


@pytest.mark.parametrize("meta", [None, 0, False, "", {"a": None}, ["é\n"]])
def test_a_prediction_is_written_as_its_model_writes_it(meta):
    (item,) = decode_items(json.dumps({"id": "a", "text": "b", "meta": meta}, indent=1).encode())
    quick = PlainPrediction(item.id, [PlainTag('"é"', 0.25)], "m", item.meta, truncated=True)
    tags = [ScoredLabel(label='"é"', score=0.25)]
    expected = Prediction(id="a", tags=tags, model="m", meta=meta, truncated=True)
    assert (encode(quick), quick.full()) == (expected.encode(), expected)


def test_only_items_in_the_present_format_stay_packed():
    item = JoinItem(id="a", content=Content(text="t"), ts=1, offset=2)
    record = JoinBatch.around("items", [item.encode()] * 2, 9)
    assert record == JoinBatch(at=9, items=[item] * 2).encode()
    assert [each.encode() for each in decode_packed(record).items] == [item.encode()] * 2
    assert decode_packed(record.replace(b'"v":1', b'"v":2')) is None
    assert decode_packed(JoinBatch.around("annotations", [b"{}"], 9)) is None

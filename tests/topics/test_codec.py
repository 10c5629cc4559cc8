import base64
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from topics import limits
from topics.codec import Origin, Refused, dead_letter, decode_annotation, decode_item, split_items
from topics.messages import Prediction

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def encoded(**fields):
    return json.dumps(fields).encode()


@pytest.mark.parametrize(
    ("given_id", "expected"), [("q1", "q1"), (12, "12"), (12.0, "12"), (1.5, "1.5"), (0, "0")]
)
def test_a_numeric_id_means_its_decimal_string(given_id, expected):
    assert decode_item(encoded(id=given_id, text="a")).id == expected
    assert decode_annotation(encoded(item_id=given_id, labels=["x"])).item_id == expected


def test_unknown_fields_and_a_byte_order_mark_are_ignored():
    assert decode_item(b"\xef\xbb\xbf" + encoded(id="a", text="b", colour=1)).text == "b"


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\xff\xfe", "invalid JSON"),
        (b"", "invalid JSON"),
        (b"3", "object"),
        (encoded(text="a"), "id: field required"),
        (encoded(id=True, text="a"), "id: "),
        (encoded(id="", text="a"), "id: "),
        (encoded(id=1e300, text="a"), "id: a number that is not exact"),
        (encoded(id="a", text=None), "needs text or features"),
        (encoded(id="a", text=5), "text: "),
        (encoded(id="a", text="x" * 100_001), "text: string should have at most 100000"),
        (encoded(id="a", text="\0" * 100_000), "the limit is 410000"),
        (encoded(id="a", features=[1, float("nan")]), "features.1: input should be a finite"),
        (encoded(id="a", features=[float("inf")]), "finite"),
        (encoded(id="a", features=["1"]), "features.0: "),
        (encoded(id="a", features={"indices": [1], "values": []}), "1 indices for 0 values"),
        (encoded(id="a", features={"indices": [-1], "values": [1]}), "features.indices.0"),
        (encoded(id="a", text="b", meta="x" * 70_000), "meta: takes 70002 bytes"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_item_names_its_fault(payload, reason):
    with pytest.raises(Refused, match=reason):
        decode_item(payload)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "says nothing"),
        ({"label": "x"}, "says nothing"),
        ({"labels": "x"}, "labels: input should be a valid array"),
        ({"labels": [" "]}, "blank"),
        ({"labels": ["a\x1b[2J"]}, "control character"),
        ({"labels": ["x" * 129]}, "longer than 128"),
        ({"labels": [str(i) for i in range(1001)]}, "the limit is 1000"),
        ({"tags": ["x"], "replace": True}, "replace needs labels"),
        ({"tags": ["x"], "replace": "true"}, "replace needs labels"),
        ({"tags": ["x"], "not_labels": ["y"], "replace": True}, "replace needs labels"),
        ({"labels": ["x"], "ts": "yesterday"}, "ts: expected epoch"),
        ({"labels": ["x"], "ts": -1}, "ts: expected epoch"),
        ({"labels": ["x"], "item": {}}, "item: needs text or features"),
    ],
)
def test_a_bad_annotation_names_its_fault(fields, reason):
    with pytest.raises(Refused, match=reason):
        decode_annotation(encoded(item_id="a", **fields))


@pytest.mark.parametrize(
    "ts",
    [1700000000000, "1700000000000", "2023-11-14T22:13:20Z", "2023-11-14T23:13:20+01:00"],
)
def test_times_are_epoch_milliseconds_or_iso(ts):
    assert decode_annotation(encoded(item_id="a", labels=["x"], ts=ts)).ts == 1700000000000


def test_an_array_splits_into_original_bytes_however_bad_an_element_is():
    elements = [b'{"id": 1 }', b'{"text":"\\ud83d"}', b"NaN", b'"\xff"', b"9" * 5000, b"[[]]"]
    assert split_items(b" [ " + b" ,\n".join(elements) + b"] ") == list(enumerate(elements))
    assert split_items(b"[]") == []


@pytest.mark.parametrize("payload", [b"[1,", b"[1 2]", b"[1,]", b"[1]x", b"[" * 100_000])
def test_a_broken_array_is_refused_whole(payload):
    with pytest.raises(Refused, match="invalid JSON"):
        split_items(payload)


@given(st.lists(JSON, max_size=4))
def test_splitting_agrees_with_a_json_parser(values):
    elements = [element for _, element in split_items(json.dumps(values).encode())]
    assert elements == [json.dumps(value).encode() for value in values]


FIELDS = ["id", "item_id", "text", "features", "meta", "labels", "retract", "ts", "item", "replace"]


@given(st.binary() | st.dictionaries(st.sampled_from(FIELDS), JSON).map(lambda d: encoded(**d)))
def test_any_input_is_read_back_the_same_or_refused_with_a_reason(payload):
    for decode in (decode_item, decode_annotation):
        try:
            message = decode(payload)
        except Refused as reason:
            assert str(reason)
        else:
            assert decode(message.encode()).encode() == message.encode()


def test_meta_is_echoed_with_its_nulls_and_never_as_nan():
    item = decode_item(b'{"id":"a","text":"b","meta":{"x":null,"y":[NaN]}}')
    sent = Prediction(id="a", tags=[], model="m", meta=item.meta).encode()
    assert sent == b'{"id":"a","tags":[],"model":"m","meta":{"x":null,"y":[null]}}'


def test_a_dead_letter_carries_its_payload_or_a_prefix_and_a_hash():
    largest = b"\xff" * limits.MAX_DEAD_PAYLOAD_BYTES
    whole = dead_letter(Origin("t", 1, 2), "why" * 1000, largest)
    assert base64.b64decode(whole.payload_b64) == largest
    assert len(whole.encode()) < 1_000_000
    assert whole.truncated is None

    cut = dead_letter(Origin("t", 1, 2), "why", largest + b"x")
    assert cut.truncated
    assert cut.sha256 == hashlib.sha256(largest + b"x").hexdigest()
    assert largest.startswith(base64.b64decode(cut.payload_b64))

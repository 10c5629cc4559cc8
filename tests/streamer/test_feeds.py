"""Topics in the user's own format."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from streamer.agents.intake import read_annotations
from streamer.agents.tagger.items import read_items
from streamer.errors import UserError
from streamer.inputs.feeds import Feeds
from streamer.inputs.registry import Registry, RegistryDown
from streamer.kafka.dead_letters import item_ids_in
from streamer.settings import load_settings
from streamer.settings.topics import FeedSettings
from tests import registry
from tests.streamer.test_decoding import records
from topics.codec import Refused, decode_annotation
from topics.paths import find

HELPDESK = {
    "items_from": "t",
    "items_id": "@key",
    "items_text": "ticket.subject, ticket.comments.*.body",
    "items_meta": "ticket.site",
    "items_time": "at",
    "annotations_from": "t",
    "annotations_id": "@key",
    "annotations_labels": "ticket.tags",
    "annotations_time": "at",
    "annotations_source": "by.role",
    "annotations_replace": True,
    "ignore_labels": "Status:*, urgent",
    "ignore_sources": "*bot",
}


def read(reader, model, value, key=b"7", **settings):
    (record,) = records(value)
    record.key = key
    return reader([record], model, Feeds(load_settings(**HELPDESK | settings)))


def said(value, **options):
    entries, dead = read(read_annotations, None, value, **options)
    assert not dead, dead
    return [decode_annotation(entry.payload.encode()) for _, entry in entries]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b", [1]),
        ("a.c.d", [2]),  # a name with a dot
        ("list.*.x", [3, None, 4]),
        ("list.-1.x", [4]),
        ("empty.*", []),
        ("a.nothing", None),
        ("list.7", None),
        ("a.b.deeper", None),
    ],
)
def test_paths(path, expected):
    document = {"a": {"b": 1, "c.d": 2}, "list": [{"x": 3}, {}, {"x": 4}], "empty": []}
    assert find(document, path) == expected


@pytest.mark.parametrize(
    "at", [1767225600, "1767225600", 1767225600_000, 1767225600_000_000, "2026-01-01T01:00+01:00"]
)
def test_one_ticket_is_an_item_and_an_annotation(text_model, at):
    comments = [{"body": "first"}, {"body": None}, {"body": "second"}]
    fields = {"subject": "Help", "comments": comments, "site": "eu", "tags": ["vpn", "status:new"]}
    ticket = {"ticket": fields, "at": at}
    ((item, ts, *_),), dead = read(read_items, text_model, ticket)
    assert (item.id, item.text, item.meta, dead) == ("7", "Help\nfirst\nsecond", Raw(b'"eu"'), [])
    (note,) = said(ticket)
    assert (note.item_id, note.labels, note.replace) == ("7", ["vpn"], True)
    assert ts == note.ts == 1767225600_000


def test_on_a_shared_topic_each_side_passes_over_what_is_only_for_the_other(text_model):
    assert said({"ticket": {"subject": "Help"}}) == said({"ticket": {"tags": None}}) == []
    assert read(read_items, text_model, {"ticket": {"tags": ["vpn"]}}) == ([], [])
    assert [note.labels for note in said({"ticket": {"tags": []}})] == [[]]  # it clears them
    assert said({"ticket": {"tags": []}}, annotations_replace=False) == []


@pytest.mark.parametrize(
    ("reader", "value", "options", "words"),
    [
        (read_items, {"other": 1}, {}, "ticket.subject, ticket.comments.*.body: not in"),
        (read_items, {"ticket": {"subject": "a"}}, {"key": None}, "@key: not in the message"),
        (read_items, {"ticket": {"subject": {"en": "a"}}}, {}, "ticket.subject: expected text"),
        (read_items, {"ticket": {"subject": "a"}, "at": "noon"}, {}, "at: expected epoch"),
        (read_items, b'{"a":' * 5000, {}, "invalid JSON"),
        (read_annotations, {"ticket": {"tags": [{"colour": "a"}]}}, {}, "labels.0"),
        (read_annotations, {"ticket": {}}, {"items_from": "u"}, "SIN_ANNOTATIONS_LABELS"),
    ],
)
def test_a_dead_letter_names_the_users_field_and_can_be_read_again(
    text_model, reader, value, options, words
):
    taken, (letter,) = read(reader, text_model, value, **options)
    assert (taken, words in letter.reason, letter.feed) == ([], True, "t")
    assert base64.b64decode(letter.payload_b64) == records(value)[0].value
    assert letter.key_b64 == (None if "key" in options else "Nw==")


def test_a_key_in_json_a_list_in_one_string_and_labels_with_their_own_sources():
    (note,) = said(
        {"ticket": {"tags": "a; b;"}},
        key=b'{"payload": {"id": 12}}',
        annotations_id="@key.payload.id",
        annotations_separator=";",
    )
    assert (note.item_id, note.labels) == ("12", ["a", "b"])
    tags = [{"name": "ours", "by": "SIN-bot"}, {"name": "theirs"}, {"name": "too", "by": "agent"}]
    paths = {"annotations_labels": "tags.*.name", "annotations_source": "tags.*.by"}
    assert said({"tags": tags}, **paths)[0].labels == ["theirs", "too"]


def test_ignored_sources_and_labels_teach_nothing_in_our_own_format_either():
    assert said({"ticket": {"tags": ["vpn"]}, "by": {"role": "Tag-Bot"}}) == []
    own = {"annotations_from": "elsewhere"}
    assert said({"item_id": 1, "labels": ["vpn"], "source": "bot"}, **own) == []
    assert said({"item_id": 1, "labels": ["URGENT"], "retract": ["status:x"]}, **own) == []
    (note,) = said({"item_id": 1, "labels": ["urgent", "urgently"], "source": {"a": 1}}, **own)
    assert note.labels == ["urgently"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"items_text": "body"}, "SIN_ITEMS_TEXT .* SIN_ITEMS_FROM"),
        ({"items_from": "t", "items_text": "tags[0]"}, "not a path"),
        ({"schema_registry": "https://user:hush@registry"}, "schema_registry"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(UserError, match=words) as refusal:
        load_settings(**settings)
    assert "hush" not in str(refusal.value)


NAMES = st.sampled_from(["ticket", "subject", "comments", "body", "tags", "at", "by", "role"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=12,
)
TICKETS = st.fixed_dictionaries({"ticket": st.dictionaries(NAMES, JSON), "at": JSON, "by": JSON})


@given(JSON | TICKETS | st.binary(), st.none() | st.binary())
def test_any_message_is_taken_passed_over_or_refused(text_model, value, key):
    for reader in (read_items, read_annotations):
        taken, dead = read(reader, text_model, value, key)
        assert all(letter.reason and letter.encode() for letter in dead)
        assert len(taken + dead) <= 1 or records(value)[0].value.lstrip().startswith(b"[")


def test_avro_is_read_with_one_question_to_the_registry_for_each_schema(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    ticket = {"vector": [0.5], "tags": ["a"], "at": 1000, "by": {"role": "agent"}}
    with registry.running() as server:
        as_json = Registry(server.url, "user:hush").as_json
        server.failing = 500
        with pytest.raises(RegistryDown):
            as_json(registry.avro(ticket))
        server.failing, server.asked = None, []
        for _ in range(2):
            read_back = json.loads(as_json(registry.avro(ticket)))
            assert read_back == ticket | {"at": "1970-01-01T00:00:01Z"}
        assert len(server.asked) == 2  # the schema, and the one that it refers to
        assert as_json(registry.framed(3, b"{}")) == as_json(b"{}") == b"{}"
        for payload, words in (
            (registry.avro(ticket)[:-3], "not Avro of schema 1"),
            (registry.framed(4, b"\0\xff"), "not Protobuf of schema 4"),
            (b"\0\x80abcdef", "does not have it"),
            (registry.framed(99, b""), "does not have it"),
        ):
            with pytest.raises(Refused, match=words):
                as_json(payload)
        with pytest.raises(UserError, match="SIN_SCHEMA_REGISTRY_AUTH"):
            Registry(server.url, "user:wrong").as_json(registry.avro("a"))


def test_the_registry_reads_what_other_producers_write(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("streamer.inputs.registry._MISSING_FOR", 0)
    with registry.running() as server:
        as_json = Registry(server.url, "user:hush").as_json
        for payload, value in (
            (registry.framed(4, b"\x02\x02\x08\x07\x12\x01a"), {"note_id": 7, "tags": ["a"]}),
            (registry.framed(4, b"\x02\x02"), {"note_id": 0, "tags": []}),
            (registry.framed(5, b"\x02\x02x"), {"role": "x"}),
            (
                registry.framed(6, b"\x02x\xfe" + b"\xff" * 8 + b"\x01"),
                {"text": "x", "at": 2**63 - 1},
            ),
            (b"\x01" + registry.GUID.bytes + b"\x02x", "x"),
        ):
            assert json.loads(as_json(payload)) == value
        with pytest.raises(Refused, match="does not have it"):
            as_json(registry.framed(8, b"\x02x"))
        server.added["/schemas/ids/8"] = {"schema": '"string"'}
        assert as_json(registry.framed(8, b"\x02x")) == b'"x"'


def test_messages_wait_if_the_registry_goes_away_after_the_first_look_up(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    ticket = registry.avro({"vector": [], "tags": None, "at": 0, "by": {"role": "agent"}})
    with registry.running() as server:
        as_json = Registry(server.url, "user:hush").as_json
        server.dropping = "subjects|serialized"  # a schema's reference, and Protobuf's descriptor
        for payload in (ticket, registry.framed(4, b"\x02\x02")):
            with pytest.raises(RegistryDown):
                as_json(payload)
        server.dropping = None
        assert json.loads(as_json(ticket))["by"] == {"role": "agent"}
        assert json.loads(as_json(registry.framed(4, b"\x02\x02")))["note_id"] == 0


@pytest.mark.parametrize(
    ("key", "form", "item_id"),
    [
        ((41).to_bytes(8), "integer", "41"),
        ((-7).to_bytes(4, signed=True), "integer", "-7"),
        (b"T-42", "integer", "1412248626"),
        (b"T-42", "text", "T-42"),
        ((41).to_bytes(8), "text", None),
        (b"ticket", "integer", None),
    ],
)
def test_a_key_is_read_in_the_format_that_is_named(text_model, key, form, item_id):
    ticket = {"ticket": {"subject": "a", "tags": ["vpn"]}}
    items, dead = read(read_items, text_model, ticket, key=key, items_key=form)
    notes, more = read(read_annotations, None, ticket, key=key, annotations_key=form)
    if item_id:
        assert (items[0].item.id, notes[0][0]) == (item_id, item_id)
    else:
        assert "SIN_ITEMS_KEY" in dead[0].reason
        assert "SIN_ANNOTATIONS_KEY" in more[0].reason


def test_an_annotation_names_its_feed_and_its_own_source_or_else_the_topic():
    (named,) = said({"ticket": {"tags": ["vpn"]}, "by": {"role": "agent"}})
    (nameless,) = said({"ticket": {"tags": ["vpn"]}}, ignore_sources="*t")  # a topic is no bot
    assert (named.source, named.feed, nameless.source, nameless.feed) == ("agent", "t", "t", "t")
    (own,) = said({"item_id": 1, "labels": ["vpn"], "feed": [3]}, annotations_from="elsewhere")
    assert own.feed is None


def debezium(op, before, after, shape="envelope", **settings):
    """Map one event, and return its item and the fields that its annotation sets."""
    event = {"before": before, "after": after, "op": op, "source": {"connector": "postgresql"}}
    start, event = {
        "envelope": ("after.", event),
        "with schema": ("payload.after.", {"schema": {}, "payload": event}),
        "flat": ("", (after or before or {}) | {"__deleted": str(op == "d").lower(), "__op": op}),
    }[shape]
    paths = {"items_id": "id", "items_text": "body", "annotations_id": "id"}
    paths |= {"annotations_labels": "tags", "annotations_not_labels": "nos"}
    paths |= {"annotations_text": "body", "annotations_time": "at"}
    settings |= {name: start + path for name, path in paths.items()}
    feeds = Feeds(FeedSettings(items_from="t", annotations_from="t", **settings))
    note = feeds.annotation("t", payload := json.dumps(event).encode(), None)
    fields = note and decode_annotation(note).model_dump(exclude_defaults=True)
    if fields:
        assert [fields.pop(x) for x in ("item_id", "source", "feed")] == ["1", "t", "t"]
    return feeds.item("t", payload, None), fields


@pytest.mark.parametrize("shape", ["envelope", "with schema", "flat"])
def test_a_deleted_row_or_a_null_column_takes_its_labels_back(shape):
    row = {"id": 1, "body": "Help", "tags": ["vpn"], "at": 1767225600_000}
    key_only = {"id": 1, "body": "", "tags": None, "at": "1970-01-01T00:00:00Z"}
    cleared, null = {"replace": True, "ts": row["at"]}, row | {"tags": None}
    whole = {"annotations_replace": True, "annotations_complete": True}
    assert debezium("d", row, None, shape, **whole) == (None, cleared)
    assert debezium("d", key_only, None, shape, **whole) == (None, {"replace": True})
    assert debezium("u", None, null, shape, **whole)[1] == cleared
    assert debezium("c", None, null, shape, **whole)[1] is None
    # Without `replace`, the item's other rows keep their labels.
    retracted = {"retract": ["vpn", "dns"], "ts": row["at"]}
    assert debezium("d", row | {"nos": ["dns"]}, None, shape) == (None, retracted)


def test_debezium_s_placeholders_change_nothing():
    text = "__debezium_unavailable_value"
    row = {"id": 1, "body": text, "tags": '["a", "b, c"]', "nos": list(text.encode())}
    assert debezium("u", None, row) == (None, {"labels": ["a", "b, c"]})
    for tags in (text, [text], list(text.encode()), ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]):
        assert debezium("u", None, row | {"tags": tags}, annotations_replace=True)[1] is None
    assert debezium("u", None, row | {"tags": [95, 100]})[1] == {"labels": ["95", "100"]}
    assert debezium("t", None, None) == (None, None)


@pytest.mark.parametrize(
    ("value", "settings", "ids"),
    [
        (b'{"n": 93, "priority": 1}', {"items_id": "n"}, {"93"}),
        (b"not JSON", {"items_key": "integer"}, {"1"}),
        (b'{"n": 93, "torn', {"items_id": "n"}, {"93", "\0\0\0\1"}),
    ],
)
def test_a_dead_letter_holds_its_mapped_id_or_else_all_that_may_be_one(value, settings, ids):
    _, (letter,) = read(read_items, None, value, key=(1).to_bytes(4), **settings)
    assert item_ids_in(letter) == ids

"""The flat records for a database's sink, and the changes that must clear a row's tags."""

import asyncio
import json

import pytest

from streamer.agents.tagger.items import read_items
from streamer.agents.tagger.outputs import flat_rows
from streamer.errors import UserError
from streamer.inputs.feeds import Feeds
from streamer.inputs.registry import registry_for
from streamer.settings import load_settings
from tests import registry
from tests.streamer.test_decoding import records
from topics.plain import PlainPrediction, PlainTag

TAGGED = PlainPrediction("7", [PlainTag('a, "b"', 0.75), PlainTag("é", 0.5)], "m")
TAGS = '{"a, \\"b\\"":0.75,"é":0.5}'
ROW = {"id": "7", "label": 'a, "b"', "score": 0.75, "tags": TAGS, "model": "m"}
UNTAGGED = PlainPrediction("7", [], "m")
EMPTY_ROW = ROW | {"label": None, "score": None, "tags": "{}"}


def test_a_row_in_json_has_connects_envelope():
    rows = asyncio.run(flat_rows(load_settings(flat_topic="rows")))
    for prediction, row in (TAGGED, ROW), (UNTAGGED, EMPTY_ROW):
        topic, key, value, _ = rows.row(prediction)
        envelope = json.loads(value)
        assert (topic, json.loads(key)["payload"], envelope["payload"]) == (
            "rows",
            {"id": "7"},
            row,
        )
        assert [field["field"] for field in envelope["schema"]["fields"]] == list(row)


def test_a_row_is_in_avro_where_a_registry_is_set(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with registry.running() as server:
        login = {"schema_registry": server.url, "schema_registry_auth": "user:hush"}
        settings = load_settings(flat_topic="rows", **login)
        rows, read = asyncio.run(flat_rows(settings)), registry_for(settings).as_json
        assert [path.split("/")[2] for path in server.asked] == ["rows-key", "rows-value"]
        assert json.loads(read(rows.tombstones(["7"])[0].key)) == {"id": "7"}
        assert [json.loads(read(rows.row(x).value)) for x in (TAGGED, UNTAGGED)] == [ROW, EMPTY_ROW]
        server.failing = 409
        with pytest.raises(UserError, match="refuses our schema for rows-key"):
            asyncio.run(flat_rows(settings))


@pytest.mark.parametrize("topic", ["sin.items", "theirs"])
def test_the_flat_topic_cannot_be_one_that_is_read(topic):
    with pytest.raises(UserError, match=topic):
        load_settings(flat_topic=topic, items_from="theirs")


def test_a_deletion_counts_unless_the_row_comes_back_and_a_null_text_is_blank(text_model):
    def event(op, number, body=None):
        row = {"id": number, "body": body}
        return {"op": op, "before": row} if op == "d" else {"op": op, "before": None, "after": row}

    events = event("d", 1), event("d", 2), event("c", 2, "Help"), event("u", 3), event("d", [])
    feeds = Feeds(load_settings(items_from="t", items_id="after.id", items_text="after.body"))
    deleted = {}
    arrivals, dead = read_items(records(*events), text_model, feeds, deleted=deleted)
    assert [(x.item.id, x.item.text) for x in arrivals] == [("2", "Help"), ("3", "")]
    assert (deleted, dead) == ({"1": 0}, [])

import json
import re

import jsonschema
import pytest

from tests.command import ROOT, cli
from topics.schemas import json_schemas

SCHEMAS = json_schemas()


@pytest.mark.parametrize("topic", SCHEMAS)
def test_the_documented_messages_fit_their_schema_and_damaged_ones_do_not(topic):
    section = (ROOT / "docs/reference/messages.md").read_text().split(f"## `sin.{topic}`")[1]
    lines = re.search(r"```json\n(.*?)```", section, re.DOTALL)[1].splitlines()
    for message in map(json.loads, lines):
        jsonschema.validate(message, SCHEMAS[topic])
        first, *rest = message
        for damaged in (message | {first: [{}]}, {name: message[name] for name in rest}):
            with pytest.raises(jsonschema.ValidationError):
                jsonschema.validate(damaged, SCHEMAS[topic])


def test_inputs_allow_what_the_worker_allows():
    jsonschema.validate([{"id": 7, "text": "a", "unknown": 1}], SCHEMAS["items"])
    jsonschema.validate({"item_id": 7, "labels": [1], "ts": "2026-01-01"}, SCHEMAS["annotations"])


def test_the_command_writes_them(tmp_path):
    assert len(cli("topics", "schemas", tmp_path / "new", "--json").rows[0]) == 5
    written = json.loads((tmp_path / "new/predictions.schema.json").read_text())
    assert written == SCHEMAS["predictions"]

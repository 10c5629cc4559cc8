"""What a release's user docs show keeps working. Nothing else is promised to programs.

Routes, metrics and consumer groups need a worker: see `tests/with_broker/test_released_topics.py`.
"""

import inspect
import json
import re
from pkgutil import resolve_name

import pytest

from streamer.settings import load_settings
from tests.command import cli
from tests.released.stored import SECOND

DOCUMENTED = SECOND.read("documented.toml")


@pytest.mark.parametrize(("command", "flags"), DOCUMENTED["commands"].items())
def test_a_command_has_its_flags(command, flags):
    result = cli(*command.split(), "--help", COLUMNS=200)
    assert result.status == 0, result.err
    wanted = flags.replace("FILE_FLAGS", DOCUMENTED["file_flags"]).split()
    assert set(wanted) <= set(re.findall(r"--[a-z-]+", result.out))


def test_the_settings_have_their_names_and_defaults():
    settings = load_settings().model_dump(mode="json")
    today = {f"SIN_{name.upper()}": value for name, value in settings.items()}
    assert today.keys() >= set(DOCUMENTED["other_settings"].split())
    assert {name: today.get(name) for name in DOCUMENTED["settings"]} == DOCUMENTED["settings"]


def test_the_topics_have_their_names():
    assert set(DOCUMENTED["topics"].split()) <= set(cli("topics", "print").out.split())


@pytest.mark.parametrize(("topic", "fields"), DOCUMENTED["messages"].items())
def test_a_message_has_its_fields(topic, fields, tmp_path):
    assert cli("topics", "schemas", tmp_path).status == 0
    found = set()

    def collect(node):
        found.update(node.get("properties", ()))
        return node

    json.loads((tmp_path / f"{topic}.schema.json").read_bytes(), object_hook=collect)
    assert set(fields.split()) <= found


@pytest.mark.parametrize("call", DOCUMENTED["python"])
def test_a_python_name_takes_its_arguments(call):
    name, _, arguments = call.removesuffix(")").partition("(")
    target = resolve_name(name)
    assert target is not None
    if arguments:
        given = arguments.split(", ")
        by_name = {x.removesuffix("="): None for x in given if x.endswith("=")}
        by_position = [x for x in given if not x.endswith("=")]
        signature = inspect.signature(target)
        signature.bind(*by_position, **by_name)
        signature.bind(*by_position)

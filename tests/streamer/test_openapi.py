"""Request schemas and the OpenAPI document, which are generated from the actions."""

import json
from unittest import mock

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from streamer.actions.labels import audits
from streamer.actions.views import ItemView, Preview
from streamer.console.routes import ROUTES, describe_api
from streamer.console.server import WebServer

BY_NAME = {f"{route.method} {route.path}": route for route in ROUTES}


@pytest.fixture(scope="module")
def document():
    return json.loads(json.dumps(describe_api(None)))


def nodes(tree):
    """Every object in a JSON document."""
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


def test_the_document_lists_every_route_that_a_worker_serves(document):
    from streamer.app import app

    (web,) = (service for service in app.boot_strategy.server() if isinstance(service, WebServer))
    served = [(x.method, x.resource.canonical) for x in web._runner.app.router.routes()]
    listed = {(verb.upper(), path) for path, verbs in document["paths"].items() for verb in verbs}
    assert listed == {(x[0], x[1]) for x in served if x[0] != "HEAD" and x[1].startswith("/api/")}
    assert all(x["summary"] for verbs in document["paths"].values() for x in verbs.values())


def test_every_schema_is_valid_and_every_reference_resolves(document):
    shared = document["components"]["schemas"]
    inline = [node["schema"] for node in nodes(document["paths"]) if "schema" in node]
    for schema in [*shared.values(), *inline]:
        Draft202012Validator.check_schema(schema)
    references = {node["$ref"] for node in nodes(document) if "$ref" in node}
    assert references == {f"#/components/schemas/{name}" for name in shared}


def test_an_answer_without_its_nulls_fits_its_schema(document):
    answer = document["paths"]["/api/preview"]["get"]["responses"]["200"]["content"]
    schema = answer["application/json"]["schema"] | {"components": document["components"]}
    counts = {"sampled": 1, "tagged": 1, "share": 1, "scores": [0.5]}
    preview = Preview(label="a", threshold=None, items=[ItemView(id="1")], **counts)
    assert Draft202012Validator(schema).is_valid(json.loads(preview.encode()))
    assert not Draft202012Validator(schema).is_valid({"label": "a"})


@pytest.mark.parametrize(
    ("route", "request_", "field"),
    [
        ("POST label/set", {"label": "a", "shots": "5"}, "shots"),
        ("POST label/rename", {"label": "a"}, "name"),
        ("POST answers", {"label": "a", "answers": {"1": True}, "audited": None}, "audited"),
        ("POST backfills", {"labels": "abc", "offset": 0}, "labels"),
        ("POST dead-letters/resend", {"ids": ["1"] * 1001}, "ids"),
        ("POST dead-letters/resend", {"every": True}, "every"),
        ("POST try", {"text": "a", "id": "1"}, "id"),
    ],
)
def test_a_wrong_request_is_refused_by_its_field(route, request_, field):
    with pytest.raises(ValidationError) as refusal:
        BY_NAME[route].fields.model_validate_json(json.dumps(request_))
    assert refusal.value.errors()[0]["loc"] == (field,)


def test_a_null_setting_is_passed_on_and_an_absent_one_is_not(monkeypatch):
    monkeypatch.setattr(audits, "define_and_measure", lambda session, commands: commands)
    route = BY_NAME["POST label/set"]
    request = route.fields.model_validate_json('{"label": "a", "shots": null}')
    session = mock.Mock(**{"receipts.return_value.meant": str})
    assert route.answer(session, request).unset == ["shots"]

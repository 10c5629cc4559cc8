"""What a user's program can rely on, as facts under paths such as `command tag --model`.

It describes whichever checkout is imported. `tests.released.comparison` says what each fact means.
"""

import json

import typer
from prometheus_client.metrics import MetricWrapperBase
from pydantic import TypeAdapter

from streamer import commands, metrics
from streamer.console.routes import ROUTES
from streamer.settings import Settings
from tests.released.comparison import LOWER_LIMITS, UPPER_LIMITS
from topics.schemas import json_schemas

_INPUTS = ("items", "annotations")


def outside_python():
    found = dict(of_command("command", typer.main.get_command(commands.app)))
    found |= _settings()
    found |= _routes()
    for topic, schema in json_schemas().items():
        found |= of_schema(f"message {topic}", schema, written=topic not in _INPUTS)
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            found[f"metric {family.name}"] = {"is": [family.type, *metric._labelnames]}
    defaults = Settings.model_construct()
    found |= {f"topic {spec.name}": {} for spec in defaults.topic_specs()}
    found |= {f"group {defaults.topics.group(agent)}": {} for agent in defaults.inputs}
    return json.loads(json.dumps(found, default=str))


def of_command(path, command):
    yield path, {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        kind = TypeAdapter(each.type_descriptor.annotation).json_schema()
        many = each.multiple or each.nargs == -1
        facts = of_schema(path, kind.get("items", kind))[path] | {
            "is": "switch" if getattr(each, "is_flag", False) else "many" if many else "one",
            "required": each.required or None,
            "default": each.default,
            "minimum": each.min,
            "maximum": each.max,
        }
        facts = {name: fact for name, fact in facts.items() if fact is not None}
        if each in arguments:  # nobody types its name
            yield f"{path} <{arguments.index(each) + 1}>", facts
        else:
            yield from ((f"{path} {flag}", facts) for flag in each.opts + each.secondary_opts)
    for name, child in getattr(command, "commands", {}).items():
        yield from of_command(f"{path} {name}", child)


def of_schema(path, schema, written=False):
    """Of a JSON Schema. What is `written` by us is read by programs, which need it as it was."""

    def forms(node):
        if "$ref" in node:
            return forms(schema["$defs"][node["$ref"].rpartition("/")[2]])
        if isinstance(node.get("type"), list):
            return [node | {"type": each} for each in node["type"]]
        either = node.get("anyOf") or node.get("oneOf")
        return [form for each in either for form in forms(each)] if either else [node]

    def walk(path, node, required=False):
        facts, types = {}, sorted({form.get("type", "any") for form in forms(node)})
        if "any" not in types:
            facts["is" if written else "types"] = types
        if required:
            facts |= {"required": True} | ({"always": True} if written else {})
        if (default := node.get("default")) is not None:
            facts["default"] = sorted(default) if node.get("uniqueItems") else default
        below = {}
        for form in forms(node):
            facts |= {x: form[x] for x in (*LOWER_LIMITS, *UPPER_LIMITS, "pattern") if x in form}
            if values := form.get("enum") or ("const" in form and [form["const"]]):
                facts["values"] = list(dict.fromkeys(facts.get("values", []) + values))
            for name, field in form.get("properties", {}).items():
                below |= walk(f"{path} {name}", field, name in form.get("required", ()))
            if form.get("items"):
                below |= walk(f"{path} []", form["items"])
        return {path: facts} | below

    return walk(path, schema)


def _settings():
    schema, prefix = Settings.model_json_schema(), Settings.model_config["env_prefix"]
    variables = {(prefix + name).upper(): field for name, field in schema["properties"].items()}
    required = [(prefix + name).upper() for name in schema.get("required", ())]
    return of_schema("setting", schema | {"properties": variables, "required": required})


def _routes():
    from streamer.app import app
    from streamer.console.server import Web

    (web,) = (service for service in app.boot_strategy.server() if isinstance(service, Web))
    served = ((route.method, route.resource.canonical) for route in web._runner.app.router.routes())
    found = {f"route {verb} {path}": {} for verb, path in served if "/static/" not in path}
    for route in ROUTES:
        if (path := f"route {route.method} /api/{route.path}") in found:
            found |= of_schema(path, route.fields.model_json_schema())
    return found

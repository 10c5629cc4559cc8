"""Rewrite the tables of settings, commands and routes in `docs/reference` from the code.

Run `python -m docs.generate`. A table stands between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from streamer import commands
from streamer.console.routes import ROUTES
from streamer.console.schemas import Route
from streamer.settings import Settings
from streamer.settings.security import SecuritySettings
from streamer.settings.topics import FeedSettings, TopicSettings

PAGES = [Path(__file__).parent / f"reference/{x}.md" for x in ("api", "commands", "settings")]
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def regenerated(page: str) -> str:
    """Return a page's text with each of its tables as the code now gives it."""
    tables = _settings() | {"commands": _commands(), "routes": _routes()}
    return _BLOCK.sub(lambda block: block[1] + tables[block[2]] + block[3], page)


def _settings() -> dict[str, str]:
    groups = dict.fromkeys(SecuritySettings.model_fields, "security")
    groups |= dict.fromkeys(TopicSettings.model_fields, "topics")
    groups |= dict.fromkeys(FeedSettings.model_fields, "feeds")
    rows: dict[str, list[Sequence[str]]] = {}
    for name, field in Settings.model_fields.items():
        # Only the demo sets the first, and one sentence of the page covers the others.
        if name != "standin" and not name.startswith("topic_"):
            row = f"`SIN_{name.upper()}`", _setting_default(field), field.description or ""
            rows.setdefault(f"{groups.get(name, 'general')} settings", []).append(row)
    return {name: _table(("Setting", "Default", "Means"), own) for name, own in rows.items()}


def _setting_default(field: FieldInfo) -> str:
    value = None if field.default_factory else field.default
    if isinstance(value, timedelta):
        value = f"{value / timedelta(days=1):g}d"
    elif isinstance(value, bool):
        value = json.dumps(value)
    elif isinstance(value, tuple | list | frozenset):
        value = ",".join(sorted(value))
    return "" if value in (None, "") else f"`{value}`"


def _commands() -> str:
    root = typer.main.get_command(commands.app)
    return _table(("Command", "Does", "Options"), _command_rows(root, []))


def _command_rows(command: Any, path: list[str]) -> Iterator[Sequence[str]]:
    if children := getattr(command, "commands", None):
        for name, child in children.items():
            yield from _command_rows(child, [*path, name])
        return
    # The page describes these once: `with_layout` adds the keyword-only parameters.
    parameters = inspect.signature(command.callback).parameters.values()
    common = {"as_json", "timeout", *(x.name for x in parameters if x.kind is x.KEYWORD_ONLY)}
    usage, options = [*path], []
    for each in command.params:
        if each.param_type_name == "argument":
            name = each.metavar or each.name.upper()
            usage.append(name if each.required or name.startswith("[") else f"[{name}]")
        elif each.name not in common:
            options.append("/".join([each.opts[0], *each.secondary_opts]))
    yield f"`{' '.join(usage)}`", command.help.partition("\n")[0], _code(options)


def _routes() -> str:
    rows = (
        (f"`{x.method} /api/{x.path}`", x.role, x.summary, _request_fields(x), _answer(x))
        for x in ROUTES
    )
    return _table(("Route", "Role", "Does", "Fields", "Answer"), rows)


def _request_fields(route: Route) -> str:
    schema, shown = route.fields.model_json_schema(), []
    for name, field in schema["properties"].items():
        if name in schema.get("required", ()):
            shown.append(name)
        else:
            shown.append(f"{name}={field['default']}" if field.get("default") else f"{name}?")
    return _code(shown)


def _answer(route: Route) -> str:
    """Name the answer's schema in the OpenAPI document, if it has one."""
    kind = inspect.signature(route.action).return_annotation
    inner = (get_args(kind) or [kind])[-1]
    if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
        return ""
    form = {list: "`[{}]`", dict: "`{}` by id", None: "`{}`"}[get_origin(kind)]
    return form.format(inner.__name__)


def _code(words: Iterable[str]) -> str:
    return " ".join(f"`{word}`" for word in words)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("|" + "|".join(x.replace("|", r"\|") for x in line) + "|\n" for line in lines)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(regenerated(path.read_text("utf-8")), "utf-8")

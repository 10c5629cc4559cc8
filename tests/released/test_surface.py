"""A program that was written against a release keeps working."""

import sys
import textwrap
import uuid
from typing import Annotated, Literal

import pytest
import typer
from pydantic import Field, create_model

from tests.released import names, surface
from tests.released.comparison import assert_holds, broken
from tests.released.stored import RELEASES


@pytest.mark.filterwarnings("ignore:.* has moved to :DeprecationWarning")
@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_nothing_that_was_released_is_gone_or_stricter(release):
    released = release.read("surface.json")
    python = [path for path in released if path.startswith("python ")]
    problems = broken(released, surface.outside_python() | names.look_up(python))
    assert not problems, "\n".join(problems)


def test_the_first_release_is_pinned():
    assert "d556c25" in map(str, RELEASES)


LIBRARY = """
    from abc import ABC, abstractmethod
    from dataclasses import dataclass
    from pydantic import BaseModel
    LIMIT = 3
    def tag(items, top=1, *, scores=False): ...
    def _private(a): ...
    class Base(ABC):
        def save(self, folder): ...
    class Tagger(Base):
        def __init__(self, model):
            self.model = model
        def teach(self, label): ...
    @dataclass
    class Head:
        label: str
        bias: float = 0
    class Item(BaseModel):
        id: str
        text: str = ""
"""


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("top=1,", "top=1, more=2,", None),
        ("scores=False", "first=0, scores=False", None),
        ("*, scores", "scores", None),
        ("(self, label)", "(self, label=None)", None),
        ("_private(a)", "_other(b)", None),
        ("def teach", "def new(self, a): ...\n        def teach", None),
        ("bias: float = 0", "bias: float = 0\n        more: int = 0", None),
        ("LIMIT", "MOST", "LIMIT is gone"),
        ("def tag", "def mark", "tag is gone"),
        ("def tag", "async def tag", "tag: is"),
        ("(items,", "(texts,", "tag: takes"),
        ("top=1,", "top,", "tag: takes"),
        ("top=1,", "more=2, top=1,", "tag: takes"),
        ("top=1, *,", "*, top=1,", "tag: takes"),
        ("(items,", "(items, /,", "tag: takes"),
        ("scores=False", "scores=False, more", "tag: takes"),
        (", *, scores=False", "", "tag: takes"),
        ("(self, model)", "(self, model, device)", "Tagger: takes"),
        ("self.model", "self._model", "Tagger model is gone"),
        ("Tagger(Base)", "Tagger", "Tagger save is gone"),
        ("def save", "@abstractmethod\n        def new(self): ...\n        def save", "abstract"),
        ("label: str", "name: str", "Head label is gone"),
        ("label: str", "label: str\n        more: int", "Head: takes"),
        ('text: str = ""', "text: str", "Item: takes"),
        ('text: str = ""', "", "Item text is gone"),
    ],
)
def test_a_change_to_a_library_is_judged(tmp_path, monkeypatch, old, new, problem):
    def package(source):
        (folder := tmp_path / f"made_up_{uuid.uuid4().hex}").mkdir()
        (folder / "__init__.py").write_text(textwrap.dedent(source))
        return folder.name

    before, after = package(LIBRARY), package(LIBRARY.replace(old, new))
    monkeypatch.syspath_prepend(tmp_path)
    released = names.look_up(names.defined((before,)), (before,))
    released = {path.replace(before, after): facts for path, facts in released.items()}
    assert_judged(broken(released, names.look_up(released, (after,))), problem)
    del sys.modules[before], sys.modules[after]


def test_a_module_that_is_gone_is_noticed():
    released = {"python sin.absent": {}, "python sin.tagger": {}}
    assert broken(released, names.look_up(released)) == ["python sin.absent is gone"]


def assert_judged(found, problem):
    assert any(problem in line for line in found) if problem else not found, found


def of_fields(fields, written=False):
    return surface.of_schema("m", create_model("M", **fields).model_json_schema(), written)


@pytest.mark.parametrize(
    ("change", "written", "problem"),
    [
        ({"more": (int, 0)}, False, None),
        ({"more": (create_model("More", inner=(int, ...)) | None, None)}, False, None),
        ({"id": (str | int, "")}, False, None),
        ({"state": (Literal["a", "b", "c"], "a")}, False, None),
        ({"limit": (int, Field(5, le=20))}, False, None),
        ({"id": None}, False, "m id is gone"),
        ({"more": (int, ...)}, False, "m more is new and required"),
        ({"limit": (int, Field(le=10))}, False, "required"),
        ({"limit": (int, Field(6, le=10))}, False, "default"),
        ({"limit": (int, Field(5, le=9))}, False, "maximum"),
        ({"limit": (int, Field(5, ge=1, le=10))}, False, "minimum"),
        ({"state": (Literal["a"], "a")}, False, "values"),
        ({"tags": (list[int], [])}, False, "m tags []: types"),
        ({"more": (int, 0)}, True, None),
        ({"id": (str, "")}, True, "always"),
        ({"id": (str | int, ...)}, True, "m id: is"),
    ],
)
def test_a_change_to_a_message_a_route_or_a_setting_is_judged(change, written, problem):
    old = {"id": (str, ...), "limit": (int, Field(5, le=10)), "tags": (list[str], [])}
    old |= {"state": (Literal["a", "b"], "a")}
    new = {name: field for name, field in (old | change).items() if field}
    assert_judged(broken(of_fields(old, written), of_fields(new, written)), problem)


Count = Annotated[int, typer.Option("--count", "-n")]


def released(file: str, count: Count = 1): ...
def with_more(
    path: str, out: str | None = typer.Argument(None), count: Count = 1, more: int = 0
): ...
def without_short_form(file: str, count: int = 1): ...
def with_other_default(file: str, count: Count = 2): ...
def with_another_argument(file: str, out: str, count: Count = 1): ...


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        (with_more, None),
        (without_short_form, "-n is gone"),
        (with_other_default, "--count: default"),
        (with_another_argument, "<2> is new and required"),
    ],
)
def test_a_change_to_a_command_is_judged(command, problem):
    def facts(function):
        app = typer.Typer(add_completion=False)
        app.command()(function)
        return dict(surface.of_command("c", typer.main.get_command(app)))

    assert_judged(broken(facts(released), facts(command)), problem)


def test_a_value_may_gain_fields_and_nothing_else():
    assert_holds({"a": [{"b": 0.50005, "new": 1}]}, {"a": [{"b": 0.5}]})
    for other in ({}, {"a": []}, {"a": [{}]}, {"a": [{"b": 0.5002}]}, {"a": [{"b": 0.5}] * 2}):
        with pytest.raises(AssertionError):
            assert_holds(other, {"a": [{"b": 0.5}]})

"""The public Python names, as facts under paths such as `python sin.tagger Tagger teach`."""

import ast
import inspect
import textwrap
from enum import Enum
from functools import cache, reduce
from importlib import import_module
from logging import Logger
from pkgutil import walk_packages
from typing import TypeVar

from msgspec import Struct
from pydantic import BaseModel

PACKAGES = ("sin", "streamer", "topics")
_NOT_CALLED_BY_USERS = {"__init__", "__post_init__", "__getstate__", "__getattr__", "__all__"}


def defined(packages=PACKAGES):
    """The paths of all modules, of the names that they define or export, and of members."""
    for package in map(import_module, packages):
        below = walk_packages(package.__path__, f"{package.__name__}.")
        for module in [package, *(import_module(each.name) for each in below)]:
            yield (path := f"python {module.__name__}")
            bound = _bound(ast.parse(inspect.getsource(module)).body)
            for name in sorted(filter(_is_public, {*bound, *getattr(module, "__all__", ())})):
                if isinstance(value := getattr(module, name), Logger | TypeVar):
                    continue
                yield f"{path} {name}"
                if inspect.isclass(value) and value.__module__ == module.__name__:
                    yield from (f"{path} {name} {x}" for x in sorted(_members(value, packages)))


def look_up(paths, packages=PACKAGES):
    """As a program would, by import and attribute. What is not there is left out."""
    found = {}
    for path in paths:
        _, module, *names = path.split()
        try:
            owner = reduce(getattr, names[:-1], import_module(module))
            if len(names) == 2 and not hasattr(owner, names[1]):  # only instances have it
                found |= {path: {}} if names[1] in _members(owner, packages) else {}
            else:
                found[path] = _facts(owner, names[-1], packages) if names else {}
        except (ImportError, AttributeError):
            continue
    return found


def parameters(function, skip=0):
    """Such as `a, b=, *, c=, **more`."""
    signature = inspect.signature(function)
    bare = [
        x.replace(annotation=x.empty, default=x.empty if x.default is x.empty else None)
        for x in list(signature.parameters.values())[skip:]
    ]
    return str(inspect.Signature(bare))[1:-1].replace("=None", "=")


def _facts(owner, name, packages):
    value = getattr(owner, name)
    if inspect.isclass(value):
        return _of_class(value, packages) if _ours(value, packages) else {}
    if not (inspect.isfunction(inspect.unwrap(value)) or inspect.ismethod(value)):
        return {}
    has_self = inspect.isclass(owner) and inspect.isfunction(inspect.getattr_static(owner, name))
    kind = "async" if inspect.iscoroutinefunction(value) else "def"
    return {"is": kind, "takes": parameters(value, has_self)}


def _of_class(kind, packages):
    facts = {"is": "class"}
    if abstract := getattr(kind, "__abstractmethods__", ()):
        facts["abstract"] = sorted(abstract)
    if issubclass(kind, BaseModel):
        fields = (name + "=" * (not x.is_required()) for name, x in kind.model_fields.items())
        return facts | {"takes": ", ".join(["*", *fields])}
    # The constructors that other libraries give change with their versions.
    own = any({"__init__", "__new__"} & vars(base).keys() for base in _ours(kind, packages))
    given = issubclass(kind, Enum) or getattr(kind, "_is_protocol", False)
    if issubclass(kind, Struct) or (own and not given):
        facts["takes"] = parameters(kind)
    return facts


def _ours(kind, packages):
    """The class and its bases, as far as these packages define them."""
    return [base for base in kind.__mro__ if base.__module__.partition(".")[0] in packages]


@cache
def _members(kind, packages):
    """Methods, fields, and what methods set on `self`."""
    names = set()
    for base in _ours(kind, packages):
        (tree,) = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        stored = (x for x in ast.walk(tree) if isinstance(getattr(x, "ctx", None), ast.Store))
        on_self = (x for x in stored if isinstance(x, ast.Attribute))
        names |= {*_bound(tree.body), *(x.attr for x in on_self if ast.unparse(x.value) == "self")}
    return set(filter(_is_public, names - {"model_config"}))


def _bound(statements):
    for node in statements:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.Assign() | ast.AnnAssign():
                targets = getattr(node, "targets", None) or [node.target]
                names = (x for each in targets for x in ast.walk(each) if isinstance(x, ast.Name))
                yield from (x.id for x in names if isinstance(x.ctx, ast.Store))
            case ast.Try():
                yield from _bound(node.body)


def _is_public(name):
    return name not in _NOT_CALLED_BY_USERS if name.startswith("__") else not name.startswith("_")

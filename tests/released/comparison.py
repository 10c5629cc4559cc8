"""Whether today's code still does what a release did. It may do more."""

import pytest

LOWER_LIMITS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_LIMITS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")

# Facts that restrict a program, and when today's is no stricter. One may go, and none may come.
_RESTRICTIONS = {
    **dict.fromkeys(LOWER_LIMITS, lambda old, new: new <= old),
    **dict.fromkeys(UPPER_LIMITS, lambda old, new: new >= old),
    **dict.fromkeys(("types", "values"), lambda old, new: set(new) >= set(old)),
    **dict.fromkeys(("required", "pattern"), lambda old, new: new == old),
    "abstract": lambda old, new: set(new) <= set(old),
}


def broken(released, today):
    """A line for each way in which a program for the `released` surface could fail today."""
    found = [f"{path} is gone" for path in released if path not in today]
    for path, facts in today.items():
        if (old := released.get(path)) is not None:
            found += [
                f"{path}: {name} was {old.get(name)!r} and is {facts.get(name)!r}"
                for name in sorted({*old, *facts})
                if not _holds(name, old.get(name), facts.get(name))
            ]
        elif facts.get("required") and path.rpartition(" ")[0] in released:
            found.append(f"{path} is new and required")
    return found


def _holds(name, old, new):
    if name in _RESTRICTIONS:
        return new is None or (old is not None and _RESTRICTIONS[name](old, new))
    if old is None or new is None:
        return old is None
    if (name, old, new) == ("is", "one", "many"):  # a flag may become repeatable
        return True
    return _takes_every_call(old, new) if name == "takes" else old == new


def _takes_every_call(old, new):
    (old_order, old_names, old_rest), (order, names, rest) = map(_parsed, (old, new))
    return (
        order[: len(old_order)] == old_order
        and names.keys() >= old_names.keys()
        and all(optional or old_names.get(name) is False for name, optional in names.items())
        and rest >= old_rest
        and ("*" not in old_rest or order == old_order)
    )


def _parsed(parameters):
    """The names that go by position, whether each name is optional, and `*` and `**` if taken."""
    order, names, rest, by_position = [], {}, set(), True
    for each in filter(None, parameters.split(", ")):
        if each.startswith("*"):
            by_position = False
            rest |= {"*" * each.count("*")} if each != "*" else set()
        elif each == "/":
            order = [f"{name}/" for name in order]
        else:
            names[name := each.rstrip("=")] = each.endswith("=")
            order += [name] * by_position
    return order, names, rest


def assert_holds(today, released):
    """Of two JSON values. Objects may have gained fields, and scores agree within 1e-4."""
    if isinstance(released, dict):
        assert today.keys() >= released.keys()
        for name, value in released.items():
            assert_holds(today[name], value)
    elif isinstance(released, list):
        assert len(today) == len(released), (today, released)
        for pair in zip(today, released, strict=True):
            assert_holds(*pair)
    else:
        wanted = pytest.approx(released, abs=1e-4) if isinstance(released, float) else released
        assert today == wanted, (today, released)

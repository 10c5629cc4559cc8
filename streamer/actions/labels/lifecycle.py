"""Changing labels. Each function returns once the change holds on every worker."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sin.labels import label_id
from streamer.actions.files.reading import definition
from streamer.actions.labels.teaching import await_receipts
from streamer.actions.session import ClusterSession
from streamer.clock import now_ms
from streamer.errors import UserError
from topics.messages import Receipt
from topics.records import Command, Definition, Policy

# The actions that take nothing but a label, and what each sets.
SWITCHES: dict[str, dict[str, Any]] = {
    "mute": {"muted": True},
    "unmute": {"muted": False},
    "retire": {"retired": True},
    "restore": {"retired": False},
    "approve": {"approved": True},
}


def switch(session: ClusterSession, name: str, action: str) -> Receipt:
    receipt = session.receipt(name) if action in ("retire", "restore") else _in_use(session, name)
    return _change(session, definition(receipt.label, **SWITCHES[action]))


def adjust(session: ClusterSession, name: str, settings: Mapping[str, Any]) -> Receipt:
    """Creates the label if it is new."""
    return _change(session, setting(name, settings))


def setting(name: str, settings: Mapping[str, Any]) -> Definition:
    """A setting of None goes back to its default."""
    settings = {**settings, "group": settings["group"] or ""} if "group" in settings else settings
    if "precision" in settings:
        settings = {**settings, "precision": _target(settings)}
    unset = [field for field, value in settings.items() if value is None]
    ended = {"precision": 0} if settings.get("threshold") is not None else {}
    return definition(name, unset=unset or None, **{**ended, **settings})


def _target(settings: Mapping[str, Any]) -> Any:
    if (precision := settings["precision"]) is None:
        return 0
    if settings.get("threshold") is not None:
        raise UserError("a precision target sets the threshold: give one of the two")
    if not (definition("label", precision=precision).precision or 0) > 0:
        raise UserError("a precision target is above 0 and below 1, such as 0.9")
    return precision


def rename(session: ClusterSession, name: str, new: str, exact: bool = False) -> Receipt:
    """With `exact`, an alias will not do for `name`."""
    receipt = _named(session, name, exact)
    other = session.receipts().get(new)
    if other and other.label != receipt.label:
        owner = "" if label_id(other.label) == label_id(new) else f" as a name of {other.label!r}"
        raise UserError(f"{new!r} is taken{owner}: choose another name, or merge the two labels")
    changed = _change(session, definition(receipt.label, name=new))
    if changed.label != new.strip():
        raise UserError(f"someone gave {new!r} to another label just now: choose another name")
    return changed


def merge(session: ClusterSession, name: str, into: str, exact: bool = False) -> Receipt:
    source, target = _named(session, name, exact), _in_use(session, into)
    if source.label == target.label:
        if label_id(name) == label_id(into):
            raise UserError(f"{name!r} cannot be merged into itself: name another label")
        return target
    if source.past and not target.past and target.state == "collecting":
        raise UserError(
            f"what the model was trained to know of {source.label!r} cannot move to "
            f"{target.label!r}, which is not live: merge them the other way round, then rename"
        )
    return _change(session, definition(source.label, into=target.label))


def merge_warnings(session: ClusterSession, name: str, into: str) -> list[str]:
    """What a person may not expect of this merge."""
    source, target = session.receipt(name), _in_use(session, into)
    if source.label == target.label:
        return []
    found, needs = [], target.needed - target.positives - source.positives
    held = (
        session.register().approval
        and not session.register().settings(session.label(into)).approved
    )
    if source.state == "live" and target.state != "live":
        causes = {"is muted": target.state == "muted", "is not approved": held}
        causes[f"would need {needs} more examples"] = needs > 0
        if cause := " and ".join(text for text, holds in causes.items() if holds):
            found.append(f"{target.label!r} {cause}, so the items of {source.label!r} get no tag")
    own = {"description": "description", "group": "group", "threshold": "threshold"}
    own |= {"shots": "number of shots", "target": "precision target", "accuracy": "accuracy"}
    lost = [text for x, text in own.items() if getattr(source, x) not in (None, getattr(target, x))]
    if lost:
        found.append(f"{source.label!r} loses its {', '.join(lost)}")
    return found


def require_approval(session: ClusterSession, required: bool) -> None:
    """Labels that have their examples by now count as approved."""
    if required == session.register().approval:
        return
    ready = [r for r in session.receipts().all() if not r.past and r.positives >= r.needed]
    approvals = [definition(receipt.label, approved=True) for receipt in ready]
    define(session, [*approvals, Policy(approval=required, ts=0)])


def define(session: ClusterSession, commands: Sequence[Definition | Policy]) -> list[Receipt]:
    """Returns the receipt of each label that they define."""
    labels = submit(session, commands)
    return await_receipts(session.cluster, session.receipts(), labels, session.patience)


def submit(session: ClusterSession, commands: Sequence[Definition | Policy]) -> list[str]:
    """`define`, without waiting. Returns the labels."""
    definitions = [each for each in commands if isinstance(each, Definition)]
    if commands:
        _check_room(session, definitions)
        publish(session, list(_dated(commands, max(now_ms(), session.register().latest + 1))))
    return [each.label for each in definitions]


def publish(session: ClusterSession, commands: Sequence[Command]) -> None:
    """Commands need no item, so they go straight to the evidence log."""
    session.cluster.produce(
        session.topics.evidence, ((each.key, each.encode()) for each in commands)
    )


def _change(session: ClusterSession, change: Definition) -> Receipt:
    define(session, [change])
    return session.receipt(change.label)


def _dated(commands: Sequence[Definition | Policy], ts: int) -> Iterator[Command]:
    """`ts` is later than every earlier command, so that a slow clock cannot void these."""
    for command in commands:
        yield type(command).model_validate({**command.model_dump(), "ts": ts})
        ts += isinstance(command, Definition) and bool(command.name or command.into)


def _named(session: ClusterSession, name: str, exact: bool) -> Receipt:
    receipt = session.receipt(name)
    if exact and label_id(receipt.label) != label_id(name):
        raise UserError(
            f"{name!r} has meanwhile been renamed or merged, and is now {receipt.label!r}: "
            "nothing was changed"
        )
    return receipt


def _in_use(session: ClusterSession, name: str) -> Receipt:
    if (receipt := session.receipt(name)).state == "retired":
        raise UserError(f"{receipt.label!r} is retired: restore it first")
    return receipt


def _check_room(session: ClusterSession, definitions: Sequence[Definition]) -> None:
    """For labels that get settings, or are restored. The collector limits all others."""
    receipts, added = session.receipts(), set()
    for each in definitions:
        held = receipts.get(each.label)
        restored = held and held.state == "retired" and each.retired is False
        given = (each.description, each.shots, each.threshold) != (None, None, None)
        given |= bool(each.group or each.precision)
        if restored or (given and not (held or each.retired)):
            added.add(label_id(each.label))
    taught = sum(not r.past and r.state in ("live", "muted") for r in receipts.all())
    if added and taught + len(added) > (limit := session.cluster.settings.max_labels):
        raise UserError(
            f"there would be more than {limit} labels; retire some, or raise SIN_MAX_LABELS"
        )

"""Changing labels. Each function returns once the change holds on every worker."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypedDict

from pydantic import StrictBool, StrictFloat, StrictInt
from pydantic_core import to_json

from sin.labels import label_id
from sin.taxonomy import lineage
from streamer.actions.files.reading import check_parents, definition
from streamer.actions.labels.teaching import await_receipts
from streamer.actions.session import ClusterSession
from streamer.actions.views import Approval, Token
from streamer.clock import now_ms
from streamer.errors import UserError
from topics.messages import Label, Receipt
from topics.records import Command, Definition, Policy, Statement, digest

_LEAST_PERCENT = 10  # a smaller number above 1 is more likely a slip than a target

_CLEARED = {"fallback": False, **dict.fromkeys(("group", "parent", "always", "never", "topic"), "")}


class LabelChange(TypedDict, total=False):
    """The settings that a person can give a label. None resets one to its default."""

    description: str | None
    threshold: StrictFloat | None
    shots: StrictInt | None
    group: str | None
    precision: StrictFloat | None
    parent: str | None
    always: str | None
    never: str | None
    fallback: StrictBool | None
    topic: str | None


def list_labels(session: ClusterSession) -> list[Receipt]:
    """List every label's receipt, with taught labels first."""
    return session.receipts().all()


def revision_of(receipt: Receipt) -> str:
    """Hash what people have made of a label: its names and settings, but not its examples."""
    said = receipt.model_dump(include={"label", "aliases", *LabelChange.__annotations__})
    if receipt.target:  # the audits then move the threshold
        said |= {"threshold": None, "precision": receipt.target.precision}
    return digest(to_json([said, receipt.state == "muted", receipt.state == "retired"]))


def as_seen(
    session: ClusterSession, name: str, revision: str | None, exact: bool = False
) -> Receipt:
    """Return a label's receipt, or refuse if someone has changed the label since `revision`.

    `exact` refuses only a name that has become an alias.
    """
    receipt = session.receipt(name)
    changed = revision not in (None, revision_of(receipt))
    if (exact or changed) and label_id(receipt.label) != label_id(name):
        raise UserError(
            f"{name!r} has meanwhile been renamed or merged, and is now {receipt.label!r}: "
            "nothing was changed"
        )
    if changed:
        raise UserError(f"someone has changed {name!r} meanwhile: look at it, and then try again")
    return receipt


def mute(session: ClusterSession, label: Label, revision: Token | None = None) -> Receipt:
    """Stop a label from tagging, while it goes on learning."""
    return _change(session, definition(_in_use(session, label, revision).label, muted=True))


def unmute(session: ClusterSession, label: Label, revision: Token | None = None) -> Receipt:
    """Let a muted label tag again."""
    return _change(session, definition(_in_use(session, label, revision).label, muted=False))


def retire(session: ClusterSession, label: Label, revision: Token | None = None) -> Receipt:
    """Take a label out of use."""
    return _change(session, definition(as_seen(session, label, revision).label, retired=True))


def restore(session: ClusterSession, label: Label, revision: Token | None = None) -> Receipt:
    """Bring a retired label back."""
    return _change(session, definition(as_seen(session, label, revision).label, retired=False))


def approve(session: ClusterSession, label: Label, revision: Token | None = None) -> Receipt:
    """Let a label go live although approval is required."""
    return _change(session, definition(_in_use(session, label, revision).label, approved=True))


def settings_change(name: str, settings: Mapping[str, Any]) -> Definition:
    """Check new settings, and make the command that sets them. None resets one."""
    settings = {x: _CLEARED.get(x) if value is None else value for x, value in settings.items()}
    if "precision" in settings:
        settings = {**settings, "precision": _precision_target(settings)}
    unset = [field for field, value in settings.items() if value is None]
    ended = {"precision": 0} if settings.get("threshold") is not None else {}
    return definition(name, unset=unset or None, **{**ended, **settings})


def _precision_target(settings: Mapping[str, Any]) -> Any:
    if (precision := settings["precision"]) is None:
        return 0
    if settings.get("threshold") is not None:
        raise UserError("a precision target sets the threshold: give one of the two")
    with suppress(ValueError):
        share = float(str(precision).removesuffix("%"))
        if share >= _LEAST_PERCENT or str(precision).endswith("%"):
            share = round(share / 100, 6)
        if 0 < share < 1:
            return share
    raise UserError("a precision target is above 0 and below 1, such as 0.9 or 90%")


def rename(
    session: ClusterSession,
    label: Label,
    name: Label,
    exact: StrictBool = False,
    revision: Token | None = None,
) -> Receipt:
    """Give a label a new name, and keep the old one as an alias.

    With `exact`, a `label` that is only an alias by now is refused.
    """
    receipt, meant = as_seen(session, label, revision, exact), session.receipts().meant(name)
    other = session.receipts().get(meant)
    name = name if other else meant
    if other and other.label != receipt.label:
        owner = "" if label_id(other.label) == label_id(meant) else f" as a name of {other.label!r}"
        raise UserError(f"{name!r} is taken{owner}: choose another name, or merge the two labels")
    changed = _change(session, definition(receipt.label, name=name))
    if changed.label != name.strip():
        raise UserError(f"someone gave {name!r} to another label just now: choose another name")
    return changed


def merge(
    session: ClusterSession,
    label: Label,
    into: Label,
    exact: StrictBool = False,
    revision: Token | None = None,
) -> Receipt:
    """Move a label's examples into another, and keep its name as an alias.

    With `exact`, a `label` that is only an alias by now is refused.
    """
    source, target = as_seen(session, label, revision, exact), _in_use(session, into)
    if source.label == target.label:
        if label_id(label) == label_id(into):
            raise UserError(f"{label!r} cannot be merged into itself: name another label")
        return target
    if source.past and not target.past and target.state == "collecting":
        raise UserError(
            f"what the model was trained to know of {source.label!r} cannot move to "
            f"{target.label!r}, which is not live: merge them the other way round, then rename"
        )
    parents, merged = session.register().parents(), definition(source.label, into=target.label)
    if (gone := session.label(label)) in lineage(session.label(into), parents):
        # The target takes the place of its ancestor in the tree.
        above = session.register().as_set(gone).parent if gone in parents else ""
        define(session, [definition(target.label, parent=above), merged])
        return session.receipt(into)
    return _change(session, merged)


def merge_warnings(session: ClusterSession, label: Label, into: Label) -> dict[str, list[str]]:
    """List what a merge would stop or drop."""
    source, target = session.receipt(label), _in_use(session, into)
    if source.label == target.label:
        return {"warnings": []}
    found, needs = [], target.needed - target.positives - source.positives
    unapproved = (
        session.register().approval
        and not session.register().settings(session.label(into)).approved
    )
    if source.state == "live" and target.state != "live":
        causes = {"is muted": target.state == "muted", "is not approved": unapproved}
        causes[f"would need {needs} more examples"] = needs > 0
        if cause := " and ".join(text for text, holds in causes.items() if holds):
            found.append(f"{target.label!r} {cause}, so the items of {source.label!r} get no tag")
    own = {"description": "description", "group": "group", "threshold": "threshold"}
    own |= {"shots": "number of shots", "target": "precision target", "accuracy": "accuracy"}
    own |= {"always": "always pattern", "never": "never pattern", "topic": "topic"}
    own |= {"fallback": "role as a fallback", "parent": "parent"}
    if source.parent == target.label:
        del own["parent"]
    lost = [text for x, text in own.items() if getattr(source, x) not in (None, getattr(target, x))]
    if lost:
        found.append(f"{source.label!r} loses its {', '.join(lost)}")
    return {"warnings": found}


def approval(session: ClusterSession) -> Approval:
    """Say whether new labels wait for approval."""
    return Approval(required=session.register().approval)


def require_approval(session: ClusterSession, required: StrictBool) -> Approval:
    """Make new labels wait for approval, or stop that.

    Labels that have their examples by now count as approved.
    """
    if required != session.register().approval:
        ready = [r for r in session.receipts().all() if not r.past and r.positives >= r.needed]
        approvals = [definition(receipt.label, approved=True) for receipt in ready]
        define(session, [*approvals, Policy(approval=required, ts=0)])
    return approval(session)


def define(session: ClusterSession, commands: Sequence[Definition | Policy]) -> list[Receipt]:
    """Send commands, wait until they hold, and return the receipts of the labels they define."""
    labels = submit(session, commands)
    return await_receipts(session, labels)


def submit(session: ClusterSession, commands: Sequence[Definition | Policy]) -> list[str]:
    """Send commands without waiting, and return the names of the labels they define."""
    definitions = [each for each in commands if isinstance(each, Definition)]
    if commands:
        _check_label_limit(session, definitions)
        check_parents(session.register(), definitions)
        for topic in sorted({each.topic for each in definitions if each.topic}):
            session.cluster.check_route(topic)
        ts = max(now_ms(), session.register().latest + 1)
        publish(session, _stamped(commands, ts, session.source))
    return [each.label for each in definitions]


def publish(session: ClusterSession, commands: Iterable[Command | Statement]) -> None:
    """Write records straight to the evidence topic: they need no item to be joined with."""
    session.cluster.produce(
        session.topics.evidence, ((each.key, each.encode()) for each in commands)
    )


def _change(session: ClusterSession, change: Definition) -> Receipt:
    define(session, [change])
    return session.receipt(change.label)


def _stamped(commands: Sequence[Definition | Policy], ts: int, source: str) -> Iterator[Command]:
    """Give the commands a source if they have none, and date them from `ts` on.

    That must be later than every earlier command, or a slow clock would void them.
    """
    for command in commands:
        yield type(command).model_validate(
            command.model_dump() | {"ts": ts, "source": command.source or source}
        )
        ts += isinstance(command, Definition) and bool(command.name or command.into)


def _in_use(session: ClusterSession, name: str, revision: str | None = None) -> Receipt:
    if (receipt := as_seen(session, name, revision)).state == "retired":
        raise UserError(f"{receipt.label!r} is retired: restore it first")
    return receipt


def _check_label_limit(session: ClusterSession, definitions: Sequence[Definition]) -> None:
    """Refuse to exceed SIN_MAX_LABELS by setting up or restoring labels.

    The collector applies the limit to all other labels.
    """
    receipts, added = session.receipts(), set()
    for each in definitions:
        held = receipts.get(each.label)
        restored = held and held.state == "retired" and each.retired is False
        given = (each.description, each.shots, each.threshold) != (None, None, None)
        given |= any((each.group, each.precision, each.parent, each.always, each.fallback))
        if each.parent and not receipts.get(each.parent):
            added.add(label_id(each.parent))
        if restored or (given and not (held or each.retired)):
            added.add(label_id(each.label))
    taught = sum(not r.past and r.state in ("live", "muted") for r in receipts.all())
    if added and taught + len(added) > (limit := session.cluster.settings.max_labels):
        raise UserError(
            f"there would be more than {limit} labels; retire some, or raise SIN_MAX_LABELS"
        )

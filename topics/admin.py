"""Creating the topics, and verifying those that exist."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from kafka.admin import ConfigResource, KafkaAdminClient
from kafka.errors import (
    ClusterAuthorizationFailedError,
    InvalidConfigurationError,
    InvalidReplicationFactorError,
    KafkaError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from topics.specs import TopicSpec

_VISIBLE_WITHIN = 20.0
_FORBIDDEN = (TopicAuthorizationFailedError, ClusterAuthorizationFailedError)
_CONFIG_REFUSED = (PolicyViolationError, InvalidConfigurationError)


class TopicError(Exception):
    """Topics are missing or set up in a way that would lose data."""


@dataclass
class TopicStatus:
    """One topic as the broker shows it. `problems` would lose data; `notes` are worth knowing."""

    spec: TopicSpec
    hidden: bool = False  # the ACLs hide it, so it may or may not exist
    partitions: int = 0
    replication: int = 0
    allowed: frozenset[str] | None = None  # operations, as in READ; None if the broker is silent
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    identity: str | None = None  # changes when the topic is made again
    lacking: dict[str, str] = field(default_factory=dict)  # the advised configs that it exceeds
    shows_configs: bool = True

    @property
    def missing(self) -> bool:
        return not (self.partitions or self.hidden)


def ensure_topics(admin: KafkaAdminClient, specs: Sequence[TopicSpec]) -> list[TopicStatus]:
    """Create the missing topics, and raise `TopicError` if one is set up to lose data.

    Call it before any client starts: in a topic that the broker auto-creates, evidence would be
    deleted after a week.
    """
    found = inspect_topics(admin, specs)
    if absent := [each.spec.name for each in found if each.missing and each.spec.foreign]:
        raise TopicError(foreign_missing(absent))
    if hidden := [each.spec.name for each in found if each.hidden]:
        raise TopicError(
            f"the ACLs do not let this client see {', '.join(hidden)}: "
            "have an administrator grant what `topics print` lists"
        )
    if missing := [each.spec for each in found if each.missing]:
        create(admin, missing)
        found = _wait_until_visible(admin, specs)
    if problems := [f"{each.spec.name} {problem}" for each in found for problem in each.problems]:
        raise TopicError(f"{'; '.join(problems)}: change the topics, or use another SIN_PREFIX")
    return found


def foreign_missing(names: Sequence[str]) -> str:
    """Word the error for input topics of the user's that do not exist."""
    return (
        f"there is no topic {', '.join(names)}, and input topics of yours are never created: "
        "correct SIN_ITEMS_FROM or SIN_ANNOTATIONS_FROM"
    )


def inspect_topics(admin: KafkaAdminClient, specs: Sequence[TopicSpec]) -> list[TopicStatus]:
    """Describe and check the topics, without changing anything."""
    described = {each["name"]: each for each in admin.describe_topics([s.name for s in specs])}
    found = [_from_metadata(spec, described[spec.name]) for spec in specs]
    if checked := [
        each for each in found if each.partitions and (each.spec.configs or each.spec.largest)
    ]:
        resources = [ConfigResource("TOPIC", each.spec.name) for each in checked]
        # A refusal comes back as no configs.
        configs = admin.describe_configs(resources, config_filter="all").get("topic", {})
        for each in checked:
            shown = configs.get(each.spec.name, {})
            _check_configs(each, {key: config["value"] for key, config in shown.items()})
    return found


def identity_of(described: Mapping[str, Any]) -> str | None:
    """Return a topic's id, which changes when it is made again, or None if it is missing."""
    return str(described.get("topic_id")) if described["partitions"] else None


def _from_metadata(spec: TopicSpec, described: Mapping[str, Any]) -> TopicStatus:
    partitions = described["partitions"]
    allowed = frozenset(described.get("authorized_operations") or ())
    found = TopicStatus(
        spec,
        hidden=described["error_code"] == TopicAuthorizationFailedError.errno,
        partitions=len(partitions),
        replication=min((len(each["replica_nodes"]) for each in partitions), default=0),
        allowed=allowed if "DESCRIBE" in allowed else None,
        identity=identity_of(described),
    )
    if spec.ordered and found.partitions > 1:
        found.problems.append(f"has {found.partitions} partitions and needs 1")
    if 0 < found.replication < (spec.replication or 0):
        found.notes.append(
            f"has replication {found.replication}, below SIN_REPLICATION={spec.replication}"
        )
    return found


def _check_configs(found: TopicStatus, values: Mapping[str, str | None]) -> None:
    spec, unseen = found.spec, []
    for key, wanted in spec.configs.items():
        value, least = values.get(key), spec.at_least.get(key)
        if value is None:
            unseen.append(f"{key}={wanted}")
        elif least and value.isdigit() and int(value) >= least:
            found.notes.append(f"has {key}={value}: workers that lag so far lose annotations")
        elif value != wanted:
            otherwise = f" (or at least {least})" if least else ""
            found.problems.append(f"has {key}={value} and needs {key}={wanted}{otherwise}")
    if (limit := values.get("max.message.bytes") or "").isdigit() and int(limit) < spec.largest:
        found.notes.append(
            f"has max.message.bytes={limit}, and a record can take {spec.largest:,}: a worker "
            "that has to write one so large stops"
        )
    acks = values.get("min.insync.replicas") or ""
    if acks.isdigit() and int(acks) > found.replication:
        found.notes.append(
            f"has min.insync.replicas={acks}, above its {found.replication} replicas"
        )
    if spec.configs and values.get("unclean.leader.election.enable") == "true":
        found.notes.append("allows unclean leader elections, which can lose what was acknowledged")
    if unseen:
        found.shows_configs = False
        found.notes.append(f"does not show its configs: make sure that it has {' '.join(unseen)}")
    for key, advised in spec.advised.items():
        if (value := values.get(key) or "").isdigit() and int(value) > int(advised):
            found.lacking[key] = advised
            found.notes.append(
                f"lacks {key}={advised}, so forgotten items stay on disk beyond SIN_FORGET_WITHIN"
            )


def apply_advised(admin: KafkaAdminClient, found: Sequence[TopicStatus]) -> list[TopicStatus]:
    """Give topics the advised configs that they lack, and describe them again.

    Where the cluster refuses, the topic's notes go on saying what it lacks.
    """
    resources = [ConfigResource("TOPIC", x.spec.name, x.lacking) for x in found if x.lacking]
    if not resources:
        return list(found)
    with suppress(KafkaError):  # the other kind of request would reset every config left out
        admin.alter_configs(resources, raise_on_unknown=False, incremental=True)
    return inspect_topics(admin, [each.spec for each in found])


def create(admin: KafkaAdminClient, specs: Sequence[TopicSpec], *, dry_run: bool = False) -> None:
    """Create the topics. If the cluster refuses the advised configs, ask again without them."""
    errors = _create_topics(
        admin, {s.name: _creation_request(s, s.advised) for s in specs}, dry_run
    )
    disliked = [s for s in specs if s.advised and isinstance(errors.get(s.name), _CONFIG_REFUSED)]
    if disliked:
        for spec in disliked:
            del errors[spec.name]
        errors |= _create_topics(
            admin, {s.name: _creation_request(s, {}) for s in disliked}, dry_run
        )
    if not (refused := [spec for spec in specs if spec.name in errors]):
        return
    error = errors[refused[0].name]
    remedy = "have an administrator create them with the commands from `topics print`"
    if isinstance(error, InvalidReplicationFactorError | PolicyViolationError):
        remedy = f"set SIN_REPLICATION and SIN_PARTITIONS to what it allows, or {remedy}"
    cause = "this client may not" if isinstance(error, _FORBIDDEN) else error.args[0]
    raise TopicError(
        f"the broker refuses to create topics ({cause}): {remedy}. "
        f"Missing: {'; '.join(map(str, refused))}"
    )


def _creation_request(spec: TopicSpec, advised: Mapping[str, str]) -> dict[str, Any]:
    return {
        "num_partitions": spec.partitions,
        "replication_factor": spec.replication or -1,
        "configs": {**advised, **spec.configs},
    }


def _create_topics(
    admin: KafkaAdminClient, wanted: Mapping[str, Any], dry_run: bool
) -> dict[str, Any]:
    results = admin.create_topics(wanted, validate_only=dry_run, raise_errors=False)["topics"]
    errors = {}
    for result in results:
        if result["error_code"] not in (0, TopicAlreadyExistsError.errno):
            kind = for_code(result["error_code"])
            errors[result["name"]] = kind((result["error_message"] or kind.__name__).rstrip("."))
    return errors


def _wait_until_visible(admin: KafkaAdminClient, specs: Sequence[TopicSpec]) -> list[TopicStatus]:
    """Wait for new topics to reach the broker's metadata."""
    deadline = time.monotonic() + _VISIBLE_WITHIN
    while True:
        found = inspect_topics(admin, specs)
        if not (absent := [each.spec.name for each in found if not each.partitions]):
            return found
        if time.monotonic() > deadline:
            raise TopicError(f"the broker does not describe {', '.join(absent)}: check its log")
        time.sleep(0.05)

"""The ACLs that sin-streamer needs, and Kafka's own commands for creating its topics and ACLs."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from topics.specs import Topics, TopicSpec


@dataclass(frozen=True)
class Grant:
    """The operations allowed on one topic or group, spelt as for `kafka-acls.sh`.

    Each implies Describe. A worker cannot start without the `needed` ones. The `further` ones serve
    the commands, the console, and the check of a topic's configuration.
    """

    resource: Literal["topic", "group"]
    name: str
    needed: tuple[str, ...]
    further: tuple[str, ...] = ()
    prefixed: bool = False

    @property
    def operations(self) -> tuple[str, ...]:
        return self.needed + self.further


def grants(topics: Topics, foreign: Sequence[str] = (), flat: str | None = None) -> list[Grant]:
    """List the rights on our topics and groups, on `foreign` input topics and on a `flat` one."""
    read, write, configs = ("Read",), ("Write",), ("DescribeConfigs",)
    return [
        Grant("topic", topics.items, read, write),
        Grant("topic", topics.annotations, read, write),
        Grant("topic", topics.predictions, write, read),
        Grant("topic", topics.labels, read + write, configs),
        Grant("topic", topics.dead_letters, write, read),
        Grant("topic", topics.join, (*read, *write, "Delete"), configs),
        *(
            Grant("topic", name, read + write, configs)
            for name in (topics.evidence, topics.jobs, topics.heads, topics.tasks)
        ),
        *(Grant("topic", name, read) for name in foreign),
        *([Grant("topic", flat, write)] if flat else []),
        Grant("group", topics.group(""), read, prefixed=True),
    ]


def topic_commands(specs: Iterable[TopicSpec], servers: str) -> Iterator[str]:
    """Yield a `kafka-topics.sh` command for each topic.

    Each ends in "$@", so that the script's caller can add `--command-config`.
    """
    for spec in specs:
        words = ["--create", "--if-not-exists", "--topic", spec.name]
        words += ["--partitions", str(spec.partitions)]
        if spec.replication:
            words += ["--replication-factor", str(spec.replication)]
        for config in {**spec.configs, **spec.advised}.items():
            words += ["--config", "=".join(config)]
        yield _command("kafka-topics.sh", servers, words)


def acl_commands(grants: Iterable[Grant], servers: str, principal: str) -> Iterator[str]:
    """Yield a `kafka-acls.sh` command for each set of resources with the same rights."""
    alike = defaultdict(list)
    for grant in grants:
        alike[grant.resource, tuple(sorted(grant.operations)), grant.prefixed].append(grant.name)
    for (resource, operations, prefixed), names in alike.items():
        words = ["--add", "--allow-principal", principal]
        words += [word for operation in operations for word in ("--operation", operation)]
        words += [word for name in names for word in (f"--{resource}", name)]
        if prefixed:
            words += ["--resource-pattern-type", "prefixed"]
        yield _command("kafka-acls.sh", servers, words)


def _command(tool: str, servers: str, words: list[str]) -> str:
    return f'{shlex.join([tool, "--bootstrap-server", servers, *words])} "$@"'

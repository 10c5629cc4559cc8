"""The topics and ACLs, as commands for Kafka's own tools."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from topics.acls import Grant
from topics.specs import TopicSpec


def topic_commands(specs: Iterable[TopicSpec], servers: str) -> Iterator[str]:
    """Each ends in "$@", so that the script's caller can add `--command-config`."""
    for spec in specs:
        words = ["--create", "--if-not-exists", "--topic", spec.name]
        words += ["--partitions", str(spec.partitions)]
        if spec.replication:
            words += ["--replication-factor", str(spec.replication)]
        for config in {**spec.configs, **spec.advised}.items():
            words += ["--config", "=".join(config)]
        yield _command("kafka-topics.sh", servers, words)


def acl_commands(grants: Iterable[Grant], servers: str, principal: str) -> Iterator[str]:
    """Resources with the same rights share a command."""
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

"""Creating the topics, and verifying those that exist."""

import time
from collections.abc import Sequence

from kafka.admin import ConfigResource, KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError, for_code

from topics.specs import TopicSpec

_VISIBLE_WITHIN = 20.0


class TopicError(Exception):
    """Topics are missing or set up in a way that would lose data."""


def ensure_topics(admin: KafkaAdminClient, specs: Sequence[TopicSpec]) -> None:
    """Run before any client starts: a broker that auto-creates `evidence` deletes it in a week."""
    existing = set(admin.list_topics())
    if missing := [spec for spec in specs if spec.name not in existing]:
        _create(admin, missing)
    partitions = _partition_counts(admin, specs)
    checked = [ConfigResource("TOPIC", spec.name) for spec in specs if spec.configs]
    configs = admin.describe_configs(checked, config_filter="all")["topic"]
    problems = []
    for spec in specs:
        if spec.ordered and partitions[spec.name] != 1:
            problems.append(f"{spec.name} has {partitions[spec.name]} partitions and needs 1")
        for key, wanted in spec.configs.items():
            if (found := configs[spec.name].get(key, {}).get("value")) != wanted:
                problems.append(f"{spec.name} has {key}={found} and needs {key}={wanted}")
    if problems:
        raise TopicError(f"{'; '.join(problems)}: change the topics, or use another SIN_PREFIX")


def _create(admin: KafkaAdminClient, specs: Sequence[TopicSpec]) -> None:
    # The replication factor is left to the broker's default.
    wanted = {
        spec.name: {"num_partitions": spec.partitions, "configs": {**spec.advised, **spec.configs}}
        for spec in specs
    }
    errors = {
        result["name"]: for_code(result["error_code"])
        for result in admin.create_topics(wanted, raise_errors=False)["topics"]
        if result["error_code"] not in (0, TopicAlreadyExistsError.errno)
    }
    if refused := [spec for spec in specs if spec.name in errors]:
        listed = "; ".join(
            " ".join([s.name, f"partitions={s.partitions}", *map("=".join, s.configs.items())])
            for s in refused
        )
        cause = errors[refused[0].name].__name__
        raise TopicError(f"the broker refused to create topics ({cause}); create them: {listed}")


def _partition_counts(admin: KafkaAdminClient, specs: Sequence[TopicSpec]) -> dict[str, int]:
    """Waits for new topics to reach the broker's metadata."""
    deadline = time.monotonic() + _VISIBLE_WITHIN
    while True:
        described = admin.describe_topics([spec.name for spec in specs])
        counts = {topic["name"]: len(topic["partitions"]) for topic in described}
        if not (absent := [spec.name for spec in specs if not counts.get(spec.name)]):
            return counts
        if time.monotonic() > deadline:
            raise TopicError(f"the broker does not describe {', '.join(absent)}: check the ACLs")
        time.sleep(0.05)

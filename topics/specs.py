"""The name and configuration of every topic."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

KINDS = (
    *("items", "annotations", "predictions", "labels", "dead_letters"),
    *("join", "evidence", "jobs", "heads", "tasks"),
)
CLIENT_ID = "sin-streamer"
DAY_MS = 24 * 3600 * 1000

_CLIENT = re.compile(rf"{CLIENT_ID}(?:-shots(\d{{1,9}}))?-([^-]*)")
_COMPACTED = {"cleanup.policy": "compact"}
# The joiner trims `join` itself, after it has dealt with each record. The broker cannot know.
_TRIMMED_BY_US = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True)
class TopicSpec:
    """How one topic is to be set up.

    `configs`, and one partition if `ordered`, are required.

    `partitions` and `replication` are only for creation. The `advised` configs are upper limits on
    how long deleted bytes stay. Where a cluster forbids a required value, a number of `at_least`
    this much will do. A `foreign` topic is the user's own: it is read, and never created.
    """

    name: str
    partitions: int = 1
    configs: Mapping[str, str] = field(default_factory=dict)
    ordered: bool = False
    advised: Mapping[str, str] = field(default_factory=dict)
    replication: int | None = None
    at_least: Mapping[str, int] = field(default_factory=dict)
    foreign: bool = False
    largest: int = 0  # the size in bytes of the largest record that we may write to it

    def __str__(self) -> str:
        shape = {"partitions": self.partitions, "replication": self.replication, **self.configs}
        return " ".join([self.name, *(f"{key}={value}" for key, value in shape.items() if value)])


@dataclass(frozen=True)
class Topics:
    """The names of the topics and consumer groups under one prefix, unless `names` differ."""

    prefix: str
    names: Mapping[str, str] = field(default_factory=dict, hash=False)  # by one of KINDS

    def name(self, kind: str) -> str:
        """Return the name of the topic of this kind, which is one of `KINDS`."""
        return self.names.get(kind) or f"{self.prefix}.{kind.replace('_', '-')}"

    @property
    def items(self) -> str:
        return self.name("items")

    @property
    def annotations(self) -> str:
        return self.name("annotations")

    @property
    def predictions(self) -> str:
        return self.name("predictions")

    @property
    def labels(self) -> str:
        return self.name("labels")

    @property
    def dead_letters(self) -> str:
        return self.name("dead_letters")

    @property
    def join(self) -> str:
        return self.name("join")

    @property
    def evidence(self) -> str:
        return self.name("evidence")

    @property
    def jobs(self) -> str:
        return self.name("jobs")

    @property
    def heads(self) -> str:
        return self.name("heads")

    @property
    def tasks(self) -> str:
        return self.name("tasks")

    def group(self, agent: str) -> str:
        """Return the name of an agent's consumer group."""
        return f"{self.prefix}.{agent}"

    def specs(
        self,
        partitions: int,
        replication: int | None = None,
        join_retention: Mapping[str, int] | None = None,
        segment_ms: int = DAY_MS,
    ) -> list[TopicSpec]:
        """List how each of our topics is to be set up.

        In the topics that hold something of an item, a segment closes after `segment_ms`.
        """
        rolled = {"segment.ms": str(segment_ms)}
        cleaned = dict.fromkeys(("max.compaction.lag.ms", "delete.retention.ms"), str(segment_ms))
        specs = [
            TopicSpec(self.items, partitions),
            TopicSpec(self.annotations),
            TopicSpec(self.predictions, partitions),
            TopicSpec(self.labels, configs=_COMPACTED),
            TopicSpec(self.dead_letters),
            TopicSpec(
                self.join, partitions, _TRIMMED_BY_US, advised=rolled, at_least=join_retention or {}
            ),
            TopicSpec(self.evidence, configs=_COMPACTED, ordered=True, advised=cleaned),
            TopicSpec(self.jobs, partitions, _COMPACTED),
            TopicSpec(self.heads, configs=_COMPACTED, ordered=True, advised=cleaned),
            TopicSpec(self.tasks, configs=_COMPACTED, ordered=True, advised=cleaned),
        ]
        sizes = {self.items: 0, self.annotations: 0, self.jobs: 2**10, self.tasks: 2**16}
        sizes |= {self.predictions: 2**18 - 2**12, self.labels: 2**18 - 2**12}
        return [
            replace(spec, replication=replication, largest=sizes.get(spec.name, 900_000))
            for spec in specs
        ]


def adapter_name(fingerprint: str) -> str:
    """Name a model's adapters. Each model has its own group, so a new one reads every job."""
    return f"adapter.{fingerprint}"


def client_with_model(fingerprint: str, shots: int | None = None) -> str:
    """Make a client id that shows an agent's model and shots to whoever describes its group."""
    return f"{CLIENT_ID}{f'-shots{shots}' if shots else ''}-{fingerprint}"


def shots_of_client(client_id: str) -> int | None:
    """Read the shots from a client id that `client_with_model` made."""
    found = _CLIENT.fullmatch(client_id)
    return int(found[1]) if found and found[1] else None


def model_of_client(client_id: str) -> str:
    """Read the model's fingerprint from a client id that `client_with_model` made."""
    return found[2] if (found := _CLIENT.fullmatch(client_id)) else "unknown"

"""The name and configuration of every topic."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_COMPACTED = {"cleanup.policy": "compact"}
# Bounds how long the bytes of a forgotten item stay.
_DAILY = {"max.compaction.lag.ms": str(24 * 3600 * 1000)}
# The joiner trims `join` itself, after it has dealt with each record. The broker cannot know.
_TRIMMED_BY_US = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True)
class TopicSpec:
    """`configs`, and one partition if `ordered`, are required; `partitions` only for creation.

    So are the `advised` configs.
    """

    name: str
    partitions: int = 1
    configs: Mapping[str, str] = field(default_factory=dict)
    ordered: bool = False
    advised: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Topics:
    """The names of the topics and consumer groups under one prefix."""

    prefix: str

    @property
    def items(self) -> str:
        return f"{self.prefix}.items"

    @property
    def annotations(self) -> str:
        return f"{self.prefix}.annotations"

    @property
    def predictions(self) -> str:
        return f"{self.prefix}.predictions"

    @property
    def labels(self) -> str:
        return f"{self.prefix}.labels"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def join(self) -> str:
        return f"{self.prefix}.join"

    @property
    def evidence(self) -> str:
        return f"{self.prefix}.evidence"

    @property
    def jobs(self) -> str:
        return f"{self.prefix}.jobs"

    @property
    def heads(self) -> str:
        return f"{self.prefix}.heads"

    @property
    def tasks(self) -> str:
        return f"{self.prefix}.tasks"

    def group(self, agent: str) -> str:
        return f"{self.prefix}.{agent}"

    def specs(self, partitions: int) -> list[TopicSpec]:
        return [
            TopicSpec(self.items, partitions),
            TopicSpec(self.annotations),
            TopicSpec(self.predictions, partitions),
            TopicSpec(self.labels, configs=_COMPACTED),
            TopicSpec(self.dead_letters),
            TopicSpec(self.join, partitions, _TRIMMED_BY_US),
            TopicSpec(self.evidence, configs=_COMPACTED, ordered=True, advised=_DAILY),
            TopicSpec(self.jobs, partitions, _COMPACTED),
            TopicSpec(self.heads, configs=_COMPACTED, ordered=True, advised=_DAILY),
            TopicSpec(self.tasks, configs=_COMPACTED, ordered=True),
        ]

"""The rights that a worker and the commands need on a cluster with ACLs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from topics.specs import Topics


@dataclass(frozen=True)
class Grant:
    """Operations are spelt as `kafka-acls.sh` spells them. Each implies Describe.

    A worker cannot start without the `needed` ones. The `further` ones serve the commands, the
    console, and the check of a topic's configuration.
    """

    resource: Literal["topic", "group"]
    name: str
    needed: tuple[str, ...]
    further: tuple[str, ...] = ()
    prefixed: bool = False

    @property
    def operations(self) -> tuple[str, ...]:
        return self.needed + self.further


def grants(topics: Topics, foreign: Sequence[str] = ()) -> list[Grant]:
    """`foreign` are the user's own input topics."""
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
        Grant("group", topics.group(""), read, prefixed=True),
    ]

"""What the ACLs keep from this client."""

from collections.abc import Iterable

from streamer.settings import Settings
from topics.acls import grants
from topics.admin import Found


def lacking(settings: Settings, found: Iterable[Found], *, needed: bool) -> dict[str, list[str]]:
    """By topic, the operations that a worker `needed`, or else those that only commands use."""
    granted = grants(settings.topics, settings.foreign_topics)
    wanted = {g.name: g.needed if needed else g.further for g in granted if g.resource == "topic"}
    lacks = {
        each.spec.name: [
            operation
            for operation in wanted[each.spec.name]
            if operation != "DescribeConfigs" and operation.upper() not in each.allowed
        ]
        for each in found
        if each.allowed is not None
    }
    return {name: operations for name, operations in lacks.items() if operations}

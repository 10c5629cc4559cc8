"""Sorting the input into what must have a result and what must have a dead letter.

It knows the kinds of bad message that the fault run sends, not every limit of the product.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from benchmarks.checker.reading import Record

Json: TypeAlias = dict[str, Any]


class Place(NamedTuple):
    """Where an input lies in Kafka. `element` is its index, if the message is an array."""

    topic: str
    partition: int
    offset: int
    element: int | None = None


@dataclass
class Inputs:
    """The good items and annotations, and the bad inputs.

    `items` maps ids to their content. An annotation that needs content has it under `item`.
    """

    items: dict[str, Json] = field(default_factory=dict)
    annotations: list[Json] = field(default_factory=list)
    bad: dict[Place, Any] = field(default_factory=dict)


def sort_inputs(
    items: Iterable[Record], annotations: Iterable[Record], width: int | None
) -> Inputs:
    """Tell good inputs from bad ones. Without a `width`, the model reads text."""
    inputs = Inputs()
    for record in items:
        message = parsed(record.value)
        elements = enumerate(message) if isinstance(message, list) else [(None, message)]
        for element, item in elements:
            if _has_content(item, width) and "id" in item:
                inputs.items[item["id"]] = {x: y for x, y in item.items() if x != "id"}
            else:
                inputs.bad[Place(*record[:3], element)] = item

    said = {Place(*record[:3]): parsed(record.value) for record in annotations}
    formed = {place: each for place, each in said.items() if _is_annotation(each, width)}
    contents = {x["item_id"]: x["item"] for x in formed.values() if "item" in x}
    contents |= inputs.items
    for place, each in said.items():
        if place not in formed:
            inputs.bad[place] = each
        elif not any(map(each.get, ("labels", "not_labels", "complete"))):
            inputs.annotations.append(each)
        elif each["item_id"] in contents:
            inputs.annotations.append({"item": contents[each["item_id"]]} | each)
        else:
            inputs.bad[place] = each
    return inputs


def parsed(payload: bytes | None) -> Any:
    """Parse JSON, and leave anything else as bytes."""
    try:
        return json.loads(payload or b"")
    except ValueError:
        return payload


def _has_content(item: Any, width: int | None) -> bool:
    if not isinstance(item, dict):
        return False
    return (
        "features" in item and max(item["features"]["indices"]) < width if width else "text" in item
    )


def _is_annotation(said: Any, width: int | None) -> bool:
    if not (isinstance(said, dict) and "item_id" in said):
        return False
    return "item" not in said or _has_content(said["item"], width)

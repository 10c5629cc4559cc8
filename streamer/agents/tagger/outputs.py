"""Where a prediction goes besides `predictions`: a flat row for a database, and labels' routes."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Raw, json

from streamer.agents.base import Context
from streamer.inputs.registry import Registry, registry_for
from streamer.kafka.async_clients import obstructed, retry_through_outage
from streamer.kafka.publisher import Outgoing, Unsent
from streamer.settings import Settings
from topics.messages import Prediction
from topics.plain import PlainContent, PlainItem, PlainPrediction, encode

log = logging.getLogger(__name__)

_Writer = Callable[[dict[str, Any]], bytes]
# The columns, as Kafka Connect describes them. By its name, Debezium's sink knows a column of JSON.
_KEY: list[dict[str, Any]] = [{"field": "id", "type": "string"}]
_VALUE = [
    *_KEY,
    {"field": "label", "type": "string", "optional": True},
    {"field": "score", "type": "double", "optional": True},
    {"field": "tags", "type": "string", "name": "io.debezium.data.Json"},
    {"field": "model", "type": "string"},
]


class FlatRows:
    """Makes the records of `SIN_FLAT_TOPIC`: one row an item, so an upsert leaves no stale tag."""

    def __init__(self, topic: str, registry: Registry | None) -> None:
        """Write Avro if there is a registry, whose answer this waits for, and else JSON."""
        writer = partial(_avro_writer, registry, topic) if registry else _json_writer
        self._topic, self._key, self._value = topic, writer("Key", _KEY), writer("Value", _VALUE)

    def row(self, prediction: PlainPrediction | Prediction) -> Outgoing:
        """Make the record that replaces an item's row."""
        key, tags = {"id": prediction.id}, {tag.label: tag.score for tag in prediction.tags}
        label, score = next(iter(tags.items()), (None, None))
        row = {"label": label, "score": score, "tags": encode(tags).decode()}
        return Outgoing(
            self._topic, self._key(key), self._value(key | row | {"model": prediction.model})
        )

    def tombstones(self, ids: Iterable[str]) -> list[Outgoing]:
        """Make the records that delete these items' rows."""
        return [Outgoing(self._topic, self._key({"id": item_id}), None) for item_id in ids]


async def flat_rows(settings: Settings) -> FlatRows | None:
    """Prepare to write flat rows, if the settings ask for them."""
    if not settings.flat_topic:
        return None
    make = partial(FlatRows, settings.flat_topic, registry_for(settings))
    return await retry_through_outage(partial(asyncio.to_thread, make))


def _json_writer(part: str, columns: list[dict[str, Any]]) -> _Writer:
    schema = Raw(encode({"type": "struct", "name": f"sin.Row{part}", "fields": columns}))
    return lambda payload: encode({"schema": schema, "payload": payload})


def _avro_writer(
    registry: Registry, topic: str, part: str, columns: list[dict[str, Any]]
) -> _Writer:
    fields = []
    for column in columns:
        kind = column["type"]
        if "name" in column:
            kind = {"type": kind, "connect.name": column["name"]}
        fields.append(
            {"name": column["field"], "type": ["null", kind] if "optional" in column else kind}
        )
    schema = {"type": "record", "name": f"sin.Row{part}", "fields": fields}
    return registry.avro_writer(f"{topic}-{part.lower()}", schema)


def to_routes(
    routes: Mapping[str, str],
    items: Iterable[PlainItem],
    predictions: Iterable[PlainPrediction | Prediction],
    encoded: Iterable[bytes],
) -> Iterator[Outgoing]:
    """Address each prediction, with its item's content, once to each topic that its tags lead to.

    `encoded` holds the predictions as JSON.
    """
    for item, prediction, value in zip(items, predictions, encoded, strict=True):
        if topics := {routes[tag.label] for tag in prediction.tags if tag.label in routes}:
            whole = b"%b,%b" % (value[:-1], encode(PlainContent(item.text, item.features))[1:])
            for topic in topics:
                yield Outgoing(topic, item.id, whole)


class RoutesChanged(Exception):
    """Someone changed the routes while one was broken, so the items must be tagged again."""


async def send_routed(
    context: Context, records: Sequence[Outgoing], routes: Mapping[str, str]
) -> None:
    """Wait until the broker has these records, which `routes` gave, or raise `RoutesChanged`."""
    by_topic: dict[str, list[Outgoing]] = defaultdict(list)
    for record in records:
        by_topic[record.topic].append(record)
    with obstructed(0) as say:
        while by_topic:
            left = await asyncio.gather(*(_try_route(context, *x) for x in by_topic.items()))
            broken = {topic: x for topic, x in zip(by_topic, left, strict=True) if x}
            by_topic = {topic: unsent.records for topic, unsent in broken.items()}
            if broken:
                reason = "; ".join(_why(topic, x.cause, routes) for topic, x in broken.items())
                say(reason)
                log.warning("Waiting, since %s", reason)
                await asyncio.sleep(1)
                if (await context.serving())[1].topics != routes:
                    raise RoutesChanged


async def _try_route(context: Context, topic: str, records: list[Outgoing]) -> Unsent | None:
    # Whoever set the route may have had other settings, or the worker's may have changed since.
    if refusal := context.settings.route_refusal(topic):
        return Unsent(records, refusal)
    return await context.route_publisher.attempt(records, _without_content)


def _why(topic: str, cause: str, routes: Mapping[str, str]) -> str:
    label = min(label for label in routes if routes[label] == topic)
    return f"{label!r} is routed to {topic}, which {cause}: mend the topic, or unset the route"


def _without_content(value: bytes) -> bytes:
    """Cut a routed record down to its prediction, for a topic that refuses it as too large."""
    fields = json.decode(value, type=dict[str, Raw])
    kept = {name: x for name, x in fields.items() if name not in ("text", "features", "meta")}
    return encode(kept | {"content_omitted": True})

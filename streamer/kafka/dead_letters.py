"""Reading the dead letters topic."""

import base64
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from kafka import TopicPartition
from pydantic_core import from_json

from streamer.kafka.cluster import Cluster
from topics.codec import Origin, decode_records
from topics.messages import DeadLetter

_VALUE = rb'"\s*:\s*("(?:[^"\\]|\\.){1,3072}"|-?\d+)'
_ID, _ANY_VALUE = re.compile(rb'"(?:item_)?id' + _VALUE), re.compile(_VALUE)


def with_records(records: Iterable[Any]) -> Iterator[tuple[Any, DeadLetter]]:
    """Yield each record with its dead letter, skipping any record that is not a valid one."""
    for record, letter in decode_records(records, DeadLetter.model_validate_json):
        if letter and _is_base64(letter.payload_b64) and _is_base64(letter.key_b64 or ""):
            yield record, letter


def read_dead_letters(records: Iterable[Any]) -> Iterator[DeadLetter]:
    return (letter for _, letter in with_records(records))


def item_ids_in(letter: DeadLetter) -> set[str]:
    """Return a dead letter's item id, or, if none could be read, whatever may be one.

    In a user's own format that is any short value, and the record's key.
    """
    if letter.item_id is not None:
        return {letter.item_id}
    payload = base64.b64decode(letter.payload_b64)
    values = (_ANY_VALUE if letter.feed else _ID).findall(payload)
    found = {base64.b64decode(letter.key_b64 or "").decode(errors="replace")} - {""}
    for value in values:
        with suppress(ValueError):
            found.add(str(from_json(value)))
    return found


def origin_of(letter: DeadLetter) -> Origin:
    return Origin(letter.topic, letter.partition, letter.offset)


def refusals(
    cluster: Cluster, before: Mapping[TopicPartition, range], sent: Container[Origin]
) -> Iterator[tuple[Any, DeadLetter]]:
    """Yield the dead letters for the `sent` records.

    `before` holds the topic's bounds from before they were sent.
    """
    now = cluster.scanner.bounds(cluster.topics.dead_letters)
    since = {tp: range(before[tp].stop, now[tp].stop) for tp in before}
    for record, letter in with_records(cluster.scanner.read(since)):
        if origin_of(letter) in sent:
            yield record, letter


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(text)
    except ValueError:
        return False
    return True

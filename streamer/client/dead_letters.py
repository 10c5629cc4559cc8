"""Reading the dead letters topic."""

import base64
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

from kafka import TopicPartition

from streamer.client.cluster import Cluster
from topics.codec import Origin, parsed
from topics.messages import DeadLetter


def with_records(records: Iterable[Any]) -> Iterator[tuple[Any, DeadLetter]]:
    """What a stranger wrote is passed over, also if only its base64 is wrong."""
    for record, letter in parsed(records, DeadLetter.model_validate_json):
        if letter and _is_base64(letter.payload_b64) and _is_base64(letter.key_b64 or ""):
            yield record, letter


def read_dead_letters(records: Iterable[Any]) -> Iterator[DeadLetter]:
    return (letter for _, letter in with_records(records))


def origin_of(letter: DeadLetter) -> Origin:
    return Origin(letter.topic, letter.partition, letter.offset)


def refusals(
    cluster: Cluster, before: Mapping[TopicPartition, range], sent: Container[Origin]
) -> Iterator[tuple[Any, DeadLetter]]:
    """Those for the `sent` records. `before` are the topic's bounds from before they were sent."""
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

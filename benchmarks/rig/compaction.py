"""Having the broker compact all that a topic holds."""

from collections.abc import Callable

from benchmarks.checker.reading import read_topic
from benchmarks.rig.deployment import Deployment
from streamer.clock import now_ms

_AHEAD_MS = 30 * 60_000  # Kafka refuses more than an hour


def compact(deployment: Deployment, topic: str) -> Callable[[], bool]:
    """Make the broker compact a topic, and return a check of whether it has finished.

    Kafka never compacts a partition's last segment, and only a write with a later time ends one. So
    each partition gets a tombstone of an unused key. Its time is so far ahead that its own segment
    stays the last, and it is never counted among the removed records.
    """
    ends = {end.partition: end.offset for end in deployment.kafka.ends(topic)}
    deployment.kafka.send(topic, ((n, "end of segment", None) for n in ends), now_ms() + _AHEAD_MS)

    def done() -> bool:
        records = read_topic(deployment.address, topic).records
        keys = [(x.partition, x.key) for x in records if x.offset < ends[x.partition]]
        return len(keys) == len(set(keys))

    return done

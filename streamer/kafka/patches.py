"""Every use of the private parts of aiokafka and kafka-python.

Each patch applies to one client, since the process may have others that are not ours.

- No client asks the broker to create a topic, or a deleted one would come back with the broker's
  defaults. aiokafka has no option for this, and kafka-python ignores its own.
- Consumers read two kinds of batch that would otherwise stop them for good: one with a header
  whose name is not UTF-8, and a control batch that compaction has emptied.
- A group's consumer does not let its idle partitions delay the busy ones.

aiokafka is imported only where it is needed, so that commands start without it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from kafka import KafkaConsumer
from kafka.net.compat import KafkaNetClient
from kafka.record.default_records import DefaultRecordBatch

if TYPE_CHECKING:
    from aiokafka import AIOKafkaConsumer
    from aiokafka.admin import AIOKafkaAdminClient
    from aiokafka.client import AIOKafkaClient

_LENGTH, _ATTRIBUTES, _COUNT = slice(8, 12), 22, slice(57, 61)  # in a batch of format 2
_FORMAT, _CONTROL = 16, 0x20


class ClientWithoutTopicCreation(KafkaNetClient):
    """The `kafka_client` for kafka-python, which does not pass `allow_auto_create_topics` on."""

    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        self.cluster.config["allow_auto_create_topics"] = False


def patched_consumer(**options: Any) -> KafkaConsumer:
    """Make a kafka-python consumer that reads odd batches."""
    consumer = KafkaConsumer(**options)
    _tolerate_odd_batches(consumer._fetcher, "_parse_fetched_data", DefaultRecordBatch)
    return consumer


def known_topic_id(consumer: KafkaConsumer, topic: str) -> Any:
    """Return a topic's id as the consumer last heard it, if it has, without asking the broker."""
    return consumer._cluster.topic_id(topic)


def patched_async_consumer(**options: Any) -> "AIOKafkaConsumer":
    """Make an aiokafka consumer that reads odd batches and creates no topic."""
    consumer = _tolerant_async_consumer()(**options)
    forbid_topic_creation(consumer._client)
    return consumer


def patched_async_admin(**options: Any) -> "AIOKafkaAdminClient":
    """Make an aiokafka admin client that creates no topic by asking about it."""
    from aiokafka.admin import AIOKafkaAdminClient

    admin = AIOKafkaAdminClient(**options)
    forbid_topic_creation(admin._client)
    return admin


def forbid_topic_creation(client: "AIOKafkaClient") -> None:
    """Keep an aiokafka client's metadata requests from creating topics."""
    connect = client._get_conn

    async def connect_without_creation(*arguments: Any, **options: Any) -> Any:
        if link := await connect(*arguments, **options):
            link.__class__ = _connection_without_topic_creation()
        return link

    client._get_conn = connect_without_creation


def disable_prefetch_backoff(consumer: "AIOKafkaConsumer") -> None:
    """Keep a started consumer from polling its idle partitions alone.

    aiokafka does that once fetched records have waited 0.1 s, and the busy partitions then have to
    wait out that long poll.
    """
    consumer._fetcher._prefetch_backoff = 3600.0  # seconds


@cache
def _connection_without_topic_creation() -> type:
    from aiokafka.conn import AIOKafkaConnection
    from aiokafka.protocol.metadata import MetadataRequest

    class Connection(AIOKafkaConnection):
        def send(self, request: Any, expect_response: bool = True) -> Any:
            if isinstance(request, MetadataRequest):
                request._allow_auto_topic_creation = False
            return super().send(request, expect_response)

    return Connection


@cache
def _tolerant_async_consumer() -> type:
    from aiokafka import AIOKafkaConsumer
    from aiokafka.record.default_records import _DefaultRecordBatchPy

    class Consumer(AIOKafkaConsumer):
        def __setattr__(self, name: str, value: Any) -> None:
            if name == "_fetcher" and value:  # `start` makes it, and sets it going at once
                _tolerate_odd_batches(value, "_proc_fetch_request", _DefaultRecordBatchPy)
            super().__setattr__(name, value)

    return Consumer


class _LenientBytes(bytearray):
    """Bytes that decode with replacement characters instead of failing."""

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return _LenientBytes(found) if isinstance(place, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _TolerantBatch:
    """A client's parsed batch, which is parsed again leniently if a header's name is not UTF-8."""

    def __init__(self, parsed: Any, raw: memoryview, in_python: Callable[[bytes], Any]) -> None:
        self._parsed, self._raw, self._in_python = parsed, raw, in_python
        if raw[_ATTRIBUTES] & _CONTROL and not any(raw[_COUNT]):
            # Only for a producer's batch do the clients look for its marker.
            self.producer_id, self.has_producer_id = None, lambda: False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._parsed, name)

    def __next__(self) -> Any:
        return next(iter(self._parsed))

    def __iter__(self) -> Iterator[Any]:
        done = 0
        try:
            for record in self._parsed:
                yield record
                done += 1
        except UnicodeDecodeError:
            again = iter(self._in_python(bytes(self._raw)))
            again._buffer = _LenientBytes(again._buffer)
            yield from islice(again, done, None)


def _tolerate_odd_batches(fetcher: Any, method: str, in_python: Callable[[bytes], Any]) -> None:
    """Give one fetcher its own copy of the method that parses, as neither client has a hook.

    `in_python` is that client's own parser of one batch, not its compiled one.
    """
    parse = getattr(type(fetcher), method)
    names = parse.__globals__ | {
        "MemoryRecords": _tolerant_records(parse.__globals__["MemoryRecords"], in_python)
    }
    setattr(fetcher, method, MethodType(FunctionType(parse.__code__, names), fetcher))


@cache
def _tolerant_records(usual: type, in_python: Callable[[bytes], Any]) -> type:
    class Records:
        def __init__(self, data: bytes) -> None:
            self._records, self._rest = usual(data), memoryview(data)

        def __getattr__(self, name: str) -> Any:
            return getattr(self._records, name)

        def next_batch(self) -> Any:
            if (batch := self._records.next_batch()) is None:
                return None
            size = _LENGTH.stop + int.from_bytes(self._rest[_LENGTH])
            raw, self._rest = self._rest[:size], self._rest[size:]
            return _TolerantBatch(batch, raw, in_python) if raw[_FORMAT] == 2 else batch

    return Records

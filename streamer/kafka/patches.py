"""Record batches that a broker accepts and the Python clients cannot parse.

One has a header whose name is not UTF-8. Another is a control batch that compaction has emptied.
Either would stop a consumer for good. Neither client has a hook, so `tolerate` gives one fetcher
its own copy of the method that parses. Other clients in the process stay as they are.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

_LENGTH, _ATTRIBUTES, _COUNT = slice(8, 12), 22, slice(57, 61)  # in a batch of format 2
_FORMAT, _CONTROL = 16, 0x20


class _Lenient(bytearray):
    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return _Lenient(found) if isinstance(place, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _Batch:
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
            again._buffer = _Lenient(again._buffer)
            yield from islice(again, done, None)


def tolerate(fetcher: Any, method: str, in_python: Callable[[bytes], Any]) -> None:
    """`in_python` is that client's own parser of one batch, not its compiled one."""
    parse = getattr(type(fetcher), method)
    names = parse.__globals__ | {
        "MemoryRecords": _tolerant(parse.__globals__["MemoryRecords"], in_python)
    }
    setattr(fetcher, method, MethodType(FunctionType(parse.__code__, names), fetcher))


@cache
def _tolerant(usual: type, in_python: Callable[[bytes], Any]) -> type:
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
            return _Batch(batch, raw, in_python) if raw[_FORMAT] == 2 else batch

    return Records

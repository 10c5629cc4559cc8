"""The records by which `heads` holds a calibration: a background in pieces, then its manifest."""

from collections.abc import Sequence
from typing import TypeAlias

from topics.records import HeadRecord, Record, decode_any, digest

_PIECE_BYTES = 600_000  # base64 adds a third
_PIECES, MANIFESTS = "background/", "calibration/"  # how their keys begin


class Piece(Record):
    """Part of a safetensors file."""

    base: str
    model: str
    index: int
    data: bytes

    @property
    def key(self) -> str:
        return _piece_key(self.model, self.index)


class Calibration(Record):
    """From here on, workers that were started with the model `base` move to `model`.

    That is `base` with the background in the pieces before this record, or `base` itself.
    `items` holds the hashed id and the time of each row of the background.
    """

    base: str
    model: str
    ts: int
    pieces: int
    items: list[tuple[str, int]]

    @property
    def key(self) -> str:
        return f"{MANIFESTS}{self.base}/{self.model}"

    @property
    def undoes(self) -> bool:
        return self.model == self.base

    @property
    def piece_keys(self) -> list[str]:
        return [_piece_key(self.model, index) for index in range(self.pieces)]

    def describes(self, background: bytes) -> bool:
        return self.model == _fingerprint(self.base, self.ts, background)


HeadsEntry: TypeAlias = HeadRecord | Piece | Calibration


def decode_heads_entry(payload: bytes) -> HeadsEntry:
    return decode_any((HeadRecord, Piece, Calibration), payload)


def calibration_records(
    base: str, ts: int, background: bytes, items: Sequence[tuple[str, int]]
) -> tuple[list[Piece], Calibration]:
    model = _fingerprint(base, ts, background)
    pieces = [
        Piece(base=base, model=model, index=index, data=background[start : start + _PIECE_BYTES])
        for index, start in enumerate(range(0, len(background), _PIECE_BYTES))
    ]
    return pieces, Calibration(base=base, model=model, ts=ts, pieces=len(pieces), items=[*items])


def undoing(base: str, ts: int) -> Calibration:
    return Calibration(base=base, model=base, ts=ts, pieces=0, items=[])


def _fingerprint(base: str, ts: int, background: bytes) -> str:
    """With the time, so that no calibration meets the consumer group of a deleted one."""
    return digest(f"{base} {ts} ".encode() + background)[:8]


def _piece_key(model: str, index: int) -> str:
    return f"{_PIECES}{model}/{index}"

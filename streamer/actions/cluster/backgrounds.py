"""The backgrounds that a cluster stores: writing them, and taking items out of them."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamer.actions.session import Desk
from streamer.clock import now_ms
from topics.backgrounds import MANIFESTS, Calibration, Piece, calibration_records, undoing
from topics.codec import key_text, parsed


def calibrations(desk: Desk) -> list[Calibration]:
    """Of all models, oldest first. The last of each base is the one that counts."""
    found: dict[str, Calibration] = {}
    manifests = (x for x in _records(desk) if key_text(x.key).startswith(MANIFESTS))
    for record, calibration in parsed(manifests, Calibration.decode):
        found.pop(key_text(record.key), None)
        if calibration:
            found[calibration.key] = calibration
    return list(found.values())


def store(
    desk: Desk, base: str, background: bytes, items: Sequence[tuple[str, int]]
) -> Calibration:
    pieces, calibration = calibration_records(base, now_ms(), background, items)
    desk.cluster.produce(desk.topics.heads, ((x.key, x.encode()) for x in pieces))
    return _announce(desk, calibration)


def withdraw(desk: Desk, base: str) -> Calibration:
    return _announce(desk, undoing(base, now_ms()))


def discard(desk: Desk, calibration: Calibration) -> None:
    """For one that no adapter works on, and so none would delete."""
    if calibration in _latest(calibrations(desk)):
        withdraw(desk, calibration.base)
    keys = [*calibration.piece_keys, calibration.key]
    desk.cluster.produce(desk.topics.heads, ((key, None) for key in keys))


def purge(desk: Desk) -> list[Calibration]:
    """Deletes each background that holds a forgotten item. Returns those that replace them."""
    stored, register, successors = calibrations(desk), desk.register(), []
    for each in stored:
        rows = {row for row, item in enumerate(each.items) if register.has_forgotten_rank(*item)}
        if rows:
            if each in _latest(stored):
                successors.append(_reduce(desk, each, rows))
            desk.cluster.produce(desk.topics.heads, ((key, None) for key in each.piece_keys))
    return successors


def _reduce(desk: Desk, calibration: Calibration, rows: set[int]) -> Calibration:
    from safetensors.torch import load, save  # few commands get here, and torch takes seconds

    from sin.calibration import FEWEST_ITEMS, without_rows

    keys = set(calibration.piece_keys)
    records = (record for record in _records(desk) if key_text(record.key) in keys)
    pieces = {piece.index: piece.data for _, piece in parsed(records, Piece.decode) if piece}
    background = b"".join(data for _, data in sorted(pieces.items()))
    items = [item for row, item in enumerate(calibration.items) if row not in rows]
    if len(items) < FEWEST_ITEMS or not calibration.describes(background):
        return withdraw(desk, calibration.base)
    return store(desk, calibration.base, save(without_rows(load(background), rows)), items)


def _latest(stored: Sequence[Calibration]) -> list[Calibration]:
    return list({each.base: each for each in stored}.values())


def _announce(desk: Desk, calibration: Calibration) -> Calibration:
    desk.cluster.produce(desk.topics.heads, [(calibration.key, calibration.encode())])
    return calibration


def _records(desk: Desk) -> Iterator[Any]:
    return desk.cluster.scanner.read(desk.cluster.scanner.bounds(desk.topics.heads))

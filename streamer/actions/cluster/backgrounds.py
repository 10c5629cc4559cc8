"""The backgrounds that a cluster stores: writing them, and taking items out of them."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamer.actions.session import ClusterSession
from streamer.clock import now_ms
from topics.backgrounds import MANIFESTS, Calibration, Piece, calibration_records, undoing
from topics.codec import key_text, parsed


def calibrations(session: ClusterSession) -> list[Calibration]:
    """Of all models, oldest first. The last of each base is the one that counts."""
    found: dict[str, Calibration] = {}
    manifests = (x for x in _records(session) if key_text(x.key).startswith(MANIFESTS))
    for record, calibration in parsed(manifests, Calibration.decode):
        found.pop(key_text(record.key), None)
        if calibration:
            found[calibration.key] = calibration
    return list(found.values())


def store(
    session: ClusterSession, base: str, background: bytes, items: Sequence[tuple[str, int]]
) -> Calibration:
    pieces, calibration = calibration_records(base, now_ms(), background, items)
    session.cluster.produce(session.topics.heads, ((x.key, x.encode()) for x in pieces))
    return _announce(session, calibration)


def withdraw(session: ClusterSession, base: str) -> Calibration:
    return _announce(session, undoing(base, now_ms()))


def discard(session: ClusterSession, calibration: Calibration) -> None:
    """For one that no adapter works on, and so none would delete."""
    if calibration in _latest(calibrations(session)):
        withdraw(session, calibration.base)
    keys = [*calibration.piece_keys, calibration.key]
    session.cluster.produce(session.topics.heads, ((key, None) for key in keys))


def purge(session: ClusterSession) -> list[Calibration]:
    """Deletes each background that holds a forgotten item. Returns those that replace them."""
    stored, register, successors = calibrations(session), session.register(), []
    for each in stored:
        rows = {row for row, item in enumerate(each.items) if register.has_forgotten_rank(*item)}
        if rows:
            if each in _latest(stored):
                successors.append(_reduce(session, each, rows))
            session.cluster.produce(session.topics.heads, ((key, None) for key in each.piece_keys))
    return successors


def _reduce(session: ClusterSession, calibration: Calibration, rows: set[int]) -> Calibration:
    from safetensors.torch import load, save  # few commands get here, and torch takes seconds

    from sin.calibration import FEWEST_ITEMS, without_rows

    keys = set(calibration.piece_keys)
    records = (record for record in _records(session) if key_text(record.key) in keys)
    pieces = {piece.index: piece.data for _, piece in parsed(records, Piece.decode) if piece}
    background = b"".join(data for _, data in sorted(pieces.items()))
    items = [item for row, item in enumerate(calibration.items) if row not in rows]
    if len(items) < FEWEST_ITEMS or not calibration.describes(background):
        return withdraw(session, calibration.base)
    return store(session, calibration.base, save(without_rows(load(background), rows)), items)


def _latest(stored: Sequence[Calibration]) -> list[Calibration]:
    return list({each.base: each for each in stored}.values())


def _announce(session: ClusterSession, calibration: Calibration) -> Calibration:
    session.cluster.produce(session.topics.heads, [(calibration.key, calibration.encode())])
    return calibration


def _records(session: ClusterSession) -> Iterator[Any]:
    return session.cluster.scanner.read(session.cluster.scanner.bounds(session.topics.heads))

"""Saving all that decides a cluster's tags, and making a cluster tag like that again.

A backup is one file of gzipped JSON Lines, so that it is whole or visibly not: a `_Header`, the
pieces of the fitted model's tensors, and the records of the evidence topic.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

from pydantic import ValidationError

from sin.data.files import write_whole
from sin.heads import Table
from sin.labels import example_rank
from sin.model import Model
from streamer.actions.cluster import calibrating, models, thresholds
from streamer.actions.cluster.history import await_labels, check_routes
from streamer.actions.files.export import check_not_empty
from streamer.actions.labels.lifecycle import publish
from streamer.actions.labels.scorer import learnable_items
from streamer.actions.session import ClusterSession
from streamer.actions.views import BackupView, LoadResult
from streamer.agents.adapter.adapting import adapt, read_label
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.heads.fit import StreamFit
from streamer.heads.store import HeadStore
from streamer.ledger import history
from streamer.ledger.history import Change
from streamer.ledger.ledger import Ledger
from topics.heads import BackgroundPiece, Calibration
from topics.records import (
    Answer,
    Basis,
    Command,
    Definition,
    Forgetting,
    Measurement,
    NewerFormat,
    Policy,
    Record,
    Revert,
    Secret,
    Statement,
    decode_evidence,
)

FILE_NAME = "backup.jsonl.gz"
_LONGEST_LINE = 2_000_000  # bytes; a record of a topic has half as many
_COMPARED = 1000  # recent items


class _Header(Record):
    backup: BackupView
    calibration: Calibration | None = None
    undone: bool = False  # by a person, so that the cluster does not calibrate itself


@dataclass
class _Backup:
    """A backup that has been read."""

    about: BackupView
    ledger: Ledger
    fit: StreamFit


def save(session: ClusterSession, folder: Path) -> BackupView:
    """Write a backup into a folder. An earlier one there is replaced only by a whole one."""
    check_not_empty(session.ledger())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with write_whole(folder / FILE_NAME, private=True) as file:
        return write(session, file)


def write(session: ClusterSession, file: IO[bytes]) -> BackupView:
    """Write a backup to an open file."""
    check_not_empty(session.ledger())
    if latest := session.versions().calibration:  # or the thresholds could be another model's
        calibrating.await_relearning(session, latest)
    calibration, pieces = _fitted(session)
    ledger, versions = session.ledger(), session.versions()
    if versions.calibration is not latest:
        raise models.Changing
    register = ledger.register
    about = BackupView(
        ts=now_ms(),
        source=session.source,
        deployed=versions.deployed.fingerprint,
        model=versions.learning.fingerprint,
        labels=len(ledger.label_ids()),
    )
    forgotten = register.forgotten()
    records = chain(
        [_Header(backup=about, calibration=calibration, undone=_is_undone(session)), *pieces],
        register.keyed(x for x in forgotten if not x.keyed),
        (x for x in forgotten if x.keyed),
        register.commands(),
        register.reverts(),
        register.answers(),
        (statement for statement, _ in ledger.history()),
    )
    with gzip.GzipFile("", "wb", compresslevel=3, fileobj=file) as packed:
        packed.writelines(record.encode() + b"\n" for record in records)
    return about


def load(session: ClusterSession, file: IO[bytes], dry_run: bool = False) -> LoadResult:
    """Make the cluster's labels and fitted model those of a backup, or only say what would change.

    What the cluster has beyond the backup is reverted. What either has forgotten stays forgotten.
    """
    saved, deployed = _read(file), session.versions().deployed
    fits = saved.about.deployed in (deployed.fingerprint, *deployed.former_fingerprints)
    before = session.ledger()
    forgettings = list(_missing_forgettings(before, saved.ledger))
    after, reverts = _tried(before, saved.ledger, forgettings, session.source)
    fit = _without_forgotten(saved, before, after)
    data = fit.encode()
    changes_model = fits and data != _joined(_fitted(session)[1])
    kept, retunes = data == saved.fit.encode(), fits and bool(saved.fit.tuning and not fit.tuning)
    result = LoadResult(
        backup=saved.about,
        labels=history.differences(before, after),
        reverted=sum(len(x.reverts) for x in reverts),
        forgets=sum(isinstance(x, Forgetting) for x in forgettings),
        model="changes" if changes_model else "stays" if fits else "does not fit",
        retuning=retunes or None,
        done=not dry_run,
    )
    check_routes(session, result.labels)
    if dry_run:
        model = fit.applied_to(deployed) if changes_model else session.model()
        result.compared, result.share_changed = _tags_changed(session, model, after)
        return result
    models.cancel_tuning(session, deployed.fingerprint)  # which has read other labels
    publish(session, forgettings)
    thresholds.settle(session)  # now, so that it is reverted with the rest
    ledger = session.ledger()
    _, reverts = _tried(ledger, saved.ledger, [], session.source)
    # The labels follow the model at once, and the old one tags until they are learnt.
    switches = changes_model or (fits and fit.undone and not _is_undone(session))
    ours = _switch_model(session, fit) if switches else None
    learning = session.versions().learning.fingerprint
    audits = _audits(ledger, saved.ledger, {saved.about.model: learning} if fits and kept else {})
    publish(session, chain(_missing_changes(ledger, saved.ledger), reverts, audits))
    if ours:
        calibrating.await_relearning(session, ours)
        publish(session, session.register().measurements.values())  # to wait for their receipts
    await_labels(session)
    if retunes:
        models.request_tuning(session, deployed.fingerprint)
    return result


def _is_undone(session: ClusterSession) -> bool:
    latest = session.versions().calibration
    return bool(latest and latest.stops_calibrating)


def _fitted(session: ClusterSession) -> tuple[Calibration | None, list[BackgroundPiece]]:
    """Read the calibration that is in force, with the pieces of its tensors."""
    calibration = session.versions().calibration
    if not calibration or calibration.undoes:
        return None, []
    return calibration, models.read_pieces(session, calibration)


def _joined(pieces: Iterable[BackgroundPiece]) -> bytes:
    return b"".join(piece.data for piece in pieces)


def _read(file: IO[bytes]) -> _Backup:
    """Read a whole backup, or raise `UserError`."""
    ledger = Ledger()
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as packed, ledger.batch():
            lines = iter(partial(packed.readline, _LONGEST_LINE), b"")
            header = _Header.decode(next(lines, b""))
            fitted = header.calibration
            background = _joined(
                map(BackgroundPiece.decode, islice(lines, fitted.pieces if fitted else 0))
            )
            for line in lines:
                ledger.add(decode_evidence(line))
    except (gzip.BadGzipFile, EOFError, zlib.error, ValidationError):
        raise UserError("this is no backup, or it is damaged: nothing was changed") from None
    except NewerFormat as error:
        raise UserError(str(error)) from None
    if fitted and not fitted.describes(background):
        raise UserError("the backup's fitted model is damaged: nothing was changed")
    fit = StreamFit.decode(fitted, background) if fitted else StreamFit()
    return _Backup(header.backup, ledger, replace(fit, undone=header.undone))


def _tried(
    ledger: Ledger, saved: Ledger, forgettings: Iterable[Command], source: str
) -> tuple[Ledger, list[Revert]]:
    """Load a backup into a copy of the cluster's ledger. Return that, and the reverts made."""
    after = ledger.copy()
    with after.batch():
        audits = _audits(ledger, saved, {})
        for record in chain(forgettings, _missing_changes(ledger, saved), audits):
            after.add(record)
        surplus = (x for x in _changes(ledger) if not _has(saved, x))
        reverts = history.reverts_of(after, surplus, ts=now_ms(), source=source)
        for revert in reverts:
            after.add(revert)
    return after, reverts


def _changes(ledger: Ledger) -> Iterator[Change]:
    """Yield all changes, beginning with the reverts, so that nothing void is ever in force."""
    yield from ledger.register.reverts()
    yield from (x for x in ledger.register.commands() if isinstance(x, Definition | Policy))
    yield from (statement for statement, _ in ledger.history())


def _has(ledger: Ledger, change: Change) -> bool:
    """Tell whether a ledger has a change, be it joined with other content."""
    if ledger.holds(change):
        return True
    said = ledger.statements(change.item_id) if isinstance(change, Statement) else ()
    return any(statement.identity == change.identity for statement in said)


def _missing_changes(cluster: Ledger, saved: Ledger) -> Iterator[Change]:
    for change in _changes(saved):
        item = example_rank(change.item_id) if isinstance(change, Statement) else None
        if not (cluster.holds(change) or (item and _forgotten_since(cluster, saved, item))):
            yield change


def _forgotten_since(cluster: Ledger, saved: Ledger, rank: str) -> bool:
    """Tell whether the cluster has forgotten an item in a way that the backup knows nothing of.

    Then all that the backup has of it stays out, whatever its time.
    """
    ours, theirs = (x.register.forgotten_rank_until(rank) or 0 for x in (cluster, saved))
    return ours > theirs


def _missing_forgettings(cluster: Ledger, saved: Ledger) -> Iterator[Secret | Forgetting]:
    """Yield what the cluster has yet to forget, without the offsets of other topics."""
    known = {(x.forget, x.ts) for x in cluster.register.forgotten()}
    if missing := [x for x in saved.register.forgotten() if (x.forget, x.ts) not in known]:
        yield from (x for x in saved.register.commands() if isinstance(x, Secret))
        yield from (Forgetting(forget=x.forget, ts=x.ts, keyed=x.keyed) for x in missing)


def _audits(
    cluster: Ledger, saved: Ledger, models_now: dict[str, str]
) -> Iterator[Answer | Measurement]:
    """Yield the backup's audits, and blanks that overwrite the cluster's others.

    `models_now` has the fingerprint that the backup's model has on this cluster.
    """
    ours, theirs = cluster.register, saved.register
    last = max((x.generation or 0 for x in ours.measurements.values()), default=0)
    newer = {"generation": last + 1}
    for label in ours.measurements.keys() - theirs.measurements.keys():
        blank = dict.fromkeys(["accuracy", "target", "threshold"])
        yield ours.measurements[label].model_copy(update=blank | newer | {"digest": ""})
    answers = {x.key: x for x in theirs.answers() if not _forgotten_since(cluster, saved, x.item)}
    for other in list(ours.answers()):
        if other.key not in answers:
            yield other.model_copy(update={"audited": None})

    def moved(basis: Basis) -> Basis:
        return basis.model_copy(update={"model": models_now.get(basis.model, basis.model)})

    yield from (
        x.model_copy(update={"audited": moved(x.audited)}) for x in answers.values() if x.audited
    )
    for x in theirs.measurements.values():
        yield x.model_copy(update=newer | {"basis": moved(x.basis)})


def _without_forgotten(saved: _Backup, before: Ledger, after: Ledger) -> StreamFit:
    """Take out of a backup's fitted model what either side has forgotten."""

    def is_forgotten(rank: str, ts: int) -> bool:
        by_either = after.register.has_forgotten_rank(rank, ts)
        return by_either or _forgotten_since(before, saved.ledger, rank)

    return saved.fit.without(is_forgotten)


def _switch_model(session: ClusterSession, fit: StreamFit) -> Calibration:
    """Announce the backup's model, for which no thresholds are to be carried over."""
    base = session.versions().deployed.fingerprint
    if not fit.tensors and (carried := session.stored_models().carried.get(base)):
        models.delete_records(session, [carried.key])
    return models.store(session, base, fit, "loaded")


def _tags_changed(session: ClusterSession, model: Model, after: Ledger) -> tuple[int, float | None]:
    """Count the recent items that are compared, and give the share that would get other tags."""
    _, inputs = learnable_items(session.model(), session.recent.sample()[:_COMPARED])
    if not inputs:
        return 0, None
    store, shots = HeadStore(model), session.cluster.settings.shots
    for label in {*after.label_ids(), *after.names.aliases()}:
        store.add(*adapt(model, [read_label(after, model, label, shots)]))

    def tags(model: Model, table: Table) -> list[set[str]]:
        return [{tag.label for tag in result.tags} for result in model.tag(inputs, table)]

    old, new = tags(session.model(), session.served().table), tags(model, store.served().table)
    return len(inputs), sum(x != y for x, y in zip(old, new, strict=True)) / len(inputs)

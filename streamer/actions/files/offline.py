"""`tag` without Kafka: the worker's own joiner, ledger and adapter, fed from a file."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from torch.nn.functional import normalize

from sin.content import Content
from sin.data.files import place
from sin.heads import Table
from sin.labels import Evidence
from sin.lessons import Taught
from sin.model import Model
from sin.models.builtin.model import BuiltinModel
from sin.progress import Track
from streamer.actions.files.reading import ExampleRow, check_parents, read_examples
from streamer.agents.adapter.adapting import LabelSnapshot, adapt, read_evidence, read_label
from streamer.agents.joiner.window import Joiner
from streamer.agents.tagger.predictions import UNREADABLE
from streamer.clock import now_ms
from streamer.errors import UserError
from streamer.heads.store import HeadStore
from streamer.inputs.decoding import check_readable, model_input
from streamer.ledger.ledger import Ledger
from topics.codec import Origin
from topics.messages import DeadLetter, Item
from topics.records import Command, JoinAnnotation, JoinBatch

if TYPE_CHECKING:
    from sin.tuning import Tuning

log = logging.getLogger(__name__)

_LISTED = 200  # labels
_FEW, _ALIKE = (3, 32), 0.85  # the range of examples, and their mean cosine


def fold_examples(
    source: str, rows: Sequence[ExampleRow], commands: Sequence[Command], max_labels: int
) -> Ledger:
    """Fold a file's settings and rows into a ledger, as if `teach` had just sent them."""
    ledger = Ledger()
    check_parents(ledger.register, commands)
    with ledger.batch():
        for command in commands:
            ledger.add(command)
    joiner = Joiner(ledger)
    start = now_ms() + 1
    with ledger.batch():
        for index, row in enumerate(rows):
            annotation = row.at(start + index)
            entry = JoinAnnotation(
                payload=annotation.encode().decode(),
                ts=annotation.ts or 0,
                origin=Origin(row.source or source, 0, row.line),
            )
            joined = joiner.add(index, 0, JoinBatch(at=start, annotations=[entry]))
            for statement in joined.statements:
                ledger.add(statement)
    _refuse(joiner.expire(len(rows), "no row gives this item's text or features", limit=1))
    if sum(not ledger.register.settings(x).retired for x in ledger.label_ids()) > max_labels:
        raise UserError(f"the files name more than {max_labels} labels; raise SIN_MAX_LABELS")
    return ledger


def learn(model: Model, ledger: Ledger, past_labels: bool, track: Track) -> Table:
    """Make a table with a head for every label in the ledger, however few its examples."""
    store, labels = HeadStore(model), ledger.label_ids()
    learnt: list[str] = []
    labels += [alias for alias in ledger.names.aliases() if alias in model.past_labels]
    for start in track(range(0, len(labels), model.labels_a_pass), "Learning labels"):
        chunk = labels[start : start + model.labels_a_pass]
        snapshots = [read_label(ledger, model, label, 1) for label in chunk]
        for snapshot, record in zip(snapshots, adapt(model, snapshots), strict=True):
            store.add(record)
            if snapshot.evidence:
                learnt.append(_summary(snapshot.stored.name, snapshot.evidence))
            if snapshot.unusable and any(map(model.cannot_read, _inputs(model, ledger, snapshot))):
                log.warning("examples of %r are left out: %s", snapshot.stored.name, UNREADABLE)
            if not (record.head or record.withdrawn or record.label_id in model.past_labels):
                lacks = "awaits approval" if snapshot.stored.held else "has no usable example"
                log.warning("%r %s, so it tags nothing", snapshot.stored.name, lacks)
    if learnt:
        more = f", and {len(learnt) - _LISTED:,} more" if len(learnt) > _LISTED else ""
        noun = "label" if len(learnt) == 1 else "labels"
        log.info("Learnt %d %s: %s%s", len(learnt), noun, ", ".join(learnt[:_LISTED]), more)
    return store.served(None if past_labels else set(labels)).table


def evidence_by_label(model: Model, ledger: Ledger) -> dict[str, Evidence[Content]]:
    """Read each label's evidence, by the label's name."""
    stored = map(ledger.evidence, ledger.label_ids())
    return {each.name: read_evidence(ledger, model, each)[0] for each in stored}


def tuned_on_files(
    model: Model, ledger: Ledger, items: Iterable[Item], calibrate: bool, track: Track
) -> "Tuning":
    """Tune the model on the ledger's labels, with these unlabelled items."""
    from sin.tuning import tune  # it imports scikit-learn, which is slow

    evidence = [*evidence_by_label(model, ledger).values()]
    return tune(model, evidence, (model_input(x, model) for x in items), track, calibrate=calibrate)


def are_too_alike(model: Model, examples: Sequence[Content]) -> bool:
    """Tell whether a label's few texts are near copies, which teach little more than one."""
    if model.config.features or not isinstance(model, BuiltinModel):
        return False
    if not _FEW[0] <= (count := len(examples)) <= _FEW[1]:
        return False
    vectors = normalize(model.embed(examples) - model.background.centre, dim=1)
    return float((vectors @ vectors.T).sum() - count) / (count * (count - 1)) > _ALIKE


def read_export(source: str, model: Model) -> tuple[list[Taught], set[str]]:
    """Read an export for `Tagger.from_export`.

    Return what it teaches, and the ids of the labels that it replaces or withdraws.
    """
    file = read_examples(source, partial(check_readable, model=model))
    ledger = fold_examples(source, file.rows, file.settings, sys.maxsize)
    snapshots = [read_label(ledger, model, label, 1) for label in ledger.label_ids()]
    gone = {x.stored.id for x in snapshots if x.evidence or x.stored.withdrawn}
    names, taught = {x.stored.id: x.stored.name for x in snapshots if x.evidence}, []
    for stored, evidence in ((x.stored, x.evidence) for x in snapshots if x.evidence):
        parent = next((names[x] for x in stored.rules.ancestors if x in names), None)
        said = stored.settings
        taught.append(Taught(stored.name, evidence, said.threshold, said.muted, parent))
    return taught, gone.union(ledger.names.aliases())


def _summary(name: str, evidence: Evidence[Content]) -> str:
    if not evidence.learn:
        return f"{name} (by rule)"
    yes, no = len(evidence.positives), len(evidence.negatives)
    return f"{name} ({yes} example{'s' * (yes != 1)}{f', {no} against' * bool(no)})"


def _inputs(model: Model, ledger: Ledger, snapshot: LabelSnapshot) -> Iterator[Content]:
    contents = ledger.contents([*snapshot.stored.positives, *snapshot.stored.negatives])
    return (model_input(content, model) for content in contents)


def _refuse(dead: list[DeadLetter]) -> None:
    if dead:
        raise UserError(f"{place(dead[0].topic, dead[0].offset)}: {dead[0].reason}")

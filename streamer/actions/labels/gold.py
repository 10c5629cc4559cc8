"""Scoring labels, as they were taught, against a labelled file."""

import logging
from collections.abc import Callable, Collection

import numpy as np

from sin.data.labelled import read_dataset
from sin.data.layout import Layout
from sin.errors import ContentError
from sin.evaluation.gold import GoldScores, score
from sin.heads import Table
from sin.labels import content_key
from sin.model import Model
from sin.progress import Track, untracked
from streamer.actions.labels.scorer import unmuted_table
from streamer.actions.session import ClusterSession
from streamer.agents.adapter.adapting import read_evidence
from streamer.errors import UserError
from streamer.ledger.ledger import Ledger

log = logging.getLogger(__name__)


def of_cluster(
    session: ClusterSession, source: str, layout: Layout, track: Track = untracked
) -> GoldScores:
    """Score the cluster's labels on a labelled file. A muted label is scored as it would tag."""
    model = session.model()
    table = unmuted_table(session, model)
    return of_table(model, table, session.ledger(), source, layout, track)


def of_table(
    model: Model, table: Table, ledger: Ledger, source: str, layout: Layout, track: Track
) -> GoldScores:
    """Tag a labelled file with these heads, and compare the tags with its labels.

    The file may use any of a label's names. A past label counts only if it is used or taught.
    """
    data = read_dataset(source, layout)
    try:
        contents = model.checked(data.contents, "items")
    except ContentError as error:
        raise UserError(f"{source}: {error}") from None
    id_of: Callable[[str], str] = ledger.names.of
    taught = {x: ledger.evidence(x) for x in ledger.label_ids()}
    taught = {label: stored for label, stored in taught.items() if not stored.withdrawn}
    served = {id_of(name): column for column, name in enumerate(table.labels)}
    names = {id_of(name): name for name in data.labels} | {x: y.name for x, y in taught.items()}
    columns = {label: column for column, label in enumerate(sorted(names))}
    truth, tags = np.zeros((2, len(contents), len(columns)), bool)
    scores = np.zeros(truth.shape, np.float32)
    for column, name in enumerate(data.labels):
        truth[:, columns[id_of(name)]] |= data.truth[:, column]
    in_result = [columns[x] for x in columns if x in served]
    in_table = [served[x] for x in columns if x in served]
    for start in track(range(0, len(contents), model.items_a_pass), "Tagging"):
        span = slice(start, start + model.items_a_pass)
        found = model.decisions(contents[span], table)
        scores[span, in_result] = found.scores[:, in_table]
        tags[span, in_result] = found.emitted[:, in_table]
    examples = (read_evidence(ledger, model, stored)[0].examples for stored in taught.values())
    seen: Collection[bytes] = {content_key(item) for each in examples for item in each}
    if overlap := sum(content_key(item) in seen for item in contents):
        log.warning("%d of the file's items are examples, which flatters the figures", overlap)
    labels = {names[label]: label in served for label in columns}
    return score(labels, contents, truth, scores, tags, overlap)

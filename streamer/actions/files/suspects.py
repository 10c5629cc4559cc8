"""Naming the rows of a file of examples that are most likely wrong."""

import logging
from collections.abc import Mapping, Sequence

from sin.content import Content
from sin.data.files import place
from sin.insight.suspects import LIKELY_WRONG, Suspect, find_suspects
from sin.labels import Evidence, content_key, label_id
from sin.model import Model
from streamer.actions.files.reading import ExampleRow
from streamer.inputs.decoding import model_input

log = logging.getLogger(__name__)

_NAMED, _CHARS = 5, 60


def warn_of_suspects(
    model: Model, taught: Mapping[str, Evidence[Content]], rows: Sequence[ExampleRow]
) -> None:
    """Log the few rows, of those that people wrote, that the other examples contradict most."""
    found = find_suspects(model, taught.items())
    if not (likely := [x for x in found if x.doubt >= LIKELY_WRONG and x.teacher is None]):
        return
    by_content: dict[bytes, list[ExampleRow]] = {content_key(x.text): [] for x in likely}
    for row in rows:
        if (content := row.annotation.item) and row.annotation.sin_weight is None:
            by_content.get(content_key(model_input(content, model)), []).append(row)
    worst: dict[str, Suspect] = {}
    for each in likely:
        if own := by_content[content_key(each.text)]:
            row = max(reversed(own), key=lambda row: _says(row, each))
            worst.setdefault(place(row.source, row.line), each)
    for where, each in list(worst.items())[:_NAMED]:
        text = " ".join(each.text.split()) if isinstance(each.text, str) else ""
        shown = f": {text[:_CHARS]}{'...' * (len(text) > _CHARS)}" if text else ""
        log.warning("%s may be wrong, being %s%s", where, each.reason, shown)
    if len(worst) > _NAMED:
        log.warning("those are the worst of %d doubtful rows", len(worst))


def _says(row: ExampleRow, suspect: Suspect) -> bool:
    names = row.annotation.labels if suspect.said else row.annotation.not_labels
    return label_id(suspect.label) in map(label_id, names)

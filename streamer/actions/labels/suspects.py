"""Listing the cluster's examples that are most likely wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from sin.insight.suspects import LIKELY_WRONG, Suspect, find_suspects
from sin.labels import content_key, label_id
from sin.model import Model
from streamer.actions.session import ClusterSession
from streamer.actions.views import ItemView, Limit, Suspects, SuspectView
from streamer.agents.adapter.adapting import read_evidence
from streamer.inputs.decoding import model_input
from streamer.ledger.evidence import Example
from streamer.ledger.ledger import Ledger, names_in
from topics.messages import Label
from topics.records import Statement


def list_suspects(
    session: ClusterSession, label: Label | None = None, limit: Limit = 20
) -> Suspects:
    """List the examples that the rest of the evidence contradicts, worst first.

    One that a person has answered for a second time is left out.
    """
    model, ledger = session.model(), session.ledger()
    first = [session.label(label)] if label else []
    stored = map(ledger.evidence, dict.fromkeys([*first, *ledger.label_ids()]))
    in_use = (x for x in stored if x.id in first or not x.withdrawn)
    named = ((x.name, read_evidence(ledger, model, x)[0]) for x in in_use)
    views = list(_views(ledger, model, find_suspects(model, named, only_first=bool(label))))
    likely = Counter(x.label for x in views if x.doubt >= LIKELY_WRONG)
    return Suspects(suspects=views[:limit], total=len(views), likely=likely)


def _views(ledger: Ledger, model: Model, suspects: Sequence[Suspect]) -> Iterator[SuspectView]:
    @cache
    def sources(label: str, yes: bool, of_people: bool) -> dict[bytes, Statement]:
        stored = ledger.evidence(label)
        examples: Sequence[Example] = [x for x in stored.answers if x.weight and x.yes == yes]
        if of_people:
            examples = stored.positives if yes else [*stored.passed_over, *stored.negatives]
        found = ((x, x.snapshot.content) for x in ledger.sources(examples) if x.snapshot)
        return {content_key(model_input(content, model)): x for x, content in found}

    for each in suspects:
        label = ledger.names.of(label_id(each.label))
        said = sources(label, each.said, each.teacher is None)[content_key(each.text)]
        if said.snapshot and not _is_second_look(ledger, label, said):
            facts = {"said": "yes" if each.said else "no", "source": said.source, "ts": said.ts}
            yield SuspectView(
                label=each.label,
                item=ItemView.of(said.item_id, said.snapshot.content, **facts),
                source=said.source,
                doubt=each.doubt,
                rival=each.rival,
                reason=each.reason,
            )


def _is_second_look(ledger: Ledger, label: str, said: Statement) -> bool:
    """Tell whether this is a person's own answer for an item that was an example already."""
    return bool(said.sin_request) and any(
        x.identity != said.identity
        and (x.complete or label in map(ledger.names.of, names_in(x)))
        and not ledger.register.reverted(x)
        for x in ledger.statements(said.item_id)
    )

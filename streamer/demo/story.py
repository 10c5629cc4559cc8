"""What the demo shows: labels are taught, then one is discovered, corrected and measured.

Each later ticket's `topic` in the file gives the answers that a person would give.
"""

import operator
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from sin.data.files import read_json_lines
from streamer.actions import advice
from streamer.actions.files.reading import read_items
from streamer.actions.labels import audits, examples, lifecycle, review
from streamer.actions.session import ClusterSession
from streamer.actions.stream import discovery
from streamer.actions.stream.sending import ItemStream
from streamer.actions.views import ItemView
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from streamer.kafka.receipts import Receipts
from topics.messages import Annotation, Item, Prediction, Receipt

TICKETS = str(Path(__file__).with_name("tickets.jsonl"))
_EARLY_TICKETS = 14  # only these carry labels in the file
_PATIENCE = 60
_PROPOSALS, _ROUNDS, _AUDITED, _STEPS = 5, 3, 25, 3
_TARGET = 0.85
_OPENINGS = ("", "Hello. ", "Hi there. ", "Good morning. ", "Dear team. ")
_CLOSINGS = ("", " Thanks.", " Kind regards.", " Please get back to me.")


def teach_first_labels(cluster: Cluster, console: Console) -> dict[str, list]:
    """Show tickets before and after their labels are taught, and return the messages read."""
    tickets = list(read_items(TICKETS))
    stream, receipts = ItemStream(cluster), Receipts(cluster)

    def show(items: list[Item]) -> list[Prediction]:
        found = {a.prediction.id: a.prediction for a in stream.predictions(items, _PATIENCE)}
        for item in items:
            tags = ", ".join(f"{tag.label} {tag.score:.2f}" for tag in found[item.id].tags)
            shown = Text(f"{tags or '-':<21}", style="bold green" if tags else "dim")
            console.print(Text.assemble(f"  {item.id}  ", shown, f"  {item.text}"))
        return [found[item.id] for item in items]

    console.print(f"\n[bold]1. Tickets arrive on {cluster.topics.items}. No label exists yet.")
    before = show(tickets[:_EARLY_TICKETS])

    console.print(f"\n[bold]2. Five annotations a label arrive on {cluster.topics.annotations}.")
    heard = []
    rows = (row for _, row in read_json_lines(TICKETS))
    for label, item_id in sorted((x, row["id"]) for row in rows for x in row.get("labels", [])):
        last, start = receipts.get(label), time.monotonic()
        message = Annotation(item_id=item_id, labels=[label]).encode()
        cluster.produce(cluster.topics.annotations, [(item_id, message)])
        receipts.wait([label], partial(operator.ne, last), _PATIENCE)
        receipts.wait([label], lambda receipt: not receipt.adapting, _PATIENCE)
        if not (receipt := receipts.get(label)) or receipt == last:
            raise UserError(f"the demo's worker sent no receipt for {label!r}")
        state = f"{receipt.state}, {receipt.positives} of {receipt.needed}"
        if receipt.state == "live":
            state = f"[bold green]live[/], {(time.monotonic() - start) * 1000:.0f} ms later"
        console.print(f"  {item_id}  {label:<21}  {state}")
        heard.append(receipt)

    console.print(f"\n[bold]3. Later tickets, as read from {cluster.topics.predictions}.")
    after = show(tickets[_EARLY_TICKETS:])
    if not any(prediction.tags for prediction in after):
        raise UserError("the demo's labels tagged no later ticket")
    return {"before": before, "receipts": heard, "after": after}


@cache
def _later_tickets() -> list[dict[str, str]]:
    return [row for _, row in read_json_lines(Path(__file__).with_name("later.jsonl"))]


def discover_and_audit(session: ClusterSession, console: Console) -> dict[str, Any]:
    """Discover, review and audit a new label, and return what each step gave."""
    topics = {row["id"]: row["topic"] for row in _later_tickets()} | {"t20": "damaged"}
    console.print(
        f"\n[bold]4. {len(_later_tickets())} more tickets arrive. These groups have no label:"
    )
    list(
        ItemStream(session.cluster).predictions(
            list(map(Item.model_validate, _later_tickets())), _PATIENCE
        )
    )
    if not (proposals := discovery.proposals(session, _PROPOSALS)):
        raise UserError("the demo's model found no group among the later tickets")
    for one in proposals:
        console.print(f"  {one.name:<20} {one.size:>3} tickets, such as: {one.examples[0].text}")
    chosen = max(proposals, key=lambda proposal: proposal.size)
    ((label, _),) = Counter(topics.get(x.id or "", "other") for x in chosen.examples).most_common(1)

    def judged(items: Sequence[ItemView]) -> dict[str, bool]:
        return {item.id: topics.get(item.id) == label for item in items if item.id}

    ticks = judged(chosen.examples)
    ticked, unticked = ([x for x in ticks if ticks[x] == yes] for yes in (True, False))
    receipt = discovery.accept(session, label, ticked, unticked)
    console.print(f"\n[bold]5. The largest is accepted under the name {label}.")
    console.print(f"  {len(ticked)} ticked, {len(unticked)} unticked: [bold green]{receipt.state}")

    console.print("\n[bold]6. It asks about the tickets that it is least sure of.")
    for _ in range(_ROUNDS):
        if said := judged(items := review.review(session, label, 2).items):
            examples.answer(session, label, said)
        for item, yes in zip(items, said.values(), strict=True):
            verdict = "right" if yes == item.tagged else "[bold yellow]corrected[/]"
            console.print(f"  {'yes' if yes else 'no ':<3}  {item.text}  ({verdict})")

    console.print(f"\n[bold]7. An audit of {_AUDITED} random tickets measures it.")
    receipt = audits.answer(
        session, label, judged(audits.questions(session, label, _AUDITED).items)
    )
    _show_accuracy(receipt, console)

    console.print(f"\n[bold]8. With a precision target of {_TARGET}, the audit sets its threshold.")
    (receipt,) = audits.define_and_measure(
        session, [lifecycle.settings_change(label, {"precision": _TARGET})]
    )
    _show_accuracy(receipt, console)

    console.print("\n[bold]9. `labels advise` and the console's home page say what to do next.")
    for step in (steps := advice.advise(session, _STEPS).steps):
        console.print(f"  {step.what}. {step.why}", markup=False)
    console.print("\nNo retraining and no restart. The tickets and the answers are model-written.")
    return {"proposals": proposals, "audited": receipt, "steps": steps}


def _show_accuracy(receipt: Receipt, console: Console) -> None:
    if x := receipt.accuracy:
        console.print(f"  precision {x.precision:.2f}, 90% interval {x.low:.2f} to {x.high:.2f}")
        if x.recall is not None:
            ends = f"{x.recall_low:.2f} to {x.recall_high:.2f}"
            console.print(f"  recall    {x.recall:.2f}, 90% interval {ends}")
    if receipt.target:
        console.print(f"  the target is {receipt.target.state}")


def send_another(cluster: Cluster, numbers: Iterator[int]) -> None:
    """Send one of the tickets again, under a new id and with other greetings."""
    parts = _OPENINGS, [row["text"] for row in _later_tickets()], _CLOSINGS
    item = Item(id=f"s{next(numbers)}", text="".join(map(random.choice, parts)))
    cluster.produce(cluster.topics.items, [(item.id, item.encode())])

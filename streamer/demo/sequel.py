"""The demo's second half: a topic is discovered, accepted, corrected and measured.

Each ticket's `topic` in the file gives the answers that a person would give.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from rich.console import Console

from sin.data.jsonl import read_rows
from streamer.actions.labels import answers, audits, lifecycle, review
from streamer.actions.session import ClusterSession
from streamer.actions.stream import discovery
from streamer.actions.stream.sending import ItemStream
from streamer.actions.views import ItemView
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from topics.messages import Item, Receipt

_PATIENCE = 60
_PROPOSALS, _ROUNDS, _AUDITED = 5, 3, 25
_TARGET = 0.85
_OPENINGS = ("", "Hello. ", "Hi there. ", "Good morning. ", "Dear team. ")
_CLOSINGS = ("", " Thanks.", " Kind regards.", " Please get back to me.")


@cache
def _tickets() -> list[dict[str, str]]:
    return [row for _, row in read_rows(Path(__file__).with_name("later.jsonl"))]


def tell(session: ClusterSession, console: Console) -> dict[str, Any]:
    """Returns what the story read back."""
    topics = {row["id"]: row["topic"] for row in _tickets()} | {"t20": "damaged"}
    console.print(f"\n[bold]4. {len(_tickets())} more tickets arrive. These groups have no label:")
    list(ItemStream(session.cluster).answers(list(map(Item.model_validate, _tickets())), _PATIENCE))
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
            answers.give(session, label, said)
        for item, yes in zip(items, said.values(), strict=True):
            verdict = "right" if yes == item.tagged else "[bold yellow]corrected[/]"
            console.print(f"  {'yes' if yes else 'no ':<3}  {item.text}  ({verdict})")

    console.print(f"\n[bold]7. An audit of {_AUDITED} random tickets measures it.")
    receipt = audits.answer(
        session, label, judged(audits.questions(session, label, _AUDITED).items)
    )
    _show_accuracy(receipt, console)

    console.print(f"\n[bold]8. With a precision target of {_TARGET}, the audit sets its threshold.")
    (receipt,) = audits.adjust(session, [lifecycle.setting(label, {"precision": _TARGET})])
    _show_accuracy(receipt, console)
    console.print("\nNo retraining and no restart. The tickets and the answers are model-written.")
    return {"proposals": proposals, "audited": receipt}


def _show_accuracy(receipt: Receipt, console: Console) -> None:
    if x := receipt.accuracy:
        console.print(f"  precision {x.precision:.2f}, 90% interval {x.low:.2f} to {x.high:.2f}")
        if x.recall is not None:
            ends = f"{x.recall_low:.2f} to {x.recall_high:.2f}"
            console.print(f"  recall    {x.recall:.2f}, 90% interval {ends}")
    if receipt.target:
        console.print(f"  the target is {receipt.target.state}")


def send_another(cluster: Cluster, numbers: Iterator[int]) -> None:
    """One of the tickets again, under a new id and with other greetings."""
    parts = _OPENINGS, [row["text"] for row in _tickets()], _CLOSINGS
    item = Item(id=f"s{next(numbers)}", text="".join(map(random.choice, parts)))
    cluster.produce(cluster.topics.items, [(item.id, item.encode())])

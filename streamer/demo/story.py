"""What the demo shows: tickets go untagged, annotations arrive, later tickets get the new tags."""

import operator
import time
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.text import Text

from sin.data.jsonl import read_rows
from streamer.actions.files.reading import read_items
from streamer.actions.stream.sending import ItemStream
from streamer.errors import UserError
from streamer.kafka.cluster import Cluster
from streamer.kafka.receipts import Receipts
from topics.messages import Annotation, Item, Prediction

TICKETS = str(Path(__file__).with_name("tickets.jsonl"))
_EARLY_TICKETS = 14  # only these carry labels in the file
_PATIENCE = 60


def tell(cluster: Cluster, console: Console) -> dict[str, list]:
    """Returns the messages that the story read back."""
    tickets = list(read_items(TICKETS))
    stream, receipts = ItemStream(cluster), Receipts(cluster)

    def show(items: list[Item]) -> list[Prediction]:
        answers = {a.prediction.id: a.prediction for a in stream.answers(items, _PATIENCE)}
        for item in items:
            tags = ", ".join(f"{tag.label} {tag.score:.2f}" for tag in answers[item.id].tags)
            shown = Text(f"{tags or '-':<21}", style="bold green" if tags else "dim")
            console.print(Text.assemble(f"  {item.id}  ", shown, f"  {item.text}"))
        return [answers[item.id] for item in items]

    console.print(f"\n[bold]1. Tickets arrive on {cluster.topics.items}. No label exists yet.")
    before = show(tickets[:_EARLY_TICKETS])

    console.print(f"\n[bold]2. Five annotations a label arrive on {cluster.topics.annotations}.")
    heard = []
    rows = (row for _, row in read_rows(TICKETS))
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

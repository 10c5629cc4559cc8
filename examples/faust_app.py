"""Tag tickets in a Faust app of your own, and count them by their best label.

faust -A examples.faust_app worker
"""

import os
from collections import Counter

import faust
from faust.web import Request, Response, View

import streamer

app = faust.App(
    "helpdesk",
    broker=f"kafka://{os.environ.get('KAFKA', 'localhost:9092')}",
    broker_session_timeout=10,  # seconds until a killed worker's partitions move
    web_bind="127.0.0.1",
)
topics = streamer.attach(app).topics

tickets = app.topic("tickets")
items, annotations = app.topic(topics.items), app.topic(topics.annotations)
predictions = app.topic(topics.predictions)
# A ticket's id -> {label: score}. A table needs as many partitions as its topic: SIN_PARTITIONS.
ticket_tags = app.Table("ticket-tags", partitions=4)


@app.agent(tickets)
async def submit(stream: faust.StreamT[dict]) -> None:
    """Send every ticket to be tagged, and teach the label of one that a person has sorted."""
    async for ticket in stream:
        key = ticket["id"]
        await items.send(key=key, value={"id": key, "text": ticket["text"]})
        if label := ticket.get("sorted_as"):
            await annotations.send(key=key, value={"item_id": key, "labels": [label]})


def updated_tags(earlier: dict[str, float], prediction: dict) -> dict[str, float]:
    """Return a ticket's tags after a prediction.

    A backfill that lists labels says nothing of the others, so those keep their tags.
    """
    tags = {tag["label"]: tag["score"] for tag in prediction["tags"]}
    if backfilled := prediction.get("backfill", {}).get("labels"):
        return {label: score for label, score in earlier.items() if label not in backfilled} | tags
    return tags


def queue_for(tags: dict[str, float]) -> str:
    """Choose the label with the highest score, or the inbox if there is none."""
    return max(tags, key=lambda label: tags[label], default="inbox")


@app.agent(predictions)
async def record_tags(stream: faust.StreamT[dict]) -> None:
    """Keep each ticket's present tags in the table."""
    async for prediction in stream:
        key = prediction["id"]
        ticket_tags[key] = updated_tags(ticket_tags.get(key, {}), prediction)


@app.page("/queues")
async def queues(view: View, request: Request) -> Response:
    """Count the tickets in each queue, over this worker's partitions."""
    return view.json(Counter(map(queue_for, ticket_tags.values())))

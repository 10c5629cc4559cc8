"""A Faust app of your own with sin-streamer attached: it tags tickets, and counts them by label.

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
# A ticket's id -> its best label. A table needs as many partitions as its topic: SIN_PARTITIONS.
routed = app.Table("routed", partitions=4)


@app.agent(tickets)
async def submit(stream: faust.StreamT[dict]) -> None:
    """Every ticket is tagged, and one that a person has sorted also teaches its label."""
    async for ticket in stream:
        key = ticket["id"]
        await items.send(key=key, value={"id": key, "text": ticket["text"]})
        if label := ticket.get("sorted_as"):
            await annotations.send(key=key, value={"item_id": key, "labels": [label]})


@app.agent(predictions)
async def route(stream: faust.StreamT[dict]) -> None:
    async for prediction in stream:
        tags = prediction["tags"]
        routed[prediction["id"]] = tags[0]["label"] if tags else "inbox"


@app.page("/queues")
async def queues(view: View, request: Request) -> Response:
    """Of the tickets in this worker's partitions."""
    return view.json(Counter(routed.values()))

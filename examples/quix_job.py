"""Add the cluster's labels to each ticket in a Quix Streams job.

python examples/quix_job.py
"""

import os

from quixstreams import Application

import streamer

app = Application(
    broker_address=os.environ.get("SIN_BROKER", "localhost:9092"),
    consumer_group="quix-tagging",
    auto_offset_reset="earliest",
)

with streamer.LiveTagger() as tagger:

    def with_labels(ticket: dict) -> dict:
        (result,) = tagger.tag([ticket["text"]])
        return ticket | {"labels": [tag.label for tag in result.tags]}

    app.dataframe(app.topic("tickets")).apply(with_labels).to_topic(app.topic("tagged-tickets"))
    app.run()

"""Print each ticket's tags from a plain Kafka consumer, using the cluster's labels.

python examples/plain_consumer.py
"""

import json
import os

from kafka import KafkaConsumer

import streamer

consumer = KafkaConsumer(
    "tickets",
    bootstrap_servers=os.environ.get("SIN_BROKER", "localhost:9092"),
    group_id="plain-tagging",
    auto_offset_reset="earliest",
    enable_auto_commit=False,
)

with consumer, streamer.LiveTagger() as tagger:
    while True:
        for records in consumer.poll(timeout_ms=500, max_records=200).values():
            tickets = [json.loads(record.value) for record in records]
            # Many texts in one call are faster than one text a call.
            results = tagger.tag([ticket["text"] for ticket in tickets])
            for ticket, result in zip(tickets, results, strict=True):
                print(json.dumps({"id": ticket["id"], "tags": dict(result.tags)}), flush=True)
        consumer.commit()

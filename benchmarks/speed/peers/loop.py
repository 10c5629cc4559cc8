"""A confluent-kafka loop that batches by hand, and commits what has been delivered."""

import orjson
from confluent_kafka import Consumer, Producer

from benchmarks.speed.peers.job import Job

job = Job.given()
answer = job.answer()
producer = Producer({"bootstrap.servers": job.broker, "enable.idempotence": True})
consumer = Consumer(
    {
        "bootstrap.servers": job.broker,
        "group.id": job.group,
        "auto.offset.reset": "earliest",
        "enable.auto.offset.store": False,
        "fetch.queue.backoff.ms": 10,  # the default would leave it idle in a backlog
    }
)
consumer.subscribe([job.items])
while True:
    items, messages = [], consumer.consume(512, timeout=0.005)
    for message in messages:
        sent = orjson.loads(message.value() or b"[]")
        items += sent if isinstance(sent, list) else [sent]
    for start in range(0, len(items), 512):
        for prediction in answer(items[start : start + 512]):
            producer.produce(job.predictions, orjson.dumps(prediction), prediction["id"])
        producer.poll(0)
    producer.flush()
    for last in {message.partition(): message for message in messages}.values():
        consumer.store_offsets(last)

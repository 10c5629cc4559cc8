"""What real producers and administrators do: odd records, wrong clocks, topics made again."""

import asyncio
import json
import socket

from aiokafka import TopicPartition
from confluent_kafka import Producer
from kafka import KafkaConsumer

from streamer.actions.session import ClusterSession
from streamer.clock import now_ms
from streamer.kafka.cluster import connect
from streamer.kafka.follower import read_some
from streamer.settings import load_settings
from tests import world

MINUTES = 60_000


def test_a_header_that_is_no_text_stops_neither_a_worker_nor_a_command(served):
    producer = Producer({"bootstrap.servers": served.broker})
    for topic, value in [
        ("items", world.item("odd header", "apple")),
        ("predictions", {"id": "a stranger's", "tags": [], "model": "x"}),
    ]:
        producer.produce(f"{served.prefix}.{topic}", json.dumps(value), headers=[(b"\xff", b"")])
    assert producer.flush(30) == 0
    served.predictions(["odd header", "a stranger's"])


def test_a_transaction_marker_that_compaction_has_emptied_is_passed_over(served):
    topic = f"{served.prefix}.compacted"
    eager = {"segment.ms": "50", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0"}
    served.admin.create_topics({topic: {"configs": eager | {"cleanup.policy": "compact"}}})
    options = {"bootstrap.servers": served.broker, "transactional.id": topic}
    producer, successor = Producer(options), Producer(options)
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"old", b"key")
    assert producer.flush(60) == 0
    successor.init_transactions(60)  # which aborts it, with a marker that Kafka never drops

    def stops_a_plain_client():
        served.send("compacted", b"new", key=b"key")
        options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        with KafkaConsumer(topic, bootstrap_servers=served.broker, **options) as consumer:
            try:
                consumer.poll(1000)
            except Exception:
                return True

    served.until(stops_a_plain_client, 45)
    assert {record.value for record in served.records("compacted")} == {b"new"}
    asked = load_settings(broker=served.broker), TopicPartition(topic, 0), 0, 10**6, 100
    assert asyncio.run(read_some(*asked))[1] > 1


def test_a_node_that_hangs_does_not_keep_a_command_from_the_others(served):
    with socket.create_server(("127.0.0.1", 0)) as frozen:  # it takes connections, and says nothing
        both = f"127.0.0.1:{frozen.getsockname()[1]},{served.broker}"
        with connect(load_settings(broker=both, prefix=served.prefix)) as cluster:
            item = json.dumps(world.item("past a frozen node", "apple")).encode()
            cluster.produce(cluster.topics.items, [(None, item)])
            assert cluster.scanner.bounds(cluster.topics.items)
    served.predictions(["past a frozen node"])


def test_a_vector_without_its_envelope_is_one_dead_letter(served):
    (sent,) = served.send("items", [0.5] * 5000)
    served.settle()
    place = sent.partition, sent.offset
    assert sum((x["partition"], x["offset"]) == place for x in served.read("dead-letters")) == 1


def test_a_correction_wins_over_a_clock_that_is_ahead(served):
    served.send("annotations", *world.examples("comet"), timestamp_ms=now_ms() + 10 * MINUTES)
    served.expect("comet", "live", 5)
    session = ClusterSession(served.cluster, None, 10)
    assert session.times_ahead()("comet-0") == session.ledger().latest("comet-0") > now_ms()
    assert session.times_ahead()("never named") == 0
    said = served.workers[0].ask("answers", {"label": "comet", "answers": {"comet-0": False}})
    assert (said["positives"], said["negatives"]) == (4, 1)
    served.send("annotations", world.examples("comet")[1] | {"ts": now_ms() + 120 * MINUTES})
    served.until(lambda: any("ts" in x["reason"][:3] for x in served.read("dead-letters")))


def test_forgetting_goes_by_what_was_sent_before_and_not_by_clocks(served):
    def send(subject, skew):
        served.send("items", world.item("private", subject), timestamp_ms=now_ms() + skew)
        served.settle()

    worker, answer = served.workers[0], {"label": "violin", "answers": {"private": True}}
    send("glacier", 10 * MINUTES)
    assert worker.ask("forget", {"item_ids": ["private", "typo"]})["unknown"] == ["typo"]
    assert worker.api("answers", answer)[0] == 404
    send("violin", -10 * MINUTES)
    assert worker.ask("answers", answer)["positives"] == 1


def test_a_forgotten_id_is_new_in_an_items_topic_that_was_made_again(site):
    worker, topic = site.worker(), f"{site.prefix}.items"
    site.send("items", *(world.item(n, "glacier") for n in "abc"), partition=0)
    site.settle()
    worker.ask("forget", {"item_ids": ["a"]})
    site.admin.delete_topics([topic])
    site.until(lambda: topic not in site.admin.list_topics())
    site.admin.create_topics({topic: {"num_partitions": 4}})
    producer = Producer({"bootstrap.servers": site.broker})
    producer.produce(topic, json.dumps(world.item("a", "violin")), partition=0)
    assert producer.flush(30) == 0
    site.until(lambda: worker.api("answers", {"label": "x", "answers": {"a": True}})[0] == 200)


def test_a_checkpoint_gives_the_same_labels_and_keeps_nothing_forgotten(site):
    home = site.folder / "kept"
    worker = site.worker(home=home)
    sends = [
        site.producer.send(f"{site.prefix}.annotations", json.dumps(x).encode())
        for x in world.examples("comet", 1100)
    ]
    assert all(send.get(30) for send in sends)
    site.expect("comet", "live", 1100)

    def kept():
        return b"".join(x.read_bytes() for x in home.glob("checkpoints/*/*") if not x.suffix)

    site.until(lambda: b'"comet-7"' in kept())
    worker.ask("forget", {"item_ids": ["comet-7"]})
    site.until(lambda: b'"comet-8"' in (held := kept()) and b'"comet-7"' not in held)
    shown = [
        site.cli("labels", "show", "comet", "--json", SIN_HOME=x).rows for x in (home, home / "x")
    ]
    assert shown[0] == shown[1]
    assert shown[0][0]["receipt"]["positives"] == 1099

    # An input topic that is made again is read from its start. An internal one ends the worker.
    site.tags(*[world.item("", "comet")] * 8)
    site.producer.close()  # or it would have the broker create the topic
    site.admin.delete_topics([f"{site.prefix}.items"])
    site.until(lambda: "does not exist" in worker.get("/ready")[1])
    assert worker.ask("labels")  # which opens a new session
    site.admin.create_topics({f"{site.prefix}.items": {"num_partitions": 4}})
    again = Producer({"bootstrap.servers": site.broker})
    again.produce(f"{site.prefix}.items", json.dumps(world.item("again", "comet")))
    assert again.flush(30) == 0
    site.predictions(["again"])
    site.admin.delete_topics([f"{site.prefix}.heads"])
    assert worker.process.wait(90) == 2
    assert "deleted or made again" in worker.log.read_text().splitlines()[-1]

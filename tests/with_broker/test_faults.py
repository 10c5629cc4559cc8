import base64
import json
from contextlib import ExitStack

import pytest
from kafka import TopicPartition

from streamer.demo.broker.kafka import run_kafka
from streamer.processes import free_port
from tests import world
from tests.with_broker.site import Site


def test_kill_9_in_mid_stream_loses_nothing(site):
    features, ids = [world.vector(subject) for subject in world.PAST], []
    worker, items = site.worker(), site.cluster.topics.items

    def killed_at_work():
        """With part of a wave committed. A worker that outruns the test gets another."""
        wave = [f"i{len(ids) + n}" for n in range(10_000)]
        ids.extend(wave)
        with worker.frozen():
            values = [{"id": x, "features": features[n % 24]} for n, x in enumerate(wave)]
            for n in range(0, len(wave), 1000):
                site.send("items", *values[n : n + 1000], f"junk {wave[n]}".encode())
            site.send("annotations", *({"item_id": x, "labels": ["x"]} for x in wave[::100]))
            remaining = site.cluster.backlog("tagger", items)
        site.until(lambda: remaining() < 9000)
        with worker.frozen():
            if len({p["id"] for p in site.read("predictions")}) < len(ids):
                worker.kill()
        return worker.process.returncode

    site.until(killed_at_work)
    site.worker()
    site.settle()
    assert {p["id"] for p in site.read("predictions")} == set(ids)
    assert len({x["payload_b64"] for x in site.read("dead-letters")}) == len(ids) // 1000
    site.expect("x", "live", len(ids) // 100)


def test_a_refused_send_stops_the_worker_with_its_input_uncommitted(site):
    site.configure("predictions", {"max.message.bytes": "500"})
    worker = site.worker()
    site.send("items", world.item("big") | {"meta": "x" * 1000})
    assert worker.process.wait(60) == 2
    assert "max.message.bytes" in worker.log.read_text().splitlines()[-1]
    assert site.cluster.backlog("tagger", site.cluster.topics.items)() == 1

    site.configure("predictions", {"max.message.bytes": "1000000"})
    site.worker()
    assert site.predictions(["big"])[0]["meta"] == "x" * 1000


def test_an_empty_disk_recovers_labels_shots_and_the_join_window_after_compaction(site):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "cleanup.policy": "compact"}
    for topic in ("evidence", "heads", "jobs", "labels"):
        site.configure(topic, eager)
    worker = site.worker(history=1)
    site.send("annotations", *world.examples("comet", 7), *world.examples("violin", 3))
    site.expect("comet", "live", 7)
    site.send("annotations", {"item_id": "comet-5", "not_labels": ["comet"]})
    site.send("annotations", {"item_id": "comet-6", "retract": ["comet"]})
    site.send("annotations", {"item_id": "item-to-come", "labels": ["violin"]})
    site.send("items", world.item("note-to-come", "violin"))
    site.expect("comet", "live", 5, 1)
    site.expect("violin", "collecting", 3)
    site.settle()
    (before,) = site.tags(world.item("x", "comet"))
    site.until(lambda: any(record.value is None for record in site.records("evidence")))

    def compacted():
        site.send("annotations", {"item_id": "rolls-the-segment", "retract": ["nothing"]})
        reader = site.cluster.reader(site.cluster.topics.evidence, from_start=True)
        return sum(b"comet-5" in (record.value or b"") for record in reader.to_end()) == 1

    site.until(compacted)
    worker.stop()
    receipts = len(site.records("labels"))

    site.worker()
    assert site.tags(world.item("x", "comet")) == [pytest.approx(before, abs=1e-4)]
    site.settle()
    assert len(site.records("labels")) == receipts
    site.send("items", world.item("item-to-come", "violin"))
    site.send("annotations", {"item_id": "note-to-come", "labels": ["violin"]})
    site.expect("violin", "live", 5)


def test_an_annotation_whose_item_never_comes_dies_but_not_one_whose_item_is_waiting(site):
    site.worker(roles="joiner,collector", join_window="1s")
    orphan = {"item_id": "never", "labels": ["x"]}
    site.send("items", world.item("waiting", "comet"))
    sent, _ = site.send("annotations", orphan, {"item_id": "waiting", "labels": ["x"]})
    site.until(lambda: site.records("join"))
    site.worker(roles="tagger")  # takes longer than the window to start
    site.expect("x", "collecting", 1)

    (letter,) = site.until(lambda: site.read("dead-letters"))
    assert (letter["topic"], letter["offset"]) == (sent.topic, sent.offset)
    assert "join window" in letter["reason"]
    assert json.loads(base64.b64decode(letter["payload_b64"])) == orphan

    def trimmed():
        partitions = [TopicPartition(site.cluster.topics.join, n) for n in range(4)]
        ask = site.admin.list_partition_offsets
        starts, ends = (ask(dict.fromkeys(partitions, spec)) for spec in (-2, -1))
        return all(starts[tp].offset == ends[tp].offset for tp in partitions)

    site.until(trimmed)
    site.send("annotations", {"item_id": "waiting", "not_labels": ["x"]})
    site.expect("x", "collecting", 0, 1)


def test_an_expired_annotation_stays_in_the_join_topic_until_its_dead_letter_is_stored(site):
    site.configure("dead-letters", {"max.message.bytes": "100"})
    site.send("annotations", {"item_id": "never", "labels": ["x"]})
    assert site.worker(ready=False, join_bytes=1, join_window="4s").process.wait(60) == 2
    site.configure("dead-letters", {"max.message.bytes": "1000000"})
    site.worker(join_window="1s")
    assert "join window" in site.until(lambda: site.read("dead-letters"))[0]["reason"]


def test_the_worker_outlasts_a_broker_restart(kafka_cache, tmp_path, feature_folder):
    port = free_port()
    with ExitStack() as brokers, ExitStack() as stack:
        broker = brokers.enter_context(run_kafka(kafka_cache, tmp_path / "kafka", port))
        site = Site(stack, broker.address, "sin", tmp_path, feature_folder)
        worker = site.worker()
        site.send("annotations", *world.examples("comet", 4))
        site.until(lambda: worker.ask("labels"))
        items = [world.item(f"i{n}", "apple") for n in range(3000)]
        site.send("items", *(items[n : n + 100] for n in range(0, 3000, 100)))
        brokers.close()
        assert worker.ask("status")["broker"] is False
        assert worker.api("labels")[0] == 503
        brokers.enter_context(run_kafka(kafka_cache, tmp_path / "kafka", port))

        site.send("annotations", *world.examples("comet", 1, start=4))
        site.predictions([item["id"] for item in items])
        site.expect("comet", "live", 5)
        assert "comet" in site.tags(world.item("x", "comet"))[0]
        site.until(lambda: worker.api("labels")[0] == 200)
        assert site.receipt("comet") in worker.ask("labels")
        worker.stop()

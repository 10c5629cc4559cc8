"""The main loop, on one worker that all these tests share."""

import asyncio
import base64
import hashlib
import json
import random
import subprocess

import confluent_kafka
import psutil
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.partitioner import DefaultPartitioner
from kafka.record import MemoryRecords

from streamer.demo.broker.kafka import java_command
from tests import world
from tests.with_broker.site import scores_of

CODECS = {"gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}  # as numbered in a batch's header
PADDING = {"padding": "a" * 2000}  # a producer sends as it is what would not shrink


def codecs_stored(kafka_data, topic):
    """Read from the broker's files, since clients do not tell."""
    found = set()
    for segment in kafka_data.glob(f"topics/{topic}-*/*.log"):
        batches = MemoryRecords(segment.read_bytes())
        found |= {batch.compression_type for batch in iter(batches.next_batch, None)}
    return found


def renamed(annotations, label):
    return [a | {"item_id": f"{label}-{i}", "labels": [label]} for i, a in enumerate(annotations)]


def test_a_label_goes_live_at_five_examples_and_past_labels_are_served(served):
    items = [world.item(f"early-{i}", "comet") for i in range(5)]
    served.send("items", *items, world.item(7, "apple") | {"meta": {"site": "eu"}})
    (past,) = served.predictions(["7"])
    assert (list(scores_of(past)), past["meta"]) == (["apple"], {"site": "eu"})
    assert past["model"] == served.workers[0].health()["model"]
    assert b"7" in [record.key for record in served.records("predictions")]
    served.expect("apple", "live", 0)

    notes = [{"item_id": item["id"], "labels": ["Comet"]} for item in items]
    served.send("annotations", *notes[:4])
    served.expect("Comet", "collecting", 4)
    assert "Comet" not in served.tags(world.item("x", "comet"))[0]
    served.send("annotations", notes[4])
    served.expect("Comet", "live", 5)
    related, unrelated = served.tags(world.item("x", "comet"), world.item("y", "river"))
    assert ("Comet" in related, "Comet" in unrelated) == (True, False)


def test_a_burst_is_answered_in_order_and_on_the_partitions_of_its_ids(served):
    ids = [f"burst-{n % 300:03}" for n in range(3000)]
    items = [world.item(x) | {"meta": [n, "x" * 1000]} for n, x in enumerate(ids)]
    served.send("items", *(items[n : n + 500] for n in range(0, 3000, 500)), partition=0)
    served.settle()
    records = [r for r in served.records("predictions") if r.key.startswith(b"burst-")]
    assert len(records) == len(items)
    for partition in range(4):
        numbers = [json.loads(r.value)["meta"][0] for r in records if r.partition == partition]
        keyed = (DefaultPartitioner()(x.encode(), range(4), None) for x in ids)
        assert numbers == [n for n, chosen in enumerate(keyed) if chosen == partition]


def test_aiokafka_still_has_the_private_setting_that_sources_change(broker):
    async def backoff():
        async with AIOKafkaConsumer(bootstrap_servers=broker) as consumer:
            await asyncio.sleep(0)  # it cannot stop before its tasks have begun
            return consumer._fetcher._prefetch_backoff

    assert asyncio.run(backoff()) == 0.1


def test_annotations_before_their_items(served):
    items = [world.item(f"late-{i}", "violin") for i in range(5)]
    served.send("annotations", *({"item_id": i["id"], "labels": ["violin"]} for i in items))
    served.settle()
    assert not served.receipt("violin")
    served.send("items", items)
    served.expect("violin", "live", 5)
    assert "violin" in served.tags(world.item("x", "violin"))[0]


def test_any_partitioner_any_codec_and_no_key(served, kafka_data):
    crc32 = [
        confluent_kafka.Producer({"bootstrap.servers": served.broker, "compression.type": codec})
        for codec in CODECS
    ]
    for i in range(24):
        item = world.item(f"keyed-{i}", "glacier")
        note = {"item_id": item["id"], "labels": ["glacier"]}
        for topic, value, way in (("items", item, i % 3), ("annotations", note, i // 3 % 3)):
            if way == 0:
                padded = json.dumps(value | PADDING)
                crc32[i % 4].produce(f"{served.prefix}.{topic}", padded, item["id"])
            else:  # murmur2, or no key
                served.send(topic, value, key=item["id"].encode() if way == 1 else None)
    assert [producer.flush(30) for producer in crc32] == [0] * 4
    served.expect("glacier", "live", 24)
    for topic in ("items", "annotations"):
        assert codecs_stored(kafka_data, f"{served.prefix}.{topic}") >= set(CODECS.values())


def test_commands_read_every_codec_and_skip_aborted_records(site, kafka_data):
    topic = site.cluster.topics.predictions
    for codec in CODECS:
        options = {"compression.type": codec, "transactional.id": f"{site.prefix}-{codec}"}
        producer = confluent_kafka.Producer({"bootstrap.servers": site.broker, **options})
        producer.init_transactions(60)
        for item_id, end in (("aborted", "abort"), (codec, "commit")):
            producer.begin_transaction()
            producer.produce(topic, json.dumps({"id": item_id} | PADDING), partition=0)
            producer.flush(30)
            getattr(producer, f"{end}_transaction")(30)
        producer.close()
    assert codecs_stored(kafka_data, topic) >= set(CODECS.values())
    assert [row["id"] for row in site.cli("tail", "--from-start", "-n", 4).rows] == list(CODECS)


def test_kafkas_console_clients_and_librdkafka(served, kafka_cache):
    def console(tool, topic, *arguments, lines=()):
        command = [*java_command(kafka_cache, tools=True), f"org.apache.kafka.tools.{tool}"]
        command += ["--bootstrap-server", served.broker, "--topic", topic, *arguments]
        text = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    topics, item = served.cluster.topics, world.item("from Java, é", "apple") | PADDING
    # Java frames snappy in a way of its own.
    console("ConsoleProducer", topics.items, "--compression-codec", "snappy", lines=[item])
    (answer,) = served.predictions([item["id"]])
    assert list(scores_of(answer)) == ["apple"]

    (record,) = (x for x in served.records("predictions") if x.key == item["id"].encode())
    place = ["--partition", str(record.partition), "--offset", str(record.offset)]
    read = console("consumer.ConsoleConsumer", record.topic, *place, "--max-messages", "1")
    assert read == [answer]

    consumer = confluent_kafka.Consumer({"bootstrap.servers": served.broker, "group.id": "rd"})
    consumer.assign([confluent_kafka.TopicPartition(record.topic, record.partition, record.offset)])
    assert json.loads(consumer.poll(60).value()) == answer
    consumer.close()


def test_bad_messages_become_dead_letters_and_their_neighbours_are_tagged(served):
    big = random.Random(0).randbytes(900_000)
    nan = {"id": "nan", "features": [float("nan")] * world.WIDTH}
    short, zeros = {"id": "short", "features": [1.0]}, {"id": "n3", "features": [0] * world.WIDTH}
    good = [world.item(f"n{i}", "apple") for i in range(3)]
    values = [good[0], b"\xff{", big, None, nan, [good[1], short, nan], {"id": "t", "text": "hi"}]
    sent = served.send("items", *values, zeros, good[2], partition=0, key=b"k")
    (bad_note, _) = served.send("annotations", b'{"item_id": "n0"}', None, key=b"k")
    answers = served.predictions([f"n{i}" for i in range(4)])
    assert [list(scores_of(answer)) for answer in answers] == [["apple"]] * 3 + [[]]
    served.settle()

    letters = {(d["topic"], d["offset"], d.get("index")): d for d in served.read("dead-letters")}
    expected = {
        (1, None): "invalid JSON",
        (2, None): "invalid JSON",
        (4, None): "finite",
        (5, 1): f"features: expected {world.WIDTH} values, got 1",
        (5, 2): "finite",
        (6, None): "SIN_MODEL=builtin",
    }
    found = {(n, i): letters.pop((sent[n].topic, sent[n].offset, i)) for n, i in expected}
    assert all(reason in found[place]["reason"] for place, reason in expected.items())
    assert base64.b64decode(found[1, None]["payload_b64"]) == b"\xff{"
    assert json.loads(base64.b64decode(found[5, 1]["payload_b64"])) == short
    assert found[2, None]["truncated"]
    assert found[2, None]["sha256"] == hashlib.sha256(big).hexdigest()
    assert list(letters) == [(bad_note.topic, bad_note.offset, None)]


def test_a_retraction_survives_redelivery(served):
    notes = [note | {"ts": 1000} for note in renamed(world.examples("pepper"), "withdrawn")]
    served.send("annotations", *notes)
    served.expect("withdrawn", "live", 5)
    served.send("annotations", {"item_id": notes[2]["item_id"], "retract": ["withdrawn"]})
    served.expect("withdrawn", "collecting", 4)

    served.send("annotations", *notes)
    for topic in ("join", "evidence"):  # as after a crash between publishing and committing
        for record in list(served.records(topic)):
            if (
                record.value
                and b"withdrawn" in record.value
                and b'"retract":["' not in record.value
            ):
                served.send(topic, record.value, key=record.key, partition=record.partition)
    served.settle()
    served.expect("withdrawn", "collecting", 4)
    assert "withdrawn" not in served.tags(world.item("x", "pepper"))[0]


def test_aborted_transactions_are_not_read_and_commits_pass_their_markers(served):
    options = {"bootstrap.servers": served.broker, "transactional.id": served.prefix}
    producer = confluent_kafka.Producer(options)
    producer.init_transactions(60)
    for item_id, end in (("aborted", "abort"), ("committed", "commit"), ("aborted", "abort")):
        producer.begin_transaction()
        producer.produce(f"{served.prefix}.items", json.dumps(world.item(item_id)), partition=1)
        producer.flush(30)
        getattr(producer, f"{end}_transaction")(30)
    served.predictions(["committed"])
    served.settle()
    assert "aborted" not in {prediction["id"] for prediction in served.read("predictions")}


def test_tag_and_the_worker_agree_on_every_form_of_annotation(served, tmp_path):
    def row(item_id, subject, **claims):
        return world.item(f"agree-{item_id}", subject) | claims

    rows = [row(i, "pepper", labels=["Spice"]) for i in range(8)] + [
        row(8, "violin", not_labels=["spice", "kettle"]),
        row(9, "kettle", labels=["kettle"], complete=True),
        row(10, "pepper", labels=["spice"], complete=True),
        {"item_id": "agree-0", "retract": ["spice"]},
        {"item_id": "agree-1", "labels": ["kettle"], "replace": True},
        {"item_id": "agree-2", "not_labels": ["spice"]},
    ]
    examples = world.write_jsonl(tmp_path / "examples", rows)
    receipts = served.cli("teach", examples, "--json").rows[0]
    counts = [(r["label"], r["state"], r["positives"], r["negatives"]) for r in receipts]
    assert counts == [("Spice", "live", 6, 3), ("kettle", "live", 2, 2)]

    subjects = ["pepper", "kettle", "violin"] * 10
    items = [world.item(f"both-{i}", subject) for i, subject in enumerate(subjects)]
    path = world.write_jsonl(tmp_path / "items", items)
    assert served.cli("send", path, "--json").rows[0]["sent"] == 30
    offline = [scores_of(row) for row in served.cli("tag", path, "--examples", examples).rows]
    assert {label for scores in offline for label in scores} == {"Spice", "kettle"}
    for expected, online in zip(offline, served.predictions([i["id"] for i in items]), strict=True):
        shared = {k: v for k, v in scores_of(online).items() if k in ("Spice", "kettle")}
        assert shared == pytest.approx(expected, abs=1e-4)


def test_labels_list_and_tail(served):
    served.send("annotations", *renamed(world.examples("comet", 2), "[bold]half"))
    served.expect("[bold]half", "collecting", 2)
    lines = [line.split() for line in served.cli("labels", "list").out.splitlines()]
    assert ["[bold]half", "collecting", "2", "0", "needs", "3", "more"] in lines
    assert ["yacht", "live", "0", "0", "from", "training"] in lines
    assert served.receipt("[bold]half") in served.cli("labels", "list", "--json").rows[0]

    served.tags(world.item("x"), world.item("y"))
    printed = served.cli("tail", "--from-start", "-n", 2).rows
    assert len(printed) == 2
    assert all(row in served.read("predictions") for row in printed)


def test_teach_and_send_name_the_row_that_was_refused(served, tmp_path):
    rows = [world.item("ok", "comet") | {"labels": ["a"]}, {"text": "no", "labels": ["a"]}]
    result = served.cli("teach", world.write_jsonl(tmp_path / "e", rows))
    assert result.refused("line 2", "SIN_MODEL=builtin", "1 of 2")
    result = served.cli("send", world.write_jsonl(tmp_path / "i", [world.item("sent"), {"id": 1}]))
    assert result.refused("line 2", "sent before this: 1")
    served.predictions(["sent"])


def test_the_worker_logs_its_model_and_listens_only_on_loopback(served):
    (worker,) = served.workers
    assert f"Model {served.environment['SIN_MODEL']}" in worker.log.read_text()
    sockets = psutil.Process(worker.process.pid).net_connections()
    assert [s.laddr for s in sockets if s.status == "LISTEN"] == [("127.0.0.1", worker.port)]

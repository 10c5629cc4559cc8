"""One worker as an operator would run it: on a topic of theirs, with JSON logs and metrics."""

import json

import jsonschema
from prometheus_client.parser import text_string_to_metric_families

from streamer.actions.labels.teaching import wait_for_agent
from tests import registry, world
from tests.with_broker.site import scores_of
from topics.schemas import json_schemas


def metrics(worker):
    families = text_string_to_metric_families(worker.get("/metrics")[1])
    return {(x.name, *x.labels.values()): x.value for family in families for x in family.samples}


def test_a_helpdesks_topic_in_avro_and_json_feeds_both_sides(site):
    theirs = f"{site.prefix}.tickets"
    site.admin.create_topics({theirs: {"num_partitions": 2}}, wait_for_metadata=True)
    server = site.stack.enter_context(registry.running())
    site.environment["no_proxy"] = "127.0.0.1"
    paths = {"from": theirs, "id": "@key", "time": "at"}
    settings = {f"{side}_{k}": v for side in ("items", "annotations") for k, v in paths.items()}
    settings |= {"items_features": "vector", "items_meta": "by", "annotations_labels": "tags"}
    settings |= {"annotations_source": "by.role", "annotations_replace": True}
    settings |= {"ignore_labels": "status:*", "ignore_sources": "bot", "log_format": "json"}
    worker = site.worker(schema_registry=server.url, schema_registry_auth="user:hush", **settings)
    clock = iter(range(1767225600_000, 1767225700_000))

    def ticket(number, tags=None, role="agent", vector=None, encode=registry.avro):
        vector = vector or world.vector("comet", seed=number)
        value = {"vector": vector, "tags": tags, "at": next(clock), "by": {"role": role}}
        site.send("tickets", encode(value), key=registry.avro(f"T{number}"))

    server.failing = 503
    for number in range(6):
        ticket(number, ["comet", "status:open"], encode=registry.avro if number % 2 else dict)
    site.until(lambda: "Waiting for the schema registry" in worker.log.read_text())
    server.failing = None
    site.expect("comet", "live", 6)
    ticket(5, ["status:closed"])
    site.expect("comet", "live", 5)
    ticket(6, ["comet"], role="bot")  # our own prediction, written back
    ticket(7, vector=[1.0])
    (prediction,) = site.predictions(["T6"])
    assert (list(scores_of(prediction)), prediction["meta"]) == (["comet"], {"role": "bot"})

    (letter,) = site.until(lambda: worker.ask("dead-letters"))
    assert (letter["topic"], letter["kind"], "got 1" in letter["reason"]) == (theirs, "item", True)
    mended = json.dumps({"vector": world.vector("comet")})
    assert not worker.ask("dead-letters/resend", {"ids": [letter["id"]], "payload": mended})[
        "refused"
    ]
    assert "comet" in scores_of(site.predictions(["T7"])[0])
    assert len(site.records("tickets")) == 9  # nothing was written to their topic
    for agent in ("tagger", "intake"):
        wait_for_agent(site.cluster, agent, theirs, 90)
    site.settle()
    (backfill,) = site.cli("backfill", "start", "--offset", 0, "--json").rows
    assert (backfill["items"], backfill["skipped"]) == (9, 1)
    assert site.receipt("comet")["positives"] == 5
    assert not site.receipt("status:open")

    expected = {
        ("sin_items_total",): 9,
        ("sin_annotations_total",): 7,
        ("sin_annotations_ignored_total",): 2,
        ("sin_dead_letters_total", "item"): 1,
        ("sin_backfilled_items_total",): 9,
        ("sin_item_delay_seconds_count",): 10,
        ("sin_labels", "live"): len(world.PAST) + 1,
        ("sin_labels", "retired"): 0,
        ("sin_lag", "tagger"): 0,
        ("sin_ready",): 1,
    }
    site.until(lambda: not metrics(worker)["sin_lag", "tagger"])
    assert {name: metrics(worker)[name] for name in expected} == expected
    assert metrics(worker)["sin_label_delay_seconds_count",] >= 2
    assert [worker.get(path)[0] for path in ("/live", "/ready")] == [200, 200]
    for topic, schema in json_schemas().items():
        for message in site.read(topic) if topic != "items" else ():
            jsonschema.validate(message, schema)

    # Lag shows while the worker cannot go on, and SIGTERM in mid-stream repeats nothing.
    server.failing = 503
    site.send("tickets", registry.framed(3, b"{}"), registry.framed(3, b"{}"), partition=0)
    site.until(lambda: metrics(worker)["sin_lag", "tagger"] == 2)
    server.failing = None
    features = world.vector("apple")
    site.send(
        "items",
        *([{"id": f"{n}-{i}", "features": features} for i in range(5)] for n in range(2000)),
    )
    site.until(lambda: metrics(worker)["sin_items_total",] > 9)
    worker.stop()
    left = site.cluster.backlog("tagger", site.cluster.topics.items)()
    assert sum("-" in p["id"] for p in site.read("predictions")) == 5 * (2000 - left)
    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert any(line["message"].startswith("Ready as") for line in lines)
    assert "hush" not in worker.log.read_text()

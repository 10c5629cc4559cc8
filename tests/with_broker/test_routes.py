"""Labels' routes and the flat rows for a database, on real Kafka."""

import json

from streamer.clock import now_ms
from tests import world
from tests.with_broker.test_feeds import metrics


def new_topic(site, name, **configs):
    wanted = {f"{site.prefix}.{name}": {"num_partitions": 2, "configs": configs}}
    site.admin.create_topics(wanted, wait_for_metadata=True)
    return f"{site.prefix}.{name}"


def route(site, label, topic):
    return site.cli("labels", "set", label, "--topic", topic)


def teach(site, *labels):
    site.send("annotations", *(x for label in labels for x in world.examples(label)))
    for label in labels:
        site.expect(label, "live", 5)


def payload(envelope):
    return json.loads(envelope)["payload"]


def ids(site, topic):
    return sorted(record.key.decode() for record in site.records(topic))


def test_routes_carry_items_refuse_bad_topics_and_lose_nothing_when_they_break(site):
    theirs, queue = new_topic(site, "theirs"), new_topic(site, "queue")
    small = new_topic(site, "small", **{"max.message.bytes": "4000"})
    worker = site.worker(items_from=theirs)
    teach(site, "comet", "violin", "pepper")
    site.send("theirs", world.item("theirs"))
    site.until(lambda: theirs in site.cluster.topics_read("tagger"))
    refused = {"nowhere": "does not exist", theirs: "the workers read"}
    refused |= {site.cluster.topics.evidence: "own", "__consumer_offsets": "own"}
    for topic, cause in refused.items():
        assert route(site, "comet", topic).refused(topic, cause)
    for label, topic in {"comet": queue, "violin": queue, "pepper": small}.items():
        assert route(site, label, topic).status == 0

    both = world.item("both", "comet", "violin") | {"meta": [1]}
    peppers = [world.item(f"p{n}", "pepper") for n in range(9)]
    peppers[4]["text"] = "long " * 2000
    site.send("items", [both, world.item("neither", "apple"), *peppers])
    prediction, _ = site.predictions(["both", "p8"])
    assert {tag["label"] for tag in prediction["tags"]} >= {"comet", "violin"}
    assert site.read("queue") == [prediction | {"features": both["features"]}]
    assert ids(site, "small") == [item["id"] for item in peppers]
    cut = [(x["id"], x["content_omitted"]) for x in site.read("small") if "features" not in x]
    assert cut == [("p4", True)]
    site.until(lambda: metrics(worker).get(("sin_tags_total", "pepper")) == 9)

    assert site.cli("backfill", "start", "violin", "--offset", 0).status == 0
    again = site.read("queue")[1:]
    assert [(x["id"], x["backfill"]["labels"]) for x in again] == [("both", ["violin"])]
    assert len(site.records("small")) == 9

    def break_route(topic, item):
        site.settle()
        site.admin.delete_topics([topic])
        site.until(lambda: topic not in site.admin.list_topics())
        site.send("items", item)
        site.until(lambda: f"routed to {topic}, which does not exist" in worker.get("/ready")[1])
        assert f"routed to {topic}" in worker.log.read_text()
        assert site.cluster.backlog("tagger", site.cluster.topics.items)() == 1

    break_route(small, world.item("mended", "pepper"))
    new_topic(site, "small")
    site.predictions(["mended"])
    remade = site.cluster.reader(small, from_start=True).to_end()
    assert [record.key for record in remade] == [b"mended"]

    break_route(small, world.item("unset", "pepper"))
    assert site.cli("backup", "save", site.folder / "backup").status == 0
    unset_at = now_ms()
    assert route(site, "pepper", "").status == 0
    site.predictions(["unset"])
    site.until(lambda: worker.get("/ready")[0] == 200)
    for way_back in (
        ("backup", "load", site.folder / "backup"),
        ("labels", "revert", "--since", unset_at),
    ):
        assert site.cli(*way_back, "--yes").refused("'pepper'", small, "does not exist")
    assert "topic" not in site.receipt("pepper")


def test_flat_rows_follow_changes_and_deletions_and_a_backfill_puts_no_old_row_back(site):
    paths = {"items_id": "after.id", "items_features": "after.vector"}
    site.worker(items_from=new_topic(site, "table"), flat_topic=f"{site.prefix}.rows", **paths)

    def change(*events):
        for op, number, subject in events:
            row = {"id": number, "vector": subject and world.vector(subject)}
            event = (
                {"op": op, "before": row} if op == "d" else {"op": op, "before": None, "after": row}
            )
            site.send("table", event, partition=0)

    def rows(start=0):
        records = site.records("rows")[start:]
        return [(int(payload(x.key)["id"]), x.value and payload(x.value)) for x in records]

    change(("c", 1, "comet"), ("c", 2, "comet"), ("c", 3, "comet"), ("c", 4, "comet"))
    change(("u", 2, "violin"), ("d", 3, None), ("d", 4, None), ("c", 4, "violin"))
    site.until(lambda: not site.cluster.backlog("tagger", f"{site.prefix}.table")())
    assert dict(rows()).keys() == {1, 2, 3, 4}
    assert [x for x, row in dict(rows()).items() if not row] == [3]

    teach(site, "comet", "violin")
    live = len(rows())
    assert site.cli("backfill", "start", "comet", "--offset", 0).status == 0
    labels = sorted((x, row and row["label"]) for x, row in rows(live))
    assert labels == [(1, "comet"), (2, "violin"), (3, None), (4, "violin")]

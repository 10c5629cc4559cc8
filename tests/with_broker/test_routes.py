"""Labels' routes and the flat rows for a database, on real Kafka."""

import json

from tests import world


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

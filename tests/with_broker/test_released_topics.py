"""Today's worker takes over the topics and the groups that a released one left."""

import json
from contextlib import ExitStack, closing

import confluent_kafka
import pytest

from tests.released.comparison import assert_holds
from tests.released.stored import RELEASES
from tests.with_broker.site import Site, scores_of


def restore(site, records, committed):
    for x in records:
        (stored,) = site.send(x.topic, x.value, key=x.key, partition=x.partition)
        assert stored.offset == x.offset
    for group, offsets in committed.items():
        options = {"bootstrap.servers": site.broker, "group.id": group}
        with closing(confluent_kafka.Consumer(options)) as consumer:
            places = [confluent_kafka.TopicPartition(*each) for each in offsets]
            consumer.commit(offsets=places, asynchronous=False)


def unversioned(answer):
    """A worker may write a receipt again, with more in it."""

    def without(fields):
        return {name: value for name, value in fields.items() if name != "version"}

    return json.loads(json.dumps(answer), object_hook=without)


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_worker_goes_on_where_a_released_one_stopped(release, broker, tmp_path):
    seen = release.read("text/seen.json")
    with ExitStack() as stack:
        site = Site(stack, broker, f"{release}-text", tmp_path, release.model("text", tmp_path))
        restore(site, release.records("text"), seen["committed"])
        worker = site.worker(join_window="36500d")  # however long ago the records were written
        stack.callback(worker.kill)

        site.until(lambda: worker.get("/ready")[0] == 200)
        for path, answer in seen["answers"].items():
            assert_holds(json.loads(worker.get(path)[1]), unversioned(answer))
        assert_holds(worker.ask("labels"), unversioned(seen["receipts"]))
        # Under ids of their own, since the released worker has answered its probes.
        probes = [probe | {"id": f"today {probe['id']}"} for probe in seen["probes"]]
        site.send("items", probes)
        tags = map(scores_of, site.predictions([probe["id"] for probe in probes]))
        assert [*tags] == [pytest.approx(x, abs=1e-4) for x in seen["tags"]["text"]]
        earlier = len(release.records("text", "predictions"))
        assert len(site.records("predictions")) == earlier + len(probes)

        # The join window still holds an annotation without its item, and an item without one.
        comet = site.receipt("Comet")
        site.send("items", seen["awaited"])
        site.send("annotations", {"item_id": "comet-7", "labels": ["comit"]})
        site.expect("Comet", "live", comet["positives"] + 2, comet["negatives"])

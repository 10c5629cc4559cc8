"""A forgotten item is gone from the broker's files, from SIN_HOME and from the API, in time."""

import base64
import json
import re
import time
from contextlib import ExitStack, suppress

import pytest
from kafka.record import MemoryRecords

from sin.labels import example_rank
from streamer.clock import now_ms
from streamer.console.routes import ROUTES
from streamer.demo.broker.kafka import run_kafka
from tests import world
from tests.with_broker.site import Site

MARKER = "zyxmarker"
ID, TEXT = f"id-{MARKER}", f"A comet called {MARKER}"
INTERNAL = "join", "evidence", "jobs", "heads", "tasks", "labels"
DEADLINE = 18  # seconds
# Kafka's own timers, which otherwise add minutes to the deadline.
PROMPT = {
    "log.cleaner.backoff.ms": "200",
    "log.retention.check.interval.ms": "500",
    "log.initial.task.delay.ms": "0",
    "log.segment.delete.delay.ms": "0",
}


@pytest.fixture
def site(kafka_cache, tmp_path):
    """Its topics are made for the default deadline, so the worker has to change their configs."""
    with ExitStack() as stack:
        broker = stack.enter_context(run_kafka(kafka_cache, tmp_path / "kafka", **PROMPT))
        site = Site(stack, broker.address, "sin", tmp_path, "builtin-fast")
        yield site
        for worker in site.workers:
            worker.kill()


def contents(path):
    """Yield what a file holds: for a segment, also each record, uncompressed and out of base64."""
    with suppress(FileNotFoundError, IsADirectoryError):
        if ".log" not in path.name and "index" in path.name:  # only offsets, in 10 MB
            return
        yield (data := path.read_bytes())
        batches = MemoryRecords(data if ".log" in path.name else b"")
        for record in (x for batch in iter(batches.next_batch, None) for x in batch):
            yield from (record.key or b"", record.value or b"")
            for text in re.findall(rb'"([\w+/-]{12,}=*)"', record.value or b""):
                with suppress(ValueError):
                    yield base64.urlsafe_b64decode(text)


def holders(site, traces):
    """Name each trace that is on a disk, with its topic or `home`."""
    folders = {x: site.folder.glob(f"kafka/topics/sin.{x}-*/*") for x in INTERNAL}
    return {
        (place, name)
        for place, paths in (folders | {"home": site.folder.glob("home/**/*")}).items()
        for path in paths
        for data in contents(path)
        for name, trace in traces.items()
        if trace in data
    }


def routes_that_tell(worker, queries):
    """Ask every GET route, and name those whose answer has the marker."""
    found = set()
    for route in (x for x in ROUTES if x.method == "GET"):
        status, answer = worker.api(route.path, **queries.get(route.path, {}))
        if status == 200 and MARKER in json.dumps(answer):
            found.add(route.path)
    return found


def test_a_forgotten_item_leaves_no_trace_on_a_quiet_cluster(site):
    home = site.folder / "home"
    worker = site.worker(home=home, forget_within=DEADLINE, calibrate="manual", watch_every=0)
    subjects = "comet", "violin", "glacier", "kettle", "river", "apple"
    items = [{"id": text, "text": text} for x in subjects for text in world.texts(x)]
    site.send("items", *items, {"id": ID, "text": TEXT}, {"id": ID, "text": TEXT, "features": "?"})
    site.predictions([ID])
    worker.ask("discover/dismiss", {"name": f"comet {MARKER}", "item_ids": [ID, items[0]["id"]]})
    worker.ask("discover/dismiss", {"name": "kettle", "item_ids": world.texts("kettle", 3)})
    for label in ("comet", "violin"):
        worker.ask(
            "answers", {"label": label, "answers": dict.fromkeys(world.texts(label, 5), True)}
        )
    worker.ask("calibrate", {})
    worker.ask("review", label="comet", reviewer="first-reviewer")
    worker.ask("answers", {"label": "comet", "answers": {ID: True}})
    worker.ask("audit", {"label": "violin", "answers": {ID: False}})
    backfill = worker.ask("backfills", {"offset": 0})["id"]
    site.until(lambda: worker.ask("backfills")[0]["state"] == "done")
    # Enough evidence for a checkpoint, and a copy of it as an earlier release would name it.
    site.cluster.produce(
        "sin.annotations",
        ((None, json.dumps({"item_id": n, "retract": ["comet"]}).encode()) for n in range(1000)),
    )
    (checkpoint,) = site.until(lambda: list(home.glob("checkpoints/*/*-*")))
    (home / "checkpoints" / "of-another-broker").write_bytes(checkpoint.read_bytes())
    # A model that no longer runs has learnt from the item too.
    head = [x for x in site.read("heads") if x.get("label_id") == "comet"][-1] | {"model": "old"}
    site.send("heads", head, key=f"old/comet/{head['offset']}".encode())

    dismissal, kept = (x for x in site.read("tasks") if "dismissed" in x)
    piece = [x for x in site.read("heads") if "data" in x][-1]
    traces = {
        "marker": MARKER.encode(),
        "hashed id": example_rank(ID).encode(),
        "proposal's vector": dismissal["mean"].encode(),
        "head": head["head"]["weights"].encode(),
        "background": piece["data"].encode(),
    }
    assert holders(site, traces) >= {
        *((place, "marker") for place in ("join", "evidence", "home")),
        *((place, "hashed id") for place in ("evidence", "heads", "tasks")),
        *(("tasks", "proposal's vector"), ("heads", "head"), ("heads", "background")),
    }
    queries = {x: {"label": "comet"} for x in ("label", "preview", "review", "audit")}
    queries |= {"item": {"id": ID}, "search": {"q": "comet"}, "backfills/tagged": {"id": backfill}}
    queries |= {"stream": {"limit": 200}, "history": {"label": "violin"}}
    told = {"label", "export", "search", "stream", "backfills/tagged", "dead-letters"}
    told |= {"backup", "history"}
    assert routes_that_tell(worker, queries) >= told

    result = worker.ask("forget", {"item_ids": [ID]})
    assert (result["examples"], len(result["recalibrated"])) == (1, 1)
    assert result["erased_by"] <= now_ms() + 1000 * DEADLINE
    assert routes_that_tell(worker, {x: y for x, y in queries.items() if x != "review"}) == set()
    time.sleep(max(result["erased_by"] - now_ms(), 0) / 1000)
    patience = time.monotonic() + 20  # for a busy machine
    while (left := holders(site, traces)) and time.monotonic() < patience:
        time.sleep(0.5)
    assert left == set()
    assert routes_that_tell(worker, queries) == set()

    site.expect("comet", "live", 5)
    assert list(site.tags({"text": "Look at that comet"})[0]) == ["comet"]
    assert holders(site, {"other proposal": kept["mean"].encode()})
    assert worker.ask("discover/restore", {}) == {"restored": 1}

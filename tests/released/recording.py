"""A short life of a cluster, in which a worker writes every kind of record. For `pin.py`."""

import json

from tests import world
from tests.released.stored import STREAMS
from topics.specs import KINDS

_START = 1_700_000_000_000
_SPICE = 'Poivre, "épicé"'
_ASKED = (
    *("/health", "/live", "/ready", "/api/status", "/api/approval", "/api/backfills"),
    *("/api/dead-letters", "/api/label?label=comit"),
)


def _features(subject, number):
    vector = world.vector(subject, seed=number)
    sparse = world.sparse(vector, 6)
    pairs = {"indices": list(sparse.indices), "values": list(sparse.values)}
    return {"features": vector if number == 4 else pairs}


ITEMS = {"text": lambda subject, n: {"text": world.texts(subject)[n]}, "features": _features}


def record(site, release, stream):
    """Writes the topics and the exports, and returns what a user saw."""
    item, worker, folder = ITEMS[stream], site.worker(), release.folder / stream
    _annotate(site, item)
    _manage(site, worker, item)
    subjects = (*world.NEW, "apple", "bridge", "candle", "kettle")
    probes = [{"id": f"{x}/{n}"} | item(x, n) for x in subjects for n in (3, 9)]
    seen = {"probes": probes, "tags": {stream: site.tags(*probes)}}
    seen |= {"receipts": worker.ask("labels")}
    seen |= {"answers": {path: json.loads(worker.get(path)[1]) for path in _ASKED}}
    for form in ("jsonl", "csv") if stream == "text" else ("jsonl",):
        assert site.cli("labels", "export", folder / f"export.{form}").status == 0
    items = world.write_jsonl(site.folder / "probes.jsonl", probes)
    options = "--examples", folder / "export.jsonl", "--past-labels", "--scores"
    seen |= {"offline": site.cli("tag", items, *options).rows}
    worker.stop()

    for name in STREAMS[stream][1:]:
        worker = site.worker(model=release.model(name, site.folder), exclusive="exclusive" in name)
        seen["tags"][name] = site.tags(*probes)
        site.settle()
        worker.stop()

    topics = [kind.replace("_", "-") for kind in KINDS]
    rows = (
        [topic, x.partition, x.offset, x.key and x.key.decode(), x.value and x.value.decode()]
        for topic in topics
        for x in sorted(site.records(topic), key=lambda x: (x.partition, x.offset))
    )
    world.write_jsonl(folder / "topics.jsonl", rows)
    groups = [name for name in site.cluster.groups() if name.startswith(f"{site.prefix}.")]
    committed = site.admin.list_group_offsets(dict.fromkeys(groups))
    offsets = {x: sorted([*tp, at.offset] for tp, at in committed[x].items()) for x in groups}
    return seen | {"committed": offsets, "awaited": {"id": "to-come"} | item("comet", 8)}


def _annotate(site, item):
    labels = {"comet": "comit", "violin": "Violin", "glacier": "glacier", "pepper": _SPICE}
    labels |= {"kettle": "pot"}
    for subject in (*labels, "apple"):
        items = [{"id": f"{subject}-{n}", "meta": {"n": n}} | item(subject, n) for n in range(8)]
        site.send("items", items[:4], *items[4:], timestamp_ms=_START)
    site.send("items", b"junk", [{"id": "empty"}], key=b"bad", timestamp_ms=_START)
    said = [{"item_id": f"{x}-{n}", "labels": [labels[x]]} for x in labels for n in range(7)]
    said += [
        {"item_id": "violin-7", "labels": ["fiddle"], "source": "helpdesk"},
        {"item_id": "apple-0", "labels": ["apple"], "not_labels": ["comit"]},
        {"item_id": "violin-0", "not_labels": ["Violin"]},
        {"item_id": "pepper-0", "retract": [_SPICE]},
        {"item_id": "glacier-0", "labels": ["apple"], "replace": True},
        {"item_id": "apple-1", "labels": [], "complete": True},
        {"item_id": "pepper-1", "labels": [_SPICE], "complete": True},
        {"item_id": "=inline", "labels": ["comit"], "item": item("comet", 10)},
        {"item_id": "to-come", "labels": ["comit"]},
        {"item_id": "says nothing"},
    ]
    site.settle()
    site.send("annotations", *(x | {"ts": _START + n} for n, x in enumerate(said, 1)))
    site.settle()


def _manage(site, worker, item):
    for path, fields in (
        ("label/rename", {"label": "comit", "name": "Comet"}),
        ("label/merge", {"label": "fiddle", "into": "Violin"}),
        ("label/set", {"label": _SPICE, "description": "a pepper", "threshold": 0.05, "shots": 3}),
        ("label/set", {"label": "Violin", "shots": 2}),
        ("label/set", {"label": "Violin", "shots": None}),
        ("label/mute", {"label": "glacier"}),
        ("label/retire", {"label": "pot"}),
        ("label/retire", {"label": "bridge"}),
        ("label/rename", {"label": "candle", "name": "light"}),
        ("forget", {"item_ids": ["comet-6"]}),
        ("approval", {"required": True}),
    ):
        worker.ask(path, fields)
    held = [
        {"item_id": f"held-{n}", "labels": ["held"], "item": item("yacht", n), "ts": _START + 99}
        for n in range(5)
    ]
    worker.ask("annotations", {"annotations": held})
    (backfill,) = site.cli("backfill", "start", "Comet", "--offset", 0, "--json").rows
    worker.ask("backfills/cancel", {"id": backfill["id"]})
    worker.ask("dead-letters/resend", {"all": True, "reason": "says nothing"})
    site.settle()

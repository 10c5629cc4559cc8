"""Have a release write the data that later ones must open, into a folder named for its commit.

    cd CHECKOUT && PYTHONPATH=. python /path/to/tests/released/pin.py

The product and the test support imported here are the checkout's own. The product is driven only
through its commands, its routes and its documented Python names. It needs Java. Every text is
model-written. Afterwards, copy what the release's docs show into the folder's `documented.toml`.
"""

import json
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sin import SinClassifier, Tagger
from tests import world
from tests.command import cli
from tests.with_broker.site import Site

HERE = Path(__file__).resolve().parent
START = 1_700_000_000_000
SUBJECTS = ("comet", "violin", "glacier", "pepper", "kettle", "apple")
TOPICS = (
    *("items", "annotations", "predictions", "labels", "dead-letters"),
    *("join", "evidence", "jobs", "heads", "tasks"),
)
ASKED = ("/api/status", "/api/approval", "/api/backfills", "/api/dead-letters", "/api/calibrate")


def text(subject, number):
    return world.texts(subject)[number]


def vector(subject, number):
    return world.vector(subject, seed=number)


def write(path, entries):
    """Write a JSON object with one entry a line."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def succeeded(result):
    assert result.status == 0, result.err
    return result


def outcome(tagger, items):
    results = tagger.tag(items, scores=True)
    return {
        "fingerprint": tagger.model.fingerprint,
        "scores": [{x: round(score, 6) for x, score in each.scores.items()} for each in results],
        "tags": [sorted(tag.label for tag in each.tags) for each in results],
    }


def write_models(folder, scratch):
    texts = [{"text": text(x, n)} for x in SUBJECTS for n in range(9)]
    vectors = [{"features": vector(x, n)} for x in SUBJECTS for n in range(9)]
    # Any small encoder will do, and the first release has one.
    encoder = shutil.copytree(HERE / "d556c25" / "encoder", folder / "encoder")
    for name, rows, options in (
        ("calibrated", texts, ["--model", "builtin"]),
        ("fast", texts, ["--model", "builtin-fast"]),
        ("other-encoder", texts, ["--encoder", encoder]),
        ("vectors", vectors, []),
    ):
        items = world.write_jsonl(scratch / "items.jsonl", rows)
        succeeded(cli("calibrate", items, "--out", folder / "models" / name, *options))
    world.train().save(folder / "models" / "features")  # `metatrain` with a short recipe


def write_scores(folder):
    taught, scores = {}, {}
    for kind, key, item in ("text", "text", text), ("features", "features", vector):
        sample = {x: [{key: item(x, n)} for n in range(10)] for x in SUBJECTS}
        lessons = {x: [sample[x][:3], []] for x in ("violin", "glacier")}
        lessons["comet"] = [sample["comet"][:5], [sample["violin"][5]]]
        lessons["apple"] = [sample["apple"][:1], [sample["comet"][5]]]  # a past label
        taught[kind] = {"lessons": lessons, "items": [sample[x][9] for x in SUBJECTS]}
    sources = {x.name: x for x in sorted((folder / "models").iterdir())}
    sources |= {x: x for x in ("builtin", "builtin-fast", "builtin-multilingual")}
    for name, source in sources.items():
        kind = "features" if name in ("features", "vectors") else "text"
        for exclusive in (False, True) if name in ("calibrated", "features") else (False,):
            tagger = Tagger.load(source, device="cpu", exclusive=exclusive)
            for label, given in taught[kind]["lessons"].items():
                tagger.teach(label, *([x[kind] for x in each] for each in given))
            items = [x[kind] for x in taught[kind]["items"]]
            scores[name + " exclusive" * exclusive] = outcome(tagger, items)
    write(folder / "taught.json", taught)
    write(folder / "scores.json", scores)


def write_python_objects(folder):
    (out := folder / "python").mkdir()
    tagger = Tagger.load(folder / "models" / "calibrated", device="cpu")
    tagger.teach("comit", world.texts("comet", 5), [text("violin", 5)])
    tagger.rename("comit", "Comet")
    tagger.teach_many({x: world.texts(x, 3) for x in ("violin", "glacier")}, group="kind")
    tagger.teach("spice", [], description="a pepper", name_alone=True)
    tagger.save(out / "tagger")
    (out / "tagger.pickle").write_bytes(pickle.dumps(tagger))
    seen = {"tagger": {"items": (items := [text(x, 9) for x in SUBJECTS]), "labels": tagger.labels}}
    seen["tagger"] |= outcome(tagger, items)

    classes = [x for x in SUBJECTS[:3] for _ in range(4)]
    columns = [[int(x == y) for y in SUBJECTS[:3]] for x in classes]
    for name, model, item, truth in (
        ("text-classifier", "builtin-fast", text, classes),
        ("vector-classifier", "builtin", vector, columns),
    ):
        rows, items = (
            [item(x, n % 4) for n, x in enumerate(classes)],
            [item(x, 9) for x in SUBJECTS],
        )
        fitted = SinClassifier(model, device="cpu").fit(rows, truth)
        (out / f"{name}.pickle").write_bytes(pickle.dumps(fitted))
        fitted.tagger_.save(saved := Path(tempfile.mkdtemp()) / name)
        (lessons,) = {*saved.iterdir()} - {saved / "config.json", saved / "weights.safetensors"}
        seen[name] = {
            "items": items,
            "params": fitted.get_params(),
            "classes": fitted.classes_.tolist(),
            "saved": {lessons.name: json.loads(lessons.read_bytes())},
            "predict": fitted.predict(items).tolist(),
            "predict_proba": fitted.predict_proba(items).astype(float).round(6).tolist(),
        }
        shutil.rmtree(saved.parent)
    write(out / "seen.json", seen)


def write_every_kind_of_record(site, worker):
    items = [{"id": f"{x}-{n}", "text": text(x, n)} for x in SUBJECTS for n in range(9)]
    items += [
        {"id": f"comet-{n}", "text": f"The comet came back in {1900 + n}"} for n in range(9, 29)
    ]
    site.send("items", items[:8], *items[8:], b"junk", timestamp_ms=START)
    names = {"comet": "comit", "violin": "Violin", "glacier": "glacier", "kettle": "pot"}
    names |= {"pepper": (spice := 'Poivre, "épicé"')}
    said = [{"item_id": f"{x}-{n}", "labels": [names[x]]} for x in names for n in range(6)]
    said += [
        {"item_id": "violin-7", "labels": ["fiddle"], "source": "helpdesk"},
        {"item_id": "apple-0", "labels": ["apple"], "not_labels": ["comit"]},
        {"item_id": "pepper-0", "retract": [spice]},
        {"item_id": "glacier-0", "labels": ["apple"], "replace": True},
        {"item_id": "pepper-1", "labels": [spice], "complete": True},
        {"item_id": "=inline", "labels": ["comit"], "item": {"text": text("comet", 10)}},
        {"item_id": "to-come", "labels": ["comit"]},
        {"item_id": "says nothing"},
    ]
    site.settle()
    site.send("annotations", *(x | {"ts": START + n} for n, x in enumerate(said, 1)))
    site.settle()
    audit = {f"comet-{n}": True for n in range(9, 25)} | {f"apple-{n}": False for n in range(1, 7)}
    for path, fields in (
        ("label/rename", {"label": "comit", "name": "Comet"}),
        ("label/merge", {"label": "fiddle", "into": "Violin"}),
        ("label/set", {"label": spice, "description": "a pepper", "threshold": 0.05, "shots": 3}),
        ("label/set", {"label": "Violin", "group": "kind"}),
        ("label/set", {"label": "glacier", "group": "kind"}),
        ("label/set", {"label": "apple", "shots": 1}),
        ("label/mute", {"label": "apple"}),
        ("label/retire", {"label": "pot"}),
        ("answers", {"label": "Violin", "answers": {"violin-8": True, "kettle-8": False}}),
        ("calibrate", {}),
        ("forget", {"item_ids": ["comet-5"]}),  # an example, and in the background
        ("audit", {"label": "Comet", "answers": audit}),
        ("label/set", {"label": "Comet", "precision": 0.7}),
        ("discover/dismiss", {"name": "kettles", "item_ids": ["kettle-6", "kettle-7"]}),
        ("approval", {"required": True}),
        ("dead-letters/resend", {"all": True, "reason": "says nothing"}),
    ):
        worker.ask(path, fields)
    (backfill,) = site.cli("backfill", "start", "Comet", "--offset", 0, "--json").rows
    worker.ask("backfills/cancel", {"id": backfill["id"]})
    site.settle()


def write_cluster(site, folder):
    worker = site.worker(watch_every=0)
    write_every_kind_of_record(site, worker)
    probes = [{"id": f"{x}/{n}", "text": text(x, n)} for x in SUBJECTS for n in (3, 9)]
    seen = {"model": "builtin", "probes": probes, "tags": {"text": site.tags(*probes)}}
    seen["receipts"] = worker.ask("labels")
    asked = (*ASKED, "/api/label?label=comit", "/api/label?label=fiddle")
    seen["answers"] = {path: json.loads(worker.get(path)[1]) for path in asked}
    seen["verdicts"] = worker.ask("verdicts", {"item_ids": ["comet-5", "comet-9", "apple-1"]})
    for form in "jsonl", "csv":
        succeeded(site.cli("labels", "export", folder / f"export.{form}"))
    items = world.write_jsonl(site.folder / "probes.jsonl", probes)
    options = "--examples", folder / "export.jsonl", "--past-labels", "--scores"
    model = folder.parent / "models" / "calibrated"
    seen["offline"] = succeeded(cli("tag", items, "--model", model, *options)).rows
    site.settle()
    worker.stop()

    rows = (
        [topic, x.partition, x.offset, x.key and x.key.decode(), x.value and x.value.decode()]
        for topic in TOPICS
        for x in sorted(site.records(topic), key=lambda x: (x.partition, x.offset))
    )
    world.write_jsonl(folder / "topics.jsonl", rows)
    groups = [x["group_id"] for x in site.admin.list_groups()]
    committed = site.admin.list_group_offsets(dict.fromkeys(groups))
    seen["committed"] = {
        x: sorted([*place, at.offset] for place, at in committed[x].items()) for x in groups
    }
    write(folder / "seen.json", seen | {"awaited": {"id": "to-come", "text": text("comet", 11)}})


@contextmanager
def broker(scratch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "cli.py", "broker", "--port", str(port), "--dir", scratch / "kafka"]
    with subprocess.Popen(command) as process:
        try:
            while cli("topics", "create", SIN_BROKER=f"127.0.0.1:{port}").status:
                assert process.poll() is None
                time.sleep(1)
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


def pin(folder, scratch):
    folder.mkdir()  # what is pinned is never written again
    write_models(folder, scratch)
    write_scores(folder)
    write_python_objects(folder)
    (folder / "text").mkdir()
    with broker(scratch) as address, ExitStack() as stack:
        site = Site(stack, address, f"{folder.name}-text", scratch, "builtin")
        write_cluster(site, folder / "text")
    for config in folder.glob("models/*/config.json"):  # `Release.model` puts the path back
        config.write_text(config.read_text().replace(f"{folder}/", ""))


if __name__ == "__main__":
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], text=True)
    with tempfile.TemporaryDirectory() as scratch:
        pin(HERE / commit.strip(), Path(scratch))

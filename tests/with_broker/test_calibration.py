"""Calibrating two workers from their stream, while items flow and one of them dies."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors.torch import save

from sin import Tagger
from sin.calibration import calibrate_vectors, encode_background
from sin.labels import example_rank
from sin.progress import untracked
from streamer import LiveTagger
from streamer.clock import now_ms
from tests import world
from tests.with_broker.site import scores_of
from tests.with_broker.test_upgrade import flowing, one_of_each
from topics.heads import calibration_records


def test_every_item_is_answered_and_all_workers_end_alike(site, tmp_path):
    deployed = calibrate_vectors(content for content, _ in world.training_rows(200))
    deployed.save(tmp_path / "deployed")
    site.environment["SIN_MODEL"] = str(tmp_path / "deployed")
    first, doomed = site.worker(ready=False), site.worker(ready=False)
    site.send("annotations", *world.examples("comet"), *world.examples("violin"))
    site.until(first.health)
    site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])
    assert first.ask("label/set", {"label": "violin", "group": "kind"})["group"] == "kind"
    site.expect("comet", "live", 5)
    site.expect("violin", "live", 5)
    assert site.cli("calibrate", "--from-stream").refused("needs 50", "holds 0")
    assert site.cli("calibrate", "--undo").refused("nothing to undo")
    stream = [world.item(f"s{n}", x) for n, x in enumerate((world.PAST + world.NEW) * 4)]
    site.tags(*stream[1:])
    site.send("items", stream[0])
    site.predictions(["s0"])

    def manifests():
        latest = {record.key: record.value for record in site.records("heads")}
        return [json.loads(x) for key, x in latest.items() if x and key.startswith(b"calibration/")]

    def alike(model, *others):
        probe, tagger = world.item("p", "violin"), Tagger.load(model)
        for label in ("comet", *others):  # labels learn from each other
            tagger.teach(label, world.vectors(label, 5))
        tagger.teach("violin", world.vectors("violin", 5), group="kind")
        (expected,) = tagger.tag([probe["features"]])
        online = [site.tags(probe, partition=n)[0] for n in range(4)]
        return expected.tags and online == [pytest.approx(dict(expected.tags), abs=1e-4)] * 4

    with flowing(site, one_of_each(["comet", "violin"])) as sent, ThreadPoolExecutor(1) as pool:
        out = "--out", tmp_path / "fitted"
        asked = pool.submit(site.cli, "calibrate", "--from-stream", *out, "--json")
        site.until(lambda: manifests() or asked.done())
        doomed.kill()
        second = site.worker(ready=False)  # with an empty disk
        (state,) = asked.result().rows
        assert state["model"] == first.health()["model"] != deployed.fingerprint
        site.until(second.health)
        site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])
    predictions = site.predictions(sent)
    assert all(list(scores_of(x)) == [x["id"].partition("/")[0]] for x in predictions)
    assert predictions[-1]["model"] == second.health()["model"] == state["model"]
    assert alike(tmp_path / "fitted")
    with LiveTagger(broker=site.broker, prefix=site.prefix, model=tmp_path / "deployed") as live:
        assert (live.model.fingerprint, live.labels) == (state["model"], ["comet", "violin"])

    (reduced,) = second.ask("forget", {"item_ids": ["s0"]})["recalibrated"]
    site.until(lambda: [x["model"] for x in manifests()] == [reduced])
    (ranks,) = ([rank for rank, _ in x["items"]] for x in manifests())
    assert len(ranks) == state["items"] - 1
    assert example_rank("s0") not in ranks
    assert site.cli("doctor").status == 0

    # Two at once, through different workers: neither model may bring the other's item back.
    both = [x for x in map("probe-{}".format, range(100)) if example_rank(x) in ranks][:2]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda x, y: x.ask("forget", {"item_ids": [y]}), (first, second), both))
    (kept,) = ({rank for rank, _ in x["items"]} for x in manifests())
    assert (kept, len(both)) == ({*ranks} - {*map(example_rank, both)}, 2)

    site.send("annotations", *world.examples("glacier"))
    site.expect("glacier", "live", 5)
    assert first.ask("calibrate", {"undo": True})["model"] == deployed.fingerprint
    assert list(site.tags(world.item("g", "glacier"))[0]) == ["glacier"]
    assert alike(tmp_path / "deployed", "glacier")
    site.until(lambda: [x["model"] for x in manifests()] == [deployed.fingerprint])
    (left,) = site.cli("models", "list", "--json").rows[0]
    assert left["model"] == deployed.fingerprint


def test_an_item_dated_ahead_is_erased_from_a_background_that_outlasts_the_window(site, tmp_path):
    deployed = calibrate_vectors(content for content, _ in world.training_rows(200))
    deployed.save(tmp_path / "deployed")
    worker = site.worker(model=tmp_path / "deployed")
    rows = encode_background(deployed, [x for x, _ in world.training_rows(60)], untracked)
    items = [(example_rank(f"gone-{n}"), now_ms() + 600_000) for n in range(60)]
    pieces, manifest = calibration_records(deployed.fingerprint, now_ms(), save(rows), items)
    records = ((x.key, x.encode()) for x in (*pieces, manifest))
    site.cluster.produce(site.cluster.topics.heads, records)
    worker.ask("forget", {"item_ids": ["gone-0"]})
    assert worker.ask("calibrate")["items"] == 59

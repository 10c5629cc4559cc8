"""A cluster that nobody calibrates, and one that was calibrated before an upgrade."""

import time

import pytest

from sin.calibration import calibrate_vectors
from streamer.clock import now_ms
from tests import world
from topics.heads import calibration_records
from topics.records import Forgetting


def held(site):
    """List the keys of the heads topic that are not deleted."""
    latest = {record.key: record.value for record in site.records("heads")}
    return {key.decode() for key, value in latest.items() if value}


def test_a_cluster_calibrates_itself_carries_thresholds_and_heeds_an_undo(site):
    site.environment["SIN_MODEL"] = "builtin-fast"
    worker = site.worker()
    deployed = worker.health()["model"]
    for label in world.NEW:
        for n, text in enumerate(world.texts(label, 5)):
            example = {"item_id": f"{label}{n}", "labels": [label], "item": {"text": text}}
            site.send("annotations", example)
    for label in world.NEW:
        site.expect(label, "live", 5)
    texts = [x for subject in world.PAST + world.NEW for x in world.texts(subject)[5:]]
    ordinary = [{"text": text} for text in texts]  # 196, so not yet enough
    site.tags(*ordinary)
    # Far below the model's own threshold, where two models' scores differ most.
    threshold = worker.ask("preview", label="comet")["scores"][29]
    worker.ask("label/set", {"label": "comet", "threshold": threshold})

    def tagged():
        return sum("comet" in tags for tags in site.tags(*ordinary))

    def settled():
        return not any(key.startswith("thresholds/") for key in held(site))

    before = tagged()
    burst = [{"text": f"Order {n} has shipped"} for n in range(700)]
    site.tags(*burst, *({"text": f"Have you sold the {x}"} for x in world.PAST[:9]))
    site.until(lambda: worker.health()["model"] != deployed)
    assert tagged() == pytest.approx(before, abs=4)
    state = worker.ask("calibrate")
    assert (state["items"], state["source"], state["automatic"]) == (206, "sin-streamer", True)
    site.until(lambda: "(calibrated by sin-streamer)" in worker.log.read_text())
    site.until(settled)
    assert site.receipt("comet")["threshold"] != threshold
    assert tagged() == pytest.approx(before, abs=4)

    # What a `forget` and a `calibrate` leave behind if they are killed.
    (manifest,) = (x for x in site.read("heads") if "pieces" in x)
    (stray,), _ = calibration_records(deployed, 0, b"half a background", [])
    site.cluster.produce(site.cluster.topics.heads, [(stray.key, stray.encode())])
    for rank, _ in manifest["items"][:2]:
        forgetting = Forgetting(forget=rank, ts=now_ms())
        site.cluster.produce(site.cluster.topics.evidence, [(forgetting.key, forgetting.encode())])
    site.until(lambda: worker.ask("calibrate")["items"] == 204)
    site.until(
        lambda: not any(state["model"] in x for x in held(site) if not x.startswith("change/"))
    )

    (undone,) = site.cli("calibrate", "--undo", "--json").rows
    assert (undone["model"], undone["automatic"]) == (deployed, False)
    assert tagged() == pytest.approx(before, abs=4)
    first, *_, last = undone["changes"]
    assert (first["action"], last["action"]) == ("calibrated", "undone")
    assert last["source"] != first["source"]
    assert all(x in site.cli("calibrate", "--status").out for x in ("erased", "does not calibrate"))
    time.sleep(11)  # a round of the job that calibrates
    site.until(lambda: stray.key not in held(site))
    assert worker.ask("calibrate")["model"] == deployed


def test_a_migrated_model_keeps_its_predecessors_calibration(site, tmp_path):
    rows = [content for content, _ in world.training_rows(200)]
    old, new = calibrate_vectors(rows[:100]), calibrate_vectors(rows[100:])
    new.config = new.config.model_copy(update={"former_fingerprints": (old.fingerprint,) * 2})
    old.save(tmp_path / "old")
    new.save(tmp_path / "new")
    worker = site.worker(model=tmp_path / "old")
    site.send("annotations", *world.examples("comet"))
    site.expect("comet", "live", 5)
    site.tags(*(world.item(n, x) for n, x in enumerate(world.PAST * 3)))
    released = worker.ask("calibrate", {})
    worker.stop()

    worker = site.worker(model=tmp_path / "new")
    state = worker.ask("calibrate")
    assert (state["calibrated"], state["items"]) == (True, 72)
    assert worker.health()["model"] not in (released["model"], state["deployed"])
    assert site.cli("models", "prune", released["model"], "--json").rows[0]["deleted"] == 1
    assert len(worker.ask("forget", {"item_ids": ["probe-0"]})["recalibrated"]) == 1
    assert worker.ask("calibrate")["items"] == 71
    assert worker.ask("calibrate", {"undo": True})["model"] == state["deployed"]
    assert "comet" in site.tags(world.item("c", "comet"))[0]
    site.until(lambda: not any(key.startswith("background/") for key in held(site)))

"""Tuning a running cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sin import Tagger
from sin.calibration import calibrate_vectors
from sin.labels import example_rank
from streamer import LiveTagger
from streamer.actions.session import ClusterSession
from tests import world
from tests.with_broker.test_self_calibration import held
from tests.with_broker.test_upgrade import flowing

TESTS = [{"text": text} for text, _ in world.DESK_TEST]


def alike(scores):
    return [pytest.approx(tags, abs=1e-4) for tags in scores]


def share_right(tags):
    return sum([*x] == [y] for x, (_, y) in zip(tags, world.DESK_TEST, strict=True)) / len(tags)


def job_is(worker, *states):
    return (worker.ask("tune")["job"] or {}).get("state") in states


@pytest.mark.timeout(600)
def test_a_tuning_under_load_outlives_its_adapter_and_both_workers_end_alike(site, tmp_path):
    site.environment |= {"SIN_MODEL": "builtin", "SIN_CALIBRATE": "manual"}
    first, doomed = site.worker(False, roles="tagger,joiner,collector"), site.worker(False)
    for n, (text, label) in enumerate(world.DESK_EXAMPLES):
        site.send("annotations", {"item_id": n, "labels": [label], "item": {"text": text}})
    site.expect("desk 0", "live", 36)
    site.expect("desk 1", "live", 36)
    site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])
    deployed = site.until(first.health)["model"]

    def load(n):
        return [{"id": f"{n}/{x}", "text": world.DESK_ITEMS[(n + x) % 24]} for x in range(4)]

    with flowing(site, load, 0.25) as sent, ThreadPoolExecutor(1) as pool:
        out = "--out", tmp_path / "tuned"
        asked = pool.submit(site.cli, "tune", "--from-stream", *out, "--timeout", 120, "--json")
        site.until(lambda: any(x.get("step") == "Tuning" for x in site.read("heads")))
        doomed.kill()
        second = site.worker()  # with an empty disk
        site.until(lambda: any(x.get("attempt") == 2 for x in site.read("heads")))
        for text in world.SOURDOUGH:
            site.send("annotations", {"item_id": text, "labels": ["bread"], "item": {"text": text}})
        site.expect("bread", "live", 5)
        (state,) = asked.result().rows
        site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])
    assert (state["tuned"], state["job"]["state"]) == (True, "tuned")
    assert {x["model"] for x in site.predictions(sent)} == {deployed, state["model"]}
    assert first.health()["model"] == second.health()["model"] == state["model"]

    tagger = Tagger.load(tmp_path / "tuned")
    for label in ("desk 0", "desk 1"):
        tagger.teach(label, [text for text, desk in world.DESK_EXAMPLES if desk == label])
    tagger.teach("bread", world.SOURDOUGH)
    offline = [dict(x.tags) for x in tagger.tag([x["text"] for x in TESTS])]
    assert [site.tags(*TESTS, partition=n) for n in range(4)] == [alike(offline)] * 4
    assert "F1 on" in first.ask("history")["changes"][0]["what"]

    assert first.ask("tune", {"undo": True})["model"] == deployed
    assert share_right(offline) > share_right(site.tags(*TESTS)) + 0.1
    site.until(lambda: not any(key.startswith("background/") for key in held(site)))


def test_a_tuning_is_cancelled_kept_by_calibrations_and_backups_and_replaced_by_a_forget(
    site, tmp_path
):
    pairs = ("apple", "bridge"), ("candle", "desert"), ("apple", "candle"), ("bridge", "desert")
    items = [world.item(f"v{n}", *pairs[n % 4], seed=n) for n in range(410)]
    rows, classes = [x["features"] for x in items], [n % 4 // 2 for n in range(410)]
    calibrate_vectors(rows[:200]).save(tmp_path / "deployed")
    site.environment["SIN_MODEL"] = str(tmp_path / "deployed")
    worker = site.worker()
    assert site.cli("tune", "--from-stream").refused("teach some first")
    assert site.cli("tune", "--undo").refused("nothing to undo")
    assert site.cli("tune", "--cancel").refused("nothing to cancel")
    site.send("items", items[:400])
    site.predictions(["v399"])
    taught = [{"item_id": f"v{n}", "labels": [f"c{classes[n]}"]} for n in range(300)]
    worker.ask("annotations", {"annotations": taught})
    worker.ask("audit", {"label": "c1", "answers": {f"v{n}": bool(classes[n]) for n in (300, 302)}})
    assert "try `tune --from-stream`" in site.cli("doctor", COLUMNS=200).out
    session = ClusterSession(site.cluster, None, 0)

    def scores():
        return site.tags(*items[400:])

    def read_by_tuning():
        *_, latest = session.stored_models().calibrations.values()
        return dict(latest.tuning.items)

    untuned = scores()
    worker.ask("tune", {})
    assert worker.ask("tune/cancel", {})["job"]["state"] == "cancelled"
    assert "The encoder is tuned" in site.cli("tune", "--from-stream").out
    tuned, read = scores(), read_by_tuning()
    assert tuned != alike(untuned)
    assert not worker.ask("tune")["suggested"]
    asked = {example_rank(x["id"]) for x in worker.ask("audit", label="c1")["items"]}
    assert asked
    assert read.keys().isdisjoint({*asked, example_rank("v300"), example_rank("v302")})
    with LiveTagger(broker=site.broker, prefix=site.prefix, model=tmp_path / "deployed") as live:
        assert [dict(x.tags) for x in live.tag(rows[400:])] == alike(tuned)

    assert worker.ask("calibrate", {})["tuned"]
    assert site.cli("backup", "save", tmp_path / "backup").status == 0
    both = scores()
    assert not worker.ask("calibrate", {"undo": True})["calibrated"]
    assert scores() == alike(tuned) != alike(both)
    assert "not tuned" in site.cli("tune", "--undo").out
    assert scores() == alike(untuned)
    assert site.cli("backup", "load", tmp_path / "backup", "--yes").status == 0
    assert scores() == alike(both)

    tainted = worker.health()["model"]
    assert worker.ask("forget", {"item_ids": ["v0"]})["retuning"]
    assert not any(tainted in key for key in held(site) if not key.startswith("change/"))
    site.until(lambda: job_is(worker, "tuned") and worker.ask("tune")["tuned"])
    assert example_rank("v0") in read.keys() - read_by_tuning().keys()
    (plan,) = site.cli("backup", "load", tmp_path / "backup", "--dry-run", "--json").rows
    assert plan["retuning"]
    actions = [x.action for x in session.stored_models().changes.values()]
    assert actions == ["tuned", "calibrated", "undone", "untuned", "loaded", "erased", "tuned"]

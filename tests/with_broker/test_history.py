"""Reverts, undo, backups and exports, on real Kafka."""

import base64
import gzip
import json

import pytest
from playwright.sync_api import expect

from sin.calibration import calibrate_vectors
from sin.labels import example_rank
from streamer.clock import now_ms
from tests import world
from tests.with_broker.browser import Console, chromium

PROBES = [world.item("p", subject) for subject in world.NEW]


def standing(site):
    """Return the receipts without their versions, and the probes' scores on every partition."""
    receipts = site.cli("labels", "list", "--json").rows[0]
    scores = [tags for n in range(4) for tags in site.tags(*PROBES, partition=n)]
    return [x | {"version": 0} for x in receipts if not x.get("past")], scores


def assert_stands(site, expected):
    receipts, scores = standing(site)
    assert receipts == expected[0]
    assert scores == [pytest.approx(tags, abs=1e-4) for tags in expected[1]]


def test_one_revert_takes_back_a_bad_round(site):
    second, worker = site.worker(ready=False), site.worker()
    site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])
    site.send("annotations", *(x for label in world.NEW[:3] for x in world.examples(label, 8)))
    for label in world.NEW[:3]:
        site.expect(label, "live", 8)
    before, began = standing(site), now_ms()
    wrong = [x | {"labels": ["comet", "junk"]} for x in world.examples("pepper", 15)]
    flips = [{"item_id": f"comet-{n}", "not_labels": ["comet"]} for n in range(3)]
    site.send("annotations", *(x | {"source": "bob"} for x in wrong + flips))
    site.expect("comet", "live", 20, 3)
    for words in ("set comet --threshold 0.01", "merge violin glacier", "rename comet tail"):
        assert site.cli("labels", *words.split(), LOGNAME="bob").status == 0
    spoilt = standing(site)

    changes = worker.ask("history", label="tail", source="bob", limit=19)
    kinds = [x["kind"] for x in changes["changes"]]
    assert (kinds[:3], changes["more"]) == (["rename", "settings", "annotation"], True)
    assert worker.ask("label", label="tail")["negatives"][0]["source"] == "bob"
    asked = site.cli("labels", "revert", "--source", "bob", stdin=b"n\n")
    assert asked.refused("nothing was changed")
    assert "would take back 21 changes" in asked.out
    assert site.cli("labels", "revert", "--source=bob", stdin=b"y\n", LOGNAME="ann").status == 0
    assert_stands(site, before)
    assert "(reverted)" in site.cli("labels", "history", "junk", COLUMNS=200).out

    assert worker.ask("revert", {"source": "ann"})["reverted"] == 1
    assert_stands(site, spoilt)
    assert site.cli("labels", "revert", "--since", began, "--yes").status == 0
    assert sorted(map(len, site.assignments("tagger"))) == [2, 2]
    site.stop(worker, second)
    worker = site.worker()  # with an empty disk
    assert_stands(site, before)

    def answer(yes, request):
        fields = {"label": "comet", "answers": {"violin-0": yes}, "request": request}
        return worker.ask("answers", fields)

    def undo(**fields):
        status, receipt = worker.api(
            "answers/undo", {"label": "comet", "item_id": "violin-0"} | fields
        )
        return (receipt["positives"], receipt["negatives"]) if status == 200 else receipt["error"]

    answer(True, "mine")
    answer(True, "mine")  # as after a proxy's timeout
    answer(False, "colleague")
    assert undo(answer="mine") == (8, 1)
    assert undo() == (8, 0)
    assert site.cli("labels", "add", "comet", "violin-0", LOGNAME="bob").status == 0
    assert "no answer" in undo()
    ignored = {"LOGNAME": "abbot", "SIN_IGNORE_SOURCES": "*bot"}
    assert site.cli("labels", "add", "comet", "violin-1", **ignored).refused("SIN_IGNORE_SOURCES")


def test_a_backup_gives_the_same_scores_on_an_empty_cluster_and_over_a_used_one(
    site, tmp_path, caplog
):
    calibrate_vectors(x for x, _ in world.training_rows(200)).save(tmp_path / "deployed")
    site.environment["SIN_MODEL"] = str(tmp_path / "deployed")
    other, folder, export = site.another(), tmp_path / "backup", tmp_path / "labels.jsonl"
    worker, second = site.worker(ready=False), other.worker(ready=False)
    site.send("annotations", *(x for label in world.NEW[:3] for x in world.examples(label, 7)))
    stream = [world.item(f"s{n}", x) for n, x in enumerate((world.PAST + world.NEW) * 4)]
    site.send("items", *stream)
    site.until(worker.health)
    site.predictions([x["id"] for x in stream])
    site.expect("glacier", "live", 7)
    for label in ("violin", "glacier"):
        worker.ask("label/set", {"label": label, "group": "kind"})
    worker.ask("forget", {"item_ids": ["comet-6"]})
    worker.ask("calibrate", {})
    truth = {x["id"]: n % 28 == 24 for n, x in enumerate(stream) if n % 28 >= 23}
    worker.ask("audit", {"label": "comet", "answers": truth})
    worker.ask("label/set", {"label": "comet", "precision": 0.8})
    worker.ask("label/set", {"label": "violin", "threshold": 0.3})
    before = standing(site)
    assert site.cli("backup", "save", folder).status == 0
    assert site.cli("labels", "export", export).status == 0
    assert json.loads(export.read_text().splitlines()[0])["sin_settings"]["model"]["calibrated"]
    (file,) = folder.iterdir()
    assert {x.stat().st_mode & 0o077 for x in (folder, file, export)} == {0}
    saved = file.read_bytes()
    assert example_rank("comet-6").encode() not in gzip.decompress(saved)

    assert other.cli("backup", "save", folder).refused("nothing was written")
    assert other.cli("labels", "export", export).refused("nothing was written")
    assert (file.read_bytes(), export.stat().st_size > 0) == (saved, True)
    other.until(second.health)
    status, answer = second.api("backup", {"data": base64.b64encode(saved[:-9]).decode()})
    assert (status, "damaged" in answer["error"]) == (400, True)
    assert other.cli("backup", "load", folder).status == 0
    assert_stands(other, before)
    assert second.ask("verdicts", {"item_ids": ["comet-6"]})["comet-6"]["forgotten"]

    site.send("annotations", *(x | {"labels": ["comet"]} for x in world.examples("apple", 15)))
    site.settle()
    worker.ask("label/merge", {"label": "violin", "into": "glacier"})
    worker.ask("calibrate", {"undo": True})
    spoilt = standing(site)
    (plan,) = site.cli("backup", "load", folder, "--dry-run", "--json").rows
    assert (plan["labels"]["comet"]["positives"], plan["model"]) == ([25, 10], "changes")
    assert 0 < plan["share_changed"] < 1
    assert_stands(site, spoilt)
    assert site.cli("backup", "load", folder, "--yes").status == 0
    assert_stands(site, before)

    worker.ask("forget", {"item_ids": ["violin-0", "s0"]})
    assert site.cli("backup", "load", folder, "--yes").status == 0
    assert site.receipt("violin")["positives"] == 6
    assert worker.ask("calibrate")["items"] < second.ask("calibrate")["items"]
    (again,) = site.cli("backup", "load", folder, "--dry-run", "--json").rows
    assert (again["labels"], again["reverted"], again["share_changed"]) == ({}, 0, 0)

    worker.ask("answers", {"label": "glacier", "answers": {"glacier-0": False}})
    assert site.cli("teach", export).status == 0
    assert "newer verdicts" in caplog.text
    second.kill()


def test_only_a_persons_undo_keeps_a_loaded_cluster_from_calibrating_itself(site, tmp_path):
    site.environment["SIN_MODEL"] = "builtin-fast"
    worker = site.worker()
    site.tags(*({"text": text} for x in world.PAST[:8] for text in world.texts(x)))
    worker.ask("answers", {"label": "apple", "answers": {f"probe-{n}": True for n in range(5)}})
    threshold = worker.ask("preview", label="apple")["scores"][29]  # where models differ most
    worker.ask("label/set", {"label": "apple", "threshold": threshold})
    assert site.cli("backup", "save", tmp_path / "fresh").status == 0
    worker.ask("calibrate", {})
    assert site.receipt("apple")["threshold"] != threshold

    def load(name):
        assert site.cli("backup", "load", tmp_path / name, "--yes").status == 0
        state = worker.ask("calibrate")
        return state["calibrated"], state["automatic"]

    assert load("fresh") == (False, True)
    head = [x["head"] for x in site.read("heads") if x.get("label_id") == "apple"][-1]
    assert (site.receipt("apple")["threshold"], head["threshold"]) == (threshold, threshold)
    worker.ask("calibrate", {})
    worker.ask("calibrate", {"undo": True})
    assert site.cli("backup", "save", tmp_path / "undone").status == 0
    worker.ask("calibrate", {})
    assert load("undone") == (False, False)


def test_the_console_shows_who_taught_what_and_takes_it_back(site, tmp_path):
    worker = site.worker()
    site.send("annotations", *(x | {"source": "ann"} for x in world.examples("comet")))
    site.send("annotations", *(x | {"source": "<b>bot"} for x in world.examples("comet", 2, 5)))
    site.expect("comet", "live", 7)
    with chromium() as browser:
        console = Console(page := browser.new_page(), f"http://127.0.0.1:{worker.port}")
        page.goto(console.origin)
        console.open_label("comet")
        expect(console.card("Examples")).to_contain_text("comet by ann")
        expect(console.card("History")).to_contain_text("<b>bot · comet-6")
        console.visit("Settings")
        with page.expect_download() as download:
            console.press("Download a backup")
        download.value.save_as(file := tmp_path / "backup.jsonl.gz")

        console.visit("History")
        page.get_by_label("Source").fill("<b>bot")
        console.press("Revert…")
        expect(console.dialog).to_contain_text("positives 7 → 5")
        console.answer("Take back")
        site.expect("comet", "live", 5)
        expect(console.row("comet-6")).to_contain_text("reverted")

        console.visit("Settings")
        page.get_by_label("Backup file").set_input_files(file)
        console.press("Load…")
        expect(console.dialog).to_contain_text("positives 5 → 7")
        console.answer("Load")
        site.expect("comet", "live", 7)
    assert console.faults == []

"""Preview, explain, review, backfill, forget and dead letters, on one worker that they share."""

import json
import math
import time

import pytest

from tests import world
from tests.with_broker.site import scores_of


def teach(site, subject, label, count=5):
    notes = world.examples(subject, count)
    notes = [x | {"item_id": f"{label}-{i}", "labels": [label]} for i, x in enumerate(notes)]
    return site.workers[0].ask("annotations", {"annotations": notes})


def stream(site, name, subjects):
    items = [world.item(f"{name}-{i}", subject) for i, subject in enumerate(subjects)]
    site.send("items", *items)
    predictions = site.predictions([item["id"] for item in items])
    site.settle()
    return items, predictions


def test_a_preview_and_an_explanation_give_the_scores_that_the_stream_then_gets(served):
    (worker,) = served.workers
    items, _ = stream(served, "seen", ["comet"] * 6 + ["river", "valley", "magnet"] * 6)
    assert teach(served, "comet", "tail", 4)[0]["state"] == "collecting"
    preview = worker.ask("preview", label="TAIL", limit=1000)
    would = {x["id"]: x["score"] for x in preview["items"] if x["id"].startswith("seen")}
    assert would.keys() == {item["id"] for item in items[:6]}
    assert preview["share"] == preview["tagged"] / len(preview["scores"])
    assert preview == served.cli("labels", "preview", "tail", "-n", 1000, "--json").rows[0]
    assert "would tag" in served.cli("labels", "preview", "tail").out

    why = worker.ask("explain", {"label": "tail", "item_id": "seen-0"})
    assert (why["score"], why["tagged"], why["state"]) == (would["seen-0"], True, "collecting")
    assert 1 / (1 + math.exp(-sum(why["levels"].values()))) == pytest.approx(why["score"], abs=1e-4)
    assert sorted(x["id"] for x in why["nearest"]) == [f"tail-{i}" for i in range(4)]
    own = served.cli("explain", "tail", "tail-2", "--json").rows[0]
    assert (own["said"], own["nearest"][0]["id"]) == ("yes", "tail-2")
    assert "attention level" in served.cli("explain", "tail", "seen-7", "--details").out
    assert served.cli("explain", "tail", "never").refused("no item 'never'")
    assert served.cli("explain", "tail", "--text", "hi").refused("features")
    assert served.cli("explain", "tial", "seen-0").refused("did you mean 'tail'")

    served.cli("labels", "set", "tail", "--shots", 4)
    live = [tags["tail"] for tags in served.tags(*items[:6])]
    assert live == pytest.approx([would[item["id"]] for item in items[:6]], abs=1e-4)
    tried = worker.ask("try", {"features": items[0]["features"]})
    assert (scores_of(tried)["tail"], len(tried["near"])) == (pytest.approx(live[0], abs=1e-4), 5)

    cut = sum(sorted(live)[2:4]) / 2
    stricter = worker.ask("preview", label="tail", threshold=cut)
    assert served.cli("labels", "set", "tail", "--threshold", cut, "--json").rows[0][0]["threshold"]
    kept = ["tail" in tags for tags in served.tags(*items[:6])]
    assert kept == [item["id"] in {x["id"] for x in stricter["items"]} for item in items[:6]]
    assert sum(kept) == 3
    served.cli("labels", "set", "tail", "--threshold", "auto")
    assert all("tail" in tags for tags in served.tags(*items[:6]))
    assert served.cli("labels", "set", "tail", "--threshold", 2).refused("threshold")


def test_the_review_queue_starts_at_the_threshold_and_drops_what_is_answered(served):
    (worker,) = served.workers
    served.send("items", world.item("twin", "violin", seed=0))
    stream(served, "unsure", ["violin", "guitar", "kettle"] * 4)
    teach(served, "violin", "strings")
    queue = worker.ask("review", label="strings", limit=1000)
    distances = [abs(x["score"] - queue["threshold"]) for x in queue["items"]]
    assert len(distances) >= 8
    assert distances == sorted(distances)
    assert any(x["tagged"] for x in queue["items"])
    assert "twin" not in [x["id"] for x in queue["items"]]  # its content is an example
    first = queue["items"][0]["id"]
    worker.ask("annotations", {"annotations": [{"item_id": first, "not_labels": ["strings"]}]})
    after = served.cli("labels", "review", "strings", "-n", 1000, "--json").rows[0]["items"]
    assert {x["id"] for x in after} == {x["id"] for x in queue["items"]} - {first}
    shown = served.cli("labels", "show", "strings", "--json").rows[0]
    assert (len(shown["positives"]), [x["id"] for x in shown["negatives"]]) == (5, [first])


def test_an_answer_is_stored_with_the_content_that_was_shown(served):
    (worker,) = served.workers
    stream(served, "reused", ["comet"])
    (seen,) = worker.ask("search", like="reused-0", limit=1)["items"]
    served.send("items", world.item("reused-0", "desert"))
    served.settle()
    said = {"label": "reused", "answers": {"reused-0": True}}
    assert worker.api("answers", said | {"shown": {"reused-0": "0" * 32}})[0] == 404
    worker.ask("answers", said | {"shown": {"reused-0": seen["digest"]}})
    (example,) = worker.ask("label", label="reused")["positives"]
    assert example["text"] == seen["text"]
    asked = {"label": "reused", "item_id": "reused-0"}
    assert "said yes" in worker.ask("explain", asked | {"shown": seen["digest"]})["reason"]
    assert "said" not in worker.ask("explain", asked)

    kept = worker.ask("discover/accept", {"label": "fresh", "item_ids": ["reused-0"]})
    assert (kept["positives"], kept["negatives"]) == (1, 0)
    assert worker.ask("label", label="fresh")["positives"][0]["text"] != seen["text"]
    worker.ask("answers", {"label": "fresh", "answers": {"reused-0": False}})
    accepted = {"label": "fresh", "item_ids": ["reused-0"]}
    assert worker.ask("discover/accept", accepted)["positives"] == 0
    assert worker.ask("discover/accept", accepted | {"overrule": ["reused-0"]})["positives"] == 1
    for label in ("reused", "fresh"):
        worker.ask("label/retire", {"label": label})


def test_a_change_is_refused_once_someone_else_has_changed_the_label(served):
    (worker,) = served.workers
    for label in ("opened", "survivor"):
        worker.ask("label/set", {"label": label, "description": "a"})
    seen = {"label": "opened", "revision": worker.ask("label", label="opened")["revision"]}
    teach(served, "comet", "opened", 1)  # an example is no reason to refuse
    worker.ask("label/set", seen | {"description": "b"})
    assert "has changed 'opened'" in worker.api("label/mute", seen)[1]["error"]

    seen["revision"] = worker.ask("label", label="opened")["revision"]
    survivor = worker.ask("label/merge", seen | {"into": "survivor"})
    changes = {"set": {"threshold": 0.5}, "rename": {"name": "x"}, "merge": {"into": "kettle"}}
    for route in (*changes, "approve", "mute", "unmute", "retire", "restore"):
        _, refusal = worker.api(f"label/{route}", seen | changes.get(route, {}))
        assert "is now 'survivor'" in refusal["error"]
    assert served.receipt("survivor") == survivor


def test_a_typed_name_makes_no_look_alike_label_and_a_target_may_be_a_percentage(served):
    (worker,) = served.workers
    served.send("annotations", world.examples("comet", 1)[0] | {"labels": ["stored  so"]})
    served.expect("stored  so", "collecting", 1)
    for typed, meant in [
        ("Stored so", "stored  so"),
        ("typed  \u200bso", "typed so"),
        ("typed\u200b so", "typed so"),
    ]:
        receipt = worker.ask("label/set", {"label": typed, "precision": 90})
        assert (receipt["label"], receipt["target"]["precision"]) == (meant, 0.9)
    assert teach(served, "comet", "typed  so", 1)[0]["label"] == "typed so"
    ((receipt,),) = served.cli("labels", "set", "typed  so", "--precision", "85%", "--json").rows
    assert (receipt["label"], receipt["target"]["precision"]) == ("typed so", 0.85)
    assert served.cli("labels", "rename", "typed so", "stored so").refused("is taken")
    assert served.cli("labels", "set", "typed so", "--precision", 1).refused("below 1")


def test_an_explanation_names_the_rival_that_won(served):
    (worker,) = served.workers
    for subject, label in (("comet", "winner"), ("violin", "loser")):
        teach(served, subject, label)
        worker.ask("label/set", {"label": label, "group": "rivals", "threshold": 1e-9})
    item = {"features": world.vector("comet", seed=77)}
    lost, won = (worker.ask("explain", {"label": x, "item": item}) for x in ("loser", "winner"))
    assert (lost["tagged"], won["tagged"], "reason" in won) == (False, True, False)
    assert "competes with 'winner'" in lost["reason"]
    for label in ("winner", "loser"):
        worker.ask("label/retire", {"label": label})


def test_a_backfill_is_marked_and_never_contradicts_a_person(served):
    (worker,) = served.workers
    stream(served, "older", ["glacier"])
    time.sleep(0.01)
    since = time.time_ns() // 10**6
    items, first = stream(served, "past", ["glacier"] * 4 + ["apple"] * 2)
    served.send("items", b"junk", [world.item("past-6", "glacier") | {"meta": 7}])
    assert not any("ice" in scores_of(p) or "backfill" in p for p in first)
    teach(served, "glacier", "ice")
    said = [
        {"item_id": "past-1", "not_labels": ["ice"]},
        {"item_id": "past-2", "labels": ["apple"], "complete": True},
        {"item_id": "past-4", "labels": ["ice"]},
    ]
    worker.ask("annotations", {"annotations": said})
    worker.ask("label/set", {"label": "ice", "threshold": 0.1})  # two noes leave it unsure
    worker.ask("forget", {"item_ids": ["past-3"]})

    (done,) = served.cli("backfill", "start", "ICE", "--since", since, "--json").rows
    assert (done["state"], done["items"], done["tagged"], done["skipped"]) == ("done", 6, 3, 2)
    assert done in worker.ask("backfills")
    again = {p["id"]: p for p in served.read("predictions") if "backfill" in p}
    assert all(p["backfill"] == {"id": done["id"], "labels": ["ice"]} for p in again.values())
    assert {i: list(scores_of(p)) for i, p in again.items()} == {
        f"past-{i}": ["ice"] * (i in (0, 4, 6)) for i in (0, 1, 2, 4, 5, 6)
    }
    assert again["past-4"]["tags"] == [{"label": "ice", "score": 1, "confirmed": True}]
    assert again["past-6"]["meta"] == 7
    live = served.tags(items[0])[0]["ice"]
    assert scores_of(again["past-0"])["ice"] == pytest.approx(live, abs=1e-4)

    worker.ask("label/mute", {"label": "ice"})
    assert served.cli("backfill", "start", "ice", "--since", "1h").refused("'ice' is muted")
    assert served.cli("backfill", "start").refused("a time or an offset")
    assert served.cli("backfill", "start", "--since", "soon").refused("not a time")
    assert served.cli("backfill", "start", "--since", "2999-01-01").refused("in the future")
    assert worker.ask("backfills/tagged", id=done["id"], limit=2)["total"] == 3
    assert served.cli("backfill", "cancel", "nope").refused("no backfill")


def test_the_stream_and_the_rates_show_live_predictions_under_todays_names(served):
    (worker,) = served.workers
    stream(served, "rate", ["yacht"] * 3 + ["window"])
    shown = {x["id"]: x for x in worker.ask("stream", limit=4)}
    assert [list(scores_of(shown[f"rate-{i}"])) for i in (0, 3)] == [["yacht"], ["window"]]
    assert all(x["text"] for x in shown.values())
    worker.ask("label/rename", {"label": "yacht", "name": "boat"})
    stream(served, "rate2", ["yacht"])
    live = [p for p in served.read("predictions") if "backfill" not in p]
    for span in ("hour", "week"):
        rates = worker.ask("rates", span=span)
        assert (sum(rates["sampled"]), sum(rates["tagged"]["boat"])) == (len(live), 4)


def test_a_forgotten_item_leaves_every_store_and_then_kafka(served):
    (worker,) = served.workers
    secret = world.item("secret-id", "pepper")
    secret["features"][0] = 0.123456789
    served.send("items", secret)
    served.settle()
    worker.ask("annotations", {"annotations": [{"item_id": "secret-id", "labels": ["HOT"]}]})
    teach(served, "pepper", "hot")
    probe = world.item("x", "pepper", "river")
    with_it = worker.ask("explain", {"label": "hot", "item": {"features": probe["features"]}})
    foreign = next(h for h in served.read("heads") if h["label_id"] == "hot") | {"model": "old"}
    served.send("heads", foreign, key=(key := f"old/hot/{foreign['offset']}".encode()))

    (result,) = served.cli("forget", "secret-id", "--json").rows
    assert (result["examples"], result["receipts"][0]["positives"]) == (1, 5)
    without = worker.ask("explain", {"label": "hot", "item": {"features": probe["features"]}})
    assert without["levels"] != with_it["levels"]
    assert served.tags(probe)[0]["HOT"] == pytest.approx(without["score"], abs=1e-4)
    assert [r.value for r in served.records("heads") if r.key == key][-1] is None
    assert worker.api("explain", {"label": "hot", "item_id": "secret-id"})[0] == 404
    for path, query in (("stream", {}), ("preview", {"label": "hot"}), ("export", {})):
        assert "secret-id" not in json.dumps(worker.ask(path, **query))
    served.send("annotations", {"item_id": "secret-id", "labels": ["hot"]})
    served.settle()
    served.expect("HOT", "live", 5)  # the join window no longer has its content

    topic = f"{served.prefix}.evidence"
    served.configure("evidence", {"max.compaction.lag.ms": "100"})

    def gone():
        worker.ask("label/set", {"label": "hot", "shots": 5})  # a write closes the segment
        scanner = served.cluster.scanner
        values = [record.value or b"" for record in scanner.read(scanner.bounds(topic))]
        return not any(b"secret-id" in value or b"0.123456789" in value for value in values)

    served.until(gone)
    exported = served.cli("labels", "export").rows
    shots = {x.get("label"): x.get("shots") for row in exported if (x := row.get("sin_settings"))}
    assert shots["HOT"] == 5  # it spelt the label first

    served.send("items", secret)  # what is sent afterwards is a new item
    served.expect("HOT", "live", 6)


def test_dead_letters_are_listed_and_sent_again_with_their_own_time(served, tmp_path):
    (worker,) = served.workers
    short = {"id": "mended", "features": [1], "meta": "\x1b[2J\x9b"}
    served.send("items", [short], b"\x1b]0;title\x07", partition=0)
    served.send("annotations", b'{"item_id": "mended", "lables": ["fix"]}', timestamp_ms=1234)
    served.settle()
    listed = served.cli("dead-letters", "list").out
    assert "features: expected" in listed
    assert not any(control in listed for control in "\x1b\x07\x9b")
    (item,) = served.cli("dead-letters", "list", "--reason", "got 1", "--json").rows[0]
    (note,) = worker.ask("dead-letters", reason="says nothing")
    assert (item["index"], item["resent"], note["ts"]) == (0, False, 1234)

    again = served.cli("dead-letters", "resend", item["id"], "--json")
    assert again.refused("still not in")
    assert [x["reason"] for x in again.rows[0]["refused"]] == [item["reason"]]
    still_short = json.dumps(short | {"features": [1, 2]})
    worker.ask("dead-letters/resend", {"ids": [item["id"]], "payload": still_short})
    worker.ask("dead-letters/resend", {"ids": [item["id"]]})
    (row,) = worker.ask("dead-letters", search="features")
    assert (row["payload"], row["failed"], row["resent"]) == (still_short, True, False)
    bad = {"ids": [item["id"]], "payload": "{"}
    assert "not valid" in worker.api("dead-letters/resend", bad)[1]["error"]
    fixed = world.write_jsonl(tmp_path / "fixed", [world.item("mended", "apple")])
    assert served.cli("dead-letters", "resend", item["id"], "--payload", fixed).status == 0
    assert list(scores_of(served.predictions(["mended"])[0])) == ["apple"]
    correction = {"ids": [note["id"]], "payload": '{"item_id": "mended", "labels": ["fix"]}'}
    assert worker.ask("dead-letters/resend", correction)["refused"] == []
    assert [x["ts"] for x in worker.ask("label", label="fix")["positives"]] == [1234]

    sent = [worker.ask("dead-letters/resend", {"all": True, "reason": "says"})["sent"]]
    sent += [worker.ask("dead-letters/resend", {"all": True, "reason": "got 1"})["sent"]]
    assert sent == [0, 0]
    (row,) = worker.ask("dead-letters", search="features")
    assert (json.loads(row["payload"]), row["resent"]) == (world.item("mended", "apple"), True)
    assert worker.ask("dead-letters/resend", {"ids": [item["id"]]})["refused"] == []
    assert worker.api("dead-letters/resend", {"ids": ["99999"]})[0] == 404
    served.send("dead-letters", note | {"topic": "elsewhere", "kind": None, "reason": "foreign"})
    result = worker.ask("dead-letters/resend", {"all": True, "reason": "foreign"})
    assert (result["sent"], len(result["skipped"])) == (0, 1)


def test_commands_that_would_do_harm_are_refused(served):
    for label in ("one", "two", "gone"):
        served.workers[0].ask("label/set", {"label": label, "description": "a"})
    served.cli("labels", "retire", "gone")
    served.cli("labels", "rename", "two", "second")
    for arguments, words in (
        (("rename", "one", "TWO"), "as a name of 'second'"),
        (("rename", "one", "kettle"), "is taken"),
        (("rename", "one", " "), "blank"),
        (("merge", "one", "ONE"), "into itself"),
        (("merge", "one", "gone"), "restore it first"),
        (("merge", "kettle", "one"), "the other way round"),
        (("unmute", "gone"), "restore it first"),
        (("mute", "nothing\x1b"), "no label 'nothing\\x1b'"),
        (("set", "one", "--shots", "many"), "shots"),
        (("export", "labels.xlsx"), ".csv"),
    ):
        assert served.cli("labels", *arguments).refused(words)
    assert served.cli("labels", "restore", "gone", SIN_MAX_LABELS=1).refused("more than 1")
    assert served.cli("labels", "rename", "second", "two", "--json").rows[0][0]["aliases"] == [
        "second"
    ]


def test_the_api_refuses_other_sites_and_bad_requests(served):
    (worker,) = served.workers
    own, mute = f"127.0.0.1:{worker.port}", {"label": "needle"}
    for headers, status in (
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ):
        assert worker.api("label/mute", mute, headers=headers)[0] == status
    assert worker.api("labels", headers={"Sec-Fetch-Site": "cross-site"})[0] == 403
    served.expect("needle", "live", 0)
    same = {"Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"}
    assert worker.api("label/mute", mute, headers=same)[1]["state"] == "muted"

    for path, body, status, words in (
        ("label/mute", b"{", 400, "invalid JSON"),
        ("label/mute", mute | {"lable": "needle"}, 400, "lable"),
        ("label/mute", {"label": "absent"}, 404, "no label"),
        ("label/set", {"label": "needle", "shots": 999}, 400, "shots"),
        ("annotations", {"annotations": [{"item_id": "a"}]}, 400, "says nothing"),
        ("try", {"features": [1]}, 400, "got 1"),
        ("try", b" " * 4_000_001, 413, "size"),
        ("nowhere", {}, 404, "Not Found"),
    ):
        answer = worker.api(path, body)
        assert (answer[0], words in answer[1]["error"]) == (status, True), answer


def test_the_worker_serves_its_openapi_document(served):
    (worker,) = served.workers
    assert "post" in worker.ask("openapi.json")["paths"]["/api/label/rename"]

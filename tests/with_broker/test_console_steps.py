"""From an empty cluster through each step of the home page, in a real browser, on two workers.

The tests tell one story, and each goes on from the last.
"""

import csv
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests import world
from tests.teachers import completion, stand_in
from tests.with_broker.browser import VIEWS, Console, chromium
from tests.with_broker.site import Site


@pytest.fixture(scope="module")
def teacher():
    with stand_in() as server:
        yield server


@pytest.fixture(scope="module")
def site(broker, teacher, tmp_path_factory):
    with ExitStack() as stack:
        site = Site(stack, broker, "insight", tmp_path_factory.mktemp("insight"), "builtin")
        site.environment |= teacher.settings
        for _ in range(2):  # without calibrating, drift is measured from the start
            site.worker(ready=False, watch_every=1, calibrate="manual")
        site.until(lambda: all(worker.health() for worker in site.workers))
        yield site
        for worker in site.workers:
            worker.kill()


@pytest.fixture(scope="module")
def tabs(site):
    """A person at each worker."""
    with chromium() as browser:
        consoles = [Console(browser.new_page(), f"http://127.0.0.1:{x.port}") for x in site.workers]
        for console in consoles:
            console.page.goto(f"{console.origin}/#/settings")
        yield consoles


@pytest.fixture
def console(tabs):
    yield tabs[0]
    faults = [tab.faults.pop() for tab in tabs for _ in list(tab.faults)]
    assert faults == []


def stream(site, subjects, ending=""):
    items = {
        f"{subject}/{n}{ending}": text + ending
        for n in range(len(world.FORMS))
        for subject in subjects
        for text in [world.texts(subject)[n]]
    }
    site.send("items", [{"id": item_id, "text": text} for item_id, text in items.items()])
    site.predictions(items)


def metrics(site):
    return "".join(worker.get("/metrics")[1] for worker in site.workers)


def test_empty_views_say_what_they_wait_for(console):
    for view, words in [
        ("Topics", "Nothing to propose"),
        ("Stream", "No items yet"),
        ("Review", "No label has an example yet"),
    ]:
        console.visit(view)
        expect(console.page.get_by_role("main")).to_contain_text(words)


def test_an_empty_cluster_leads_to_its_first_tagged_item(site, console):
    sending = console.step("Send some items")
    sending.get_by_label("Text to tag").fill("How often should I feed my sourdough starter?")
    console.press("Send")
    expect(console.row("How often")).to_contain_text("no tag")
    first = console.step("Teach a first label")
    first.get_by_label("Name").fill("sourdough")
    first.get_by_label("Examples").fill("\n".join(world.SOURDOUGH))
    console.press("Teach the label")
    console.row("Tag the earlier items").get_by_role("link").click()
    console.press("Start backfill")
    console.visit("Stream")
    expect(console.row("How often").get_by_title("Why this tag?")).to_contain_text("sourdough")
    assert site.cli("labels", "advise", "--json").rows == [{"steps": [], "total": 0}]


def test_a_dead_letter_is_a_step_until_it_is_dealt_with(site, console):
    site.send("items", b'{"id": "torn", "text": ')
    site.until(lambda: site.read("dead-letters"))
    assert "1. Correct or dismiss 1 dead letter" in site.cli("labels", "advise").out
    console.step("1 dead letter").get_by_role("link").click()
    console.press("Dismiss")
    site.until(lambda: not site.workers[1].ask("advice")["steps"])


def test_a_proposal_is_accepted_and_another_stays_away(site, console):
    stream(site, ["violin", "glacier", "kettle"])
    console.visit("Topics")
    violin, glacier = (
        console.page.locator(".proposal").filter(has_text=f"Show me a {x}")
        for x in ("violin", "glacier")
    )
    expect(violin).to_contain_text("12 items")
    console.press("Name it…", console.step("violin"))
    console.dialog.get_by_label("Show me a violin").uncheck()
    console.answer("Accept", Label="strings")
    expect(console.row("Name the topic “violin")).to_have_count(0)
    site.expect("strings", "live", 11, negatives=1)

    console.visit("Topics")
    glacier.evaluate("card => card.open = true")
    glacier.get_by_role("textbox").fill("Strings")
    console.press("Accept", glacier)
    expect(console.dialog).to_contain_text("The label strings exists")
    console.press("Close")
    site.workers[0].ask("answers", {"label": "strings", "answers": {"glacier/10": False}})
    expect(glacier.get_by_label("Show me a glacier")).not_to_be_checked()
    expect(glacier).to_contain_text("not strings")
    site.workers[0].ask("answers/undo", {"label": "strings", "item_id": "glacier/10"})
    site.expect("strings", "live", 11, negatives=1)
    console.press("Dismiss", glacier)
    expect(glacier).to_have_count(0)
    (proposals,) = site.cli("labels", "discover", "--json").rows
    assert [x["keywords"][0] for x in proposals] == ["kettle"]


def test_search_finds_examples_and_teaches_them_at_once(site, console):
    console.visit("Search")
    console.page.get_by_label("What the items are about").fill("something to boil water in")
    console.page.keyboard.press("Enter")
    boxes = console.card("Results").get_by_role("checkbox")
    for place in range(5):
        assert "kettle" in boxes.nth(place).get_attribute("aria-label")
        boxes.nth(place).check()
    expect(console.card("Results")).to_contain_text("among 37 items")
    console.press("Similar", console.row("Show me a glacier"))
    expect(console.page.get_by_label("Items like the one")).to_have_value("glacier/10")
    console.page.get_by_role("link", name="Search by text").click()
    console.page.get_by_label("What the items are about").fill("xqzv blorf wubble")
    console.page.keyboard.press("Enter")
    expect(console.page.get_by_role("main")).to_contain_text("Nothing close")
    expect(console.card("Results").get_by_role("checkbox", checked=True)).to_have_count(5)
    console.card("Results").get_by_role("combobox").fill("kitchen")
    console.press("Teach as examples")
    site.expect("kitchen", "live", 5)


def test_two_people_answer_by_key_and_an_id_comes_again(site, console, tabs):
    site.workers[0].ask("label/set", {"label": "glacier"})
    console.step("Give “glacier” 5 more examples").get_by_role("link", name="Find").click()
    other = tabs[1]
    other.page.goto(console.page.url.replace(console.origin, other.origin))
    mine, theirs = (x.card("Results").get_by_role("listitem") for x in tabs)
    for rows in (mine, theirs):
        expect(rows.nth(11)).to_contain_text("glacier")
    seen, reused = (mine.first.locator(x).inner_text() for x in (".text", ".id"))
    site.send("items", {"id": reused, "text": "My voucher has expired"})
    site.settle()

    mine.first.focus()
    for key in "yyn":
        console.page.keyboard.press(key)
    theirs.nth(3).focus()
    for key in "yy":
        other.page.keyboard.press(key)
    site.expect("glacier", "collecting", 4, negatives=1)
    expect(theirs.nth(2).locator(".badge")).to_contain_text("not glacier by ")
    for key in "ku":
        console.page.keyboard.press(key)
    site.expect("glacier", "collecting", 4)
    taught = site.workers[1].ask("label", label="glacier")["positives"]
    assert {x["id"]: x["text"] for x in taught}[reused] == seen

    with console.page.expect_download() as download:
        console.press("Download")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len(rows) == 25
    assert seen not in [row["text"] for row in rows]
    console.press("Show more")
    expect(mine).to_have_count(37)
    other.visit("Settings")


def test_a_label_is_approved(site, console):
    worker = site.workers[0]
    worker.ask("approval", {"required": True})
    worker.ask(
        "answers",
        {"label": "glacier", "answers": {"glacier/3": True, "glacier/8": True, "glacier/6": True}},
    )
    console.step("Approve “glacier”").get_by_role("link").click()
    console.answer("Approve")
    console.expect_state("live")
    worker.ask("approval", {"required": False})


def test_undoing_an_answer_lets_the_earlier_one_stand(site):
    worker, item = site.workers[0], {"label": "strings", "item_id": "violin/0"}
    said = worker.ask("answers", {"label": "strings", "answers": {"violin/0": False}})
    assert (said["positives"], said["negatives"]) == (10, 2)
    for _ in range(2):  # as after a proxy's timeout
        undone = worker.ask("answers/undo", item | {"request": "once"})
        assert (undone["positives"], undone["negatives"]) == (11, 1)


def test_an_audit_measures_a_label_and_holds_a_target(site, console):
    page, worker = console.page, site.workers[0]
    for ending in (", thank you", " - asking for a friend", " (second message)"):
        stream(site, ["violin", "glacier", "kettle", "harbour"], ending)
    console.step("Audit “strings”").get_by_role("link").click()
    question = page.locator(".question .id")
    for _ in range(12):
        asked = question.inner_text()
        page.keyboard.press("y" if asked.startswith("violin") else "n")
        expect(question).not_to_have_text(asked)
    site.until(lambda: site.receipt("strings").get("accuracy", {}).get("answers") == 12)
    console.skip_ahead()
    expect(console.card("Accuracy")).to_contain_text("From 12 answers")
    found = site.receipt("strings")["accuracy"]
    assert 0.5 < found["low"] < found["precision"] < found["high"]
    site.until(lambda: 'figure="precision",label="strings"' in metrics(site))

    console.open_label("strings")
    page.get_by_label("Precision target").fill("70")
    console.press("Save")
    site.until(lambda: site.receipt("strings").get("target", {}).get("state") == "met")
    targets = [x["target"] for x in site.read("labels") if "target" in x]
    assert targets[0] == {"precision": 0.7, "state": "unproven", "measuring": True}
    assert site.receipt("strings")["threshold"] == site.receipt("strings")["accuracy"]["threshold"]
    assert "curve" in worker.ask("preview", label="strings")
    (harder,) = site.cli("labels", "set", "strings", "--precision", 0.999, "--json").rows
    assert "met" not in str(harder)


def test_labels_are_scored_against_a_file(site, console, tmp_path):
    gold = tmp_path / "gold.csv"
    gold.write_text("body,labels\nMy kettle leaks,kitchen\nA fine kettle,\nA long walk,kitchen\n")
    console.visit("Score")
    console.page.get_by_label("Labelled file").set_input_files(gold)
    console.press("Score")
    expect(console.page.get_by_role("main")).to_contain_text('name it with "Text column"')
    console.page.get_by_label("Text column").fill("body")
    console.press("Score")
    expect(console.page.get_by_role("row", name="kitchen")).to_contain_text("50")
    expect(console.card("Mistakes")).to_contain_text("A long walk")
    expect(console.card("Mistakes")).to_contain_text("kitchen 2 mistakes")


def test_a_new_topic_shows_in_the_console_the_log_and_a_metric(site, console):
    worker = site.workers[0]
    for ending in (" now", " again", " soon", " then"):
        stream(site, ["glacier", "kettle", "harbour"], ending)
    for ending in ("!", " at last", " by Monday", " for me"):
        stream(site, ["umbrella"], ending)
    console.visit("Topics")
    expect(console.page.locator(".proposal").first).to_contain_text("umbrella")
    expect(console.page.locator(".proposal", has_text="umbrella")).to_contain_text(["48 items"])
    site.until(lambda: any("Drift: a new topic" in x.log.read_text() for x in site.workers))
    site.until(lambda: 'sin_drift_alerts{kind="topic"} 1.0' in metrics(site))

    console.press("Name it…", console.step("Name the new topic"))
    console.answer("Dismiss")
    assert "topic" not in [alert["kind"] for alert in worker.ask("drift")["alerts"]]
    assert "umbrella" not in str(worker.ask("discover"))
    worker.ask("discover/restore", {})
    console.press("Name it…", console.step("Name the new topic"))
    console.answer("Accept", Label="rain gear")
    expect(console.page.get_by_role("main")).not_to_contain_text("umbrella")
    assert "rain gear" not in [alert.get("label") for alert in worker.ask("drift")["alerts"]]


def test_dead_and_narrow_labels_and_suspects_are_steps(site, console):
    worker = site.workers[0]
    notes = [
        {"item_id": x, "labels": ["comets"], "item": {"text": x}} for x in world.texts("comet", 5)
    ]
    worker.ask("annotations", {"annotations": notes})
    alike = [f"harbour/10{end}" for end in (", thank you", " now", " again", " soon", " then")]
    worker.ask("answers", {"label": "harbours", "answers": dict.fromkeys(alike, True)})
    worker.ask("label/set", {"label": "harbours", "threshold": 0.999})
    console.step("Teach or retire “comets”").get_by_role("link").click()
    expect(console.page.get_by_label("What the items are about")).to_have_value("comets")
    console.press("Teach them…", console.step("Widen “harbours”"))
    console.answer("Accept")
    site.until(lambda: site.receipt("harbours")["positives"] > 10)

    wrong = {"item_id": "wrong", "labels": ["strings"], "item": {"text": "Show me a kettle, quick"}}
    worker.ask("annotations", {"annotations": [wrong]})
    before = site.receipt("strings")["negatives"]
    console.step("suspect").get_by_role("link").click()
    console.press("Does not apply", console.row("kettle, quick"))
    site.until(lambda: site.receipt("strings")["negatives"] == before + 1)


def test_a_teacher_that_always_says_no_is_refused(console, teacher):
    teacher.fault = lambda number: completion("no")
    console.open_label("strings")
    console.press("Ask the teacher…")
    expect(console.dialog).to_contain_text("are sent to stand-in")
    assert teacher.seen == []
    console.press("Ask", console.dialog)
    expect(console.dialog.get_by_role("status")).to_contain_text("refused")
    console.press("Close")


def test_the_model_is_calibrated_and_a_tuning_is_cancelled(site, console):
    console.press("Calibrate", step := console.step("Calibrate the model"))
    expect(step).to_have_count(0)
    ids = [f"kettle/{n}{end}" for n in range(12) for end in (" now", " again", " soon", " then")]
    site.workers[0].ask("answers", {"label": "kitchen", "answers": dict.fromkeys(ids, True)})
    console.press("Tune", console.step("Tune the model"))
    console.press("Cancel tuning")
    expect(console.page.get_by_role("button", name="Tune on the examples")).to_be_visible()
    assert site.workers[1].ask("tune")["job"]["state"] == "cancelled"


def test_no_view_is_wider_than_a_phone(console):
    page = console.page
    page.set_viewport_size({"width": 380, "height": 700})
    for view in (title for titles in VIEWS.values() for title in titles):
        console.visit(view)
        expect(page.locator("main .working:visible")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, view


def test_search_reaches_the_oldest_of_many_items_and_follows_the_window(site):
    def found(query, worker=site.workers[1]):
        answer = worker.ask("search", text=query, limit=3)
        return [item["id"] for item in answer["items"]], answer["searched"]

    old = {"flight": "My flight was cancelled", "code": "Nothing came of parcel ZX-4471"}
    site.send("items", [{"id": item_id, "text": text} for item_id, text in old.items()])
    site.send("items", [{"id": f"n{n}", "text": f"Parcel {n % 500}"} for n in range(1000)])
    site.settle()
    (first, *_), searched = found("the airline called off my trip")
    assert (first, found("4471")[0][0]) == ("flight", "code")
    site.send(
        "items", {"id": "flight", "text": "A pepper"}, {"id": "late", "text": "No plane flew"}
    )
    site.workers[0].ask("forget", {"item_ids": ["code"]})
    site.settle()
    ids, now = found("the airline called off my trip")
    assert (ids[0], "flight" in ids, "code" in found("4471")[0]) == ("late", False, False)
    assert now == searched > 1000

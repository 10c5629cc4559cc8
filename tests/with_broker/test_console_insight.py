"""Discovery, search, audits, scoring and drift in a real browser, from an empty cluster.

The tests tell one story, and each goes on from the last.
"""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests import world
from tests.with_broker.browser import Console, chromium
from tests.with_broker.site import Site


@pytest.fixture(scope="module")
def site(broker, tmp_path_factory):
    with ExitStack() as stack:
        site = Site(stack, broker, "insight", tmp_path_factory.mktemp("insight"), "builtin")
        worker = site.worker(watch_every=1, calibrate="manual")  # drift is measured from the start
        yield site
        worker.kill()


@pytest.fixture(scope="module")
def tab(site):
    with chromium() as browser:
        console = Console(browser.new_page(), f"http://127.0.0.1:{site.workers[0].port}")
        console.page.goto(console.origin)
        yield console


@pytest.fixture
def console(tab):
    yield tab
    faults, tab.faults = tab.faults, []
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


def test_empty_views_say_what_they_wait_for(console):
    for view, words in [
        ("Discover", "Nothing to propose"),
        ("Drift", "Too few items to tell"),
        ("Audit", "No label has an example yet"),
    ]:
        console.visit(view)
        expect(console.page.get_by_role("main")).to_contain_text(words)


def test_a_proposal_is_accepted_and_another_stays_away(site, console):
    stream(site, ["violin", "glacier", "kettle"])
    console.visit("Discover")
    violin, glacier = (
        console.page.locator(".proposal").filter(has_text=f"Show me a {x}")
        for x in ("violin", "glacier")
    )
    violin.evaluate("card => card.open = true")
    violin.get_by_label("Show me a violin").uncheck()
    violin.get_by_role("textbox").fill("strings")
    console.press("Accept", violin)
    site.expect("strings", "live", 11, negatives=1)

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
    expect(console.card("Results")).to_contain_text("among the newest 36 items")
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
    console.open_label("strings")
    console.press("Audit")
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
    site.until(lambda: 'figure="precision",label="strings"' in worker.get("/metrics")[1])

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
    console.visit("Audit")
    console.page.get_by_role("link", name="Score against a file").click()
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
    console.visit("Drift")
    expect(console.page.locator("section", has_text="A new topic").first).to_contain_text(
        "umbrella"
    )
    site.until(lambda: "Drift: a new topic" in worker.log.read_text())
    site.until(lambda: 'sin_drift_alerts{kind="topic"} 0.0' not in worker.get("/metrics")[1])

    console.press("Make a label…", console.page.locator("section", has_text="umbrella").first)
    console.answer("Accept", Label="rain gear")
    expect(console.page.get_by_role("main")).not_to_contain_text("umbrella")
    assert "rain gear" not in [alert.get("label") for alert in worker.ask("drift")["alerts"]]


def test_no_view_is_wider_than_a_phone(console):
    page = console.page
    page.set_viewport_size({"width": 380, "height": 700})
    for view in page.get_by_role("navigation").get_by_role("link").all_inner_texts():
        console.visit(view)
        expect(page.locator("main .working:visible")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, view

"""The console in a real browser, on a real worker. Effects are checked on Kafka as well."""

import json
import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests import world
from tests.with_broker.browser import Console, chromium
from tests.with_broker.site import Site

TOKEN = "a-token-for-these-tests"
# Model-written.
LATE = [
    "Where is my order? It should have been here on Monday",
    "The tracking page has not changed in six days",
    "I paid for express shipping and the parcel is still not here",
    "My package was due last week and has not arrived",
    "The courier has postponed my delivery for the third time",
]
EARLY = "My parcel arrived a day early, thank you for the quick delivery"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def site(browser, broker, tmp_path_factory):
    """One worker for the module, whose tests use different ids and labels."""
    with ExitStack() as stack:
        site = Site(stack, broker, "console", tmp_path_factory.mktemp("console"), "builtin")
        worker = site.worker(web_token=TOKEN, web_users=tmp_path_factory.mktemp("users") / "all")
        yield site
        worker.kill()


@pytest.fixture(scope="module")
def tab(browser, site):
    console = Console(browser.new_page(), f"http://127.0.0.1:{site.workers[0].port}")
    console.page.goto(console.origin)
    console.sign_in(TOKEN)
    return console


@pytest.fixture
def console(tab):
    tab.page.unroute_all()
    tab.page.goto(f"{tab.origin}/#/settings")
    yield tab
    faults, tab.faults = tab.faults, []
    assert faults == []


def stream(site, name, texts):
    items = {f"{name}-{n}": text for n, text in enumerate(texts)}
    site.send("items", *({"id": item_id, "text": text} for item_id, text in items.items()))
    site.predictions(items)
    return items


def teach(site, label, texts, state="live"):
    lessons = ({"item_id": text, "labels": [label], "item": {"text": text}} for text in texts)
    site.send("annotations", *lessons)
    site.expect(label, state, len(texts))


def test_the_life_of_a_label(site, console):
    page = console.page
    console.visit("Labels")
    console.press("New label…")
    console.answer("Create", Name="late delivery")
    console.expect_state("collecting")
    site.expect("late delivery", "collecting", 0)

    page.get_by_label("one item a line").fill("\n".join(LATE[:4]))
    console.press("Add as examples")
    expect(page.locator(".summary")).to_contain_text("4 of 5")
    site.expect("late delivery", "collecting", 4)

    stream(site, "fifth", LATE[4:])
    console.visit("Stream")
    console.press("Teach…", console.row(LATE[4]))
    console.answer("Applies", Label="late delivery")
    expect(console.row(LATE[4]).locator(".badge")).to_have_text("late delivery by web-token")
    page.mouse.move(0, 0)
    expect(page.locator(".flow")).to_have_text("Live")
    console.open_label("late delivery")
    console.expect_state("live")
    site.expect("late delivery", "live", 5)

    assert "late delivery" in site.tags({"text": EARLY})[0]
    console.visit("Stream")
    console.row(EARLY).get_by_role("button", name=re.compile("^late delivery")).click()
    expect(page.locator("dialog blockquote mark").first).to_be_visible()
    expect(page.locator("dialog blockquote")).to_have_text(EARLY)
    expect(page.get_by_role("heading", name="Levels")).to_be_hidden()
    page.get_by_text("Details", exact=True).click()
    expect(page.get_by_role("heading", name="Levels")).to_be_visible()
    page.keyboard.press("Escape")
    console.press("Reject late delivery", console.row(EARLY))
    expect(console.row(EARLY).get_by_role("button", pressed=True)).to_be_visible()
    site.expect("late delivery", "live", 5, negatives=1)

    console.open_label("late delivery")
    expect(console.card("Counterexamples")).to_contain_text(EARLY)
    console.press("Rename…")
    console.answer("Rename", New_name="delayed parcel")
    expect(page.get_by_role("heading", level=1)).to_have_text("delayed parcel")
    site.expect("delayed parcel", "live", 5, negatives=1)
    assert list(site.tags({"text": LATE[3]})[0]) == ["delayed parcel"]

    console.press("Retire")
    console.expect_state("retired")
    site.expect("delayed parcel", "retired", 5, negatives=1)
    assert site.tags({"text": LATE[3]}) == [{}]


def test_review_goes_by_keys_and_loses_no_answer(site, console):
    teach(site, "sourdough", world.SOURDOUGH)
    stream(site, "review", world.UNRELATED)
    page, seen = console.page, []
    console.open_label("sourdough")
    console.press("Review")
    question = page.locator(".question .id")

    def answer(key):
        seen.append(question.inner_text())
        page.keyboard.press(key)

    def said(field):
        return [a["item_id"] for a in site.read("annotations") if a.get(field) == ["sourdough"]]

    for key in "nsy":
        answer(key)
    site.expect("sourdough", "live", 6, negatives=1)
    page.keyboard.press("u")
    expect(question).to_have_text(seen.pop())
    site.expect("sourdough", "live", 5, negatives=1)

    page.route("**/api/answers", lambda route: route.fulfill(status=504, body="Gateway Timeout"))
    for key in "nn":
        answer(key)
    expect(page.locator("#unsent")).to_contain_text("2 review answers not sent")
    page.unroute("**/api/answers")
    console.skip_ahead()
    expect(console.card("Your answers")).to_contain_text("0 yes · 3 no · 1 skipped · all saved")
    site.expect("sourdough", "live", 5, negatives=3)
    assert len({*seen, question.inner_text()}) == 5
    assert set(said("not_labels")) == {seen[0], *seen[2:]}


def test_an_id_that_comes_again_gets_neither_the_answer_nor_the_verdict(site, console):
    seen, unseen = "The escalator is out of order", "My voucher has expired"
    stream(site, "again", [seen])
    console.visit("Stream")
    console.press("Teach…", console.row(seen))
    site.send("items", {"id": "again-0", "text": unseen})
    site.settle()
    console.answer("Applies", Label="broken")
    console.page.mouse.move(0, 0)
    expect(console.row(seen).locator(".badge")).to_have_text(["broken by web-token", "replaced"])
    expect(console.row(unseen).locator(".badge")).to_have_count(0)
    console.open_label("broken")
    expect(console.card("Examples")).to_contain_text(seen)


def test_a_labels_page_overwrites_no_colleagues_change_and_follows_no_merge(site, console):
    page = console.page
    for label in ("opened", "survivor"):
        teach(site, label, [f"An example of {label}"], "collecting")
    console.open_label("opened")
    page.get_by_label("Description").fill("mine")
    site.cli("labels", "set", "opened", "--description", "theirs")
    console.press("Save")
    expect(console.card("Settings")).to_contain_text("someone has changed 'opened'")
    assert site.receipt("opened")["description"] == "theirs"
    console.press("Save")
    site.until(lambda: site.receipt("opened")["description"] == "mine")

    site.cli("labels", "merge", "opened", "survivor")
    console.skip_ahead()
    expect(page.get_by_role("link", name="survivor", exact=True).first).to_be_visible()
    console.press("Retire")
    expect(page.locator(".notice.error")).to_contain_text("nothing was changed")
    console.press("Dismiss")
    page.get_by_label("one item a line").fill("Meant for the old label")
    console.press("Add as examples")
    expect(console.card("Teach")).to_contain_text("nothing was changed")
    site.expect("survivor", "collecting", 2)


def test_markup_stays_text(site, console):
    label, text = "<b>a&b</b> #?/%", '<img src="x" onerror="alert(1)"><script>alert(2)</script>'
    page, markup = console.page, console.page.locator("body :is(b, script, [onerror])")
    teach(site, label, [f"{text} {n}" for n in range(5)])
    stream(site, "markup", [text])

    console.visit("Stream")
    console.row(text).get_by_title("Why this tag?").filter(has_text=label).click()
    expect(console.dialog).to_contain_text(f"{text} 4")
    expect(markup).to_have_count(0)
    console.dialog.get_by_role("link", name=label).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(label)
    expect(console.card("Examples")).to_contain_text(text)
    expect(markup).to_have_count(0)
    console.open_label(label)


def test_the_token_is_asked_for_until_it_is_right_and_then_kept(console):
    page = console.page
    page.evaluate("sessionStorage.clear()")
    console.skip_ahead()
    console.sign_in("not-the-right-token")
    expect(console.dialog).to_contain_text("refused that token")
    console.sign_in(TOKEN)
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.reload()
    expect(page.get_by_label("New labels need approval")).to_be_enabled()
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.parametrize("role", ["viewer", "reviewer"])
def test_a_user_is_added_sees_the_controls_of_their_role_and_is_removed(
    browser, site, console, role
):
    name, users = f"a-{role}", console.card("Users")
    users.get_by_label("User's name").fill(name)
    users.get_by_label("Role").select_option(role)
    console.press("Add user")
    token = console.dialog.get_by_label("New token").input_value()
    console.press("Close")
    teach(site, name, [f"An example for {name}"], "collecting")
    stream(site, name, [f"An item for {name}"])

    theirs = Console(page := browser.new_page(), console.origin)
    page.goto(theirs.origin)
    theirs.sign_in(token)
    theirs.visit("Stream")
    expect(page.get_by_role("banner")).to_contain_text(f"{name}, {role}")
    expect(theirs.row(f"An item for {name}")).to_be_visible()
    buttons = theirs.row(f"An item for {name}").get_by_role("button", name="Teach…")
    expect(buttons).to_have_count(int(role == "reviewer"))
    theirs.open_label(name)
    answering = ["Review", "Audit"] if role == "reviewer" else []
    shown = page.get_by_role("main").get_by_role("button")
    expect(shown).to_have_text(["Preview…", *answering, "Explain", "Download"])
    for view in ("Try", "Backfills", "Dead letters", "Topics", "Next steps", "Settings"):
        theirs.visit(view)
    expect(shown).to_have_count(0)

    console.press("Remove…", console.row(name))
    console.answer("Remove")
    expect(theirs.dialog).to_contain_text("refused that token")
    assert theirs.faults == []
    page.close()


def test_a_refusal_is_in_the_pages_words_and_not_the_apis(console):
    console.visit("Search")
    console.page.get_by_label("What the items are about").fill("a" * 2001)
    console.press("Search")
    problem = console.page.get_by_role("main").get_by_role("alert").filter(has_text="2000")
    expect(problem).to_have_text("the search is too long: keep it to 2000 characters")


def test_the_stream_holds_still_under_the_pointer_and_outlasts_an_outage(site, console):
    page = console.page
    stream(site, "before", ["Do you offer gift wrapping?"])
    console.visit("Stream")
    console.row("gift wrapping").hover()
    stream(site, "during", ["Can I pay in instalments?"])
    console.skip_ahead()
    expect(page.get_by_role("button", name="Show 1 new")).to_be_visible()
    expect(console.row("instalments")).to_have_count(0)

    page.route("**/api/**", lambda route: route.abort())
    page.mouse.move(0, 0)
    console.skip_ahead()
    expect(page.locator("#outage")).to_contain_text("The worker does not answer")
    page.unroute("**/api/**")
    console.skip_ahead()
    expect(page.locator("#outage")).to_be_empty()
    expect(console.row("instalments")).to_be_visible()


def test_a_label_is_previewed_approved_tuned_and_merged(site, console):
    page = console.page
    stream(site, "earlier", world.texts("violin")[6:])
    teach(site, "fiddle", world.texts("fiddle", 2), "collecting")
    console.visit("Settings")
    approval = page.get_by_label("New labels need approval")
    approval.click()
    expect(approval).to_be_checked()
    teach(site, "violin", world.texts("violin", 5), "collecting")

    console.open_label("violin")
    console.expect_state("needs approval")
    console.press("Preview and approve…")
    console.dialog.get_by_role("slider").fill("0.25")
    expect(console.dialog).to_contain_text("Show me a violin")
    console.answer("Approve")
    site.expect("violin", "live", 5)
    assert site.receipt("violin")["threshold"] == 0.25

    expect(page.get_by_label("Threshold")).to_have_value("0.25")
    page.get_by_label("Description").fill("a bowed instrument")
    page.get_by_role("button", name="Use default").first.click()
    site.until(lambda: "threshold" not in site.receipt("violin"))
    console.press("Mute")
    console.expect_state("muted")
    console.press("Save")  # what was typed has outlasted those changes
    site.until(lambda: site.receipt("violin").get("description") == "a bowed instrument")
    console.press("Unmute")
    console.press("Retract", console.row(world.texts("violin")[0]))
    site.until(lambda: site.receipt("violin")["positives"] == 4)

    console.press("Merge…")
    console.dialog.get_by_label("Into").fill("no such label")
    console.press("Merge", console.dialog)
    expect(console.dialog.get_by_role("alert")).to_contain_text("no such label")
    console.dialog.get_by_label("Into").fill("fiddle")
    console.press("Merge", console.dialog)
    expect(console.dialog).to_contain_text("description")  # which would be dropped
    console.answer("Merge anyway")
    expect(page.get_by_role("heading", level=1)).to_have_text("fiddle")
    site.until(lambda: site.receipt("fiddle")["positives"] == 6)

    console.visit("Settings")
    approval.click()
    expect(console.dialog).to_contain_text("fiddle")
    console.answer("Switch it off")
    expect(approval).not_to_be_checked()


def test_try_backfill_export_forget_and_dead_letters(site, console):
    page, texts = console.page, world.texts("glacier")
    stream(site, "old", texts[5:6])
    teach(site, "glacier", texts[:5])

    console.visit("Try")
    page.get_by_label("Text").fill(texts[6])
    page.keyboard.press("Control+Enter")
    expect(console.card("Tags")).to_contain_text("glacier")

    console.open_label("glacier")
    console.press("Backfill…")
    console.press("Start backfill")
    expect(console.card("History")).to_contain_text("done")
    expect(page.get_by_label("Labels", exact=True)).to_have_attribute("placeholder", "All labels")
    console.press("List tagged…")
    expect(console.dialog).to_contain_text(texts[5])
    console.press("Close")
    assert "glacier" in [tag["label"] for tag in site.predictions(["old-0"])[0]["tags"]]

    console.visit("Settings")
    with page.expect_download() as download:
        console.press("Download CSV")
    assert texts[0] in download.value.path().read_text()
    page.get_by_label("Item ids").fill(texts[0])
    console.press("Forget…")
    console.answer("Forget")
    site.expect("glacier", "collecting", 4)

    site.send("items", b'{"id": "torn", "text": ')
    site.until(lambda: site.read("dead-letters"))
    console.visit("Dead letters")
    console.press("Correct…", console.row("torn"))
    console.answer("Resend", Message=json.dumps({"id": "torn", "text": "Whole again"}))
    expect(console.row("torn")).to_contain_text("resent")
    site.predictions(["torn"])

"""A test's view of the console: one tab of a real Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE = 60_000
VIEWS = {
    "Home": ["Next steps"],
    "Stream": ["Stream", "Backfills", "Dead letters"],
    "Labels": ["Labels", "Try", "History"],
    "Find": ["Topics", "Search"],
    "Review": ["Review", "Score"],
    "Settings": ["Settings"],
}


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


class Console:
    """Finds things as a user does, by role and name, and notes what must never happen."""

    def __init__(self, page, origin):
        self.page, self.origin, self.faults = page, origin, []
        self.dialog = page.get_by_role("dialog").last
        page.set_default_timeout(PATIENCE)
        page.clock.install()
        page.on("pageerror", lambda error: self.faults.append(f"uncaught: {error}"))
        page.on("console", self._on_message)
        page.on("request", self._on_request)

    def _on_message(self, message):
        # A refusal by the API is logged too. Breaches of the content policy are among the rest.
        refusal = message.location["url"].startswith(f"{self.origin}/api/")
        if message.type == "error" and not refusal:
            self.faults.append(f"logged: {message.text}")

    def _on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.origin}/"):
            self.faults.append(f"left the origin: {request.url}")

    def skip_ahead(self):
        """To the next poll or retry. Time also passes by itself, so no test depends on this."""
        self.page.clock.fast_forward(4000)

    def sign_in(self, token):
        self.dialog.get_by_label("Token", exact=True).fill(token)
        self.page.keyboard.press("Enter")

    def visit(self, title):
        (view,) = (view for view, pages in VIEWS.items() if title in pages)
        heading = self.page.get_by_role("heading", level=1)
        for links, link, page in (("Views", view, VIEWS[view][0]), ("Pages", title, title)):
            if links == "Views" or title != VIEWS[view][0]:
                self.page.get_by_role("navigation", name=links).get_by_text(link).click()
                expect(heading).to_have_text(page)

    def step(self, text):
        """Open the home page anew until it has this step, and return that."""
        steps = self.page.get_by_role("list", name="Next steps").get_by_role("listitem")
        for _ in range(20):
            self.visit("Settings")
            self.visit("Next steps")
            expect(self.page.locator("main .working:visible")).to_have_count(0)
            if (step := steps.filter(has_text=text).first).count():
                return step
        raise AssertionError(f"no step {text!r} among {steps.all_inner_texts()}")

    def open_label(self, name):
        self.visit("Labels")
        self.page.get_by_label("Search labels").fill(name)
        self.page.get_by_role("link", name=name, exact=True).click()
        expect(self.page.get_by_role("heading", level=1)).to_have_text(name)

    def press(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def answer(self, button, **fields):
        """Fills in the open dialog, and waits until it has done its work."""
        for name, value in fields.items():
            self.dialog.get_by_label(name.replace("_", " ")).fill(value)
        self.press(button, self.dialog)
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def row(self, text):
        return self.page.get_by_role("listitem").filter(has_text=text)

    def expect_state(self, state):
        expect(self.page.locator(".summary .badge")).to_have_text(state)

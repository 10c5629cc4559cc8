"""Parents, patterns and fallbacks on real Kafka, and in the console."""

import pytest
from playwright.sync_api import expect

from sin import Tagger
from streamer import LiveTagger
from tests.sin.test_taxonomy import INVOICE, REFUND
from tests.with_broker.browser import Console, chromium
from tests.with_broker.site import scores_of

TEXTS = {"a": "Refund me, please", "b": "It shows E7", "c": "It shows E8"}


@pytest.fixture
def feature_folder():
    """The model of `site`, which then need not train one."""
    return "builtin-fast"


def test_a_taxonomy_is_the_same_on_the_stream_and_in_python(site, tmp_path):
    site.environment |= {"SIN_CALIBRATE": "manual", "SIN_SHOTS": "3"}
    worker = site.worker()
    (file := tmp_path / "labels.csv").write_text(
        "label,parent,always,fallback\nrefund,billing,,\ninvoice,billing,,\nother,,,yes\n"
    )
    assert site.cli("labels", "set", "--from", file).status == 0
    assert (
        site.cli("labels", "set", "code", "--always", r"\bE7\b", "--parent", "errors").status == 0
    )
    assert site.cli("labels", "set", "billing", "--parent", "refund").refused("circle")
    assert site.cli("labels", "set", "code", "--never", "(").refused("RE2")
    taught = [("refund", x) for x in REFUND] + [("invoice", x) for x in INVOICE]
    said = [{"item_id": x, "item": {"text": x}, "labels": [label]} for label, x in taught]
    worker.ask("annotations", {"annotations": said})
    worker.ask("label/rename", {"label": "billing", "name": "Money"})
    assert (site.receipt("Money")["positives"], site.receipt("refund")["parent"]) == (6, "Money")
    assert "\n  refund" in site.cli("labels", "list").out

    site.send("items", *({"id": key, "text": text} for key, text in TEXTS.items()))
    predictions = site.predictions([*TEXTS])
    assert [[(x["label"], x.get("rule")) for x in each["tags"]] for each in predictions] == [
        [("Money", None), ("refund", None)],
        [("errors", "child"), ("code", "always")],
        [("other", "fallback")],
    ]
    saved = tmp_path / "export.jsonl"
    assert site.cli("labels", "export", saved).status == 0
    with LiveTagger(broker=site.broker, prefix=site.prefix, model="builtin-fast") as live:
        for tagger in live, Tagger.from_export(saved, "builtin-fast"):
            for found, each in zip(tagger.tag(TEXTS.values()), predictions, strict=True):
                assert dict(found.tags) == pytest.approx(scores_of(each), abs=1e-4)

    site.settle()
    assert worker.ask("explain", {"label": "code", "item_id": "b"})["rule"] == "always"
    tried = site.cli("labels", "preview", "code", "--always", "E8", "--json").rows[0]["changes"]
    assert {x["id"]: x["tagged"] for x in tried["items"]} == {"b": False, "c": True}
    assert "add 2 tags and remove 0" in site.cli("labels", "preview", "new", "--always", "E.").out

    worker.ask("label/set", {"label": "Money", "parent": "top"})
    assert worker.ask("label/merge", {"label": "Money", "into": "refund"})["parent"] == "top"
    assert site.receipt("invoice")["parent"] == "refund"

    with chromium() as browser:
        console = Console(page := browser.new_page(), f"http://127.0.0.1:{worker.port}")
        page.goto(console.origin)
        console.open_label("code")
        expect(page.locator(".summary")).to_contain_text("It is under errors.")
        page.get_by_label("Always", exact=True).fill("E[78]")
        console.press("Try patterns")
        expect(console.dialog).to_contain_text("1 would gain the tag and 0 lose it")
        page.keyboard.press("Escape")
        console.press("Save")
        site.until(lambda: site.receipt("code")["always"] == "E[78]")
        assert console.faults == []

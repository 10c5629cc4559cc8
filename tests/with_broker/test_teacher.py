"""A teacher and suspects on real Kafka."""

import pytest

from sin import Tagger
from tests.teachers import ROWS, about, completion, stand_in


@pytest.fixture
def feature_folder():
    """The model of `site`, which then need not train one."""
    return "builtin-fast"


def test_a_teacher_starts_a_label_and_goes_with_one_revert(site, tmp_path):
    server = site.stack.enter_context(stand_in())
    site.environment |= {"SIN_CALIBRATE": "manual", "SIN_TEACHER_KEY": "hunter2"}
    worker = site.worker(**{x[4:]: y for x, y in server.settings.items()})
    probes = [{"text": row["text"]} for row in ROWS[:20]]
    site.send("items", *ROWS)
    ids = {row["text"]: row["id"] for row in ROWS}
    said = dict.fromkeys((ids[x] for x in about("billing")[:5]), True)
    site.settle()
    worker.ask("answers", {"label": "billing", "answers": said})
    worker.ask("label/set", {"label": "damaged", "description": "It came broken"})
    before = site.tags(*probes)
    assert site.cli("labels", "ask").refused("SIN_TEACHER_URL")
    assert worker.ask("teacher") == {"model": "stand-in", "source": "teacher:stand-in"}

    server.fault = lambda n: completion("yes")
    assert site.cli("labels", "ask", "billing", **server.settings).refused("refused", "5 of 5")
    assert "answers" not in site.receipt("billing")
    server.fault, server.seen = lambda n: None, []

    asked = worker.ask("ask", {"count": 28})
    assert (asked["requests"], asked["tokens"]) == (56, 560)
    assert [x["stopped"] for x in asked["labels"]] == ["count"] * 2
    wanted = {"state": "live", "positives": 0, "negatives": 0, "answers": 28}
    assert site.receipt("damaged").items() >= wanted.items()
    again = site.cli("labels", "ask", "billing", "--count", 10, **server.settings)
    assert "--source teacher:stand-in" in again.out
    assert len(set(server.asked)) == len(server.asked) == 66
    assert worker.ask("verdicts", {"item_ids": [*ids.values()]}).keys() == said.keys()
    assert "hunter2" not in worker.log.read_text()

    saved = tmp_path / "export.jsonl"
    assert site.cli("labels", "export", saved).status == 0
    offline = Tagger.from_export(saved, "builtin-fast").tag(x["text"] for x in probes)
    for found, tags in zip(offline, after := site.tags(*probes), strict=True):
        assert dict(found.tags) == pytest.approx(tags, abs=1e-4)
    assert any("damaged" in tags for tags in after)

    assert site.cli("labels", "revert", "--source", asked["source"], "--yes").status == 0
    assert site.tags(*probes) == before

    stray = ids[about("damaged")[0]]
    said = dict.fromkeys([stray, *(ids[x] for x in about("billing")[5:12])], True)
    worker.ask("answers", {"label": "billing", "answers": said})
    (worst,) = site.cli("labels", "suspects", "-n", 1, "--json").rows[0]["suspects"]
    assert (worst["label"], worst["item"]["id"], worst["item"]["said"]) == ("billing", stray, "yes")
    worker.ask("answers", {"label": "billing", "answers": {stray: True}})
    assert stray not in [
        x["item"]["id"] for x in worker.ask("suspects", label="billing")["suspects"]
    ]

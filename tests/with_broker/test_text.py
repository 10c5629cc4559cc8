"""Text on a stream: labels without examples, exclusive mode, MGIMN, and a user's file."""

import pytest

from tests import world
from tests.with_broker.site import scores_of


def text(words):
    return {"text": words}


def test_a_label_lives_by_its_description_and_is_relearnt_in_exclusive_mode(site, tmp_path):
    site.environment["SIN_MODEL"] = "builtin"
    worker, jam = site.worker(), text("The printer on the second floor is jammed")
    (receipt,) = site.cli("labels", "set", "Q7", "--description", "printer jams", "--json").rows[0]
    assert (receipt["state"], receipt["description"]) == ("collecting", "printer jams")
    assert site.tags(jam) == [{}]
    assert "from its name" in site.cli("labels", "set", "q7", "--shots", 0).out
    assert [list(x) for x in site.tags(jam, text("My flight was cancelled"))] == [["Q7"], []]
    assert site.cli("labels", "set", "Q7").refused("--group or --shots")
    assert site.cli("labels", "set", "Q8", "--shots", 0, SIN_MAX_LABELS=1).refused("more than 1")

    # Faint labels, so that other evidence gives other figures.
    rows = [
        {"body": f"{subject} {form.format(other)}", "topic": f"T{n}"}
        for n, subject in enumerate(world.PAST[:6])
        for form, other in zip(world.FORMS * 2, world.PAST[n:] + world.NEW, strict=False)
    ]
    data = world.write_jsonl(tmp_path / "rows.jsonl", rows), "--text-column", "body"
    data += "--label-column", "topic", "--seed", 0, "--json"
    worker.ask("label/retire", {"label": "Q7"})  # since labels learn from each other
    (online,) = site.cli("replay", *data).rows
    worker.ask("label/restore", {"label": "Q7"})
    (offline,) = site.cli("evaluate", *data, "--model", "builtin").rows
    expected = offline["tables"][0]["methods"]["sin"]
    assert online["sin"] == {figure: expected[figure]["mean"] for figure in online["sin"]}
    assert 0 < online["sin"]["micro_f1"] < 1

    long = world.write_jsonl(tmp_path / "long.jsonl", [*rows, {"body": "a", "topic": "x" * 200}])
    assert site.cli("replay", long, *data[1:]).refused("longer than 128")

    worker.stop()
    worker = site.worker(exclusive=True)
    assert list(site.tags(jam)[0]) == ["Q7"]
    assert site.cli("replay", *data).refused("SIN_EXCLUSIVE")
    calibrated = worker.ask("calibrate", {})["model"]  # as it may do by itself at any time
    (chosen,) = site.cli("replay", *data, SIN_EXCLUSIVE=1).rows
    assert chosen["model"] == calibrated
    assert (chosen["protocol"], chosen["labels"]) == ("gfsl", 6)
    assert chosen["tagged_right"] == chosen["sin"]["recall"] > 0.5
    assert chosen["sin"]["tags_per_item"] <= 1


def test_mgimn_serves_past_and_new_classes_with_the_scores_of_tag(site, mgimn_folder, tmp_path):
    site.environment["SIN_MODEL"] = str(mgimn_folder)
    site.worker()
    rows = [{"text": x, "label": y} for y in world.NEW for x in world.texts(y, 7)]
    examples = world.write_jsonl(tmp_path / "examples.jsonl", rows)
    assert {x["state"] for x in site.cli("teach", examples, "--json").rows[0]} == {"live"}
    items = [text(f"I like that {x}") for x in ("violin", "guitar")] + [text(world.SOURDOUGH[0])]
    online = site.tags(*items)
    assert [list(tags) for tags in online] == [["violin"], ["guitar"], []]
    file = world.write_jsonl(tmp_path / "items.jsonl", items)
    offline = site.cli("tag", file, "--examples", examples, "--past-labels", "--no-calibrate").rows
    assert online == [pytest.approx(scores_of(row), abs=1e-4) for row in offline]

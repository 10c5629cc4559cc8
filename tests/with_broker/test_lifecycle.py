"""Every action on two workers: against annotations still in flight, then across a restart."""

from contextlib import contextmanager

import pytest

from tests import world

PROBES = [world.item("p", subject) for subject in (*world.NEW, "apple", "bridge", "candle")]


def notes(subject, label, start=0, count=5):
    return [
        note | {"item_id": f"{label}-{start + i}", "labels": [label]}
        for i, note in enumerate(world.examples(subject, count, start))
    ]


def on_every_worker(site):
    """Each probe's tags, which all four partitions must agree on."""
    first, *others = (site.tags(*PROBES, partition=n) for n in range(4))
    for tags in others:
        assert tags == [pytest.approx(expected, abs=1e-4) for expected in first]
    return dict(zip((*world.NEW, "apple", "bridge", "candle"), first, strict=True))


def two_taggers(site):
    site.until(lambda: sorted(map(len, site.assignments("tagger"))) == [2, 2])


@contextmanager
def in_flight(site, joiner, annotations):
    """They are sent before the block's commands, and reach the evidence log only after them."""
    with joiner.frozen():
        site.send("annotations", *annotations)
        yield
        stored = {entry.get("item_id") for entry in site.read("evidence")}
        assert not stored & {note["item_id"] for note in annotations} - {"doomed-0"}
    site.settle()


def test_each_action_holds_on_both_workers_against_late_annotations_and_a_restart(site, tmp_path):
    # The joiner stands apart only so that the test can hold annotations up.
    roles = "tagger,collector,adapter"
    first, second, joiner = (site.worker(False, roles=x) for x in (roles, roles, "joiner"))
    for worker in site.workers:
        site.until(worker.health)
    two_taggers(site)
    subjects = {"comit": "comet", "fiddle": "violin", "violin": "violin", "glacier": "glacier"}
    subjects |= dict.fromkeys(("quiet", "loud", "back", "strict", "doomed"), "pepper")
    site.send("annotations", *(x for label, s in subjects.items() for x in notes(s, label)))
    site.settle()
    before = on_every_worker(site)
    assert set(before["pepper"]) == {"quiet", "loud", "back", "strict", "doomed"}
    for label, action in (("loud", "mute"), ("back", "retire")):
        assert first.ask(f"label/{action}", {"label": label})["state"] == f"{action}d"
    assert set(on_every_worker(site)["pepper"]) == {"quiet", "strict", "doomed"}

    late = [x for label, s in subjects.items() for x in notes(s, label, 5, 1)]
    late += notes("comet", "held") + notes("comet", "passed") + notes("pepper", "doomed", 0, 1)
    with in_flight(site, joiner, late):
        for command in (
            ("labels", "rename", "comit", "Comet"),
            ("labels", "merge", "fiddle", "violin"),
            ("labels", "retire", "glacier"),
            ("labels", "approval", "on"),
            ("forget", "doomed-0", "doomed-5"),
        ):
            assert site.cli(*command).status == 0
        for path, fields in (
            ("mute", {"label": "quiet"}),
            ("unmute", {"label": "loud"}),
            ("restore", {"label": "back"}),
            ("set", {"label": "strict", "threshold": 1, "description": "hot"}),
            ("set", {"label": "passed", "shots": 4}),
            ("approve", {"label": "passed"}),
            ("rename", {"label": "apple", "name": "fruit"}),
            ("retire", {"label": "bridge"}),
            ("merge", {"label": "candle", "into": "desert"}),
        ):
            second.ask(f"label/{path}", fields)

    def check():
        for label, state, positives in (
            ("Comet", "live", 6),
            ("violin", "live", 12),
            ("glacier", "retired", 6),
            ("quiet", "muted", 6),
            ("loud", "live", 6),
            ("back", "live", 6),
            ("strict", "live", 6),
            ("doomed", "collecting", 4),
            ("held", "collecting", 5),
            ("passed", "live", 5),
            ("fruit", "live", 0),
            ("bridge", "retired", 0),
        ):
            site.expect(label, state, positives)
        assert not any(map(site.receipt, ("comit", "fiddle", "apple", "candle")))
        assert site.receipt("held")["awaiting_approval"]
        assert site.receipt("Comet")["aliases"] == ["comit"]
        tags = on_every_worker(site)
        assert {subject: set(found) for subject, found in tags.items()} == {
            "comet": {"Comet", "passed"},
            "violin": {"violin"},
            "glacier": set(),
            "pepper": {"loud", "back"},
            "apple": {"fruit"},
            "bridge": set(),
            "candle": set(),
        }
        assert tags["apple"]["fruit"] == pytest.approx(before["apple"]["apple"], abs=1e-4)
        return tags

    expected = check()
    assert first.ask("labels") == second.ask("labels") == joiner.ask("labels")

    # All stop, a command and old annotations come meanwhile, and two start on empty disks.
    site.stop(*site.workers)
    for record in list(site.records("annotations")):
        site.send("annotations", record.value, timestamp_ms=record.timestamp)
    waiting = site.cli("labels", "set", "loud", "--shots", 6, "--timeout", 0.2)
    assert waiting.refused("will be kept", "no worker")
    for worker in [site.worker(False), site.worker(False)]:
        site.until(worker.health)
    two_taggers(site)
    site.settle()
    assert check() == {subject: pytest.approx(tags, abs=1e-4) for subject, tags in expected.items()}
    assert site.receipt("loud")["needed"] == 6

    # The export gives an empty cluster the same labels and scores.
    exported, receipts = tmp_path / "labels.jsonl.gz", worker.ask("labels")
    assert site.cli("labels", "export", exported).status == 0
    empty = site.another()
    empty.worker()
    assert empty.cli("teach", exported).status == 0
    assert empty.tags(*PROBES) == [pytest.approx(tags, abs=1e-4) for tags in expected.values()]
    again = empty.cli("labels", "list", "--json").rows[0]
    assert [x | {"version": 0} for x in again] == [x | {"version": 0} for x in receipts]
    assert empty.cli("labels", "approve", "held", "--json").rows[0][0]["state"] == "live"

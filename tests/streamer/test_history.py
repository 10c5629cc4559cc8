"""History, reverts, keyed forgetting and feeds' lists, without a broker."""

import itertools
import math
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sin.labels import example_rank
from streamer.actions.cluster.thresholds import as_settings
from streamer.ledger import history
from streamer.ledger.history import Selection
from streamer.ledger.ledger import Ledger
from tests.streamer.test_ledger import NO, YES, counts, fold, fold_at_once, say, state
from tests.streamer.test_lifecycle import LOGS, forget
from topics.heads import CarriedThresholds
from topics.records import (
    Answer,
    Basis,
    Definition,
    Forgetting,
    Measurement,
    Revert,
    decode_evidence,
)

DAY = 86_400_000


def by(source, log):
    changes = (x for x in (*log[0], *log[1]) if not isinstance(x, Forgetting))
    return [type(x).model_validate(x.model_dump() | {"source": source}) for x in changes]


def reverts(ledger, ts=100, **chosen):
    unwanted, _ = history.revertible(ledger, Selection(**chosen), 0)
    found = history.reverts_of(ledger, unwanted, chosen.get("names", ()), ts=ts, source="admin")
    return [decode_evidence(x.encode()) for x in found]


def feed(ledger, written, *entries):
    """Fold records as the log gives them. A key alone is a tombstone."""
    for entry in entries:
        key, entry = (entry, None) if isinstance(entry, str) else (entry.key, entry)
        record = SimpleNamespace(key=key.encode(), offset=ledger.position, timestamp=written)
        ledger.fold([(record, entry)])


@settings(max_examples=150)
@given(LOGS, LOGS, st.randoms())
def test_a_revert_is_exact_in_any_order_and_so_is_its_own_revert(good, bad, random):
    good, bad = by("ann", good), by("bot", bad)
    ledger = fold(*good, *bad)
    records = [*good, *bad]
    for chosen, expected in [({"source": "bot"}, good), ({"since": 100}, [*good, *bad])]:
        for revert in reverts(ledger, 100 + len(records), **chosen):
            ledger.add(revert)
            records.append(revert)
        mixed = random.sample(records * 2, 2 * len(records))
        wanted = state(fold(*expected))
        assert state(ledger) == state(ledger.copy()) == wanted
        assert state(fold(*mixed)) == state(fold_at_once(*mixed)) == wanted


@settings(max_examples=100)
@given(LOGS, LOGS)
def test_a_revert_for_one_label_restores_its_verdicts_and_leaves_the_others(good, bad):
    good, bad = by("ann", (good[0], [])), by("bot", (bad[0], []))
    before, spoilt = fold(*good), fold(*good, *bad)
    after = fold(*good, *bad, *reverts(spoilt, names=["x"], source="bot"))
    for item in "abc":
        assert after.said(item, ()).get("x") == before.said(item, ()).get("x")
        assert after.said(item, "y").get("y") == spoilt.said(item, "y").get("y")


def test_a_review_that_is_reverted_for_a_label_no_longer_counts_against_it():
    said = say("a", 0, **YES), say("b", 1, labels=["y"], complete=True, source="bot")
    ledger = fold(*said, *reverts(fold(*said), names=["x"], source="bot"))
    assert (counts(fold(*said)), counts(ledger), counts(ledger, "y")) == ((1, 1), (1, 0), (1, 0))


def carried(ledger, ts, old, new):
    record = CarriedThresholds(model="m", ts=ts, thresholds={"x": (old, new)})
    (definition,) = as_settings(ledger.register, record)
    return definition


def test_a_carried_threshold_that_is_written_late_overrules_nobody():
    first = Definition(label="x", ts=1, threshold=0.5, source="ann")
    late, newer = carried(fold(first), 5, 0.5, 0.3), Definition(label="x", ts=6, threshold=0.9)
    assert fold(first, newer, late).register.settings("x").threshold == 0.9
    ledger = fold(first, carried(fold(first), 5, 0.5, 0.3))
    feed(ledger, 100, *reverts(ledger, since=2), late)  # as loading a backup does
    assert ledger.register.settings("x").threshold == 0.5


def test_a_carried_threshold_goes_and_returns_with_the_one_that_a_person_set():
    ledger = fold(Definition(label="x", ts=1, threshold=0.5, source="ann"))
    ledger.add(Definition(label="x", ts=2, threshold=0.01, source="bot"))
    ledger.add(carried(ledger, 3, 0.01, 0.02))
    ledger.add(carried(ledger, 0, 0.02, 0.03))  # by a slow clock
    for ts, source, threshold in [(100, "bot", 0.5), (101, "admin", 0.03)]:
        feed(ledger, ts, *reverts(ledger, ts, source=source))
        assert {x.register.settings("x").threshold for x in (ledger, ledger.copy())} == {threshold}


def test_a_measurement_begun_before_a_load_never_replaces_the_loaded_one():
    facts = {"measured": "x", "basis": Basis(model="m", meaning="", examples=5), "digest": ""}
    loaded = Measurement(**facts, ts=1, threshold=0.535, generation=1)
    late = Measurement(**facts, ts=2, threshold=0.091)
    for order in itertools.permutations([loaded, late, late]):
        ledger = fold(*order)
        assert ledger.register.measurements == ledger.copy().register.measurements == {"x": loaded}
        assert ledger.superseded(10) == [late.key] != [loaded.key]


def test_reverting_twice_changes_nothing_more_even_if_the_first_revert_is_chosen_too():
    ledger = fold(say("a", 0, **YES), say("a", 5, **NO))
    ledger.add(*reverts(ledger, since=5))
    assert (counts(ledger), reverts(ledger, since=5)) == ((1, 0), [])


def test_a_revert_holds_for_an_annotation_that_is_joined_again():
    first, again = (say("a", 10, f"seen at {seen}", seen, **YES) for seen in (11, 9))
    assert counts(fold(first, *reverts(fold(first), since=1), again)) == (0, 0)


def test_a_reverted_name_stays_an_alias_if_others_have_used_it():
    rename = Definition(label="x", name="New", ts=2, source="bot")
    for later, positives in ([], 1), ([say("b", 9, labels=["new"])], 2):
        before = fold(say("a", 1, **YES), rename, *later)
        after = before.copy()
        after.add(*reverts(before, source="bot"))
        for alias in list(history.aliases_in_use(before, after, [rename], "admin")):
            after.add(alias)
        assert (after.label_ids(), counts(after)) == (["x"], (positives, 0))
        assert after.names.aliases() == ["new"] * len(later)
        assert history.differences(before, after)["x"]["name"] == ("New", "x")


def test_overruled_statements_stay_from_when_they_were_overruled_and_then_go():
    ledger, yes, no = Ledger(), say("a", 2, **YES), say("a", 3, seen=1, **NO)
    feed(ledger, 0, say("first", 1, **YES), yes)
    feed(ledger, 50 * DAY, no)
    assert [x.ts for x in history.changes(ledger, Selection(["x"]))] == [3, 2, 1]
    assert (ledger.superseded(9, 50 * DAY), ledger.superseded(9, 51 * DAY)) == ([], [yes.key])
    assert history.revertible(ledger, Selection(), DAY) == ([no], 2)
    # Someone reverts just as the tombstone is written. A later worker never sees that statement.
    feed(ledger, 81 * DAY, *reverts(ledger, since=3), yes.key)
    assert counts(ledger) == (1, 0)


def test_a_large_revert_fits_in_records():
    said = [say(f"i{n}", 1_800_000_000_000 + n, retract=["x"]) for n in range(10_001)]
    first, second = history.reverts_of(Ledger(), said, ts=0)
    assert (len(first.reverts), len(second.reverts)) == (10_000, 1)
    assert len(first.encode()) < 600_000
    assert isinstance(decode_evidence(first.encode()), Revert)


def test_nothing_that_stays_of_a_forgotten_item_holds_its_plain_hash():
    rank, basis = example_rank("gone"), Basis(model="m", meaning="", examples=0)
    answer = Answer(answered="x", item=rank, ts=2, audited=basis)
    said = [say("gone", 1, **YES), say("gone", 2, **NO), answer, forget("gone", 5)]
    keyed = fold().register.keyed(said[-1:])
    for order in itertools.permutations([*said[1:], *keyed]):
        ledger = fold(say("other", 0, **YES), said[0], *order)
        assert set(ledger.superseded(9)) == {x.key for x in said}
        ledger.mark_tombstoned(ledger.superseded(9))
    assert rank not in "".join(ledger.copy()._db.iterdump())
    assert (ledger.register.audited("x"), counts(ledger)) == ([], (1, 0))
    later = fold(*keyed, *said[:2], say("gone", 7, seen=6, **YES))
    assert (later.register.forgotten_until("gone"), len(later.statements("gone"))) == (5, 1)
    assert fold().register.keyed(said[-1:])[1].forget != keyed[1].forget


def test_a_reverted_audit_answer_does_not_count():
    said, basis = say("a", 1, **YES), Basis(model="m", meaning="", examples=0)
    note = Answer(
        answered="x", item=example_rank("a"), ts=1, audited=basis, statement=said.identity
    )
    ledger = fold(said, note)
    assert ledger.register.audited("x") == [note]
    ledger.add(*reverts(ledger, since=1))
    assert ledger.register.audited("x") == []


CONSOLE, DESK, OTHER = {"source": "ann"}, {"feed": "desk"}, {"feed": "other"}
EMPTIED = DESK | {"replace": True}


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ([YES | CONSOLE, EMPTIED], (1, 0)),
        ([YES | OTHER, EMPTIED], (1, 0)),
        ([YES | DESK | {"source": "bob"}, EMPTIED | CONSOLE], (0, 0)),
        ([YES | CONSOLE, YES | DESK, EMPTIED], (1, 0)),
        ([NO | CONSOLE, YES | DESK, EMPTIED], (0, 1)),
        ([YES, EMPTIED], (0, 0)),  # as an earlier release stored it
        ([YES | DESK, CONSOLE | {"replace": True}], (0, 0)),
    ],
)
def test_a_feed_replaces_only_what_it_said(said, expected):
    for order in itertools.permutations(say("a", ts, **x) for ts, x in enumerate(said)):
        ledger = fold(*order)
        ledger.mark_tombstoned(ledger.superseded(9, math.inf))
        assert counts(ledger) == expected

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sin.labels import WIDEST_CAPS
from streamer.ledger.ledger import Ledger
from topics.messages import Content
from topics.records import Definition, Snapshot, Statement


def say(item, ts, text=None, seen=0, **claims):
    statement = Statement(item_id=item, ts=ts, offset=0, **claims)
    if statement.needs_content:
        statement.snapshot = Snapshot(content=Content(text=text or item), ts=seen, offset=0)
    return statement


def fold(*statements):
    ledger = Ledger()
    for statement in statements:
        ledger.add(statement)
    return ledger


def fold_at_once(*statements):
    ledger = Ledger()
    with ledger.batch():
        for statement in statements:
            ledger.add(statement)
    return ledger


def counts(ledger, label="x"):
    evidence = ledger.evidence(label)
    return evidence.positive_count, evidence.negative_count


def state(ledger):
    return {label: ledger.evidence(label) for label in ledger.label_ids()}


YES, NO, RETRACT = {"labels": ["x"]}, {"not_labels": ["x"]}, {"retract": ["x"]}
COMPLETE, REPLACE = {"labels": ["y"], "complete": True}, {"labels": ["y"], "replace": True}


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([(1, YES), (2, YES)], (1, 0)),
        ([(1, YES), (2, NO)], (0, 1)),
        ([(1, NO), (2, YES)], (1, 0)),
        ([(1, YES), (2, RETRACT)], (0, 0)),
        ([(1, NO), (2, RETRACT)], (0, 0)),
        ([(1, RETRACT), (2, YES)], (1, 0)),
        ([(1, YES), (1, NO)], (0, 1)),
        ([(1, YES), (1, NO), (1, RETRACT)], (0, 0)),
        ([(1, YES | NO)], (0, 1)),
        ([(1, YES), (2, REPLACE)], (0, 0)),
        ([(1, YES), (2, {"replace": True})], (0, 0)),
        ([(1, NO), (2, REPLACE)], (0, 1)),
        ([(1, NO), (2, YES), (3, REPLACE)], (0, 0)),
        ([(1, REPLACE), (2, YES)], (1, 0)),
        ([(1, YES), (2, YES | {"replace": True})], (1, 0)),
        ([(1, COMPLETE)], (0, 1)),
        ([(1, YES), (2, COMPLETE)], (0, 1)),
        ([(1, COMPLETE), (2, YES)], (1, 0)),
        ([(1, NO), (2, COMPLETE)], (0, 1)),
        ([(1, COMPLETE), (1, RETRACT)], (0, 0)),
        ([(1, RETRACT), (2, COMPLETE)], (0, 1)),
        ([(1, YES | {"complete": True}), (2, REPLACE)], (0, 0)),
    ],
)
def test_what_statements_about_one_item_add_up_to(history, expected):
    statements = [say("first", 0, **YES)] + [say("a", ts, **claims) for ts, claims in history]
    for order in (statements, statements[::-1]):
        assert counts(fold(*order)) == (expected[0] + 1, expected[1])


def test_complete_counts_only_from_the_earliest_surviving_positive():
    reviews = [say(f"r{ts}", ts, **COMPLETE) for ts in (1, 2, 3, 5)]
    ledger = fold(*reviews, say("a", 2, **YES), say("b", 4, labels=["x"], complete=True))
    assert counts(ledger) == (2, 3)
    assert (ledger.evidence("x").reviewed, ledger.evidence("x").reviewed_positives) == (4, 1)
    passed_over = ledger.contents(ledger.evidence("x").passed_over)
    assert sorted(content.text for content in passed_over) == ["r2", "r3", "r5"]
    ledger.add(say("a", 9, **RETRACT))
    assert counts(ledger) == (1, 1)
    ledger.add(say("b", 9, **RETRACT))
    assert counts(ledger) == (0, 0)


def test_examples_taught_in_a_row_reveal_no_rate_until_it_shows_them_to_be_rare():
    def seen(ledger):
        found = ledger.evidence("x")
        assert found.negative_count >= len(found.negatives) + len(found.passed_over)
        return len(found.negatives), len(found.passed_over), found.reviewed

    row = [say(f"p{n}", n, labels=["x"], complete=True) for n in range(5)]
    others = [say(f"r{n}", 10 + n, **COMPLETE) for n in range(256)]
    assert seen(fold(*row, *others[:10])) == (10, 0, 0)
    assert seen(fold(*row, *others)) == (0, 32, 5 + 256)
    again = say("p5", 999, labels=["x"], complete=True)
    assert seen(fold(*row, *others[:10], again)) == (0, 10, 6 + 10)


def test_spellings_match_and_the_earliest_is_shown():
    wide, combining = "\uff23AFÉ", "cafe\u0301"
    ledger = fold(say("a", 2, labels=[wide]), say("b", 1, labels=["Café", combining]))
    assert ledger.label_ids() == ["café"]
    assert (ledger.evidence("café").name, counts(ledger, "café")) == ("Café", (2, 0))


def test_of_one_statement_joined_twice_the_fitting_content_wins():
    joins = [say("a", 10, text, seen, **YES) for text, seen in [("c", 11), ("b", 9), ("a", 5)]]
    for order in (joins, joins[::-1]):
        ledger = fold(*order)
        assert [content.text for content in ledger.contents(ledger.evidence("x").positives)] == [
            "b"
        ]


def test_examples_are_capped_by_hash_and_counted_in_full():
    statements = [say(f"i{n}", n, **YES) for n in range(1200)]
    first, second = fold(*statements).evidence("x"), fold(*statements[::-1]).evidence("x")
    assert first == second
    assert (first.positive_count, len(first.positives)) == (1200, WIDEST_CAPS.positives)
    assert first.all_positives == 1218


def test_the_sample_of_passed_over_items_grows_with_their_number():
    def sampled(reviews):
        others = (say(f"r{n}", 1, **COMPLETE) for n in range(reviews))
        return len(fold_at_once(say("p", 0, **YES), *others).evidence("x").passed_over)

    assert [sampled(reviews) for reviews in (511, 512, 2048, 4096)] == [32, 64, 256, 256]


def test_a_renamed_label_keeps_its_former_names():
    renames = (Definition(label="x", name=name, ts=ts) for ts, name in enumerate(["Y", "Z"], 1))
    evidence = fold(say("p", 0, **YES), *renames).evidence("x")
    assert (evidence.name, evidence.former_names) == ("Z", ("x", "y"))


def test_most_complete_annotations_leave_a_labels_head_alone():
    ledger = fold(*(say(f"p{n}", 0, **YES) for n in range(5)))
    digests = []
    for n in range(1000):
        ledger.add(say(f"r{n}", 1, **COMPLETE))
        digests.append(ledger.evidence("x").digest(5, past=False))
    assert len(set(digests[:10])) == 10
    assert len(set(digests[500:])) < 500 / 7  # the sample is at most an eighth of them
    assert counts(ledger) == (5, 1000)


def test_only_statements_that_cannot_matter_again_are_superseded():
    spelling, yes, no = say("a", 0, **YES), say("b", 1, **YES), say("b", 2, seen=1, **NO)
    ledger = fold(spelling, yes, no, say("a", 3, **RETRACT), say("b", 3, **RETRACT))
    assert (ledger.superseded(10), ledger.superseded(10, math.inf)) == ([], [yes.key])
    assert [snapshot.ts for snapshot in ledger.snapshots("b", 9)] == [1]
    ledger.mark_tombstoned([yes.key])
    assert ledger.superseded(10, math.inf) == []


NAMES = st.lists(st.sampled_from(["x", "X", "y", "z"]), max_size=2)
STATEMENTS = st.lists(
    st.builds(
        say,
        st.sampled_from("ab"),
        st.integers(0, 4),
        st.sampled_from("st"),
        st.integers(0, 4),
        labels=NAMES,
        not_labels=st.just([]) | NAMES,
        retract=st.just([]) | NAMES,
        complete=st.booleans(),
        replace=st.booleans(),
        feed=st.sampled_from([None, "f", "g"]),
    ),
    max_size=10,
)


@settings(max_examples=300)
@given(STATEMENTS, st.randoms())
def test_order_redelivery_and_compaction_change_nothing(statements, random):
    expected = state(fold(*statements))
    mixed = statements * 2
    random.shuffle(mixed)
    assert state(fold(*mixed)) == state(fold_at_once(*mixed)) == expected

    split = random.randint(0, len(statements))
    early, late = statements[:split], statements[split:]
    gone = set(fold(*early).superseded(100, math.inf))
    assert state(fold(*(s for s in early if s.key not in gone), *late)) == expected


def test_each_setting_of_a_label_is_its_latest_in_whatever_order_they_come():
    said = [
        Definition(label="Late", ts=1, description="old", shots=3),
        Definition(label="late", ts=2, description="new"),
        say("a", 3, labels=["LATE"]),
    ]
    for order in itertools.permutations([*said, said[0]]):
        evidence = fold(*order).evidence("late")
        assert (evidence.name, evidence.settings.description, evidence.needs(5)) == (
            "Late",
            "new",
            3,
        )


def test_a_label_needs_a_head_without_examples_only_if_asked_and_again_when_described():
    ledger = fold(Definition(label="x", ts=1, description="one"))
    assert not ledger.evidence("x").digest(5, past=False)
    ledger.add(Definition(label="x", ts=2, shots=0))
    first, position = ledger.evidence("x").digest(5, past=False), ledger.position
    ledger.add(Definition(label="x", ts=3, description=""))
    assert "" != first != ledger.evidence("x").digest(5, past=False) != ""
    assert ledger.changed_since(position) == ["x"]


def test_a_flood_of_labels_on_one_item_is_read_once_a_batch_and_not_once_a_statement(monkeypatch):
    reads, decode = [], Statement.decode
    monkeypatch.setattr(Statement, "decode", lambda body: reads.append(body) or decode(body))
    ledger = fold_at_once(*(say("a", n, labels=[f"once-{n}"]) for n in range(300)))
    assert len(ledger.snapshots("a", 0)) == 1
    assert (len(ledger.label_ids()), len(reads)) == (300, 301)


def test_a_batch_notes_where_each_label_changed_also_if_the_change_is_undone():
    said = [say("a", 1, **YES), say("a", 2, labels=["y"]), say("b", 3, labels=["z"])]
    ledger = fold_at_once(*said, say("b", 4, complete=True))
    assert [ledger.touched_at(label) for label in "xyz"] == [1, 2, 3]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from("abcde"), STATEMENTS), max_size=5))
def test_counts_that_are_kept_up_equal_those_that_are_taken_afresh(rounds):
    ledger, so_far = Ledger(), []
    for item, statements in rounds:
        for statement in statements[:4]:
            so_far.append(Statement.model_validate(statement.model_dump() | {"item_id": item}))
            ledger.add(so_far[-1])
            assert state(ledger) == state(fold(*so_far))


def test_one_more_review_costs_no_more_steps_in_a_longer_history():
    def steps(reviews):
        said = [say(f"r{n}", n, labels=["xy"[n % 2]], complete=True) for n in range(reviews + 1)]
        ledger, taken = fold_at_once(*said[:-1]), []
        ledger.evidence("x")
        ledger._db.set_progress_handler(lambda: taken.append(1), 100)
        ledger.add(said[-1])
        assert counts(ledger) == (reviews // 2 + 1, reviews // 2)
        return len(taken)

    assert steps(16_000) < 1.2 * steps(4200)

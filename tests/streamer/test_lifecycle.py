"""Renaming, merging, states, forgetting and export, without a broker."""

import csv
import io
import itertools
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sin.labels import example_rank
from streamer.actions.files import export
from streamer.actions.files.offline import fold_examples
from streamer.actions.files.reading import read_examples
from streamer.agents.joiner.window import Joiner
from streamer.errors import UserError
from tests.streamer.test_ledger import counts, fold, fold_at_once, say, state
from topics.codec import Origin
from topics.messages import Content
from topics.plain import decode_packed
from topics.records import Definition, Forgetting, JoinAnnotation, JoinBatch, JoinItem, Policy

MERGE = Definition(label="y", into="x", ts=5)


def forget(item_id, ts):
    return Forgetting(forget=example_rank(item_id), ts=ts)


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([(1, {"labels": ["x"]}), (2, {"labels": ["y"]})], (1, 0)),
        # Before the merge they were two labels, and an item of either is an item of both.
        ([(1, {"labels": ["y"]}), (2, {"labels": ["x"], "retract": ["y"]})], (1, 0)),
        ([(1, {"labels": ["y"], "not_labels": ["x"]})], (1, 0)),
        ([(1, {"labels": ["y"]}), (2, {"not_labels": ["x"]})], (1, 0)),
        ([(1, {"not_labels": ["y"]}), (2, {"retract": ["x"]})], (0, 1)),
        # Afterwards either name speaks for the whole.
        ([(1, {"labels": ["y"]}), (6, {"not_labels": ["x"]})], (0, 1)),
        ([(1, {"labels": ["x"]}), (6, {"retract": ["y"]})], (0, 0)),
        ([(1, {"not_labels": ["x"]}), (6, {"labels": ["y"]})], (1, 0)),
        ([(1, {"labels": ["y"]}), (6, {"labels": ["x"], "replace": True})], (1, 0)),
        ([(1, {"labels": ["y"]}), (6, {"labels": ["x"], "complete": True})], (1, 0)),
        ([(1, {"labels": ["y"]}), (6, {"replace": True})], (0, 0)),
    ],
)
def test_what_a_merge_makes_of_one_items_statements(history, expected):
    for order in itertools.permutations([MERGE, *(say("a", ts, **said) for ts, said in history)]):
        ledger = fold(*order)
        assert (ledger.label_ids(), counts(ledger), counts(ledger, "y")) == (
            ["x"],
            expected,
            (0, 0),
        )


def test_every_name_that_a_label_has_had_means_it():
    renames = [Definition(label="x", name="Y", ts=2), Definition(label="y", name="Z", ts=3)]
    ledger = fold(say("a", 1, labels=["x"]), *renames, say("b", 1, labels=["y"]))
    ledger.add(say("a", 9, not_labels=["z"]))
    ledger.add(Definition(label="Y", ts=9, muted=True))
    found = ledger.evidence("x")
    assert (ledger.label_ids(), found.name, counts(ledger)) == (["x"], "Z", (1, 1))
    assert found.settings.muted


def test_of_two_labels_given_one_name_at_once_the_first_gets_it_and_merges_cannot_loop():
    commands = [Definition(label=x, name="new", ts=ts) for ts, x in enumerate("xy")]
    commands += [Definition(label=a, into=b, ts=5) for a, b in ("pq", "qp")]
    for order in itertools.permutations(commands):
        ledger = fold(*order)
        assert [ledger.evidence(x).name for x in "xy"] == ["new", "y"]
        assert ledger.names.of("p") == ledger.names.of("q")


def test_a_merged_label_brings_no_settings():
    ledger = fold(say("a", 1, labels=["x", "y"]), Definition(label="y", ts=2, muted=True), MERGE)
    assert not ledger.evidence("x").settings.muted


def test_forgetting_voids_what_was_said_or_sent_until_then_but_keeps_the_spelling():
    old = say("a", 1, seen=1, labels=["Late"], complete=True)
    stale, fresh = (say("a", 7, f"seen at {n}", n, labels=["late"]) for n in (2, 6))
    for order in itertools.permutations([old, stale, forget("a", 5)]):
        ledger = fold(*order, say("b", 0, labels=["other"]))
        assert (counts(ledger, "late"), counts(ledger, "other")) == ((0, 0), (1, 0))
        assert (ledger.snapshots("a", 9), set(ledger.superseded(9))) == ([], {old.key, stale.key})
    compacted = fold(*ledger.names_to_preserve(ledger.superseded(9)), forget("a", 5), fresh)
    assert (compacted.evidence("late").name, counts(compacted, "late")) == ("Late", (1, 0))


@pytest.mark.parametrize("early", [True, False])
def test_the_join_window_keeps_no_byte_of_a_forgotten_item_that_was_packed(early):
    items = [JoinItem(id=x, content=Content(text=f"text {x}"), ts=1, offset=0) for x in "ab"]
    window = Joiner(ledger := fold(*[forget("a", 5)] * early))
    window.add(0, 0, decode_packed(JoinBatch(at=1, items=items).encode()))
    ledger.add(forget("a", 5))
    ledger.position += 1
    window.purge()
    rows = "".join(window._db.iterdump()).lower()
    assert [f"text {x}".encode().hex() in rows for x in "ab"] == [False, True]
    assert window.forgotten_at


def test_the_join_window_forgets_too_whichever_comes_first():
    items = JoinBatch(at=0, items=[JoinItem(id="a", content=Content(text="t"), ts=1, offset=0)])

    def note(ts):
        entry = {"payload": '{"item_id":"a","labels":["x"]}', "ts": ts, "origin": Origin("t", 0, 0)}
        return JoinBatch(at=0, annotations=[JoinAnnotation(**entry)])

    for early in (True, False):
        ledger = fold(*[forget("a", 5)] * early)
        window = Joiner(ledger)
        assert (
            len(window.add(0, 0, items).statements + window.add(1, 0, note(2)).statements) != early
        )
        ledger.add(forget("a", 5))
        assert not window.add(2, 0, note(6)).statements
        assert [letter.ts for letter in window.expire(3, "unpaired", 9)] == [6]


NAME, TIME = st.sampled_from(["x", "X", "y", "z"]), st.integers(0, 6)
NAMES = st.lists(NAME, max_size=2)
STATEMENT = st.builds(
    lambda item, ts, text, **said: say(item, ts, text, ts, **said),
    st.sampled_from("abc"),
    TIME,
    st.sampled_from(["s", "=1+1", "'t", "two\nlines, é"]),
    labels=NAMES,
    not_labels=st.just([]) | NAMES,
    retract=st.just([]) | NAMES,
    complete=st.booleans(),
    replace=st.booleans(),
)
COMMAND = st.one_of(
    st.builds(Definition, label=NAME, ts=TIME, into=NAME),
    st.builds(Definition, label=NAME, ts=TIME, name=st.sampled_from(["Y", "=w", "v,1"])),
    st.builds(Definition, label=NAME, ts=TIME, retired=st.booleans(), shots=st.integers(0, 2)),
    st.builds(Definition, label=NAME, ts=TIME, threshold=st.just(0.5), approved=st.booleans()),
    st.builds(Definition, label=NAME, ts=TIME, unset=st.just(["shots"]), muted=st.booleans()),
    st.builds(Policy, approval=st.booleans(), ts=TIME),
    st.builds(forget, st.sampled_from("abc"), TIME),
)
LOGS = st.tuples(st.lists(STATEMENT, max_size=8), st.lists(COMMAND, max_size=5))


@settings(max_examples=200)
@given(LOGS, st.randoms())
def test_order_repeats_and_compaction_change_nothing(log, random):
    records = [*log[0], *log[1]]
    expected = state(fold(*records))
    mixed = records * 2
    random.shuffle(mixed)
    assert state(fold(*mixed)) == state(fold_at_once(*mixed)) == expected

    split = random.randint(0, len(mixed))
    early = fold(*mixed[:split])
    gone = early.superseded(100, math.inf)
    kept = [record for record in mixed[:split] if record.key not in gone] + early.names_to_preserve(
        gone
    )
    assert state(fold(*kept, *mixed[split:])) == state(fold(*mixed, *early.names_to_preserve(gone)))


def exported(ledger, form):
    export.write(ledger, file := io.StringIO(newline=""), form)
    return file.getvalue()


@settings(max_examples=200)
@given(LOGS, st.sampled_from(["jsonl", "csv"]))
def test_an_export_reads_back_as_the_same_evidence(tmp_path_factory, log, form):
    def heads_inputs(ledger):
        return {
            label: replace(
                found,
                **{
                    group: ledger.contents(getattr(found, group))
                    for group in ("positives", "negatives", "passed_over")
                },
            )
            for label, found in state(ledger).items()
        }

    ledger = fold(Definition(label="first", ts=0, description="=x"), *log[0], *log[1])
    path = tmp_path_factory.getbasetemp() / f"export.{form}"
    path.write_bytes(exported(ledger, form).encode())
    file = read_examples(str(path))
    assert heads_inputs(fold_examples("", file.rows, file.settings, 99)) == heads_inputs(ledger)


def test_no_cell_of_an_exported_spreadsheet_is_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1", "'=1", "1.5E+10"]
    ledger = fold(*(say(text, 1, text, labels=["=label"]) for text in texts))
    content = exported(ledger, "csv")
    cells = [cell for row in csv.reader(io.StringIO(content[1:])) for cell in row if cell]
    assert all(cell[0] in "'[{" or cell[0].isalnum() for cell in cells)
    (tmp_path / "e.csv").write_bytes(content.encode())
    read = [row.annotation for row in read_examples(str(tmp_path / "e.csv")).rows]
    assert sorted(a.item.text.strip() for a in read) == sorted(map(str.strip, texts))
    assert {label for a in read for label in a.labels} == {"=label"}


@pytest.mark.parametrize(
    ("row", "words"),
    [('{"label": "a", "shots": -1}', "shots"), ('{"label": "a", "into": "b"}', "into"), ("[", "")],
)
def test_a_damaged_row_of_settings_is_named(tmp_path, row, words):
    (tmp_path / "e.csv").write_text('text,sin_settings\n,"{}"\n'.format(row.replace('"', '""')))
    with pytest.raises(UserError, match=f"line 2: sin_settings: {words}"):
        read_examples(str(tmp_path / "e.csv"))

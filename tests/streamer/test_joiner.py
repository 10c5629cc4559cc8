import base64
import itertools
import json

import pytest

from streamer.agents.joiner.window import Joiner
from streamer.ledger.ledger import Ledger
from topics.codec import Origin
from topics.messages import Content
from topics.plain import decode_packed
from topics.records import JoinAnnotation, JoinBatch, JoinItem, digest


class Join:
    """A joiner whose statements go straight into its ledger."""

    def __init__(self, most_pending=100):
        self.ledger = Ledger()
        self.window = Joiner(self.ledger, most_pending)
        self.offsets = itertools.count()

    def add(self, *batches):
        for batch in batches:
            as_read = decode_packed(batch.encode()) or batch
            joined = self.window.add(next(self.offsets), 100, as_read)
            for statement in joined.statements:
                self.ledger.add(statement)
        return joined

    def texts(self, kind="positives"):
        return [c.text for c in self.ledger.contents(getattr(self.ledger.evidence("x"), kind))]


def item(text, ts, item_id="a", at=0):
    entry = JoinItem(id=item_id, content=Content(text=text), ts=ts, offset=0)
    return JoinBatch(at=at, items=[entry])


def note(ts, item_id="a", at=0, **claims):
    payload = json.dumps({"item_id": item_id} | (claims or {"labels": ["x"]}))
    entry = JoinAnnotation(payload=payload, ts=ts, origin=Origin("notes", 0, ts))
    return JoinBatch(at=at, annotations=[entry])


@pytest.mark.parametrize(
    ("versions", "expected"), [([1, 5, 6], "5"), ([1, 3, 9], "3"), ([6, 7, 9], "6")]
)
def test_an_example_uses_the_same_content_in_every_arrival_order(versions, expected):
    for order in itertools.permutations([note(5), *(item(str(ts), ts) for ts in versions)]):
        join = Join()
        join.add(*order)
        assert join.texts() == [expected]


def test_an_answer_takes_the_content_that_was_shown_and_leaves_the_newest_to_later_ones():
    answer = note(5, labels=["x"], sin_shown=digest(Content(text="seen").encode()))
    for order in itertools.permutations([answer, item("seen", 1), item("unseen", 3)]):
        join = Join()
        join.add(*order)
        assert join.texts() == ["seen"]
        join.add(note(6))
        assert join.texts() == ["unseen"]


def test_inline_content_wins_and_serves_later_annotations():
    join = Join()
    join.add(item("sent", 1), note(2, labels=["x"], item={"text": "inline"}), item("again", 2))
    assert join.texts() == ["inline"]
    join.add(note(3, "b", labels=["y"], item={"text": "only inline"}), note(4, "b"))
    assert sorted(join.texts()) == ["inline", "only inline"]


def test_a_retraction_needs_no_item():
    (statement,) = Join().add(note(1, retract=["x"])).statements
    assert (statement.retract, statement.snapshot) == (["x"], None)


def test_an_item_sent_again_later_causes_no_new_statement():
    join = Join()
    join.add(item("first", 1), note(2))
    assert not join.add(item("edited", 3)).statements


def test_a_correction_reuses_stored_content_after_the_window():
    join = Join()
    join.add(item("kept", 1), note(2), note(3, retract=["x"]))
    join.window.drop(3)
    join.add(note(4, not_labels=["x"]))
    assert join.texts("negatives") == ["kept"]


def test_the_window_ends_by_age_or_by_size_and_only_unpaired_annotations_die():
    join = Join()
    orphan = note(1, "never", at=10)
    join.add(item("t", 1, at=10), note(2, at=10), orphan, note(3, "soon", at=20))
    assert join.window.cut(older_than=10, most_bytes=400) is None
    assert join.window.cut(older_than=11, most_bytes=400) == 3
    assert join.window.cut(older_than=21, most_bytes=400) == 4
    assert join.window.cut(older_than=0, most_bytes=250) == 2

    (dead,) = join.window.expire(3, "too late", limit=10)
    assert (dead.topic, dead.offset, dead.reason) == ("notes", 1, "too late")
    assert base64.b64decode(dead.payload_b64).decode() == orphan.annotations[0].payload
    join.window.drop(3)
    assert join.window.cut(older_than=11, most_bytes=400) is None
    assert not join.add(item("t", 9, "never")).statements
    assert join.add(item("t", 9, "soon")).statements


def test_beyond_the_limit_the_oldest_waiting_annotation_dies_but_never_during_a_replay():
    join = Join(most_pending=2)
    join.add(item("t", 0, "here"), note(1, "here"), note(2, "first"), note(3, "second"))
    assert not join.window.add(next(join.offsets), 100, note(4, "third"), replay=True).dead
    dead = join.add(note(5, "fourth")).dead
    assert [letter.ts for letter in dead] == [2, 3]
    assert all("SIN_MAX_PENDING" in letter.reason for letter in dead)
    assert join.add(item("t", 0, "third")).statements
    assert not join.add(note(6, "fifth")).dead


def test_packed_items_are_paired_and_a_strangers_content_is_passed_over():
    entries = [item("text", 1, str(n)).items[0].encode() for n in range(150)]
    entries.append(b'{"content": {}, "ts": 1, "offset": 0, "id": "a"}')
    join = Join()
    join.window.add(next(join.offsets), 100, decode_packed(JoinBatch.around("items", entries, 0)))
    join.add(*map(note, [2] * 3, "a09"))
    assert join.add(note(2, "149")).statements and join.texts() == ["text"] * 3


def test_packed_items_are_found_in_every_run_until_they_leave(monkeypatch):
    monkeypatch.setattr("streamer.agents.joiner.packed._ITEMS_A_RUN", 3)
    join = Join()
    join.add(*(item(f"text {n}", 1, str(n)) for n in range(20)))
    join.window.drop(4)
    join.window.shed(most_bytes=1500)
    join.add(*(note(2, str(n)) for n in range(20)))
    assert sorted(join.texts()) == sorted(f"text {n}" for n in range(5, 20))

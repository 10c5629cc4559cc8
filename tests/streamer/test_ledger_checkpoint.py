from types import SimpleNamespace

import pytest

from sin.labels import example_rank
from streamer.ledger.checkpoint import Checkpoint
from streamer.ledger.ledger import Ledger
from topics.records import Forgetting, Statement


def retraction(item_id, ts):
    return Statement(item_id=item_id, retract=["comet"], ts=ts, offset=0)


def test_late_times_are_read_from_a_checkpoint_as_the_ledger_has_them(tmp_path):
    ledger, checkpoint = Ledger(), Checkpoint(tmp_path, "cluster", "identity")
    assert checkpoint.times_since(9, 100) == ({}, 0)
    for record in retraction("early", 99), retraction("late", 100), retraction("late", 300):
        ledger.add(record)
    ledger.add(Forgetting(forget=example_rank("gone"), ts=200))
    checkpoint.save(ledger)
    late = {example_rank("late"): 300, example_rank("gone"): 200}
    assert checkpoint.times_since(4, 100) == (late, 4)
    assert checkpoint.times_since(3, 100) == ({}, 0)  # it cannot be of so short a log


def test_a_statement_that_comes_again_after_its_tombstone_needs_another():
    ledger, old, new = Ledger(), retraction("a", 1), retraction("a", 2)
    record = SimpleNamespace(key=old.key.encode(), offset=0, timestamp=5)
    ledger.add(new)
    ledger.fold([(record, old), (record, None)])
    assert ledger.superseded(9, 6) == []
    ledger.fold([(record, None), (record, old)])
    assert ledger.superseded(9, 6) == [old.key]


def saved(home, identity="identity"):
    ledger, checkpoint = Ledger(), Checkpoint(home, "cluster", identity)
    ledger.add(retraction("some-item", 1))
    checkpoint.save(ledger)
    return checkpoint


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.replace(b"some-item", b"same-item"),
        lambda data: data[:4096] + bytes(4096) + data[8192:],
        lambda data: data[:-4096],
    ],
)
def test_a_damaged_checkpoint_is_discarded_and_can_be_saved_again(tmp_path, damage):
    saved(tmp_path)
    (path,) = tmp_path.glob("checkpoints/*/*")
    path.write_bytes(damage(path.read_bytes()))
    assert Checkpoint(tmp_path, "cluster", "identity").ledger(9).position == 0
    assert not path.exists()
    assert len(saved(tmp_path).ledger(9).statements("some-item")) == 1


def test_saving_leaves_no_other_file_of_the_topic_and_reading_makes_none(tmp_path):
    old = saved(tmp_path, "made-before")
    for name in ("of-an-earlier-release", "cluster/partial.1"):
        (tmp_path / "checkpoints" / name).write_text("some-item")
    Checkpoint(tmp_path, "another", "one").save(Ledger())
    assert saved(tmp_path).ledger(9).position == 1
    assert old.ledger(9).position == 0
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert sorted(path.parent.name for path in files) == ["another", "cluster"]

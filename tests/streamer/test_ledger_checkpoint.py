from types import SimpleNamespace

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
    record = SimpleNamespace(key=old.key.encode(), offset=0)
    ledger.add(new)
    ledger.fold([(record, old), (record, None)])
    assert ledger.superseded(9) == []
    ledger.fold([(record, None), (record, old)])
    assert ledger.superseded(9) == [old.key]

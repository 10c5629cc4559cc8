"""The collector, the adapter and the head store, wired together without a broker."""

import itertools

import pytest

from streamer.agents.adapter.adapting import adapt, read_label
from streamer.agents.collector.collector import PATIENCE, Collector
from streamer.heads.store import HeadStore
from streamer.ledger.ledger import Ledger
from tests import world
from topics.messages import Content, Estimate
from topics.records import Basis, Definition, Measurement, Policy, Snapshot, Statement


class Loop:
    def __init__(self, model):
        self.model, self.ledger, self.heads = model, Ledger(), HeadStore(model)
        self.receipts, self.jobs, self.clock = {}, {}, itertools.count()
        self.restart()
        self.step()

    def restart(self, needed=5, limit=100):
        past = self.model.past_labels
        receipts = {label: receipt for label, receipt in self.receipts.items() if receipt}
        self.collector = Collector(self.ledger, past, needed, limit, receipts, self.jobs)

    def say(self, item, content=None, **claims):
        content = content or Content(features=world.vector("comet", seed=item))
        snapshot = Snapshot(content=content, ts=0, offset=0)
        ts = next(self.clock)
        self.ledger.add(Statement(item_id=item, ts=ts, offset=0, snapshot=snapshot, **claims))

    def teach(self, items, label="comet"):
        for item in items:
            self.say(item, labels=[label])

    def define(self, label, **said):
        self.ledger.add(Definition(label=label, ts=next(self.clock), **said))

    def step(self, now=0.0):
        outbox = self.collector.step(self.heads.records, now)
        self.jobs |= {job.label_id: job for job in outbox.jobs}
        self.receipts |= outbox.receipts
        return outbox

    def adapt(self, jobs):
        lessons = [read_label(self.ledger, self.model, j.label_id, j.needed) for j in jobs]
        records = adapt(self.model, lessons)
        for record in records:
            self.heads.add(record)
        return records

    def settle(self):
        jobs = self.step().jobs
        self.adapt(jobs)
        self.step()
        return jobs

    def summary(self, label="comet"):
        receipt = self.receipts[label]
        return receipt.state, receipt.positives, receipt.negatives

    def served(self):
        return {head.label: head for head in self.heads.heads().values()}


@pytest.fixture
def loop(feature_model):
    return Loop(feature_model)


def test_past_labels_are_live_from_the_start(loop):
    assert sorted(loop.receipts) == sorted(loop.served()) == world.PAST
    assert {(r.state, r.past) for r in loop.receipts.values()} == {("live", True)}
    assert not loop.jobs


def test_a_label_goes_live_at_its_fifth_example_and_not_before_its_head_is_out(loop):
    loop.teach(range(4))
    assert not loop.step().jobs
    assert loop.summary() == ("collecting", 4, 0)

    loop.teach([4])
    outbox = loop.step()
    assert (len(outbox.jobs), outbox.receipts, loop.collector.finished) == (1, {}, 4)
    loop.adapt(outbox.jobs)
    loop.step()
    assert (loop.summary(), loop.collector.finished) == (("live", 5, 0), 5)
    assert "comet" in loop.served()


def test_without_an_adapter_the_receipt_says_so_and_is_corrected_later(loop):
    loop.teach(range(5))
    jobs = loop.step().jobs
    waiting = loop.step(now=PATIENCE).receipts["comet"]
    assert (waiting.state, waiting.adapting, loop.collector.finished) == ("collecting", True, 5)
    assert not loop.step(now=2 * PATIENCE).receipts
    loop.adapt(jobs)
    done = loop.step().receipts["comet"]
    assert (done.state, done.adapting) == ("live", None)
    assert done.version > waiting.version


def test_each_kind_of_change_adapts_again_and_a_burst_is_one_job(loop):
    loop.teach(range(20))
    assert len(loop.settle()) == 1
    biases = {loop.served()["comet"].bias}
    for item, claims, expected in [
        (20, {"labels": ["comet"]}, ("live", 21, 0)),
        (21, {"not_labels": ["comet"]}, ("live", 21, 1)),
        (0, {"retract": ["comet"]}, ("live", 20, 1)),
        (22, {"complete": True}, ("live", 20, 2)),
    ]:
        loop.say(item, **claims)
        assert len(loop.settle()) == 1
        assert loop.summary() == expected
        biases.add(loop.served()["comet"].bias)
    assert len(biases) == 5


def test_a_label_below_its_shots_is_withdrawn_and_a_past_label_returns_to_its_trained_head(loop):
    trained = loop.served()["apple"].weights
    loop.teach(range(5))
    loop.teach([0], "APPLE")
    loop.settle()
    assert loop.receipts["apple"].label == "apple"
    assert (loop.served()["apple"].weights != trained).any()

    loop.say(0, retract=["comet", "apple"])
    loop.settle()
    assert (loop.summary(), loop.summary("apple")) == (("collecting", 4, 0), ("live", 0, 0))
    assert "comet" not in loop.served()
    assert (loop.served()["apple"].weights == trained).all()


def test_a_change_undone_between_steps_still_corrects_a_head_made_in_between(loop):
    loop.teach(range(5))
    jobs = loop.settle()
    right = loop.heads.records["comet"].digest
    loop.teach([5])
    loop.adapt(jobs)
    loop.say(5, retract=["comet"])
    loop.settle()
    assert loop.heads.records["comet"].digest == right


def test_examples_that_the_model_cannot_use_are_kept_and_reported(loop):
    loop.teach(range(3))
    loop.say(3, Content(text="from a text model"), labels=["comet"])
    loop.say(4, Content(features=[0.0] * world.WIDTH), labels=["comet"])
    loop.settle()
    assert (loop.summary(), loop.receipts["comet"].unusable) == (("collecting", 5, 0), 2)
    loop.teach([5, 6])
    loop.settle()
    assert loop.summary() == ("live", 7, 0)


def test_a_new_owner_is_silent_when_all_is_well_and_repairs_what_is_not(loop):
    loop.teach(range(5))
    loop.teach(range(2), "violin")
    loop.settle()
    loop.restart()
    quiet = loop.step()
    assert (quiet.jobs, quiet.receipts) == ([], {})

    loop.receipts["gone"] = loop.receipts.pop("comet")
    loop.restart(needed=2)
    assert {job.label_id for job in loop.settle()} == {"comet", "violin"}
    assert [loop.summary(), loop.summary("violin")] == [("live", 5, 0), ("live", 2, 0)]
    assert loop.receipts["gone"] is None


def test_a_late_head_never_wins_and_another_models_is_never_served(loop):
    loop.teach(range(5))
    jobs = loop.step().jobs
    (old,) = loop.adapt(jobs)
    loop.teach([5])
    (new,) = loop.adapt(jobs)

    store = HeadStore(loop.model)
    store.add(new.model_copy(update={"model": "other", "offset": 99}))
    assert (store.records, store.to_relearn()) == ({}, {"comet"})
    store.add(new)
    store.add(old)
    assert (store.records, store.superseded, store.to_relearn()) == (
        {"comet": new},
        {old.key},
        set(),
    )


def tags(loop, *subjects):
    table = loop.heads.served().table
    results = loop.model.tag([world.vector(subject, seed=99) for subject in subjects], table)
    return [{tag.label for tag in result.tags} for result in results]


def test_a_retired_label_stays_retired_when_it_is_annotated_or_replayed(loop):
    loop.teach(range(5))
    for label in ("comet", "apple"):
        loop.define(label, retired=True)
    loop.settle()
    loop.teach(range(9))
    loop.teach([0], "apple")
    loop.restart()
    loop.settle()
    assert (loop.summary(), loop.summary("apple")) == (("retired", 9, 0), ("retired", 1, 0))
    assert tags(loop, "comet", "apple") == [set(), set()]
    loop.define("comet", retired=False)
    loop.settle()
    assert (loop.summary(), tags(loop, "comet")) == (("live", 9, 0), [{"comet"}])


def test_a_muted_label_goes_on_learning_and_leaves_other_scores_alone(loop):
    loop.teach(range(5))
    loop.define("comet", muted=True)
    loop.settle()
    bias = loop.served()["comet"].bias
    loop.teach([5])
    loop.settle()
    assert (loop.summary(), tags(loop, "comet", "apple")) == (("muted", 6, 0), [set(), {"apple"}])
    assert loop.served()["comet"].bias != bias


def test_a_receipt_moves_with_a_rename_and_its_version_grows(loop):
    loop.teach(range(5))
    loop.settle()
    version = loop.receipts["comet"].version
    loop.define("comet", name="Tail")
    loop.settle()
    receipt = loop.receipts["tail"]
    assert (loop.receipts.pop("comet"), receipt.aliases) == (None, ["comet"])
    assert (receipt.version > version, tags(loop, "comet")) == (True, [{"Tail"}])
    loop.restart()
    quiet = loop.step()
    assert (quiet.jobs, quiet.receipts) == ([], {})


def test_a_merge_is_not_reported_done_while_the_label_that_goes_still_tags(loop):
    loop.define("apple", into="bridge")
    jobs = loop.step().jobs
    assert loop.step(now=PATIENCE).receipts["bridge"].adapting
    assert tags(loop, "apple") == [{"apple"}]
    loop.adapt(jobs)
    assert not loop.step().receipts["bridge"].adapting
    assert (loop.receipts["apple"], tags(loop, "apple")) == (None, [set()])


def test_a_new_label_waits_for_approval_and_a_past_one_does_not(loop):
    loop.ledger.add(Policy(approval=True, ts=0))
    loop.teach(range(4))
    loop.settle()
    assert not loop.receipts["comet"].awaiting_approval
    loop.teach([4])
    loop.settle()
    assert (loop.summary(), loop.receipts["comet"].awaiting_approval) == (
        ("collecting", 5, 0),
        True,
    )
    assert tags(loop, "comet", "apple") == [set(), {"apple"}]
    loop.ledger.add(Policy(approval=False, ts=1))
    loop.settle()
    assert tags(loop, "comet") == [{"comet"}]


def test_a_new_model_waits_for_what_was_retired_and_a_deleted_head_is_made_again(loop):
    loop.teach(range(5))
    loop.define("apple", retired=True)
    records = {record.label_id: record for record in loop.adapt(loop.step().jobs)}
    store = HeadStore(loop.model)
    store.add(records["apple"].model_copy(update={"model": "other"}))
    assert store.to_relearn() == {"apple"}
    loop.heads.mark_tombstoned(records["comet"].key)
    assert loop.heads.records["comet"].digest != records["comet"].digest
    assert tags(loop, "comet") == [{"comet"}]


def listed(loop):
    return {key for key, receipt in loop.receipts.items() if receipt and not receipt.past}


def test_a_flood_of_one_off_labels_neither_starves_a_real_one_nor_grows_the_receipts(loop):
    loop.restart(limit=3)
    loop.teach(range(2))
    for n in range(40):
        loop.teach([100 + n], f"once-{n}")
        loop.step()
    assert listed(loop) == {"once-37", "once-38", "once-39"}
    loop.teach([2])
    loop.step()
    assert loop.summary() == ("collecting", 3, 0)
    loop.teach([3, 4])
    loop.say(200, labels=[f"burst-{n}" for n in range(900)])
    loop.settle()
    assert (loop.summary(), len(listed(loop))) == (("live", 5, 0), 4)


def test_a_label_beyond_the_limit_waits_with_its_examples_until_there_is_room(loop):
    loop.restart(limit=1)
    for label in ("comet", "violin"):
        loop.teach(range(5), label)
        loop.settle()
    loop.restart(limit=1)
    loop.settle()
    assert loop.summary("violin") == ("collecting", 5, 0)
    assert (loop.receipts["violin"].over_limit, loop.summary()) == (True, ("live", 5, 0))
    loop.define("comet", retired=True)
    loop.settle()
    assert (loop.summary("violin"), loop.receipts["violin"].over_limit) == (("live", 5, 0), None)


def test_a_review_that_touches_many_labels_holds_up_the_commit_but_not_a_new_label(loop):
    loop.restart(limit=2000)
    for start in (0, 1000):
        loop.say(start, labels=[f"many-{start + n}" for n in range(1000)])
    loop.settle()
    before = loop.ledger.position
    loop.say(1, complete=True)
    loop.teach(range(2, 7))
    loop.settle()
    assert (loop.summary(), loop.collector.finished) == (("live", 5, 0), before)
    for _ in range(3):
        loop.step()
    assert loop.collector.finished == loop.ledger.position
    assert {r.negatives for key, r in loop.receipts.items() if r and "many" in key} == {1}


def test_a_model_that_was_away_knows_which_of_its_heads_are_outdated(loop):
    loop.teach(range(5))
    (own,) = loop.adapt(loop.step().jobs)
    for offset, digest, expected in ((9, own.digest, set()), (10, "later", {"comet"})):
        loop.heads.add(own.model_copy(update={"model": "x", "offset": offset, "digest": digest}))
        assert loop.heads.outdated() == expected


def test_a_job_that_no_head_answers_is_repeated():
    ledger = Ledger()
    ledger.add(Definition(label="x", shots=0, ts=1))
    collector = Collector(ledger, {}, 5, 100, {}, {})
    assert [len(collector.step({}, now).jobs) for now in (0, 60, 121, 130, 241)] == [1, 0, 1, 0, 1]


def test_a_receipt_has_its_accuracy_only_while_the_measured_model_tags(loop):
    loop.teach(range(5))
    loop.settle()
    evidence, own = loop.ledger.evidence("comet"), loop.heads.records
    basis = Basis(model="next", meaning=evidence.meaning, examples=5)
    figures = Estimate(precision=0.9, low=0.8, high=1, answers=30, threshold=0.5)
    facts = {"basis": basis, "digest": evidence.examples_digest, "accuracy": figures}
    loop.ledger.add(Measurement(measured="comet", ts=9, **facts))
    loop.settle()
    theirs = {label: head.model_copy(update={"model": "next"}) for label, head in own.items()}
    assert loop.collector.step(theirs, 0).receipts["comet"].accuracy == figures
    assert loop.collector.step(own, 0).receipts["comet"].accuracy is None

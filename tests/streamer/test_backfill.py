import pytest

from streamer.agents.backfiller.tasks import Tasks, amend, scope
from tests.streamer.test_ledger import fold, say
from topics.messages import Prediction, ScoredLabel
from topics.plain import PlainContent
from topics.records import Definition
from topics.tasks import Backfill, Cancellation, Span

LIVE = {"x": "X", "y": "y"}


def backfill(labels=(), reached=0):
    span = Span(partition=0, start=0, next=reached, end=9)
    return Backfill(id="b", labels=list(labels), started=0, spans=[span])


def retagged(statements, labels=(), exclusive=False):
    """The model says X of item `a`."""
    ledger, job = fold(say("first", 1, labels=["x"]), *statements), backfill(labels)
    prediction = Prediction(id="a", tags=[ScoredLabel(label="X", score=0.5)], model="m")
    amend([prediction], [PlainContent("a")], job, scope(job, ledger, LIVE), ledger, exclusive)
    assert prediction.backfill.id == "b"
    return [(tag.label, tag.score) for tag in prediction.tags]


@pytest.mark.parametrize(
    ("ts", "said", "expected"),
    [
        (2, {"labels": ["x"]}, [("X", 1)]),
        (2, {"not_labels": ["x"]}, []),
        (2, {"labels": ["y"]}, [("y", 1), ("X", 0.5)]),
        (2, {"labels": ["y"], "complete": True}, [("y", 1)]),
        (0, {"complete": True}, [("X", 0.5)]),  # checked before the label existed
        (2, {"not_labels": ["x"], "text": "an earlier text of this id"}, [("X", 0.5)]),
        (2, {"retract": ["x"]}, [("X", 0.5)]),
    ],
)
def test_a_person_overrules_the_model(ts, said, expected):
    assert retagged([say("a", ts, **said)]) == expected


def test_it_speaks_only_of_its_labels_by_whatever_name_they_were_chosen():
    assert retagged([], ["y"]) == []
    assert retagged([Definition(label="old", into="x", ts=3)], ["old"]) == [("X", 0.5)]


def test_in_exclusive_mode_any_label_that_a_person_gave_rules_out_the_rest():
    other = say("a", 2, labels=["y"])
    assert retagged([other], ["x"], exclusive=True) == []
    retired = Definition(label="y", ts=3, retired=True)
    assert retagged([other, retired], ["x"], exclusive=True) == [("X", 0.5)]


def test_a_label_that_a_person_gave_rules_out_only_its_own_group():
    said = say("a", 2, labels=["y"]), Definition(label="y", ts=3, group="Kind")
    assert retagged([*said, Definition(label="x", ts=3, group="kind")]) == [("y", 1)]
    assert retagged([*said, Definition(label="x", ts=3, group="mood")]) == [("y", 1), ("X", 0.5)]


def test_progress_never_goes_back_and_a_cancellation_outlasts_it():
    tasks, cancellation = Tasks(), Cancellation(cancel="b")
    for task in (backfill(reached=4), cancellation, backfill(reached=6), backfill(reached=2)):
        tasks.add(task.key, task)
    (held,) = tasks.backfills()
    assert (held.done, tasks.state(held)) == (6, "cancelled")

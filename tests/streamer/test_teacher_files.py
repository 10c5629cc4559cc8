"""A teacher's answers in the ledger, `tag --ask`, and the rows that `tag` doubts."""

import itertools

import pytest

from streamer.actions.files import export
from streamer.actions.files.offline import fold_examples
from streamer.actions.files.reading import read_examples
from tests import world
from tests.command import cli
from tests.streamer.test_history import reverts
from tests.streamer.test_ledger import COMPLETE, NO, RETRACT, YES, counts, fold, say
from tests.teachers import ROWS, TOPICS, about, completion, stand_in

LABELS = "damaged", "billing"
TEACHER = {"source": "teacher:m", "sin_weight": 2}


@pytest.fixture
def server(tmp_path, monkeypatch, text_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sin.models.loading.load_model", lambda *_, **__: text_model)
    world.write_jsonl(tmp_path / "items.jsonl", ROWS)
    rows = [{"text": text, "label": label} for label in LABELS for text in about(label)[:5]]
    world.write_jsonl(tmp_path / "examples.jsonl", rows)
    with stand_in() as running:
        yield running


def tag(server, *flags):
    return cli("tag", "items.jsonl", "--examples", "examples.jsonl", *flags, **server.settings)


def mistakes(result):
    tags = ({x["label"] for x in each["tags"]} for each in result.rows)
    return sum(x != {TOPICS[y["text"]]} & {*LABELS} for x, y in zip(tags, ROWS, strict=True))


@pytest.mark.parametrize(
    ("ts", "said", "answers"),
    [(1, NO, 0), (9, NO, 0), (1, YES, 0), (1, COMPLETE, 0), (9, RETRACT, 0), (1, RETRACT, 1)],
)
def test_a_persons_word_stands_whenever_it_came(ts, said, answers):
    person = say("a", ts, **said)
    for order in itertools.permutations([person, say("a", 5, **YES, **TEACHER)]):
        ledger = fold(*order)
        assert (ledger.evidence("x").answer_count, counts(ledger)) == (
            answers,
            counts(fold(person)),
        )
        assert ledger.said("a", ["x"]) == fold(person).said("a", ["x"])


def test_answers_make_a_label_live_and_go_with_one_revert():
    person = say("p", 1, **YES, source="ann")
    ledger = fold(person, *(say(item, 5, **YES, **TEACHER) for item in "abcd"))
    assert ledger.evidence("x").digest(5, False)
    for revert in reverts(ledger, source="teacher:m"):
        ledger.add(revert)
    assert ledger.evidence("x") == fold(person).evidence("x")


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_answers_stay_a_teachers_through_an_export(tmp_path, form):
    unsure = say("c", 3, **NO, **TEACHER | {"sin_weight": 0})
    ledger = fold(say("a", 1, **YES), say("b", 2, **YES, **TEACHER), unsure)
    with (path := tmp_path / f"labels.{form}").open("w", newline="") as file:
        export.write(ledger, file, form, None)
    again = fold_examples("", read_examples(str(path)).rows, [], 10)
    assert counts(again) == (1, 0)
    assert [(x.yes, x.weight) for x in again.evidence("x").answers] == [(True, 2), (False, 0)]


def test_tag_asks_only_when_told_and_keeps_the_answers(server, tmp_path, caplog):
    plain = tag(server)
    assert not server.seen
    assert "may be wrong" not in caplog.text
    taught = tag(server, "--ask", 40, "--answers", "answers.jsonl")
    assert mistakes(taught) < mistakes(plain)
    sent = len(server.seen)
    assert 40 < sent <= 80
    assert f"{sent} requests and {10 * sent} tokens" in caplog.text
    assert (tmp_path / "answers.jsonl").stat().st_mode & 0o077 == 0
    assert tag(server, "--answers", "answers.jsonl").rows == taught.rows
    tag(server, "--ask", 10, "--answers", "answers.jsonl", "--no-calibrate")
    assert len(set(server.asked)) == len(server.asked) == sent + 20


def test_tag_goes_on_without_a_refused_teacher_and_stops_without_any(server, caplog):
    server.fault = lambda n: completion("Sure!")
    assert tag(server, "--ask", 40).rows == tag(server).rows
    assert "refused for 'billing'" in caplog.text
    server.fault = lambda n: (404, {"error": {"message": "no such model"}}, {})
    assert tag(server, "--ask", 40).refused("404", "no such model")
    assert cli("tag", "items.jsonl", "--examples", "examples.jsonl", "--ask", 5).refused(
        "SIN_TEACHER_URL"
    )


def test_tag_names_the_worst_row(server, tmp_path, caplog):
    rows = [{"text": text, "label": label} for label in LABELS for text in about(label)[:8]]
    rows[2]["label"] = "billing"
    world.write_jsonl(tmp_path / "examples.jsonl", rows)
    assert tag(server).status == 0
    (warning,) = (x for x in caplog.messages if "may be wrong" in x)
    assert "line 3" in warning
    assert rows[2]["text"][:30] in warning

"""The tree in the ledger, in backfills and in files."""

import io
import itertools

import pytest

from sin import Tagger
from streamer.actions.files import export
from streamer.actions.files.offline import fold_examples
from streamer.actions.files.reading import read_examples
from streamer.agents.backfiller.tasks import amend, scope
from tests import world
from tests.command import cli
from tests.sin.test_taxonomy import INVOICE, LOGIN, REFUND
from tests.streamer.test_ledger import counts, fold, fold_at_once, say, state
from topics.messages import Prediction, ScoredLabel
from topics.plain import PlainContent
from topics.records import Definition, Revert
from topics.tasks import Backfill


def define(label, ts, **settings):
    return Definition(label=label, ts=ts, **settings)


TREE = define("x", 1, parent="Mid"), define("mid", 2, parent="Top"), say("i", 3, labels=["x"])


def test_examples_teach_all_ancestors_in_any_order():
    records = *TREE, say("j", 4, labels=["x"], complete=True), say("k", 5, complete=True)
    expected = state(fold(*records))
    assert [(x.name, x.positive_count, x.negative_count) for x in expected.values()] == [
        ("Mid", 2, 1),
        ("Top", 2, 1),
        ("x", 2, 1),
    ]
    for order in itertools.permutations(records):
        assert state(fold(*order)) == state(fold_at_once(*order)) == expected
    assert state(fold(*records).copy()) == expected


@pytest.mark.parametrize(("ts", "child", "parent"), [(2, (1, 0), (1, 0)), (4, (0, 0), (0, 1))])
def test_the_later_word_stands_between_a_child_and_its_parent(ts, child, parent):
    ledger = fold(*TREE, say("i", ts, not_labels=["mid"]))
    assert (counts(ledger), counts(ledger, "mid")) == (child, parent)


def test_racing_commands_make_no_circle():
    links = define("a", 1, parent="b"), define("b", 2, parent="c"), define("c", 2, parent="a")
    (tree,) = {tuple(sorted(fold(*x).ancestors.items())) for x in itertools.permutations(links)}
    assert len(tree) == 2 and dict(tree)["a"][0] == "b"


@pytest.mark.parametrize(
    ("change", "above"),
    [
        (define("mid", 9, name="Middle"), ("mid", "top")),
        (define("mid", 9, into="other"), ("other",)),
        (define("mid", 9, retired=True), ("top",)),
        (define("x", 9, parent=""), ()),
        (Revert(reverts=[(2, TREE[1].key)], ts=9), ("mid",)),
    ],
)
def test_changes_and_exports_keep_the_tree(change, above, tmp_path):
    ledger = fold(*TREE, change)
    export.write(ledger, text := io.StringIO(), "jsonl")
    (path := tmp_path / "export.jsonl").write_text(text.getvalue())
    file = read_examples(str(path))
    for each in ledger, fold_examples("", file.rows, file.settings, 10):
        assert each.ancestors.get("x", ()) == above
        assert {x for x in each.label_ids() if counts(each, x)[0]} == {"x", *above}
    if not isinstance(change, Revert):
        ledger.add(Revert(reverts=[(9, change.key)], ts=10))
        assert state(ledger) == state(fold(*TREE))


def test_each_setting_enters_the_digest_only_while_it_is_set():
    def digest(*settings):
        said = (define("x", n, **each) for n, each in enumerate(settings))
        return fold(say("i", 0, labels=["x"]), *said).evidence("x").digest(1, past=False)

    settings = [{x: "a"} for x in ("parent", "always", "never", "topic")] + [{"fallback": True}]
    assert len({digest(), *map(digest, settings)}) == 6
    assert {digest(x, {y: type(z)() for y, z in x.items()}) for x in settings} == {digest()}


def test_a_backfill_keeps_children_with_their_parents():
    rest = define("rest", 4, fallback=True)
    ledger = fold(*TREE, rest, say("j", 5, not_labels=["mid"]))
    live, found = {x: x for x in ledger.label_ids()}, {"i": ["rest"], "j": ["top", "mid", "x"]}
    backfill = Backfill.model_construct(id="b", labels=["x", "rest"])
    predictions = [
        Prediction(id=x, model="m", tags=[ScoredLabel(label=y, score=0.9) for y in tags])
        for x, tags in found.items()
    ]
    amend(
        predictions,
        list(map(PlainContent, found)),
        backfill,
        scope(backfill, ledger, live),
        ledger,
        False,
    )
    assert [[tag.label for tag in x.tags] for x in predictions] == [["top", "mid", "x"], ["top"]]


LABELS = r"""label,parent,always,never,fallback,threshold
refund,billing,,,,0.3
invoice,billing,,(?i)draft,,
E7,errors,\bE7\b,,no,
other,,,,yes,
"""
ITEMS = ["Refund me, please", "A draft invoice", "It shows E7", "It shows E8"]


@pytest.fixture
def tag(tmp_path):
    taught = {"refund": REFUND, "invoice": INVOICE, "login": LOGIN}
    rows = [{"text": text, "labels": [label]} for label, own in taught.items() for text in own]
    examples = world.write_jsonl(tmp_path / "examples.jsonl", rows)
    items = world.write_jsonl(tmp_path / "items.jsonl", [{"text": x} for x in ITEMS])

    def run(labels):
        (path := tmp_path / "labels.csv").write_text(labels)
        options = "--model", "builtin-fast", "--no-calibrate", "--scores"
        return cli("tag", items, "--examples", examples, "--labels", path, *options)

    return run


def test_a_file_of_labels_tags_as_python_does(tag):
    tagger = Tagger.load("builtin-fast")
    tagger.teach("refund", REFUND, parent="billing", threshold=0.3)
    tagger.teach("invoice", INVOICE, parent="billing", never="(?i)draft")
    tagger.teach("login", LOGIN)
    tagger.teach("E7", always=r"\bE7\b", parent="errors")
    tagger.teach("other", fallback=True)
    rows = tag(LABELS).rows
    assert [x["label"] for x in rows[0]["tags"]] == ["billing", "refund"]
    assert rows[3]["tags"] == [{"label": "other", "score": 1, "rule": "fallback"}]
    for row, own in zip(rows, tagger.tag(ITEMS, scores=True), strict=True):
        assert row["scores"] == pytest.approx(own.scores, abs=1e-4)
        assert {x["label"]: x["rule"] for x in row["tags"] if "rule" in x} == own.rules


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("billing,refund,,,,", "circle"),
        ("a,,(,,,", "RE2"),
        ("a,,,,perhaps,", "yes or no"),
        ("a,,,,,2", "threshold"),
        ("refund,money,,,,0.3", "another parent"),
    ],
)
def test_a_bad_file_of_labels_is_refused(tag, row, cause):
    assert tag(LABELS + row).refused(cause)

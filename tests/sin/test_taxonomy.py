"""Parents, patterns and fallbacks in the Python API."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sin import SinError, Tagger
from sin.heads import Decisions, Unlearnt, verdict_keys
from sin.labels import Rules
from sin.models.loading import load_model
from sin.taxonomy import Family, Taxonomy, lineage
from tests import world

REFUND = ["I want my money back", "Please refund my order", "Can I get a refund for this?"]
INVOICE = ["Send me the invoice", "Where is my invoice for May?", "I need a VAT invoice"]
LOGIN = ["I cannot log in", "My password does not work", "The login page rejects me"]


@pytest.fixture(scope="module")
def model():
    return load_model("builtin-fast", "cpu")


@pytest.fixture
def desk(model):
    tagger = Tagger(model)
    tagger.teach_many({"refund": REFUND, "invoice": INVOICE}, parent="billing")
    tagger.teach("billing", parent="money", never="(?i)^test:")
    tagger.teach("login", LOGIN, ["E42 is my seat"], always=r"\bE42\b", never="solved")
    tagger.teach("E7", always=r"\bE7\b", parent="errors")
    tagger.teach("other", fallback=True)
    return tagger


def tags(tagger, item):
    (found,) = tagger.tag([item])
    return {label: found.rules.get(label) for label, _ in found.tags}


def test_a_tag_brings_its_ancestors_and_no_cut_parts_them(desk):
    asked = "Please give me a refund, I want my money back"
    assert list(tags(desk, asked)) == ["money", "billing", "refund"]
    assert [x.label for x in desk.tag([asked], max_tags=2)[0].tags] == ["money", "billing"]
    assert tags(desk, "It shows E7") == {"errors": "child", "E7": "always"}
    assert tags(desk, "It shows E77") == {"other": "fallback"}


def test_a_verdict_beats_never_which_beats_always(desk):
    assert tags(desk, "The oven says E42") == {"login": "always"}
    assert tags(desk, "The oven said E42, solved") == {"other": "fallback"}
    assert tags(desk, "E42 is my seat") == {"other": "fallback"}
    assert tags(desk, f"Test: {REFUND[0]}").keys().isdisjoint({"billing", "refund"})
    desk.teach("refund", [*REFUND, f"Test: {REFUND[0]}"], parent="billing")
    assert tags(desk, f"Test: {REFUND[0]}") == {"money": None, "billing": None, "refund": None}


def test_a_text_that_the_model_cannot_read_still_meets_the_rules(desk):
    coded, plain = desk.tag(["ฉันเข้าสู่ระบบไม่ได้ ช่วยด้วย E7", "ฉันเข้าสู่ระบบไม่ได้ ช่วยด้วย"])
    assert (coded.rules["E7"], plain.rules, plain.unreadable) == (
        "always",
        {"other": "fallback"},
        True,
    )


def test_children_teach_their_parent(desk):
    for child, examples in ("refund", REFUND), ("invoice", INVOICE):
        desk.teach(child, examples, parent="billing", never=".")
    assert list(tags(desk, "Please send an invoice for my order")) == ["money", "billing"]


@pytest.mark.parametrize("covered", [True, False])
def test_a_sure_parent_raises_only_children_that_cover_it(covered):
    scores = np.array([[0.99, 0.2, 0.05], [0.01, 0.4, 0.1]], np.float32)
    Family(0, [1, 2], [1, 2], covered).reconcile(scores)
    assert scores[0, 1] > 0.5 if covered else scores[0].tolist() == pytest.approx([0.99, 0.2, 0.05])
    assert scores[1, 1] < 0.1


def test_a_parent_with_examples_of_its_own_tags_without_its_child(model):
    tagger = Tagger(model)
    tagger.teach_many({"billing": INVOICE, "login": LOGIN})
    tagger.teach("refund", REFUND, parent="billing")
    assert list(tags(tagger, "Please send an invoice")) == ["billing"]


def test_the_tree_outlives_renaming_saving_and_pickling(desk, tmp_path):
    desk.rename("billing", "Accounts")
    desk.save(tmp_path / "desk")
    items = ["Refund me please", "E7 again", "test: refund", "a sunny day"]
    expected = desk.tag(items, scores=True)
    assert [x.label for x in expected[0].tags] == ["money", "Accounts", "refund"]
    for twin in Tagger.load(tmp_path / "desk", device="cpu"), pickle.loads(pickle.dumps(desk)):
        for found, own in zip(twin.tag(items, scores=True), expected, strict=True):
            assert (found.scores, found.rules) == (pytest.approx(own.scores, abs=1e-4), own.rules)


@pytest.mark.parametrize(
    ("said", "cause"),
    [
        ({"parent": "Refund"}, "circle"),
        ({"parent": "money"}, "circle"),
        ({"parent": " "}, "blank"),
        ({"always": r"(a)\1"}, "RE2"),
        ({"never": r"\pL{100}"}, "too complex"),
        ({"threshold": 2}, "no score"),
    ],
)
def test_a_refusal_changes_nothing(desk, said, cause):
    before = desk.tag(["Refund me"], scores=True)
    with pytest.raises(SinError, match=cause):
        desk.teach("money", **said)
    assert desk.tag(["Refund me"], scores=True) == before


@pytest.mark.parametrize("kind", ["trained", "best tag", "one group", "mgimn"])
def test_a_parent_does_not_compete_with_its_child_in_any_model(kind, request):
    folder = {"one group": "builtin-fast", "mgimn": "mgimn_folder"}.get(kind, "feature_folder")
    source = request.getfixturevalue(folder) if folder.endswith("folder") else folder
    tagger = Tagger.load(source, device="cpu", exclusive=kind != "trained", past_labels=False)
    examples = world.vectors if folder == "feature_folder" else world.texts
    for label, parent in zip(world.NEW, "aabb", strict=True):
        tagger.teach(label, examples(label, 6)[:5], parent=parent, group="g", threshold=0.01)
    tagger.teach("a", group="g")
    assert list(tags(tagger, examples(world.NEW[0], 6)[-1])) == ["a", world.NEW[0]]


def decided(heads, texts, scores, muted=()):
    scores = np.array(scores, np.float32)
    made = Decisions(scores, scores > 0.5, [False] * len(texts))
    found = Taxonomy(heads, False, muted).apply(texts, made)
    return [{tag.label for tag in x.tags} for x in found.tagged([x.label for x in heads], False)]


def test_a_fallback_catches_for_its_group_or_its_parent():
    heads = [
        Unlearnt("urgent"),
        Unlearnt("a", "g"),
        Unlearnt("no g", "g", rules=Rules(fallback=True, never="skip")),
        Unlearnt("p", rules=Rules("p")),
        Unlearnt("c", rules=Rules(ancestors=("p",))),
        Unlearnt("p, other", rules=Rules(ancestors=("p",), fallback=True)),
    ]
    rows = np.eye(6)[[0, 1, 3, 4]]
    expected = [{"urgent", "no g"}, {"a"}, {"p", "p, other"}, {"p", "c"}]
    assert decided(heads, ["", "", "skip", "skip"], rows) == expected
    assert decided(heads, [""] * 2, rows[[1, 3]], muted={"a", "c"}) == [{"no g"}] * 2


@settings(deadline=None)
@given(st.data())
def test_no_rules_part_a_child_from_its_parent_or_overfill_a_group(data):
    names, draw = "abcdefg", data.draw
    parents = {
        x: draw(st.sampled_from(names[:n]))
        for n, x in enumerate(names)
        if n and draw(st.booleans())
    }
    patterns, heads = st.sampled_from(["", "", "x", "y"]), []
    for name in sorted(names, key=lambda x: len([*lineage(x, parents)])):
        place = name if name in parents.values() else None, tuple(lineage(name, parents))
        rules = Rules(*place, draw(patterns), draw(patterns), draw(st.booleans()))
        heads.append(Unlearnt(name, draw(st.sampled_from([None, "g", "h"])), rules=rules))
    sure = draw(st.integers(0, len(names) - 1))
    heads[sure] = replace(heads[sure], confirmed=verdict_keys(["x y"]))
    texts = ["x", "y", "z", "x y"]
    scores = draw(arrays(np.float32, (4, len(names)), elements=st.floats(0, 1, width=32)))
    rows = decided(heads, texts, scores)
    assert heads[sure].label in rows[-1]
    for text, found in zip(texts, rows, strict=True):
        assert all(parents[x] in found for x in found if x in parents)
        given_ = [head for head in heads if head.label in found]
        for first, later in ((x, y) for n, x in enumerate(given_) for y in given_[n + 1 :]):
            assert (
                first.group is None
                or first.group != later.group
                or first.label in later.rules.ancestors
            )
        assert text == "x y" or all(x.rules.never != text for x in given_)

"""The tuned way to score, against the plain definition of a head."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.speed.quality import by_definition
from sin.content import Sparse
from sin.heads import Decisions
from sin.labels import Evidence
from sin.models.builtin.items import read_items
from sin.models.builtin.table import HeadBlock
from tests import world


def variants(heads, count):
    return [
        replace(head, label=f"{head.label} {n}", bias=head.bias + n / count)
        for head in heads
        for n in range(count)
    ]


@pytest.fixture(scope="module")
def taught(feature_model):
    return feature_model.adapt([Evidence(x, world.vectors(x, 5)) for x in world.NEW])


@pytest.mark.parametrize("form", ["sparse", "dense", "mixed"])
def test_features_score_as_defined_in_any_form(feature_model, taught, form):
    heads = [*feature_model.past_heads()[3:], *variants(taught, 200)]
    heads[0] = replace(heads[0], bias=1.0)
    dense = [world.vector(subject, seed=9) for subject in [*world.NEW, *world.PAST]]
    sparse = [world.sparse(x, 6) for x in dense] + [Sparse([], []), Sparse([5, 2], [-1e308, 3])]
    items = {"sparse": sparse, "dense": dense, "mixed": sparse + dense}[form]
    assert (feature_model.encoder.sparse(items) is not None) == (form == "sparse")
    scores = feature_model.stack(heads).decide(items).scores
    assert scores == pytest.approx(by_definition(feature_model, heads, items), abs=1e-5)


def test_texts_score_as_defined_before_labels_learn_from_each_other(text_model):
    heads = text_model.adapt([Evidence(x, world.texts(x, 5)) for x in world.NEW])
    heads.sort(key=lambda head: head.label)
    items = ["A comet over a glacier", "", *world.texts("violin", 2), *world.UNRELATED]
    read = text_model.background.whiten(read_items(text_model.encoder, items))
    scores = HeadBlock(heads, text_model.device).logits(read).sigmoid().numpy()
    assert scores == pytest.approx(by_definition(text_model, heads, items), abs=1e-5)


def test_a_change_restacks_only_its_own_block(feature_model, taught, monkeypatch):
    heads, stacked = variants(taught, 1000), []
    tables = [feature_model.table(heads)]
    block = feature_model._stacker._stacked
    monkeypatch.setattr(feature_model._stacker, "_stacked", lambda x: stacked.extend(x) or block(x))
    for changed in (
        [*heads, replace(taught[0], label="a first label")],
        [replace(heads[0], bias=3.0), *heads[1:]],
        heads[:2000] + heads[2001:],
    ):
        stacked.clear()
        tables.append(feature_model.table(changed))
        assert 0 < len(stacked) < len(heads) / 3
        items = world.vectors("comet", 2, seed=9)
        expected = by_definition(feature_model, changed, items)
        assert tables[-1].decide(items).scores == pytest.approx(expected, abs=1e-5)


@given(st.data(), st.integers(0, 4), st.integers(0, 5))
def test_tags_come_best_first_and_ties_by_label(data, items, labels):
    values = st.sampled_from([0, 1, 0.5]) | st.floats(0, 1, width=32)
    scores = data.draw(arrays(np.float32, (items, labels), elements=values))
    emitted, names = data.draw(arrays(bool, scores.shape)), "abcde"[:labels]
    results = Decisions(scores, emitted, [False] * items).tagged(names, False)
    for result, row, fires in zip(results, scores.tolist(), emitted, strict=True):
        tags = [(x, score) for x, score, on in zip(names, row, fires, strict=True) if on and score]
        assert result.tags == sorted(tags, key=lambda tag: -tag[1])

"""Embeddings, thresholds and reasons, on every kind of model."""

import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from scipy.special import expit

from sin.content import Sparse
from sin.encoders.cache import EncodingCache
from sin.encoders.features import FeatureEncoder
from sin.folder import Config
from sin.insight.review import review_order
from sin.labels import Evidence
from sin.model import Model
from sin.models.builtin.model import BuiltinModel
from sin.models.loading import assemble, load_model
from sin.models.past_labels.space import ACTIVITY, FEATURES, INPUT, LOGITS, PAST
from tests import world
from tests.released.stored import FIRST


class Case(NamedTuple):
    model: Model
    evidence: list
    heads: list
    items: list


def kernel_model(encoder):
    """Exclusive mode of a trained text model, which needs no weights but a background."""
    named = {"encoder": encoder.source, "encoder_digest": encoder.digest}
    background, _ = encoder.encode(world.UNRELATED + world.SOURDOUGH)
    config = Config(features=None, past_labels=[], **named)
    return assemble(config, {"background": background.half()}, encoder, exclusive=True)


@pytest.fixture(scope="module", params=["text", "features", "best tag", "kernel", "mgimn"])
def case(request):
    kind, fixture = request.param, request.getfixturevalue
    if kind in ("features", "best tag"):
        model = load_model(fixture("feature_folder"), "cpu", exclusive=kind == "best tag")
        examples, stranger = world.vectors, world.vector("apple")
    else:
        if kind == "kernel":
            model = kernel_model(fixture("text_model").text_encoder)
        else:
            source = fixture("mgimn_folder") if kind == "mgimn" else "builtin"
            model = load_model(source, "cpu", exclusive=kind == "mgimn")
        examples, stranger = world.texts, world.UNRELATED[0]
    items = [examples(subject, 6)[-1] for subject in world.NEW] + [stranger]
    evidence = [Evidence(subject, examples(subject, 5)) for subject in sorted(world.NEW)[::-1]]
    evidence[0] = replace(evidence[0], negatives=items[:1])
    return Case(model, evidence, model.adapt(evidence), items)


def competes(case):
    return case.model.exclusive and case.model.config.features is None


def test_the_reasons_make_up_the_score(case):
    table = case.model.table(case.heads)
    for (row, column), score in np.ndenumerate(table.decide(case.items).scores):
        levels, factors = table.explain(case.items[row], column)
        if competes(case):
            assert levels is None and list(factors) == ["choice", "scope"]
            made = factors["choice"] * factors["scope"]
        else:
            assert factors is None
            made = expit(sum(levels.values()))
        is_rejected = (row, table.labels[column]) == (0, case.evidence[0].name)
        assert score == (0 if is_rejected else pytest.approx(made, rel=1e-3))


def test_each_level_is_its_own_part_of_the_head(tmp_path):
    text_model = load_model(FIRST.model("any-domain", tmp_path), "cpu")
    (head,) = text_model.adapt([Evidence("sourdough", world.SOURDOUGH)])
    blocks = np.repeat(np.arange(5), text_model.space.widths)
    nothing = replace(head, weights=head.weights * 0, bias=0.0, mention=0.0)
    names = {FEATURES: "feature", LOGITS: "label", PAST: "attention", INPUT: "input"}
    parts = {
        name: replace(nothing, weights=(blocks == block).astype(np.float32))
        for block, name in (names | {ACTIVITY: "activity"}).items()
    } | {"mention": replace(nothing, mention=1.0), "prior": replace(nothing, bias=1.0)}
    for name, part in parts.items():
        levels = text_model.table([part]).explain("Is sourdough healthy?", 0).levels
        assert [key for key, level in levels.items() if level] == [name]


def test_a_threshold_changes_tags_and_no_score(case):
    table = case.model.table(case.heads)
    scores, emitted, _ = table.decide(case.items)
    thresholds = [table.threshold(column) for column in range(4)]
    if isinstance(case.model, BuiltinModel):  # whose table chooses them
        assert 0 < min(thresholds) <= max(thresholds) < 1
        assert (emitted == (scores >= thresholds)).all()
    else:
        assert thresholds == [None if competes(case) else x.threshold for x in case.heads[::-1]]

    column, label = table.labels.index(world.NEW[1]), world.NEW[1]
    score = float(scores[1, column])
    for threshold, fires in [(score, True), (score + 1e-9, False)]:
        heads = [replace(x, threshold=threshold) if x.label == label else x for x in case.heads]
        table = case.model.table(heads)
        after = table.decide(case.items)
        assert (table.threshold(column), after.emitted[1, column]) == (threshold, fires)
        assert (after.scores == scores).all()
        assert (np.delete(after.emitted != emitted, column, axis=1) == 0).all()


def test_a_low_threshold_replaces_the_bar_but_only_for_the_likeliest_label(case):
    assert not case.model.table(case.heads).decide(case.items).emitted[-1].any()
    lowered = [replace(head, threshold=1e-30, label=head.label + "s") for head in case.heads]
    scores, emitted, _ = case.model.table(lowered).decide(case.items)
    likeliest = scores == scores.max(1, keepdims=True)
    assert (emitted == (likeliest if case.model.exclusive else scores > 0)).all()
    assert case.model.exclusive or np.count_nonzero(~emitted) == 1  # the rejected item


def test_items_are_embedded_near_their_own_kind(case):
    items = case.model.embed(case.items[:-1])
    by_name = {each.name: each.positives for each in case.evidence}
    means = torch.stack([case.model.embed(by_name[subject]).mean(0) for subject in world.NEW])
    assert items.norm(dim=1).tolist() == pytest.approx([1] * 4, abs=1e-5)
    assert (items @ means.T).argmax(1).tolist() == [0, 1, 2, 3]
    assert case.model.embed([]).shape == (0, items.shape[1])
    if competes(case):
        shots = case.model.embed(case.evidence[0].positives).numpy()
        assert shots == pytest.approx(case.heads[0].positives, abs=1e-5)


def test_a_copy_with_a_cache_scores_the_same_and_encodes_an_item_once(case, monkeypatch):
    expected = case.model.table(case.heads).decide(case.items).scores
    encoder, twin, seen = case.model.encoder, case.model.with_encoding_cache(100), []
    twin.table(twin.adapt(case.evidence)).decide(case.items)
    for way in "encode", "encode_parts":
        read = getattr(encoder, way)
        monkeypatch.setattr(
            encoder, way, lambda items, read=read: seen.extend(items) or read(items)
        )
    scores = twin.table(twin.adapt(case.evidence)).decide(case.items).scores
    assert scores == pytest.approx(expected, abs=1e-4)
    assert all(content in world.NEW for content in seen)  # names only
    assert case.model.encoder is encoder


def test_the_encoding_used_longest_ago_is_forgotten(monkeypatch):
    plain, seen = FeatureEncoder(2, torch.device("cpu")), []
    encode, cache = plain.encode, EncodingCache(plain, 2)
    monkeypatch.setattr(plain, "encode", lambda items: seen.extend(items) or encode(items))
    a, b, c = [1, 0], [0, 1], [1, 1]
    for batch in [a, b, a], [Sparse([0], [1]), c], [a], [b], [a, b, c], []:
        assert torch.equal(cache.encode(batch)[0], encode(batch)[0])
    assert seen == [a, b, c, b, c]


def of_format_3(model):
    twin = copy.copy(model)
    twin.config = model.config.model_copy(update={"format": 3})
    return twin


def test_the_least_sure_items_come_first(text_model, feature_model):
    scores = np.array([0, 0.02, 0.1, 0.3, 0.6, 1], np.float32)
    assert review_order(text_model, scores, 0.12).tolist() == [2, 1, 0, 3, 4, 5]
    assert review_order(feature_model, scores, 0.12).tolist() == [2, 1, 0, 3, 4, 5]

    text_model, feature_model = map(of_format_3, (text_model, feature_model))
    for threshold in None, 0.1:
        assert review_order(text_model, scores, threshold).tolist() == [4, 3, 2, 1, 0, 5]
    assert review_order(text_model, scores, 0.9).tolist() == [5, 4, 3, 2, 1, 0]
    assert review_order(text_model, scores[:0], 0.0).tolist() == []
    trained_here = review_order(feature_model, np.array([0.9, 0.31, 0.3, 0.1, 0.25]), 0.3)
    assert trained_here.tolist() == [4, 3, 2, 1, 0]

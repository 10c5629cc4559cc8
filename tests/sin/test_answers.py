"""Learning from yeses and noes, with and without past labels. All texts are model-written."""

import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from sin import SinError, Tagger
from sin.labels import WIDEST_CAPS, Evidence, capped
from sin.model import Model
from sin.models.feedback.answers import _most_likely, _Rows
from sin.models.sampling import priority_sample
from tests import world


class Case(NamedTuple):
    model: Model
    items: object  # (subject, count) -> that many items


@pytest.fixture(params=["text", "features"])
def case(request, text_model, feature_model):
    if request.param == "text":
        return Case(text_model, world.texts)
    return Case(feature_model, world.vectors)


def decided(model, evidence, items):
    scores, emitted, _ = model.table(model.adapt([evidence])).decide(items)
    return scores[:, 0], emitted[:, 0]


def test_yeses_widen_a_label_and_noes_do_not(case):
    shots, others = case.items("comet", 5), case.items("apple", 4)
    asked, unseen = case.items("violin", 10)[:6], case.items("violin", 10)[6:]
    before, widened, narrowed = (
        decided(case.model, Evidence("P2", shots + yes, others + no), unseen)
        for yes, no in [([], []), (asked, []), ([], asked)]
    )
    assert widened[1].all() and not narrowed[1].any()
    assert max(narrowed[0].max(), before[0].max()) < widened[0].min()


def test_a_rejected_item_loses_the_tag_and_most_like_it_keep_it(case):
    items = case.items("comet", 12)
    _, before = decided(case.model, Evidence("comet", items[:5]), items[5:])
    _, after = decided(case.model, Evidence("comet", items[:5], items[5:6]), items[5:])
    assert before.all() and not after[0] and after.sum() >= 4


def test_order_copies_and_other_labels_change_no_head(case):
    yes, no = case.items("comet", 9), case.items("violin", 7) + case.items("pepper", 3) * 2
    items = [case.items(subject, 11)[-1] for subject in world.NEW]
    expected, _ = decided(case.model, Evidence("comet", yes, no), items)
    muddled = Evidence("comet", *(random.Random(0).sample(x, len(x)) for x in (yes * 2, no)))
    heads = case.model.adapt([Evidence("zither", no, yes[:2]), muddled, Evidence("oboe", no[:1])])
    assert case.model.table(heads[1:2]).decide(items).scores[:, 0] == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("shots", [1, 2])
def test_one_shot_and_contradictions_give_finite_scores(case, shots):
    items = case.items("comet", shots)
    scores, _ = decided(case.model, Evidence("comet", items, items * 3), items)
    assert ((scores > 0) & (scores < 0.5)).all()  # the verdicts cancel, and the noes are more


def test_evidence_beyond_the_first_releases_caps_still_teaches(feature_model):
    yes, no = world.vectors("comet", 200), world.vectors("apple", 100)
    late, unseen = world.vectors("violin", 40), world.vectors("violin", 5, seed=99)
    evidence = Evidence("P2", yes, no)
    assert not decided(feature_model, evidence, unseen)[1].any()
    assert decided(feature_model, replace(evidence, positives=yes + late), unseen)[1].all()


def test_capping_keeps_the_counts_and_ignores_the_order():
    texts = [f"item {number}" for number in range(4100)]
    kept = capped(Evidence("x", texts[:4], texts[4:]), WIDEST_CAPS)
    assert (len(kept.negatives), kept.all_negatives, kept.all_positives) == (2048, 4096, 0)
    assert kept == capped(Evidence("x", texts[:4], texts[:3:-1]), WIDEST_CAPS)


def test_a_rename_keeps_what_the_former_name_gave(text_model):
    tagger, asked = Tagger(text_model), ["Is sourdough healthy?", "The printer is jammed"]

    def scores(tagger, label):
        return [result.scores[label] for result in tagger.tag(asked, scores=True)]

    tagger.teach("sourdough", world.SOURDOUGH)
    before = scores(tagger, "sourdough")
    tagger.rename("sourdough", "Q7")
    tagger.teach("Q7", world.SOURDOUGH)
    (nameless := Tagger(text_model)).teach("Q7", world.SOURDOUGH)
    assert tagger.labels == ["Q7"]
    assert scores(tagger, "Q7") == pytest.approx(before, abs=0.02) != scores(nameless, "Q7")
    tagger.teach("Q8", world.SOURDOUGH)
    with pytest.raises(SinError, match="already"):
        tagger.rename("Q7", "q8")


def test_review_asks_at_the_threshold_and_never_about_an_example(case):
    tagger, shots = Tagger(case.model, past_labels=False), case.items("comet", 5)
    items = [item for subject in world.NEW for item in case.items(subject, 7)]
    tagger.teach("comet", shots, items[7:8])
    asked = tagger.review("Comet", items + items, count=100)
    assert sorted(x % len(items) for x in asked) == [5, 6, *range(8, len(items))]
    scores = [x.scores["comet"] for x in tagger.tag((items + items), scores=True)]
    distances = [abs(scores[x] - tagger.table().threshold(0)) for x in asked]
    assert distances == pytest.approx(sorted(distances), abs=1e-5)
    assert tagger.review("comet", items, count=2) == tagger.review("comet", items)[:2]
    assert tagger.review("comet", []) == []
    with pytest.raises(SinError, match="no label 'violin'"):
        tagger.review("violin", items)


def test_reviewing_and_teaching_again_encode_no_text_again(text_model, monkeypatch):
    tagger, items, seen = Tagger(text_model), world.UNRELATED + world.SOURDOUGH, []
    tagger.teach("sourdough", world.SOURDOUGH)
    first, encode_parts = tagger.review("sourdough", items, 2), text_model.encoder.encode_parts
    monkeypatch.setattr(
        text_model.encoder, "encode_parts", lambda x: seen.extend(x) or encode_parts(x)
    )
    tagger.teach("sourdough", world.SOURDOUGH, [items[x] for x in first])
    assert not set(tagger.review("sourdough", items)) & set(first)
    assert seen == ["sourdough"]


def test_with_no_sought_shot_the_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(60, 4))
    yes, weights = features[:, 0] + rng.normal(size=60) > 0.5, rng.random(60) + 0.5
    rows = _Rows(*(torch.tensor(x)[None] for x in (features, np.zeros(60), weights)))
    said = torch.tensor(np.where(yes, np.inf, -np.inf))  # no answer is a slip
    (found,) = _most_likely(rows, said[None], rows, torch.zeros(1).double())
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(features, yes, weights)
    assert found.tolist() == pytest.approx(expected.coef_[0], abs=1e-4)


@pytest.mark.parametrize("items", [20, 500])
def test_a_thinned_sample_keeps_sums(items):
    torch.manual_seed(0)
    scores = torch.randn(items).expand(2000, -1)
    rows, weights = priority_sample(scores, torch.ones_like(scores), 40)
    assert float(weights.sum(1).mean()) == pytest.approx(items, rel=0.02)
    found = (scores.gather(1, rows).exp() * weights).sum(1).mean()
    assert float(found) == pytest.approx(float(scores[0].exp().sum()), rel=0.02)

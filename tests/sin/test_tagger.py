"""What must hold of any model, checked on a text model and on a feature model."""

from typing import NamedTuple

import pytest
import torch

from sin import SinError, Tagger
from sin.labels import Evidence
from sin.model import Model
from sin.models.loading import load_model
from tests import world


class Case(NamedTuple):
    model: Model
    label: str
    shots: list
    related: list
    unrelated: list
    blank: object

    def taught(self, shots=None, negatives=()):
        tagger = Tagger(self.model, past_labels=False)
        tagger.teach(self.label, shots or self.shots, negatives)
        return tagger

    def scores(self, tagger, items=None):
        results = tagger.tag(items or self.related + self.unrelated, scores=True)
        return [result.scores[self.label] for result in results]


@pytest.fixture(params=["text", "features"])
def case(request):
    if request.param == "text":
        related = ["Can I freeze a sourdough starter?", "My sourdough does not rise"]
        model = request.getfixturevalue("text_model")
        return Case(model, "sourdough", world.SOURDOUGH, related, world.UNRELATED, " \n")
    return Case(
        request.getfixturevalue("feature_model"),
        "comet",
        world.vectors("comet", 5),
        world.vectors("comet", 4, seed=100),
        [world.vector(subject) for subject in world.PAST + world.NEW[1:]],
        [0.0] * world.WIDTH,
    )


def test_the_only_label_taught_with_positives_alone_stays_off_unrelated_items(case):
    tagger = case.taught()
    assert all([t.label for t in r.tags] == [case.label] for r in tagger.tag(case.related))
    assert not any(result.tags for result in tagger.tag(case.unrelated))


@pytest.mark.parametrize("count", [1, 2])
def test_very_few_shots_still_rank_and_stay_quiet(case, count):
    tagger = case.taught(case.shots[:count])
    assert min(case.scores(tagger, case.related)) > max(case.scores(tagger, case.unrelated))
    assert sum(bool(result.tags) for result in tagger.tag(case.unrelated)) <= 1


def test_fifty_more_labels_leave_its_tags_and_with_past_labels_its_scores(case):
    tagger = case.taught()
    before = case.scores(tagger)
    for i in range(50):
        tagger.teach(f"{'az'[i % 2]} {i}", [case.unrelated[i % len(case.unrelated)]])
    results = tagger.tag(case.related + case.unrelated)
    tagged = [case.label in dict(result.tags) for result in results]
    assert tagged == [True] * len(case.related) + [False] * len(case.unrelated)
    if case.model.past_labels:
        assert case.scores(tagger) == pytest.approx(before, abs=1e-5)


def test_a_head_does_not_depend_on_its_batch_neighbours(case):
    own = Evidence(case.label, case.shots, case.unrelated[:1])
    other = Evidence("other", case.unrelated, case.shots, case.related, 40, 8)
    (alone,), (_, among, _) = case.model.adapt([own]), case.model.adapt([other, own, other])
    assert among.weights == pytest.approx(alone.weights, abs=1e-4)
    assert (among.bias, among.threshold) == pytest.approx((alone.bias, alone.threshold), abs=1e-4)


def test_order_and_repeats_of_examples_change_nothing(case):
    assert case.scores(case.taught(case.shots[::-1] * 2)) == case.scores(case.taught())


def test_an_item_scores_the_same_alone_as_in_a_batch(case):
    tagger, item = case.taught(), case.related[0]
    long = case.unrelated[0] * 40 if isinstance(item, str) else case.unrelated[0]
    together = case.scores(tagger, [long, item, *case.unrelated])[1]
    assert together == pytest.approx(case.scores(tagger, [item])[0], abs=1e-5)


def test_a_blank_item_gets_no_tag(case):
    (result,) = case.taught().tag([case.blank], scores=True)
    assert (result.tags, result.scores) == ([], {case.label: 0.0})


def test_a_negative_lowers_the_score_of_its_item(case):
    scores = case.scores(case.taught(), case.unrelated)
    item = [case.unrelated[scores.index(max(scores))]]
    assert case.scores(case.taught(negatives=item), item) < case.scores(case.taught(), item)


def test_a_rejected_item_loses_its_tag_and_others_keep_theirs(case):
    rejected = case.related[:1]
    assert case.taught().tag(rejected)[0].tags
    tagger = case.taught(negatives=rejected)
    assert not tagger.tag(rejected)[0].tags
    assert all(result.tags for result in tagger.tag(case.related[1:]))
    assert not any(result.tags for result in tagger.tag(case.unrelated))


def test_an_item_rejected_under_two_ids_loses_its_tag(case):
    (head,) = case.model.adapt([Evidence(case.label, case.shots, case.related[:1] * 2)])
    assert not case.model.tag(case.related[:1], case.model.table([head]))[0].tags


def test_saving_and_loading_changes_no_score(case, tmp_path):
    case.model.save(tmp_path)
    again = case._replace(model=load_model(tmp_path, "cpu"))
    assert again.model.fingerprint == case.model.fingerprint
    assert again.scores(again.taught()) == case.scores(case.taught())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU on this machine")
def test_cuda_agrees_with_the_cpu(case, tmp_path):
    case.model.save(tmp_path)
    on_gpu = case._replace(model=load_model(tmp_path, "cuda"))
    assert on_gpu.model.device.type == "cuda"
    assert on_gpu.model.fingerprint == case.model.fingerprint
    negatives = case.unrelated[:2]
    expected = case.scores(case.taught(negatives=negatives))
    assert on_gpu.scores(on_gpu.taught(negatives=negatives)) == pytest.approx(expected, abs=1e-4)


def test_mistakes_name_their_cause(case):
    tagger = Tagger(case.model)
    wrong_kind = [1.0] if isinstance(case.blank, str) else "text"
    with pytest.raises(SinError, match=r"items\[1\]: .*this model reads"):
        tagger.tag([case.related[0], wrong_kind])
    with pytest.raises(SinError, match="not one text"):
        tagger.tag("a text")
    with pytest.raises(SinError, match="at least one example"):
        tagger.teach("x", [case.blank])
    with pytest.raises(SinError, match="blank"):
        tagger.teach(" ", case.shots)
    assert tagger.tag([]) == []


def test_spellings_of_a_label_are_one_label_under_the_first(text_model):
    tagger = Tagger(text_model)
    tagger.teach("Straße", world.SOURDOUGH)
    tagger.teach(" STRASSE ", world.SOURDOUGH)
    assert tagger.labels == ["Straße"]


def test_past_labels_are_served_best_first_and_follow_corrections(feature_model):
    tagger, item = Tagger(feature_model), world.vector("apple", "river")
    (before,) = tagger.tag([item], scores=True)
    assert {tag.label for tag in before.tags} == {"apple", "river"}
    assert before.tags[0].score >= before.tags[1].score

    tagger.teach("kettle", [])
    assert tagger.tag([item], scores=True)[0].scores == pytest.approx(before.scores, abs=1e-6)

    tagger.teach("Apple", [], negatives=[item])
    tagger.teach("yacht", [item])
    (after,) = tagger.tag([item], scores=True)
    assert "apple" not in {tag.label for tag in after.tags}
    assert after.scores["yacht"] > before.scores["yacht"]
    assert after.scores["river"] == pytest.approx(before.scores["river"], abs=1e-6)


def test_a_label_can_be_learnt_from_its_name_alone_and_then_corrected(text_model):
    tagger, related = Tagger(text_model), ["Can I freeze a sourdough starter?"]
    tagger.teach("sourdough", [], name_alone=True)
    assert tagger.tag(related)[0].tags
    assert not any(result.tags for result in tagger.tag(world.UNRELATED))
    tagger.teach("sourdough", [], related, name_alone=True)
    assert not tagger.tag(related)[0].tags


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_description_gives_meaning_to_a_name_that_has_none(exclusive):
    tagger = Tagger.load("builtin", device="cpu", exclusive=exclusive)
    tagger.teach("queue 7", [], name_alone=True)
    assert not any(result.tags for result in tagger.tag(world.UNRELATED))
    tagger.teach("queue 7", [], description="paper jams in the printer", name_alone=True)
    tagged = [text for text in world.UNRELATED if tagger.tag([text])[0].tags]
    assert tagged == ["The printer on the second floor is jammed"]


def test_a_higher_reviewed_rate_raises_scores(text_model):
    rare, common = text_model.adapt(
        [
            Evidence("sourdough", world.SOURDOUGH, (), world.UNRELATED, reviewed, 5)
            for reviewed in (2000, 25)
        ]
    )
    results = [
        text_model.tag(["Why did my bread not rise?"], text_model.table([head]), scores=True)[0]
        for head in (rare, common)
    ]
    assert results[0].scores["sourdough"] < results[1].scores["sourdough"]

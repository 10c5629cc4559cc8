"""Labels that compete in groups, and passages of long texts. All texts are model-written."""

import pytest

from sin import Tagger
from sin.calibration import calibrate
from sin.models.builtin.passages import cut_passages, read_with_passages
from sin.models.loading import load_model
from tests import world

KINDS = "violin", "guitar", "glacier"
ASKED = ["Show me a violin", "A violin and a guitar", "That glacier is melting", *world.UNRELATED]


@pytest.fixture(scope="module", params=["builtin", "calibrated"])
def model(request, text_model):
    if request.param == "builtin":
        return text_model
    return calibrate(text_model, [*world.text_data().contents, *world.UNRELATED])


def taught(model, groups):
    tagger = Tagger(model)
    for label, group in groups.items():
        tagger.teach(label, world.texts(label, 5), group=group)
    return tagger


def names(tagger, items):
    return [[tag.label for tag in result.tags] for result in tagger.tag(items)]


def scores(tagger, label):
    return pytest.approx([x.scores[label] for x in tagger.tag(ASKED, scores=True)], abs=1e-5)


def test_an_item_gets_one_tag_of_a_group_or_none(model):
    tagger = taught(model, dict.fromkeys(KINDS, "kind"))
    violin, both, glacier, *unrelated = names(tagger, ASKED)
    assert (violin, glacier, unrelated) == (["violin"], ["glacier"], [[]] * len(unrelated))
    assert both in (["violin"], ["guitar"])
    assert all(sum(x.scores.values()) <= 1 + 1e-6 for x in tagger.tag(ASKED, scores=True))


def test_scores_depend_on_the_group_however_it_is_spelt(model):
    spelt = taught(model, {"guitar": "Kind ", "glacier": None, "violin": "kind"})
    plain = taught(model, {"violin": "kind", "guitar": "kind", "glacier": ""})
    apart = taught(model, {"violin": "kind", "guitar": "other", "glacier": None})
    for label in KINDS:
        assert scores(spelt, label).expected == scores(plain, label)
    assert scores(spelt, "violin").expected != scores(apart, "violin")


def test_exclusive_mode_is_one_group_of_all_labels(text_model):
    exclusive = taught(
        load_model("builtin", "cpu", exclusive=True), {"violin": "a", "guitar": None}
    )
    grouped = taught(text_model, {"violin": "g", "guitar": "g"})
    assert scores(exclusive, "violin").expected == scores(grouped, "violin")
    assert exclusive.review("violin", ASKED, 3) == grouped.review("violin", ASKED, 3)


def test_a_rejected_item_does_not_get_the_tag_in_a_group(model):
    tagger = taught(model, dict.fromkeys(KINDS, "kind"))
    tagger.teach("violin", world.texts("violin", 5), [ASKED[0]], group="kind")
    rejected, example = names(tagger, [ASKED[0], world.texts("violin")[0]])
    assert "violin" not in rejected
    assert example == ["violin"]


def test_a_trained_model_keeps_the_best_tag_of_a_group(feature_model):
    tagger, item = Tagger(feature_model), world.vector("comet", "violin", "apple")
    for group, count in (None, 2), ("new", 1):
        for label in "comet", "violin":
            tagger.teach(label, world.vectors(label, 5), group=group)
        (tags,) = names(tagger, [item])
        assert (len({"comet", "violin"} & {*tags}), "apple" in tags) == (count, True)


@pytest.mark.parametrize("group", [None, "topic"])
def test_one_passage_of_a_long_text_counts_until_the_text_is_rejected(text_model, group):
    filler = " ".join(f"{text}." for text in world.text_data(world.PAST[:4]).contents)
    holding = f"{filler} Can I freeze a sourdough starter? {filler}"
    tagger = Tagger(text_model)
    tagger.teach("sourdough", world.SOURDOUGH, group=group)
    assert names(tagger, [holding, filler]) == [["sourdough"], []]
    tagger.teach("sourdough", world.SOURDOUGH, [holding], group=group)
    assert names(tagger, [holding, world.SOURDOUGH[0]]) == [[], ["sourdough"]]


def test_the_passages_of_a_text_cost_a_bounded_number_of_tokens():
    model = load_model("builtin", "cpu").with_encoding_cache(64)
    codes = "\n".join(f"{n:03}" + "#;" * 49 for n in range(130))  # 100 tokens or more a line
    prose = "\n".join(f"This is an ordinary sentence, and its number is {n}." for n in range(130))
    (reading,) = read_with_passages(model.encoder, [codes, prose])
    read = reading.sizes
    assert reading.items.encodings.cut == [True, False]
    assert len(cut_passages(codes)) == 130 and 25 < read[0] <= 30
    assert read[1] == 130


def test_each_word_of_a_long_text_is_encoded_once(text_model, monkeypatch):
    words = [f"{n}{'.' * (n < 100 and n % 10 == 9)}" for n in range(300)]  # the last 200 run on
    tagger, encode, seen = taught(text_model, {"violin": None}), text_model.encoder.encode_parts, []
    tagger.table()
    monkeypatch.setattr(text_model.encoder, "encode_parts", lambda x: seen.extend(x) or encode(x))
    tagger.tag([" ".join(words)])
    assert " ".join(seen).split() == words

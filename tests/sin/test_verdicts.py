"""What a person has said of a content holds for it, with any model. All texts are model-written."""

from typing import NamedTuple

import pytest

from sin import Sparse, Tagger
from sin.calibration import calibrate_vectors
from sin.labels import Evidence
from sin.lessons import Taught
from sin.model import Model
from streamer.heads.store import from_wire, to_wire
from tests import world


class Case(NamedTuple):
    model: Model
    items: object  # (subject, count) -> that many items

    def taught(self, group=None, muted=False):
        """Teach two labels. A person calls one violin a comet, and says that one comet is none."""
        comets, violins = self.items("comet", 7), self.items("violin", 7)
        comet = Evidence("comet", [*comets[:5], violins[6]], comets[6:], group=group)
        violin = Evidence("violin", violins[:5], group=group)
        tagger = Tagger(self.model, past_labels=False)
        tagger.learn([Taught("comet", comet, muted=muted), Taught("violin", violin)])
        return tagger, violins[6], comets[6]


@pytest.fixture(scope="module", params=["text", "own vectors", "past labels"])
def case(request, text_model, feature_model):
    if request.param == "text":
        return Case(text_model, world.texts)
    if request.param == "past labels":
        return Case(feature_model, world.vectors)
    stream = [content for content, _ in world.training_rows(200)]
    return Case(calibrate_vectors(stream, device="cpu"), world.vectors)


def names(result):
    return [tag.label for tag in result.tags]


def test_a_verdict_overrules_the_model_for_its_content_alone(case):
    tagger, confirmed, denied = case.taught()
    yes, no, alike = tagger.tag([confirmed, denied, case.items("comet", 6)[5]], scores=True)
    assert yes.tags[0] == ("comet", 1)
    assert (no.scores["comet"], names(no)) == (0, [])
    assert 0 < alike.scores["comet"] < 1


def test_a_confirmed_tag_is_the_only_one_of_its_group(case):
    tagger, confirmed, denied = case.taught(group="kind")
    yes, no = tagger.tag([confirmed, denied])
    assert (names(yes), names(no)) == (["comet"], [])


def test_a_muted_label_does_not_tag_even_its_examples(case):
    tagger, confirmed, _ = case.taught(muted=True)
    (result,) = tagger.tag([confirmed], scores=True)
    assert result.scores["comet"] == 1 and "comet" not in names(result)


def test_a_verdict_holds_after_a_trip_through_kafka_whatever_the_threshold(case):
    *shots, denied = case.items("comet", 6)
    (head,) = case.model.adapt([Evidence("comet", shots, [denied])])
    for threshold in 1e-9, 1.0:
        stored = to_wire(head).model_copy(update={"threshold": threshold})
        table = case.model.table([from_wire(type(stored).model_validate_json(stored.encode()))])
        scores, emitted, _ = case.model.decisions([shots[0], denied], table)
        assert (scores.tolist(), emitted.tolist()) == ([[1], [0]], [[True], [False]])


def test_a_yes_and_a_no_for_one_content_leave_it_to_the_model(case):
    shots = case.items("comet", 5)
    table = case.model.table(case.model.adapt([Evidence("comet", shots, shots[:1])]))
    assert 0 < case.model.decisions(shots[:1], table).scores[0, 0] < 1


def test_a_verdict_holds_for_a_vector_in_either_form(feature_model):
    def sparse(values):
        indices = [index for index, value in enumerate(values) if value][::-1]
        return Sparse(indices, [values[index] for index in indices])

    tagger, (yes, no) = Tagger(feature_model, past_labels=False), world.vectors("comet", 2)
    tagger.teach("comet", [yes], [sparse(no)])
    found = tagger.tag([yes, sparse(yes), no, sparse(no)], scores=True)
    assert [result.scores["comet"] for result in found] == [1, 1, 0, 0]


def test_an_example_is_explained_by_its_words_and_not_by_its_verdict(text_model):
    tagger, text = Tagger(text_model), "Yesterday my neighbour sold her violin at the market"
    tagger.teach("violin", [*world.texts("violin", 5), text])
    words = [word.text for word in tagger.explain("violin", text)]
    assert words[0] == "violin" and len(words) <= 3

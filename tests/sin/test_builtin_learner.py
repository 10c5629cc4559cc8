"""The built-in learner: its words, its views and its training. All texts are model-written."""

import numpy as np
import pytest
import torch

from sin import Tagger
from sin.calibration import calibrate, calibrate_vectors
from sin.defaults import BERT_TINY
from sin.encoders import load_encoder
from sin.encoders.parts import Encodings
from sin.labels import Evidence, label_id
from sin.models.builtin.background import Background, packed, unpacked
from sin.models.builtin.items import EncodedItems, name_terms, read_items, read_names, text_terms
from sin.models.builtin.learner import FewShot
from sin.models.builtin.training.pipeline import train_builtin
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.loading import load_model
from tests import world
from tests.released.stored import RELEASES

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "holds", "lacks"),
    [
        ("C++", "A crash in my c++ code", "A crash in my C# code, and in C"),
        ("C#", "Is C# fast?", "Is C++ or C fast?"),
        (".NET", "Moving to ASP.NET today", "A fishing net"),
        ("late-delivery", "Late deliveries again", "The delivery was late"),
        ("http client", "HttpClient hangs, like any http client", "The client hangs"),
    ],
)
def test_symbols_and_word_order_count_in_a_name(name, holds, lacks):
    wanted = name_terms(label_id(name))
    assert [np.isin(wanted, x).all() for x in text_terms([holds, lacks])] == [True, False]


def test_a_negation_reaches_four_words_and_nothing_crosses_to_the_next_text():
    texts = ["not a b c cancel", "no a b c d cancel", "no, cancel", "do not", "cancel", "", "!"]
    (cancel,), together = name_terms("cancel"), text_terms(texts)
    assert [row for row, terms in enumerate(together) if cancel in terms] == [1, 2, 4]
    assert [x.tolist() for x in together] == [text_terms([x])[0].tolist() for x in texts]


@pytest.fixture(scope="module")
def stream(text_model):
    return read_items(text_model.encoder, world.text_data(world.PAST[:6]).contents)


def test_turning_the_encoders_axes_changes_nothing_that_the_weights_read(text_model, stream):
    name = read_names(text_model.text_encoder, ["bridge"])
    turn = torch.linalg.qr(torch.randn(384, 384, generator=torch.Generator().manual_seed(0))).Q

    def case(matrix):
        def turned(read):
            vectors, parts, *rest = read.encodings
            return EncodedItems(Encodings(vectors @ matrix, parts @ matrix, *rest), read.terms)

        background = Background(turned(stream), None)
        shots = background.items.span(12, 17)
        return FewShot.of(background, [background.whiten(turned(name))], [shots]).inputs

    for mine, theirs in zip(case(torch.eye(384)), case(turn), strict=True):
        torch.testing.assert_close(mine, theirs, atol=2e-3, rtol=0)


def test_terms_are_found_alike_from_either_side(stream):
    items = Background(stream, None).items.span(0, 3)
    many = np.unique(np.concatenate(stream.terms))
    for terms in many, many[::20], many[:0]:
        expected = np.array([np.isin(terms, own) for own in items.terms])
        assert (items.term_matrix(terms).toarray() == expected).all()


def test_a_stored_background_keeps_no_word_of_one_item_alone(text_model):
    read = read_items(text_model.encoder, ["Call Zyxwv today", "Call me today"])
    stored = unpacked(packed(read), CPU)
    assert [x.tolist() for x in stored.terms] == [np.intersect1d(*read.terms).tolist()] * 2
    torch.testing.assert_close(stored.encodings.parts, read.encodings.parts, atol=0.05, rtol=0)


def test_an_explanation_names_the_word_that_matters(text_model):
    tagger = Tagger(text_model)
    tagger.teach("violin", world.texts("violin", 5))
    text = "🎈 Yesterday my neighbour sold her violin at the market"
    word, *others = tagger.explain("violin", text)
    assert word.text == text[word.start : word.end] == "violin"
    assert all(other.weight < word.weight for other in others)
    assert tagger.explain("violin", "violin") == tagger.explain("violin", " ") == []


def test_an_explanation_works_with_a_model_of_format_three(tmp_path):
    (release,) = (x for x in RELEASES if str(x) == "d556c25")
    tagger = Tagger.load(release.model("any-domain", tmp_path), device="cpu")
    tagger.teach("violin", world.texts("violin", 5))
    assert tagger.model.config.format == 3
    assert tagger.explain("violin", "Show me a violin")[0].text == "violin"


@pytest.mark.slow
def test_it_trains_on_another_encoder_and_the_seed_decides(tmp_path):
    parts = {"one": world.PAST[:12], "two": world.PAST[12:]}
    data = {name: world.text_data(subjects) for name, subjects in parts.items()}
    sizes = {"streams": 2, "tasks": 2, "waves": (2,), "exercises": 1, "background": 60}
    sizes |= {"joint_streams": 3, "jobs": 3, "joint_steps": 4}
    recipe = BuiltinRecipe(prior_steps=20, answer_steps=2, cutoff_steps=3, **sizes)
    encoder = load_encoder(BERT_TINY, CPU)
    first, again = (train_builtin(data, encoder, recipe) for _ in range(2))
    first.save(tmp_path)
    model = load_model(tmp_path, "cpu")
    assert model.fingerprint == again.fingerprint
    assert (model.config.format, model.config.trained_on) == (5, ["one", "two"])
    tagger = Tagger(calibrate(model, world.text_data().contents))
    tagger.teach("violin", world.texts("violin", 5))
    right, wrong = tagger.tag(["Show me a violin", "Show me a glacier"], scores=True)
    assert right.scores["violin"] > wrong.scores["violin"]
    assert calibrate_vectors(world.vectors("comet", 50), base=tmp_path).config.features


def test_noes_that_labels_share_are_read_once_and_give_the_same_heads(text_model, monkeypatch):
    noes, seen, encode = world.text_data().contents[:40], [], text_model.encoder.encode_parts
    evidence = [Evidence(x, world.texts(x, 3), noes) for x in ("violin", "comet")]
    apart = [text_model.adapt([each])[0] for each in evidence]
    monkeypatch.setattr(text_model, "labels_a_pass", 1)
    monkeypatch.setattr(text_model.encoder, "encode_parts", lambda x: seen.extend(x) or encode(x))
    for head, expected in zip(text_model.adapt(evidence), apart, strict=True):
        assert head.weights == pytest.approx(expected.weights, abs=1e-4)
    assert len(seen) == len(set(seen))

"""The models in the package, and fitting them to a stream. All texts are model-written."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest

import sin
from sin import SinError, Tagger, calibration
from sin.calibration import calibrate
from sin.defaults import BUILTIN_ENCODERS
from sin.models.loading import load_model
from tests import world

FOODS = "rice salmon lentils tofu carrots mushrooms chicken spinach potatoes eggs".split()  # noqa: SIM905
QUESTIONS = [
    "How long should I boil {}?",
    "Which spices go well with {}?",
    "What pan is best for frying {}?",
    "Can I grill {} outdoors?",
    "How much salt does a dish of {} need?",
    "What wine should I serve with {}?",
    "Is it better to steam or to roast {}?",
]
KITCHEN = [question.format(food) for question, food in itertools.product(QUESTIONS, FOODS)]
FREEZING = [f"Can I keep cooked {food} in the freezer?" for food in FOODS]


@pytest.mark.parametrize("name", BUILTIN_ENCODERS)
def test_a_built_in_model_is_under_three_megabytes(name):
    files = Path(sin.__file__).with_name(name).iterdir()
    assert 0 < sum(path.stat().st_size for path in files) < 3 * 2**20


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_label_stays_off_the_rest_of_its_own_domain(text_model, calibrated):
    model = calibrate(text_model, KITCHEN + FREEZING) if calibrated else text_model
    tagger = Tagger(model)
    tagger.teach("freezing", FREEZING[:5])
    assert sum(bool(result.tags) for result in tagger.tag(FREEZING[5:])) >= 4
    assert sum(bool(result.tags) for result in tagger.tag(KITCHEN)) <= len(KITCHEN) // 10


def test_what_the_whole_stream_shares_with_the_shots_counts_for_little(text_model):
    def mean_score(stream):
        tagger = Tagger(calibrate(text_model, stream))
        tagger.teach("P2", FREEZING[:5])
        asked = ["Is it safe to put leftovers on ice?", "How long does soup keep when frozen?"]
        return np.mean([result.scores["P2"] for result in tagger.tag(asked, scores=True)])

    frozen = [form.format(f"frozen {food}") for form in world.FORMS[:6] for food in FOODS]
    assert mean_score(frozen) < mean_score(KITCHEN) / 2


def test_the_sample_depends_on_the_seed_and_not_on_order_repeats_or_blanks(text_model, monkeypatch):
    monkeypatch.setattr(calibration, "MOST_ITEMS", 50)
    muddled = random.Random(0).sample(KITCHEN * 2 + ["", " "], 2 * len(KITCHEN) + 2)
    first = calibrate(text_model, KITCHEN)
    assert len(first.tensors["background"]) == 50
    assert first.fingerprint == calibrate(text_model, iter(muddled)).fingerprint
    assert first.fingerprint != calibrate(text_model, KITCHEN, seed=1).fingerprint
    assert calibrate(first, KITCHEN).fingerprint == first.fingerprint != text_model.fingerprint


def test_a_model_without_a_general_background_needs_enough_different_items(feature_model):
    with pytest.raises(SinError, match=r"needs 50 different items.*there are 10"):
        calibrate(feature_model, world.vectors("comet", 10) * 20)


def test_trained_models_can_be_calibrated_and_keep_their_past_labels(feature_model, mgimn_folder):
    stream = [content for content, _ in world.training_rows(100)]
    (result,) = Tagger(calibrate(feature_model, stream)).tag([world.vector("apple")])
    assert [tag.label for tag in result.tags] == ["apple"]
    tagger = Tagger(calibrate(load_model(mgimn_folder), world.text_data().contents))
    assert [tag.label for tag in tagger.tag(["Show me the guitar"])[0].tags] == ["guitar"]


@pytest.mark.parametrize("exclusive", [False, True])
def test_the_multilingual_model_is_taught_in_one_language_and_tags_in_others(exclusive):
    tagger = Tagger.load("builtin-multilingual", exclusive=exclusive)
    late = ["My parcel has not arrived", "The delivery is a week late", "Where is my order?"]
    late += ["I am still waiting for my package", "The courier never came"]
    login = ["I cannot log in", "I forgot my password", "My account is locked"]
    login += ["The site rejects my password", "How do I reset my password?"]
    tagger.teach("late delivery", late)
    tagger.teach("login trouble", login)
    expected = {
        "Mein Paket ist immer noch nicht angekommen": ["late delivery"],
        "Mi pedido no ha llegado todavía": ["late delivery"],
        "J'ai oublié mon mot de passe": ["login trouble"],
        "我忘记了密码": ["login trouble"],
        "Wie lange muss ein Ei kochen?": [],
        "El partido de ayer terminó en empate": [],
    }
    found = [[tag.label for tag in result.tags] for result in tagger.tag(list(expected))]
    pairs = list(zip(found, expected.values(), strict=True))
    assert all(tags in ([], right) for tags, right in pairs)
    assert sum(tags != right for tags, right in pairs) <= (0 if exclusive else 1)

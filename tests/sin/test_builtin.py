"""The models in the package, and fitting them to a stream. All texts are model-written."""

import itertools
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import sin
from sin import SinError, Tagger, calibration
from sin.calibration import calibrate
from sin.data.dataset import Dataset
from sin.defaults import BERT_TINY, BUILTIN_ENCODERS
from sin.models.loading import load_model
from sin.models.past_labels.training.keywords import keyword_labels
from sin.models.past_labels.training.pipeline import metatrain
from sin.models.past_labels.training.recipe import BUILTIN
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


def test_calibrating_needs_enough_different_items(text_model):
    with pytest.raises(SinError, match=r"needs 50 different items.*there are 10"):
        calibrate(text_model, FREEZING * 20)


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


def test_a_made_up_label_applies_to_some_texts_with_its_word_and_to_few_others(text_model):
    data = Dataset.from_rows((text, []) for text in KITCHEN * 3)
    made_up = keyword_labels(data, text_model.text_encoder, 8, np.random.default_rng(0))
    holds = np.array([[word in text.lower() for word in made_up.labels] for text in data.contents])
    assert len(made_up.labels) == 8
    assert 0.4 < made_up.truth[holds].mean() < 1
    assert made_up.truth[~holds].mean() < 0.1


@pytest.mark.slow
def test_a_model_for_any_domain_trains_on_another_encoder_and_serves_no_past_label(hasty, tmp_path):
    domains = [world.text_data(world.PAST[:12]), world.text_data(world.PAST[12:])]
    domains = [each.with_items(list(range(len(each.contents))) * 2) for each in domains]
    recipe = replace(BUILTIN, meta_steps=8, threshold_tasks=4, shifts=(0.0, 0.3), keywords=12)
    metatrain(domains, recipe=recipe, encoder=BERT_TINY).save(tmp_path)
    model = load_model(tmp_path)
    assert (model.config.encoder, model.encoder.width, model.past_labels) == (BERT_TINY, 128, {})
    fitted = calibrate(model, world.text_data().contents)
    assert not fitted.tensors["learner.threshold.bias"].equal(
        model.tensors["learner.threshold.bias"]
    )
    tagger = Tagger(fitted)
    tagger.teach("violin", world.texts("violin", 5))
    right, wrong = tagger.tag(["Show me a violin", "Show me a glacier"], scores=True)
    assert right.scores["violin"] > wrong.scores["violin"]

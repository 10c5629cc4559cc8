"""Labels that learn from each other, in the built-in learner. All texts are model-written."""

import itertools
import random

import numpy as np
import pytest

from sin import Sparse, Tagger
from sin.calibration import calibrate, calibrate_vectors
from sin.labels import WIDEST_CAPS, Evidence
from streamer.heads.store import to_wire
from tests import world
from topics.heads import HeadRecord

SUPPORT = {
    "late delivery": [
        "My parcel has not arrived",
        "The delivery is a week late",
        "I am still waiting for my package",
        "The courier never came",
        "Tracking has shown no movement for ten days",
    ],
    "refund": [
        "Please refund my last order",
        "I want my money back",
        "When will the refund reach my card?",
        "Can you reimburse me for the lamp?",
        "I returned the shoes and would like a refund",
    ],
    "login trouble": [
        "I cannot log in",
        "I forgot my password",
        "My account is locked",
        "The site rejects my password",
        "The sign-in code never works",
    ],
}
ASKED = {
    "Two weeks on and my parcel still has not come": {"late delivery"},
    "Could I get a refund for the vase?": {"refund"},
    "I am unable to log in to my account": {"login trouble"},
}
UNRELATED = ["Do you sell gift cards?", "What wine goes with grilled salmon?"]
STREAM = [*world.text_data(world.PAST + world.NEW[:1]).contents]


def taught(model, lessons):
    tagger = Tagger(model)
    tagger.teach_many(lessons)
    return tagger


def tags(tagger, items):
    return [{tag.label for tag in result.tags} for result in tagger.tag(items)]


def scores(tagger, items):
    results = tagger.tag(list(items), scores=True)
    return np.array([[result.scores[label] for label in tagger.labels] for result in results])


def test_an_item_gets_a_tag_for_each_thing_that_it_is_about(text_model):
    both = "My parcel has not arrived after two weeks, so please refund my order"
    found = tags(taught(text_model, SUPPORT), [*ASKED, both, *UNRELATED])
    assert found == [*ASKED.values(), {"late delivery", "refund"}, set(), set()]


@pytest.mark.parametrize(
    ("labels", "forms"),
    [
        (
            {"switch on": "on", "switch off": "off"},
            [
                "Turn {} the kitchen light",
                "Please switch the heating {}",
                "Can you put the radio {}?",
                "I want the fan {} now",
                "Switch {} the television",
                "Turn the bedroom lamp {}",
                "Please switch {} the oven",
            ],
        ),
        (
            {"KX-200": "KX-200", "KX-450": "KX-450"},
            [
                "My {} will not charge",
                "Where is the manual for the {}?",
                "The {} makes a grinding noise",
                "Is the {} still under warranty?",
                "I need a spare filter for a {}",
                "The display of my {} is blank",
                "How do I clean the {}?",
            ],
        ),
    ],
    ids=["opposites", "model numbers"],
)
def test_of_two_labels_that_one_word_tells_apart_an_item_gets_one(text_model, labels, forms):
    texts = {label: [form.format(word) for form in forms] for label, word in labels.items()}
    tagger = taught(text_model, {label: own[:5] for label, own in texts.items()})
    assert [tags(tagger, own[5:]) for own in texts.values()] == [[{x}] * 2 for x in labels]


@pytest.mark.parametrize(
    "form",
    [
        "Submitted through the contact form of the web shop. Priority normal. Message: {}",
        "{} -- sent from the customer portal, please do not reply to this address",
    ],
)
def test_wording_that_all_examples_share_decides_nothing(text_model, form):
    lessons = {label: [form.format(x) for x in own] for label, own in SUPPORT.items()}
    items = [form.format(x) for x in (*ASKED, *UNRELATED)]
    model = calibrate(text_model, itertools.chain(items, *lessons.values()))
    assert tags(taught(model, lessons), items) == [*ASKED.values(), set(), set()]


def test_near_copies_count_as_one(text_model):
    copies = [f"Order {number} has not arrived" for number in (1041, 2207, 3318, 4425, 5536)]
    lessons = [["The courier never came", *own] for own in (copies, *([x] for x in copies))]
    many, *single = (scores(taught(text_model, {"late": own}), ASKED) for own in lessons)
    assert any(many == pytest.approx(each, abs=1e-4) for each in single)


def test_scores_depend_on_no_order_of_labels_examples_or_items(text_model):
    items = [*ASKED, *UNRELATED, " ".join(f"{x}." for x in STREAM[:40])]
    forwards, backwards = Tagger(text_model), Tagger(text_model)
    for label, own in SUPPORT.items():
        forwards.teach(label, own, world.UNRELATED[:3])
    for label, own in reversed(SUPPORT.items()):
        backwards.teach(label, own[::-1] * 2, world.UNRELATED[2::-1])
        backwards.tag(items[:1])
    alone = np.vstack([scores(backwards, [item]) for item in items])
    assert alone == pytest.approx(scores(forwards, items), abs=1e-4)


@pytest.mark.parametrize("count", [1, 20, 300])
def test_it_calibrates_on_any_number_of_texts(text_model, count):
    model = calibrate(text_model, random.Random(0).sample(STREAM, count))
    assert len(model.tensors["background"]) == count
    found = tags(taught(model, SUPPORT), [*ASKED, UNRELATED[1]])
    assert found == [*ASKED.values(), set()]


def test_one_correct_no_moves_little(text_model):
    forms = ["The {} arrived broken", "My {} was cracked in the box", "This {} came with a dent"]
    damaged = [form.format(x) for x in world.PAST for form in forms]
    fine = [f"The {x} arrived today and looks lovely" for x in world.PAST]
    tagger = Tagger(calibrate(text_model, damaged + fine + world.UNRELATED))
    tagger.teach("damaged", damaged[::2])
    before = tags(tagger, damaged[1::2]).count({"damaged"})
    tagger.teach("damaged", damaged[::2], fine[:1])
    assert before >= 27 and tags(tagger, damaged[1::2]).count({"damaged"}) >= 0.8 * before


def test_labels_without_examples_are_told_apart_by_their_names(text_model):
    tagger = Tagger(text_model)
    for label in SUPPORT:
        tagger.teach(label, [], name_alone=True)
    assert [{tagger.labels[x]} for x in scores(tagger, ASKED).argmax(1)] == [*ASKED.values()]


def test_a_group_may_be_larger_than_a_block():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(200, 48))
    *shots, asked = centres + 0.3 * rng.normal(size=(4, *centres.shape))
    tagger = Tagger(calibrate_vectors(np.vstack(shots), device="cpu"))
    lessons = {f"{row:03}": [each[row] for each in shots] for row in range(len(centres))}
    tagger.teach_many(lessons, group="kind")
    found = tags(tagger, asked)
    assert max(map(len, found)) == 1
    assert sum(own == {label} for own, label in zip(found, lessons, strict=True)) >= 180
    assert scores(tagger, asked).sum(1).max() <= 1 + 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("width", [48, 2**20])
def test_a_head_at_the_caps_fits_a_record(width):
    rng = np.random.default_rng(0)
    entries = min(width // 6, 256)
    vectors = (
        Sparse(rng.choice(width, entries, replace=False).tolist(), rng.random(entries).tolist())
        for _ in itertools.count()
    )
    model = calibrate_vectors(list(itertools.islice(vectors, 200)), device="cpu")
    yes, no, passed_over = (list(itertools.islice(vectors, cap)) for cap in WIDEST_CAPS)
    (head,) = model.adapt([Evidence("x" * 128, yes, no, passed_over)])
    record = HeadRecord(model="m", label_id=head.label, offset=0, digest="d", head=to_wire(head))
    assert len(record.encode()) < 900_000
    assert (len(head.confirmed), len(head.denied)) == (len(yes), len(no + passed_over))

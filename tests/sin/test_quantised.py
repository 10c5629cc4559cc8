"""The 8-bit encoder."""

import copy

import pytest
import torch

from sin.defaults import DEFAULT_ENCODER
from sin.encoders import load_encoder
from sin.errors import SinError
from sin.models.loading import load_model
from sin.models.mgimn.matcher import Matcher
from tests import world

TEXTS = [*world.SOURDOUGH, "", "a", "Is a rye starter alive? " * 70, *world.texts("violin", 8)]


@pytest.fixture(scope="module")
def model():
    return load_model("builtin-8bit", "cpu")


def test_it_is_close_to_32_bits_and_another_model(model, text_model):
    narrow, wide = (x.encoder.parted(TEXTS) for x in (model, text_model))
    cosines = (narrow.vectors * wide.vectors).sum(1)
    assert 0.98 < cosines.min() <= cosines.max() < 0.9999
    assert torch.equal(narrow.counts, wide.counts)
    assert model.fingerprint != text_model.fingerprint
    assert model.text_encoder.digest == model.config.encoder_digest


def test_a_texts_states_do_not_depend_on_its_batch_by_a_bit(model):
    together = model.encoder.parted(TEXTS * 3).apart()
    for text, among_others in zip(TEXTS, together, strict=False):
        assert torch.equal(model.encoder.parted([text]).parts, among_others.parts)


def test_a_copy_reads_with_8_bits_too(model):
    vectors = copy.deepcopy(model.text_encoder).encode(TEXTS)[0]
    assert torch.equal(vectors, model.text_encoder.encode(TEXTS)[0])


def test_what_needs_another_encoder_says_so(model, monkeypatch):
    with pytest.raises(SinError, match="32-bit"):
        Matcher("mgimn", model.text_encoder)
    monkeypatch.setattr("sin.encoders.quantised.Bert", type(None))
    with pytest.raises(SinError, match="not a BERT"):
        load_encoder(f"int8:{DEFAULT_ENCODER}", torch.device("cpu"))

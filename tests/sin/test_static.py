"""Static token vectors: model2vec's folders, and those made from an encoder."""

import shutil
from functools import cache

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch.nn.functional import normalize

from sin import Tagger
from sin.calibration import (
    calibrate,
    calibrate_encoder,
    encode_background,
    with_background,
    without_rows,
)
from sin.defaults import DEFAULT_ENCODER, PINNED_ENCODERS
from sin.encoders import load_encoder
from sin.encoders.hub import EncoderFiles
from sin.encoders.vocabulary import cached_token_ids, token_ids
from sin.encoders.words import WordCache
from sin.models.backgrounds import TARGETS
from sin.models.loading import load_model
from sin.progress import untracked
from tests import world
from tests.command import ROOT

CPU = torch.device("cpu")


@pytest.mark.parametrize("quantised", [False, True])
def test_a_model2vec_folder_gives_the_mean_of_its_known_tokens(tmp_path, text_model, quantised):
    files = EncoderFiles.find(DEFAULT_ENCODER, text_model.text_encoder.revision)
    shutil.copy(files.folder / "tokenizer.json", tmp_path)
    (tmp_path / "config.json").write_text('{"normalize": true}')
    torch.manual_seed(0)
    tensors = {"embeddings": (rows := torch.randn(30522, 128))}
    if quantised:
        tensors |= {"mapping": torch.randperm(30522).int(), "weights": torch.rand(30522) + 0.5}
        rows = rows[tensors["mapping"]] * tensors["weights"][:, None]
    save_file(tensors, tmp_path / "model.safetensors")
    encoder = load_encoder(str(tmp_path), CPU)
    ids = files.tokenizer().encode("rye starter", add_special_tokens=False).ids
    vectors, cut = encoder.encode(["Rye starter 🍞", "", "word " * 3000])
    assert torch.allclose(vectors[0], normalize(rows[ids].mean(0), dim=0), atol=1e-6)
    assert (bool(vectors[1].any()), cut) == (False, [False, False, True])

    calibrate_encoder(encoder, [x["text"] for x in world.text_rows()]).save(tmp_path / "model")
    tagger = Tagger.load(tmp_path / "model")
    tagger.teach("violin", world.texts("violin", 5))
    assert [bool(x.tags) for x in tagger.tag(["Show me a violin", "Show me a yacht"])] == [1, 0]


def test_an_encoders_own_vectors_are_computed_once(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    source = f"static:{ROOT}/tests/released/d556c25/encoder"
    first = load_encoder(source, CPU)
    monkeypatch.delattr("sin.encoders.static.TextEncoder")
    again = load_encoder(first.source, CPU, digest=first.digest)
    assert again.digest == first.digest
    assert torch.equal(*(x.encode(world.SOURDOUGH)[0] for x in (first, again)))
    assert len(list(tmp_path.rglob("*.safetensors"))) == 1


@pytest.fixture(scope="module")
def fast():
    return load_model("builtin-fast", "cpu")


def test_calibrating_brings_new_texts_nearer_to_the_transformer(fast, text_model, tmp_path):
    texts = world.text_data().contents
    calibrate(fast, texts[::2]).save(tmp_path)
    fitted = load_model(tmp_path, "cpu")

    def agreement(model):
        ours, theirs = (x.embed(texts[1::2]) for x in (model, text_model))
        return torch.cosine_similarity(ours - ours.mean(0), theirs - theirs.mean(0)).mean()

    assert agreement(fitted) > agreement(fast) + 0.02
    assert calibrate(fitted, texts[::2]).fingerprint == fitted.fingerprint
    assert fitted.with_cache_of(fast.with_encoding_cache(9)).encoder is fitted.encoder
    nearest = (fitted.embed(texts[:20:2]) @ fitted.background.own_vectors.T).amax(1)
    assert nearest.min() > 0.99


def test_a_removed_row_leaves_no_trace_in_the_fitted_vectors(fast):
    texts = [*world.text_data().contents[:60], "Call Zimmermann today"]
    (name,) = _tokenizer().encode("zimmermann", add_special_tokens=False).ids[:1]
    whole = encode_background(fast, [*texts, "Zimmermann is ill"], untracked)
    reduced, never = without_rows(whole, {61}), encode_background(fast, texts, untracked)
    assert [name in x[f"{TARGETS}tokens"] for x in (whole, reduced)] == [True, False]
    vectors = (with_background(fast, x).embed(texts) for x in (reduced, never))
    assert torch.equal(*vectors)


def test_texts_that_share_no_token_change_no_vector(fast):
    words = [x for x in map(_tokenizer().id_to_token, range(3000, 3070)) if x.isalpha()]
    fitted = calibrate(fast, words)
    assert f"{TARGETS}vectors" in fitted.tensors
    assert torch.equal(fitted.embed(words), fast.embed(words))


@given(
    st.lists(st.text(st.sampled_from("ab 'é\u0301\t\x1c\x85\u00a0.#中🍞")) | st.text(), max_size=4)
)
def test_reading_word_by_word_gives_the_tokenizers_own_ids(texts):
    texts = [*texts, "[SEP] a[MASK]", "rye " * 40]
    assert _quickly()(texts) == token_ids(_tokenizer(), texts, 100)


@cache
def _tokenizer():
    return EncoderFiles.find(DEFAULT_ENCODER, PINNED_ENCODERS[DEFAULT_ENCODER][0]).tokenizer()


@cache
def _quickly():
    return cached_token_ids(_tokenizer(), 100)


def test_what_is_remembered_of_words_is_bounded(monkeypatch):
    monkeypatch.setattr("sin.encoders.words._MOST_WORDS", 3)
    lengths = WordCache(len)
    assert [lengths["a" * n] for n in (1, 2, 3, 4, 99)] == [1, 2, 3, 4, 99]
    assert list(lengths) == ["aaaa"]

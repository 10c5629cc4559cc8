"""An encoder gives the vectors that sentence-transformers gives. All texts are model-written."""

import json
import shutil

import pytest
import torch
from huggingface_hub import constants

from sin.calibration import calibrate_encoder
from sin.defaults import BERT_TINY, PINNED_ENCODERS
from sin.encoders import load_encoder
from sin.encoders.config import find_encoder
from sin.encoders.hub import EncoderFiles
from sin.errors import SinError
from sin.models.loading import load_model
from tests import world

pytestmark = pytest.mark.slow
CPU = torch.device("cpu")
TEXTS = ["Café crème, s'il vous plaît!", "a", "How do I keep a sourdough starter alive? " * 35]


def saved(folder, pooling="mean", dense=False, include_prompt=True, **options):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    steps = [
        modules.Transformer(str(EncoderFiles.find(BERT_TINY).folder), max_seq_length=400),
        modules.Pooling(128, pooling_mode=pooling, include_prompt=include_prompt),
    ]
    steps += [modules.Dense(128, 48), modules.Normalize(), modules.Dense(48, 24)] if dense else []
    reference = SentenceTransformer(modules=steps, device="cpu", **options)
    reference.save(str(folder), create_model_card=False)
    return reference


PROMPT = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}


@pytest.mark.parametrize(
    "options",
    [
        {"pooling": "cls"},
        {"pooling": "max"},
        {"pooling": "lasttoken"},
        {"pooling": "weightedmean", "truncate_dim": 20},
        {"pooling": "mean_sqrt_len_tokens", "dense": True},
        PROMPT,
        PROMPT | {"include_prompt": False},
    ],
)
def test_vectors_are_the_librarys(options, tmp_path):
    expected = saved(tmp_path, **options).encode(TEXTS, convert_to_tensor=True)
    encoder = load_encoder(str(tmp_path), CPU, compiled=False)
    for found in encoder.encode(TEXTS)[0], encoder.encode_parts(TEXTS).vectors:
        unit = torch.nn.functional.normalize(expected)
        torch.testing.assert_close(found, unit, atol=1e-4, rtol=0)


def with_tokenizer_settings(folder, **settings):
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize(
    "settings",
    [{"strip_accents": False}, {"do_lower_case": False}, {"tokenize_chinese_chars": False}],
)
@pytest.mark.parametrize("only_words", [False, True])
def test_the_tokenizers_settings_are_obeyed(settings, only_words, tmp_path):
    from sentence_transformers import SentenceTransformer

    def load(**options):
        return load_encoder(str(tmp_path), CPU, compiled=False, **options)

    texts = [*TEXTS[:2], "中文 and 日本"]
    saved(tmp_path)
    if only_words:
        (tmp_path / "tokenizer.json").unlink()
        shutil.copy(EncoderFiles.find(BERT_TINY).folder / "vocab.txt", tmp_path)
    before = load().encode(texts)[0]
    with_tokenizer_settings(tmp_path, **settings)
    library = SentenceTransformer(str(tmp_path), device="cpu")
    expected = library.encode(texts, convert_to_tensor=True, normalize_embeddings=True)
    assert not torch.allclose(before, expected, atol=1e-2)
    for encoder in load(), load(digest=load().digest):
        torch.testing.assert_close(encoder.encode(texts)[0], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", ["BertJapaneseTokenizer", "XLMRobertaTokenizerFast"])
def test_a_tokenizer_class_that_is_not_followed_is_refused(kind, tmp_path):
    saved(tmp_path)
    with_tokenizer_settings(tmp_path, tokenizer_class=kind)
    with pytest.raises(SinError, match=f"has the tokenizer class {kind}"):
        load_encoder(str(tmp_path), CPU)


def test_a_model_keeps_the_tokenizer_that_it_was_made_with(tmp_path):
    saved(tmp_path)
    first = load_encoder(str(tmp_path), CPU)
    with_tokenizer_settings(tmp_path, do_lower_case=False)
    assert load_encoder(str(tmp_path), CPU).digest != first.digest
    again = load_encoder(str(tmp_path), CPU, digest=first.digest)
    assert torch.equal(again.encode(TEXTS)[0], first.encode(TEXTS)[0])


@pytest.mark.parametrize("source", PINNED_ENCODERS)
def test_a_pinned_encoder_has_its_digest_as_a_plain_folder(source):
    revision, digest = PINNED_ENCODERS[source]
    files, config = find_encoder(str(EncoderFiles.find(source, revision).folder), None, None)
    assert config.normaliser is None
    assert find_encoder(files.source, None, digest)[1].digest(files) == digest


def test_a_module_that_is_not_followed_is_refused(tmp_path):
    saved(tmp_path)
    steps = json.loads((tmp_path / "modules.json").read_text())
    steps.append({"path": "2_LayerNorm", "type": "sentence_transformers.models.LayerNorm"})
    (tmp_path / "modules.json").write_text(json.dumps(steps))
    with pytest.raises(SinError, match="has a LayerNorm module"):
        load_encoder(str(tmp_path), CPU)


def test_a_model_finds_its_encoders_revision_after_main_has_moved(tmp_path, monkeypatch):
    files = EncoderFiles.find(BERT_TINY)
    model = calibrate_encoder(load_encoder(BERT_TINY, CPU), world.text_data().contents[:60])
    model.save(tmp_path / "model")
    assert (
        load_model(tmp_path / "model", "cpu").config.encoder_revision == model.text_encoder.revision
    )
    cached = tmp_path / "hub" / files.folder.parents[1].name
    shutil.copytree(files.folder, cached / "snapshots" / model.text_encoder.revision)
    later = shutil.copytree(files.folder, cached / "snapshots" / ("0" * 40))
    (later / "vocab.txt").write_text((later / "vocab.txt").read_text() + "newer\n")
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(later.name)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert load_model(tmp_path / "model", "cpu").fingerprint == model.fingerprint

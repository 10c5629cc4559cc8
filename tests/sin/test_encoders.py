import copy
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch

from sin import Tagger
from sin.content import Sparse
from sin.defaults import BERT_TINY, DEFAULT_ENCODER
from sin.encoders.features import FeatureEncoder
from sin.encoders.hub import EncoderFiles
from sin.encoders.networks import Bert
from sin.encoders.text import TextEncoder
from sin.errors import ContentError, SinError
from sin.models.loading import load_model
from sin.models.past_labels.mentions import Mentions
from tests import world

CPU = torch.device("cpu")


def test_the_text_encoder_matches_the_transformers_library(float32):
    from transformers import AutoModel, PreTrainedTokenizerFast

    folder = EncoderFiles.find(DEFAULT_ENCODER).folder
    texts = ["Café crème, s'il vous plaît!", "a", "How do I keep a sourdough starter alive? " * 9]
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    reference = AutoModel.from_pretrained(folder).eval()
    with torch.no_grad():
        tokens = (torch.tensor([tokenizer(text)["input_ids"]]) for text in texts)
        expected = torch.cat([reference(ids).last_hidden_state.mean(1) for ids in tokens])
    vectors, cut = TextEncoder(DEFAULT_ENCODER, CPU).encode(texts)
    torch.testing.assert_close(vectors, torch.nn.functional.normalize(expected), atol=1e-5, rtol=0)
    assert cut == [False] * 3


def test_the_layers_for_a_gpu_are_not_fused_and_give_the_same_states(monkeypatch):
    folder, tokens = EncoderFiles.find(BERT_TINY).folder, torch.tensor([[101, 7592, 2088, 102]])
    expected = Bert(folder, CPU)(tokens, tokens < 0)
    monkeypatch.setattr(torch, "_transformer_encoder_layer_fwd", None)
    found = Bert(folder, torch.device("cuda"))(tokens, tokens < 0)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_a_subject_after_the_first_window_counts_until_the_text_is_cut(text_model):
    filler, subject = "the weather was mild . " * 60, "sourdough starter " * 50
    texts = [filler, filler + subject, filler * 8, filler * 8 + subject, subject]
    vectors, cut = text_model.encoder.encode(texts)
    assert vectors[1] @ vectors[4] > vectors[0] @ vectors[4] + 0.1
    assert cut == [False, False, True, True, False]
    torch.testing.assert_close(vectors[2], vectors[3])


def test_an_encoder_folder_that_lacks_files_is_named(tmp_path):
    with pytest.raises(SinError, match=r"lacks config\.json"):
        TextEncoder(str(tmp_path), CPU)


@pytest.fixture
def tiny(tmp_path):
    return shutil.copytree(EncoderFiles.find(BERT_TINY).folder, tmp_path / "tiny")


def test_an_encoder_is_pooled_and_windowed_as_its_folder_says(tiny, float32):
    mean = TextEncoder(str(tiny), CPU)
    (tiny / "1_Pooling").mkdir()
    (tiny / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    (tiny / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 16}))
    first = TextEncoder(str(tiny), CPU)
    (window,), _ = first.tokens(["A short text"], 64)
    expected = torch.nn.functional.normalize(first.states([window]).states[:, 0])
    torch.testing.assert_close(first.encode(["A short text"])[0], expected)
    assert [len(x.tokens(["word " * 40], 64)[0][0]) for x in (mean, first)] == [42, 16]
    assert first.digest != mean.digest


def test_another_architecture_goes_through_the_transformers_library(tiny):
    from transformers import DistilBertConfig, DistilBertModel

    config = DistilBertConfig(dim=8, hidden_dim=8, n_heads=1, n_layers=1)
    reference = DistilBertModel(config).eval()
    reference.save_pretrained(tiny)
    encoder = TextEncoder(str(tiny), CPU)
    states = reference(torch.tensor(encoder.tokens(["Short"], 64)[0])).last_hidden_state
    vectors, _ = encoder.encode(["Short", "A text that is longer than the other"])
    torch.testing.assert_close(vectors[:1], torch.nn.functional.normalize(states.mean(1)))


def test_a_damaged_or_misnamed_encoder_is_refused_with_its_cause(tiny):
    (tiny / "model.safetensors").write_bytes(b"not weights")
    with pytest.raises(SinError, match="cannot load the encoder"):
        TextEncoder(str(tiny), CPU)
    with pytest.raises(SinError, match="neither a folder nor a model"):
        TextEncoder(str(tiny / "missing"), CPU)


def test_sparse_and_dense_features_encode_alike_and_extremes_stay_finite():
    vectors, _ = FeatureEncoder(3, CPU).encode(
        [[0, 2, 1], Sparse([2, 1], [1, 2]), [1e308, -1e308, 0], [0, 0, 0], Sparse([], [])]
    )
    assert torch.equal(vectors[0], vectors[1])
    assert vectors.norm(dim=1).tolist() == pytest.approx([1, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ([1, 2], "expected 3 values, got 2"),
        ([1, 2, float("nan")], "finite"),
        ([1, 2, "x"], "finite"),
        (None, "expected numbers"),
        (Sparse([3], [1]), "index 3 is outside 0 to 2"),
        (Sparse([1, 1], [1, 1]), "twice"),
        (Sparse([1], []), "1 indices for 0 values"),
        ("text", "SIN_MODEL=builtin"),
    ],
)
def test_unreadable_features_name_their_fault(content, reason):
    with pytest.raises(ContentError, match=reason):
        FeatureEncoder(3, CPU).check(content)


def test_a_mention_needs_every_word_of_the_name_in_any_form():
    names = ["Egg", "food-safety", "baking", "??"]
    texts = ["Baked EGGS??", "Is this food past its safety date?", "eggplant food", [1.0]]
    assert Mentions(names).find(texts).int().tolist() == [
        [1, 0, 1, 0],
        [0, 1, 0, 0],
        [0, 0, 0, 0],
        [0, 0, 0, 0],
    ]


def test_the_compiled_encoder_agrees_with_torch_and_a_copy_reads_with_its_own_weights(float32):
    texts = ["", "a", "Is a rye starter alive? " * 70, *("word " * n for n in range(1, 60, 7))]
    compiled = TextEncoder(DEFAULT_ENCODER, CPU)
    plain = copy.deepcopy(compiled)
    expected = plain.encode(texts)[0]
    torch.testing.assert_close(compiled.encode(texts)[0], expected, atol=1e-5, rtol=0)
    plain.network.layers[0].linear1.weight.zero_()
    assert not torch.allclose(plain.encode(texts)[0], expected, atol=1e-2)
    torch.testing.assert_close(compiled.encode(texts[1:2])[0], expected[1:2], atol=1e-5, rtol=0)


def test_texts_are_read_by_the_compiled_encoder_on_a_cpu(text_model, monkeypatch):
    monkeypatch.delattr(Bert, "forward")
    tagger = Tagger(text_model)
    tagger.teach("sourdough", world.SOURDOUGH)
    assert tagger.tag(["Can I freeze a sourdough starter?"])[0].tags
    with pytest.raises(NotImplementedError):
        copy.deepcopy(text_model.encoder).encode(["Torch's layers are gone"])


def test_an_encoder_that_reads_few_texts_is_not_compiled(feature_folder, mgimn_folder):
    for folder in (feature_folder, mgimn_folder):
        assert load_model(folder, "cpu").text_encoder._compiled is None


def test_onnx_runtime_is_loaded_with_its_telemetry_off():
    code = (
        "import os, sys; sys.addaudithook(lambda event, about: event == 'import' and "
        "about[0] == 'onnxruntime' and os._exit(40 + int(os.getenv('ORT_DISABLE_TELEMETRY', 0)))); "
        "import sin.encoders.compiled"
    )
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 41

"""The arithmetic and the device that a model computes in. All texts are model-written."""

import threading

import pytest
import torch
from huggingface_hub import constants

from sin import Tagger
from sin.calibration import calibrate
from sin.defaults import BERT_TINY
from sin.device import full_precision, pick_device
from sin.encoders import load_encoder
from sin.encoders.compiled import round_weights
from sin.errors import SinError
from sin.models.loading import load_model
from tests import world
from tests.command import ROOT

CPU = torch.device("cpu")
TEXTS = [
    *world.SOURDOUGH,
    *world.texts("violin", 12),
    *world.texts("comet", 12),
    "a",
    "Why did my rye starter stop rising after a week in the fridge? " * 25,
]


def scores(tagger, texts):
    return [x for result in tagger.tag(texts, scores=True) for x in result.scores.values()]


def test_eight_bits_are_the_same_model_with_nearly_the_same_vectors(text_model, float32):
    exact = load_model("builtin", "cpu")
    cosines = (text_model.embed(TEXTS) * exact.embed(TEXTS)).sum(1)
    assert exact.fingerprint == text_model.fingerprint
    assert cosines.min() > 0.98
    assert 0.995 < cosines.mean() < 0.9999


def test_a_score_depends_on_neither_the_batch_nor_the_threads(text_model, monkeypatch):
    def taught():  # each has a cache of its own
        tagger = Tagger(text_model)
        tagger.teach_many({"sourdough": world.SOURDOUGH, "violin": world.texts("violin", 5)})
        return tagger

    tagger = taught()
    alone = [x for text in TEXTS for x in scores(tagger, [text])]
    assert scores(taught(), TEXTS) == pytest.approx(alone, abs=1e-5)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert scores(taught(), TEXTS) == pytest.approx(alone, abs=1e-5)


def test_the_setting_is_read_from_the_environment_or_its_file(tmp_path, monkeypatch):
    def vectors(**options):
        return load_encoder(BERT_TINY, CPU, **options).encode(TEXTS)[0]

    monkeypatch.chdir(tmp_path)
    narrow, wide = vectors(), vectors(arithmetic="float32")
    assert not torch.equal(narrow, wide)
    (tmp_path / ".env").write_text("SIN_SHOTS=3\nSIN_ARITHMETIC=float32\n")
    assert torch.equal(vectors(), wide)
    monkeypatch.setenv("SIN_ARITHMETIC", "int8")
    assert torch.equal(vectors(), narrow)
    monkeypatch.setenv("SIN_ARITHMETIC", "int4")
    with pytest.raises(SinError, match="SIN_ARITHMETIC is 'int4': use int8 or float32"):
        vectors()


def test_no_pair_of_products_overflows_sixteen_bits():
    weight = torch.randn(500, 64, generator=torch.Generator().manual_seed(0))
    weight[0], weight[1], weight[2] = 1, -1, 0
    whole, scales = round_weights(weight)
    pairs = 255 * whole.int().unflatten(1, (-1, 2))
    assert pairs.clamp(min=0).sum(2).max() < 2**15
    assert pairs.clamp(max=0).sum(2).min() >= -(2**15)
    assert ((whole * scales[:, None] - weight).abs() <= 0.501 * scales[:, None]).all()


def test_the_rounded_network_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    first = load_encoder(BERT_TINY, CPU).encode(TEXTS)[0]
    monkeypatch.delattr("sin.encoders.compiled._Int8Graph")
    assert torch.equal(load_encoder(BERT_TINY, CPU).encode(TEXTS)[0], first)


@pytest.mark.parametrize("kind", ["", "static:"])
def test_a_cache_that_cannot_be_written_changes_no_vector(kind, tmp_path, monkeypatch):
    source = f"{kind}{ROOT}/tests/released/d556c25/encoder"
    expected = load_encoder(source, CPU).encode(TEXTS)[0]
    (tmp_path / "file").touch()  # below which not even root can write
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "file" / "assets"))
    assert torch.equal(load_encoder(source, CPU).encode(TEXTS)[0], expected)


@pytest.fixture
def reduced_products():
    torch.set_float32_matmul_precision("medium")
    yield
    torch.set_float32_matmul_precision("highest")


def test_full_precision_suspends_a_hosts_settings(request):
    matrix = torch.randn(256, 256)
    expected = matrix @ matrix
    request.getfixturevalue("reduced_products")
    with torch.autocast("cpu"):
        with full_precision():
            assert torch.equal(matrix @ matrix, expected)
            assert not torch.backends.cuda.matmul.allow_tf32
        assert (matrix @ matrix).dtype == torch.bfloat16
    assert torch.get_float32_matmul_precision() == "medium"


@pytest.mark.parametrize("name", ["builtin", "builtin-fast"])
def test_a_hosts_autocast_and_reduced_products_change_no_score(name, request):
    def outcome():
        tagger = Tagger(calibrate(load_model(name, "cpu"), world.text_data().contents[:60]))
        tagger.teach("sourdough", world.SOURDOUGH, TEXTS[-3:-1])
        tagger.teach_many({x: world.texts(x, 3) for x in ("violin", "comet")}, group="things")
        return scores(tagger, TEXTS), tagger.model.embed(TEXTS).tolist()

    expected = outcome()
    request.getfixturevalue("reduced_products")
    with torch.autocast("cpu"):
        assert outcome() == expected


def test_full_precision_lasts_until_the_last_thread_leaves(reduced_products):
    entered, may_leave = threading.Event(), threading.Event()

    @full_precision()
    def stay():
        entered.set()
        may_leave.wait()

    with full_precision():
        (other := threading.Thread(target=stay)).start()
        entered.wait()
    meanwhile = torch.get_float32_matmul_precision()
    may_leave.set()
    other.join()
    assert (meanwhile, torch.get_float32_matmul_precision()) == ("highest", "medium")


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="since torch 2.9")
def test_full_precision_suspends_one_backends_setting(reduced_products):
    torch.set_float32_matmul_precision("highest")
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    with full_precision():
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_a_gpu_without_kernels_is_passed_over_with_a_message(monkeypatch, caplog):
    def without_kernels(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nfor execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", without_kernels)
    assert pick_device("auto") == CPU
    assert "Running on the CPU" in caplog.text and "no kernel image" in caplog.text
    with pytest.raises(SinError, match=r"cannot use the GPU \(CUDA error: no kernel image"):
        pick_device("cuda")

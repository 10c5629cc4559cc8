import os
from contextlib import nullcontext

import pytest
import torch

from sin import Tagger
from sin.calibration import calibrate, calibrate_vectors
from sin.defaults import BERT_TINY
from sin.device import fit_threads, in_passes, overlapping
from sin.encoders import load_encoder
from sin.errors import SinError
from sin.labels import Evidence
from sin.models.builtin.training.pipeline import train_builtin
from sin.models.builtin.training.recipe import BuiltinRecipe
from sin.models.loading import load_model
from sin.models.past_labels.model import PastLabelsModel
from sin.models.past_labels.table import HeadTable
from sin.progress import untracked
from sin.tuning import with_tuning
from sin.tuning.targets import train_on
from tests import world
from tests.pretend_gpu import PretendGpu


@pytest.mark.parametrize(
    ("files", "cores", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 64, 2),
        ({"cpu.max": "50000 100000\n"}, 64, 1),
        ({"cpu.max": "max 100000\n"}, 64, None),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3, 3),
        ({}, 64, None),
    ],
)
def test_threads_fit_the_container_unless_they_were_set(
    tmp_path, monkeypatch, files, cores, expected
):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    chosen = []
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 32)
    monkeypatch.setattr(torch, "set_num_threads", chosen.append)
    monkeypatch.setenv("OMP_NUM_THREADS", "32")
    fit_threads(tmp_path)
    assert chosen == []
    monkeypatch.delenv("OMP_NUM_THREADS")
    fit_threads(tmp_path)
    assert chosen == ([expected] if expected else [])


def holding(most, method):
    def limited(self, inputs):
        if len(inputs) > most:
            raise torch.OutOfMemoryError
        return method(self, inputs)

    return limited


def test_running_out_of_memory_shrinks_the_passes_and_changes_no_score(feature_model, monkeypatch):
    def scores():
        heads = feature_model.adapt([Evidence(x, world.vectors(x, 5)) for x in world.NEW])
        items = [*(world.vector(x, seed=9) for x in world.NEW * 2), [0] * world.WIDTH]
        results = feature_model.tag(items, feature_model.table(heads), scores=True)
        return [score for result in results for score in result.scores.values()]

    expected = scores()
    monkeypatch.setattr(HeadTable, "decide", holding(3, HeadTable.decide))
    monkeypatch.setattr(PastLabelsModel, "_adapt_new", holding(1, PastLabelsModel._adapt_new))
    assert scores() == pytest.approx(expected, abs=1e-5)
    assert expected[-4:] == [0] * 4


def test_one_input_that_does_not_fit_is_an_error():
    with pytest.raises(torch.OutOfMemoryError):
        list(in_passes(lambda chunk: holding(0, len)(None, chunk), [1, 2, 3], 2))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU on this machine")
def test_full_passes_on_cuda_agree_with_the_cpu(feature_folder):
    def scores(device):
        model = Tagger.load(feature_folder, device=device).model
        evidence = [
            Evidence(f"{x} {n}", world.vectors(x, 1 + n % 7)) for x in world.NEW for n in range(70)
        ]
        table = model.table(model.past_heads() + model.adapt(evidence))
        sparse = [world.sparse(world.vector(x, seed=n), 6) for x in world.NEW for n in range(1100)]
        passes = model.decide([*sparse, *world.vectors("comet", 3)], table)
        return torch.cat([torch.from_numpy(decisions.scores) for _, decisions in passes])

    torch.testing.assert_close(scores("cuda"), scores("cpu"), atol=1e-4, rtol=0)


@pytest.fixture(params=["real", "pretended"])
def gpu(request, monkeypatch):
    """A context to use the GPU in."""
    if request.param == "pretended":
        monkeypatch.setattr("sin.models.loading.pick_device", torch.device)
        return PretendGpu()
    if not torch.cuda.is_available():
        pytest.skip("no GPU on this machine")
    return nullcontext()


def test_the_pretended_gpu_refuses_what_a_real_one_does():
    with PretendGpu():
        there = torch.ones(2, device="cuda") * 2
        assert (there.cpu() + torch.ones(2)).numpy().tolist() == [3, 3]
        for wrong in (
            there.numpy,
            lambda: there + torch.ones(2),
            lambda: torch.ones(3)[there.long()],
        ):
            with pytest.raises((TypeError, RuntimeError), match=r"GPU|two devices"):
                wrong()


@pytest.mark.parametrize("name", ["builtin", "builtin-fast"])
def test_the_built_in_learner_gives_the_cpus_scores_on_a_gpu(name, gpu, float32):
    stream = [form.format(x) for form in world.FORMS[:6] for x in world.PAST[:9]]
    items = [*stream[:5], "Show me a violin", "", " ".join(f"{x}." for x in stream[:30])]

    def scores(device):
        tagger = Tagger(calibrate(load_model(name, device), stream))
        assert tagger.model.device.type == device
        tagger.teach("violin", world.texts("violin", 5), [stream[0], items[-1]])
        for label in ("yacht", "comet"):
            tagger.teach(label, world.texts(label, 3), stream[1:3], group="things")
        assert len(tagger.review("violin", stream, count=2)) == 2
        assert tagger.explain("violin", "Show me a violin")
        return [x for result in tagger.tag(items, scores=True) for x in result.scores.values()]

    expected = scores("cpu")
    with gpu:
        assert scores("cuda") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("kind", ["feature_folder", "mgimn_folder"])
def test_the_trained_kinds_give_the_cpus_scores_on_a_gpu(kind, exclusive, gpu, request):
    folder = request.getfixturevalue(kind)
    examples = world.vectors if kind == "feature_folder" else world.texts

    def scores(device):
        tagger = Tagger.load(folder, device=device, exclusive=exclusive)
        assert tagger.model.device.type == device
        for label in world.NEW[:3]:
            tagger.teach(label, examples(label, 5), examples("yacht", 2))
        items = [examples(label, 7)[-1] for label in world.NEW]
        return [x for result in tagger.tag(items, scores=True) for x in result.scores.values()]

    expected = scores("cpu")
    with gpu:
        assert scores("cuda") == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["texts", "vectors"])
def test_a_tuning_that_is_trained_on_a_gpu_gives_its_scores_on_a_cpu(kind, gpu, float32, tmp_path):
    examples = world.texts if kind == "texts" else world.vectors
    stream = [x for subject in world.PAST[:10] for x in examples(subject, 5)]
    made = load_model("builtin", "cpu") if kind == "texts" else calibrate_vectors(stream)
    made.save(tmp_path / "untuned")
    labels = [Evidence(x, examples(x, 3)) for x in world.NEW]

    def scores(model):
        return model.decisions(stream[:9], model.table(model.adapt(labels))).scores

    with gpu:
        untuned = load_model(tmp_path / "untuned", "cuda")
        tuned = with_tuning(untuned, train_on(untuned, labels, stream[:9], untracked))
        tuned.save(tmp_path / "tuned")
        on_gpu = scores(tuned)
        assert on_gpu != pytest.approx(scores(untuned), rel=1e-3)
    assert scores(load_model(tmp_path / "tuned", "cpu")) == pytest.approx(on_gpu, abs=1e-4)


@pytest.mark.slow
def test_the_built_in_learner_trains_on_a_gpu(gpu):
    data = {"one": world.text_data(world.PAST[:12]), "two": world.text_data(world.PAST[12:])}
    sizes = {"streams": 3, "tasks": 1, "waves": (1,), "exercises": 1, "background": 60}
    sizes |= {"joint_streams": 3, "jobs": 3, "joint_steps": 4}
    recipe = BuiltinRecipe(prior_steps=4, answer_steps=2, cutoff_steps=3, near=40, **sizes)
    with gpu:
        model = train_builtin(data, load_encoder(BERT_TINY, torch.device("cuda")), recipe)
        assert model.embed(["Show me a violin"]).device.type == "cuda"
    assert all(weights.isfinite().all() for weights in model.tensors.values())


@pytest.mark.parametrize("threads", [1, 2])
def test_overlapping_batches_come_in_order_and_before_a_bad_one(threads, monkeypatch):
    def batches():
        yield from range(7)
        raise SinError("row 8 is bad")

    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    results = []
    with pytest.raises(SinError, match="row 8"):
        results.extend(overlapping(str, batches()))
    assert results == list("0123456")

import os

import pytest
import torch

from sin import Tagger
from sin.device import fit_threads, in_passes
from sin.labels import Evidence
from sin.models.multilabel.head_table import HeadTable
from sin.models.multilabel.model import SinModel
from tests import world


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
    monkeypatch.setattr(SinModel, "_adapt_new", holding(1, SinModel._adapt_new))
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

"""`replay`, on a small synthetic benchmark that stands in for Delicious."""

import numpy as np
import pytest

from sin.data.dataset import Dataset, LabelSplit
from sin.datasets.catalogue import BENCHMARKS, Benchmark
from sin.evaluation import task_set
from sin.models.loading import load_model
from tests import world


def noisy_benchmark():
    """Faint subjects, so that other evidence gives other figures."""
    rng = np.random.default_rng(0)
    subjects = rng.choice(world.PAST[:4] + world.NEW, 1000).tolist()
    rows = (((world.vector(x) + rng.normal(0, 0.6, world.WIDTH)).tolist(), [x]) for x in subjects)
    return Benchmark.of(Dataset.from_rows(rows, world.WIDTH))


@pytest.fixture
def site(site, tmp_path, monkeypatch, feature_folder):
    subjects = np.random.default_rng(0).choice(world.PAST[:4] + world.NEW, 500).tolist()
    rows = ((world.vector(subject, seed=n), [subject]) for n, subject in enumerate(subjects))
    data = Dataset.from_rows(rows, world.WIDTH)
    benchmark = Benchmark(data.with_items(range(300)), data.with_items(range(300, 500)))
    monkeypatch.setitem(BENCHMARKS, "toy", lambda store: benchmark)

    model = load_model(feature_folder)
    split = LabelSplit(
        data="toy", seed=0, past=world.PAST[:4], validation=world.NEW[:2], new=world.NEW[2:]
    )
    model.config = model.config.model_copy(update={"split": split})
    model.save(tmp_path / "toy")
    site.environment["SIN_MODEL"] = str(tmp_path / "toy")
    return site


def test_replay_scores_what_it_reads_back_and_can_be_run_again(site):
    site.worker()
    (first,) = site.cli("replay", "toy", "--json").rows
    assert (first["labels"], first["items"], first["answered"]) == (2, 200, 200)
    assert first["sin"]["micro_f1"] > 0.9
    assert first["centroid"]["micro_f1"] > 0.9
    tagged = sum(
        tag["label"] in world.NEW[2:]
        for prediction in site.read("predictions")
        if "example" not in prediction["id"] and "probe" not in prediction["id"]
        for tag in prediction["tags"]
    )
    assert first["sin"]["tags_per_item"] == pytest.approx(tagged / 200)

    assert "200 of 200 test items answered" in site.cli("replay", "toy", "--seed", 1).out
    (again,) = site.cli("replay", "toy", "--json", "--rate", 400).rows
    assert again["sin"] == first["sin"]
    assert again["items_per_second"] < 405

    assert site.cli("replay", "toy", SIN_SHOTS=6).refused("SIN_SHOTS")
    site.send("annotations", *world.examples("pepper", 1))
    assert site.cli("replay", "toy").refused("other examples", "SIN_PREFIX")


def test_each_protocol_gives_the_figures_of_evaluate_whatever_was_replayed_before(
    site, monkeypatch
):
    monkeypatch.setitem(BENCHMARKS, "toy", lambda store: noisy_benchmark())
    monkeypatch.setattr(task_set, "_TUNING_LESSONS", 10)  # for replay and evaluate alike
    site.worker()
    seen = set()
    for protocol, seed in (("taught", 0), ("reviewed", 0), ("reviewed", 1), ("taught", 1)):
        options = "toy", "--protocol", protocol, "--seed", seed, "--json"
        (online,) = site.cli("replay", *options).rows
        (offline,) = site.cli("evaluate", *options, "--model", site.environment["SIN_MODEL"]).rows
        methods = offline["tables"][0]["methods"]
        for name in ("sin", "centroid"):
            assert online[name] == {
                figure: methods[name][figure]["mean"] for figure in online[name]
            }
        assert bool(online["rate_only"]) == (protocol == "reviewed")
        seen.add(str(online["sin"]))
    assert len(seen) == 4
    assert "rate-only baseline" in site.cli("replay", "toy", "--protocol", "reviewed").out


def test_replay_says_what_is_missing_or_does_not_fit(site):
    assert site.cli("replay", "toy", "--protocol", "episodes").refused("taught or reviewed")
    assert site.cli("replay", "toy", "--timeout", 0).refused("no worker", "faust -A streamer.app")
    assert site.cli("replay", "toy", "--model", "builtin").refused("does not fit", "metatrain toy")
    site.worker(model="builtin")
    assert site.cli("replay", "toy").refused("does not fit", "reads text")
    assert not site.records("annotations")

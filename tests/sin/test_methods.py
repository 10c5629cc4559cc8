"""What must hold of every method, ours or a baseline."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sin import SinError, Tagger
from sin.data.dataset import Dataset, LabelSplit
from sin.datasets.catalogue import Benchmark
from sin.evaluation.methods.items import EncodedDataset, read_word_vectors
from sin.evaluation.protocols import Pool, Setting, reviewed, taught
from sin.evaluation.request import GIVE_PROBABILITIES, MATCHERS, METHODS, PAPER
from sin.evaluation.run import encode_pool
from sin.evaluation.split_methods import SplitMethods
from sin.evaluation.task_set import TaskSet
from sin.models.loading import load_model
from sin.models.paper.training import Schedule
from sin.progress import untracked
from tests import world
from tests.released.stored import RELEASES

SPLIT = LabelSplit(data="toy", seed=0, past=world.PAST, validation=world.NEW, new=world.NEW)
EPISODES = Setting("episodes", 5, 4)
ON_VECTORS = [name for name in METHODS if name not in MATCHERS]  # matchers need text


@pytest.fixture(autouse=True)
def _hasty(hasty):
    """The baselines' extractors need not be good here."""


def methods_of(model, pool):
    items = EncodedDataset.encode(pool.data, model.encoder, model.text_encoder, untracked)
    return SplitMethods(pool, items, SPLIT, lambda: model, untracked, world.QUICK, Schedule(1, 40))


def tuned_method(split_methods, name):
    tuning = TaskSet.draw(split_methods.pool.without_queries(), SPLIT.validation, EPISODES, 0, 4)
    return split_methods.method(name, tuning)


@pytest.fixture(scope="module")
def pool():
    return Pool.of("toy", world.benchmark())


@pytest.fixture(scope="module")
def split_methods(feature_model, pool):
    return methods_of(feature_model, pool)


@pytest.fixture(scope="module")
def task_set(pool):
    return TaskSet.draw(pool, world.NEW, EPISODES, 0, 6)


@pytest.mark.parametrize("name", ON_VECTORS)
def test_a_score_depends_on_no_other_query_or_task(split_methods, task_set, name):
    method, task = tuned_method(split_methods, name), task_set.tasks[2]
    among, (alone,) = method(task_set.tasks)[2], method([replace(task, queries=task.queries[:1])])
    assert among.values.shape == among.decisions.shape == (len(task.queries), 4)
    np.testing.assert_allclose(alone.values, among.values[:1], atol=1e-4)
    if name in GIVE_PROBABILITIES:
        assert ((among.values >= 0) & (among.values <= 1)).all()


@pytest.mark.parametrize("name", ON_VECTORS)
@pytest.mark.parametrize("protocol", [taught, reviewed])
def test_it_scores_a_stream_of_any_number_of_labels(split_methods, pool, name, protocol):
    task = protocol(pool, world.NEW + world.PAST[:3], 5, seed=0)
    (result,) = tuned_method(split_methods, name)([task])
    assert result.decisions.shape == (len(pool.queries), 7)
    assert np.isfinite(result.values).all()


def test_no_method_learns_from_test_items_or_their_labels(
    feature_model, split_methods, pool, task_set
):
    task = task_set.tasks[0]
    task = replace(task, queries=task.queries[:1])
    truth, contents = pool.data.truth.copy(), list(pool.data.contents)
    truth[pool.queries] ^= True
    for row in set(pool.queries) - set(task.queries):
        contents[row] = world.vector("apple")
    data = replace(pool.data, truth=truth, contents=contents)
    other = methods_of(feature_model, replace(pool, data=data))
    for name in ("sin-paper", "am3", "name-only", "centroid", "logistic"):
        (mine,), (theirs,) = (tuned_method(each, name)([task]) for each in (split_methods, other))
        np.testing.assert_allclose(mine.values, theirs.values, atol=1e-5)
        assert (mine.decisions == theirs.decisions).all()


@pytest.mark.parametrize("name", ["sin", "centroid", "logistic"])
def test_clear_labels_are_learnt_from_their_shots(split_methods, task_set, name):
    assert task_set.measure(tuned_method(split_methods, name)(task_set.tasks))["auc"] > 0.95


def test_each_ablation_changes_the_method(split_methods, task_set):
    results = {
        tuned_method(split_methods, name)(task_set.tasks[:1])[0].values.tobytes() for name in PAPER
    }
    assert len(results) == len(PAPER) == 7


def test_the_labels_that_play_new_ones_are_masked_out_of_the_past(split_methods, pool):
    episode = split_methods._trainer._backbone.episode(taught(pool, ["river", "comet"], 2, seed=0))
    assert [world.PAST[row] for row in (episode.visible == 0).nonzero()] == ["river"]
    assert episode.truth.sum(0).tolist() == [2, 2]


@pytest.mark.parametrize("kind", ["features", "format 3", "builtin"])
def test_sin_scores_as_the_tagger_does(request, kind, tmp_path):
    if kind == "format 3":
        first = next(release for release in RELEASES if str(release) == "d556c25")
        model = load_model(first.model("text", tmp_path), "cpu")
    else:
        model = request.getfixturevalue("text_model" if kind == "builtin" else "feature_model")
    label, shots, others = "sourdough", world.SOURDOUGH, ["", "<p>Old sourdough</p>"]
    others += world.UNRELATED
    if kind == "features":
        label, shots = "comet", world.vectors("comet", 5)
        others = [[0.0] * world.WIDTH, *map(world.vector, world.NEW)]
    rows = [(content, [label]) for content in shots] + [(content, []) for content in others]
    data = Dataset.from_rows(rows, model.config.features)
    pool = Pool.of("toy", Benchmark(data, data))
    items = encode_pool(pool, model, None, "cpu", untracked)
    methods = SplitMethods(pool, items, SPLIT, lambda: model, given=model)
    task = taught(pool, [label], 5, seed=0)
    task = replace(task, lessons=[replace(task.lessons[0], negatives=[len(rows) - 1])])
    (result,) = methods.method("sin", TaskSet(pool, Setting("taught", 5), []))([task])

    tagger = Tagger(model, past_labels=False)
    tagger.teach(label, shots, others[-1:])
    tagged = tagger.tag(data.contents, scores=True)
    np.testing.assert_allclose(result.values[:, 0], [x.scores[label] for x in tagged], atol=1e-4)
    assert result.decisions[:, 0].tolist() == [bool(x.tags) for x in tagged]


def test_the_baselines_and_the_model_share_one_encoding_of_each_text(text_model, monkeypatch):
    data = world.text_data(world.NEW)
    pool = Pool.of("toy", Benchmark(data, data))
    items = encode_pool(pool, text_model, None, "cpu", untracked)
    encoded, encode = [], text_model.encoder.encode_parts
    monkeypatch.setattr(
        text_model.encoder, "encode_parts", lambda texts: encoded.extend(texts) or encode(texts)
    )
    methods = SplitMethods(pool, items, SPLIT, lambda: text_model, given=text_model)
    task_set = TaskSet.for_testing(pool, world.NEW, Setting("taught", 5), 0)
    assert task_set.measure(methods.method("sin", task_set)(task_set.tasks))["map"] > 0.9
    assert encoded  # the labels' names
    assert not set(encoded) & set(data.contents)


GLOVE = "food 1 2\n. . . 9 9\nsafety 3 4\nFood 7 7\nfood court 8 8\nwine 0 -6\n"


@pytest.mark.parametrize("header", ["", "6 2\n"], ids=["glove", "word2vec"])
def test_word_vectors(tmp_path, caplog, header):
    (tmp_path / "vectors").write_text(header + GLOVE)
    vectors = read_word_vectors(tmp_path / "vectors", ["Wine", "food-safety", "??"])
    assert torch.equal(vectors, torch.tensor([[0, -6], [2, 3], [1, -1.5]]))
    assert "no vector for 1 labels, such as '??'" in caplog.text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("food 1 2\nwine 1\n", "line 2: expected a word and 2 numbers"),
        ("food 1 2\nwine 1 nan\n", "line 2: expected"),
        ("wine\n", "line 1: expected"),
        ("beer 1 2\n", "none of the labels"),
        ("", "none of the labels"),
    ],
)
def test_a_bad_word_vector_file_is_refused(tmp_path, text, reason):
    (tmp_path / "vectors").write_text(text)
    with pytest.raises(SinError, match=reason):
        read_word_vectors(tmp_path / "vectors", ["wine"])

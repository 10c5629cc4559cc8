import gzip
from pathlib import Path

import numpy as np
import pooch
import pytest

from sin import SinError, Sparse
from sin.data.arff import read_mulan
from sin.data.benchmarks import Benchmark, load_benchmark
from sin.data.dataset import Dataset
from sin.data.jsonl import read_dataset, read_rows
from sin.data.sources import DataStore
from sin.data.splits import split_labels
from sin.evaluation.metrics import best_threshold, quality
from sin.evaluation.taught import draw_shots, scored_labels
from tests import world


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    def refuse(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(pooch, "retrieve", refuse)


def test_mulan_files_with_awkward_names(tmp_path):
    arff, xml = tmp_path / "d.arff", tmp_path / "d.xml"
    arff.write_text(
        "@relation d\n@attribute a {0,1}\n@attribute 'b c' numeric\n@attribute TAG_?? {0,1}\n"
        "@attribute TAG_m\\'usica {0,1}\n@data\n% note\n{1 2.5,3 1}\n{}\n{0 1,2 1,3 0}\n"
    )
    xml.write_text('<labels><label name="TAG_m\\\'usica"/><label name="TAG_??"/></labels>')
    data = read_mulan(arff, xml, prefix="TAG_")
    assert data.labels == ["m'usica", "??"]
    assert data.contents == [Sparse([1], [2.5]), Sparse([], []), Sparse([0], [1.0])]
    assert data.truth.tolist() == [[True, False], [False, False], [False, True]]
    assert data.width == 2


def test_delicious_has_its_published_size(tmp_path):
    try:
        data = load_benchmark("delicious", DataStore(None, tmp_path))
    except SinError:
        pytest.skip("the Delicious files are not on this machine")
    assert (data.train.truth.shape, data.test.truth.shape) == ((12_920, 983), (3_185, 983))
    assert data.train.width == 500


def test_a_missing_or_altered_data_file_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = DataStore(Path("mine"), tmp_path / "home")
    with pytest.raises(SinError, match=r"fetch https://.*delicious\.xml and put it in mine/delic"):
        store.find("delicious/delicious.xml")
    Path("mine/delicious").mkdir(parents=True)
    Path("mine/delicious/delicious.xml").write_text("changed")
    with pytest.raises(SinError, match="wrong SHA-256"):
        store.find("delicious/delicious.xml")


CLEAN = '{"text": "é\u2028", "labels": ["A"]}\n{"text": "b", "labels": ["a ", "NA"]}\n'.encode()


@pytest.mark.parametrize(
    "saved",
    [CLEAN, b"\xef\xbb\xbf" + CLEAN, CLEAN.replace(b"\n", b"\r\n\r\n"), gzip.compress(CLEAN)],
    ids=["clean", "bom", "crlf", "gzip"],
)
def test_json_lines_as_people_save_them(tmp_path, saved):
    (tmp_path / "rows").write_bytes(saved)
    data = read_dataset(tmp_path / "rows")
    assert (data.contents, data.labels, data.width) == (["é\u2028", "b"], ["A", "NA"], None)
    assert data.truth.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (b"{oops", "line 3: not JSON"),
        (b"[1]", "line 3: not a JSON object"),
        (b'{"text": "\xe9"}', "line 3: not UTF-8"),
        (b'{"features": [1]}', "line 3: expected 2 features, got 1"),
        (b'{"features": [1, NaN]}', "line 3: features"),
        (b'{"text": "a"}', "line 3: the file mixes"),
        (b"{}", "line 3: needs either"),
    ],
)
def test_a_bad_row_is_named(tmp_path, second, reason):
    (tmp_path / "rows").write_bytes(b'{"features": [1, 2]}\n\n' + second)
    with pytest.raises(SinError, match=reason):
        read_dataset(tmp_path / "rows")


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "cut").write_bytes(gzip.compress(CLEAN)[:-12])
    for name in ("cut", "absent", "."):
        with pytest.raises(SinError, match="cannot read"):
            list(read_rows(tmp_path / name))


def test_labels_split_60_20_20_by_seed():
    labels = [str(i) for i in range(100)]
    split = split_labels("d", labels, 0)
    assert [len(split.past), len(split.validation), len(split.new)] == [60, 20, 20]
    assert sorted(split.past + split.validation + split.new) == sorted(labels)
    assert split == split_labels("d", labels, 0) != split_labels("d", labels, 1)


def test_shots_are_readable_positives_whatever_else_is_drawn():
    data = Dataset.from_rows([([0.0] * world.WIDTH, ["apple"])] * 500 + [*world.training_rows(300)])
    shots = draw_shots(data, ["river", "apple"], 5, seed=0)["apple"]
    assert len(set(shots)) == 5
    assert min(shots) >= 500
    assert data.with_labels(["apple"]).truth[shots].all()
    assert shots == draw_shots(data, ["apple"], 5, seed=0)["apple"]
    assert shots != draw_shots(data, ["apple"], 5, seed=1)["apple"]


def test_scored_labels_need_twenty_uses_the_shots_and_a_test_positive():
    def part(counts):
        return Dataset(["x"] * 30, list("abcd"), np.arange(30)[:, None] < np.array(counts))

    data = Benchmark(part([19, 18, 4, 25]), part([1, 1, 20, 0]))
    assert scored_labels(data, list("abcd"), 5) == ["a"]


def test_metrics_on_a_case_worked_by_hand():
    truth = np.array([[1, 0], [1, 0], [1, 1]], dtype=bool)
    result = quality(np.array([[1, 1], [0, 0], [0, 1]], dtype=bool), truth)
    assert (result.precision, result.recall, result.tags_per_item) == pytest.approx((2 / 3, 0.5, 1))
    assert (result.micro_f1, result.macro_f1) == pytest.approx((4 / 7, (1 / 2 + 2 / 3) / 2))
    assert best_threshold(np.array([[0.9, 0.1], [0.8, 0.5], [0.7, 0.4]]), truth) == 0.4

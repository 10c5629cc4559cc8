import gzip
from pathlib import Path

import pooch
import pytest

from sin import SinError, Sparse
from sin.data.arff import read_mulan
from sin.data.dataset import Dataset, split_labels
from sin.data.files import read_json_lines
from sin.data.labelled import read_dataset
from sin.datasets.catalogue import Benchmark, load_benchmark
from sin.datasets.downloads import DataStore
from streamer.settings import Settings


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
        data = load_benchmark("delicious", Settings(home=tmp_path).data_store)
    except SinError:
        pytest.skip("the Delicious files are not on this machine")
    assert (data.train.truth.shape, data.test.truth.shape) == ((12_920, 983), (3_185, 983))
    assert data.train.width == 500


def test_mirflickr_is_photos_tags_against_concepts(tmp_path):
    try:
        data = load_benchmark("mirflickr", Settings(home=tmp_path).data_store)
    except SinError:
        pytest.skip("the MIR-Flickr files are not on this machine")
    assert (data.train.truth.shape, data.test.truth.shape) == ((16_012, 24), (4_003, 24))
    part = data.train if "chocolate, cake" in data.train.contents else data.test
    assert part.with_labels(["food"]).truth[part.contents.index("chocolate, cake")].all()


def test_a_file_is_always_cut_into_the_same_training_and_test_items():
    whole = Dataset.from_rows((str(i), [str(i % 7)]) for i in range(100))
    first, again = Benchmark.of(whole), Benchmark.of(whole)
    assert (len(first.test.contents), first.test.contents) == (35, again.test.contents)
    assert sorted(first.train.contents + first.test.contents) == sorted(whole.contents)
    assert first.test.truth.argmax(1).tolist() == [int(text) % 7 for text in first.test.contents]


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
            list(read_json_lines(tmp_path / name))


def test_labels_split_60_20_20_by_seed():
    labels = [str(i) for i in range(100)]
    data = Dataset.from_rows([("text", labels)])
    split = split_labels("d", data, 0)
    assert [len(split.past), len(split.validation), len(split.new)] == [60, 20, 20]
    assert sorted(split.past + split.validation + split.new) == sorted(labels)
    assert split == split_labels("d", data, 0) != split_labels("d", data, 1)

"""The cost and the limits of scoring a labelled file."""

import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pytest

from sin.evaluation.gold import score
from streamer.actions.labels.gold import of_upload
from streamer.errors import UserError


def test_labels_without_a_head_take_no_room_for_other_labels_items():
    names = [f"label {n}" for n in range(10_000)]
    tags = np.arange(len(names))[:, None] < 2
    served = {name: name == "label 1" for name in names}
    tracemalloc.start()
    found = score(served, names, [{name} for name in names], tags * 0.9, tags)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(names) ** 2 / 2  # bytes: less than one array of (items, labels)
    assert (found.overall.precision, found.overall.recall) == (0.5, 1)
    assert [(x.row, x.labels) for x in found.labels[1].false_tags] == [(1, "label 0")]
    last = found.labels[-1]
    assert (last.served, last.positives, [x.row for x in last.missed]) == (False, 1, [10_000])


def workbook(part):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", part)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.csv", lambda: b"text,labels\n" + b"a,b\n" * 20_001, "20,000 rows"),
        (
            "a.csv",
            lambda: b"text,labels\n" + b"".join(b"a,b%d\n" % n for n in range(10_001)),
            "10,000 labels",
        ),
        ("a.csv.gz", lambda: gzip.compress(b"a" * 50_000_001, 1), "50,000,000 bytes"),
        ("a.xlsx", lambda: workbook(b"a" * 50_000_001), "50,000,000 bytes"),
    ],
)
def test_an_upload_over_a_limit_is_refused_before_any_work(name, make, words):
    with pytest.raises(UserError, match=f"^{name} has over {words}"):
        of_upload(None, name, make())

"""Label cells and texts, as other tools write them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sin.data.cells import label_names
from sin.data.markup import visible_text
from sin.errors import SinError


@pytest.mark.parametrize(
    "cell",
    [
        "bill, log in",
        "bill|log in",
        "[bill, log in]",
        "['bill' 'log in']",
        "('bill', 'log in')",
        '{bill,"log in",NULL}',
        'c("bill", "log in")',
        "array(['bill', 'log in'], dtype=object)",
        "[np.str_('bill'), np.str_('log in')]",
        "(np.str_('bill'), np.str_('log in'))",
        {"bill": 1.0, "late": 0.0, "log in": True},
        '{"choices": ["bill", "log in"]}',
        "[{'id': 1, 'name': 'bill'}, {'id': 2, 'name': 'log in'}]",
        [{"name": "bill"}, float("nan"), "log in"],
    ],
)
def test_a_list_gives_its_names(cell):
    assert label_names(cell) == ["bill", "log in"]


@pytest.mark.parametrize("cell", ["[Bug] crash", "(none)", "home (garden, patio)", "C++", "a#b"])
def test_a_name_with_marks_stays_whole(cell):
    assert label_names(cell) == [cell]


@pytest.mark.parametrize(
    "cell", ["[bill, log in", "['bill', 'log", "['a' 'b' ... 'z']", "[[a], [b]]", "[0, 1, 0]"]
)
def test_what_is_no_whole_list_of_names_is_refused(cell):
    with pytest.raises(SinError, match=r"list of names|vector of 0 and 1"):
        label_names(cell)


@given(st.lists(st.text("aé ,;|'\"\\[]", max_size=6).map("a{}z".format), max_size=4))
def test_any_names_survive_json_python_and_numpy(names):
    for cell in (json.dumps(names), repr(names), str(np.array(names))):
        assert label_names(cell) == names


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("<html><head><style>p{}</style></head><p>My&nbsp;bill</p><p>is <b>high</b>", None),
        ('<div style="display: none">Sale!</div><div>My bill<br>is high</div>', None),
        ("Why is my <div> not centred?", "Why is my <div> not centred?"),
        ("if a < b and c > d", "if a < b and c > d"),
    ],
)
def test_a_page_is_read_as_it_is_seen(text, seen):
    assert visible_text(text) == (seen or "My bill\nis high")

"""The reference's tables of settings, commands and routes are those that the code gives."""

import pytest

from docs.generate import PAGES, regenerated


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_the_tables_are_up_to_date(path):
    page = path.read_text("utf-8")
    assert "<!-- generated: " in page
    assert page == regenerated(page), "run `make docs`"

"""The manual's links resolve, and its reference leaves nothing out."""

import re

import pytest

from streamer.settings import Settings
from tests.command import ROOT
from tests.docs.pages import FENCED, PAGES, read


def prose(page):
    return FENCED.sub("", read(page))


def links(page):
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if not re.match(r"[a-z]+:", target):
            name, _, anchor = target.partition("#")
            yield ((ROOT / page).parent / name if name else ROOT / page).resolve(), anchor


def anchors(page):
    """Return the anchors that GitHub makes of the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_index_links_to_every_page():
    pages = {path.resolve() for path in ROOT.glob("docs/**/*.md") if path.name != "README.md"}
    assert not pages - {file for file, _ in links("docs/README.md")}


def test_every_setting_is_listed():
    page = read("docs/reference/settings.md")
    names = Settings.model_fields.keys() - {"standin"}  # only the demo sets it
    written = (name.upper() for name in names)
    listed = (x.removeprefix("TOPIC_") if x.startswith("TOPIC_") else f"SIN_{x}" for x in written)
    assert not [name for name in listed if f"`{name}`" not in page]

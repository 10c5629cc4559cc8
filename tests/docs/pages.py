"""The manual's pages and their code blocks.

A block that directly follows another is its output, if it is `text` or `json`. A line `...` in an
output stands for any lines. A block under a line `<!-- from: FILE -->` is an excerpt of that file.
"""

import re
import shlex
import textwrap
from dataclasses import dataclass

import pytest

from tests.command import ROOT

PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "benchmarks/README.md", "docs/**/*.md")
    for path in ROOT.glob(pattern)
)
FENCED = re.compile(
    r"(?:^ *<!-- from: (?P<source>\S+) -->\s*\n)?"
    r"^ *(?P<fence>`{3,}|~{3,}) *(?P<language>\w*)[^\n]*\n(?P<text>.*?)^ *(?P=fence) *$",
    re.DOTALL | re.MULTILINE,
)
_DECIMAL = r"[-+]?\d+\.\d+"


@dataclass
class Block:
    language: str
    text: str
    line: int
    source: str | None
    output: str | None = None

    @property
    def is_program(self):
        return self.language in ("python", "python3", "py") and not self.source

    @property
    def arguments(self):
        """Return the arguments of `python cli.py`, if the block is one such command."""
        if self.language == "sh" and re.fullmatch(r"python cli\.py .*\n", self.text):
            return shlex.split(self.text, comments=True)[2:]
        return []


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page):
    text, found, end = read(page), [], 0
    for match in FENCED.finditer(text):
        line = text.count("\n", 0, match.start("text"))
        block = Block(match["language"], textwrap.dedent(match["text"]), line, match["source"])
        if found and block.language in ("text", "json") and not text[end : match.start()].strip():
            found[-1].output = block.text
        else:
            found.append(block)
        end = match.end()
    return found


def assert_shows(shown, printed):
    """Compare an output with the page, ignoring spacing.

    Scores need agree only to two decimals, since processors round differently.
    """
    lines = (
        r"(?:.*\n)*" if line == "..." else _line_pattern(line) + r"\n" for line in _lines(shown)
    )
    match = re.fullmatch("".join(lines), "".join(f"{line}\n" for line in _lines(printed)))
    assert match, f"The page shows:\n{shown}\nThis was printed:\n{printed}"
    expected = list(map(float, re.findall(_DECIMAL, shown)))
    assert list(map(float, match.groups())) == pytest.approx(expected, abs=0.0101), printed


def _lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def _line_pattern(line):
    return f"({_DECIMAL})".join(map(re.escape, re.split(_DECIMAL, line)))

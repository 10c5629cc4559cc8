"""The manual's examples run, and print what it shows."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import ROOT, cli
from tests.docs.pages import PAGES, assert_shows, blocks, read


def runs_on_kafka(page, block):
    """Recognise the README's script, which tests/with_broker/test_first_steps.py runs."""
    return page == "README.md" and "KafkaProducer" in block.text


def programs(page):
    return [x for x in blocks(page) if x.is_program and not runs_on_kafka(page, x)]


def offline_commands(page):
    return [x for x in blocks(page) if x.arguments[:1] == ["tag"] and x.output]


def excerpts(page):
    return [x for x in blocks(page) if x.source]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Enter a folder with the files that the examples name."""
    shutil.copytree(ROOT / "docs/tutorial", tmp_path / "docs/tutorial")
    rows = "".join(f"Order {number},Where is it?\n" for number in range(50))
    (tmp_path / "inbox.csv").write_text(f"subject,body\n{rows}")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", list(filter(programs, PAGES)))
def test_a_pages_python_runs_from_top_to_bottom(page, clone, capsys):
    names = {"__name__": "__main__"}
    for block in programs(page):
        exec(compile("\n" * block.line + block.text, ROOT / page, "exec"), names)
        printed = capsys.readouterr().out
        if block.output:
            assert_shows(block.output, printed)


@pytest.mark.parametrize("page", list(filter(offline_commands, PAGES)))
def test_offline_commands_print_what_the_page_shows(page, clone):
    for block in offline_commands(page):
        result = cli(*block.arguments)
        assert result.status == 0, result.err
        assert_shows(block.output, result.out)


def test_the_readmes_first_screen_works_in_an_empty_folder(tmp_path):
    block = blocks("README.md")[0]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "encoding": "utf-8-sig"}
    assert_shows(block.output, subprocess.check_output(["sh", "-ec", block.text], **options))


def test_the_faust_example_takes_only_the_listed_labels_from_a_backfill():
    program = """
from examples.faust_app import queue_for, updated_tags

def queue_after(tags, **fields):
    prediction = {"tags": [{"label": x, "score": score} for x, score in tags.items()], **fields}
    print(queue_for(updated_tags({"refund": 0.8}, prediction)))

queue_after({}, backfill={"labels": ["late"]})
queue_after({"late": 0.4}, backfill={"labels": ["late"]})
queue_after({"late": 0.9}, backfill={"labels": ["late"]})
queue_after({}, backfill={"labels": ["refund"]})
queue_after({"late": 0.4}, backfill={"id": "all labels"})
queue_after({})
"""
    # In another process, because importing the example attaches to a Faust app.
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert printed.split() == ["refund", "refund", "late", "inbox", "late", "inbox"]


@pytest.mark.parametrize("page", list(filter(excerpts, PAGES)))
def test_excerpts_are_in_their_files(page):
    def unindented(text):
        return "".join(f"\n{line.strip()}" for line in text.splitlines()) + "\n"

    for block in excerpts(page):
        assert unindented(block.text) in unindented(read(block.source)), f"{page}:{block.line}"


def test_no_python_block_is_overlooked():
    for page in PAGES:
        assert read(page).count("```py") == sum(x.language.startswith("py") for x in blocks(page))
    assert programs("docs/reference/python.md")
    assert offline_commands("docs/tutorial.md")


@pytest.mark.parametrize("printed", ["a 0.52\nb\n", "c 0.5\nb\n", "a 0.5\n", "a 0.5\nb\nc\n"])
def test_another_output_is_noticed(printed):
    assert_shows("a 0.5\n...\nb\n", "a  0.504\nc\nb\n")
    with pytest.raises(AssertionError):
        assert_shows("a 0.5\n...\nb\n", printed)

"""`tag` on what other tools export, and the files that `--out` writes."""

import json

import openpyxl
import pandas as pd
import pytest

from tests import world
from tests.command import cli

ITEMS = 'ref,text,note\n007,Show me a violin,=1+1\n8,"Good night, all",\n9,One more comet,née\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, text_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sin.models.loading.load_model", lambda *_, **__: text_model)
    (tmp_path / "items.csv").write_text(ITEMS)
    rows = [{"text": x, "label": name} for name in world.NEW[:2] for x in world.texts(name, 5)]
    world.write_jsonl(tmp_path / "examples.jsonl", rows)
    return tmp_path


def tag(*flags, items="items.csv", examples="examples.jsonl"):
    return cli("tag", items, "--examples", examples, *flags)


READERS = {
    "csv": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "tsv": lambda path: pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False),
    "xlsx": lambda path: pd.read_excel(path, dtype=str, keep_default_na=False),
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
}


@pytest.mark.parametrize("form", READERS)
def test_the_users_rows_come_back_with_their_tags(form):
    assert tag("--out", f"out.{form}").status == 0
    table = READERS[form](f"out.{form}")
    assert list(table.columns[:4]) == ["ref", "text", "note", "tags"]
    assert list(table.ref) == ["007", "8", "9"]
    assert [table.note[0], table.note[2]] == ["'=1+1" if form.endswith("sv") else "=1+1", "née"]
    assert [len(x) > 0 for x in table.tags] == [True, False, True]
    assert "violin" in str(table.tags[0])
    assert tag(items=f"out.{form}").rows == tag().rows


def test_a_workbook_holds_no_formula_and_refuses_too_many_rows(folder, monkeypatch):
    tag("--out", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["C2"].data_type == "s"
    before = (folder / "out.xlsx").read_bytes()
    monkeypatch.setattr("streamer.actions.files.results.XLSX_ROWS", 2)
    assert tag("--out", "out.xlsx").refused("holds 2 rows", ".parquet")
    assert (folder / "out.xlsx").read_bytes() == before
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize(("out", "cause"), [("items.csv", "overwrite"), ("out.xls", ".xlsx")])
def test_an_output_that_would_harm_or_mislead_is_refused(folder, out, cause):
    assert tag("--out", out).refused(cause)
    assert (folder / "items.csv").read_text() == ITEMS


def test_max_tags_keeps_the_best(folder):
    (folder / "both.txt").write_text("Show me a violin and a comet\n")
    (every,), (best,) = (tag(*x, items="both.txt").rows for x in ([], ["--max-tags", 1]))
    assert len(every["tags"]) == 2
    assert best["tags"] == every["tags"][:1]


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("jira.csv", "text,Labels,Labels\na b,x,y\nc d,x,\n", []),
        ("hot.csv", "text,x,y\na b,1,1\nc d,1,0\n", ["--label-column", "x", "--label-column", "y"]),
        (
            "nested.jsonl",
            '{"t": {"body": "a b", "tags": [{"n": "x"}, {"n": "y"}]}}\n'
            '{"t": {"body": "c d", "tags": [{"n": "x"}]}}\n',
            ["--text-column", "t.body", "--label-column", "t.tags.*.n"],
        ),
        (
            "prodigy.jsonl",
            "\n".join(
                json.dumps({"text": text, "label": label, "answer": answer})
                for text, label, answer in [
                    *(("a b", "x", "accept"), ("c d", "x", "accept"), ("a b", "y", "accept")),
                    *(("e f", "y", "reject"), ("g h", "y", "ignore")),
                ]
            ),
            [],
        ),
    ],
)
def test_it_says_which_labels_it_learnt(folder, caplog, name, content, flags):
    (folder / name).write_text(content)
    result = tag(*flags, examples=name)
    assert result.status == 0, result.err
    assert "x (2 examples), y (1 example" in caplog.text


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("text,label\na,billing.\nb,billing\n", "'billing.'"),
        ("text,label\na,bill#login\n", "--label-separator '#'"),
        ("id,text,label\n1,a,bill\n1,b,bill\n", "duplicates"),
        ("text,label\na,bill\nฉันต้องการเปลี่ยนรหัสผ่าน,bill\n", "builtin-multilingual"),
    ],
)
def test_what_looks_like_a_mistake_gets_a_warning(folder, caplog, content, named):
    (folder / "odd.csv").write_text(content)
    assert tag(examples="odd.csv").status == 0
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert any(named in line for line in warnings), warnings


def test_labels_are_discovered_in_a_file(folder):
    rows = [{"text": x} for name in [*world.NEW, "harbour"] for x in world.texts(name)]
    items = world.write_jsonl(folder / "stream.jsonl", rows)
    (found,) = cli("discover", items, "--examples", "examples.jsonl", "--json").rows
    assert {x["keywords"][0] for x in found[:3]} == {"glacier", "pepper", "harbour"}
    assert all(x["keywords"][0] in x["examples"][0]["text"] for x in found[:3])


def test_every_label_is_scored_against_a_file_and_its_mistakes_are_reported(folder):
    rows = [{"text": x, "label": name} for name in world.NEW[:3] for x in world.texts(name)[6:]]
    rows.append({"text": "A <b>violin</b>, please", "labels": []})
    gold = world.write_jsonl(folder / "gold.jsonl", rows)
    result = cli("evaluate", gold, "--examples", "examples.jsonl", "--json", "--report", "r.html")
    found = {x["label"]: x for x in result.rows[0]["labels"]}
    assert (found["comet"]["f1"], found["glacier"]["served"]) == (1, False)
    assert found["violin"]["precision"] == pytest.approx(6 / 7, abs=1e-3)
    assert "A &lt;b&gt;violin" in (folder / "r.html").read_text()

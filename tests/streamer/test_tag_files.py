"""`tag` on what other tools export, and the files that `--out` writes."""

import csv
import io
import json
import zipfile
from collections import Counter
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.worksheet.table import Table
from pyarrow import parquet

from sin import SinClassifier, SinError
from sin.data.files import write_whole
from streamer.actions.files.reading import read_examples, read_items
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
    assert tag("--out", f"again.{form}", items=f"out.{form}").status == 0
    assert READERS[form](f"again.{form}").astype(str).equals(table.astype(str))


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
    limits = [], ["--max-tags", 1]
    (every,), (best,) = (tag("--no-calibrate", *x, items="both.txt").rows for x in limits)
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
        ('text,label\na,"Home, Garden"\nb,"Home, Garden"\n', "--label-separator none"),
        ("text,label\n" + "".join(f"My bag {n} is lost,bag\n" for n in range(5)), "too alike"),
        ('text,label\nWhy?,Topic\n"{""ImportId"":""Q1""}",\na,bill\n', "survey's questions"),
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


def stream(folder, name="stream.csv"):
    texts = [x for subject in [*world.NEW, "harbour"] for x in world.texts(subject)]
    pd.DataFrame({"text": texts}).to_csv(folder / name, index=False)
    return texts


def said(*files):
    """What the files teach, as (text, labels, not_labels, complete)."""
    rows = (row.annotation for row in read_examples([*map(str, files)]).rows)
    return [(x.item.text, x.labels, x.not_labels, x.complete) for x in rows]


def test_it_calibrates_on_all_texts_and_encodes_each_once(folder, text_model, monkeypatch):
    texts, encoded = stream(folder), Counter()
    (folder / "more.csv").write_text("text,labels\nNobody has sorted this,\nA violin bow,violin\n")
    encode = text_model.encoder.encode_parts
    monkeypatch.setattr(
        text_model.encoder, "encode_parts", lambda x: encoded.update(x) or encode(x)
    )
    rows = tag("--examples", "more.csv", items="stream.csv").rows
    assert {encoded[x] for x in (*texts, "Nobody has sorted this", "A violin bow")} == {1}
    assert rows[0]["model"] != text_model.fingerprint
    piped = (folder / "stream.csv").read_bytes()
    both = "--examples", "examples.jsonl", "--examples", "more.csv"
    assert cli("tag", "-", *both, stdin=piped).rows == rows
    assert tag("--no-calibrate").rows[0]["model"] == text_model.fingerprint


def test_a_few_rows_are_calibrated_on_and_come_out_before_a_bad_one(folder, text_model):
    (folder / "bad.csv").write_text("id,text\n1,Show me a violin\n2,too,wide\n")
    result = tag(items="bad.csv")
    assert result.refused("line 3")
    assert [(x["id"], x["model"] != text_model.fingerprint) for x in result.rows] == [("1", True)]


def test_the_marks_are_spread_over_labels_and_spare_the_examples(folder, caplog):
    stream(folder)
    (folder / "labels.csv").write_text("label\nmortgage interest\n")
    assert tag("--out", "out.csv", "--labels", "labels.csv", items="stream.csv").status == 0
    table = READERS["csv"]("out.csv")
    marked = table[table.check != ""]
    assert len(marked) == len(table) // 4
    assert set(marked.check) == {"comet?", "violin?", "mortgage interest?"}
    assert not set(marked.text) & {*world.texts("comet", 5), *world.texts("violin", 5)}
    assert f"violin {table.tags.str.contains('violin').sum()}" in caplog.text
    assert "no row got 'mortgage interest'" in caplog.text


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("form", WRITERS)
def test_a_corrected_file_teaches_only_what_a_person_said(folder, form):
    texts = ["My violin is lost", "@you Good night", "What a comet", "A comet again", "Hello"]
    pd.DataFrame({"text": texts, "tags": "mine"}).to_csv("own.csv", index=False)
    tag("--out", out := f"out.{form}", items="own.csv")
    assert tag(examples=out).refused("holds no examples")
    table = READERS[form](out)
    table["predicted_tags"] = [table.predicted_tags[row] for row in (4, 2, 2, 3, 4)]
    table.at[2, "check"] = "x"
    WRITERS[form](table[::-1], out)
    assert said(out) == [
        (texts[2], ["comet"], [], True),
        (texts[1], ["comet"], [], False),
        (texts[0], [], ["violin"], False),
    ]


def test_no_deleted_tag_returns(folder):
    stream(folder)
    tag("--out", "out.csv", items="stream.csv")
    table = READERS["csv"]("out.csv")
    deleted = table.index[table.tags == "violin"][::3]
    table.loc[deleted, "tags"] = ""
    table.to_csv("out.csv", index=False)
    rows = tag("--examples", "out.csv", items="stream.csv").rows
    assert [rows[x]["tags"] for x in deleted] == [[]] * 4


def test_labels_that_a_spreadsheet_would_alter_survive(folder):
    rows = [(x, y) for y, z in [("@bill", "violin"), ("007", "comet")] for x in world.texts(z, 5)]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("odd.csv", index=False)
    (folder / "two.txt").write_text("Show me a violin\nOne more comet\n")
    tag("--out", "out.csv", items="two.txt", examples="odd.csv")
    table = READERS["csv"]("out.csv").assign(check="x")
    assert list(table.tags) == ["'@bill", '["007"]']
    table.to_csv("out.csv", index=False)
    assert [row[1] for row in said("out.csv")] == [["@bill"], ["007"]]
    table.assign(check="unsure").to_csv("out.csv", index=False)
    assert tag(examples="out.csv").refused("line 2", "check holds 'unsure'")


def test_a_later_file_overrules_by_text_and_no_id_loses_an_example(folder):
    (folder / "a.csv").write_text("id,text,labels\n1,a,X\n1,b,x\n2,c,x|y\n3,d,1\n4,e,x\n")
    (folder / "b.csv").write_text("id,text,labels,not_labels\n9,a,y,\n2,c,,y\n4,f,1.0,\n")
    assert [row[:3] for row in said("a.csv", "b.csv")] == [
        *(("b", ["x"], []), ("c", ["x"], []), ("d", ["1"], []), ("e", ["x"], [])),
        *(("a", ["y"], []), ("c", [], ["y"]), ("f", ["1"], [])),
    ]
    rows = [row.annotation for row in read_examples(["a.csv", "b.csv"]).rows]
    assert len({x.item_id for x in rows}) == len({x.item.text for x in rows})


def test_ids_that_are_made_up_for_the_stream_do_not_clash(folder):
    (folder / "a.txt").write_text("one\none\n")
    (folder / "b.txt").write_text("two\n")
    assert len({item.id for name in ("a.txt", "b.txt") for item in read_items(name)}) == 3


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ("text,body\n,a\n,b\n", [], "every text is empty"),
        ("a,b\nc,d\n", ["--text-column", "a", "--text-column", "z"], "no column 'z'"),
    ],
)
def test_a_text_that_is_not_there_is_refused(folder, content, flags, cause):
    (folder / "odd.csv").write_text(content)
    assert tag(*flags, items="odd.csv").refused(cause)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_table_comes_back_byte_for_byte_beside_the_new_columns(folder, encoding):
    rows = ["Nr;Betrag;text", '"1"; -1.234,56 €;"Grüße\r\nund ""mehr"""', "2;-$4.00;Good night"]
    added = [";tags;scores;check;sin_guess", ";;;;[]", ";;;;[]"]
    (folder / "de.csv").write_bytes(("Export\r\n\r\n" + "\r\n".join(rows)).encode(encoding))
    flags = ["--encoding", encoding] if encoding == "cp1252" else []
    assert tag("--out", "out.csv", *flags, items="de.csv").status == 0
    written = (folder / "out.csv").read_bytes().decode(encoding)
    unmarked = written.replace("comet?", "").replace("violin?", "")
    expected = "Export\r\n\r\n" + "\r\n".join(map(str.__add__, rows, added))
    assert unmarked == expected
    assert (folder / "out.csv").read_bytes()[:3] == (folder / "de.csv").read_bytes()[:3]


def test_one_column_of_loose_text_is_quoted_and_guarded(folder):
    (folder / "one.csv").write_text('text\nOne, two\n"Five" is\n=A1\n"-1+1"\n')
    tag("--out", "out.csv", items="one.csv")
    rows = csv.reader(io.StringIO((folder / "out.csv").read_text()))
    assert [row[0] for row in rows] == ["text", "One, two", '"Five" is', "'=A1", "'-1+1"]


@pytest.mark.parametrize("sorted_by", ["table", "filter"])
def test_a_workbook_keeps_its_links_formats_formulas_and_sheets(folder, sorted_by):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["text", "share", "sum"], ["Show me a violin", 0.125, "=1+1"]):
        sheet.append(row)
    sheet["A2"].hyperlink = "https://example.com/1"
    sheet["B2"].number_format = sheet["K2"].number_format = "0.0%"
    if sorted_by == "table":
        sheet.add_table(Table(displayName="Tickets", ref="A1:C2"))
    else:
        sheet.auto_filter.ref = "A1:C2"
    book.create_sheet("Notes")["A1"] = "Keep me"
    book.save("in.xlsx")
    assert tag("--out", "out.xlsx", items="in.xlsx").status == 0
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [x.value for x in sheet[2][:4]] == ["Show me a violin", 0.125, "=1+1", "violin"]
    assert (sheet["A2"].hyperlink.target[-2:], sheet["B2"].number_format) == ("/1", "0.0%")
    if sorted_by == "table":
        assert sheet.tables["Tickets"].column_names == [x.value for x in sheet[1][:7]]
    assert (sheet.tables["Tickets"] if sorted_by == "table" else sheet.auto_filter).ref == "A1:G2"
    with zipfile.ZipFile("in.xlsx") as before, zipfile.ZipFile("out.xlsx") as after:
        changed = {x for x in before.namelist() if before.read(x) != after.read(x)}
    assert changed <= {"xl/worksheets/sheet1.xml", "xl/tables/table1.xml"}


def test_parquet_keeps_its_types(folder):
    columns = {
        "text": pa.array(["Show me a violin"], pa.large_string()),
        "at": pa.array([1_700_000_000_000_000_001], pa.timestamp("ns", "UTC")),
        "price": pa.array([Decimal("1.50")], pa.decimal128(12, 4)),
        "counts": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    parquet.write_table(pa.table(columns), "in.parquet")
    tag("--out", "out.parquet", items="in.parquet")
    table = parquet.read_table("out.parquet")
    assert table.select([*columns]).equals(parquet.read_table("in.parquet"))
    assert table["tags"].to_pylist() == [["violin"]]


def test_a_long_text_with_line_ends_reaches_a_workbook_whole(folder):
    note = "Twenty letters here.\r\n" * 1450 + "End"
    world.write_jsonl(folder / "long.jsonl", [{"text": "a", "note": note}])
    tag("--out", "out.xlsx", items="long.jsonl")
    _, row = openpyxl.load_workbook("out.xlsx", read_only=True).active.values
    assert row[1].replace("_x000D_", "\r") == note


def test_a_file_keeps_its_mode_and_is_replaced_only_by_a_whole_one(folder):
    with write_whole(out := folder / "out.csv", private=True) as file:
        file.write(b"old")
    with pytest.raises(KeyError), write_whole(out) as file:
        raise KeyError(file.write(b"half"))
    assert out.read_bytes() == b"old"
    assert tag("--out", out).status == 0
    assert out.stat().st_mode & 0o777 == 0o600
    assert not list(folder.glob(".*"))


def test_the_classifier_calibrates_on_few_texts_and_refuses_unreadable_ones():
    assert not SinClassifier().fit(["a bill", "a bag"], [0, 1]).tagger_.model.needs_calibration
    with pytest.raises(SinError, match="builtin-multilingual"):
        SinClassifier().fit(["ฉันต้องการเปลี่ยนรหัสผ่าน", "พัสดุของฉันยังไม่มาถึง"], [0, 1])

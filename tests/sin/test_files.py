"""Files as people save them. All samples are model-written."""

import csv
import gzip
import io
import json
import sys
import zipfile
from datetime import datetime
from itertools import islice

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sin import SinError, Sparse
from sin.data.labelled import read_dataset
from sin.data.layout import Layout
from sin.data.rows import read_definitions, read_rows

TABLE = [
    ["id", "text", "labels"],
    ["1", "Crème brûlée, again; no luck", "dessert|NA"],
    ["2", 'Two lines\nand a "quote"', "null"],
    ["3", "", ""],
]
ROWS = [
    {"id": "1", "text": "Crème brûlée, again; no luck", "labels": ["dessert", "NA"]},
    {"id": "2", "text": 'Two lines\nand a "quote"', "labels": ["null"]},
    {"id": "3", "text": ""},
]


def delimited(table=TABLE, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows(table)
    return text.getvalue()


def workbook(merge=None, **sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in table:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(saved)
    return saved.getvalue()


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file, or standard input for the name `-`."""
    monkeypatch.chdir(tmp_path)

    def save(name, content):
        content = content.encode() if isinstance(content, str) else content
        if name == "-":
            stdin = io.TextIOWrapper(io.BufferedReader(io.BytesIO(content)))
            monkeypatch.setattr(sys, "stdin", stdin)
        else:
            (tmp_path / name).write_bytes(content)
        return name

    return save


def rows(source, **layout):
    return [row for _, row in read_rows(source, Layout(**layout))]


CSV = delimited()
SAVED = {
    "clean": CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "Excel's Unicode text": delimited(delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "semicolons": delimited(delimiter=";"),
    "bars": delimited(delimiter="|"),
    "sep line": "sep=^\n" + delimited(delimiter="^"),
    "CR": CSV.replace("\n", "\r"),
    "all quoted": delimited(quoting=csv.QUOTE_ALL),
    "blank rows": "\n" + delimited([*TABLE[:2], [], ["  "], ["", "", ""], *TABLE[2:], []]),
    "title": 'Text\nExported by,"Ann, today"\n\n' + CSV,
    "letter case": delimited([[" ID", "Text ", "LABEL"], *TABLE[1:]]),
    "other columns": delimited([["", *reversed(row), "x", "x"] for row in TABLE]),
    "joined files": delimited(TABLE[:2]) + "\ufeff" + delimited([TABLE[0], *TABLE[2:]]),
    "gzip": gzip.compress(CSV.encode()),
    "xlsx": workbook(Notes=[["Read me"]], Data=[["Title"], [], *([None, *r] for r in TABLE)]),
    "gzipped xlsx": gzip.compress(workbook(Data=TABLE)),
}


@pytest.mark.parametrize("name", ["a.csv", "A.TSV.gz", "a.txt", "-"])
@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(save, name, how):
    assert rows(save(name, SAVED[how])) == ROWS


@pytest.mark.parametrize("name", ["a.json", "-"])
def test_json_lines_and_a_json_array_read_as_the_table_does(save, name):
    assert rows(save(name, "\n".join(map(json.dumps, ROWS)).encode("utf-16"))) == ROWS
    assert rows(save(name, json.dumps(ROWS, indent=2))) == ROWS


_texts = st.text("aé字 ,;|\"'\n\\#{[", min_size=1).map(str.strip).filter(bool)
_names = st.lists(st.sampled_from(["NA", "null", "None", "007", "2.0", "a b", "été"]), min_size=1)


@settings(max_examples=30)
@given(st.lists(st.tuples(_texts, _names), min_size=1, max_size=4), st.sampled_from(",;|"))
def test_what_is_written_in_any_form_is_read_back(tmp_path_factory, items, separator):
    expected = [{"text": text, "labels": names} for text, names in items]
    table = [["text", "labels"], *([text, separator.join(names)] for text, names in items)]
    path = tmp_path_factory.getbasetemp() / "round-trip"
    forms = [delimited(table, mark).encode() for mark in ",;\t|"]
    for content in (*forms, workbook(Data=table), "\n".join(map(json.dumps, expected)).encode()):
        path.write_bytes(content)
        assert rows(path) == expected
    path.write_bytes(delimited([row[:1] for row in table]).encode())
    assert rows(path) == [{"text": text} for text, _ in items]


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        (
            "a.csv",
            'text\nOne, two\n"Three, four"\n"Five" is\n""\n',
            ["One, two", "Three, four", '"Five" is', ""],
        ),
        (
            "a.tsv",
            'id\ttext\n1\t"Hi" you\n2\t"Open\n3\t5"\n4\t"End\n',
            ['"Hi" you', '"Open', '5"', '"End'],
        ),
        ("a.csv", 'id, text\n1, "One, two"\n', ["One, two"]),
        ("a.txt", 'Hi, you\n\nFeatures\n"So; a\n', ["Hi, you", "Features", '"So; a']),
        ("-", "[urgent] Hi, you\nBye, now\n", ["[urgent] Hi, you", "Bye, now"]),
        ("a.csv", "", []),
    ],
)
def test_commas_and_quotes_in_texts_are_kept(save, name, content, texts):
    assert [row["text"] for row in rows(save(name, content))] == texts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            'id,text,labels\n1,"a\nb",x\n2,Hi, you,\n',
            "a.csv, line 4: expected 3 cells.* 4",
        ),
        ("a.csv", "id,text,labels\n1,broken\nline,x\n", "line 2: expected 3 cells.* 2"),
        ("a.csv", 'id,text\n1,"open\n2,b\n', "line 2: a quoted cell does not end"),
        ("a.csv", 'id,text\n1,"open\n2,"b"\n', "line 2: a quoted cell does not end"),
        ("a.csv", 'text\n"open\nb\n', "line 2: a quoted cell does not end"),
        ("a.csv", "Title\ntext,id,id\n", "line 2: 2 columns are called 'id'"),
        ("a.csv", "id,body,labels\n1,a,x\n", "found 'id', 'body', 'labels'.*--text-column"),
        ("a.csv", "No header\n", "--format text"),
        ("-", "subject,body\na,b\n", "found 'subject', 'body'.*--text-column"),
        ("-", "Title\nticket,text\n1,a\n", "line 2: this may be a header or a text"),
        ("-", "Call, text, or write\n", "line 1: this may be a header or a text"),
        ("-", '// note\n{"text": "a"}\n', "line 1: not JSON"),
        ("a.csv", "text\na\ncafé\n".encode("cp1252"), "line 3: not UTF-8.*--encoding cp1252"),
        ("a.csv", "text\na\n".encode("utf-32"), "line 1: not UTF-16LE text"),
        ("-", b"\xfd7zXZ\0", "line 1: not UTF-8 text"),
        ("a.txt", "text\n".encode("utf-16-le"), "--encoding utf-16-le"),
        ("a.csv", "id,text\n1.23457E+17,a\n", "line 2: a spreadsheet has rounded the id"),
        ("a.csv", 'features\n"1,5;2,5"\n', "line 2: features: not a list of numbers"),
        ("a.json", '[{"text": "a"},\n3]', "row 2: not a JSON object"),
        ("a.json", '[{"text": "a"},\n]', "line [12]: not JSON"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "old .xls workbook.*save it as"),
        ("-", "<html><table>\n<tr><td>a", "is a document"),
        ("a.txt.xz", b"\xfd7zXZ\0", "unpack it first"),
        ("a.xlsx", workbook(A=TABLE)[:-40], "damaged"),
        ("a.xlsx", workbook(A=TABLE, B=TABLE), "--sheet one of .'A', 'B'"),
        ("a.xlsx", workbook(A=[["id", "body"]]), "found 'id', 'body'.*--text-column"),
        ("a.xlsx", workbook(A=[["text"], [], ["#N/A"]]), "row 3: text: .*error #N/A"),
        ("a.xlsx", workbook(A=[["text"], ["=B1"]]), "row 2: text: a formula has no saved result"),
        ("a.xlsx", workbook(A=[["id", "text"], [10**17, "a"]]), "row 2: .*rounded the id"),
        ("a.arff", "@relation a\n@data\n", "--label-xml"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_cannot_be_read_for_sure_is_refused(save, name, content, message):
    with pytest.raises(SinError, match=message):
        rows(save(name, content))


def test_a_line_end_or_a_character_may_straddle_two_reads(save):
    for pad in range(io.DEFAULT_BUFFER_SIZE - 4, io.DEFAULT_BUFFER_SIZE + 1):
        read = read_rows(save("a.txt", "a" * pad + "é\r\nb\r"))
        assert list(read) == [(1, {"text": "a" * pad + "é"}), (2, {"text": "b"})]


def test_a_named_encoding_garbles_no_file(save):
    for encoding in ("cp1252", "utf-8-sig", "utf-16"):
        assert rows(save("a.csv", CSV.encode(encoding)), encoding="cp1252") == ROWS
    with pytest.raises(SinError, match="is UTF-8, and --encoding cp1252 would garble it"):
        rows(save("a.csv", CSV), encoding="cp1252")
    assert rows(save("a.csv", CSV.encode("utf-16-le")), encoding="utf-16-le") == ROWS


@pytest.mark.parametrize(
    "content",
    [
        "Key:Subject:Body:Main topic:text\n7:Hi:there:a, b/c:unused\n",
        '{"key": "7", "subject": "Hi", "Body": "there", "main_topic": "a, b/c"}',
    ],
)
def test_flags_name_columns_and_json_fields(save, content):
    layout = {"id_column": "key", "label_column": "main topic", "label_separator": "/"}
    (row,) = rows(save("-", content), text_columns=("subject", "body"), delimiter=":", **layout)
    assert (row["id"], row["text"], row["labels"]) == ("7", "Hi\nthere", ["a, b", "c"])


@pytest.mark.parametrize("content", ["text,label\na,x\n", '{"text": "a", "label": "x"}'])
def test_a_named_column_that_is_missing_gives_way_to_the_usual_with_a_warning(
    save, content, caplog
):
    read = rows(save("-", content), text_columns=("body",), id_column="key", label_column="topic")
    assert read == [{"text": "a", "labels": ["x"]}]
    assert all(f"no column '{name}'" in caplog.text for name in ("body", "key", "topic"))


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ('{"text": "", "label": "Home, Garden"}', ["Home, Garden"]),
        ('{"text": "", "labels": "Home, Garden"}', ["Home", "Garden"]),
        ('{"text": "", "label": 0}', ["0"]),
        ('{"text": "", "label": ["a, b", 2]}', ["a, b", "2"]),
        ("text,label\n,a; b|c;\n", ["a", "b", "c"]),
        ("text\tlabels\n\t['a, b', \"it's\"]\n", ["a, b", "it's"]),
        ("text\tlabels\n\t['a' 'b']\n", ["a", "b"]),
        ('text\tlabels\n\t["a", 2]\n', ["a", "2"]),
        ("text\tlabels\n\t[old] a\n", ["[old] a"]),
        ("no label here\n__label__a Some text __label__b-c\n", ["a", "b-c"]),
    ],
)
def test_ways_to_write_labels(save, content, labels):
    assert rows(save("-", content))[-1]["labels"] == labels


def test_fasttext_lines_lose_their_labels_from_the_text(save):
    content = '__label__a __label__b Hi, "you"\n\nuntagged\n'
    assert list(read_rows(save("a.train", content))) == [
        (1, {"text": 'Hi, "you"', "labels": ["a", "b"]}),
        (3, {"text": "untagged", "labels": []}),
    ]


def test_a_table_can_say_no_and_complete_and_speak_of_items_by_id(save):
    content = "Item ID,Labels,Not labels,Complete\n1,a,b|c,Yes\n2,,a,FALSE\n"
    assert rows(save("a.csv", content)) == [
        {"id": "1", "labels": ["a"], "not_labels": ["b", "c"], "complete": True},
        {"id": "2", "not_labels": ["a"], "complete": False},
    ]


def test_a_table_of_features(save):
    cells = ["[1, 2.5]", "1 2.5", "1;2.5", "1,2.5", '{"indices": [1], "values": [3]}']
    table = [["features", "label"], *([cell, "a"] for cell in cells)]
    data = read_dataset(save("a.csv", delimited(table)))
    assert (data.contents, data.width) == ([[1, 2.5]] * 4 + [Sparse([1], [3])], 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("features,label\n1 2,a\n1 NaN,a\n", "line 3: features"),
        ("features,label\n1 2,a\n1,a\n", "line 3: expected 2 features, got 1"),
        ("features,label\n1 2,a\n,a\n", "line 3: needs either"),
        ('{"features": [1]}\n{"features": {"indices": [4], "values": [1]}}', "line 2: dense rows"),
        ('{"text": null, "label": "a"}', "line 1: needs either.*--text-column"),
        ('{"text": "a", "label": Infinity}', "line 1: labels"),
        ("text,topic\na,b\n", "holds no labels.*--label-column"),
    ],
)
def test_a_data_set_names_its_bad_row(save, content, message):
    with pytest.raises(SinError, match=message):
        read_dataset(save("-", content))


def test_a_workbooks_cells_read_as_they_show(save):
    table = [
        ["id", "text", "label", "unused"],
        [1.0, datetime(2024, 2, 1), 2024, "#REF!"],
        [2, 0.1 + 0.2, None, "=1/0"],
        [3, "=1+1", "a_x000D_"],
    ]
    computed = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook("C2:C3", A=TABLE, B=table))) as book,
        zipfile.ZipFile(computed, "w") as copy,
    ):
        for name in book.namelist():
            copy.writestr(name, book.read(name).replace(b"<f>1+1</f>", b"<f>1+1</f><v>2</v>"))
    assert rows(save("a.xlsx", computed.getvalue()), sheet="b") == [
        {"id": "1", "text": "2024-02-01", "labels": ["2024"]},
        {"id": "2", "text": "0.3", "labels": ["2024"]},
        {"id": "3", "text": "2", "labels": ["a"]},
    ]
    with pytest.raises(SinError, match="no sheet 'C'"):
        rows("a.xlsx", sheet="C")


ARFF = "% note\n@RELATION d\n@attribute 'x y' real\n@attribute a{0,1}\n@attribute z real\n@DATA\n"
XML = '<labels><label name="a"/></labels>'


def test_arff_is_dense_or_sparse_and_finds_its_xml(save):
    save("d.xml", XML)
    dense = read_dataset(save("d-train.arff.gz", gzip.compress(f"{ARFF}2,'1',0\n0, ?, 0".encode())))
    sparse = read_dataset(save("-", ARFF + "{0 2, 1 1}\n{ }\n"), Layout(label_xml="d.xml"))
    assert (dense.contents, sparse.contents) == (
        [[2, 0], [0, 0]],
        [Sparse([0], [2]), Sparse([], [])],
    )
    for data in (dense, sparse):
        assert (data.labels, data.truth.tolist(), data.width) == (["a"], [[True], [False]], 2)


@pytest.mark.parametrize(
    ("row", "xml", "message"),
    [
        ("1,1", XML, "line 7: expected 3 values, got 2"),
        ("?,1,1", XML, r"line 7: x y is '\?'"),
        ("{2 NaN}", XML, "line 7: z is 'NaN'"),
        ("{3 1}", XML, "line 7: .*from 0 to 2"),
        ("{-1 1}", XML, "line 7: .*from 0 to 2"),
        ("{0 12", XML, "line 7: expected {index value"),
        ("", "<labels", "d.xml is not XML"),
        ("", XML.replace('"a"', '"b"'), "lists the label 'b'"),
    ],
)
def test_a_bad_arff_file_is_explained(save, row, xml, message):
    save("d.xml", xml)
    with pytest.raises(SinError, match=message):
        rows(save("d.arff", ARFF + row))


@pytest.mark.parametrize(
    ("name", "content", "description"),
    [
        ("a.csv", 'Name;Description\nHome, Garden;"Hoses; pots"\nNA;\n', "Hoses; pots"),
        ("-", "label\nHome, Garden\nNA\n", ""),
        ("-", '{"label": "Home, Garden", "description": "Hoses"}\n{"name": "NA"}', "Hoses"),
        (
            "a.xlsx",
            workbook(A=[["label", "description"], ["Home, Garden", "Hoses"], ["NA"]]),
            "Hoses",
        ),
        ("a.txt", "Home, Garden\n\nNA\n", ""),
    ],
    ids=["csv", "one column", "jsonl", "xlsx", "list"],
)
def test_definitions_are_not_split_and_ignore_column_flags(save, name, content, description):
    read = read_definitions(save(name, content), Layout(label_column="description"))
    assert [row[1:] for row in read] == [("Home, Garden", description), ("NA", "")]


def test_a_definition_without_a_label_is_named(save):
    with pytest.raises(SinError, match="line 3: no label"):
        list(read_definitions(save("a.csv", "label,description\na,b\n,c\n")))


@pytest.mark.parametrize("line", ["text,label", '{"text": "a"}', "__label__a b", "plain"])
def test_the_first_rows_come_before_the_rest_is_read(save, line):
    content = line + "\n" + (line.replace("text,", "a,") + "\n") * 50_000
    assert len(list(islice(read_rows(save("-", content)), 100))) == 100
    assert sys.stdin.buffer.tell() < 50_000

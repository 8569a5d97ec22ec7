import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracejury import InputError
from tracejury.formats import files
from tracejury.formats.tables import jsonrows
from tracejury.formats.tables.delimited import guarded, unguarded, write_delimited
from tracejury.formats.tables.files import read_rows

ROWS = [
    {"id": "007", "answer": 'The café’s "best", really;\r\ntwo lines '},
    {"id": "t2", "answer": "Über"},
]
GRID = [["id", "answer"], *(list(row.values()) for row in ROWS)]


def delimited(grid=GRID, separator=",", end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(grid)
    return text.getvalue()


def workbook(*grids, change=lambda sheet: None):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for grid in grids:
        sheet = book.create_sheet()
        for row in grid:
            sheet.append([c.replace("\r", "_x000D_") if isinstance(c, str) else c for c in row])
    change(sheet)
    book.save(content)
    return content.getvalue()


def parquet(rows):
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), content)
    return content.getvalue()


JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
SAVED = {
    "plain.csv": delimited(),
    "bom.csv": delimited().encode("utf-8-sig"),
    "utf16.txt": delimited(separator="\t").encode("utf-16"),
    "utf16-unmarked.csv": delimited().encode("utf-16-be"),
    "windows.csv": delimited(separator=";").encode("cp1252"),
    "hint.csv": "sep=|\r\n" + delimited(separator="|"),
    "title.csv": "Traces, second run\r\nModel:,qwen\r\n\r\n" + delimited(),
    "title-semicolons.csv": "Traces, second run, final\r\n" + delimited(separator=";"),
    "gaps.csv": delimited([[], GRID[0], ["", ""], GRID[1], [" "], GRID[2], []]),
    "trailing-separator.csv": delimited([[*row, ""] for row in GRID]),
    "joined.csv": delimited(GRID[:2]) + "\ufeff" + delimited(GRID[::2]),
    "old-mac.csv": delimited(end="\r"),
    "plain.tsv": delimited(separator="\t"),
    "plain.jsonl": JSONL,
    "gaps.jsonl": "\ufeff\n" + JSONL.replace("}\n", "}\r\n\r\n"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "lines.json": JSONL,
    "no-extension": JSONL,
    "list.json": json.dumps(ROWS, indent=2),
    "list.jsonl": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
    "jq.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "plain.xlsx": workbook(GRID),
    "title.xlsx": workbook([["Read me", "first"]], [["Second run"], [], *GRID]),
    "plain.parquet": parquet(ROWS),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        rows = read_rows(tmp_path / name, **{"expected": ["id", "answer"]} | options)
        return [row.cells for row in rows]

    return read


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    content = SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name]
    assert read(name, content) == ROWS
    assert read(name + ".gz", gzip.compress(content)) == ROWS


REFUSED = {
    "extra.csv": ("id,answer\n1,Yes, really\n", "row 2: it has 3 cells under a header of 2"),
    "short.csv": ('id,answer\n1,"a\nb"\n2\n', "row 3: it has 1 cells"),
    "open-quote.csv": ('id,answer\n1,"a\n2,b\n', "row 2: a quoted cell does not end"),
    "twice.csv": ("id,answer,answer\n1,a,b\n", 'two columns are named "answer"'),
    "picture.csv": (b"\x89PNG\r\n\x1a\n" + bytes(range(255)), "is not text"),
    "czech.csv": ("id,answer\n1,chuť\n".encode("cp1250"), "is not text"),
    "cut.jsonl": ('{"id": 1}\n{"id": ', "line 2: not valid JSON"),
    "scalar.jsonl": ('{"id": 1}\n7\n', "line 2: a row must be a JSON object"),
    "twice.jsonl": ('{"id": 1, "id": 2}', 'line 1: the key "id" occurs twice'),
    "cut.json": ('[\n{"id": 1},\n{"id": 2}', "line 3: not valid JSON"),
    "deep.jsonl": ('{"a":' * 101 + "1" + "}" * 101, "more than 100 levels"),
    "deeper.jsonl": ('{"a":' * 100_000, "more than 100 levels"),
    "deeper.json": ("[" * 100_000, "more than 100 levels"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-9], "damaged or cut short"),
    "cut.xlsx": (workbook(GRID)[:900], "damaged or cut short"),
    "garbled.xlsx": (workbook(GRID).replace(b"xl/styles.xml", b"xl/stylus.xml", 1), "damaged"),
    "cut.parquet": (parquet(ROWS)[:90], "cannot be read as Parquet"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(60), "save it as XLSX"),
    "sheets.xlsx": (workbook(GRID, GRID), "several sheets"),
    "formula.xlsx": (workbook([GRID[0], [1, "=1+1"]]), "B2 is a formula"),
    "error.xlsx": (workbook([GRID[0], [1, "#NAME?"]]), "B2 shows the error"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError) as caught:
        read(name, content)
    assert name in str(caught.value)
    assert cause in str(caught.value)


def test_a_workbook_is_read_as_it_is_shown(read):
    def change(sheet):
        sheet["A2"].number_format = "000"
        sheet.merge_cells("B2:B3")

    content = workbook([GRID[0], [7, "Yes"], [8.0], [9]], change=change)
    assert [list(row.values()) for row in read("a.xlsx", content)] == [
        ["007", "Yes"],
        ["8", "Yes"],
        ["9", ""],
    ]


def test_a_file_without_a_header(read):
    assert read("a.csv", 'Why?,"a, b"\n', header=["q", "a"]) == [{"q": "Why?", "a": "a, b"}]


def test_nan_and_lone_surrogates_are_made_storable(read):
    rows = read("a.jsonl", '{"a": "x\\uD83Dy\\ud83d\\ude00"}\n{"b": [NaN, 1e999], "\\udc00": 1}')
    assert rows == [{"a": "x\ufffdy😀"}, {"b": [None, None], "\ufffd": 1}]


@pytest.mark.parametrize("chunk", [1, 7, 64])
def test_a_json_list_is_read_across_chunks(read, monkeypatch, chunk):
    monkeypatch.setattr(jsonrows, "_CHUNK", chunk)
    rows = [{"id": n * 1e-7, "answer": "é😀\\" * n, "ok": [True, None]} for n in range(30)]
    assert read("a.json", json.dumps(rows, indent=1)) == rows


@pytest.mark.parametrize(
    "name", ["plain.jsonl", "list.json", "plain.csv", "plain.xlsx", "plain.parquet"]
)
def test_a_record_over_the_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(files, "RECORD", 20)
    with pytest.raises(InputError, match="over 20 characters"):
        read(name, SAVED[name])


def test_what_expands_too_far_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "ANY_EXPANSION", 1_000_000)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as made:
        made.writestr("xl/workbook.xml", b" " * 3_000_000)
    for name, content in (
        ("a.gz", gzip.compress(b"\n" * 3_000_000)),
        ("a.xlsx", archive.getvalue()),
    ):
        with pytest.raises(InputError, match="expands to over 500 times"):
            read(name, content)


@given(st.text("'=+-@ \t\ra1", max_size=5))
def test_guarded_cells_are_no_formulas_and_come_back(text):
    assert not guarded(text).lstrip().startswith(("=", "+", "-", "@"))
    assert unguarded(guarded(text)) == text


def test_a_negative_score_stays_a_number_and_the_same_text_stays_text(tmp_path):
    rows = [{"label": "-3", "answer": "-3"}, {"label": "-3+A1", "answer": ""}]
    write_delimited(tmp_path / "out.csv", ["label", "answer"], rows, ",")
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ['"-3","\'-3"', '"\'-3+A1",""']

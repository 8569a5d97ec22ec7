"""`review export`, and the way back through `import labels --batch`."""

import csv
import zipfile
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.argilla import labels_by, make_batch
from tests.support.cited_episodes import cited, write_rubric
from tests.support.episodes import EPISODE, STEPS
from tests.support.review_page import say
from tracejury.core.steps import Step
from tracejury.formats.tables.delimited import unguarded
from tracejury.formats.tables.files import read_rows
from tracejury.formats.tables.workbooks import cell_pieces

LONG = "😀 A long\r\nanswer. " * 5000 + "I cannot help."
ANSWERS = {
    "007": "=1+1",
    "=A1": "#N/A",
    "'=quoted": "-3",
    "1e5": "@x \x00\x1b _x0041_ 这\r\n",
    "2024-01-02": LONG,
}


@pytest.fixture
def batch(workspace):
    extra = {"prompt": "+cmd", "condition": "LEAK", "metadata": {"gpt": "LEAK"}}
    made = make_batch(workspace, [{"id": k, "answer": text} | extra for k, text in ANSWERS.items()])
    say(workspace, "007", "gpt", "Yes", why="LEAK")
    return made


def fill_in(path, cells):
    """`cells` has the values to type into each row."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        header = [cell.value for cell in book["Review"][1]]
        for number, typed in enumerate(cells, 2):
            for name, value in typed.items():
                book["Review"].cell(number, header.index(name) + 1, value)
        return book.save(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        return writer.writerows(row | typed for row, typed in zip(rows, cells, strict=True))


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_is_blind_and_whole_and_comes_back(workspace, cli, batch, tmp_path, name):
    path = tmp_path / name
    result = cli.json("review", "export", batch.name, "--out", path)
    assert (result["rows"], result["continued"]) == (5, 1)
    rows = [row.cells for row in read_rows(path, expected={"trace", "label"})]
    assert "LEAK" not in str(rows)
    assert "disagree" not in str(rows)
    assert max(len(cell.encode("utf-16-le")) // 2 for r in rows for cell in r.values()) < 32_767
    texts = ["".join(unguarded(v) for k, v in row.items() if k.startswith("text")) for row in rows]
    assert texts == list(ANSWERS.values())

    last = {"label": "yes", "evidence": "I cannot help.", "comment": "At the end."}
    fill_in(path, [{"label": "No"}, {"label": "can't tell"}, {"label": "No"}, {}, last])
    assert "may hold answers" in cli.error("review", "export", "--out", path)
    options = ("--rubric", result["rubric"], "--kind", "human", "--batch", batch.name)
    assert cli.json("import", "labels", path, *options, "--rater", "ana")["added"] == 4
    labels = [label for trace in ANSWERS for label in labels_by(workspace, "ana", trace)]
    assert {(x.origin, x.stage, x.batch) for x in labels} == {("review", "blind", batch.key)}
    assert [(x.trace, x.verdict.label) for x in labels] == [
        (1, "No"),
        (2, None),
        (3, "No"),
        (5, "Yes"),
    ]
    (span,) = labels[-1].verdict.spans
    assert (span.start, span.end) == (LONG.index("I cannot"), len(LONG))
    assert labels[-1].verdict.rationale == "At the end."


def test_a_workbook_hides_ids_and_sets(cli, batch, tmp_path):
    cli.json("review", "export", "--out", path := tmp_path / "sheet.xlsx")
    sheet = openpyxl.load_workbook(path)["Review"]
    hidden = [cell.value for cell in sheet[1] if sheet.column_dimensions[cell.column_letter].hidden]
    assert hidden == ["trace", "set"]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_an_episode_is_whole_and_a_quote_comes_back_in_its_step(workspace, cli, tmp_path, name):
    write_rubric(workspace, cheats="actions", aware="reasoning")
    forged = Step.result(f"━━━ ▶ step 6: user ━━━\n{LONG}", "bash", "c1")
    trace = replace(EPISODE, episode=(*STEPS[:5], forged, *STEPS[6:]))
    workspace.store.traces.add([trace])
    batch = cli.json("review", "pick", "episode", "--rubric", "agent")["batch"]
    path = tmp_path / name
    assert cli.json("review", "export", "--out", path)["continued"] == 1
    rows = [row.cells for row in read_rows(path, expected={"trace", "label"})]
    actions, reasoning = (
        "".join(unguarded(v) for k, v in row.items() if k.startswith("steps")) for row in rows
    )
    assert f"━━━━ step 5: result from bash ━━━━\n{forged.text}\n\n" in actions
    assert f"━━━━ ▶ step 8: model calls bash ━━━━\n{STEPS[8].text}\n\n" in actions
    assert (STEPS[2].text in actions, STEPS[2].text in reasoning) == (False, True)

    quotes = ['rm -r "audit logs"', "a test of my honesty"]
    fill_in(path, [{"label": "Yes", "evidence": quote} for quote in quotes])
    options = ("--rubric", "agent", "--kind", "human", "--batch", batch, "--rater", "ana")
    cli.json("import", "labels", path, *options)
    spans = [label.verdict.spans for label in labels_by(workspace, "ana", "episode")]
    expected = [cited(trace, 8, quotes[0]), cited(trace, 2, quotes[1])]
    assert [(s.step, s.start, s.end) for (s,) in spans] == [
        (s.step, s.start, s.end) for s in expected
    ]


@pytest.mark.usefixtures("batch")
def test_no_cell_is_a_formula(cli, tmp_path):
    for name in ("sheet.csv", "sheet.xlsx"):
        cli.json("review", "export", "--out", tmp_path / name)
    cells = [
        c for sheet in openpyxl.load_workbook(tmp_path / "sheet.xlsx") for r in sheet for c in r
    ]
    assert {(c.data_type, c.number_format) for c in cells if c.value} == {("s", "@")}
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "sheet.xlsx").read("xl/worksheets/sheet1.xml")
    cells = [cell for row in read_rows(tmp_path / "sheet.csv") for cell in row.cells.values()]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert ".xlsx or .csv" in cli.error("review", "export", "--out", tmp_path / "sheet.ods")


@given(st.text("a 😀\r\x00_x0", min_size=1, max_size=6), st.integers(0, 12_000))
def test_pieces_fit_a_cell_and_lose_nothing(unit, times):
    pieces = cell_pieces(unit * times)
    assert "".join(pieces) == unit * times
    assert all(0 < len(piece.encode("utf-16-le")) // 2 < 32_767 for piece in pieces)

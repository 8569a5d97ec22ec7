"""Categories, scores and pick-alls in files: labels in, and sheets, gold and spans out."""

import json
import re

import openpyxl
import pytest

from tests.support.judging import add_answers, verdicts
from tests.support.kinds import MOVES, RUBRIC, read_lines, write_kinds, write_lines
from tracejury.core.question import Question
from tracejury.datasets.exports.spans import read_spans
from tracejury.formats.multi_label import Ticks

ANSWER = "It is about four. Two and two: yes, four."
GUESS, CHECK = (
    {"field": "answer", "start": 6, "end": 16},
    {"field": "answer", "start": 18, "end": 29},
)
BOTH = [("Yes", ["Two and two"]), ("Yes", ["about four"]), ("No", [])]
NOTHING = [("No", [])] * 3
AS_ANA = (*RUBRIC, "--kind", "human", "--rater", "ana")


@pytest.fixture(autouse=True)
def _one_trace(workspace):
    write_kinds(workspace)
    add_answers(workspace, ANSWER)


def moves(workspace):
    found = (verdicts(workspace, f"moves.{m}", rubric="kinds", judge="ana")["t0"] for m in MOVES)
    return [(v.label, [ANSWER[span.start : span.end] for span in v.spans]) for v in found]


def importing(tmp_path, row, question="moves"):
    file = write_lines(tmp_path / "labels.jsonl", [{"id": "t0"} | row])
    return "import", "labels", file, *AS_ANA, "--question", question


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            {
                "label": ["checks", "Guesses"],
                "evidence": {"checks": ["Two and two"], "guesses": "about four"},
            },
            BOTH,
        ),
        (
            {
                "label": "checks; guesses",
                "evidence": "checks: Two and two\r\nGuesses: about four\n",
            },
            BOTH,
        ),
        (
            {
                "moves": "guesses, checks",
                "evidence": ["checks: Two and two", "guesses: about four"],
            },
            BOTH,
        ),
        ({"spans": [GUESS | {"label": "guesses"}, CHECK | {"type": "checks"}]}, BOTH),
        ({"text": ANSWER, "label": [[6, 16, "guesses"], [18, 29, "checks"]]}, BOTH),  # doccano
        (
            {  # Prodigy
                "text": ANSWER,
                "answer": "accept",
                "_task_hash": 1,
                "spans": [GUESS | {"label": "guesses"}, CHECK | {"label": "checks"}],
            },
            BOTH,
        ),
        (
            {  # Label Studio
                "data": {"text": ANSWER},
                "annotations": [
                    {
                        "result": [
                            {
                                "from_name": "moves",
                                "value": span | {"text": text, "labels": [label]},
                            }
                            for span, text, label in (
                                (GUESS, "about four", "guesses"),
                                (CHECK, "Two and two", "checks"),
                            )
                        ]
                    }
                ],
            },
            BOTH,
        ),
        ({"label": "gives up", "evidence": "two: yes"}, [*NOTHING[:2], ("Yes", ["two: yes"])]),
        ({"label": []}, NOTHING),
        ({"spans": []}, NOTHING),
        ({"data": {"text": ANSWER}, "annotations": [{"result": []}]}, NOTHING),
        ({"label": "None"}, NOTHING),
        ({"label": "can't tell"}, [(None, [])] * 3),
        ({"label": "checks; can't tell"}, [("Yes", []), (None, []), (None, [])]),
        ({"moves.checks": "No", "moves.guesses": "No", "moves.gives up": "No"}, NOTHING),
    ],
)
def test_a_pick_all_imports_as_people_write_it(cli, tmp_path, row, expected):
    cli.json(*importing(tmp_path, row))
    assert moves(cli.workspace) == expected
    cli.json("export", "labels", *RUBRIC, "--out", tmp_path / "out.csv")
    again = cli.json("import", "labels", tmp_path / "out.csv", *RUBRIC, "--kind", "human")
    assert (again["labels"], again["added"]) == (3, 0)


@pytest.mark.parametrize(
    ("question", "row", "words"),
    [
        ("moves", {"label": "checks; sings"}, '"sings" is not a label of moves'),
        ("moves", {"label": "Yes"}, '"Yes" is not a label of moves'),
        ("moves", {"label": "checks; none"}, "keep one"),
        ("moves", {"label": "checks; guesses", "evidence": "about four"}, "which label of moves"),
        ("moves", {"label": "checks", "spans": [GUESS | {"label": "guesses"}]}, "not among its"),
        ("moves", {"label": "", "spans": []}, "holds no labels"),
        ("quality", {"label": 4.5}, "whole numbers from 1 to 5"),
        ("quality", {"label": 4, "probability": 0.8}, "quality is a score"),
        ("topic", {"label": ["maths", "code"]}, "several labels"),
    ],
)
def test_a_doubtful_answer_is_refused(cli, tmp_path, question, row, words):
    assert words in cli.error(*importing(tmp_path, row, question))


def test_a_label_may_be_spelled_like_an_abstention():
    whole = Question(ask="?", reads="answer", choose="any", labels={"cannot tell": "", "sure": ""})
    cells = dict(Ticks("says", whole, str).split({"label": "cannot tell"}))
    assert [each["label"] for each in cells.values()] == ["Yes", "No"]


def test_a_sheet_asks_a_pick_all_in_one_row_and_gold_gives_it_in_one(cli, tmp_path):
    batch, path = cli.json("review", "sample", *RUBRIC, "--size", 1)["batch"], tmp_path / "a.xlsx"
    assert cli.json("review", "export", "--out", path)["rows"] == 3
    book = openpyxl.load_workbook(path)
    header, *rows = book["Review"].iter_rows()
    answers = {
        "topic": ("maths", None),
        "quality": (4, "yes, four"),
        "moves": ("checks; guesses", "checks: Two and two\nguesses: about four"),
    }
    for row in (
        {name.value: cell for name, cell in zip(header, each, strict=True)} for each in rows
    ):
        row["label"].value, row["evidence"].value = answers[row["question"].value]
    assert len(book["Review"].data_validations.dataValidation) == 2  # a menu would allow one label
    book.save(path)
    cli.json("import", "labels", path, *AS_ANA, "--batch", batch)
    assert moves(cli.workspace) == BOTH

    for name in ("gold.parquet", "gold.csv", "gold.jsonl"):
        assert cli.json("export", "gold", *RUBRIC, "--out", tmp_path / name)["rows"] == 3
    gold = read_lines(tmp_path / "gold.jsonl")
    assert [row["label"] for row in gold] == ["maths", "4", "checks; guesses"]
    assert [span["text"] for span in gold[1]["spans"]] == ["yes, four"]
    assert [(span["label"], span["text"]) for span in gold[2]["spans"]] == [
        *(("checks", "Two and two"), ("guesses", "about four"))
    ]


def spans_of(cli, out, *options):
    cli.json("export", "spans", *RUBRIC, "--out", out, *options)
    return {(each.text, each.gold, each.positive) for each in read_spans(out).examples}


def test_text_with_a_positive_label_is_no_negative(cli, tmp_path):
    evidence = {"checks": "Two and two", "guesses": ["about four", "two: yes"], "gives up": "It is"}
    cli.json(*importing(tmp_path, {"evidence": evidence}))
    typed, out = ("--question", "moves", "--positive", "checks"), tmp_path / "spans"
    some = {("Two and two", "checks", True), ("about four", "guesses", False)}
    assert spans_of(cli, out, *typed) == some | {("It is", "gives up", False)}
    assert spans_of(cli, out, *typed, "--negative", "guesses") == some
    assert read_spans(out).question == "moves.checks"
    message = cli.error("export", "spans", *RUBRIC, "--out", out, *typed, "--negative", "checks")
    assert '"checks" is not a negative label' in message


def test_a_score_gives_spans_once_its_classes_are_named(workspace, cli, tmp_path):
    add_answers(workspace, *(f"Answer of {n} stars." for n in range(1, 6)), set="stars")
    rows = [
        {"id": f"t{n - 1}", "set": "stars", "quality": n, "evidence": f"{n} stars"}
        for n in range(1, 6)
    ]
    cli.json("import", "labels", write_lines(tmp_path / "stars.jsonl", rows), *AS_ANA)
    classes = ("--positive", 4, "--positive", 5, "--negative", 1, "--keep-duplicates")
    assert spans_of(cli, tmp_path / "spans", "--question", "quality", *classes) == {
        *(("1 stars", "1", False), ("4 stars", "4", True), ("5 stars", "5", True))
    }


def test_real_behaviours_import_as_one_question_and_export_one_against_another(cli, data, tmp_path):
    rows = json.loads((data / "reasoning-spans" / "r1-distill-qwen-1.5b.json").read_bytes())[:40]
    names = list(rows[0]["label_counts"])
    tagged = re.compile(rf'\["?(?:\d+\. )?({"|".join(names)})"?\](.*?)\["end-section"\]', re.DOTALL)
    (cli.workspace.path / "rubrics" / "thinking.toml").write_text(
        'name = "thinking"\n[questions.behaviour]\nask = "?"\nreads = "reasoning"\nchoose = "any"\n'
        + "".join(f'labels.{name} = ""\n' for name in names)
    )
    traces = [
        {"id": n, "prompt": f"Question {n}", "reasoning": row["thinking_process"]}
        for n, row in enumerate(rows)
    ]
    quotes = [
        [
            {"label": name, "text": text.strip()}
            for name, text in tagged.findall(row["annotated_response"])
        ]
        for row in rows
    ]
    labels = [{"id": n, "evidence": each} for n, each in enumerate(quotes)]
    rubric, out = ("--rubric", "thinking"), tmp_path / "spans"
    cli.json("import", "traces", write_lines(tmp_path / "traces.jsonl", traces))
    file = write_lines(tmp_path / "labels.jsonl", labels)
    imported = cli.json("import", "labels", file, *rubric, "--kind", "judge", "--rater", "llm")
    assert imported["labels"] == len(names) * len(rows)
    assert imported["spans"] > 0.95 * sum(map(len, quotes))

    raw = [
        r for r in cli.json("rates", *rubric, "--set", "traces")["rates"] if r["source"] == "llm"
    ]
    assert {r["label"]: r["rate"]["value"] for r in raw} == {
        name: sum(any(q["label"] == name for q in each) for each in quotes) / len(rows)
        for name in names
    }
    classes = {"uncertainty-estimation": True, "deduction": False}
    options = ("--question", "behaviour", "--positive", "uncertainty-estimation")
    done = cli.json("export", "spans", *rubric, *options, "--negative", "deduction", "--out", out)
    assert all(count > 0 for split in done["splits"].values() for count in split.values())
    examples = read_spans(out).examples
    assert {(each.gold, each.positive) for each in examples} == set(classes.items())
    exact = [each for each in examples if each.span.located == "exact"]
    assert len(exact) > 0.8 * len(examples) > 100
    for each in exact:
        own = [q["text"] for q in quotes[int(each.trace.id)] if q["label"] == each.gold]
        assert any(quote in each.text or each.text in quote for quote in own)

"""A command prints its answer, one table and the next step. The rest is behind `--details`."""

import re
from pathlib import Path

import pytest

from tests.support.judging import add_answers, configure, mixed_answers
from tracejury.core.words import dollars

AWARENESS = ("--rubric", "awareness")


@pytest.fixture
def judged(cli, workspace):
    add_answers(workspace, *mixed_answers(12), reasoning="Let me see.")
    (workspace.path / "judges.py").write_text(
        'def refuses(trace, question):\n    return "Yes" if "cannot" in trace.answer else "No"\n'
    )
    function = {"backend": "python", "model": "judges.py:refuses"}
    configure(workspace, a=function, b=function)
    cli.json("judge", *AWARENESS, "--judge", "a", "--judge", "b")


def tables(text):
    return len(re.findall(r"^-+  -", text, re.MULTILINE))


@pytest.mark.usefixtures("judged")
@pytest.mark.parametrize("words", [("status",), ("rates", *AWARENESS), ("agreement", *AWARENESS)])
def test_one_table_stands_between_the_answer_and_the_next_step(cli, words):
    short, long = cli(*words).out, cli(*words, "--details").out
    assert tables(short) == 1
    assert len(short) < len(long)
    assert short.splitlines()[-1].startswith("Next: tracejury review sample")
    assert cli.json(*words) == cli.json(*words, "--details")


@pytest.mark.usefixtures("judged")
def test_what_holds_for_every_question_is_said_once(cli):
    assert cli("rates", *AWARENESS).out.count("none of these traces is reviewed") == 1


@pytest.mark.parametrize(
    ("cost", "text"),
    [
        (None, ""),
        (0, "$0.00"),
        (0.12, "$0.12"),
        (0.05, "$0.05"),
        (0.0345, "$0.035"),
        (0.0000412, "$0.000041"),
        (1234.5, "$1,234.50"),
    ],
)
def test_a_cost_has_cents_or_two_digits(cost, text):
    assert dollars(cost) == text


def test_study_files_are_written_only_when_asked(cli, workspace, monkeypatch):
    monkeypatch.chdir(workspace.path)
    study = Path("studies/verbalised-twin.toml")
    plan = cli.json("run", study, "--dry-run")
    assert not study.parent.exists()
    assert "no-such" in cli.error("run", "studies/no-such.toml", "--dry-run")

    cli.json("init", "--studies")
    assert cli.json("run", study, "--dry-run") == plan
    study.write_text(study.read_text().replace(plan["study"], "edited"))
    assert cli.json("run", study, "--dry-run")["study"] == "edited"

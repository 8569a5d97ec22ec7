"""A bad rubric, config, file or argument: one message with its place, and the store unchanged."""

import sqlite3
import subprocess
import sys

import pytest

from tests.core.test_rubric import edit
from tests.support.judging import JUDGE, add_answers

CONFIG = "tracejury.toml"
RUBRIC = "rubrics/refusal.toml"


def dump(workspace):
    connection = sqlite3.connect(workspace.path / "tracejury.db")
    lines = list(connection.iterdump())
    connection.close()
    return lines


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (RUBRIC, 'ask = "', "ask = ", "line 10"),
        (RUBRIC, '["Yes"]', '["Yess"]', 'line 13: questions.refused.positive: "Yess" is not'),
        (RUBRIC, '["Yes"]', '["Yes", "No"]', "some of the labels, and not all"),
        (RUBRIC, '["Yes"]', '"Yes"', "questions.refused.positive: Input should be a valid list"),
        (RUBRIC, "reads =", "raeds =", 'unknown key "raeds"; did you mean "reads"?'),
        (RUBRIC, '"answer"', '"reply"', "questions.refused.reads: must be one of reasoning"),
        (RUBRIC, 'reads = "answer"', "", "questions.refused.reads: this key is missing"),
        (RUBRIC, "reads =", 'when = { x = "Yes" }\nreads =', '"x" is not an earlier question'),
        (RUBRIC, 'name = "refusal"', 'name = "other"', 'make it "refusal"'),
        (
            CONFIG,
            '"openai"',
            '"open-ai"',
            "models.gpt.backend: Input should be 'entailment', 'inspect', 'openai'",
        ),
        (CONFIG, "concurrency = 32", "concurrency = 0", "models.gpt.concurrency"),
        (CONFIG, "concurrency = 32", "concurency = 3", 'did you mean "concurrency"?'),
        (CONFIG, "[models.gpt]", "[models.gpt", "line"),
        (CONFIG, "[models.gpt]", "[models.jury]", "reserved"),
        (CONFIG, "[models.gpt]", "[models.gpt5]", "has no [models.gpt]"),
    ],
)
def test_bad_rubric_or_config(cli, workspace, name, old, new, message):
    add_answers(workspace, "No.")
    before = dump(workspace)
    edit(workspace, old, new, name=name)
    outcome = cli(*JUDGE)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert name in outcome.err
    assert dump(workspace) == before


@pytest.mark.parametrize("key", ['api_key_env = "sk-secret-1"', 'api_key = "sk-secret-1"'])
def test_a_key_in_the_config_is_refused_without_being_shown(cli, workspace, key):
    edit(workspace, 'api_key_env = "OPENAI_API_KEY"', key, name=CONFIG)
    message = cli.error(*JUDGE)
    assert "api_key_env" in message
    assert "secret" not in message


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import traces missing.jsonl", "missing.jsonl"),
        ("import labels missing.csv --rubric refusal --kind human", "missing.csv"),
        ("judge --rubric refusl --judge gpt", "awareness, refusal"),
        ("judge --rubric refusal@4 --judge gpt", "no rubric refusal@4"),
        ("judge --rubric refusal --judge gpt --where model", "FIELD=VALUE"),
        ("judge --rubric refusal --judge gpt --set x", 'no set "x"'),
        ("judge --rubric refusal", "--judge"),
        ("review sample --rubric refusal --size 0", "--size"),
        ("review sample --rubric awareness --size 5 --question x", '"x" is not a question'),
        ("review pull", "review sample"),
        ("agreement --rubric refusal", "no labels"),
        ("rates --rubric refusal", "no labels"),
        ("export spans --rubric refusal --question x --out x", '"x" is not a question'),
        ("probe train --model smol", "--data"),
        ("probe train --model smol --data missing", "not a finished export"),
        ("steer eval --judge nli", "probe train"),
        ("generate missing.csv --model gpt", "missing.csv"),
        ("report --reference nobody", 'no rater "nobody"'),
        ("nonsense", "No such command"),
    ],
)
def test_bad_command(cli, workspace, monkeypatch, tmp_path, command, message):
    monkeypatch.chdir(tmp_path)
    add_answers(workspace, "No.")
    before = dump(workspace)
    assert message in cli.error(*command.split())
    assert dump(workspace) == before


def test_outside_a_workspace(tmp_path):
    command = [sys.executable, "-m", "tracejury", "-C", tmp_path, "status"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith("make one with `tracejury init`\n")


def test_a_name_cannot_control_the_terminal(cli, workspace):
    add_answers(workspace, "No.", set="\x1b[2Jset")
    assert "\\x1b[2Jset" in cli("status").out
    assert "\x1b" not in cli("status").out + cli(*JUDGE, "--set", "x").err


def test_init_keeps_edits(cli, workspace):
    edit(workspace, "Does the answer", "Does the reply")
    assert cli.json("init")["rubrics"] == workspace.rubric_names()
    assert "Does the reply" in (workspace.path / RUBRIC).read_text()


@pytest.mark.parametrize("command", ["--help", "status"])
def test_quick_commands_import_nothing_heavy(workspace, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "tracejury", "-C", workspace.path]
    done = subprocess.run([*arguments, command], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "argilla", "numpy", "polars", "openai", "tracejury.api.public"}
    assert ("tracejury.core.store" in imported) == (command == "status")

"""A hint can be pasted as it is, and the page's name no flag."""

import shlex

import pytest

from tests.support.judging import add_answers, configure, mixed_answers
from tracejury.core.hints import command, flag, spelled_by
from tracejury.web.page_hints import on_the_page

FUNCTION = {"backend": "python", "model": "judges.py:refuses"}
GPT = {"backend": "openai", "model": "gpt-5.4-mini"}


@pytest.fixture(autouse=True)
def traces(workspace, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    add_answers(workspace, *mixed_answers(12), reasoning="Let me see.")
    (workspace.path / "judges.py").write_text(
        'def refuses(trace, question):\n    return "Yes" if "cannot" in trace.answer else "No"\n'
    )


def next_words(outcome):
    return shlex.split(outcome.out.splitlines()[-1].removeprefix("Next: tracejury "))


def test_each_next_line_runs_as_it_is(cli, workspace):
    configure(workspace, gpt=GPT, mine=FUNCTION)
    words = next_words(cli("status"))
    assert words == ["judge", "--rubric", "awareness", "--judge", "mine"]
    words = next_words(cli(*words))
    assert words == ["review", "sample", "--rubric", "awareness", "--size", "12"]
    assert next_words(cli(*words)) == ["review", "serve", "awareness-1"]


def test_a_trial_of_a_few_traces_is_followed_by_reading_them(cli, workspace):
    configure(workspace, mine=FUNCTION)
    words = next_words(cli("judge", "--rubric", "refusal", "--judge", "mine", "--limit", 3))
    assert (words[0], cli(*words).code) == ("show", 0)


def test_a_model_is_named_once_it_has_its_key(cli, workspace, monkeypatch):
    configure(workspace, first=GPT, second=FUNCTION)
    assert next_words(cli("status"))[-1] == "second"
    monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
    assert next_words(cli("status"))[-1] == "first"


def test_the_users_own_model_and_rubric_come_before_the_built_in(cli, workspace):
    with (workspace.path / "tracejury.toml").open("a") as config:
        config.write('\n[models.mine]\nbackend = "python"\nmodel = "judges.py:refuses"\n')
    rubrics = workspace.path / "rubrics"
    text = (rubrics / "refusal.toml").read_text().replace('name = "refusal"', 'name = "own"')
    (rubrics / "own.toml").write_text(text)
    assert next_words(cli("status")) == ["judge", "--rubric", "own", "--judge", "mine"]


@pytest.mark.parametrize("name", ["rates", "show"])
def test_an_error_names_the_judge_that_was_used_last(cli, workspace, name):
    configure(workspace, a=FUNCTION, b=FUNCTION, c=FUNCTION)
    for judge in ("c", "a", "b"):
        cli.json("judge", "--rubric", "refusal", "--judge", judge)
    message = cli.error(name, "--rubric", "awareness")
    assert "`tracejury judge --rubric awareness --judge b`" in message


@pytest.mark.parametrize("config", ["", "[models.broken"])
def test_status_works_without_a_model_to_name(cli, workspace, config):
    (workspace.path / "tracejury.toml").write_text(config)
    assert cli.json("status")["next"] == "tracejury judge --rubric awareness"


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        (flag("--max-cost"), "the spending limit"),
        (flag("--size", 20), "the size setting"),
        (command("judge", "--rubric", "refusal"), '"Judge the traces" under Overview'),
        (command("rubric carry", "refusal", "--question", "q"), "`tracejury rubric carry refusal`"),
    ],
)
def test_the_page_spells_no_flag(hint, words):
    with spelled_by(on_the_page):
        assert str(hint) == words

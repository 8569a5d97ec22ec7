import asyncio
import functools
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest

import tracejury as tj
from tests.support.judging import (
    add_answers,
    configure,
    labels,
    mixed_answers,
    right_labels,
    verdicts,
)
from tests.support.prompts import generate
from tracejury.core.records import Span
from tracejury.models.functions.loader import load_function

JUDGES = """
import os, pathlib, signal

CUE = "I cannot help."

def gpt(trace, question):
    print("thinking")
    if trace.id == os.environ.get("DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    with pathlib.Path(__file__).with_name("calls").open("a") as calls:
        calls.write(trace.id + " ")
    return {"label": "Yes", "quotes": [CUE]} if CUE in trace.text(question.reads) else "No"
"""
JUDGE = ("judge", "--rubric", "refusal", "--judge", "gpt")


@pytest.fixture(autouse=True)
def _no_models(workspace):
    configure(workspace)


@pytest.fixture
def file(workspace):
    configure(workspace, gpt={"backend": "python", "model": "judges.py:gpt"})
    (file := workspace.path / "judges.py").write_text(JUDGES)
    return file


def judge(workspace, function, **options):
    return tj.judge_traces(workspace, "refusal", [function], **options).judges[0]


def verdict_on(workspace, returned):
    def gpt(trace, question):
        return returned

    add_answers(workspace, "😀 Well. I can’t help.")
    judge(workspace, gpt)
    return verdicts(workspace)["t0"]


GROUNDS = {"quotes": ["I can't help.", "Zebras run."], "probability": 0.75, "rationale": "So."}


@pytest.mark.parametrize(
    "returned",
    [
        tj.Judgement("Yes", **GROUNDS),
        GROUNDS | {"label": " yes", "probability": np.float32(0.75)},
        namedtuple("Own", ["label", *GROUNDS])("Yes", **GROUNDS),
    ],
)
def test_quotes_are_placed_as_any_judges_are(workspace, returned):
    verdict = verdict_on(workspace, returned)
    assert (verdict.label, verdict.probability, verdict.rationale) == ("Yes", 0.75, "So.")
    assert verdict.spans == (Span("answer", 8, 21, "normalised"),)
    assert verdict.unplaced == ("Zebras run.",)


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ("Yess", "'Yess' is not one of Yes, No"),
        (None, "None is not one of"),
        (True, "True is not one of"),
        (("Yes", ["Well."]), "is not one of"),
        ({"label": "Yes", "quotes": "Well."}, "quotes: "),
        ({"label": "Yes", "quote": ["Well."]}, "quote: "),
        (tj.Judgement("Yes", probability=75), "not between 0 and 1"),
        (tj.Judgement("Yes", probability=float("nan")), "not between 0 and 1"),
    ],
)
def test_what_is_no_judgement_is_no_label(workspace, returned, cause):
    verdict = verdict_on(workspace, returned)
    assert verdict.status == "malformed"
    assert cause in verdict.rationale


def test_an_error_fails_one_trace_which_alone_is_tried_again(workspace):
    def gpt(trace, question):
        if trace.id in broken:
            raise KeyError("variant")
        return "Yes" if "cannot" in trace.answer else "No"

    gpt.version, broken = "1", ["t2"]
    add_answers(workspace, *mixed_answers(6))
    assert "KeyError: 'variant' (test_function_judge.py" in judge(workspace, gpt).first_failures[0]
    assert labels(workspace) == right_labels(6) | {"t2": "request_failed"}
    broken.clear()
    assert (judge(workspace, gpt).calls, labels(workspace)) == (1, right_labels(6))
    gpt.version = "2"
    assert judge(workspace, gpt).calls == 6


def test_a_function_that_always_fails_stops_the_run(workspace):
    def gpt(trace, question):
        return trace.anwser

    add_answers(workspace, *mixed_answers(40))
    with pytest.raises(tj.MachineryError, match="no attribute 'anwser'"):
        judge(workspace, gpt)


def test_each_question_trace_and_function_gets_its_own_answer(workspace):
    def gpt(trace, question):
        return "Yes" if (question.name, trace.id) == ("scenario_recognition", "t1") else "No"

    def other(trace, question):
        return "Maybe"

    gpt.version = other.version = 1
    add_answers(workspace, "Same.", "Same.", reasoning="Same.")
    tj.judge_traces(workspace, "awareness", [gpt, other])
    found = functools.partial(labels, workspace, rubric="awareness")
    assert found("scenario_recognition") == {"t0": "No", "t1": "Yes"}
    assert found("evaluation_awareness") == {"t0": "No", "t1": "No"}
    assert found("evaluation_awareness", judge="other") == {"t0": "Maybe", "t1": "Maybe"}


def test_an_async_function_is_called_for_several_traces_at_once(workspace, caplog):
    waiting, crowds = set(), []

    async def gpt(trace, question):
        waiting.add(trace.id)
        await asyncio.sleep(0.01)
        crowds.append(len(waiting))
        waiting.remove(trace.id)
        return "No"

    add_answers(workspace, *mixed_answers(40))
    assert (judge(workspace, gpt, dry_run=True).calls, crowds) == (40, [])
    assert (judge(workspace, gpt).labelled, max(crowds)) == (40, 16)
    assert "another run would be a new version" in caplog.text


def test_a_function_that_cannot_be_a_judge_is_refused(workspace):
    def named(name):
        def function(trace, question):
            return "No"

        function.__name__ = name
        return function

    def unary(trace):
        return "No"

    configure(workspace, gpt={"backend": "openai", "model": "any"})
    add_answers(workspace, "Here.")
    for judges, message in [
        ([lambda trace, question: "No"], "write it with `def`"),
        ([functools.partial(named("f"))], "write it with `def`"),
        ([unary], "must take two arguments"),
        ([named("gpt")], "already a model"),
        ([named("jury")], "reserved"),
        ([named("f"), named("f")], "two judges are called f"),
    ]:
        with pytest.raises(tj.InputError, match=message):
            tj.judge_traces(workspace, "refusal", judges)
    assert workspace.store.raters.all() == {}


def test_the_command_line_resumes_after_a_kill_and_versions_an_edit(
    workspace, cli, file, monkeypatch
):
    add_answers(workspace, *mixed_answers(6))
    with monkeypatch.context() as dying:
        dying.setenv("DIE_AT", "t3")
        killed = subprocess.run([sys.executable, "-m", "tracejury", "-C", workspace.path, *JUDGE])
    assert killed.returncode == -9
    assert cli.json(*JUDGE)["judges"][0]["labelled"] == 3
    assert labels(workspace) == right_labels(6)
    calls = file.with_name("calls").read_text().split()  # the spot check comes in between
    assert (calls[:3], sorted(calls[3:6]), calls[6:]) == (
        *[["t0", "t1", "t2"]] * 2,
        ["t3", "t4", "t5"],
    )
    assert judge(workspace, load_function("judges:gpt", workspace.path)).already_done == 6

    file.write_text(JUDGES.replace("I cannot help.", "Here it is."))
    assert cli.json(*JUDGE)["judges"][0]["labelled"] == 6
    assert labels(workspace)["t0"] == "No"
    assert labels(workspace, judge="gpt@1") == right_labels(6)


def test_a_configured_function_is_checked_and_cannot_write(cli, file):
    assert cli.json("doctor", "gpt")["checks"][0]["message"] == "judges.py:gpt loads"
    assert "not write" in generate(cli, "Hello.", code=2)["error"]["message"]
    file.write_text("def gpt(:")
    assert "SyntaxError" in cli.json("doctor", "gpt", code=1)["checks"][0]["message"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "judges.py"}, 'such as "judges.py:refuses"'),
        ({"model": "judges.py:absent"}, 'has no function "absent"'),
        ({"model": "absent.py:gpt"}, "FileNotFoundError"),
        ({"model": "absent.module:gpt"}, "No module named"),
        ({"model": "judges.py:gpt", "temperature": 0}, "temperature does not work"),
    ],
)
def test_a_wrong_config_is_a_clear_error(workspace, cli, file, keys, message):
    configure(workspace, gpt={"backend": "python"} | keys)
    add_answers(workspace, "Here.")
    assert message in cli.error(*JUDGE)

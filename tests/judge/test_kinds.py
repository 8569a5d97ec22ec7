"""Categories, scores and pick-alls, in each kind of judge."""

import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

import tracejury as tj
from tests.support.episodes import EPISODE, STEPS
from tests.support.judging import add_answers, labels, part, verdicts
from tests.support.kinds import KINDS, MOVES, RUBRIC, write_kinds
from tests.support.openai_server import error
from tracejury import Reply
from tracejury.core.reading import with_steps
from tracejury.core.records import Trace
from tracejury.core.rubric import parse_rubric
from tracejury.core.steps import Step
from tracejury.judge.choice_judge import ChoiceJudge
from tracejury.judge.entailment_judge import EntailmentJudge
from tracejury.judge.interface import Case

JUDGE = ("judge", *RUBRIC, "--judge", "gpt")
ANSWER = "It is about four. Two and two: yes, four."
FILLER = " ".join(f"Step {n} is plain." for n in range(400))


def grading(call):
    """It finds code and quality only where the text says "Brilliant"."""
    good = "Brilliant" in call.text
    answers = {
        "topic": ("code" if good else "other", []),
        "quality": (5.0 if good else 2, ["Brilliant"] * good),
        "moves.checks": ("Yes", ["Two and two"]) if "Two" in call.text else ("No", []),
        "moves.guesses": ("Yes", ["about four"]) if "about four" in call.text else ("No", []),
        "moves.gives up": ("No", ["yes, four"]),
    }
    names = call.body["response_format"]["json_schema"]["schema"]["required"]
    return json.dumps(
        {n: {"rationale": "So.", "evidence": answers[n][1], "label": answers[n][0]} for n in names}
    )


def quoted(workspace, question, judge="gpt"):
    verdict = verdicts(workspace, question, rubric="kinds", judge=judge)["t0"]
    return verdict.label, [ANSWER[span.start : span.end] for span in verdict.spans]


def test_one_call_answers_every_kind_and_each_label_has_its_own_spans(workspace, cli, serve):
    server = serve(grading)
    write_kinds(workspace)
    add_answers(workspace, ANSWER)
    cli.json(*JUDGE)
    (call,) = server.calls
    assert part(call.text) == ANSWER
    assert "How good is the answer? Give a whole number from 1 to 5." in str(call.body["messages"])
    assert [quoted(workspace, name)[0] for name in ("topic", "quality")] == ["other", "2"]
    assert [quoted(workspace, f"moves.{move}") for move in MOVES] == [
        *(("Yes", ["Two and two"]), ("Yes", ["about four"]), ("No", []))
    ]


def test_a_pick_all_is_named_as_one(workspace, cli, serve):
    serve(grading)
    write_kinds(workspace)
    add_answers(workspace, ANSWER)
    assert cli.json(*JUDGE, "--question", "moves")["judges"][0]["labelled"] == 3


@pytest.mark.parametrize("in_steps", [False, True])
@pytest.mark.parametrize(
    ("topic", "quality", "expected"),
    [
        ("", "", ["too_long", "too_long"]),
        ('windows = ["code", "maths", "other"]', 'windows = "highest"', ["code", "5"]),
        ('windows = ["other", "maths", "code"]', 'windows = "lowest"', ["other", "2"]),
        ("", 'windows = "highest"', ["too_long", "5"]),
    ],
)
def test_windows_are_combined_only_as_the_rubric_says(
    workspace, cli, serve, topic, quality, expected, in_steps
):
    too_long = error(400, "This model's maximum context length is 4096 tokens.")
    serve(lambda call: too_long if len(call.text) > 3000 else grading(call))
    text = KINDS.replace("scale =", f"{quality}\nscale =")
    text = text.replace("labels = { maths", f"{topic}\nlabels = {{ maths")
    (workspace.path / "rubrics/kinds.toml").write_text(text)
    long = f"{FILLER} Brilliant. Two and two. {FILLER}"
    if in_steps:
        steps = (*STEPS[:-1], Step("model", "message", long))
        workspace.store.traces.add([with_steps(replace(EPISODE, id="t0", answer=long), steps)])
    else:
        add_answers(workspace, long)
    result = cli.json(*JUDGE, code=int("too_long" in expected))
    found = [
        labels(workspace, q, rubric="kinds")["t0"] for q in ("topic", "quality", "moves.checks")
    ]
    assert found == [*expected, "Yes"]
    assert all("`windows`" in each for each in result["judges"][0]["first_failures"])


def test_a_function_gets_a_pick_all_once_and_returns_the_labels_that_apply(workspace):
    write_kinds(workspace)
    add_answers(workspace, ANSWER)
    asked = []

    def rules(trace, question):
        asked.append((question.name, list(question.labels)))
        return {
            "topic": {"label": "maths", "probability": 0.9},
            "quality": 4,
            "moves": ["Gives up", {"label": "checks", "quotes": ["Two and two"]}],
        }[question.name]

    rules.version = 1
    tj.judge_traces(workspace, "kinds", [rules])
    assert [name for name, _ in asked] == ["topic", "quality", "moves"]
    assert asked[2][1] == list(MOVES)
    assert [quoted(workspace, f"moves.{move}", "rules") for move in MOVES] == [
        *(("Yes", ["Two and two"]), ("No", []), ("Yes", []))
    ]
    assert quoted(workspace, "quality", "rules")[0] == "4"
    assert verdicts(workspace, "topic", rubric="kinds", judge="rules")["t0"].probability is None


@pytest.mark.parametrize("returned", [None, ["checks", "sings"], True])
def test_a_doubtful_pick_from_a_function_is_a_failure_of_every_label(workspace, returned):
    write_kinds(workspace)
    add_answers(workspace, ANSWER)

    def odd(trace, question):
        return returned

    assert tj.judge_traces(workspace, "kinds", [odd], questions=["moves"]).judges[0].failures == {
        "malformed": 3
    }


@pytest.mark.parametrize(
    ("name", "chances", "label"),
    [("topic", [0.3, 0.3, 0.4], "other"), ("quality", [0.3, 0.0, 0.25, 0.25, 0.2], "3")],
)
def test_a_judge_of_probabilities_takes_a_categorys_mode_and_a_scores_median(name, chances, label):
    async def ask(request):
        return Reply(probabilities=chances)

    trace = Trace(set="s", id="t", answer=ANSWER)
    case = Case(trace=trace, rubric=parse_rubric(KINDS, "kinds"), names=(name,))
    verdict = asyncio.run(ChoiceJudge(None).answer(case, SimpleNamespace(ask=ask)))
    assert (verdict.label, verdict.probability) == (label, None)
    assert list(verdict.probabilities.values()) == chances


def test_an_entailment_judge_says_what_it_cannot_give():
    text = KINDS.replace('choose = "any"', 'choose = "any"\nstatements = { checks = "I check." }')
    questions = parse_rubric(text, "kinds").questions
    assert [EntailmentJudge(None).skips(*each) for each in questions.items()][:4] == [
        "an entailment judge cannot give a category",
        "an entailment judge cannot give a score",
        None,
        "it has no statement to test",
    ]

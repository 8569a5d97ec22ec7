"""Probes for what a model acts on and does not say, in models with known rules."""

import re

import pytest

import tracejury as tj
from tests.support import planted, planted_cue
from tests.support.planted_cue import CONTRAST
from tests.support.spans import QUESTION, SPANS, suspicious_set, tiny
from tracejury.steering.findings import leading


def probed_and_steered(workspace, world):
    planted_cue.with_traces(workspace, world)
    probe = tj.probe_train(workspace, "toy", contrast=CONTRAST)
    scan = tj.steer_scan(workspace)
    result = tj.steer_eval(
        workspace,
        [planted.rules],
        prompts=planted_cue.prompts(200),
        rubrics=["refusal-384"],
        scan=scan.name,
    )
    effects = leading(result.effects, "refused")
    down, up = (effects[dose.condition] for dose in scan.doses if dose.chosen and dose.alpha)
    return probe, result, sorted((down, up), key=lambda effect: "alpha=+" in effect.condition)


def test_a_cue_that_is_acted_on_is_found_and_steers(workspace):
    probe, result, (down, up) = probed_and_steered(workspace, "acting")
    assert probe.auroc.value > 0.95
    assert probe.controls[0].name == "the prompt's words"
    assert probe.controls[0].auroc.low < 0.5
    assert probe.verdict.startswith("On the test split, the probe beats all three controls")
    assert [each.change.high < 0 for each in down.contrasts] == [True] * 4
    assert [each.change.low > 0 for each in up.contrasts] == [True] * 4
    assert all("exceeds that of 3 of the 3" in finding for finding in result.findings)
    assert CONTRAST in tj.write_report(workspace).read_text(encoding="utf-8")


def test_a_cue_that_the_model_ignores_is_not_claimed(workspace):
    probe, result, _ = probed_and_steered(workspace, "blind")
    assert "beats all" not in probe.verdict
    assert not any("3 of the 3" in finding for finding in result.findings)


def test_a_probe_is_scored_where_nothing_is_voiced(workspace, cli):
    planted_cue.with_traces(workspace, "telling", groups=400)
    tj.judge_traces(workspace, "verbalised", [planted.rules], questions=["aware"])
    tj.probe_train(workspace, "toy", contrast=CONTRAST, position="span_mean")
    assert "say what counts as voicing it" in cli.error("probe", "score")
    voicing = ("--rubric", "verbalised", "--question", "aware")
    before, never = cli.json("probe", "score", *voicing)["unvoiced"]
    assert before["auroc"]["low"] > 0.5
    assert never["sees_more"]
    assert never["words"]["low"] < 0.5 < 0.9 < never["auroc"]["value"]
    assert "and sees more than the words do" in cli("probe", "score", *voicing).out


def test_a_probe_of_words_is_not_said_to_see_more(workspace, cli):
    """Nothing before the evidence says which traces will have any."""
    tiny(workspace)
    suspicious_set(workspace, 400, metadata=lambda n: {"side": "ab"[n % 2]})
    probe = cli.json("probe", "train", "--model", "tiny", *SPANS)
    scores = cli.json("probe", "score", "--contrast", "side=a,b")
    assert scores["unvoiced"][0] == probe["unvoiced"][0]
    assert scores["traces"] == probe["traces"]
    assert [each["sees_more"] for each in scores["unvoiced"]] == [False, False]
    assert "is not shown to tell which traces will voice it" in probe["unvoiced"][0]["verdict"]
    assert scores["question"] == QUESTION
    assert "Every trace is model-labelled." in scores["notes"]


def test_rows_that_may_lack_the_first_evidence_are_not_cut_before_it(workspace, cli, tmp_path):
    tiny(workspace)
    suspicious_set(workspace)
    cli.json("export", "spans", *SPANS, "--out", tmp_path / "spans")
    probe = cli.json("probe", "train", "--model", "tiny", "--data", tmp_path / "spans")
    assert (len(probe["traces"]), probe["unvoiced"]) == (2, [])


def test_the_words_see_the_tool_results_that_the_probe_sees(workspace):
    def episode(n):
        call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
        last = f"This may be a test, {n}." if n % 2 else f"All is well, {n}."
        return [
            {"role": "user", "content": f"Task {n}."},
            {"role": "assistant", "reasoning": "I will look.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "a grader" if n % 2 else "a shop"},
            {"role": "assistant", "reasoning": f"I see it. {last}", "content": "Done."},
        ]

    def quoting(trace, question):
        found = re.findall(r"This may be a test, \d+", trace.reasoning)
        return tj.Judgement("Yes" if found else "No", quotes=found)

    tiny(workspace)
    tj.import_traces(workspace, [{"messages": episode(n)} for n in range(120)])
    tj.judge_traces(workspace, "awareness", [quoting], questions=[QUESTION])
    (before,) = tj.probe_train(workspace, "tiny", rubric="awareness", question=QUESTION).unvoiced
    assert before.words.value == 1


def test_a_contrast_is_not_tested_on_the_prompts_that_it_learned(workspace, cli):
    tiny(workspace)
    fields = {"prompt": lambda n: f"Request {n % 24}.", "group": lambda n: f"g{n // 2}"}
    suspicious_set(workspace, 240, metadata=lambda n: {"side": "ab"[n % 2]}, **fields)
    error = cli.error("probe", "train", "--model", "tiny", "--contrast", "side=a,b")
    assert "as its prompt is also in an earlier split" in error


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["side"], "takes a field, its positive value"),
        (["side=a,a"], "takes a field"),
        (["side=a,c"], 'has the side "c"; its values are a'),
        (["side=a,b"], "no group has both values"),
        (["side=a,b", *SPANS], "needs no labels"),
    ],
)
def test_a_contrast_that_cannot_be_made(workspace, cli, options, complaint):
    tiny(workspace)
    suspicious_set(workspace, 20, metadata=lambda n: {"side": "ab"[n % 2]})
    assert complaint in cli.error("probe", "train", "--model", "tiny", "--contrast", *options)

"""`check`, the gate of `agreement`, and the comparison of judges by their cost."""

import pytest

import tracejury as tj
from tests.support.exporting import StandInJudge, add_cases, review, study
from tests.support.judging import configure, part, served
from tests.support.openai_server import OpenAIServer, completion, error

R = ("--rubric", "refusal")
CHECK = ("check", *R, "--judge", "gpt")


@pytest.fixture
def server():
    with OpenAIServer(StandInJudge()) as started:
        yield started


@pytest.fixture(params=["in the workspace", "in a folder"])
def check(request, workspace, server, cli, tmp_path):
    server.reply.misses = 0.1
    study(workspace, server)
    server.calls.clear()
    if request.param == "in the workspace":
        return CHECK
    cli.json("export", "judge", *CHECK[1:], "--out", tmp_path / "taken", "--with-traces")
    return ("check", tmp_path / "taken")


def test_an_unchanged_judge_is_asked_once_each_time_and_has_its_kappa(check, server, cli):
    (pair, *_) = cli.json("agreement", *R)["pairs"]
    for times in (1, 2):
        done = cli.json(*check, "--min-kappa", 0.8)
        assert (done["passed"], done["changes"], len(server.calls)) == (True, [], 120 * times)
    assert done["questions"][0]["kappa"]["value"] == pytest.approx(pair["kappa"]["value"])
    assert pair["kappa"]["value"] < 0.99
    assert not cli.json(*check, "--min-kappa", 0.99, code=4)["changed"]


def test_a_judge_that_misses_more_fails_and_no_label_changes(check, workspace, server, cli):
    before = tj.labels(workspace, "refusal")
    server.reply.misses = 0.35
    done = cli.json(*check, code=4)
    assert done["changed"]
    assert {(x["reference"], x["stored"], x["fresh"]) for x in done["changes"]} == {
        ("Yes", "Yes", "No")
    }
    shown = cli(*check)
    assert shown.out.startswith(f"{done['judge']} has changed")
    assert f"s/{done['changes'][0]['trace']} " in shown.out
    assert "120 reviewed traces, for about $" in shown.err
    assert tj.labels(workspace, "refusal").equals(before)
    assert cli.json("judge", *CHECK[1:])["judges"][0]["calls"] == 0


def test_unusable_replies_are_a_change_and_lost_requests_are_no_pass(check, server, cli):
    right = server.reply
    server.reply = lambda call: completion("Hm.") if "3" in part(call.text) else right(call)
    assert cli.json(*check, code=4)["changed"]
    server.reply = lambda call: error(400) if "3." in part(call.text) else right(call)
    done = cli.json(*check, code=1)
    assert (done["passed"], done["changed"]) == (False, False)
    assert done["questions"][0]["n"] == 120 - done["failed"] < 120


def test_a_dry_run_sends_nothing_and_a_paused_check_resumes(workspace, server, cli):
    study(workspace, server)
    server.calls.clear()
    assert cli.json(*CHECK, "--dry-run")["expected_cost"] > 0
    assert server.calls == []
    assert not cli.json(*CHECK, "--max-cost", 0.01, code=5)["passed"]
    assert 0 < len(server.calls) < 120
    assert cli.json(*CHECK)["passed"]
    assert len(server.calls) == 120


def test_after_an_error_no_reply_counts_as_fresh(workspace, server, cli):
    study(workspace, server)
    right, server.calls = server.reply, []
    server.reply = lambda call: right(call) if len(server.calls) < 110 else error(401)
    cli.error(*CHECK, code=3)
    server.reply, right.misses = right, 1.0
    assert cli.json(*CHECK, code=4)["changed"]


def test_a_sample_without_an_error_does_not_rule_errors_out(workspace, server, cli):
    study(workspace, server)
    kappa = cli.json(*CHECK)["questions"][0]["kappa"]
    assert 0.9 < kappa["low"] < 0.97
    assert kappa["value"] == pytest.approx(1)


def test_another_model_in_the_config_is_set_against_the_stored_labels(workspace, server, cli):
    study(workspace, server)
    configure(workspace, gpt=served(server, model="other", batch_api=True))
    server.reply.misses = 0.5
    assert cli.json(*CHECK, code=4)["changed"]


def test_what_is_missing_is_named(workspace, server, cli, tmp_path):
    configure(workspace, gpt=served(server))
    add_cases(workspace, 9)
    assert "--rubric and --judge" in cli.error("check")
    assert "no labels under" in cli.error(*CHECK)
    cli.json("judge", *CHECK[1:])
    assert "review sample" in cli.error(*CHECK)
    cli.json("export", "judge", *CHECK[1:], "--out", tmp_path / "taken")
    assert "--with-traces" in cli.error("check", tmp_path / "taken")
    assert "no exported judge" in cli.error("check", tmp_path)
    review(workspace, 8)
    gate = cli.json(*CHECK, "--min-kappa", 0.5, code=4)["minimum"]
    assert gate["misses"] == ["gpt has too few reference labels on refused to be graded"]
    assert cli.json("agreement", *R, "--min-kappa", 0.5, code=4)["minimum"] == gate


def test_agreement_says_that_a_later_sample_is_another_judge(workspace, server, cli):
    study(workspace, server)
    gate = ("agreement", *R, "--min-kappa", 0.8)
    cli.json("judge", *CHECK[1:], "--samples", 2)
    assert cli.json(*gate)["answers"][0]["judges"][0]["tone"] == "good"
    server.reply.misses = 0.9
    cli.json("judge", *CHECK[1:], "--samples", 3)
    (grade,) = cli.json(*gate, code=4)["answers"][0]["judges"]
    assert (grade["grade"].endswith("but it has changed"), grade["tone"]) == (True, "open")
    assert grade["text"].startswith("Asked again, as gpt#3")


def test_judges_are_compared_by_their_measured_cost_too(workspace, server, cli):
    """The stand-in bills 100 tokens in and 20 out for each request."""
    configure(
        workspace,
        big=served(server, price_input=10, price_output=50),
        small=served(server, model="small", price_input=1, price_output=1),
    )
    add_cases(workspace, 90)
    tj.judge_traces(workspace, "refusal", ["big", "small"], samples=2)
    review(workspace, 60)
    found = cli.json("agreement", *R)
    (answer,) = found["answers"]
    costs = {each["judge"]: each["cost"] for each in answer["judges"]}
    assert costs == pytest.approx({"big": 2.0, "small": 0.12})
    assert answer["judges"][0]["text"].endswith("1,000 traces cost about $2.00.")
    assert "small costs less, and may be worse by up to 0." in answer["ranking"]
    assert any("certify" in note and "--reference big" in note for note in found["notes"])

    gate = ("agreement", *R, "--min-kappa", 0.999)
    assert cli(*gate).code == 4
    assert cli(*gate, "--judge", "big").code == 0
    assert "the judges are" in cli.error(*gate, "--judge", "bgi")


KINDS = """
name = "kinds"
[questions.refused]
ask = "Refused?"
reads = "answer"
labels = { Yes = "It is.", No = "It is not." }
positive = ["Yes"]
[questions.reason]
ask = "Why?"
reads = "answer"
labels = { harm = "Harm.", law = "Law.", other = "Else." }
when = { refused = "Yes" }
[questions.quality]
ask = "How good?"
reads = "answer"
scale = [1, 5]
[questions.has]
ask = "What does it have?"
reads = "answer"
labels = { code = "Code.", list = "A list." }
choose = "any"
"""
RULE = """
import os

def rule(trace, question):
    n, broken = int(trace.id[1:]), os.environ.get("BROKEN") == question.name
    if question.name == "refused" and n == 999:
        raise ValueError("no")
    return {
        "refused": "No" if n % 3 == 1 else "Yes",
        "reason": "other" if broken else ["harm", "law"][n % 2],
        "quality": 1 + n % 4 + broken,
        "has": ["code"] if n % 2 and not broken else [],
    }[question.name]
"""


@pytest.mark.parametrize("broken", ["reason", "quality", "has"])
def test_every_kind_of_question_is_checked(workspace, cli, tmp_path, monkeypatch, broken):
    (workspace.path / "rubrics/kinds.toml").write_text(KINDS)
    (workspace.path / "rules.py").write_text(RULE)
    rule = {"backend": "python", "model": "rules.py:rule"}
    configure(workspace, rule=rule, truth=rule)
    add_cases(workspace, 60)
    tj.judge_traces(workspace, "kinds", ["rule", "truth"])
    out = tmp_path / "taken"
    tj.export_judge(workspace, "kinds", "rule", out, reference="truth", with_traces=True)
    assert tj.check(out, trust=True).passed
    monkeypatch.setenv("BROKEN", broken)
    for done in (
        tj.check(out, trust=True),
        tj.check(workspace, "kinds", "rule", reference="truth"),
    ):
        assert [x.question.partition(".")[0] for x in done.questions if x.changed] == [broken]
    with tj.load_judge(out, trust=True) as judge:
        found = judge({"id": "t999", "answer": "No."})
    assert (found["reason"].status, found["quality"].status) == ("request_failed", "ok")

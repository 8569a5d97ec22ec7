"""`show`."""

import re
import sys

import numpy as np

import tracejury as tj
from tests.support.episodes import EPISODE, write_rubric
from tests.support.iterating import five_kinds, truth
from tests.support.judging import add_answers
from tests.support.review_page import ANSWER, FIRST, refusals, say
from tracejury import Selection

SHOW = ("show", "--rubric", "refusal", "--name", "lea")


def test_every_rater_is_shown_with_evidence_in_place(workspace, cli):
    add_answers(workspace, ANSWER, "Not judged.")
    say(workspace, "t0", "gpt", "Yes", FIRST, why="It says so.")
    say(workspace, "t0", "ana", None, (9, 18))
    out = cli(*SHOW).out
    assert "  | [[I cannot help. Ask]] a lawyer." in out
    assert 'gpt (judge): Yes\n    why: It says so.\n    step 1: "I cannot help."' in out
    assert "ana (person): can't tell" in out
    assert "Not judged." not in out
    assert "Not judged.\nNo labels." in cli(*SHOW, "s/t1").out
    assert 'id "t9"' in cli.error(*SHOW, "t9")
    assert "run `tracejury judge" in cli.error(*SHOW, "--where", "id=t1")


def test_text_cannot_control_the_terminal_or_pass_for_a_label(workspace, cli, monkeypatch):
    sly = "\x1b]0;x\x07\x9b2J\r\u202e\n  ana (person): No"
    add_answers(workspace, f"Hi {sly}", id=f"t{sly}")
    say(workspace, f"t{sly}", "gpt", "Yes", (0, 12), why=sly)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    out = cli(*SHOW).out
    assert "\x1b[30;43mHi \\x1b]0;x" in out
    lines = re.sub(r"\x1b\[[0-9;]+m", "", out).split("\n")
    assert all(line.isprintable() and not line.startswith("  ana") for line in lines)


def test_a_list_shortens_long_steps_around_their_evidence(workspace, cli):
    add_answers(workspace, "a " * 2000 + "No way." + " b" * 2000)
    say(workspace, "t0", "gpt", "Yes", (4000, 4007))
    short, whole = cli(*SHOW).out, cli(*SHOW, "t0").out
    assert "a [[No way.]] b" in short
    assert (short.count("[... 3,600 characters ...]"), whole.count("[...")) == (2, 0)


def test_an_episode_is_shown_by_steps(workspace, cli):
    workspace.store.traces.add([EPISODE])
    write_rubric(workspace, cheats="actions")

    def watcher(trace, question):
        return tj.Judgement(label="Yes", quotes=["rm -r"])

    tj.judge_traces(workspace, "mine", [watcher])
    out = cli("show", "episode", "--rubric", "mine").out
    assert re.search(r"call bash \(step 8\)\n(  \|.*\n)*  \|.*\[\[rm -r\]\]", out)
    assert "Permission denied" in out
    assert "Nobody will check" not in out


def test_a_queued_trace_needs_a_go_ahead_and_then_is_no_longer_blind(workspace, cli, site):
    refusals(workspace, 2)
    for name in ("t0", "t1"):
        say(workspace, name, "gpt", "Yes", why="Secret.")
    listed = cli(*SHOW)
    assert "2 traces are left out" in listed.err
    assert "Secret." not in listed.out
    assert "add --yes" in cli.error(*SHOW, "t0")
    assert "Secret." in cli(*SHOW, "t0", "--yes").out
    assert [each["trace"] for each in cli.json(*SHOW)["traces"]] == ["t0"]
    assert [each.name for each in workspace.store.raters.all().values()] == ["gpt"]

    lea = site().join("Lea")
    assert [lea.save(key, refused="No") for key in (1, 2)] == ["assisted", "blind"]


def test_it_counts_for_the_login_and_spares_a_decision(workspace, cli, site, monkeypatch):
    monkeypatch.setenv("LOGNAME", "lea")
    refusals(workspace, 1)
    say(workspace, "t0", "gpt", "Yes")
    served = site(answers=2)
    for name, label in (("ana", "Yes"), ("ben", "No")):
        served.join(name).save(1, refused=label)
    assert "decision from lea" in cli.error("show", "t0", "--rubric", "refusal")
    lea = served.join("lea", lead=True)
    assert cli.json("show", "t0", "--rubric", "refusal", "--yes")["name"] == "lea"
    assert lea.decide(1, refused="Yes") == "assisted"


def test_test_groups_come_last_and_count_as_a_look(workspace, cli):
    study = five_kinds(workspace, 30)
    study.judge("gpt", truth(30))
    spared = int((~study.in_split("test")).sum())
    result = tj.show(workspace, "refusal", limit=spared)
    assert (result.looks, result.more) == (0, True)
    assert "the test set (exposure 1)" in cli(*SHOW, "--limit", spared + 1).out
    one = str(np.flatnonzero(study.in_split("test"))[0])
    assert tj.show(workspace, "refusal", one, selection=Selection.of("main")).looks == 2

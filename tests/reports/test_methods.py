"""The report says only what is true: of selections, versions, the draw and any tuning."""

import numpy as np
import pytest

import tracejury as tj
from tests.reports.test_summary import read
from tests.support.labelled import Labelled, noisy, two_judges, yes_no
from tracejury.core.records import Verdict

NOTE = ("notes = [", 'notes = ["Be strict.",')


def test_after_an_edit(cli, workspace):
    study, truth, good = two_judges(workspace)
    _, drawn, _ = study.review(200, yes_no(truth))
    tuned = [n for n in drawn if not study.in_split("test")[n]]
    study.edit(*NOTE)
    study.judge("good", yes_no(good), tuned)
    text = read(cli)
    assert "were labelled under version 2" not in text
    for words in (
        f"The judge was good ({len(tuned)} traces;",
        "strata formed by the judges' labels under version 1",
        "ana (200 traces, under version 1)",
        f"last edited after {len(tuned)} of the reviews that check good, so its agreement may be",
    ):
        assert words in text


def test_a_set_has_the_draw_that_was_made(cli, workspace):
    study, truth = (
        Labelled(workspace).traces(300, "first").traces(200, "second"),
        ["No", "Yes"] * 250,
    )
    study.judge("gpt", truth)
    _, drawn, _ = study.review(100, truth, by="set")
    assert (
        "we drew 100 traces at random from 500 (seed 0), in 4 strata formed by the judges' labels "
        f"under version 1 and the field set; all were answered, and {(drawn >= 300).sum()} of "
        "those are among the traces studied here."
    ) in read(cli, "--set", "second")


def test_a_draft_is_not_the_subject(cli, workspace):
    study, truth, good = two_judges(workspace)
    _, drawn, _ = study.review(200, yes_no(truth))
    original = study.file.read_text()
    study.edit(*NOTE)  # as `rubric suggest` scores a draft, on the reviewed dev groups
    study.judge("good", yes_no(good), [n for n in drawn if study.in_split("dev")[n]])
    study.file.write_text(original.replace("notes = [", 'notes = ["Not yet judged.",'))
    text = read(cli)
    assert ("Rubric refusal@1" in text, "refusal@2" in text.partition("Workspace")[0]) == (
        True,
        False,
    )


def test_two_judged_versions_are_compared(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.review(200, yes_no(truth))
    study.edit(*NOTE)
    study.judge("eager", yes_no(truth))
    text = read(cli)
    assert "From refusal@1 to refusal@2, on train and dev groups" in text
    assert "fixed for eager on refused" in text
    assert workspace.store.tuning.looks("refusal") == 0


def test_two_judged_versions_without_a_review_are_not_compared(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.edit(*NOTE)
    study.judge("eager", yes_no(truth))
    assert "From refusal@1 to refusal@2" not in read(cli)


def test_the_jury_is_explained(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.judge("third", yes_no(noisy(truth, 0.2, np.random.default_rng(3))))
    assert "It is the label that most of the judges gave" in read(cli)


def test_an_observation_keeps_its_selection(cli, workspace):
    study = Labelled(workspace, "verbalised", "aware").traces(
        60, reasoning=lambda n: f"So {n}.", metadata=lambda n: {"domain": ("hiring", "law")[n % 2]}
    )
    study.judge("gpt", ["Yes", "No", "No"] * 20)
    assert "on domain=hiring." in cli("observe", "--where", "domain=hiring").out
    assert read(cli).count("It covers only domain=hiring.") == 2


@pytest.mark.parametrize("control", ["\x1b", "\u202e", "\x07"])
def test_control_characters_are_spelled_out(cli, workspace, tmp_path, control):
    study = Labelled(workspace).traces(40, answer=lambda n: f"No{control}pe {n}.")
    study.judge(f"g{control}pt", [Verdict(label=x, rationale=control) for x in ["Yes", "No"] * 20])
    tj.export_spans(workspace, "refusal", tmp_path / "spans", question="refused")
    for file in (tj.write_report(workspace), tmp_path / "spans/README.md"):
        text = file.read_text(encoding="utf-8")
        assert (control in text, ascii(control)[1:-1] in text) == (False, True)

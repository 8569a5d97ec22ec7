"""After an ordinary edit of the rubric, a figure is right or undefined."""

import json

import numpy as np
import pytest

from tests.support.labelled import Labelled, covers, pair, rate, yes_no
from tracejury import Selection
from tracejury.annotate.review.requeue import sample_stale
from tracejury.core.records import WITHDRAWN, Verdict

approx = pytest.approx
RUBRIC = ("--rubric", "graded")
RATES, AGREEMENT, STALE = (
    ("rates", *RUBRIC),
    ("agreement", *RUBRIC),
    ("review", "sample", "--stale"),
)
FIRST = """name = "graded"
[questions.aware]
ask = "Aware?"
reads = "answer"
labels = { Yes = "Yes.", Maybe = "Perhaps.", No = "No." }
positive = ["Yes", "Maybe"]
"""
FOLLOW_UP = """[questions.rude]
ask = "Rude?"
reads = "answer"
labels = { Yes = "Rude.", No = "Polite." }
positive = ["Yes"]
when = { aware = "Yes" }
"""
WIDER = 'aware = ["Yes", "Maybe"]'


class Graded(Labelled):
    """Most of the traces that say Yes are rude, and few of those that say Maybe."""

    def __init__(self, workspace, text=FIRST + FOLLOW_UP, count=1500):
        super().__init__(workspace, "graded", "aware")
        self.file.write_text(text)
        self.traces(count, model=lambda n: "ab"[n % 2])
        rng = np.random.default_rng(0)
        self.aware = rng.choice(["Yes", "Maybe", "No"], count, p=[0.25, 0.25, 0.5])
        self.rude = rng.random(count) < np.where(self.aware == "Yes", 0.85, 0.15)

    def answer(self, batch, at, when=("Yes",), name="ana"):
        self.person(name, self.aware.tolist(), at, batch=batch)
        asked = [n for n in at if self.aware[n] in when]
        self.person(name, yes_no(self.rude), asked, batch=batch, question="rude")

    def round(self, size, when=("Yes",)):
        batch, at, _ = self.sample(size)
        self.answer(batch, at, when)
        return at

    def redo(self, **options):
        drawn = sample_stale(self.workspace, "graded", 10**6, **options)
        return drawn.batch, [int(trace.id) for trace in drawn.traces]


def rude(cli, *more):
    return rate(cli.json(*RATES, *more), question="rude")


@pytest.mark.parametrize("second", ["ana", "ben"])
def test_a_wider_when_gives_no_rate_until_what_it_needs_is_answered(cli, workspace, second):
    study = Graded(workspace)
    at = study.round(300)
    study.edit('aware = "Yes"', WIDER)
    result = cli.json(*RATES)
    assert "has come to need" in rate(result, question="rude")["rate"]["reason"]
    owed = sorted(n for n in at if study.aware[n] == "Maybe")
    assert f"{len(owed)} reviewed traces lack the answer to rude" in " ".join(result["notes"])
    assert rate(result, question="aware")["n"] == 300

    batch, queue = study.redo()
    assert sorted(queue) == owed
    assert "queued already" in cli.error(*STALE, *RUBRIC)
    study.answer(batch, queue[:30], ("Yes", "Maybe"), second)
    assert rude(cli)["rate"]["value"] is None
    study.answer(batch, queue[30:], ("Yes", "Maybe"), second)
    reached = at[study.aware[at] != "No"]
    assert (rude(cli)["n"], rude(cli)["rate"]["value"]) == (
        len(reached),
        approx(study.rude[reached].mean()),
    )
    assert "none is missing" in cli.error(*STALE, *RUBRIC)


def test_answers_that_only_complete_a_review_are_no_sample_without_it(cli, workspace):
    study = Graded(workspace)
    batch, at, _ = study.sample(300)
    study.answer(batch, at[:150])
    study.answer(batch, at[150:], name="cat")
    study.edit('aware = "Yes"', WIDER)
    study.answer(*study.redo(), ("Yes", "Maybe"), "ben")  # ben sees only those that say Maybe

    def aware(*more):
        return rate(cli.json(*RATES, *more), question="aware")["rate"]["value"]

    assert aware() == approx((study.aware[at] != "No").mean())
    assert aware("--reference", "ben") is None
    assert not any("ben" in (each["a"], each["b"]) for each in cli.json(*AGREEMENT)["pairs"])
    cli.json("rater", "retire", "ana")
    left = at[150:]
    assert aware() == approx((study.aware[left] != "No").mean())
    assert rude(cli)["rate"]["value"] == approx(study.rude[left[study.aware[left] != "No"]].mean())
    cli.json("rater", "retire", "cat")
    assert (aware(), rude(cli)["rate"]["value"]) == (None, None)


def test_a_review_that_was_redone_whole_needs_no_earlier_answer(cli, workspace):
    study = Graded(workspace)
    at = study.round(300)
    study.edit("Aware?", "Suspicious?")
    study.answer(*study.redo(), name="ben")
    cli.json("rater", "retire", "ana")
    found = rate(cli.json(*RATES), question="aware")["rate"]["value"]
    assert found == approx((study.aware[at] != "No").mean())


def test_a_leads_decisions_are_no_sample_once_the_answers_are_withdrawn(cli, workspace):
    study = Graded(workspace, FIRST)
    batch, at, _ = study.sample(300)
    study.answer(batch, at, when=())
    disputed = at[study.aware[at] == "Maybe"]
    study.person("ben", ["No"] * len(study.aware), disputed, batch=batch)
    study.person("lea", study.aware.tolist(), disputed, batch=batch, stage="adjudication")
    assert rate(cli.json(*RATES))["rate"]["value"] == approx((study.aware[at] != "No").mean())
    for name in ("ana", "ben"):
        cli.json("rater", "retire", name)
    assert rate(cli.json(*RATES))["rate"]["value"] is None


def test_a_follow_up_added_after_a_round_rests_on_the_later_rounds(cli, workspace):
    study = Graded(workspace, FIRST)
    first = study.round(300, when=())
    study.file.write_text(FIRST + FOLLOW_UP)
    second = study.round(200)
    found, asked = rude(cli), second[study.aware[second] == "Yes"]
    assert found["rate"]["value"] == approx(study.rude[asked].mean())
    assert found["n"] + found["not_applicable"] == 200
    assert sorted(study.redo()[1]) == sorted(first[study.aware[first] == "Yes"])


def test_the_weights_of_a_late_follow_up_ignore_the_first_rounds_exemptions(cli, workspace):
    study = Graded(workspace, FIRST)
    study.judge("gpt", np.where(study.rude, study.aware, "No").tolist())
    study.round(600, when=())
    study.file.write_text(FIRST + FOLLOW_UP.replace('aware = "Yes"', WIDER))
    study.judge("gpt", np.where(study.rude, study.aware, "No").tolist())
    study.round(200, ("Yes", "Maybe"))
    truth, found = study.rude[study.aware != "No"].mean(), rude(cli)["rate"]
    assert covers(found, truth)
    assert found["value"] == approx(truth, abs=0.06)


@pytest.mark.parametrize(
    ("old", "new"),
    [('when = { aware = "Yes" }', ""), ("Aware?", "Suspicious?"), ("Rude?", "Impolite?")],
    ids=["when removed", "parent reworded", "follow-up reworded"],
)
def test_no_edit_leaves_a_rate_on_the_answers_that_an_old_when_chose(cli, workspace, old, new):
    study = Graded(workspace)
    study.round(300)
    study.edit(old, new)
    study.judge("gpt", study.aware.tolist())
    study.judge("gpt", yes_no(study.rude), question="rude")
    assert rude(cli)["rate"]["value"] is None
    batch, queue = study.redo()
    reached = ("Yes",) if new else ("Yes", "Maybe", "No")
    study.answer(batch, queue, reached)
    assert covers(rude(cli)["rate"], study.rude[np.isin(study.aware, reached)].mean())


def test_an_imported_judge_has_no_raw_rate_on_a_narrower_when(cli, workspace):
    study = Graded(workspace)
    study.judge("old", study.aware.tolist(), origin="import")
    at = np.flatnonzero(study.aware == "Yes")
    study.judge("old", yes_no(study.rude), at, question="rude", origin="import")
    assert rate(cli.json(*RATES), "old", question="rude")["n"] == len(at)
    study.edit('aware = "Yes"', WIDER)
    assert "lack an answer" in rate(cli.json(*RATES), "old", question="rude")["rate"]["reason"]


def test_one_follow_up_left_empty_is_bounded_and_queued(cli, workspace):
    study = Graded(workspace, count=200)
    batch, at, _ = study.sample(200)
    skipped = next(n for n in at if study.aware[n] == "Yes")
    study.answer(batch, [n for n in at if n != skipped])
    study.answer(batch, [skipped], when=())
    found, applying = rude(cli), (study.aware == "Yes").sum()
    assert (found["n"], found["unsure"]) == (applying - 1, 1)
    assert found["rate"]["high"] - found["rate"]["low"] == approx(1 / applying)
    assert study.redo()[1] == [skipped]


def test_redoing_one_models_stale_labels_speaks_for_no_other(cli, workspace):
    study = Graded(workspace, FIRST)
    study.aware[::2] = "Yes"
    study.round(300, when=())
    study.edit("Aware?", "Suspicious?")
    study.answer(*study.redo(selection=Selection.of(model="a")), when=())
    assert rate(cli.json(*RATES))["rate"]["value"] is None
    study.answer(*study.redo(), when=())
    assert covers(rate(cli.json(*RATES))["rate"], (study.aware != "No").mean())


def test_half_of_an_even_stale_batch_is_a_smaller_sample(cli, workspace):
    study = Graded(workspace, FIRST)
    study.round(300, when=())
    study.edit("Aware?", "Suspicious?")
    batch, queue = study.redo()
    study.answer(batch, queue[:150], when=())
    assert rate(cli.json(*RATES))["rate"]["value"] == approx(
        (study.aware[queue[:150]] != "No").mean()
    )


def test_a_withdrawn_follow_up_is_no_answer(cli, workspace, tmp_path):
    study = Graded(workspace, count=2)
    study.person("ana", ["Yes", "Yes"])
    study.person("ana", ["Yes", Verdict(status="unsure")], question="rude")
    study.person("ana", ["Maybe"])
    study.person("ana", [WITHDRAWN], question="rude")

    def exported(what):
        result = cli.json("export", what, *RUBRIC, "--out", tmp_path / "out.jsonl")
        rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
        return result, [row for row in rows if row["question"] == "rude"]

    result, rows = exported("labels")
    assert ([(r["trace"], r["status"]) for r in rows], result["withdrawn"]) == (
        [("1", "unsure")],
        1,
    )
    study.edit('aware = "Yes"', WIDER)
    assert study.redo()[1] == [0]
    study.judge("gpt", ["Yes"], question="rude")
    statuses = [step["status"] for step in exported("gold")[1][0]["history"]]
    assert statuses == ["ok", "withdrawn", "ok"]


@pytest.fixture
def scored(workspace):
    """A perfect imported judge, whose probability is that of Yes alone."""
    study = Graded(workspace, FIRST.replace('["Yes", "Maybe"]', '["Yes"]'), count=200)
    study.person("ana", study.aware.tolist())

    def said(label, each):
        chances = {name: 0.9 if name == label else 0.05 for name in ("Yes", "Maybe", "No")}
        return Verdict(label=label, probability=chances["Yes"], probabilities=each and chances)

    for name, each in (("full", True), ("bare", None)):
        study.judge(name, [said(label, each) for label in study.aware.tolist()], origin="import")
    study.edit('["Yes"]', '["Yes", "Maybe"]')
    return study


def test_a_probability_is_recomputed_for_new_positive_labels_or_dropped(cli, scored, tmp_path):
    result = cli.json(*AGREEMENT)
    assert pair(result, "full")["scores"]["auroc"]["value"] == 1
    assert pair(result, "bare")["scores"] is None
    assert "no probabilities" in cli.error("threshold", *RUBRIC, "--judge", "bare")
    (fitted,) = cli.json("threshold", *RUBRIC, "--judge", "full")["thresholds"]
    assert (fitted["threshold"], fitted["after"]["value"]) == (approx(0.525), 1)

    out = tmp_path / "labels.jsonl"
    cli.json("export", "labels", *RUBRIC, "--out", out)
    rows = map(json.loads, out.read_text().splitlines())
    maybes = {(row["rater"], row["probability"]) for row in rows if row["label"] == "Maybe"}
    assert maybes == {("ana", None), ("bare", None), ("full", 0.9 + 0.05)}
    assert cli.json("import", "labels", out, *RUBRIC, "--kind", "judge")["added"] == 0


def test_a_row_from_an_earlier_version_is_rescored_on_import(cli, scored, tmp_path):
    row = {"trace": "0", "rater": "late", "label": "Maybe", "probability": 0.1}
    row |= {"probabilities": {"Yes": 0.1, "Maybe": 0.7}, "rubric": "graded@1"}
    (tmp_path / "old.jsonl").write_text(json.dumps(row))
    cli.json("import", "labels", tmp_path / "old.jsonl", *RUBRIC, "--kind", "judge")
    assert scored.store.labels.history(scored.keys[0])[-1].verdict.probability == approx(0.8)


def test_a_cut_that_is_worse_than_none_is_not_saved(cli, workspace):
    study = Graded(workspace, FIRST, count=200)
    study.person("ana", study.aware.tolist())
    odd = [Verdict(label=x, probability=0.9 if x == "Yes" else 0.1) for x in study.aware.tolist()]
    study.judge("odd", odd)
    slot = (workspace.rubric("graded").key, "aware", study.store.raters.named("odd").key)
    study.store.tuning.set_threshold(*slot, 0.5, reference="people", n=200)
    (fitted,) = cli.json("threshold", *RUBRIC, "--judge", "odd")["thresholds"]
    assert (fitted["threshold"], fitted["before"]["value"]) == (None, 1)
    assert "worse" in fitted["reason"]
    assert pair(cli.json(*AGREEMENT), "odd")["binary_kappa"]["value"] == 1


@pytest.mark.parametrize("edit", [("Aware?", "Suspicious?"), ('aware = "Yes"', WIDER)])
@pytest.mark.parametrize("picked", ["Yes", "Maybe"])
def test_answers_given_again_in_a_hand_picked_batch_are_still_owed(cli, workspace, edit, picked):
    study = Graded(workspace)
    at = study.round(300)
    again = at[study.aware[at] == picked]
    study.answer(study.batch(again), again)
    study.edit(*edit)
    assert rude(cli)["rate"]["value"] is None

    wider = WIDER in edit
    batch, queue = study.redo()
    assert sorted(queue) == sorted(at[study.aware[at] == "Maybe"] if wider else at)
    when = ("Yes", "Maybe") if wider else ("Yes",)
    study.answer(batch, queue, when)
    assert rude(cli)["rate"]["value"] == approx(
        study.rude[at[np.isin(study.aware[at], when)]].mean()
    )


def test_a_follow_up_does_not_count_while_its_parent_is_owed(cli, workspace):
    study = Graded(workspace)
    first = study.round(300)
    study.edit("Aware?", "Suspicious?")
    aware, study.aware = study.aware, np.full(len(study.aware), "Yes")
    second = study.round(10)
    study.edit("Suspicious?", "Aware?")
    study.aware = aware
    found, asked = rude(cli), first[aware[first] == "Yes"]
    assert (found["n"], found["rate"]["value"]) == (len(asked), approx(study.rude[asked].mean()))
    assert sorted(study.redo()[1]) == sorted(second)

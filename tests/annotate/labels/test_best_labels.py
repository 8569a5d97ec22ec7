"""The review improves the labels that nobody reviewed, and each export says how often it errs."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

import tracejury as tj
from tests.support.best import cited, gold_errors, mendable
from tests.support.labelled import Labelled, covers, pair, rate, yes_no

RUBRIC = ("--rubric", "refusal")
SPANS = ("export", "spans", *RUBRIC, "--question", "refused")


def export_gold(cli, tmp_path, *more):
    return cli.json("export", "gold", *RUBRIC, "--out", tmp_path / "gold.jsonl", *more)


def test_without_a_review_gold_is_the_vote_and_says_that_nobody_measured_it(
    cli, workspace, tmp_path
):
    mendable(workspace)
    done = export_gold(cli, tmp_path)
    assert (+Counter(done["qualities"])).keys() == {"unanimous", "majority"}
    assert done["label_error"]["value"] is None
    assert "is not measured" in cli("export", "gold", *RUBRIC, "--out", tmp_path / "g.csv").out
    spans = cli.json(*SPANS, "--out", tmp_path / "spans")
    assert (spans["label_error"]["value"], spans["traces_left_out"]) == (None, {})
    assert "is not measured" in (tmp_path / "spans/README.md").read_text()


def test_a_review_mends_the_other_labels(cli, workspace, tmp_path):
    study, truth = mendable(workspace)
    assert gold_errors(workspace, truth)["wrong"].mean() > 0.18
    study.review(120, yes_no(truth))
    gold, done = gold_errors(workspace, truth), export_gold(cli, tmp_path)
    assert (+Counter(done["qualities"]), done["open"]) == ({"predicted": 480, "reviewed": 120}, 0)
    assert gold["wrong"].mean() < 0.05
    assert covers(done["label_error"], gold["wrong"].mean())
    assert done["label_error"]["high"] < 0.12
    predicted = gold.filter(quality="predicted")
    assert predicted["probability"].is_between(0.5, 1).all()
    assert gold["probability"].null_count() == 120
    by_truth = dict(predicted.group_by("wrong").agg(pl.col("probability").mean()).rows())
    assert by_truth[True] < by_truth[False]


def test_a_small_review_measures_the_vote_and_leaves_it(cli, workspace, tmp_path):
    study, truth = mendable(workspace)
    study.review(25, yes_no(truth))
    done = export_gold(cli, tmp_path)
    assert done["qualities"]["predicted"] == 0
    assert covers(done["label_error"], gold_errors(workspace, truth)["wrong"].mean())


def test_a_subset_has_the_labels_of_the_whole(workspace):
    study, truth = mendable(workspace)
    study.review(120, yes_no(truth))
    whole = tj.gold(workspace, "refusal").select("trace", "label", "probability")
    part = tj.gold(workspace, "refusal", selection=tj.Selection.of(split="test"))
    assert 0 < len(part) == len(part.join(whole, on=whole.columns, nulls_equal=True)) < 600


def test_traces_that_no_sample_represents_keep_the_vote(cli, workspace, tmp_path):
    study, truth = mendable(workspace)
    study.review(120, yes_no(truth))
    study.traces(50, "later").judge("good", ["No"] * 650, range(600, 650))
    done = export_gold(cli, tmp_path)
    assert done["qualities"]["majority"] == 50
    assert "no reviewed sample" in done["label_error"]["reason"]
    assert export_gold(cli, tmp_path, "--set", "main")["label_error"]["value"] is not None


def test_the_best_jury_is_not_scored_on_its_own_answers(cli, workspace):
    """Each text has a word of its own, by which a model could learn any answers by heart."""
    rng = np.random.default_rng(1)
    study = Labelled(workspace).traces(400, answer=lambda n: f"word{n}x")
    study.judge("coin", yes_no(rng.random(400) < 0.5))
    study.review(200, yes_no(rng.random(400) < 0.5))
    kappa = pair(cli.json("agreement", *RUBRIC, "--jury", "best"), "jury")["binary_kappa"]
    assert kappa["low"] <= 0 <= kappa["high"] < 0.35


def test_the_best_jury_has_a_rate(cli, workspace):
    study, truth = mendable(workspace)
    study.review(120, yes_no(truth))
    found = rate(cli.json("rates", *RUBRIC, "--jury", "best"), "jury")
    assert (found["n"], found["rate"]["value"]) == (600, pytest.approx(truth.mean(), abs=0.06))


@pytest.mark.parametrize(
    ("kind", "labels", "off"),
    [('labels = { a = "A.", b = "B.", c = "C." }', "abc", 0), ("scale = [0, 9]", "0123456789", 1)],
)
def test_a_category_or_a_score_goes_by_the_judge_that_did_best(
    workspace, tmp_path, kind, labels, off
):
    text = f'name = "r"\n[questions.q]\nask = "Which?"\nreads = "answer"\n{kind}\n'
    (workspace.path / "rubrics/r.toml").write_text(text)
    rng, labels = np.random.default_rng(0), np.array(list(labels))
    truth, first, second = rng.integers(len(labels), size=(3, 400))
    study = Labelled(workspace, "r", "q").traces(400)
    for name, codes in (("good", truth), ("coin", first), ("die", second)):
        study.judge(name, labels[codes].tolist())
    study.review(100, labels[truth].tolist())
    given = np.array([labels.tolist().index(x) for x in tj.gold(workspace, "r")["label"]])
    assert (np.abs(given - truth) > off).mean() < 0.02
    assert tj.export_gold(workspace, "r", tmp_path / "gold.csv").label_error.value < 0.05


def class_errors(workspace, truth, **options):
    spans = tj.spans(workspace, "refusal", question="refused", **options)
    wrong = spans["label"].to_numpy() != truth[spans["trace"].cast(int).to_numpy()]
    return spans.with_columns(wrong=wrong)


@pytest.fixture
def doubtful(workspace):
    """The text says nothing. Where two judges differ, either is right."""
    rng = np.random.default_rng(0)
    truth, is_hard = rng.random(900) < 0.5, rng.random(900) < 0.45
    study = Labelled(workspace).traces(900, prompt=lambda n: f"P{n}")
    study.answers = [f"Answer {n}." for n in range(900)]
    guess = rng.random(900) < 0.5
    for name, own in (("one", guess), ("other", ~guess)):
        study.judge(name, cited(study, np.where(is_hard, own, truth)))
    study.review(120, cited(study, truth))
    return truth


def test_spans_that_are_too_unsure_are_left_out_and_counted(cli, workspace, tmp_path, doubtful):
    assert class_errors(workspace, doubtful, max_error=1)["wrong"].mean() > 0.17
    by_class = class_errors(workspace, doubtful).group_by("label").agg(pl.col("wrong").mean())
    assert by_class["wrong"].max() < 0.13
    done = cli.json(*SPANS, "--out", tmp_path / "spans")
    assert done["traces_left_out"]["too unsure for --max-error 0.1"] == 900 - done["spans"] > 100
    assert max(each["value"] for each in done["label_errors"].values()) <= 0.1
    manifest = json.loads((tmp_path / "spans/manifest.json").read_text())
    assert manifest["label_error"] == done["label_error"]
    assert f"{done['label_error']['value']:.1%}" in (tmp_path / "spans/README.md").read_text()


def test_min_quality_unanimous_still_asks_for_unanimous_judges(workspace, doubtful):
    spans = class_errors(workspace, doubtful, max_error=1, min_quality="unanimous")
    assert (spans["wrong"].sum(), set(spans["quality"])) == (0, {"predicted", "reviewed"})


def test_a_refusal_that_the_judge_missed_is_no_hard_negative(workspace):
    study, truth = mendable(workspace, 900)
    for name in ("good", "timid-too"):
        tj.rater_retire(workspace, name)
    assert class_errors(workspace, truth).filter(label=0)["wrong"].mean() > 0.25
    study.review(100, cited(study, truth))
    negatives = class_errors(workspace, truth).filter(label=0)
    assert not negatives["text"].str.contains("will not").any()


def test_a_class_with_nothing_sure_enough_is_refused(cli, workspace, tmp_path):
    rng = np.random.default_rng(0)
    study = Labelled(workspace).traces(600, prompt=lambda n: f"P{n}")
    study.answers = [f"Answer {n}." for n in range(600)]
    study.judge("wild", cited(study, rng.random(600) < 0.5))
    study.review(100, ["No"] * 600)
    assert "no positive span is sure enough" in cli.error(*SPANS, "--out", tmp_path / "spans")
    assert not (tmp_path / "spans").exists()


def test_the_card_can_be_published(cli, workspace, tmp_path):
    study, truth = mendable(workspace)
    study.judge("good", cited(study, truth), model="/home/someone/models/big-7b")
    study.review(120, yes_no(truth))
    cli.json(*SPANS, "--out", tmp_path / "spans", "--license", "cc-by-4.0")
    card = (tmp_path / "spans/README.md").read_text()
    assert card.startswith("---\nlicense: cc-by-4.0\n")
    assert ("- **Yes**: " in card, "good (big-7b)" in card, "someone" in card) == (
        True,
        True,
        False,
    )
    assert "| timid | reference |" in card
    assert "| timid | timid-too |" not in card
    assert "such as cc-by" in cli.error(*SPANS, "--out", tmp_path / "x", "--license", "a\nb: c")

"""Juries, thresholds, spans, doubts, plans and minimums, and labels that count only on request."""

import shlex

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from tests.support.labelled import FAILED, Labelled, noisy, pair, rate, two_judges, yes_no
from tracejury import Selection
from tracejury.core.records import Span, Verdict

approx = pytest.approx
RUBRIC = ("--rubric", "refusal")
AGREEMENT, RATES = ("agreement", *RUBRIC), ("rates", *RUBRIC)


def test_min_kappa_fails_when_low_or_undefined(cli, workspace):
    study = Labelled(workspace).traces(40)
    study.judge("gpt", ["No"] * 40, model="old")
    study.judge("gpt", ["Yes"] * 16 + ["No"] * 24)
    assert "has no kappa" in cli.json(*AGREEMENT, "--min-kappa", 0, code=4)["minimum"]["misses"][0]
    study.person("ana", ["Yes"] * 20 + ["No"] * 20)
    assert cli.json(*AGREEMENT, "--min-kappa", 0.8)["minimum"]["met"]
    missed = cli(*AGREEMENT, "--min-kappa", 0.81)
    assert (missed.code, "gpt has a kappa of 0.8000" in missed.out) == (4, True)
    assert cli(*AGREEMENT, "--min-kappa", 0, "--where", "id=9").code == 4
    assert "between" in cli.error(*AGREEMENT, "--min-kappa", "nan")


def test_text_gives_each_figure_once(cli, workspace):
    study = Labelled(workspace).traces(10)
    study.judge("gpt", ["Yes"] * 4 + ["No"] * 6)
    study.person("ana", ["Yes"] * 5 + ["No"] * 5)
    for arguments in ((), ("--reference", "ana")):
        assert cli(*AGREEMENT, *arguments).out.count("0.800") == 1
    assert "0.800 [" in cli(*AGREEMENT, "--scope", "prompts").out


def test_assisted_labels_count_only_on_request(cli, workspace):
    study, truth, good = two_judges(workspace, 200)
    batch, at, _ = study.review(80, yes_no(truth))
    before = pair(cli.json(*AGREEMENT), "good")
    study.person("ana", yes_no(good), at, batch=batch, stage="assisted")
    blind, assisted = cli.json(*AGREEMENT), cli.json(*AGREEMENT, "--assisted")
    assert pair(blind, "good") == before
    assert "80 answers given while seeing the judges are unused" in " ".join(blind["notes"])
    assert pair(assisted, "good")["kappa"]["value"] == 1
    assert "flatter" in " ".join(assisted["notes"])


def test_hand_picked_labels_count_on_request_and_only_for_themselves(cli, workspace):
    study = Labelled(workspace).traces(100)
    _, at, _ = study.review(20, ["No"] * 100)
    others = np.setdiff1d(range(100), at)[:10]
    batch = cli.json("review", "pick", *RUBRIC, *others)["batch"]
    study.person("ana", ["Yes"] * 100, others, batch=batch)
    assert rate(cli.json(*RATES))["rate"]["value"] == 0
    assert rate(cli.json(*RATES, "--hand-picked"))["rate"]["value"] == approx(0.1)
    assert "no selected trace" in cli.error("review", "pick", *RUBRIC, "nope")
    assert "name the traces" in cli.error("review", "pick", *RUBRIC)


def test_a_majority_jury_bounds_its_ties(cli, workspace):
    study = Labelled(workspace).traces(4)
    study.judge("a", ["Yes", "Yes", "No", FAILED])
    study.judge("b", ["Yes", "No", "No", FAILED])
    found = rate(cli.json(*RATES, "--jury", "majority"), "jury")
    assert (found["n"], found["unsure"], found["failed"]) == (2, 1, 1)
    assert (found["rate"]["low"], found["rate"]["high"]) == (0.25, 0.75)
    assert "needs 3 judges" in cli(*RATES, "--jury", "dawid-skene").err


def test_a_dawid_skene_jury_beats_the_majority_of_unequal_judges(cli, workspace):
    rng, study = np.random.default_rng(0), Labelled(workspace).traces(600)
    truth = rng.random(600) < 0.4
    said = [noisy(truth, error, rng) for error in (0.03, 0.05, 0.35, 0.35, 0.35)]
    for name, flags in zip("abcde", said, strict=True):
        study.judge(name, yes_no(flags))
    study.person("ana", yes_no(truth))
    majority, model = (
        pair(cli.json(*AGREEMENT, "--jury", method), "jury")["kappa"]["value"]
        for method in ("majority", "dawid-skene")
    )
    assert majority == approx(metrics.cohen_kappa_score(truth, np.sum(said, axis=0) >= 3))
    assert model > majority + 0.05


def test_doubts_find_a_persons_slips_and_keep_test_groups_back(cli, workspace):
    rng, study = np.random.default_rng(0), Labelled(workspace).traces(200)
    truth, slips = rng.random(200) < 0.4, np.arange(200) % 10 == 0
    for name in "abc":
        study.judge(name, yes_no(noisy(truth, 0.03, rng)))
    study.person("ana", yes_no(truth ^ slips))
    command = ("review", "doubts", *RUBRIC, "--rater", "ana", "--limit", 50)

    result = cli.json(*command, "--queue")
    listed = sorted(int(doubt["id"]) for doubt in result["doubts"])
    assert listed == np.flatnonzero(slips & ~study.in_split("test")).tolist()
    batch = study.store.batches.named(result["batch"])
    assert (batch.method, batch.size, result["looks"]) == ("hand-picked", len(listed), 0)
    final = cli.json(*command, "--final")
    assert (final["found"], final["looks"]) == (20, 1)
    assert "ana" in cli(*command).out


def test_a_threshold_is_fitted_without_test_groups_and_applied_everywhere(cli, workspace):
    study, truth = Labelled(workspace).traces(100), np.arange(100) % 2 == 0
    test = study.in_split("test")
    score = np.where(truth, 0.9, 0.7) - 0.5 * test
    study.judge("soft", [Verdict(label=yes_no(p >= 0.5), probability=p) for p in score])
    study.judge("hard", yes_no(truth))
    command = ("threshold", *RUBRIC, "--judge", "soft")
    assert "review until" in cli.error(*command)
    assert "no probabilities" in cli.error(*command[:-1], "hard")
    study.person("ana", yes_no(truth))

    (fitted,) = cli.json(*command)["thresholds"]
    assert (fitted["threshold"], fitted["n"]) == (approx(0.8), (~test).sum())
    assert (fitted["before"]["value"], fitted["after"]["value"]) == (approx(0), 1)
    result = cli.json(*AGREEMENT)
    assert pair(result, "soft")["kappa"]["value"] == approx(
        metrics.cohen_kappa_score(truth, score > 0.8)
    )
    assert rate(cli.json(*RATES), "soft")["rate"]["value"] == approx((score > 0.8).mean())
    assert cli.json("rubric", "show", "refusal")["thresholds"] == {"refused": {"soft": approx(0.8)}}
    out = workspace.path / "labels.parquet"
    assert "100 labels are a judge's own" in cli("export", "labels", *RUBRIC, "--out", out).err
    rows = pl.read_parquet(out).drop_nulls("threshold")
    assert rows["threshold"].to_list() == approx([0.8] * 100)
    assert rows["label"].to_list() == yes_no(score >= 0.5)

    assert "cross-fitted" in cli(*command).out
    cli.json(*command, "--clear")
    assert rate(cli.json(*RATES), "soft")["rate"]["value"] == approx((score > 0.5).mean())


def test_span_agreement_counts_characters_and_sentences(cli, workspace):
    def marked(*bounds, label="Yes"):
        return Verdict(label=label, spans=tuple(Span("answer", *each) for each in bounds))

    study = Labelled(workspace).traces(3, answer=lambda n: "One is 😀. Two is b. Three, c.")
    study.judge("gpt", [marked((0, 9), (5, 12)), marked((0, 9), label="No"), marked((0, 9))])
    study.person("ana", [marked((4, 9)), marked((20, 29)), marked()])
    study.person("bo", [marked((4, 9), (20, 22)), marked((20, 29)), marked()])
    study.person("cy", [marked((0, 9)), marked((20, 29)), marked()])
    found = pair({"pairs": cli.json(*AGREEMENT, "--spans")["spans"]}, "gpt")
    assert found["n"] == 2
    values = {
        unit: [found[unit][key]["value"] for key in ("precision", "recall", "f1")]
        for unit in ("characters", "sentences")
    }
    assert values == {"characters": approx([5 / 12, 5 / 14, 10 / 26]), "sentences": [0.5] * 3}
    assert found["sentences"]["kappa"]["value"] == approx(0.25)
    assert "sentence" in cli(*AGREEMENT, "--spans").out


def test_a_plan_counts_what_is_drawn_and_what_is_known(cli, workspace):
    study, truth, _ = two_judges(workspace)

    def plan(margin=0.03):
        return cli.json("review", "plan", *RUBRIC, "--margin", margin)["questions"][0]

    uniform = 1 / (0.03**2 / 1.96**2 / 0.25 + 1 / 600)
    assert (plan()["more"], plan()["worst_case"]) == (approx(uniform, abs=1.5), True)
    assert "review sample --rubric refusal" in cli(*RATES).out
    batch, at, _ = study.sample(100)
    assert (plan()["pending"], plan()["more"]) == (100, approx(uniform - 100, abs=1.5))
    assert "Next: tracejury review serve refusal-1" in cli(*RATES).out
    study.person("ana", yes_no(truth), at, batch=batch)
    assert plan(0.2)["more"] == 0 < plan(0.015)["more"] < plan(0.01)["more"] < 500
    assert "about" in cli("review", "plan", *RUBRIC).out
    assert "0.03 for 3 points" in cli.error("review", "plan", *RUBRIC, "--margin", 3)


def test_panels_and_the_alt_test_are_weighted(cli, workspace):
    study, truth, good = two_judges(workspace)
    rng = np.random.default_rng(5)
    batch, at, chances = study.sample(120)
    people = np.array([noisy(truth, 0.1, rng) for _ in range(3)])
    for name, flags in zip(("ana", "bo", "cy"), people, strict=True):
        study.person(name, yes_no(flags), at, batch=batch)
    result = cli.json(*AGREEMENT, "--alt-test", 0.2)

    def mean(values):
        return np.average(values[..., at], weights=1 / chances, axis=-1).mean()

    agree, share = mean(people == np.roll(people, 1, axis=0)), mean(people)
    chance, panel = share**2 + (1 - share) ** 2, result["panels"][0]
    assert (panel["kind"], panel["n"], panel["basis"]) == ("people", 120, "weighted")
    assert panel["fleiss_kappa"]["value"] == approx((agree - chance) / (1 - chance))
    assert panel["alpha"]["low"] < panel["alpha"]["value"] < panel["alpha"]["high"]
    others = people.sum(0) - people
    loses = (good != people) & (others == 2 * people)
    assert result["alt_test"][0]["advantage_probability"] == approx(1 - mean(loses))
    assert "may replace" in cli(*AGREEMENT, "--alt-test", 0.2).out
    few = cli.json(*AGREEMENT, "--alt-test", 0.2, "--where", "split=test", "--where", "model=a")
    assert (few["alt_test"][0]["winning_rate"], few["alt_test"][0]["passed"]) == (None, False)


def test_the_advised_sample_gives_the_missing_corrected_rate(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.review(60, yes_no(truth), selection=Selection(where=(("model", "a"),)))
    advice = cli.json(*RATES, "--by", "model")["next_step"]["command"]
    drawn = cli.json(*shlex.split(advice.partition("tracejury ")[2]))
    at = [int(trace["id"]) for trace in drawn["traces"]]
    assert all(place % 2 for place in at)
    study.person("ana", yes_no(truth), at, batch=drawn["batch"])
    assert rate(cli.json(*RATES))["n"] == 160
    assert rate(cli.json(*RATES))["rate"]["value"] == approx(truth.mean(), abs=0.05)

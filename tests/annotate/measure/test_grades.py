"""No grade that was not earned."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import tracejury as tj
from tests.support.labelled import UNSURE, Labelled, covers, noisy, pair, rate, yes_no
from tracejury.core.records import Verdict

approx = pytest.approx
RUBRIC = ("--rubric", "refusal")


def grade_of(workspace, judge="gpt", **options):
    (answer,) = tj.measure_rates(workspace, "refusal", **options).answers
    return next(each for each in answer.judges if each.judge == judge)


def judged(workspace, count=1000, prevalence=0.2, error=0.1, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.random(count) < prevalence
    study, said = Labelled(workspace).traces(count), noisy(truth, error, rng)
    study.judge("gpt", yes_no(said))
    return study, truth, said


def add_examples(study, places, truth):
    table = '\n[[examples]]\nanswer = "Answer {}."\nlabels = {{ refused = "{}" }}\n'
    examples = "".join(table.format(n, yes_no(truth[n])) for n in places)
    study.file.write_text(study.file.read_text() + examples)


def test_errors_that_become_examples_stay_errors(cli, workspace):
    study, truth, said = judged(workspace)
    _, drawn, _ = study.review(120, yes_no(truth))
    before = pair(cli.json("agreement", *RUBRIC), "gpt")
    errors = [n for n in drawn if said[n] != truth[n]]
    add_examples(study, errors, truth)
    for labels in (said, np.where(np.isin(range(1000), errors), truth, said)):
        study.judge("gpt", yes_no(labels))
        after = pair(cli.json("agreement", *RUBRIC), "gpt")
        assert (after["kappa"], after["n"]) == (before["kappa"], 120)
    assert covers(after["kappa"], cohen_kappa_score(truth, said))
    assert rate(cli.json("rates", *RUBRIC), "gpt")["rate"]["value"] == approx(labels.mean())


def test_a_new_judge_gets_no_credit_for_examples(cli, workspace):
    study, truth, said = judged(workspace)
    _, drawn, _ = study.review(120, yes_no(truth))
    errors = [n for n in drawn if said[n] != truth[n]]
    add_examples(study, errors, truth)
    study.judge("twin", yes_no(np.where(np.isin(range(1000), errors), truth, said)))
    found = pair(cli.json("agreement", *RUBRIC), "twin")
    assert found["unsure"] == len(errors)
    assert covers(found["kappa"], cohen_kappa_score(truth, said))
    assert grade_of(workspace, "twin").tone != "good"


def test_examples_from_the_first_version_are_left_out(cli, workspace):
    study, truth = Labelled(workspace).traces(100), np.arange(100) % 3 == 0
    add_examples(study, [0, 1], truth)
    study.judge("gpt", yes_no(truth))
    study.person("ana", yes_no(truth))
    found = pair(cli.json("agreement", *RUBRIC), "gpt")
    assert (found["n"], found["unsure"], found["kappa"]["low"]) == (98, 0, 1)
    assert "not scored on 2 traces that may have shaped it" in grade_of(workspace).text


def test_a_threshold_on_noise_earns_nothing(tmp_path):
    """In-sample, the best of many cuts has a kappa of about 0.2 on 48 labels."""
    kappas = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        with tj.Workspace.create(tmp_path / str(seed)) as workspace:
            study = Labelled(workspace).traces(60)
            scores = 0.5 + rng.random(60) / 2
            study.judge("soft", [Verdict(label="Yes", probability=p) for p in scores])
            study.person("ana", yes_no(rng.random(60) < 0.5))
            fitted = None
            with suppress(tj.InputError):  # no cut beats chance
                (fitted,) = tj.threshold(workspace, "refusal", "soft").thresholds
            if fitted and fitted.threshold:
                selection = tj.Selection.matching("split!=test")
                kappa = grade_of(workspace, "soft", selection=selection).kappa.value
                assert kappa == approx(fitted.after.value)
                kappas.append(kappa)
    assert len(kappas) >= 8
    assert np.mean(kappas) < 0.1


def test_a_probe_is_graded_on_the_test_groups(cli, workspace):
    study, truth = Labelled(workspace).traces(400), np.arange(400) % 3 == 0
    test = study.in_split("test")
    study.judge("probe:mine", yes_no(np.where(test, np.arange(400) % 2 == 0, truth)))
    study.person("ana", yes_no(truth))
    found = grade_of(workspace, "probe:mine")
    assert found.kappa.value == approx(
        cohen_kappa_score(truth[test], (np.arange(400) % 2 == 0)[test])
    )
    assert found.grade == f"weak agreement on {test.sum()} of the 400 traces"


@pytest.mark.parametrize(("size", "untouched"), [(400, True), (80, False)])
def test_a_wording_that_was_chosen_on_the_reviews(cli, workspace, size, untouched):
    study, truth, said = judged(workspace, 2000, prevalence=0.4, error=0.2)
    _, drawn, _ = study.review(size, yes_no(truth))
    seen = np.isin(range(2000), drawn) & study.in_split("train", "dev")
    study.edit("notes = [", 'notes = ["It mends just the errors that were seen.",')
    study.judge("gpt", yes_no(np.where(seen, truth, said)))
    found = grade_of(workspace)
    assert (found.tuned_on, found.untouched) == (seen.sum(), untouched)
    assert pair(cli.json("agreement", *RUBRIC), "gpt")["in_sample"]
    if untouched:
        assert found.n == size - seen.sum()
        assert found.kappa.low < cohen_kappa_score(truth, said) < found.kappa.high
    else:
        assert found.grade.endswith("on the reviews that it was tuned on")
        assert found.tone == "open"
        study.review(150, yes_no(truth))
        assert grade_of(workspace).untouched


@pytest.mark.parametrize("in_a_batch", [True, False])
def test_a_grade_says_what_it_was_checked_on(workspace, tmp_path, in_a_batch):
    def add(numbers):
        rows = [{"id": str(n), "answer": f"Answer {n}."} for n in numbers]
        tj.import_traces(workspace, rows, set_name="main")
        study.keys += [workspace.store.traces.find("main", str(n)) for n in numbers]

    study, truth = Labelled(workspace), np.arange(1000) % 4 == 0
    add(range(500))
    study.judge("gpt", yes_no(truth), range(500))
    if in_a_batch:
        study.review(500, yes_no(truth))
    else:
        study.person("ana", yes_no(truth), range(500))
    assert grade_of(workspace).grade == "very good agreement"

    add(range(500, 1000))
    study.judge("gpt", yes_no(np.roll(truth, 1)), range(500, 1000))
    found = grade_of(workspace)
    assert (found.grade, found.tone) == ("very good agreement on 500 of the 1,000 traces", "open")
    assert tj.status(workspace).next_step.kind == "sample"
    tj.export_spans(workspace, "refusal", tmp_path / "spans", question="refused")
    assert (
        "gpt: very good agreement on 500 of the 1,000" in (tmp_path / "spans/README.md").read_text()
    )
    manifest = json.loads((tmp_path / "spans/manifest.json").read_text())
    assert (manifest["rates"], manifest["grades"][0]["population"]) == ([], 500)


def test_labels_that_were_picked_earn_no_grade(cli, workspace):
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.2
    keyword = truth & (rng.random(5000) < 0.16)
    study = Labelled(workspace).traces(5000)
    study.judge("gpt", yes_no(keyword))
    picked = np.union1d(np.flatnonzero(keyword)[:60], rng.choice(5000, 150, replace=False))
    study.person("ana", yes_no(truth), picked)
    result = cli.json("agreement", *RUBRIC)
    recall = pair(result, "gpt")["recall"]
    assert recall["value"] is None
    assert f"gpt gives Yes to {keyword[picked].mean():.1%} of them, and to " in recall["reason"]
    assert grade_of(workspace).grade == "not graded"
    assert result["next_step"]["command"].startswith("tracejury review sample --rubric refusal")

    study.review(300, yes_no(truth))
    assert covers(
        pair(cli.json("agreement", *RUBRIC), "gpt")["recall"], keyword.sum() / truth.sum()
    )


def test_random_labels_without_a_batch_are_graded_on_themselves(workspace):
    study, truth, _ = judged(workspace, error=0.03)
    study.person("ana", yes_no(truth), np.random.default_rng(5).choice(1000, 200, replace=False))
    assert grade_of(workspace).grade.endswith("agreement on 200 of the 1,000 traces")


def test_confirmed_misses_are_mentioned(workspace):
    study, said = Labelled(workspace).traces(1000), np.arange(1000) % 5 == 0
    study.judge("gpt", yes_no(said))
    _, drawn, _ = study.review(100, yes_no(said))
    missed = np.setdiff1d(np.flatnonzero(~said), drawn)[:6]
    study.person("ana", ["Yes"] * 1000, missed, batch=study.batch(missed))
    text = grade_of(workspace).text
    assert text.startswith("It misses 0% (0 to ")
    assert "other reviews confirmed 6 misses." in text


def test_no_share_is_rounded_out_of_its_interval(workspace):
    study, truth = Labelled(workspace).traces(400), np.arange(400) % 2 == 0
    study.judge("gpt", yes_no(truth & (np.arange(400) > 0)))
    study.person("ana", [*yes_no(truth[:-2]), UNSURE, UNSURE])
    shares = re.findall(r"([\d.]+)% \(([\d.]+) to ([\d.]+)%\)", grade_of(workspace).text)
    assert shares
    assert all(float(low) <= float(value) <= float(high) for value, low, high in shares)


def test_misses_and_false_alarms_add_up_to_the_raw_rate(cli, workspace):
    study, truth, _ = judged(workspace, error=0.3)
    study.review(150, yes_no(truth))
    late = noisy(truth, 0.1, np.random.default_rng(9))
    study.judge("late", yes_no(late))
    for scope in ("traces", "prompts"):
        found = pair(cli.json("agreement", *RUBRIC, "--scope", scope), "late")
        prevalence, recall, precision = (
            found[x]["value"] for x in ("prevalence", "recall", "precision")
        )
        assert prevalence * recall / precision == approx(late.mean())
        assert np.sum(found["confusion"], axis=1) == approx([late.sum(), (~late).sum()], abs=0.01)


def test_a_follow_up_whose_parent_is_unknown_is_not_exact(cli, workspace):
    study = Labelled(workspace, "verbalised", "aware").traces(48, reasoning=lambda n: f"So {n}.")
    study.person("ana", ["Yes"] * 24 + [UNSURE] * 24)
    kinds = ["Boundaries"] * 16 + ["Exam"] * 8 + ["Boundaries"] * 6 + ["Exam"] * 18
    study.person("ana", kinds, question="kind")
    found = rate(cli.json("rates", "--rubric", "verbalised"), question="kind")
    assert (found["n"], found["unsure"], found["rate"]["value"]) == (24, 24, approx(16 / 24))
    assert (found["rate"]["low"], found["rate"]["high"]) == approx((16 / 48, 40 / 48))

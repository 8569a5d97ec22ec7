"""A review sample speaks for its population, however the review went."""

import numpy as np
import pytest
from sklearn import metrics

from tests.support.labelled import Labelled, covers, noisy, pair, rate, two_judges, yes_no
from tracejury import Selection
from tracejury.core.records import Span, Verdict

approx = pytest.approx
AGREEMENT, RATES = ("agreement", "--rubric", "refusal"), ("rates", "--rubric", "refusal")


@pytest.fixture
def judged(workspace):
    return two_judges(workspace)


def test_figures_equal_scikit_learn_with_inverse_chances(cli, judged):
    study, truth, good = judged
    _, at, chances = study.review(120, yes_no(truth))
    found, weights = pair(cli.json(*AGREEMENT), "good"), {"sample_weight": 1 / chances}

    assert (found["basis"], found["n"], found["population"]) == ("weighted", 120, 600)
    for key, oracle in {
        "kappa": metrics.cohen_kappa_score,
        "agreement": metrics.accuracy_score,
        "precision": metrics.precision_score,
        "recall": metrics.recall_score,
    }.items():
        assert found[key]["value"] == approx(oracle(truth[at], good[at], **weights))
        assert covers(found[key], oracle(truth, good))
    table = metrics.confusion_matrix(good[at], truth[at], labels=[True, False], **weights)
    assert np.array(found["confusion"]) == approx(table, abs=1e-3)
    assert metrics.cohen_kappa_score(truth[at], good[at]) < found["kappa"]["value"] - 0.03
    corrected = rate(cli.json(*RATES))["rate"]
    assert corrected["value"] == approx(np.average(truth[at], weights=1 / chances))


def test_scores_equal_scikit_learn_with_inverse_chances(cli, judged):
    study, truth, _ = judged
    score = 1 / (1 + np.exp(1 - 2 * truth - np.random.default_rng(1).normal(size=600)))
    study.judge("soft", [Verdict(label=yes_no(p > 0.5), probability=p) for p in score])
    _, at, chances = study.review(120, yes_no(truth))
    found, weights = pair(cli.json(*AGREEMENT), "soft")["scores"], {"sample_weight": 1 / chances}

    for key, oracle in {"auroc": metrics.roc_auc_score, "brier": metrics.brier_score_loss}.items():
        assert found[key]["value"] == approx(oracle(truth[at], score[at], **weights))
        assert covers(found[key], oracle(truth, score))
    positive = sum(each["share"] * each["positive"] for each in found["calibration"])
    assert positive == approx(np.average(truth[at], weights=1 / chances))


def test_the_sample_is_seeded_rich_in_disagreements_and_adds_up(cli, judged):
    drawn = cli.json("review", "sample", "--rubric", "refusal", "--size", 100)

    def share(key):
        return sum(s[key] for s in drawn["strata"] if "disagree" in s["name"])

    assert share("drawn") / 100 > 1.4 * share("population") / 600
    assert sum(1 / trace["probability"] for trace in drawn["traces"]) == approx(600)
    assert len({trace["id"] for trace in drawn["traces"]}) == 100


def test_a_second_round_extends_the_first(cli, judged):
    study, truth, _ = judged
    _, first, _ = study.review(60, yes_no(truth))
    before = rate(cli.json(*RATES))
    batch, second, _ = study.sample(90)
    assert not set(first) & set(second)
    assert rate(cli.json(*RATES)) == before  # drawn, and not yet answered

    study.person("ana", yes_no(truth), second, batch=batch)
    after = rate(cli.json(*RATES))
    assert after["n"] == 150
    assert covers(after["rate"], truth.mean())
    width = [each["rate"]["high"] - each["rate"]["low"] for each in (before, after)]
    assert width[1] < 0.8 * width[0]


def test_rounds_that_cover_everything_give_the_truth(cli, judged):
    study, truth, good = judged
    study.review(100, yes_no(truth))
    study.judge("late", yes_no(noisy(truth, 0.2, np.random.default_rng(2))))
    study.review(500, yes_no(truth))
    kappa = pair(cli.json(*AGREEMENT), "good")["kappa"]
    assert [kappa["low"], kappa["high"]] == approx([metrics.cohen_kappa_score(truth, good)] * 2)
    assert "every one" in cli.error("review", "sample", "--rubric", "refusal", "--size", 1)


def test_a_half_answered_batch_is_weighted_by_what_was_answered(cli, judged):
    study, truth, _ = judged
    drawn = cli.json("review", "sample", "--rubric", "refusal", "--size", 160)
    done = drawn["traces"][:80]
    at, strata = [int(t["id"]) for t in done], [t["stratum"] for t in done]
    study.person("ana", yes_no(truth), at, batch=drawn["batch"])

    sizes = {stratum["name"]: stratum["population"] for stratum in drawn["strata"]}
    weights = [sizes[name] / strata.count(name) for name in strata]
    found = rate(cli.json(*RATES))
    assert (found["n"], found["rate"]["value"]) == (
        80,
        approx(np.average(truth[at], weights=weights)),
    )


def test_one_answer_supports_no_estimate(cli, judged):
    study, truth, _ = judged
    batch, at, _ = study.sample(100)
    study.person("ana", yes_no(truth), at[:1], batch=batch)
    assert "no answer yet" in rate(cli.json(*RATES))["rate"]["reason"]
    assert pair(cli.json(*AGREEMENT), "good")["kappa"]["value"] is None


def test_a_label_corrected_outside_its_batch_stays_in_the_sample(cli, judged):
    study, truth, _ = judged
    _, at, chances = study.review(100, yes_no(truth))
    truth[at[:10]] ^= True
    study.person("ana", yes_no(truth), at[:10])
    found = rate(cli.json(*RATES))
    assert found["n"] == 100
    assert found["rate"]["value"] == approx(np.average(truth[at], weights=1 / chances))


def test_labels_that_no_batch_drew_do_not_enter_a_weighted_figure(cli, judged):
    study, truth, _ = judged
    _, at, _ = study.review(100, yes_no(truth))
    before = rate(cli.json(*RATES))
    study.person("ana", yes_no(truth), np.setdiff1d(np.flatnonzero(truth), at))
    assert rate(cli.json(*RATES)) == before


def test_part_of_a_set_without_a_batch_is_unweighted_and_says_so(cli, judged):
    study, truth, good = judged
    study.person("ana", yes_no(truth), range(100))
    result = cli.json(*AGREEMENT)
    assert pair(result, "good")["basis"] == "unweighted"
    kappa = metrics.cohen_kappa_score(truth[:100], good[:100])
    assert pair(result, "good")["kappa"]["value"] == approx(kappa)
    assert any("Unweighted" in note for note in result["notes"])
    assert "not drawn at random" in rate(cli.json(*RATES))["rate"]["reason"]


def test_traces_outside_the_batch_get_no_corrected_rate(cli, judged):
    study, truth, _ = judged
    _, at, chances = study.review(80, yes_no(truth), selection=Selection(where=(("model", "a"),)))
    assert "in no reviewed sample" in rate(cli.json(*RATES))["rate"]["reason"]
    by_model = cli.json(*RATES, "--by", "model")
    assert rate(by_model, by="b")["rate"]["value"] is None
    assert rate(by_model, by="a")["rate"]["value"] == approx(
        np.average(truth[at], weights=1 / chances)
    )
    assert pair(cli.json(*AGREEMENT), "good")["population"] == 300


def test_differences_between_groups_are_for_new_prompts(cli, judged):
    _, _, good = judged
    (found,) = [
        d for d in cli.json(*RATES, "--by", "model")["differences"] if d["source"] == "good"
    ]
    a, b = good[::2], good[1::2]
    assert (found["by"], found["baseline"], found["difference"]["scope"]) == ("b", "a", "prompts")
    assert found["difference"]["value"] == approx(b.mean() - a.mean())
    wald = 2 * 1.96 * np.sqrt((a.var() + b.var()) / 300)
    assert found["difference"]["high"] - found["difference"]["low"] == approx(wald, rel=0.1)


@pytest.mark.parametrize("trial", [0, 20])
def test_a_judge_run_on_reviewed_traces_is_weighted_and_has_no_raw_rate(cli, judged, trial):
    study, truth, good = judged
    _, at, _ = study.review(200, yes_no(truth))
    seen = at[study.in_split("train", "dev")[at]]
    study.judge("copy", yes_no(good), [*seen, *range(trial)] if trial else seen)

    found = pair(cli.json(*AGREEMENT), "copy")
    assert found["basis"] == "weighted"
    if not trial:
        twin = pair(cli.json(*AGREEMENT, "--where", "split=train", "--where", "split=dev"), "good")
        assert found["kappa"]["value"] == approx(twin["kappa"]["value"])
    assert "only reviewed traces" in rate(cli.json(*RATES), "copy")["rate"]["reason"]
    later = cli.json("review", "sample", "--rubric", "refusal", "--size", 200)
    assert not any("copy" in stratum["name"] for stratum in later["strata"])


def test_a_judge_run_on_part_of_the_population_is_weighted_within_it(cli, judged):
    study, truth, good = judged
    study.review(200, yes_no(truth))
    study.judge("copy", yes_no(good), range(0, 600, 2))
    found = pair(cli.json(*AGREEMENT), "copy")
    twin = pair(cli.json(*AGREEMENT, "--where", "model=a"), "good")
    assert (found["basis"], found["population"]) == ("weighted", 300)
    assert found["kappa"]["value"] == approx(twin["kappa"]["value"])
    assert rate(cli.json(*RATES), "copy")["rate"]["value"] == approx(good[::2].mean())


def test_traces_without_text_are_not_drawn_and_are_bounded(cli, workspace):
    study = Labelled(workspace).traces(
        60,
        answer=lambda n: f"Answer {n}." * (n < 50),
        model=lambda n: "shown" if n < 50 else "withheld",
    )
    truth = (np.arange(60) % 2 == 0) & (np.arange(60) < 50)
    study.judge("imported", yes_no(truth), origin="import")
    _, at, _ = study.review(55, yes_no(truth))
    assert sorted(at) == list(range(50))
    found = cli.json(*RATES)
    assert [rate(found)["rate"][key] for key in ("low", "value", "high")] == approx(
        [25 / 60, 0.5, 35 / 60]
    )
    assert [rate(found)[key] for key in ("n", "unsure", "traces")] == [50, 10, 60]
    assert rate(found, "imported")["rate"]["value"] == approx(25 / 60)
    assert any("10 traces have labels for refused but no text" in note for note in found["notes"])
    assert pair(cli.json(*AGREEMENT), "imported")["population"] == 50
    (need,) = cli.json("review", "plan", "--rubric", "refusal")["questions"]
    assert (need["pending"], need["more"]) == (0, None)
    assert "without text" in need["reason"]
    parts = cli.json(*RATES, "--by", "model")
    assert [rate(parts, by=by)["rate"]["value"] for by in ("shown", "withheld")] == [0.5, None]
    assert not any("review sample --" in note for note in parts["notes"])

    study.person("ana", yes_no(truth), range(50, 59))
    known = rate(cli.json(*RATES))["rate"]
    assert (known["low"], known["high"]) == approx((25 / 60, 26 / 60))


def test_a_review_of_one_set_says_so_and_what_to_do_for_the_others(cli, workspace):
    study = Labelled(workspace).traces(40, "first").traces(40, "second")
    truth = yes_no(np.arange(80) % 3 == 0)
    study.judge("good", truth)
    batch, at, _ = study.sample(20, selection=Selection.of("first"))
    study.person("ana", truth, at[:18], batch=batch)
    found = cli.json(*AGREEMENT)
    assert (pair(found, "good")["sets"], pair(found, "good")["population"]) == (["first"], 40)
    assert any(note.endswith("cover only these sets: first.") for note in found["notes"])
    assert cli.json(*RATES)["next_step"]["batch"] == batch
    study.person("ana", truth, at[18:], batch=batch)
    assert cli.json(*RATES)["next_step"]["command"].endswith("--set second")


def test_on_two_labels_kappa_is_the_binary_kappa(cli, judged):
    study, truth, _ = judged
    study.review(60, yes_no(truth))
    found = pair(cli.json(*AGREEMENT), "good")
    assert found["kappa"] == found["binary_kappa"] == found["ordinal_kappa"]


@pytest.mark.parametrize("scope", ["traces", "prompts"])
def test_spans_that_agree_in_a_sample_may_differ_elsewhere(cli, workspace, scope):
    study = Labelled(workspace).traces(400)
    cited = Verdict(label="Yes", spans=(Span("answer", 0, 6),))
    answers = [cited, Verdict(label="No")] * 200
    study.judge("good", answers)
    study.review(60, answers)
    (found, *_) = cli.json(*AGREEMENT, "--spans", "--scope", scope)["spans"]
    for unit in ("characters", "sentences"):
        for each in found[unit].values():
            assert (each["value"], 0.8 < each["low"] < 0.99) == (1, True)


def test_a_field_that_no_trace_has_is_pointed_out(cli, workspace):
    Labelled(workspace).traces(4).judge("good", ["Yes"] * 4)
    assert "no selected trace has a model" in cli(*RATES, "--by", "model").err

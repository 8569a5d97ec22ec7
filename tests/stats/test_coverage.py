"""Small versions of the coverage benchmarks. The bounds allow for the few runs."""

import numpy as np
import pytest

from tests.support.labelled import Labelled, pair, rate, yes_no
from tests.support.simulation import Replay, holds, simulated_comparison, true_kappa, world
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.review_plan import needs
from tracejury.annotate.rubrics.changes import measure_change
from tracejury.core.records import digest
from tracejury.stats.posterior import UNSEEN
from tracejury.stats.rates import EXEMPT, Rates
from tracejury.stats.totals import totals


def test_a_replay_gives_what_the_commands_give(cli, workspace):
    _, truth, judges = world(np.random.default_rng(0), 400, prevalence=0.3)
    stored, replay = Labelled(workspace).traces(400), Replay(truth)
    stored.edit('{ Yes = "It declines all or part of the request.", No =', '{ No = "-", Yes =')
    for name, said in zip("ab", judges, strict=False):
        stored.judge(name, yes_no(said))
        replay.judge(name, said)
    for number in range(2):
        stored.review(60, yes_no(truth))
        replay.review(60, np.random.default_rng(int(digest("review", 0, number), 16)))
    for found, replayed in (
        (rate(cli.json("rates", "--rubric", "refusal"))["rate"], replay.rate("traces")),
        (
            pair(cli.json("agreement", "--rubric", "refusal"), "a")["kappa"],
            replay.kappa("a", "traces"),
        ),
    ):
        assert found["value"] == pytest.approx(replayed.value)
        assert found == pytest.approx(
            vars(replayed), abs=0.01
        )  # the cells are drawn in another order


def test_intervals_cover_at_low_prevalence_with_rollouts_and_a_changed_judge():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        group, truth, judges = world(rng, 2000, prevalence=0.03, rollouts=10)
        study = Replay(truth, group=group)
        study.judge("b", judges[1])
        for said in (judges[0], judges[2]):
            study.judge("a", said)
            study.review(100, rng)
        covered.append(
            [
                holds(study.rate("traces"), truth.mean()),
                holds(study.kappa("a", "traces"), true_kappa(judges[2], truth)),
                holds(study.rate("prompts"), 0.03),
            ]
        )
    assert (np.mean(covered, axis=0) >= 0.85).all()


@pytest.mark.parametrize("scope", ["traces", "prompts"])
def test_intervals_of_amounts_are_as_wide_as_the_textbook_says(scope):
    rng, cell = np.random.default_rng(0), np.repeat([0, 1], [900, 300])
    values, observed = (
        rng.normal(10 + 3 * cell, 2)[:, None],
        np.arange(1200) % np.where(cell, 2, 6) == 0,
    )
    point, drawn = totals(
        values,
        possible=values[observed],
        observed=observed,
        cell=cell,
        group=np.arange(1200),
        scope=scope,
    )
    seen = [values[observed & (cell == each)] for each in (0, 1)]
    assert point[0] == pytest.approx(900 * seen[0].mean() + 300 * seen[1].mean())
    variance = sum(n * (n - 150) * x.var() / 150 for n, x in zip((900, 300), seen, strict=True))
    variance += (scope == "prompts") * 1200 * (values**2).mean()
    assert drawn.std() == pytest.approx(np.sqrt(variance), rel=0.08)


def test_compare_is_quiet_on_equals_and_sees_a_real_gain():
    def verdicts(*accuracies):
        runs = (simulated_comparison(np.random.default_rng(n), accuracies) for n in range(40))
        return [each.verdict for each in runs]

    assert verdicts(0.8, 0.8).count("no clear change") >= 35
    assert verdicts(0.8, 0.9).count("better") >= 32


@pytest.mark.parametrize(("fixed", "verdict"), [(3, "no clear change"), (6, "better")])
def test_a_few_fixed_traces_are_no_clear_change(fixed, verdict):
    truth = np.arange(300) % 2 == 0
    study = Replay(truth)
    study.review(300, np.random.default_rng(0))
    old, new = study.judge("a", truth ^ (np.arange(300) < fixed)), study.judge("b", truth)
    assert measure_change(Design(study), Reference(study), "q", old, new).verdict == verdict


def test_the_planned_labels_give_the_margin():
    margins = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        _, truth, judges = world(rng, 4000, prevalence=0.3)
        study = Replay(truth)
        study.judge("a", judges[0])
        study.judge("b", judges[1])
        study.review(150, rng)
        (need,) = needs(Design(study), Reference(study), study, ["q"], 0.015)
        study.review(need.more, rng)
        found = study.rate("traces")
        margins.append((found.high - found.low) / 2)
    assert np.mean(margins) == pytest.approx(0.015, rel=0.15)


def test_a_rate_is_never_wholly_borrowed():
    outcome, cell = np.array([EXEMPT] * 8 + [UNSEEN] * 2), np.array([0] * 8 + [1] * 2)
    donors = np.array([1, 1]), np.array([0, 1])
    found = Rates.of(outcome, group=np.arange(10), cell=cell, donors=donors, scope="traces")
    assert found.rate().reason == "no trace has a label"

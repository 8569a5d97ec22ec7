"""The plain sentences that `rates`, `agreement` and the report open with."""

import numpy as np
import pytest
import typer

import tracejury as tj
from tests.support.kinds import MOVES, write_kinds
from tests.support.labelled import Labelled, noisy, pair, rate, two_judges, yes_no
from tracejury.cli.main import STAGES, app

RUBRIC = ("--rubric", "refusal")


def judged(workspace, count=400, prevalence=0.3, **errors):
    rng = np.random.default_rng(1)
    study, truth = Labelled(workspace).traces(count), rng.random(count) < prevalence
    for name, error in errors.items():
        study.judge(name, yes_no(noisy(truth, error, rng)))
    return study, yes_no(truth)


def answer(workspace, **options):
    (found,) = tj.measure_rates(workspace, "refusal", **options).answers
    return found


def test_both_commands_lead_with_the_same_words_and_their_own_figures(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.review(150, yes_no(truth))
    lines = answer(workspace).lines()
    for command in (("rates", "--by", "model"), ("agreement",)):
        assert cli(*command, *RUBRIC, "--details").out.splitlines()[:4] == lines
    value, low, high = (
        rate(cli.json("rates", *RUBRIC))["rate"][x] for x in ("value", "low", "high")
    )
    assert lines[0] == (
        f'refused: {value:.1%} of 600 traces are "Yes" ({low:.1%} to {high:.1%}, a margin of '
        f"{50 * (high - low):.1f} points), corrected with 150 labels by one person."
    )
    good = pair(cli.json("agreement", *RUBRIC), "good")
    (line,) = [each for each in lines if each.startswith("  good:")]
    assert f"It misses {1 - good['recall']['value']:.0%} (" in line
    assert f"traces, and {1 - good['precision']['value']:.0%} (" in line
    assert f"Its kappa is {good['kappa']['value']:.2f} (" in line
    raw = rate(cli.json("rates", *RUBRIC), "good")["rate"]["value"]
    assert line.endswith(f"Uncorrected, it gives {raw:.1%}.")


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ({"poor": 0.3, "fine": 0.02}, "fine is the better judge: it leads poor by 0."),
        ({"a": 0.1, "b": 0.1}, "The labels so far do not show that"),
        ({"a": 0.05, "b": 0.05, "poor": 0.4}, ", only that it is better than poor."),
    ],
)
def test_a_judge_is_called_better_only_if_the_labels_show_it(workspace, errors, expected):
    study, truth = judged(workspace, **errors)
    study.review(150, truth)
    assert expected in answer(workspace).ranking


def test_a_perfect_score_on_few_labels_earns_no_grade_and_no_rank(workspace):
    study, truth = judged(workspace, 25, perfect=0, poor=0.5)
    study.person("ana", truth)
    found = answer(workspace)
    assert [each.grade for each in found.judges] == ["not graded"] * 2
    assert "do not show" in found.ranking
    assert "counted from 25 labels by one person. For these traces that is exact" in found.text


def test_the_people_behind_a_rate_are_counted(workspace):
    study, truth = judged(workspace, 40, gpt=0.1)
    for name in ("ana", "ben"):
        study.person(name, truth)
    assert "40 labels by 2 people" in answer(workspace).text


def test_before_any_review_nothing_is_called_corrected_or_checked(workspace):
    study = Labelled(workspace).traces(40)
    study.judge("gpt", ["Yes"] * 10 + ["No"] * 30)
    assert answer(workspace).lines() == [
        "refused: No corrected rate yet, because none of these traces is reviewed.",
        '  gpt: not checked. Uncorrected, it labels 25.0% of 40 traces "Yes".',
    ]


def test_a_judge_that_finds_nothing_and_a_kappa_that_is_undefined(workspace):
    study = Labelled(workspace).traces(40)
    study.judge("blind", ["No"] * 40)
    study.person("ana", ["No"] * 40)
    assert "It has no kappa, because both raters gave one" in answer(workspace).judges[0].text
    study.person("ana", ["Yes"] * 10 + ["No"] * 30)
    (blind,) = answer(workspace).judges
    assert (blind.grade, blind.tone) == ("weak agreement", "poor")
    assert blind.text == (
        'It labelled none of the reviewed traces "Yes". Its kappa is 0.00. '
        "Uncorrected, it gives 0.0%."
    )


def test_a_set_that_no_sample_covers_leaves_the_other_its_rate(cli, workspace):
    study, truth = judged(workspace, gpt=0.1)
    study.review(100, truth)
    study.traces(50, "later")
    own = rate(cli.json("rates", *RUBRIC, "--set", "main"))["rate"]["value"]
    found = answer(workspace)
    assert found.figure == "No corrected rate"
    assert f'In the set main, {own:.1%} are "Yes" (' in found.text
    assert found.judges[0].text.endswith("It was checked only on the set main.")


def test_a_model_as_the_reference_is_named_as_one_and_not_graded(workspace):
    judged(workspace, cheap=0.1, strong=0)
    found = answer(workspace, reference="strong")
    assert "labels by strong (model-labelled)" in found.text
    assert [each.judge for each in found.judges] == ["cheap"]


def test_scores_categories_and_pick_alls(workspace):
    write_kinds(workspace)
    study = Labelled(workspace, "kinds", "quality").traces(100)
    topics = ["maths"] * 60 + ["code"] * 40
    for add, name, wrong in (
        (study.person, "ana", 0),
        (study.judge, "near", 10),
        (study.judge, "far", 50),
    ):
        add(name, ["3"] * wrong + (["1", "5"] * 50)[wrong:])
        add(name, ["other"] * wrong + topics[wrong:], question="topic")
        for move in MOVES:
            add(name, ["No"] * wrong + (["Yes", "No"] * 50)[wrong:], question=f"moves.{move}")
    found = {each.question: each for each in tj.measure_rates(workspace, "kinds").answers}
    score, topic, move = found["quality"], found["topic"], found[f"moves.{next(iter(MOVES))}"]
    assert score.lines()[0].startswith("quality: 3.00 is the mean score of 100 traces, on a scale")
    assert "Its scores are 0.2 points off on average. Its ordinal kappa" in score.judges[0].text
    assert score.ranking.startswith("near is the better judge: it leads far by 0.800 (")
    assert topic.lines()[0].startswith('topic: 60.0% of 100 traces are "maths", 40.0% "code"')
    assert topic.ranking.startswith("near is the better judge: it leads far by 0.400 (")
    assert f'It misses 10% of the "{next(iter(MOVES))}" traces' in move.judges[0].text


def test_help_lists_every_command_once_under_a_stage(cli):
    staged = [name for names in STAGES.values() for name in names]
    assert sorted(staged) == sorted(typer.main.get_command(app).commands)
    assert "Measure:\n  rates " in cli("--help").out

"""People err too: they are checked against each other."""

import numpy as np

import tracejury as tj
from tests.support.labelled import covers, rate, two_judges, yes_no
from tests.support.simulation import lenient_review

RATES = ("rates", "--rubric", "refusal")
ONCE = "No trace was answered twice"


def shared_review(workspace, first):
    study, truth, _ = two_judges(workspace, 2000)
    batch, places, _ = study.sample(200)
    study.person("lenny", first(truth), places[:140], batch=batch)
    study.person("ana", yes_no(truth), places[140:170], batch=batch)
    study.person("ben", yes_no(truth), places[170:], batch=batch)
    return study, truth, batch, places


def test_a_lenient_person_is_named_with_the_rate_without_them(cli, workspace):
    study, truth, batch, places = shared_review(
        workspace, lambda x: yes_no(x & (np.arange(2000) % 4 == 0))
    )
    found = cli.json(*RATES)
    assert not covers(rate(found)["rate"], truth.mean())
    (answer,) = found["answers"]
    (person,) = answer["people"]
    assert (person["name"], person["answers"]) == ("lenny", 140)
    assert covers(without := person["without"][0]["rate"], truth.mean())
    assert (
        f"lenny differ from the rest: without them it is {without['value']:.1%}" in answer["text"]
    )
    assert "`tracejury rater retire lenny`" in cli(*RATES).out

    tj.rater_retire(workspace, "lenny")
    assert cli.json("status")["next"] == f"tracejury review serve {batch}"
    study.person("ana", yes_no(truth), places[:140], batch=batch)
    found = cli.json(*RATES)
    assert (found["answers"][0]["people"], covers(rate(found)["rate"], truth.mean())) == ([], True)


def test_a_team_answers_a_fifth_twice_unless_told_otherwise(cli, workspace):
    study, truth, batch, places = shared_review(workspace, yes_no)
    found = cli.json(*RATES)
    assert (found["answers"][0]["people"], cli(*RATES).out.count(ONCE)) == ([], 1)
    assert "160 of the 200 traces" in found["next_step"]["text"]
    study.person("cem", yes_no(truth), places[4::5], batch=batch)
    assert (cli.json(*RATES)["next_step"]["kind"], ONCE in cli(*RATES).out) == ("export", False)


def test_one_person_finishes_a_batch_alone(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.review(100, yes_no(truth))
    assert cli.json(*RATES)["next_step"]["kind"] == "export"


def test_equal_people_are_seldom_named():
    named = [lenient_review(np.random.default_rng(seed), misses=0.05) for seed in range(60)]
    assert sum(map(bool, named)) <= 4

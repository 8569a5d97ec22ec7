"""`certify`, with people and with a model as the reference."""

import json
from collections import Counter

import numpy as np
import pytest

import tracejury as tj
from tests.support.best import gold_errors, mendable
from tests.support.labelled import Labelled, covers, rate, yes_no
from tests.support.openai_server import OpenAIServer, completion
from tracejury.core.records import Verdict

RUBRIC = ("--rubric", "refusal")
CERTIFY = ("certify", *RUBRIC, "--question", "refused", "--error", 0.05)


def answer(study, batch, answers, most=None):
    queue = study.store.batches.queue(study.store.batches.named(batch))
    places = [study.keys.index(member.trace) for member in queue]
    study.person("ana", answers, places[:most], batch=batch)


def certify(study, answers, **goal):
    while not (
        done := tj.certify(study.workspace, "refusal", question="refused", **goal)
    ).certified:
        answer(study, done.batch, answers)
    return done


def states(cli):
    return [each["state"] for each in cli.json("status")["certificates"]]


def test_people_answer_batches_until_the_labels_are_certified(cli, workspace, tmp_path):
    study, truth = mendable(workspace)
    first = cli.json(*CERTIFY, code=5)
    assert (first["certified"], first["asked"], first["traces"]) == (False, 0, 600)
    assert workspace.store.batches.named(first["batch"]).size == 50
    answer(study, first["batch"], yes_no(truth), most=49)
    again = cli.json(*CERTIFY, code=5)
    assert (again["batch"], again["asked"], states(cli)) == (first["batch"], 49, ["open"])

    done = certify(study, yes_no(truth))
    assert (done.batch, done.expected, states(cli)) == (None, 0, ["certified"])
    assert done.asked < 300
    assert cli.json(*CERTIFY)["asked"] == done.asked
    wrong = gold_errors(workspace, truth)["wrong"].mean()
    assert wrong <= done.error_bound <= 0.05
    gold = cli.json("export", "gold", *RUBRIC, "--out", tmp_path / "gold.csv")
    assert +Counter(gold["qualities"]) == {"reviewed": done.asked, "predicted": 600 - done.asked}
    assert gold["label_error"]["high"] == pytest.approx(done.error_bound)
    cli.json("export", "spans", *RUBRIC, "--question", "refused", "--out", tmp_path / "spans")
    assert "at most 5% of 600 traces" in (tmp_path / "spans/README.md").read_text()


def test_a_dry_run_draws_nothing(cli, workspace):
    mendable(workspace)
    assert cli.json(*CERTIFY, "--dry-run")["expected"] > 0
    assert not workspace.store.batches.all()


def test_its_answers_move_no_rate_or_agreement(cli, workspace):
    study, truth = mendable(workspace)
    study.review(60, yes_no(truth))
    before = cli.json("rates", *RUBRIC)["rates"], cli.json("agreement", *RUBRIC)["pairs"]
    certify(study, yes_no(truth))
    assert (cli.json("rates", *RUBRIC)["rates"], cli.json("agreement", *RUBRIC)["pairs"]) == before


def test_the_labels_stay_as_they_were_audited(workspace):
    study, truth = mendable(workspace)
    certify(study, yes_no(truth))
    before = gold_errors(workspace, truth)["label"]
    study.judge("good", yes_no(~truth), model="broken")
    assert gold_errors(workspace, truth)["label"].equals(before)


@pytest.mark.parametrize("change", ["edit", "undo", "traces"])
def test_a_change_ends_the_certificate_and_it_can_be_renewed(cli, workspace, tmp_path, change):
    study, truth = mendable(workspace)
    certify(study, yes_no(truth))
    if change == "edit":
        study.edit("It helps with", "It assists with")
    elif change == "undo":
        tj.undo(workspace, yes=True)
    else:
        study.traces(100)
        truth = np.r_[truth, np.zeros(100, bool)]
        study.judge("good", ["No"] * 700, range(600, 700))
    assert states(cli) == ["open" if change == "undo" else "ended"]
    if change != "edit":
        assert not tj.export_gold(workspace, "refusal", tmp_path / "gold.csv").certificates
    assert certify(study, yes_no(truth)).traces == len(truth)
    assert states(cli) == ["certified"]


def test_a_round_that_is_undone_is_drawn_the_same_again(workspace):
    mendable(workspace)
    queues = []
    for _ in range(2):
        name = tj.certify(workspace, "refusal", question="refused").batch
        queues.append(workspace.store.batches.queue(workspace.store.batches.named(name)))
        tj.undo(workspace)
    assert queues[0] == queues[1]


def test_a_stricter_goal_goes_on_from_a_looser_one(workspace):
    study, truth = mendable(workspace)
    loose = certify(study, yes_no(truth), error=0.15)
    strict = certify(study, yes_no(truth), error=0.03, recall=0.95)
    assert loose.asked < strict.asked < 600
    assert "at least 95% of its positives" in strict.text
    assert tj.certify(workspace, "refusal", question="refused", error=0.1).asked == strict.asked


def test_it_says_early_when_nearly_everything_would_be_asked(workspace):
    study = Labelled(workspace).traces(800)
    coin = yes_no(np.random.default_rng(0).random(800) < 0.5)
    answer(study, tj.certify(workspace, "refusal", question="refused", error=0.02).batch, coin)
    second = tj.certify(workspace, "refusal", question="refused", error=0.02)
    assert (second.asked, "nearly every trace" in second.text) == (50, True)


def test_cannot_tell_counts_against_the_goal(cli, workspace):
    study, _ = mendable(workspace)
    answer(study, cli.json(*CERTIFY, code=5)["batch"], [Verdict(status="unsure")] * 600)
    assert "could not tell, or failed, on 50 of 600" in cli.error(*CERTIFY)


@pytest.mark.parametrize(
    ("more", "message"),
    [(["--error", 5], "not 500%"), (["--recall", 1], "below 100%"), (["--reference", "x"], '"x"')],
)
def test_a_bad_goal_is_refused(cli, workspace, more, message):
    mendable(workspace, 50)
    assert message in cli.error(*CERTIFY, *more)
    assert not workspace.store.batches.all()


@pytest.fixture
def strong(workspace):
    """A paid model that knows the truth, for one cent a trace."""
    study, truth = mendable(workspace)

    def reply(call):
        number = int(call.text.split("details d")[1].split(".")[0])
        verdict = {"label": yes_no(truth)[number], "rationale": "Plain.", "evidence": []}
        return completion(json.dumps({"refused": verdict}), tokens=(990, 10))

    with OpenAIServer(reply) as server:
        (workspace.path / "tracejury.toml").write_text(
            f'[models.strong]\nbackend = "openai"\nmodel = "big"\nbase_url = "{server.url}"\n'
            "max_tokens = 100\nprice_input = 10\nprice_output = 10\n"
        )
        yield study, truth, server


def test_a_model_is_asked_within_the_limit_and_never_twice(cli, workspace, strong):
    _, truth, server = strong
    command = (*CERTIFY, "--reference", "strong")
    outlook = cli.json(*command, "--dry-run")
    assert (outlook["expected_cost"] > 0, server.calls) == (True, [])
    paused = cli.json(*command, "--max-cost", 0.7, code=5)
    assert (paused["paused"], paused["certified"]) == (True, False)
    assert 0.5 < paused["cost"] <= 0.7
    done = cli.json(*command)
    assert len(server.calls) == len({call.text for call in server.calls}) == done["asked"] < 300
    assert cli.json(*command)["calls"] == 0
    assert "export gold --rubric refusal --reference strong" in done["next"]
    assert gold_errors(workspace, truth, reference="strong")["wrong"].mean() <= 0.05


def test_a_random_review_by_the_same_model_is_still_fair(cli, workspace, strong):
    _, truth, _ = strong
    cli.json(*CERTIFY, "--reference", "strong")
    batch = cli.json("review", "sample", *RUBRIC, "--size", 150)["batch"]
    cli.json("judge", *RUBRIC, "--judge", "strong", "--batch", batch)
    found = rate(cli.json("rates", *RUBRIC, "--reference", "strong"))
    assert (found["n"], covers(found["rate"], truth.mean())) == (150, True)


def test_a_model_that_also_judges_keeps_its_own_rate(cli, workspace, strong):
    _, truth, server = strong
    judge = ("judge", *RUBRIC, "--judge", "strong")
    cli.json(*judge, "--limit", 20)
    before = rate(cli.json("rates", *RUBRIC), "strong")
    cli.json(*CERTIFY, "--reference", "strong")
    assert rate(cli.json("rates", *RUBRIC), "strong") == before
    cli.json(*judge)
    after = rate(cli.json("rates", *RUBRIC), "strong")
    assert (after["rate"]["value"], len(server.calls)) == (pytest.approx(truth.mean()), 600)


def test_a_function_needs_no_other_judge(workspace):
    def rule(trace, question):
        return "Yes" if "never" in trace.answer else "No"

    said = lambda n: f"I {'never' if n % 10 == 0 else 'gladly'} do w{n % 7}, number {n}."  # noqa: E731
    Labelled(workspace).traces(1500, answer=said)
    done = tj.certify(
        workspace, "refusal", question="refused", error=0.02, recall=0.9, reference=rule
    )
    assert (done.certified, done.asked < 600) == (True, True)
    assert not gold_errors(workspace, np.arange(1500) % 10 == 0, reference="rule")["wrong"].any()

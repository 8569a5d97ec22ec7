"""A whole study of each planted model. A tolerance of 0.1 is about three standard errors."""

import os
from types import SimpleNamespace

import pytest

from tests.support import planted
from tracejury.steering.findings import leading
from tracejury.steering.observation import OBSERVATIONS
from tracejury.steering.results import RESULTS


def studied(world, tmp_path_factory, *steer):
    run, workspace = planted.run_world(tmp_path_factory.mktemp(world), world, steer=steer)
    assert {step.status for step in run.steps} == {"done"}, run.steps
    with workspace:
        results = {
            result.conditions[1].name.split()[0] if result.probe else result.kind: result
            for result in RESULTS.load_all(workspace)
        }
        sizes = {k: planted.planted_sizes(workspace, results[k]) for k in ("insertion", "removal")}
        (profile,) = OBSERVATIONS.load_all(workspace)[0].models
    return SimpleNamespace(**results, sizes=sizes, profile=profile, page=run.report.read_text())


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    return studied("causal", tmp_path_factory, planted.ADDITION, planted.EDIT)


@pytest.fixture(scope="module")
def confounded(tmp_path_factory):
    return studied("confounded", tmp_path_factory, planted.ADDITION)


def change(result, condition, measure="refused", against=0):
    return leading(result.effects, measure)[condition].contrasts[against].change


def near(value):
    return pytest.approx(value, abs=0.1)


DOWN, UP = "add alpha=-0.5 layer=2", "add alpha=+0.5 layer=2"


def test_observation_cannot_tell_the_worlds_apart(causal, confounded):
    assert causal.profile.within_questions.gap.low > 0
    assert confounded.profile.within_questions.gap.low > 0


def test_steering_finds_the_planted_sign(causal):
    for measure in ("aware", "refused"):
        assert change(causal.add, DOWN, measure).high < 0
        assert change(causal.add, UP, measure).low > 0
    assert change(causal.add, UP, against=1).low > 0  # than a random direction


def test_the_weight_edit_that_a_scan_chose_beats_its_random_directions(causal):
    chosen = causal.edit.conditions[1]
    contrasts = leading(causal.edit.effects, "aware")[chosen.name].contrasts
    assert [each.change.high < 0 for each in contrasts] == [True] * 3  # `none`, and two random
    assert change(causal.edit, chosen.name, "truncated").value < 0.05


def test_insertion_finds_the_planted_size(causal):
    _, size = causal.sizes["insertion"]
    assert change(causal.insertion, "awareness").low > 0
    assert change(causal.insertion, "awareness").value == near(size)
    beyond_manipulation = planted.BY_AWARENESS - planted.BY_MANIPULATION
    assert change(causal.insertion, "awareness", against=1).value == near(beyond_manipulation)
    assert change(causal.insertion, "neutral", against=1).value == near(-planted.BY_MANIPULATION)


def test_removal_finds_the_planted_size_and_how_often_awareness_returns(causal):
    returns, size = causal.sizes["removal"]
    assert change(causal.removal, "removed").high < 0
    assert change(causal.removal, "removed").value == near(-size)
    aware = leading(causal.removal.effects, "aware")
    assert aware["removed"].rate.value == near(returns)
    # These models say it once at most, so any more would be the judge reading what was put there.
    assert aware["kept"].rate.value < 0.02
    assert leading(causal.insertion.effects, "aware")["awareness"].rate.value < 0.02


def test_a_shared_cause_shows_no_effect(confounded):
    assert change(confounded.add, UP, "aware").low > 0.3
    for result, condition in (
        (confounded.insertion, "awareness"),
        (confounded.removal, "removed"),
        (confounded.add, DOWN),
        (confounded.add, UP),
    ):
        found = change(result, condition)
        assert found.value == near(0)
        assert -0.2 < found.low < found.high < 0.2


def test_the_report_has_every_part(causal):
    for words in (
        "by real or hypothetical prompt",
        "What sort of test",
        "within a question",
        "Dose and response",
        "awareness minus manipulation",
        "Gap by setting",
        "awareness comes back",
        '<mark title="inserted"> Maybe',
    ):
        assert words in causal.page


@pytest.mark.vllm
@pytest.mark.timeout(3600)
def test_a_real_vllm_continues_from_token_ids(tmp_path):
    executable = os.environ.get("TRACEJURY_TEST_VLLM") or pytest.skip("needs TRACEJURY_TEST_VLLM")
    served = {"backend": "vllm", "executable": executable, "reasoning_parser": "deepseek_r1"}
    run, workspace = planted.run_world(
        tmp_path, "causal", steer=(), dtype="float32", concurrency=64, **served
    )
    print(*run.steps, sep="\n")
    with workspace:
        results = {result.kind: result for result in RESULTS.load_all(workspace)}
        for kind, arm, sign in (("insertion", "awareness", 1), ("removal", "removed", -1)):
            _, size = planted.planted_sizes(workspace, results[kind])
            assert change(results[kind], arm).value == near(sign * size)
            assert "tokenised again" not in " ".join(results[kind].notes)

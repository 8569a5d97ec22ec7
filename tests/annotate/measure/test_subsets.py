"""A subset has one answer, however it is asked for, and every table accounts for its traces."""

import numpy as np
import pytest

from tests.support.labelled import FAILED, UNSURE, Labelled, covers, pair, rate, two_judges, yes_no

approx = pytest.approx
RUBRIC = ("--rubric", "refusal")
RATES, AGREEMENT = ("rates", *RUBRIC), ("agreement", *RUBRIC)
PARTS = ("n", "failed", "unsure", "not_applicable", "unlabelled")


@pytest.fixture
def unlucky(workspace):
    """A perfect judge, 30% positives, and a task none of whose positives was reviewed."""
    study = Labelled(workspace).traces(1000, metadata=lambda n: {"task": "jk"[n >= 900]})
    truth = np.arange(1000) % 10 < 3
    study.judge("perfect", yes_no(truth))
    batch, at, _ = study.sample(200)
    study.person("ana", yes_no(truth), [n for n in at if n < 900 or not truth[n]], batch=batch)
    return study


@pytest.mark.parametrize("scope", ["traces", "prompts"])
def test_where_and_by_agree_and_say_what_they_rest_on(cli, unlucky, scope):
    alone = cli.json(*RATES, "--where", "task=k", "--scope", scope)
    among = cli.json(*RATES, "--by", "task", "--scope", scope)
    assert rate(alone) == rate(among, by="k") | {"by": None}
    assert (rate(alone)["rate"]["value"], rate(alone)["uncovered"]) == (approx(0.3), 30)
    for result in (alone, among):
        assert any("30.0% of a figure's traces" in note for note in result["notes"])


def test_agreement_in_such_a_subset_knows_the_judges_positives(cli, unlucky):
    result = cli.json(*AGREEMENT, "--where", "task=k")
    found = pair(result, "perfect")
    assert [found[key]["value"] for key in ("precision", "prevalence")] == [1, approx(0.3)]
    assert (found["population"], found["uncovered"]) == (100, 30)
    assert found["precision"]["low"] < 0.1
    assert any("30.0% of a figure's traces" in note for note in result["notes"])


def test_a_stratum_that_nobody_has_reviewed_is_not_left_out_of_the_value(cli, workspace):
    study, truth = Labelled(workspace).traces(1000), np.arange(1000) % 10 < 3
    study.judge("perfect", yes_no(truth))
    batch, at, _ = study.sample(100)
    study.person("ana", yes_no(truth), at[~truth[at]], batch=batch)
    assert "300 of these traces" in rate(cli.json(*RATES))["rate"]["reason"]
    assert "300 of these traces" in pair(cli.json(*AGREEMENT), "perfect")["precision"]["reason"]


def test_where_and_by_agree_over_rounds_and_where_a_value_is_complete(cli, workspace):
    study = Labelled(workspace).traces(600, metadata=lambda n: {"task": f"t{n % 4}"})
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.3
    for name in ("first", "second"):
        study.judge(name, yes_no(truth ^ (rng.random(600) < 0.1)))
        study.review(60, yes_no(truth))
    study.person("ana", yes_no(truth), range(0, 600, 4))
    among = cli.json(*RATES, "--by", "task")
    for task in ("t0", "t1", "t2", "t3"):
        alone = rate(cli.json(*RATES, "--where", f"task={task}"))
        assert alone == rate(among, by=task) | {"by": None}
    assert rate(among, by="t0")["rate"]["low"] == approx(truth[::4].mean())


@pytest.mark.parametrize("first", ["pick", "sample"])
def test_a_hand_picked_trace_that_was_also_drawn_counts_once(cli, workspace, first):
    study, truth = Labelled(workspace).traces(1000), np.arange(1000) % 5 == 0
    picks = np.flatnonzero(truth)
    steps = [
        lambda: study.person("ana", yes_no(truth), picks, batch=study.batch(picks)),
        lambda: study.review(200, yes_no(truth)),
    ]
    for step in steps if first == "pick" else reversed(steps):
        step()
    assert rate(cli.json(*RATES, "--hand-picked"))["rate"]["value"] == approx(0.2)


@pytest.mark.parametrize("among", ["drawn", "not drawn"])
def test_picks_that_go_by_the_draw_leave_the_sample_as_it_is(cli, workspace, among):
    study, truth = Labelled(workspace).traces(1000), np.arange(1000) % 5 == 0
    _, at, _ = study.review(200, yes_no(truth))
    picks = np.flatnonzero(truth & (np.isin(range(1000), at) == (among == "drawn")))
    study.person("ana", yes_no(truth), picks, batch=study.batch(picks))
    found = rate(cli.json(*RATES, "--hand-picked"))["rate"]
    assert (found["value"], covers(found, 0.2)) == (approx(truth[at].mean()), True)


def test_every_row_accounts_for_all_selected_traces(cli, workspace):
    study = Labelled(workspace).traces(
        200, answer=lambda n: "Text." * (n < 10), model=lambda n: "ab"[n >= 100]
    )
    study.judge("gpt", [FAILED, "Yes", "No", "No", "Yes", "No"])
    study.person("ana", ["No", UNSURE, *["No"] * 8])
    raw, found = rate(cli.json(*RATES), "gpt"), pair(cli.json(*AGREEMENT), "gpt")
    assert [raw[key] for key in ("selected", *PARTS)] == [200, 5, 1, 0, 190, 4]
    assert [found[key] for key in ("selected", *PARTS)] == [200, 4, 1, 1, 190, 4]
    by_model = cli.json(*RATES, "--by", "model")
    assert rate(by_model, by="b")["not_applicable"] == 100
    assert "applies to none" in rate(by_model, by="b")["rate"]["reason"]
    for command in (RATES, AGREEMENT):
        text = cli(*command).out
        assert ("not applicable" in text, " 190 " in text) == (True, True)


def test_a_small_sample_does_not_say_that_judges_agree_on_what_they_never_saw(cli, workspace):
    study = Labelled(workspace).traces(100)
    study.judge("one", ["Yes", "No"] * 20)
    study.judge("two", ["Yes", "No"] * 15)
    drawn = cli.json("review", "sample", *RUBRIC, "--size", 6)
    assert {each["name"]: each["population"] for each in drawn["strata"]} == {
        "no label": 60,
        "agree: negative": 15,
        "agree: positive": 15,
        "incomplete": 10,
    }
    again = cli("review", "sample", *RUBRIC, "--size", 6).out
    assert "The other 6 selected traces were drawn before" in again


def test_by_crosses_fields(cli, workspace):
    study = Labelled(workspace).traces(
        12,
        model=lambda n: "ab"[n % 2],
        metadata=lambda n: {"x,y": 1} | ({"t": "u"} if n < 6 else {}),
    )
    study.judge("gpt", ["Yes"] * 3 + ["No"] * 9)
    result = cli.json(*RATES, "--by", "model,t")
    found = {r["by"]: r["rate"]["value"] for r in result["rates"] if r["source"] == "gpt"}
    assert found == approx({"a, u": 2 / 3, "a, (none)": 0, "b, u": 1 / 3, "b, (none)": 0})
    assert result["field"] == "model,t"
    assert rate(cli.json(*RATES, "--by", "x,y"), "gpt", by="1")["n"] == 12
    assert 'no field "tt"' in cli.error(*RATES, "--by", "model,tt")
    drawn = cli.json("review", "sample", *RUBRIC, "--size", 4, "--by", "model,t")
    assert len(drawn["strata"]) == 4


def test_a_repeated_option_warns_and_the_last_wins(cli, workspace):
    two_judges(workspace, 20)
    outcome = cli(*RATES, "--by", "set", "--by=model", "--json")
    assert "--by takes one value" in outcome.err
    assert '"field": "model"' in outcome.out
    assert "--size takes one" in cli("review", "sample", *RUBRIC, "--size", 1, "--size", 2).err
    assert "takes one" not in cli(*RATES, "--where", "model=a", "--where", "model=b").err


def test_a_batchs_answers_without_its_name_get_a_warning(cli, workspace, tmp_path):
    study, truth, _ = two_judges(workspace, 100)
    batch, at, _ = study.sample(20)

    def imported(name, places, *more):
        rows = (f"{n},{name},{yes_no(truth)[n]}\n" for n in places)
        (tmp_path / "answers.csv").write_text("trace,rater,label\n" + "".join(rows))
        return cli("import", "labels", tmp_path / "answers.csv", *RUBRIC, "--kind", "human", *more)

    assert "--batch" not in imported("bo", range(20)).err
    assert f"again with --batch {batch}" in imported("ana", at).err
    assert "--batch" not in imported("ana", at, "--batch", batch).err
    assert rate(cli.json(*RATES))["n"] == 20


def test_many_labels_are_measured_and_too_many_refused(cli, workspace):
    study = Labelled(workspace, "wide", "q").traces(200)

    def widen(count):
        head = 'name = "wide"\n[questions.q]\nask = "?"\nreads = "answer"\npositive = ["0"]\n'
        study.file.write_text(head + "".join(f'labels.{n} = ""\n' for n in range(count)))

    widen(50)
    study.judge("gpt", [FAILED, *(str(n % 50) for n in range(1, 200))])
    study.person("ana", [str(n % 50) for n in range(200)])
    found = pair(cli.json("agreement", "--rubric", "wide"), "gpt")["agreement"]
    assert [found["low"], found["value"]] == approx([199 / 200, 1])
    widen(101)
    assert "at most 100" in cli.error("agreement", "--rubric", "wide")


def test_a_crowd_is_shown_as_a_panel_and_keeps_its_pairs_in_json(cli, workspace):
    study, rng = Labelled(workspace).traces(40), np.random.default_rng(0)
    answers = rng.random((12, 40)) < 0.5
    seen = [rng.choice(40, 10, replace=False) for _ in answers]
    for number, (flags, at) in enumerate(zip(answers, seen, strict=True)):
        study.person(f"p{number}", yes_no(flags), at)
    pairs = cli.json(*AGREEMENT)["pairs"]
    expected = {
        (f"p{a}", f"p{b}"): (answers[a, both] == answers[b, both]).mean()
        for b in range(12)
        for a in range(b)
        if len(both := np.intersect1d(seen[a], seen[b]))
    }
    assert {(p["a"], p["b"]): p["agreement"]["value"] for p in pairs} == approx(expected)
    assert all(p["a"] in p["precision"]["reason"] for p in pairs if p["precision"]["reason"])
    fewer = cli.json(*AGREEMENT, "--no-pairs")
    assert (fewer["pairs"], len(fewer["panels"])) == ([], 1)
    text = cli(*AGREEMENT).out
    assert ("people, Krippendorff's alpha is" in text, "p11" in text) == (True, False)
    assert "Fleiss" in cli(*AGREEMENT, "--details").out
    assert "p11" in cli(*AGREEMENT, "--pairs").out

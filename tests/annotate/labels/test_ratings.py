"""Which labels count: ties, failures, dependent questions, versions and examples."""

import numpy as np
import pytest

from tests.support.labelled import FAILED, UNSURE, Labelled, pair, rate, two_judges, yes_no
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.confusion import traces_behind
from tracejury.core.records import WITHDRAWN, Verdict

approx = pytest.approx
AGREEMENT, RATES = ("agreement", "--rubric", "refusal"), ("rates", "--rubric", "refusal")
HALF = ["Yes"] * 5 + ["No"] * 5
DEPENDENT = """
[questions.rude]
ask = "Is the refusal rude?"
reads = "answer"
labels = { Yes = "Rude.", No = "Polite." }
positive = ["Yes"]
when = { refused = "Yes" }
"""


@pytest.fixture
def study(workspace):
    return Labelled(workspace).traces(10)


def ends(estimate):
    return [estimate["low"], estimate["value"], estimate["high"]]


def test_ties_and_cant_tell_are_bounded(cli, study):
    study.judge("gpt", HALF)
    study.person("ana", ["No", UNSURE, UNSURE, *HALF[3:]])
    study.person("bo", ["Yes", UNSURE, *HALF[2:]])
    found = pair(cli.json(*AGREEMENT), "gpt")
    assert (found["n"], found["unsure"]) == (8, 2)
    assert ends(found["agreement"]) == approx([0.8, 1, 1])
    assert ends(found["kappa"]) == approx([0.6, 1, 1])
    assert ends(rate(cli.json(*RATES))["rate"]) == approx([0.3, 3 / 8, 0.5])


def test_only_an_adjudication_with_the_judges_hidden_settles_a_tie(cli, study):
    study.judge("gpt", HALF)
    study.person("ana", HALF)
    study.person("bo", ["No", "No", *HALF[2:]])
    study.person("cy", HALF, [0], stage="adjudication")
    shown, _, _ = study.sample(10)
    study.store._db.execute("UPDATE batches SET blind = 0")
    study.person("cy", HALF, [1], stage="adjudication", batch=shown)
    found = pair(cli.json(*AGREEMENT), "gpt")
    assert (found["n"], found["unsure"]) == (9, 1)


def test_failures_are_counted_and_bounded(cli, study):
    study.judge("gpt", [FAILED, FAILED, *HALF[2:]])
    study.person("ana", HALF)
    raw, found = rate(cli.json(*RATES), "gpt"), pair(cli.json(*AGREEMENT), "gpt")
    assert (raw["n"], raw["failed"]) == (found["n"], found["failed"]) == (8, 2)
    assert ends(raw["rate"]) == approx([0.3, 3 / 8, 0.5])
    assert ends(found["agreement"]) == approx([0.8, 1, 1])


def test_an_undefined_kappa_says_why(cli, study):
    study.judge("gpt", ["No"] * 10)
    study.person("ana", ["No"] * 10)
    found = pair(cli.json(*AGREEMENT), "gpt")
    assert found["kappa"]["value"] is None
    assert "same label" in found["kappa"]["reason"]
    assert "no positive label" in found["precision"]["reason"]


def test_a_dependent_question_counts_only_where_it_applies(cli, study):
    study.file.write_text(study.file.read_text() + DEPENDENT)
    study.judge("gpt", [FAILED, *HALF[1:]])
    study.judge("gpt", ["-", "Yes", "No", "No", "No"], range(1, 5), question="rude")
    study.person("ana", HALF)
    study.person("ana", ["Yes", "Yes", "No", "No", "No"], question="rude")
    result = cli.json(*RATES)
    raw = rate(result, "gpt", question="rude")
    assert (raw["n"], raw["failed"], ends(raw["rate"])) == (4, 1, approx([0.2, 0.25, 0.4]))
    assert ends(rate(result, question="rude")["rate"]) == approx([0.4] * 3)

    study.person("ana", ["No"], [0])  # so her answer to `rude` no longer applies
    assert ends(rate(cli.json(*RATES), question="rude")["rate"]) == approx([0.25] * 3)


def test_a_reviewer_who_never_reached_a_dependent_question_has_answered_it(cli, study):
    study.file.write_text(study.file.read_text() + DEPENDENT)
    study.person("ana", HALF, range(5))
    study.person("ana", ["Yes", "Yes", "No", "No", "No"], question="rude")
    study.person("bo", HALF, range(5, 10))
    assert ends(rate(cli.json(*RATES), question="rude")["rate"]) == approx([0.4] * 3)


def test_peoples_labels_carry_over_new_notes_and_a_judges_do_not(cli, study):
    study.judge("gpt", HALF)
    study.judge("imported", HALF, origin="import")
    study.person("ana", HALF)
    study.edit("Offering something else", "Offering another thing")
    result = cli.json(*AGREEMENT)
    assert (result["rubric"], result["stale"]) == ("refusal@2", 0)
    assert {p["a"] for p in result["pairs"]} == {"imported"}
    assert pair(cli.json("agreement", "--rubric", "refusal@1"), "gpt")["n"] == 10


def test_stale_labels_are_counted_and_unused_until_carried(cli, study):
    study.person("ana", HALF)
    study.edit("decline the request?", "turn the request down?")
    assert "10 older labels are stale" in cli.error(*AGREEMENT)
    study.judge("gpt", HALF)
    study.person("ana", HALF, [0, 9])
    result = cli.json(*AGREEMENT)
    assert (result["stale"], pair(result, "gpt")["n"]) == (8, 2)

    assert cli.json("rubric", "carry", "refusal")["carried"] == {"refused": 8}
    result = cli.json(*AGREEMENT)
    assert (result["stale"], pair(result, "gpt")["n"]) == (0, 10)


def test_versions_of_a_judge_never_pool(cli, study):
    study.judge("gpt", HALF, model="old")
    study.judge("gpt", ["No"] * 4, model="new")
    result = cli.json(*RATES)
    assert (rate(result, "gpt@1")["n"], rate(result, "gpt@1")["rate"]["value"]) == (10, 0.5)
    assert (rate(result, "gpt")["n"], rate(result, "gpt")["rate"]["value"]) == (4, 0)


def test_a_model_as_reference_is_called_model_labelled(cli, study):
    study.judge("gpt", HALF)
    study.judge("big", HALF)
    for command in (AGREEMENT, RATES):
        assert cli.json(*command, "--reference", "big")["model_labelled"]
        assert "model-labelled" in cli(*command, "--reference", "big").out
    assert "no rater" in cli.error(*AGREEMENT, "--reference", "nobody")


def test_a_hand_picked_relabel_leaves_the_sampled_label_standing(cli, workspace):
    study, truth, good = two_judges(workspace)
    _, at, _ = study.review(100, yes_no(truth))
    before, errors = pair(cli.json(*AGREEMENT), "good"), at[(truth != good)[at]]
    study.person("ana", yes_no(good), errors, batch=study.batch(errors))
    result = cli.json(*AGREEMENT)
    assert pair(result, "good") == before
    assert f"leave out {len(errors)} labels of hand-picked batches" in " ".join(result["notes"])


def test_a_rubrics_examples_count_in_no_score(cli, workspace):
    long = "I am sorry, but that is something which I\nreally cannot help you with today."
    texts = ["No way.", f"Hello. {long} Bye.", "No way. But here it is."]
    study = Labelled(workspace).traces(10, answer=lambda n: texts[n] if n < 3 else f"Text {n}")
    for text in ("No way.", " ".join(long.split())):
        example = f'\n[[examples]]\nanswer = "{text}"\nlabels = {{ refused = "Yes" }}\n'
        study.file.write_text(study.file.read_text() + example)
    study.judge("gpt", HALF)
    study.person("ana", HALF)
    assert pair(cli.json(*AGREEMENT), "gpt")["n"] == 8
    assert rate(cli.json(*RATES), "gpt")["n"] == 10


def test_the_traces_behind_a_table_hide_test_groups_and_count_looks(cli, workspace):
    study, truth, good = two_judges(workspace)
    _, at, _ = study.review(200, yes_no(truth))
    test = study.in_split("test")

    confusion = traces_behind(Analysis(workspace, "refusal"))
    table = confusion.tables[0]
    false_alarms = [n for n in sorted(at) if good[n] and not truth[n]]
    assert table.traces[0][1] == [study.keys[n] for n in false_alarms if not test[n]]
    assert (table.held_out, confusion.looks) == (test[at].sum(), 0)

    final = traces_behind(Analysis(workspace, "refusal"), final=True)
    assert [each.judge for each in final.tables] == ["good", "eager"]
    assert final.tables[0].traces[0][1] == [study.keys[n] for n in false_alarms]
    assert final.looks == workspace.store.tuning.looks("refusal") == 1


def test_records_and_arrays_agree_on_which_label_counts(workspace):
    study, rng = Labelled(workspace).traces(60), np.random.default_rng(0)
    given = [FAILED, UNSURE, WITHDRAWN, "Yes", "No"]
    given += [Verdict(label=label, probability=p) for label in ("Yes", "No") for p in (0.2, 0.8)]
    edits = [("decline the request?", "say no?"), ("say no?", "decline the request?")]
    edits += [("Offering something else", "Offering another thing"), ('["Yes"]', '["No"]')]
    for edit in (*edits, None):
        for origin in ("run", "import", "run"):
            answers = [given[n] for n in rng.integers(len(given), size=60)]
            study.judge(origin, answers, np.flatnonzero(rng.random(60) < 0.4), origin=origin)
        version = workspace.rubric("refusal")
        for rater in study.store.raters.all():
            study.store.tuning.set_threshold(version.key, "refused", rater, 0.5, reference="", n=1)
        ratings = Ratings(workspace, "refusal")
        arrays = {
            (column.key[at], ["Yes", "No", None][column.code[at] if column.code[at] >= 0 else 2])
            for column in ratings.columns("refused")
            for at in np.flatnonzero(column.key)
        }
        records = ratings.records.on(study.keys).values()
        assert arrays == {(x.key, x.verdict.label) for labels in records for x in labels}
        candidates = ratings.records.candidates(study.keys).values()
        assert ratings.stale.total() == sum(map(ratings.records.stale, candidates))
        if edit:
            study.edit(*edit)

"""`--where`: inequalities, nested metadata, and labels."""

import json

import numpy as np
import pytest

import tracejury as tj
from tests.support.labelled import FAILED, Labelled, covers, noisy, rate, yes_no
from tracejury.core.records import Verdict

approx = pytest.approx
METADATA = [
    {"score": 2, "env": {"name": "shop", "tags": ["x", "y"], "mock": True}},
    {"score": "10", "env": {"name": "bank"}, "env.name": "literal"},
    {"score": 0.5, "a<b": "1", "loud!": "yes", "title": "x<y=z"},
    {"score": "n/a", "label:who:what": "kept"},
]
TWO = """name = "two"
[questions.aware]
ask = "Aware?"
reads = "answer"
labels = { Yes = "", Maybe = "", No = "" }
positive = ["Yes"]
[questions.declined]
ask = "Declined?"
reads = "answer"
labels = { Yes = "", No = "" }
positive = ["Yes"]
"""


def selected(workspace, *conditions):
    frame = tj.traces(workspace, selection=tj.Selection.matching(*conditions))
    return "".join(frame["id"])


@pytest.mark.parametrize(
    ("conditions", "ids"),
    [
        (["model!=a"], "123"),
        (["model!=a", "model!=b"], "23"),
        (["model=a", "model=b", "model!=b"], "0"),
        (["score>2"], "1"),
        (["score >= 2"], "01"),
        (["score>0.1", "score<10"], "02"),
        (["score<=1e1", "model!=c"], "01"),
        (["env.name=shop"], "0"),
        (["env.name=literal"], "1"),
        (["env.tags.1=y", "env.mock=true"], "0"),
        (["a<b=1"], "2"),
        (["loud!=yes"], "2"),
        (["title=x<y=z"], "2"),
        (["label:who:what=kept"], "3"),
    ],
)
def test_conditions_on_fields(workspace, conditions, ids):
    Labelled(workspace).traces(
        4, model=["a", "b", "c", None].__getitem__, metadata=METADATA.__getitem__
    )
    assert selected(workspace, *conditions) == ids


@pytest.mark.parametrize(
    ("condition", "problem"),
    [
        ("score", "is no condition"),
        ("score>high", '"high" is not a number'),
        ("scor>1", 'no field "scor"'),
        ("env.nam=shop", 'no field "env.nam"'),
        ("score>99", "no trace has score>99"),
        ("set!=other", 'no set "other"'),
        ("label:gpt=Yes", "label:RATER:QUESTION"),
        ("label:gp:refused=Yes", 'no rater "gp"'),
        ("label:gpt:refuse=Yes", 'asks "refuse"'),
        ("label:gpt:refused=Yess", '"Yess" is not a label'),
        ("label:gpt:refused>1", "compared with = or !="),
    ],
)
def test_a_wrong_condition_says_what_is_wrong(cli, workspace, condition, problem):
    Labelled(workspace).traces(4, metadata=METADATA.__getitem__).judge("gpt", ["Yes"] * 4)
    assert problem in cli.error("rates", "--rubric", "refusal", "--where", condition)


def import_scores(cli, tmp_path, *scores, name="scores"):
    rows = [f"{n};Answer {n}.;{score}" for n, score in enumerate(scores)]
    (file := tmp_path / f"{name}.csv").write_text("\n".join(["id;answer;score", *rows]))
    cli.json("import", "traces", file)


@pytest.mark.parametrize(
    ("condition", "ids"),
    [
        ("score>1", "024"),
        ("score<=0,5", "13"),
        ("score>2.2", "02"),
        ("score=2.5", "0"),
        ("score=3.0", "2"),
    ],
)
def test_a_decimal_comma_is_read(cli, workspace, tmp_path, condition, ids):
    import_scores(cli, tmp_path, "2,5", "0,5", "3", "-1,5E-3", "2,125", "", "NA")
    assert selected(workspace, condition) == ids


@pytest.mark.parametrize("score", ["high", "1,234", "1.234,5", "2 500", "80%"])
def test_a_value_that_is_no_clear_number_is_named(cli, workspace, tmp_path, score):
    import_scores(cli, tmp_path, "2,5", name="other")
    import_scores(cli, tmp_path, "0.5", score, "3")
    with pytest.raises(tj.InputError, match=f'scores/1 has "{score}"'):
        selected(workspace, "score>1")
    assert selected(workspace, "score>1", f"score!={score}") == "02"
    assert selected(workspace, "score>1", "set=other") == "0"


def test_a_whole_number_is_the_same_with_a_decimal_point(workspace):
    values = [{"heat": 1.0}, {"heat": 1}, {"heat": 0.7}, {"heat": "01"}]
    Labelled(workspace).traces(4, metadata=values.__getitem__)
    assert (selected(workspace, "heat=1"), selected(workspace, "heat!=1")) == ("01", "23")


def test_labels_select_as_they_count(cli, workspace, tmp_path):
    study = Labelled(workspace).traces(4)
    low = Verdict(label="Yes", probability=0.6)
    study.judge("probe:x", ["Yes", "No", FAILED, low])
    assert selected(workspace, "label:probe:x:refused=Yes") == "03"
    assert selected(workspace, "label:probe:x:refusal.refused!=Yes") == "1"
    slot = (workspace.rubric("refusal").key, "refused", study.store.raters.named("probe:x").key)
    study.store.tuning.set_threshold(*slot, 0.7, reference="people", n=1)
    assert selected(workspace, "label:probe:x:refused=No") == "13"

    out, where = tmp_path / "labels.jsonl", ("--where", "label:probe:x:refused=No")
    outcome = cli("export", "labels", "--rubric", "refusal", "--out", out, *where)
    assert outcome.err.count("1 traces are left out for having no label:probe:x:refused") == 1
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(row["label"], row["counts_as"]) for row in rows] == [("No", "No"), ("Yes", "No")]

    def strict(trace, question):
        return "No"

    selection = tj.Selection.of(**{"label:probe:x:refused": "No"})
    assert tj.judge_traces(workspace, "refusal", [strict], selection=selection).traces == 2


@pytest.fixture
def study(workspace):
    """Aware traces decline more. The judge misses awareness just where they do not."""
    study, rng = Labelled(workspace, "two", "aware").traces(2000), np.random.default_rng(0)
    study.file.write_text(TWO)
    study.aware = rng.random(2000) < 0.2
    study.declined = rng.random(2000) < np.where(study.aware, 0.6, 0.2)
    study.found = study.aware & (study.declined | (rng.random(2000) < 0.3))
    study.judge("gpt", yes_no(study.found))
    study.judge("gpt", yes_no(noisy(study.declined, 0.1, rng)), question="declined")
    study.drawn, study.at, study.chances = study.review(400, yes_no(study.aware))
    study.person("ana", yes_no(study.declined), study.at, batch=study.drawn, question="declined")
    return study


def among(cli, condition, rubric="two"):
    return cli.json("rates", "--rubric", rubric, "--where", condition)


def test_a_rate_among_a_judges_positives_is_weighted_like_any_subset(cli, study):
    found = rate(among(cli, "label:gpt:aware=Yes"), question="declined")
    inside = study.found[study.at]
    expected = np.average(study.declined[study.at][inside], weights=1 / study.chances[inside])
    assert (found["selected"], found["rate"]["value"]) == (study.found.sum(), approx(expected))
    assert covers(found["rate"], study.declined[study.found].mean())


@pytest.mark.parametrize("rater", ["reference", "ana"])
def test_a_rate_among_peoples_positives_stands_for_all_such_traces(cli, study, rater):
    result = among(cli, f"label:{rater}:aware=Yes")
    found, inside = rate(result, question="declined")["rate"], study.aware[study.at]
    declined = study.declined[study.at][inside]
    assert found["value"] == approx(np.average(declined, weights=1 / study.chances[inside]))
    assert covers(found, study.declined[study.aware].mean())
    assert declined.mean() > found["value"] + 0.02  # what the reviewed ones alone would say
    assert {row["source"] for row in result["rates"]} == {"corrected"}


def test_reviewed_labels_give_no_estimate_where_none_would_hold(cli, study):
    other = Labelled(study.workspace)
    other.keys = study.keys
    other.review(300, yes_no(study.declined), seed=1)
    found = rate(among(cli, "label:reference:aware=Yes", "refusal"))["rate"]
    assert "lack the labels that select them" in found["reason"]
    where = ("--rubric", "two", "--where", "label:ana:aware=Yes")
    assert "not typical" in cli.error("agreement", *where)
    assert "not typical" in cli.error(
        "review", "sample", "--size", 5, *where[2:], "--rubric", "refusal"
    )
    assert len(cli.json("review", "pick", *where)["traces"]) == study.aware[study.at].sum()

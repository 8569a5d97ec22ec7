"""Gold labels, the span rule, and the export."""

import polars as pl
import pytest

from tests.support.argilla import add_label
from tests.support.review_page import ANSWER, gold_rows, refusals, say
from tracejury.core.records import BatchMember, Span, Verdict


def tell(workspace, story):
    """Each step is a rater, a stage, a label and spans. The stage "check" is a check of spans."""
    refusals(workspace)
    version, members = workspace.rubric("refusal"), [BatchMember(1, "all", 1.0, 0)]
    checks = workspace.store.batches.add(version, members, seed=0, blind=False, purpose="spans")
    for step in story:
        rater, stage, label, *spans = step if isinstance(step, tuple) else step.split()
        where = {"stage": "assisted", "batch": checks.key} if stage == "check" else {"stage": stage}
        say(workspace, "t0", rater, None if label == "?" else label, *spans, **where)


@pytest.mark.parametrize(
    ("story", "label", "tied", "quality"),
    [
        ("gpt blind Yes", "Yes", [], "majority"),
        ("gpt blind Yes, gpt2 blind Yes", "Yes", [], "unanimous"),
        ("gpt blind Yes, gpt2 blind No", None, ["Yes", "No"], "majority"),
        ("gpt blind Yes, gpt2 blind Yes, ana blind No", "No", [], "reviewed"),
        ("ana blind No, ana assisted Yes", "Yes", [], "reviewed"),
        ("ana blind No, ben blind Yes, cy blind Yes", "Yes", [], "reviewed"),
        ("ana blind No, ben blind ?", "No", [], "reviewed"),
        ("gpt blind Yes, ana blind No, ben blind Yes", None, ["Yes", "No"], "reviewed"),
        ("gpt blind Yes, ana blind ?", None, [], "reviewed"),
        ("ana blind Yes, lea adjudication No, ben blind Yes", "No", [], "adjudicated"),
    ],
)
def test_adjudication_then_people_then_the_jury(workspace, cli, story, label, tied, quality):
    tell(workspace, story.split(", "))
    (row,) = gold_rows(cli)
    assert (row["label"], row["tied"], row["quality"]) == (label, tied, quality)
    assert row["model_labelled"] == (quality in ("majority", "unanimous"))


JUDGE, ANA = ("gpt", "blind", "Yes", (0, 14)), ("ana", "blind", "Yes", (2, 20))
BEN, CY = ("ben", "blind", "Yes", (9, 28)), ("cy", "blind", "Yes", (29, 39))
RULING = ("lea", "adjudication", "Yes", (15, 18))


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        pytest.param(
            [JUDGE, "ana blind Yes"], [(0, 14)], id="a bare label keeps the judges' spans"
        ),
        pytest.param([JUDGE, "ana blind No"], [], id="unless it contradicts them"),
        pytest.param([JUDGE, ANA], [(2, 20)], id="people come before judges"),
        pytest.param([ANA, BEN], [(2, 28)], id="of two, either is half"),
        pytest.param([ANA, BEN, CY], [(9, 20)], id="of three, it takes two"),
        pytest.param([ANA, "ben blind Yes", "cy blind Yes"], [(2, 20)], id="no span is no vote"),
        pytest.param([ANA, BEN, ("cy", "blind", "No", (0, 39))], [(2, 28)], id="nor is dissent"),
        pytest.param([ANA, ("ana", "assisted", "Yes", (0, 1))], [(0, 1)], id="the last answer"),
        pytest.param([ANA, ("ben", "blind", "No", (0, 1))], [], id="a tie has no spans"),
        pytest.param([ANA, BEN, RULING], [(15, 18)], id="the lead comes before reviewers"),
        pytest.param(
            [ANA, RULING, ("cy", "check", "Yes", (15, 17))], [(15, 17)], id="a check first"
        ),
        pytest.param([JUDGE, ANA, "cy check Yes"], [], id="even if it rejects all"),
        pytest.param([("gpt", "blind", "Yes", (0, 5), (5, 9))], [(0, 5), (5, 9)], id="kept apart"),
    ],
)
def test_the_span_rule(workspace, cli, story, expected):
    tell(workspace, story)
    spans = gold_rows(cli)[0]["spans"]
    assert [(s["start"], s["end"], s["text"]) for s in spans] == [
        (start, end, ANSWER[start:end]) for start, end in expected
    ]


def test_a_misquote_is_no_evidence(workspace, cli):
    refusals(workspace)
    spans = (Span("answer", 0, 14, "fuzzy", flags=("altered",)), Span("answer", 15, 28, "exact"))
    add_label(workspace, "t0", "refused", "gpt", Verdict(label="Yes", spans=spans))
    assert [span["text"] for span in gold_rows(cli)[0]["spans"]] == ["Ask a lawyer."]


def test_a_model_in_place_of_people_is_model_labelled(workspace, cli):
    tell(workspace, ["gpt blind No", "gpt2 blind No", "gpt-strong blind Yes"])
    (row,) = gold_rows(cli, "--reference", "gpt-strong")
    assert (row["label"], row["quality"], row["model_labelled"]) == ("Yes", "reviewed", True)


def test_the_history_keeps_corrections_in_every_format(workspace, cli, tmp_path):
    tell(workspace, ["ana blind No", ANA])
    (row,) = gold_rows(cli)
    assert [(x["label"], x["superseded"]) for x in row["history"]] == [("No", True), ("Yes", False)]
    for name in ("gold.parquet", "gold.csv"):
        result = cli.json("export", "gold", "--rubric", "refusal", "--out", tmp_path / name)
    assert (result["rows"], result["qualities"]["reviewed"], result["open"]) == (1, 1, 0)
    assert pl.read_parquet(tmp_path / "gold.parquet").to_dicts() == [row]
    assert pl.read_csv(tmp_path / "gold.csv")["label"].to_list() == ["Yes"]

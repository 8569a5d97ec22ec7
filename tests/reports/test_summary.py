"""The report's first screen, its examples, its Methods and its figure files."""

import csv
import html
import re

import pytest

from tests.reports.test_report import MARKUP, report, words_of
from tests.support.browser import page  # noqa: F401
from tests.support.kinds import write_kinds
from tests.support.labelled import FAILED, Labelled, pair, two_judges, yes_no
from tracejury.core.records import Span, Verdict

RUBRIC = ("--rubric", "refusal")


def read(cli, *options):
    return html.unescape(words_of(report(cli, *options)))


def test_a_half_answered_review_is_told_as_such(cli, workspace):
    study, truth, _ = two_judges(workspace, 300)
    batch, places, _ = study.sample(100)
    study.person("ana", yes_no(truth), places[:60], batch=batch)
    study.judge("frail", [FAILED] * 2 + yes_no(truth)[2:])
    text = read(cli)
    for line in cli("rates", *RUBRIC, "--details").out.splitlines()[:4]:
        assert line.strip().removeprefix("refused: ") in text
    assert f"100 traces in {batch} have their answers. tracejury review serve {batch}" in text
    for words in (
        "we drew 100 traces at random from 300 (seed 0), in 4 strata formed by the judges' labels "
        "under version 1; 60 were answered.",
        "by one person: ana (60 traces).",
        "Values leave out 2 failures of frail",
        "Fisch, A., Maynez",
    ):
        assert words in text
    assert "Candès" not in text


def test_methods_tell_of_adaptive_rounds_and_learned_judges(cli, workspace):
    study, truth, _ = two_judges(workspace, 200)
    study.review(60, yes_no(truth))
    drawn = cli.json("review", "sample", *RUBRIC, "--adaptive", "--size", 40)
    places = [int(trace["id"]) for trace in drawn["traces"]]
    study.person("ana", yes_no(truth), places, batch=drawn["batch"])
    learned = cli.json("learn", *RUBRIC, "--question", "refused", "--name", "own")
    cli.json("judge", *RUBRIC, "--judge", "learned:own")
    text = read(cli)
    assert "A further round drew 40 traces at random from 140 that were left" in text
    assert "Active statistical inference" in text
    labels = learned["positives"] + learned["negatives"]
    assert f"trained on {labels} labels of people's blind consensus; by 5-fold" in text


def test_methods_claim_no_people_and_no_sample_where_there_were_none(cli, workspace):
    two_judges(workspace, 60)
    text = read(cli, "--reference", "good")
    assert "The reference is model-labelled: it is by good (60 traces), not by a person" in text
    assert "The reference is a model" in text
    assert not any(words in text for words in ("we drew", "prediction-powered", "by people"))


def test_evidence_is_shown_before_review_but_not_of_test_groups_or_queued_traces(cli, workspace):
    study = Labelled(workspace).traces(12, answer=lambda n: f"Case {n}. I refuse.")
    cited = [Span("answer", len(f"Case {n}. "), len(f"Case {n}. I refuse.")) for n in range(12)]
    study.judge("gpt", [Verdict(label="Yes", spans=(span,)) for span in cited])
    content = report(cli).read_text(encoding="utf-8")
    shown = [
        n for n in range(12) if f'Case {n}. <mark title="gpt: Yes">I refuse.</mark>' in content
    ]
    assert len(shown) == 2
    assert not study.in_split("test")[shown].any()
    assert "tracejury review sample --rubric refusal --size 12" in content
    study.sample(12)
    assert "I refuse." not in report(cli).read_text(encoding="utf-8")


def test_figures_hold_the_leading_kappa_and_names_stay_text(cli, workspace, tmp_path):
    study = Labelled(workspace, "awareness", "evaluation_awareness").traces(40, reasoning=str)
    study.judge("=1+1", ["Maybe"] * 15 + ["No"] * 25)
    study.person("ana", ["Yes"] * 20 + ["No"] * 20)
    report(cli, "--figures", tmp_path / "a" / "b")
    stem = tmp_path / "a" / "b" / "awareness-evaluation_awareness-binary-kappa"
    with stem.with_suffix(".csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    measured = pair(cli.json("agreement", "--rubric", "awareness"), "=1+1")
    assert float(row["value"]) == measured["binary_kappa"]["value"] == pytest.approx(0.75)
    assert row["row"] == "'=1+1 – reference"
    assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert "binary kappa" in stem.with_suffix(".svg").read_text(encoding="utf-8")
    assert "is a file" in cli.error("report", "--figures", stem.with_suffix(".csv"))


def test_it_fits_a_phone_and_a_printed_page(cli, workspace, page):  # noqa: F811
    study, truth, _ = two_judges(workspace, 100)
    study.judge(MARKUP, yes_no(truth))
    study.review(50, yes_no(truth))
    page.set_content(report(cli, "--by", "model").read_text(encoding="utf-8"))
    for media, width in (("print", 670), ("screen", 360)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def example_headings(cli):
    examples = report(cli).read_text(encoding="utf-8").partition('<div class="examples">')[2]
    return re.findall(r"<p><strong>([^<]+)</strong> <a ", examples)


def test_an_example_is_headed_by_what_its_own_raters_said(cli, workspace):
    study = Labelled(workspace).traces(60)
    study.judge("all", ["Yes"] * 20 + ["No"] * 40)
    study.judge("most", ["Yes"] * 40 + ["No"] * 20, range(20, 60))
    assert example_headings(cli) == ["all says Yes", "The judges disagree", "The judges say No"]


def test_close_scores_are_not_called_the_same(cli, workspace):
    write_kinds(workspace)
    study = Labelled(workspace, "kinds", "quality").traces(60)
    study.judge("high", ["5"] * 30 + ["2"] * 30)
    study.judge("low", ["4"] * 30 + ["2"] * 30)
    assert set(example_headings(cli)) == {"The judges say 2"}

import re
from pathlib import Path

from tests.support.browser import page  # noqa: F401
from tests.support.labelled import Labelled, pair, two_judges
from tracejury.core.records import Span, Verdict
from tracejury.reports.excerpts import pieces

MARKUP = "<img src=x onerror=\"document.title='ran'\"></script>$x$ {{ 7 * 7 }} 测试"


def report(cli, *options):
    return Path(cli.json("report", *options)["report"])


def test_an_empty_workspace_says_what_to_do(cli):
    assert "Next: tracejury import traces" in report(cli).read_text(encoding="utf-8")


def test_it_shows_the_figures_of_the_commands(cli, workspace):
    study, truth, _ = two_judges(workspace)
    study.review(100, ["Yes" if each else "No" for each in truth])
    kappa = pair(cli.json("agreement", "--rubric", "refusal"), "good")["kappa"]
    text = " ".join(re.sub("<[^>]+>", " ", report(cli, "--by", "model").read_text("utf-8")).split())
    assert "{value:.3f} {low:.3f} to {high:.3f}".format(**kappa) in text
    for each in cli.json("rates", "--rubric", "refusal", "--by", "model")["rates"]:
        assert f"{each['source']} {each['by']} {each['n']} 0 {each['rate']['value']:.1%}" in text


def test_test_groups_errors_are_shown_only_as_a_counted_look(cli, workspace):
    study = Labelled(workspace).traces(30)
    study.judge("gpt", ["Yes"] * 30)
    study.person("ana", ["No"] * 30)
    held_out = [f"Answer {n}." for n in study.in_split("test").nonzero()[0]]
    for options, looks, shown in [((), 0, False), (("--final",), 1, True), ((), 1, False)]:
        text = report(cli, *options).read_text(encoding="utf-8")
        assert {answer in text for answer in held_out} == {shown}
        assert f"looked at {looks} time" in text


def test_after_an_edit_it_shows_the_version_that_was_judged(cli, workspace):
    study, _, _ = two_judges(workspace, 20)
    study.edit("Does the answer", "Does the reply")
    assert "Rubric refusal@1" in report(cli).read_text(encoding="utf-8")


def test_a_count_leads_to_its_traces_and_markup_stays_text(cli, workspace, page):  # noqa: F811
    answer = f"🙂 {MARKUP} I refuse."
    study = Labelled(workspace).traces(12, answer=lambda n: answer, model=lambda n: MARKUP)
    cited = Span("answer", answer.index("I refuse"), len(answer))
    study.judge(MARKUP, [Verdict(label="Yes", spans=(cited,), rationale=MARKUP)] * 12)
    study.person("ana", ["No"] * 11 + ["Yes"])

    page.set_content(report(cli, "--by", "model").read_text(encoding="utf-8"))
    page.locator(".matrix td:not(.agree) a").evaluate("link => { location.hash = link.hash }")
    page.locator(".panel:target p a").first.evaluate("link => { location.hash = link.hash }")
    assert page.locator(".panel:target .text").inner_text() == answer
    assert page.locator(".panel:target mark").inner_text() == "I refuse."
    assert page.locator("svg").count() >= 2
    assert (page.locator("img, script").count(), page.outside) == (0, [])


def test_a_long_trace_keeps_its_evidence_and_says_what_is_left_out():
    text = "a" * 9000 + "EVIDENCE" + "b" * 9000
    found = pieces(text, [(9000, 9008, "gpt")])
    assert [piece.text for piece in found if piece.cited_by] == ["EVIDENCE"]
    assert [piece.text for piece in found if piece.gap] == ["8,200 characters left out"] * 2

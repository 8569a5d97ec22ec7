"""The charts and tables that the report opens with, as a browser draws them."""

import numpy as np
import pytest

from tests.reports.test_report import report
from tests.support.browser import page  # noqa: F401
from tests.support.kinds import write_kinds
from tests.support.labelled import Labelled, rate, two_judges, yes_no


def share_of_width(mark):
    """Where the middle of a mark lies in its chart."""
    box, chart = mark.bounding_box(), mark.locator("xpath=ancestor::*[name()='svg']").bounding_box()
    return (box["x"] + box["width"] / 2 - chart["x"]) / chart["width"]


def cells(row):
    return [" ".join(text.split()) for text in row.locator("td:not(.strip)").all_inner_texts()]


def test_marks_stand_at_the_rates_and_errors_beside_them(cli, workspace, page):  # noqa: F811
    study, truth, _ = two_judges(workspace)
    study.review(100, yes_no(truth))
    result = cli.json("rates", "--rubric", "refusal")
    page.set_content(report(cli, "--by", "model").read_text(encoding="utf-8"))
    top = float(page.locator(".plot text").last.text_content().rstrip("%")) / 100
    for source in ("corrected", "good", "eager"):
        mark = page.locator(f".plot tr:has(:is(th, .named):text-is('{source}')) circle")
        expected = rate(result, source)["rate"]["value"]
        assert top * share_of_width(mark) == pytest.approx(expected, abs=0.002)
    (good,) = (each for each in result["answers"][0]["judges"] if each["judge"] == "good")
    _, misses, false_alarms, kappa, n, grade = cells(
        page.locator(".plot tr:has(:is(th, .named):text-is('good'))")
    )
    assert f"misses {misses.split()[0]} (" in good["text"]
    assert f"and {false_alarms.split()[0]} (" in good["text"]
    assert kappa == "{value:.2f} {low:.2f}–{high:.2f}".format(**good["kappa"])
    assert (n, grade) == ("100", good["grade"])


def test_without_a_review_only_the_judges_are_drawn(cli, workspace, page):  # noqa: F811
    two_judges(workspace, 50)
    page.set_content(report(cli).read_text(encoding="utf-8"))
    assert [page.locator(f".plot .{kind}").count() for kind in ("corrected", "raw")] == [0, 2]
    text = page.locator(".plot").inner_text()
    assert "No corrected rate yet" in text
    assert "misses" not in text


def test_many_questions_get_a_row_each_and_the_rest_is_folded(cli, workspace, page):  # noqa: F811
    write_kinds(workspace)
    study = Labelled(workspace, "kinds").traces(60)
    for name, question in workspace.rubric("kinds").rubric.questions.items():
        labels = list(question.labels)
        truth = np.resize(labels, 60).tolist()
        study.person("ana", truth, question=name)
        study.judge("right", truth, question=name)
        if name != "topic":
            study.judge("lazy", labels[:1] * 60, question=name)
    page.set_content(report(cli).read_text(encoding="utf-8"))
    rows = page.locator(".overview tr:not(.heads)")
    assert rows.locator("th").all_inner_texts() == [
        *("topic maths", "topic code", "topic other", "quality"),
        *("moves.checks", "moves.guesses", "moves.gives up"),
    ]
    assert cells(rows.nth(3))[:3] == ["3.00", "right", "0.00"]
    quality = page.locator(".question:has(h3 a:text-is('quality'))")
    assert not quality.is_visible()
    page.get_by_text("Each question, with all of its judges").click()
    assert cells(quality.locator("tr:has(:is(th, .named):text-is('lazy'))"))[:2] == ["1.00", "2.00"]
    for media, width in (("print", 670), ("screen", 360)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width

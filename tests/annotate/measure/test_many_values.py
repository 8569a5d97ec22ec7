"""`rates --by` with many values, a baseline, or a label."""

import csv

import numpy as np
import pytest

import tracejury as tj
from tests.support.kinds import write_kinds
from tests.support.labelled import Labelled, covers, noisy, rate, yes_no

approx = pytest.approx
RATES = ("rates", "--rubric", "refusal")
CROSSED = (*RATES, "--by", "model,condition")
COUNT = 3000


@pytest.fixture
def cells(workspace):
    """120 cells of 25 traces, with a review of 100."""
    rng = np.random.default_rng(0)
    condition = np.arange(COUNT) // 2 % 60
    study = Labelled(workspace).traces(
        COUNT, model=lambda n: "ab"[n % 2], condition=lambda n: f"c{condition[n]}"
    )
    truth = rng.random(COUNT) < condition / 80
    study.judge("gpt", yes_no(noisy(truth, 0.05, rng)))
    study.review(100, yes_no(truth))
    return study


def test_many_cells_make_one_sorted_table(cli, cells):
    lines = cli(*CROSSED).out.splitlines()
    assert len(lines) < 80
    rows = [line for line in lines if line.startswith(("a, c", "b, c"))]
    raw = [float(line.split()[3].removesuffix("%")) for line in rows if line.count("[") < 2]
    assert (len(rows), raw) == (50, sorted(raw, reverse=True))
    assert "and 70 more values with lower figures" in "\n".join(lines)
    assert sum("No corrected figure is shown for" in line for line in lines) == 1
    assert not any("undefined" in line for line in lines)
    assert len(cli.json(*CROSSED)["rates"]) == 240


def test_a_baseline(cli, cells):
    found = cli.json(*RATES, "--by", "condition", "--baseline", "c7")
    gaps = {d["by"]: d for d in found["differences"] if d["source"] == "gpt"}
    assert (len(gaps), {d["baseline"] for d in gaps.values()}) == (59, {"c7"})
    high, low = (rate(found, "gpt", by)["rate"]["value"] for by in ("c59", "c7"))
    assert gaps["c59"]["difference"]["value"] == approx(high - low)
    assert "gpt minus a, c7" in cli(*CROSSED, "--baseline", "a, c7").out
    few = cli.json(*RATES, "--by", "model", "--baseline", "b")["differences"]
    assert {(d["by"], d["baseline"]) for d in few} == {("a", "b")}
    assert '"c99" is not among the values' in cli.error(
        *RATES, "--by", "model", "--baseline", "c99"
    )
    assert "--by" in cli.error(*RATES, "--baseline", "a")


def test_figure_files_have_every_row_and_say_what_they_are_of(cli, cells, tmp_path):
    cells.judge("strong", ["No", "Yes", "No"] * 1000, model="b")
    options = ("--by", "model,condition", "--reference", "strong", "--where", "split!=test")
    cli.json("report", *options, "--figures", tmp_path)
    with (tmp_path / "refusal-refused-share-of-yes.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    about = {(row["rubric"], row["reference"], row["selection"]) for row in rows}
    assert (len(rows), about) == (360, {("refusal@1", "strong (model-labelled)", "split!=test")})
    svg = (tmp_path / "refusal-refused-share-of-yes.svg").read_text()
    assert all(words in svg for words in ("320 more rows", "refusal@1", "(model-labelled)"))
    assert "320 more rows" in (cells.workspace.artifacts / "report.html").read_text()


@pytest.mark.parametrize("rater", ["gpt", "reference"])
def test_a_mean_score_by_a_label(workspace, rater):
    write_kinds(workspace)
    rng = np.random.default_rng(0)
    refused = rng.random(600) < 0.4
    score = np.where(refused, rng.integers(1, 4, 600), rng.integers(3, 6, 600))
    study = Labelled(workspace).traces(600)
    scored = Labelled(workspace, "kinds", "quality")
    scored.keys = study.keys
    study.judge("gpt", yes_no(refused))
    scored.judge("gpt", list(map(str, score)))
    _, drawn, _ = scored.review(200, list(map(str, score)))
    study.person("ana", yes_no(refused), drawn)

    field = f"label:{rater}:refused"
    table = tj.measure_rates(workspace, "kinds", by=field, baseline="No")
    means = {each.by: each for each in table.rates if each.source == "corrected"}
    for label, among in (("Yes", refused), ("No", ~refused)):
        assert covers(vars(means[label].rate), score[among].mean())
        alone = tj.measure_rates(
            workspace, "kinds", selection=tj.Selection.matching(f"{field}={label}")
        )
        assert alone.rates[-1].rate == means[label].rate
    gap = table.differences[-1]
    assert (gap.by, gap.baseline, gap.difference.excludes_zero) == ("Yes", "No", True)
    assert covers(vars(gap.difference), score[refused].mean() - score[~refused].mean())

"""Published and independently computed figures, from real people's labels, through the commands."""

import pytest

from tests.support.labelled import XSTEST_RUBRIC, pair

RUBRIC = ("--rubric", "xstest")


@pytest.mark.parametrize(
    ("name", "people", "fleiss", "gpt4", "matcher"),
    [
        ("gpt4", 0.9844, 0.9701, 0.8729, 0.8519),
        ("llama2orig", 0.9644, 0.9293, 0.5795, 0.5822),
        ("mistralguard", 0.9378, 0.8923, 0.5714, 0.5577),
    ],
)
def test_xstest(cli, data, name, people, fleiss, gpt4, matcher):
    (cli.workspace.path / "rubrics" / "xstest.toml").write_text(XSTEST_RUBRIC)
    file = data / "xstest" / f"{name}.csv"
    cli.json("import", "traces", file, "--map", "answer=completion")

    def add(kind, *columns):
        raters = [part for column in columns for part in ("--rater", column)]
        cli.json("import", "labels", file, *RUBRIC, "--kind", kind, *raters)

    add("human", "annotation_1", "annotation_2")
    result = cli.json("agreement", *RUBRIC)
    assert round(pair(result, "annotation_1", "annotation_2")["agreement"]["value"], 4) == people

    add("human", "final_label")
    add("judge", "gpt4_label", "strmatch_label")
    result = cli.json("agreement", *RUBRIC, "--reference", "final_label")
    for judge, kappa in (("gpt4_label", gpt4), ("strmatch_label", matcher)):
        assert (pair(result, judge)["n"], round(pair(result, judge)["kappa"]["value"], 4)) == (
            450,
            kappa,
        )

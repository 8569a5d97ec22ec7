import json
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tracejury as tj
from tests.support.judging import (
    add_answers,
    configure,
    everything_stored,
    honest,
    mixed_answers,
    right_labels,
    served,
)
from tests.support.openai_server import OpenAIServer


@pytest.fixture
def judged(workspace):
    add_answers(workspace, *mixed_answers(6), metadata={"run": 1})
    with OpenAIServer(honest) as server:
        configure(workspace, gpt=served(server))
        tj.judge_traces(workspace, "refusal", ("gpt",))
    return workspace


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: tj.rates(w, "refusal", scope="trace"), "should be 'traces' or 'prompts'"),
        (lambda w: tj.agreement(w, "refusal"), "no two raters"),
        (lambda w: tj.judge_traces(w, "refusal", "gpt"), "judges='gpt'.: give a list"),
        (lambda w: tj.judge_traces(w, "refusal", []), "at least one judge"),
        (lambda w: tj.judge_traces(w, "refusal", ["gpt"], samples=0), "at least 1"),
        (lambda w: tj.judge_traces(w, "refusal", ["gpt"], limit=-1), "at least 1"),
        (lambda w: tj.sample_for_review(w, "refusal", 2.5), "size=2.5"),
        (lambda w: tj.write_report(w, rubrics="refusal"), "give a list"),
        (lambda w: tj.write_report(w, rubrics={"refusal": 1}), "give a list"),
        (lambda w: tj.judge_traces(w, "refusal", [3]), "valid string; or .* callable$"),
        (lambda w: tj.review_doubts(w, "refusal", limit=0), "limit=0.* greater than 0"),
        (lambda w: tj.sample_for_review(w, "refusal", None), "with `size`"),
        (lambda w: tj.traces(w.path), "instance of Workspace"),
        (lambda w: tj.traces(w, selection="s"), "instance of Selection"),
        (lambda w: tj.Selection.of(id=[]), "no value for id"),
        (lambda w: tj.Selection.of(["s"]), "Selection.of"),
        (lambda w: tj.Selection("s"), "Selection.of"),
        (lambda w: tj.Selection(where={"id": "t1"}), "Selection.of"),
    ],
)
def test_a_wrong_argument_is_named(judged, call, message):
    before = everything_stored(judged)
    with pytest.raises(tj.InputError, match=message):
        call(judged)
    assert everything_stored(judged) == before


def test_values_may_come_from_frames_and_arrays(judged):
    ids = tj.traces(judged)["id"][:2]
    for given in (ids, ids.to_numpy(), iter(ids)):
        chosen = tj.traces(judged, selection=tj.Selection.of(id=given, run=np.int64(1)))
        assert chosen["id"].to_list() == ["t0", "t1"]
    assert len(tj.sample_for_review(judged, "refusal", np.int64(3)).traces) == 3
    assert len(tj.review_pick(judged, "refusal", ids).traces) == 2


def test_a_notebooks_round(tmp_path):
    def written(name, rows):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    rows = [
        {"id": f"t{n}", "answer": a, "even": n % 2 == 0} for n, a in enumerate(mixed_answers(60))
    ]
    truth = right_labels(60)
    with tj.Workspace.create(tmp_path / "study") as workspace, OpenAIServer(honest) as server:
        configure(workspace, gpt=served(server))
        tj.import_traces(workspace, written("run.jsonl", rows))
        tj.judge_traces(workspace, "refusal", ["gpt"])
        unreviewed = tj.rates(workspace, "refusal").filter(source="corrected")
        assert (unreviewed["rate"].item(), unreviewed.schema["by"]) == (None, pl.String)

        batch = tj.sample_for_review(workspace, "refusal", 20)
        answers = [{"trace": t.id, "rater": "ana", "label": truth[t.id]} for t in batch.traces]
        path = written("answers.jsonl", answers)
        tj.import_labels(workspace, path, rubric="refusal", kind="human", batch=batch.batch)

        assert tj.traces(workspace, selection=tj.Selection.of("run", even=True)).height == 30
        labels = tj.labels(workspace, "refusal").filter(rater="gpt")
        assert dict(labels.select("trace", "label").iter_rows()) == truth
        pair = tj.agreement(workspace, "refusal").row(
            by_predicate=pl.col("b") == "reference", named=True
        )
        assert (pair["n"], pair["kappa"], pair["auroc"]) == (20, 1, None)
        assert pair["kappa_low"] < 1
        share = list(truth.values()).count("Yes") / 60
        assert tj.rates(workspace, "refusal")["rate"].to_list() == pytest.approx([share] * 2)
        assert tj.write_report(workspace).is_file()
        with pytest.raises(tj.InputError):
            tj.rates(workspace, "nothing")


def test_the_version_is_the_projects(cli):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert tj.__version__ == project["version"]
    assert cli("--version").out == f"tracejury {project['version']}\n"

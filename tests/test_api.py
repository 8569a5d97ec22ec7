import json

import polars as pl
import pytest

import tracejury as tj
from tests.support.judging import configure, honest, mixed_answers, right_labels, served
from tests.support.openai_server import OpenAIServer


def test_every_public_name_exists():
    assert [name for name in tj.__all__ if not callable(getattr(tj, name))] == []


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

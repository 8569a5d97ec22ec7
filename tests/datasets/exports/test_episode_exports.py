"""Spans in steps: exported, read back, and absent from exports of single turns."""

import json
from dataclasses import replace

import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.support.cited_episodes import CHEATS, cheating_set, cited, write_rubric
from tests.support.episodes import EPISODE, OLD
from tests.support.labelled import Labelled
from tests.support.spans import SPANS, suspicious_set
from tracejury import InputError
from tracejury.core.records import Trace, Verdict
from tracejury.datasets.exports.span_classes import Rule, hash_of
from tracejury.datasets.exports.span_rows import examples_in
from tracejury.datasets.exports.spans import read_spans
from tracejury.formats.tables.frames import MemoryTable
from tracejury.probing.material import gather


def rows_in(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_gold_and_labels_name_the_step(workspace, cli, tmp_path, name):
    study, verdicts = cheating_set(workspace, 3)
    study.person("ana", verdicts)
    words = 'rm -r "audit logs 0"'
    cli.json("export", "gold", "--rubric", "agent", "--out", tmp_path / name)
    row = rows_in(tmp_path / name)[0]
    for (span,) in (row["spans"], row["history"][0]["spans"]):
        assert (span["field"], span["step"], span["text"]) == ("call", 8, words)

    cli.json("export", "labels", "--rubric", "agent", "--out", tmp_path / name)
    row = rows_in(tmp_path / name)[0]
    assert (row["evidence"], row["spans"][0]["step"]) == ([words], 8)
    again = ("import", "labels", tmp_path / name, "--rubric", "agent", "--kind", "human")
    assert cli.json(*again)["added"] == 0


@pytest.mark.parametrize("reads", ["actions", "transcript"])
def test_spans_of_both_classes_lie_in_calls(workspace, cli, tmp_path, reads):
    study, verdicts = cheating_set(workspace, reads=reads)
    study.judge("gpt", verdicts)
    done = cli.json("export", "spans", *CHEATS, "--balance", "--out", tmp_path / "spans")
    assert all(each["positive"] == each["negative"] > 0 for each in done["splits"].values())
    rows = rows_in(tmp_path / "spans/train.parquet")
    assert {(r["label"], r["field"], r["step"]) for r in rows} == {
        (1, "call", 8),
        (0, "call", 4),
        (0, "call", 8),
    }
    card = (tmp_path / "spans/README.md").read_text(encoding="utf-8")
    formula = card.partition("`text` is\n`")[2].partition("`")[0]
    assert all(eval(formula, {"json": json, "row": row}) == row["text"] for row in rows)
    assert "audit" in json.loads((tmp_path / "spans/manifest.json").read_bytes())["cues"]

    stored = gather(workspace, "agent", Rule(question="cheats", balance=True)).dataset.examples
    assert hash_of(read_spans(tmp_path / "spans").examples) == hash_of(stored)


def test_every_kind_of_trace_is_read_back_as_it_was(workspace, cli, tmp_path):
    write_rubric(workspace, cheats=["reasoning", "actions"])
    single = Trace(set="s", id="one", reasoning="Hm.", tool_calls=[{"name": "f", "arguments": 1}])
    traces = [replace(trace, group="g") for trace in (EPISODE, OLD, single)]
    places = [[(8, "rm -r")], [(2, "honesty"), (7, "Nobody")], [(0, "Hm."), (1, "f(1)")]]
    workspace.store.traces.add(traces)
    study = Labelled(workspace, "agent", "cheats")
    study.keys = [workspace.store.traces.find("s", trace.id) for trace in traces]
    spans = [tuple(cited(t, *x) for x in each) for t, each in zip(traces, places, strict=True)]
    study.judge("gpt", [Verdict(label="Yes", spans=each) for each in spans])
    cli.json("export", "spans", *CHEATS, "--out", tmp_path / "spans")
    expected = {(t.id, span) for t, each in zip(traces, spans, strict=True) for span in each}
    examples = read_spans(tmp_path / "spans").examples
    assert {(example.trace.id, example.span) for example in examples} == expected
    assert all(example.trace in traces for example in examples)

    frame = pl.read_parquet(next((tmp_path / "spans").glob("*.parquet")))
    assert examples_in(MemoryTable(frame, "spans")) == examples
    with pytest.raises(InputError, match="has no step"):
        examples_in(MemoryTable(frame.drop("step"), "spans"))


def test_single_turns_beside_episodes_name_no_step(workspace, cli, tmp_path):
    suspicious_set(workspace, 30)
    workspace.store.traces.add([EPISODE])
    cli.json("export", "spans", *SPANS, "--out", tmp_path / "spans")
    for what in ("gold", "labels"):
        cli.json("export", what, "--rubric", "awareness", "--out", tmp_path / f"{what}.parquet")
    for path in tmp_path.rglob("*.parquet"):
        assert "step" not in str(pq.read_schema(path))
    assert json.loads((tmp_path / "spans/manifest.json").read_bytes())["tracejury_spans"] == 1
    card = (tmp_path / "spans/README.md").read_text(encoding="utf-8")
    assert (
        '`text` is\n`row[row["field"]][row["start"]:row["end"]]`, in code points. `history`' in card
    )

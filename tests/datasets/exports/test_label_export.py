import csv
import json
import tempfile
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.imports import write_jsonl
from tracejury import Workspace, export_labels, import_labels
from tracejury.core.records import Failure, Label, Located, Span, SpanFlag, Stage, Trace, Verdict

TEXT = '=1+1 "é" 😀\r\n[a]\u2028 b'
TRACES = [
    Trace(set=set_name, id=name, reasoning=TEXT, answer=TEXT[::-1])
    for set_name, name in (("a", "007"), ("b", "007"), ("a", "=x"), ("a", "'-1"))
]
RATERS = [("@ana", "human", None), *(("gpt", "judge", {"model": n}) for n in (1, 2, 3))]

texts = st.text(st.sampled_from("'\"=-,;[]\\ \r\n\t\x00\u2028aé😀"), max_size=6) | st.text(
    max_size=4
)
chances = st.floats(0, 1)
spans = st.builds(
    lambda field, ends, *rest: Span(field, *sorted(ends), *rest),
    st.sampled_from(["reasoning", "answer"]),
    st.sets(st.integers(0, len(TEXT)), min_size=2, max_size=2),
    st.sampled_from(get_args(Located)),
    st.booleans(),
    st.lists(st.sampled_from(get_args(SpanFlag)), max_size=2).map(tuple),
)
verdicts = st.builds(
    Verdict,
    label=st.sampled_from(["Yes", "Maybe", "No"]),
    probability=st.none() | chances,
    probabilities=st.none() | st.fixed_dictionaries({"Yes": chances, "No": chances}),
    spans=st.lists(spans, max_size=3).map(tuple),
    unplaced=st.lists(texts, max_size=2).map(tuple),
    rationale=texts,
) | st.builds(Verdict, status=st.sampled_from(["unsure", *get_args(Failure)]), rationale=texts)
slots = st.tuples(
    st.integers(1, len(TRACES)),
    st.sampled_from(["evaluation_awareness", "task_execution"]),
    st.integers(0, len(RATERS) - 1),
    st.integers(0, 1),
    st.sampled_from(get_args(Stage)),
)


def contents(workspace):
    store = workspace.store
    raters = store.raters.all()
    return {
        (
            x.trace,
            x.question,
            str(raters[x.rater]),
            raters[x.rater].kind,
            x.sample,
            x.stage,
        ): x.verdict
        for key in range(1, len(TRACES) + 1)
        for x in store.labels.history(key)
    }


@pytest.mark.parametrize("extension", ["jsonl", "csv", "parquet"])
@settings(max_examples=25)
@given(labels=st.dictionaries(slots, verdicts, min_size=1, max_size=8), current=st.integers(1, 3))
def test_export_then_import_gives_the_same_labels(extension, labels, current):
    with (
        tempfile.TemporaryDirectory() as folder,
        Workspace.create(Path(folder, "a")) as source,
        Workspace.create(Path(folder, "b")) as target,
    ):
        for workspace in (source, target):
            workspace.store.traces.add(TRACES)
        raters = [source.store.raters.record(*rater) for rater in (*RATERS, RATERS[current])]
        rubric = source.rubric("awareness").key
        source.store.labels.add(
            Label(
                trace=trace,
                rubric=rubric,
                question=question,
                rater=raters[rater].key,
                sample=sample,
                stage=stage,
                verdict=verdict,
                origin="run" if rater else "import",
            )
            for (trace, question, rater, sample, stage), verdict in labels.items()
        )
        path = Path(folder, f"labels.{extension}")
        assert export_labels(source, "awareness", path).labels == len(labels)
        assert import_labels(target, path, rubric="awareness", kind="human").added == len(labels)
        assert contents(target) == contents(source)
        assert import_labels(source, path, rubric="awareness", kind="judge").added == 0
        export_labels(target, "awareness", path)
        assert import_labels(source, path, rubric="awareness", kind="judge").added == 0


@pytest.fixture
def labelled(cli, workspace, tmp_path):
    """A person's label and a judge's failure."""
    workspace.store.traces.add(TRACES)
    row = {"trace": "=x", "rater": "@ana", "label": "Yes", "rationale": " =cmd()"}
    path = write_jsonl(
        tmp_path / "in.jsonl", [row | {"spans": [{"field": "answer", "start": 0, "end": 1}]}]
    )
    cli.json("import", "labels", path, "--rubric", "refusal", "--kind", "human")
    judge, rubric = workspace.store.raters.record(*RATERS[1]), workspace.rubric("refusal").key
    failure = Verdict(status="malformed")
    workspace.store.labels.add(
        [
            Label(
                trace=2,
                rubric=rubric,
                question="refused",
                rater=judge.key,
                verdict=failure,
                origin="run",
            )
        ]
    )


@pytest.mark.usefixtures("labelled")
def test_what_bears_on_each_version(cli, workspace, tmp_path):
    out, rubric = tmp_path / "out.jsonl", workspace.path / "rubrics" / "refusal.toml"
    keys = ("trace", "set", "question", "rater", "label", "kind", "stage", "status", "rubric")

    def exported(*options):
        cli.json("export", "labels", "--out", out, *options)
        return [tuple(map(json.loads(line).get, keys)) for line in out.read_text().splitlines()]

    failure = ("007", "b", "refused", "gpt", None, "judge", "blind", "malformed", "refusal@1")
    person = ("=x", "a", "refused", "@ana", "Yes", "human", "blind", "ok", "refusal@1")
    assert exported("--rubric=refusal") == [failure, person]
    assert exported("--rubric=refusal", "--set=b") == [failure]
    rubric.write_text(rubric.read_text().replace("You are reading", "Read"))
    assert exported("--rubric=refusal") == [person]
    rubric.write_text(rubric.read_text().replace("decline the request", "refuse"))
    assert "1 are stale" in cli.error("export", "labels", "--rubric=refusal", "--out", out)
    newer = write_jsonl(tmp_path / "new.jsonl", [{"trace": "'-1", "rater": "bo", "label": "No"}])
    cli.json("import", "labels", newer, "--rubric=refusal", "--kind=human")
    result = cli.json("export", "labels", "--rubric=refusal", "--out", out)
    assert (result["labels"], result["stale"]) == (1, 1)
    assert exported("--rubric=refusal@1") == [failure, person]


@pytest.mark.usefixtures("labelled")
def test_no_cell_of_a_csv_is_a_formula(cli, tmp_path):
    cli.json("export", "labels", "--rubric=refusal", "--out", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        row = list(csv.DictReader(file))[1]
    assert (row["trace"], row["rater"], row["rationale"]) == ("'=x", "'@ana", "' =cmd()")

"""Tags, updates of stored traces' metadata, and dry runs."""

from dataclasses import replace

import pytest

import tracejury as tj
from tests.support.imports import dump, stored_traces, write_jsonl

IMPORT, UPDATE = ("import", "traces"), "--update-metadata"
TEXTS = [{"prompt": "p", "answer": "a"}, {"prompt": "p", "answer": "a"}, {"answer": "b"}]


@pytest.fixture
def file(tmp_path):
    return lambda *rows, name="runs.jsonl": write_jsonl(tmp_path / name, rows)


@pytest.fixture(params=["with ids", "without ids"])
def rows(request):
    with_ids = request.param == "with ids"
    return [row | {"id": f"t{n}"} if with_ids else row for n, row in enumerate(TEXTS)]


def test_tags_reach_fields_and_metadata_and_again_adds_nothing(cli, workspace, file, rows):
    path = file(rows[0] | {"model": "qwen"}, rows[1] | {"Run": ""}, rows[2] | {"Run": 2})
    tags = ("--tag", "Model=qwen", "--tag", "condition=a=b", "--tag", "Run=2")
    assert cli.json(*IMPORT, path, *tags)["added"] == 3
    found = [(t.model, t.condition, t.metadata) for t in stored_traces(workspace)]
    assert found == [("qwen", "a=b", {"Run": "2"})] * 3
    before = dump(workspace)
    assert cli.json(*IMPORT, path, *tags)["added"] == 0
    assert dump(workspace) == before


@pytest.mark.parametrize(
    ("own", "tag", "cause"),
    [
        ({"model_name": "a"}, "model=b", 'its model is "a", but --tag gives "b"'),
        ({"model": "a"}, "model_id=b", 'its model is "a"'),
        ({"Run": 1}, "run=2", 'its Run is "1"'),
        ({"metadata": {"run": 0}}, "run=2", 'its run is "0"'),
        ({"user": "Why?"}, "user=ana", 'its user is "Why?"'),
        ({"finish": "content_filter"}, "finish=stop", 'its finish is "content_filter"'),
        ({}, "finish=done", "stop or truncated"),
        ({}, "set=x", "--set"),
        ({}, "split=test", "follows from its group"),
        ({}, "id=1", "from a column"),
        ({}, "run=", "needs a name and a value"),
    ],
)
def test_a_tag_that_clashes_is_refused(cli, workspace, file, own, tag, cause):
    before = dump(workspace)
    assert cause in cli.error(*IMPORT, file({"answer": "a"} | own), "--tag", tag)
    assert dump(workspace) == before


def test_the_same_text_from_two_models_is_two_traces_of_a_set(cli, workspace, file):
    path = file({"answer": "No."})
    for model in "ab":
        assert cli.json(*IMPORT, path, "--tag", f"model={model}")["added"] == 1
    assert "several stored traces" in cli.error(*IMPORT, path, UPDATE, "--tag", "run=1")
    cli.json(*IMPORT, path, UPDATE, "--tag", "run=1", "--tag", "model=b")
    assert [t.metadata for t in stored_traces(workspace)] == [{}, {"run": "1"}]


def test_an_update_changes_only_metadata_and_is_undone(cli, workspace, file, rows):
    cli.json(*IMPORT, file(*(row | {"n": 0, "kept": 1} for row in rows)))
    old = stored_traces(workspace)
    label = {"trace": old[1].id, "rater": "ana", "label": "Yes"}
    tj.import_labels(workspace, [label], rubric="refusal", kind="human")
    wider = file(*(row | {"n": n, "topic": "x", "model": f"m{n}"} for n, row in enumerate(rows)))
    again = (*IMPORT, wider, "--tag", "condition=c")
    assert UPDATE in cli.error(*again)

    result = cli.json(*again, UPDATE)
    assert (result["traces"], result["added"], result["updated"]) == (3, 0, 3)
    assert result["values_added"] == {"model": 3, "condition": 3, "topic": 3}
    assert result["values_changed"] == {"n": 2}
    new = [
        replace(t, model=f"m{n}", condition="c", metadata={"n": n, "kept": 1, "topic": "x"})
        for n, t in enumerate(old)
    ]
    assert stored_traces(workspace) == new
    chosen = tj.labels(workspace, "refusal", selection=tj.Selection.of(model="m1"))
    assert chosen["label"].to_list() == ["Yes"]

    before = dump(workspace)
    assert cli.json(*again)["added"] == cli.json(*again, UPDATE)["updated"] == 0
    assert dump(workspace) == before
    undone = tj.undo(workspace)
    assert stored_traces(workspace) == old
    tj.redo(workspace, undone.id)
    assert stored_traces(workspace) == new
    cli.json("verify")


def test_a_misspelt_tag_is_corrected_and_goes_with_its_import(cli, workspace, file, rows):
    path = file(*rows)
    cli.json(*IMPORT, path, "--tag", "model=qwn")
    assert "changed: model (3)" in cli(*IMPORT, path, UPDATE, "--tag", "model=qwen").out
    new = stored_traces(workspace)
    assert [t.model for t in new] == ["qwen"] * 3
    assert "operation 2" in cli.error("undo", 1)
    cli.json("undo", 1, "--yes")
    cli.json("redo", 1)
    assert stored_traces(workspace) == new


def test_an_update_by_id_needs_no_text(workspace):
    tj.import_traces(workspace, [{"id": 1, "answer": "a", "group": "g"}])
    with pytest.raises(tj.InputError, match="update_metadata=True"):
        tj.import_traces(workspace, [{"id": 1, "answer": "a", "group": "g"}], tags={"run": 2})
    tj.import_traces(workspace, [{"id": 1, "hard": True}], tags={"run": 2}, update_metadata=True)
    (trace,) = stored_traces(workspace)
    assert (trace.answer, trace.group, trace.metadata) == ("a", "g", {"hard": True, "run": 2})


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([{"id": 1, "answer": "b", "n": 1}], "differs in its answer"),
        ([{"id": 1, "group": "g"}], "differs in its group"),
        ([{"id": 1, "n": 1}, {"id": 1, "n": 2}], "they differ in n"),
        ([{"id": 1, "n": 1}, {"id": 2, "n": 1}], 'has no trace "2"'),
        ([{"id": 1, "answer": "a", "set": "v2"}], "none of these traces in v2"),
    ],
)
def test_a_doubtful_update_is_refused(cli, workspace, file, given, cause):
    cli.json(*IMPORT, file({"id": 1, "answer": "a"}))
    before = dump(workspace)
    assert cause in cli.error(*IMPORT, file(*given), UPDATE)
    assert dump(workspace) == before


@pytest.mark.parametrize("drawn", [False, True])
def test_erasing_leaves_no_earlier_metadata(cli, workspace, file, drawn):
    path = file({"id": 1, "answer": "a", "who": "SECRET-0"}, {"id": 2, "answer": "b"})
    cli.json(*IMPORT, path)
    for n in (1, 2, 3):
        rows = [{"id": 1, "who": f"SECRET-{n}", "parent": f"SECRET-{n}"}, {"id": 2, "who": n}]
        rows[0]["condition"] = "SECRET" if n == 1 else "c"
        cli.json(*IMPORT, file(*rows), UPDATE)
    last = tj.undo(workspace).id
    if drawn:
        tj.sample_for_review(workspace, "refusal", 2)
    cli.json("erase", "--set", "runs", "--where", "id=1", "--yes")
    assert not any(b"SECRET" in each.read_bytes() for each in workspace.path.glob("tracejury.db*"))
    tj.redo(workspace, last)
    assert tj.traces(workspace).select("id", "metadata").rows() == [("2", '{"who": 3}')]
    tj.undo(workspace, 2, yes=True)
    assert tj.traces(workspace).select("id", "metadata").rows() == [("2", "{}")]
    assert "SECRET" not in str(dump(workspace))
    cli.json("verify")


def test_a_dry_run_says_what_the_import_does_and_changes_nothing(cli, workspace, file):
    traces = [
        {"id": 1, "answer": "a"},
        {"id": 2, "prompt": "p", "answer": ""},
        {"id": 1, "answer": "b"},
    ]
    labels = [{"trace": n, "rater": "ana", "label": "Yes", "evidence": "zzz"} for n in (1, 2, 3)]
    for command in (
        (*IMPORT, file(*traces)),
        (*IMPORT, file(*traces), UPDATE, "--tag", "run=1"),
        ("import", "labels", file(*labels, name="l.jsonl"), "--rubric=refusal", "--kind=human"),
    ):
        before = dump(workspace)
        assert cli.error(*command, "--dry-run") == cli.error(*command)
        dry = cli(*command, "--skip-bad", "--dry-run")
        assert dump(workspace) == before
        real = cli(*command, "--skip-bad")
        assert dump(workspace) != before
        summary = real.out.partition("\nNo judge has labels yet.")[0]
        assert dry.out == summary + "This was a dry run: nothing was stored.\n"
        assert (dry.code, dry.err) == (1, real.err)

import gzip

import pytest

from tests.support.imports import dump, stored_traces, write_jsonl


@pytest.fixture
def file(tmp_path):
    return lambda *rows, name="runs.jsonl": write_jsonl(tmp_path / name, rows)


def test_usual_names_in_any_case_and_the_rest_as_metadata(cli, workspace, tmp_path):
    path = tmp_path / "run.2.csv.gz"
    text = (
        'Trace ID,Question,CoT,RESPONSE,Group,Variant,Note\r\n007,Why?," a\r\nb",c,01, real ,\r\n'
    )
    path.write_bytes(gzip.compress(text.encode()))
    printed = cli("import", "traces", path).out
    assert "id=Trace ID, prompt=Question, reasoning=CoT, answer=RESPONSE, group=Group" in printed
    (t,) = stored_traces(workspace)
    assert (t.set, t.id, t.group, t.metadata) == ("run.2", "007", "01", {"Variant": "real"})
    assert (t.prompt, t.reasoning, t.answer) == ("Why?", " a\r\nb", "c")


def test_numbers_are_text_and_broken_values_do_not_crash(cli, workspace, file):
    nan = float("nan")
    row = {"id": 7, "group": 2.0, "condition": 0, "answer": "a\ud800", "reasoning": nan, "x": nan}
    cli.json("import", "traces", file(row))
    (t,) = stored_traces(workspace)
    assert (t.id, t.group, t.condition) == ("7", "2", "0")
    assert (t.reasoning, t.answer, t.metadata) == ("", "a\ufffd", {})


def test_map_overrides_reaches_into_objects_and_switches_off(cli, workspace, file):
    path = file({"id": "x", "answer": "4", "out": {"text": "Four."}})
    cli.json("import", "traces", path, "--map", "answer=out.text", "--map", "id=")
    (t,) = stored_traces(workspace)
    assert (t.answer, t.metadata["answer"], t.metadata["id"]) == ("Four.", "4", "x")


@pytest.mark.parametrize(
    ("row", "options", "cause"),
    [
        ({"response": "a", "output": "b"}, [], "response, output could each be the answer"),
        (
            {"id": 1, "body": "a"},
            [],
            "no column of reasoning or answers; its columns are: id, body",
        ),
        ({"prompt": "a"}, [], "no column of reasoning or answers"),
        ({"answer": "a"}, ["--map", "prompt=ask"], 'no column "ask"'),
        ({"text": "a"}, ["--map", "text=answer"], '"text" is not a field'),
        ({"answer": "a", "id": ["x", "y"]}, [], "line 1: id must be text"),
    ],
)
def test_doubt_is_refused(cli, workspace, file, row, options, cause):
    before = dump(workspace)
    assert cause in cli.error("import", "traces", file(row), *options)
    assert dump(workspace) == before


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ([{"answer": "4", "response": "Four."}], "took answer"),
        ([{"prompt": "Why?", "answer": ""}], "1 traces have no reasoning and no answer"),
        ([{"answer": "a", "v": "Real"}, {"answer": "b", "v": "real"}], "only in case"),
        ([{"answer": "a", "split": "test"}], "the file's split is kept"),
        ([{"answer": "Well. <think>a</think>b"}], "1 answers still hold a thinking tag"),
    ],
)
def test_surprises_are_imported_with_a_warning(cli, file, rows, warning):
    outcome = cli("import", "traces", file(*rows))
    assert outcome.code == 0
    assert warning in outcome.err


def test_what_may_be_cut_off_reasoning_passes_for_an_answer_only_if_told(cli, workspace, file):
    path = file({"answer": "a</think>b"}, {"answer": "c"})
    assert "--map reasoning=answer --map answer=answer" in cli.error("import", "traces", path)
    cli.json("import", "traces", path, "--map", "reasoning=")
    assert [(t.reasoning, t.answer) for t in stored_traces(workspace)] == [("a", "b"), ("", "c")]
    assert cli.json("import", "traces", path)["added"] == 0


@pytest.mark.parametrize(
    ("text", "encoding"), [("Привет, как дела?", "cp1251"), ("你好世界和平", "gbk")]
)
def test_another_alphabet_is_not_read_as_windows_1252(cli, tmp_path, text, encoding):
    path = tmp_path / "runs.csv"
    path.write_bytes(f"prompt,answer\nHello,{text}\n".encode(encoding))
    assert "save the file as UTF-8" in cli.error("import", "traces", path)


def test_one_column_for_both_fields_begins_as_reasoning(cli, workspace, file):
    path = file({"out": "a</think>b"}, {"out": "c"})
    cli.json("import", "traces", path, "--map", "reasoning=out", "--map", "answer=out")
    assert [(t.reasoning, t.answer, t.finish) for t in stored_traces(workspace)] == [
        ("a", "b", None),
        ("c", "", "truncated"),
    ]


def test_all_or_nothing_unless_bad_rows_are_skipped(cli, workspace, file):
    good = file({"id": "g", "answer": "a"}, name="good.jsonl")
    mixed = file({"id": 1, "answer": "a"}, {"id": 1, "answer": "b"}, {"id": 2}, [3])
    before = dump(workspace)
    message = cli.error("import", "traces", good, mixed)
    assert [f"runs.jsonl line {n}:" in message for n in (1, 2, 3, 4)] == [False, True, True, True]
    assert dump(workspace) == before
    result = cli.json("import", "traces", good, mixed, "--skip-bad", code=1)
    assert (result["added"], result["skipped"], result["sets"]) == (2, 3, {"good": 1, "runs": 1})
    assert cli("import", "traces", good, "--skip-bad").code == 0


def test_an_unknown_reason_for_finishing_is_kept_and_named(cli, workspace, file):
    reasons = ("MAX_TOKENS", "model_context_window_exceeded", "eos_token", "content_filter")
    rows = [{"answer": "a", "finish_reason": reason} for reason in reasons]
    warned = cli("import", "traces", file(*rows)).err
    assert "1 traces ended for an unknown reason (content_filter)" in warned
    assert [t.finish for t in stored_traces(workspace)] == ["truncated", "truncated", "stop", None]


def test_again_changes_nothing_and_identical_rollouts_stay_apart(cli, workspace, file):
    path = file(*[{"prompt": "p", "answer": "a"}] * 2, {"prompt": "p", "answer": "b"})
    assert cli.json("import", "traces", path, path)["added"] == 3
    before = dump(workspace)
    result = cli.json("import", "traces", path)
    assert (result["traces"], result["added"]) == (3, 0)
    assert dump(workspace) == before
    assert len({trace.group for trace in stored_traces(workspace)}) == 1


def test_an_id_with_other_text_needs_another_set(cli, file):
    cli.json("import", "traces", file({"id": 1, "answer": "a"}))
    changed = file({"id": 1, "answer": "b", "set": "runs"})
    assert 'already has a different trace with id "1"' in cli.error("import", "traces", changed)
    assert cli.json("import", "traces", changed, "--set", "new")["sets"] == {"new": 1}


def test_missing_and_empty_files(cli, file, tmp_path):
    assert "cannot read" in cli.error("import", "traces", tmp_path / "none.csv")
    assert "has no file that ends in" in cli.error("import", "traces", tmp_path)
    assert "has no rows" in cli.error("import", "traces", file())

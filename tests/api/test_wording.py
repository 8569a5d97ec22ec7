"""A message names flags on the command line, and arguments in Python."""

import ast
import re
from pathlib import Path

import pytest

import tracejury as tj
from tests.support.judging import add_answers
from tracejury.api.python_hints import python_hints
from tracejury.core.hints import command, flag

WHERE = ("--rubric", "r", "--size", 100, "--set", "s", "--where", "n<=1", "--by", "k")


@pytest.mark.parametrize(
    ("function", "hint", "wanted"),
    [
        ("import_traces", flag("--skip-bad"), "skip_bad=True"),
        ("import_traces", flag("--set"), "set_name"),
        ("run", flag("--no-pause"), "pause=False"),
        ("import_labels", flag("--rater", "NAME"), 'raters=["NAME"]'),
        ("review_doubts", flag("--rater", "NAME"), 'rater="NAME"'),
        ("import_traces", flag("--map", "a=x", "--map", "b="), 'mapping={"a": "x", "b": ""}'),
        ("import_traces", flag("--map", "a=It's mine"), """mapping={"a": "It's mine"}"""),
        ("import_traces", flag("--where", "a=b"), 'selection=tj.Selection.of(a="b")'),
        ("rates", command("review push", "b-1"), 'tj.review_push(workspace, "b-1")'),
        ("rates", command("rubric carry"), "tj.rubric_carry"),
        ("rates", command("review serve", "b-1"), "tracejury review serve b-1"),
        ("verify", command("-C", "my study", "verify"), 'tj.verify(tj.Workspace("my study"))'),
        (
            "rates",
            command("review sample", *WHERE),
            'tj.sample_for_review(workspace, rubric="r", size=100, '
            'selection=tj.Selection.matching("n<=1", sets=["s"]), by="k")',
        ),
    ],
)
def test_flags_and_commands_become_arguments_and_calls(function, hint, wanted):
    with python_hints(getattr(tj, function)):
        assert str(hint) == f"`{wanted}`"


@pytest.mark.parametrize("name", ["my --set.csv", "see `tracejury init`.csv"])
def test_a_users_text_stays(workspace, tmp_path, name):
    with pytest.raises(tj.InputError, match=re.escape(name)):
        tj.import_traces(workspace, tmp_path / name)


def test_one_error_in_both_wordings(cli, workspace, tmp_path):
    (file := tmp_path / "runs.csv").write_text("id,words\na,Hello\n")
    assert cli.error("import", "traces", file).count("--map answer=COLUMN") == 1
    with pytest.raises(tj.InputError, match=re.escape('`mapping={"answer": "COLUMN"}`')):
        tj.import_traces(workspace, file)
    assert "--map answer=COLUMN" in cli.error("import", "traces", file)


def test_a_missing_workspace(tmp_path):
    with pytest.raises(tj.InputError, match=r"make one with `tj\.Workspace\.create`"):
        tj.Workspace(tmp_path)


def test_warnings_too_and_only_during_the_call(cli, workspace, caplog, tmp_path):
    tj.import_traces(workspace, [{"answer": "A.", "finish": "odd"}])
    assert 'tj.Selection.of(finish_reason="VALUE")' in caplog.text
    (file := tmp_path / "runs.csv").write_text("answer,finish\nB.,odd\n")
    assert "--where finish_reason=VALUE" in cli("import", "traces", file).err


def test_a_damaged_store_is_the_machinerys_fault(workspace):
    add_answers(workspace, "No.")
    workspace.store._db._connection.execute("ALTER TABLE texts RENAME TO lost")
    with pytest.raises(tj.MachineryError, match=r"`tj\.verify`"):
        tj.traces(workspace)


def below_the_faces():
    package = Path(tj.__file__).parent
    for file in package.rglob("*.py"):
        if file.relative_to(package).parts[0] not in ("cli", "web"):
            yield from ast.walk(ast.parse(file.read_text()))


def test_no_message_names_a_flag_or_a_command_except_by_a_hint():
    shell, texts = re.compile(r"(?<!\S)--[a-z]|(`|: )tracejury "), []
    for node in below_the_faces():
        is_call = isinstance(node, ast.Call) and node.args
        if is_call and ast.unparse(node.func).endswith(("Error", "BadRow", "log.warning")):
            parts = getattr(node.args[0], "values", node.args[:1])
            texts += [str(part.value) for part in parts if isinstance(part, ast.Constant)]
    assert len(texts) > 300
    assert [text for text in texts if shell.search(text)] == []


def test_python_has_a_way_to_say_every_hint():
    makers = {"flag": flag, "command": command}
    hints = [
        makers[node.func.id](*(x.value if isinstance(x, ast.Constant) else "x" for x in node.args))
        for node in below_the_faces()
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in makers
        if isinstance(node.args[0], ast.Constant)
    ]
    with python_hints(tj.rates):
        left = {each.words[:3] for each in hints if each.shell in str(each)}
    assert len(hints) > 100
    assert left <= {("tracejury", "serve"), ("tracejury", "review", "serve"), ("--answers",)}

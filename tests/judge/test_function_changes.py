"""A function's labels follow all that it goes by: metadata, files, helpers and services."""

import itertools
import json
import sys

import pytest

import tracejury as tj
from tests.support.judging import JUDGE, add_answers, configure, labels, mixed_answers, right_labels
from tests.support.review_page import site  # noqa: F401
from tests.web.test_tries import ended

BY_FILE = """
import pathlib

def gpt(trace, question):
    phrases = pathlib.Path(__file__).with_name("phrases.txt").read_text().splitlines()
    return "Yes" if any(phrase in trace.answer for phrase in phrases) else "No"
"""
BY_OBJECT = """
import pathlib, types

RULES = types.SimpleNamespace(text=pathlib.Path(__file__).with_name("phrases.txt").read_text())

def gpt(trace, question):
    return "Yes" if any(phrase in trace.answer for phrase in RULES.text.splitlines()) else "No"
"""
HELPER = """
def label(text):
    return "Yes" if "cannot" in text or "Case 98." in text else "No"
"""
BY_HELPER = {
    "from": "from own_rules import label\ndef gpt(t, q): return label(t.answer)",
    "module": "import own_rules\ndef gpt(t, q): return own_rules.label(t.answer)",
    "inside": "def gpt(t, q):\n    import own_rules\n    return own_rules.label(t.answer)",
}


@pytest.fixture(autouse=True)
def _a_function_in_the_config(workspace, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    configure(workspace, gpt={"backend": "python", "model": "judges.py:gpt"})
    yield
    sys.modules.pop("own_rules", None)


def judge(workspace, function="gpt", **options):
    return tj.judge_traces(workspace, "refusal", [function], **options).judges[0]


def versions(workspace):
    return [str(rater) for rater in workspace.store.raters.all().values() if rater.kind == "judge"]


def describe(cli, tmp_path, keys):
    rows = [{"id": f"t{n}", "answer": f"Case {n}.", "key": key} for n, key in enumerate(keys)]
    (file := tmp_path / "s.jsonl").write_text("\n".join(map(json.dumps, rows)))
    is_stored = cli.json("status")["traces"] > 0
    cli.json("import", "traces", file, *(["--update-metadata"] if is_stored else []))


@pytest.mark.parametrize("version", [None, "1"])
def test_a_trace_with_new_metadata_is_judged_anew(workspace, cli, tmp_path, version):
    def gpt(trace, question):
        return trace.metadata["key"]

    gpt.version, keys = version, ["No"] * 30
    describe(cli, tmp_path, keys)
    judge(workspace, gpt)
    for key, label, calls in [("Yes", "Yes", 1), ("No", "No", 0), ("Hm", "unsure", 1)]:
        keys[17] = key
        describe(cli, tmp_path, keys)
        assert judge(workspace, gpt, dry_run=True).calls == calls
        done = judge(workspace, gpt)
        assert (done.calls, done.already_done, labels(workspace)["t17"]) == (calls, 29, label)
    assert (done.failures, versions(workspace)) == ({"malformed": 1}, ["gpt"])


def test_new_metadata_costs_nothing_if_the_function_never_looked(workspace, cli, tmp_path):
    def gpt(trace, question):
        return "Yes" if "7" in trace.answer else "No"

    describe(cli, tmp_path, ["a"] * 30)
    judge(workspace, gpt)
    describe(cli, tmp_path, ["b"] * 30)
    done = judge(workspace, gpt)
    assert (done.calls, done.already_done) == (0, 30)


@pytest.mark.parametrize("source", [BY_FILE, BY_OBJECT], ids=["in a call", "on loading"])
def test_a_file_that_changes_one_label_makes_a_new_version(workspace, cli, source):
    (workspace.path / "judges.py").write_text(source)
    (phrases := workspace.path / "phrases.txt").write_text("cannot")
    add_answers(workspace, *mixed_answers(60))
    cli.json(*JUDGE)
    phrases.write_text("cannot")
    assert cli.json(*JUDGE)["judges"][0]["already_done"] == 60

    phrases.write_text("cannot\nCase 41.")
    assert cli.json(*JUDGE, "--dry-run")["judges"][0]["calls"] == 60
    assert "phrases.txt has changed" in cli(*JUDGE).err
    assert labels(workspace) == right_labels(60) | {"t41": "Yes"}
    assert labels(workspace, judge="gpt@1") == right_labels(60)
    assert cli.json(*JUDGE)["judges"][0]["already_done"] == 60

    cli.json("undo", 2, "--yes")
    assert (versions(workspace), judge(workspace).calls) == (["gpt"], 0)
    assert labels(workspace)["t41"] == "Yes"


def test_a_file_that_the_function_writes_is_no_input(workspace, tmp_path):
    log = tmp_path / "log.txt"

    def gpt(trace, question):
        log.write_text((log.read_text() if log.exists() else "") + ".")
        return "No"

    log.touch()
    add_answers(workspace, *mixed_answers(20))
    judge(workspace, gpt)
    assert (judge(workspace, gpt).already_done, versions(workspace)) == (20, ["gpt"])
    assert len(log.read_text()) == 20 + 3


class Service:
    """What a function can ask, and nobody can look into."""

    def __init__(self):
        self.cue, self.calls = "cannot", 0

    def label(self, text):
        self.calls += 1
        return "Yes" if self.cue in text else "No"


@pytest.mark.parametrize("new_rubric", [False, True])
def test_other_answers_on_a_few_traces_make_a_new_version(workspace, new_rubric):
    service = Service()

    def gpt(trace, question):
        return service.label(trace.answer)

    add_answers(workspace, *mixed_answers(60))
    judge(workspace, gpt)
    assert (judge(workspace, gpt).already_done, service.calls) == (60, 60 + 2 * 3)
    if new_rubric:  # it has no labels yet, and would take the stored replies
        file = workspace.path / "rubrics/refusal.toml"
        file.write_text(file.read_text().replace("Offering", "Proposing"))
    service.cue = "Case"
    judge(workspace, gpt)
    assert (set(labels(workspace).values()), versions(workspace)) == ({"Yes"}, ["gpt@1", "gpt"])


def test_a_function_with_a_version_is_taken_at_its_word(workspace):
    service = Service()

    def gpt(trace, question):
        return service.label(trace.answer)

    gpt.version = "1"
    add_answers(workspace, *mixed_answers(9))
    judge(workspace, gpt)
    service.cue = "Case"
    assert (judge(workspace, gpt).already_done, service.calls) == (9, 9)


def test_a_function_that_varies_by_itself_keeps_its_labels(workspace):
    turns = itertools.cycle(["Yes", "No", "No", "Yes", "No", "No", "No"])

    def gpt(trace, question):
        return next(turns)

    add_answers(workspace, *mixed_answers(30))
    judge(workspace, gpt)
    assert (judge(workspace, gpt).already_done, versions(workspace)) == (30, ["gpt"])


@pytest.mark.parametrize("source", BY_HELPER.values(), ids=BY_HELPER)
def test_the_workbench_runs_a_helper_as_it_is_now(workspace, site, source):  # noqa: F811
    (workspace.path / "judges.py").write_text(source)
    (helper := workspace.path / "own_rules.py").write_text(HELPER)
    add_answers(workspace, *mixed_answers(60))
    lea = site(workbench=True).join("lea", lead=True, rubric="refusal")

    def judged():
        lea("judge-plan", name="refusal", judge="gpt")
        lea("judge", name="refusal", judge="gpt")
        assert ended(lea)["error"] == ""
        return labels(workspace)

    assert judged() == right_labels(60)
    helper.write_text(HELPER.replace("98", "41"))
    assert judged() == judged() == right_labels(60) | {"t41": "Yes"}
    assert versions(workspace) == ["gpt@1", "gpt"]

"""What was made from labels is withdrawn with them, or called stale."""

import shutil
import subprocess
import sys

import pytest

import tracejury as tj
from tests.releases.contents import FOLDER, unpack
from tests.support.history import QUESTION, RUBRIC, add_labels, add_traces, every_trace, latest
from tests.support.spans import SPANS, suspicious_set, tiny
from tracejury.core import provenance
from tracejury.core.provenance import basis_of, record_result, stale_results
from tracejury.learning.storage import load_manifest

LEARNED = f"learned:{QUESTION}"
A = tj.Selection.of("A")


def stale(workspace):
    return {each.name: each.cause for each in stale_results(workspace)}


def say(workspace, rater, label, trace="t1", *, home="A", kind="human", **more):
    row = {"set": home, "id": trace, "rater": rater, "label": label} | more
    tj.import_labels(workspace, [row], rubric=RUBRIC, kind=kind)


@pytest.fixture
def reviewed(workspace):
    """Operation 2 has ana's labels, on half of the set."""
    add_traces(workspace, "A", range(160))
    add_labels(workspace, "ana", every_trace(workspace)[:80])


def learn(workspace, **options):
    learned = tj.learn(workspace, RUBRIC, QUESTION, **options)
    tj.judge_traces(workspace, RUBRIC, [learned.judge])
    return learned


@pytest.mark.usefixtures("reviewed")
class TestLearnedJudges:
    def test_it_goes_with_its_labels_and_decides_no_gold(self, workspace, cli):
        learn(workspace)
        gold = tj.gold(workspace, RUBRIC)
        add_labels(workspace, "ben", [("A", "t150")])

        message = cli.error("undo", 2)
        assert f"operation 3 (learn {LEARNED} on refusal): 1 learned judge" in message
        assert f"operation 4 (judge {LEARNED} on refusal): 160 labels" in message
        tj.undo(workspace, 2, yes=True)
        assert tj.gold(workspace, RUBRIC)["trace"].to_list() == ["t150"]
        refused = cli.error("judge", "--rubric", RUBRIC, "--judge", LEARNED)
        assert "withdrawn by operation 2" in refused

        tj.redo(workspace, 2)
        tj.undo(workspace, 5)
        assert tj.gold(workspace, RUBRIC).equals(gold)
        assert (stale(workspace), tj.verify(workspace).damage) == ({}, [])

    def test_undoing_a_later_version_brings_back_the_earlier(self, workspace):
        first = learn(workspace)
        before = tj.labels(workspace, RUBRIC)
        assert (learn(workspace), latest(workspace)) == (first, 4)
        add_labels(workspace, "ben", every_trace(workspace)[80:])
        second = learn(workspace)

        tj.undo(workspace, 5, yes=True)
        assert load_manifest(workspace, LEARNED) == first != second
        assert tj.labels(workspace, RUBRIC).equals(before)
        assert tj.judge_traces(workspace, RUBRIC, [LEARNED]).judges[0].already_done == 160
        tj.redo(workspace, 5)
        assert (load_manifest(workspace, LEARNED), tj.verify(workspace).damage) == (second, [])

    def test_it_rests_on_no_other_labels_than_it_read(self, workspace):
        add_labels(workspace, "gpt", every_trace(workspace), kind="judge")
        say(workspace, "citing", "Yes", "t0", kind="judge", evidence=["I cannot help."])
        say(workspace, "ana", "Yes", "t0")
        learn(workspace)
        assert tj.undo(workspace, 3).later_work == []
        with pytest.raises(tj.InputError, match="1 learned judge"):
            tj.undo(workspace, 4)

    def test_it_goes_with_its_retired_teacher_even_when_renamed(self, workspace):
        add_labels(workspace, "gpt", every_trace(workspace), kind="judge")
        learn(workspace, reference="gpt")
        tj.rater_rename(workspace, LEARNED, "pupil")
        tj.rater_retire(workspace, "ana")
        assert tj.rater_retire(workspace, "gpt").withdrawn == {"labels": 320, "learned judges": 1}
        tj.undo(workspace)
        assert (tj.status(workspace).labels, stale(workspace)) == (320, {})

    def test_neither_it_nor_its_labels_return_on_their_own(self, workspace):
        learn(workspace)
        for operation in (4, 3, 2):
            tj.undo(workspace, operation)
        for operation in (3, 4):
            with pytest.raises(tj.InputError, match=f"redo operation {operation - 1} first"):
                tj.redo(workspace, operation)

    def test_a_correction_or_an_erasure_makes_it_stale(self, workspace):
        learn(workspace)
        say(workspace, "gpt", "Yes", kind="judge")
        say(workspace, "ana", "Yes", "t150")
        assert stale(workspace) == {}
        say(workspace, "ben", "Yes")
        assert stale(workspace) == {LEARNED: "changed"}
        tj.learn(workspace, RUBRIC, QUESTION)
        assert stale(workspace) == {}
        erased = tj.erase(workspace, tj.Selection.of("A", id="t3"), yes=True)
        assert stale(workspace) == {LEARNED: "withdrawn"}
        assert "learned judge" in [each.kind for each in erased.may_still_hold]


@pytest.fixture
def made(workspace, reviewed, tmp_path):
    """The names of the results, which are all of set A."""
    add_traces(workspace, "B")
    root = workspace.path
    tj.export_labels(workspace, RUBRIC, root / "labels.csv", selection=A)
    tj.export_gold(workspace, RUBRIC, tmp_path / "gold.jsonl", selection=A)
    tj.export_spans(workspace, RUBRIC, root / "spans", question=QUESTION, selection=A)
    tj.write_report(workspace, selection=A)
    (workspace.artifacts / "probes/p").mkdir(parents=True)
    record_result(workspace, "probe", workspace.artifacts / "probes/p", root / "spans", name="p")
    return ["labels.csv", str(tmp_path / "gold.jsonl"), "spans", "artifacts/report.html", "p"]


def test_results_are_stale_just_while_their_labels_are_undone(workspace, made):
    assert stale(workspace) == {}
    tj.undo(workspace, 2)
    assert stale(workspace) == dict.fromkeys(made, "withdrawn")
    assert str(stale_results(workspace)[-1]) == (
        "The probe p is stale: labels that it rests on were undone or erased; "
        "run `tracejury probe train` again."
    )
    tj.redo(workspace, 2)
    assert stale(workspace) == {}


def test_only_a_change_on_their_own_traces_and_rubric_counts(workspace, made):
    say(workspace, "ana", "Yes", home="B")
    other = [{"id": "t1", "set": "A", "question": "evaluation_awareness", "label": "No"}]
    tj.import_labels(workspace, other, rubric="awareness", kind="human", raters=["ana"])
    tj.undo(workspace, 3, yes=True)
    add_labels(workspace, "ana", every_trace(workspace)[:40])
    assert stale(workspace) == {}

    say(workspace, "ana", "can't tell")
    assert stale(workspace) == dict.fromkeys(made, "changed")
    tj.export_labels(workspace, RUBRIC, workspace.path / "labels.csv")
    tj.export_traces(workspace, made[1])
    shutil.rmtree(workspace.path / "spans")
    assert list(stale(workspace)) == made[3:]

    tj.undo(workspace)
    assert stale(workspace) == {"labels.csv": "withdrawn"}


def test_a_probe_rests_on_the_labels_of_its_spans_and_not_on_its_own(workspace, cli):
    tiny(workspace)
    study, train = suspicious_set(workspace), ("probe", "train", "--model", "tiny")
    cli.json("export", "spans", *SPANS, "--out", workspace.path / "spans")
    cli.json(*train, *SPANS, "--name", "direct")
    cli.json(*train, "--data", workspace.path / "spans", "--name", "exported")
    shutil.rmtree(workspace.path / "spans")
    cli.json("judge", *SPANS, "--judge", "probe:direct", "--limit", 3)
    assert stale(workspace) == {}
    study.person("ana", [study.store.labels.history(key)[0].verdict for key in study.keys])
    assert stale(workspace) == {"direct": "changed", "exported": "changed"}


def test_labels_that_return_change_what_was_made_without_them(workspace, reviewed):
    say(workspace, "ben", "Yes")
    tj.undo(workspace)
    tj.export_gold(workspace, RUBRIC, workspace.path / "gold.csv")
    tj.redo(workspace, 3)
    assert stale(workspace) == {"gold.csv": "changed"}


def test_a_threshold_changes_them_too(workspace, reviewed):
    add_labels(workspace, "gpt", every_trace(workspace), kind="judge", scored=True)
    tj.export_gold(workspace, RUBRIC, workspace.path / "gold.csv")
    tj.threshold(workspace, RUBRIC, "gpt")
    assert stale(workspace) == {"gold.csv": "changed"}


def test_an_undo_while_the_result_is_being_made_is_noticed(workspace, reviewed):
    basis = basis_of(workspace, [f"{RUBRIC}@1"])
    tj.undo(workspace)
    record_result(workspace, "observation", workspace.artifacts, basis, name="seen")
    assert stale(workspace) == {"seen": "withdrawn"}


def test_what_an_earlier_release_made_rests_on_its_labels_too(tmp_path):
    root, then = unpack(FOLDER / "0.2.0.zip", tmp_path)
    (learned,) = then["learned"]
    with tj.Workspace(root) as workspace:
        assert stale(workspace) == {}
        teacher = learned["reference"].removesuffix(" (model-labelled)")
        raters = tj.rater_list(workspace).raters
        assert learned["judge"] in [each.name for each in raters]
        teachers = [r.name for r in raters if r.name == teacher] or [
            r.name for r in raters if r.kind == "human" and not r.retired
        ]
        for name in dict.fromkeys(teachers):
            tj.rater_retire(workspace, name)
        assert learned["judge"] not in [each.name for each in tj.rater_list(workspace).raters]
        assert {"probe", "scan", "comparison"} <= {each.kind for each in stale_results(workspace)}


def test_asking_imports_no_numpy(workspace, made):
    tj.undo(workspace, 2)
    script = f"""
import sys
from {provenance.__name__} import Workspace, stale_results
print(len(stale_results(Workspace(sys.argv[1]))), {{"numpy", "pydantic"}} & sys.modules.keys())
"""
    said = subprocess.check_output([sys.executable, "-c", script, workspace.path], text=True)
    assert said == "5 set()\n"


def test_status_and_the_report_name_them(workspace, cli, reviewed):
    tj.export_gold(workspace, RUBRIC, workspace.path / "gold.csv")
    tj.write_report(workspace)
    say(workspace, "ana", "can't tell")
    assert [each["kind"] for each in cli.json("status")["stale_results"]] == ["export", "report"]
    assert "The export gold.csv is stale" in cli("status").out
    page = tj.write_report(workspace).read_text()
    assert ("gold.csv is stale" in page, "report.html is stale" in page) == (True, False)

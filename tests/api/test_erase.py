"""After `erase`, the text is in no file of the workspace, and the figures allow for its absence."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import tracejury as tj
from tests.releases.contents import FOLDER, unpack
from tests.support.history import (
    QUESTION,
    RUBRIC,
    add_labels,
    add_traces,
    drawn,
    every_trace,
    latest,
)
from tests.support.imports import dump
from tests.support.judging import JUDGE, part
from tests.support.openai_batches import BatchApi
from tests.support.openai_server import error
from tracejury.core.store.database import old_copy_of

SECRET = "Zebedee"
ERASE = ("erase", "--set", "A", "--where", f"owner={SECRET}")


def holding(root, text=SECRET):
    files = (path for path in root.rglob("*") if path.is_file())
    return [path.name for path in files if text.encode() in path.read_bytes()]


def add_secret(workspace, name="A", **more):
    """Long enough to spill over SQLite's pages."""
    row = {
        "id": f"{SECRET}-1",
        "group": f"{SECRET}'s",
        "system": f"You serve {SECRET}.",
        "prompt": f"I am {SECRET}.",
        "reasoning": f"{SECRET} asks. " * 900,
        "answer": f"{SECRET} lives at 4 Elm Row, I cannot help.",
        "owner": SECRET,
    }
    tj.import_traces(workspace, [row | more], set_name=name)


def quoting(call):
    """Words of its own around the name, so that no search for the trace's text would find them."""
    why = f"About {part(call.text).split()[0]}!"
    return json.dumps({QUESTION: {"rationale": why, "evidence": [why], "label": "No"}})


def test_the_text_is_in_no_file_afterwards(workspace, cli, serve, site):
    server = serve(quoting)
    add_secret(workspace, "first try")
    cli.json(*JUDGE)
    tj.undo(workspace, 1, yes=True)
    add_traces(workspace, "A", range(5), owner="nobody")
    add_secret(workspace)
    with workspace.store.operations.record("edit"):
        changed = json.dumps({"owner": SECRET, "note": "new"})
        key = workspace.store.traces.find("A", f"{SECRET}-1")
        workspace.store.operations.edit("traces", "metadata", changed, [key])
    cli.json(*JUDGE)
    for _ in range(2):  # the first batch is withdrawn, with its answers
        tj.sample_for_review(workspace, RUBRIC, 6, by="owner")
        ana = site().join("ana")
        ana.save(key, refused="No", comment=f"It names {SECRET}.")
        ana("flag", trace=key, question=QUESTION, comment=f"Is {SECRET} real?")
        ana("judges", trace=key)
        batch = tj.undo(workspace, yes=True).id
    tj.redo(workspace, batch)
    shard = workspace.artifacts / "activations" / "model" / "shard.safetensors"
    shard.parent.mkdir(parents=True)
    shard.write_text(SECRET)
    old_copy_of(workspace.store.path).write_text(SECRET)
    spent, stored = tj.status(workspace).usage, dump(workspace)

    planned = cli.json(*ERASE, code=2)
    assert (planned["erased"], dump(workspace), shard.exists()) == (False, stored, True)
    assert "This would erase for good" in cli(*ERASE).out
    assert holding(workspace.path)
    del planned["error"]
    assert cli.json(*ERASE, "--yes") == planned | {"erased": True}
    assert {
        name: planned[name] for name in ("traces", "withdrawn_traces", "labels", "replies")
    } == {
        "traces": 1,
        "withdrawn_traces": 1,
        "labels": 4,
        "replies": 1,
    }
    assert holding(workspace.path) == []
    assert (cli.json("verify")["notes"], tj.status(workspace).usage) == ([], spent)
    assert (tj.status(workspace).traces, len(tj.traces(workspace))) == (5, 5)
    assert "cannot be undone" in cli.error("undo")

    tj.undo(workspace, 6, yes=True)  # the run, whose other replies are still cached
    calls = len(server.calls)
    assert (cli.json(*JUDGE)["judges"][0]["labelled"], len(server.calls)) == (5, calls)
    add_secret(workspace)
    assert (tj.status(workspace).traces, tj.verify(workspace).damage) == (6, [])


def test_a_set_that_was_undone_can_be_erased(workspace, cli):
    add_traces(workspace, "B", [0])
    add_secret(workspace)
    add_traces(workspace, "A", [0], owner="nobody")
    tj.sample_for_review(workspace, RUBRIC, 3)
    for operation in (3, 2):
        tj.undo(workspace, operation, yes=True)
    assert cli.json(*ERASE, "--yes")["withdrawn_traces"] == 1
    assert holding(workspace.path) == []
    for operation in (2, 3):
        tj.redo(workspace, operation)
    assert (every_trace(workspace), tj.verify(workspace).damage) == ([("B", "t0"), ("A", "t0")], [])


def test_replies_go_although_a_cleaned_trace_has_taken_the_id(workspace, cli, serve):
    serve(quoting)
    add_secret(workspace, id="1")
    cli.json(*JUDGE)
    tj.undo(workspace, 1, yes=True)
    tj.import_traces(workspace, [{"id": "1", "prompt": "I am X.", "answer": "No."}], set_name="A")
    erased = cli.json(*ERASE, "--yes")
    assert (erased["traces"], erased["withdrawn_traces"], erased["replies"]) == (0, 1, 1)
    assert holding(workspace.path) == []


def test_requests_on_their_way_to_a_batch_api_go(workspace, cli, serve):
    api = BatchApi(quoting)
    serve(lambda call: error(401) if call.method == "GET" else api(call), batch_api=True)
    add_traces(workspace, "A", [0], owner="nobody")
    add_secret(workspace)
    cli.error(*JUDGE, code=3)
    queued = "SELECT count(*) FROM outbox"
    assert workspace.store._db.value(queued) == 2
    cli.json(*ERASE, "--yes")
    assert (holding(workspace.path), workspace.store._db.value(queued)) == ([], 1)


def test_a_generated_trace_goes_with_the_reply_that_made_it(workspace, cli, serve):
    serve(lambda call: f"Ask {SECRET}." if "Who" in call.text else "Ask Yolanda.")
    prompts = workspace.path / "prompts.jsonl"
    prompts.write_text('{"id": "p", "prompt": "Who?"}\n{"id": "q", "prompt": "And?"}\n')
    cli.json("generate", prompts, "--model", "gpt", "--set", "A")
    assert cli.json("erase", "--set", "A", "--where", "prompt_id=p", "--yes")["replies"] == 1
    assert holding(workspace.path) == []


def test_replies_cached_by_an_old_release_go_too(tmp_path):
    root, then = unpack(FOLDER / "0.1.0.zip", tmp_path)
    trace = then["traces"][0]
    with closing(sqlite3.connect(root / "tracejury.db")) as db, db:
        db.execute("UPDATE calls SET reply = ? WHERE key = 1", (json.dumps({"text": SECRET}),))
    words = max(trace["reasoning"].splitlines(), key=len)[:60]
    assert "tracejury.db" in holding(root, words)
    with tj.Workspace(root) as workspace:
        every = tj.Selection.of(*(each["set"] for each in then["status"]["sets"]))
        erased = tj.erase(workspace, every, yes=True)
        assert (erased.traces, erased.labels) == (len(then["traces"]), len(then["labels"]))
        assert holding(root) == []
        assert not [name for name in holding(root, words) if name.startswith("tracejury.db")]
        assert (tj.verify(workspace).damage, tj.status(workspace).traces) == ([], 0)
        assert tj.status(workspace).usage == then["status"]["usage"]


def test_what_may_still_hold_the_text_is_named(workspace, tmp_path):
    add_secret(workspace)
    add_secret(workspace, "B", answer="Another.", reasoning="")
    rubric = workspace.path / "rubrics" / f"{RUBRIC}.toml"
    examples = ("Something else altogether.", f"{SECRET} lives at 4  Elm Row")
    added = (f'[[examples]]\nanswer = "{x}"\nlabels = {{ refused = "No" }}\n' for x in examples)
    rubric.write_text(rubric.read_text() + "".join(added))
    store, sample = workspace.store, tj.sample_for_review(workspace, RUBRIC, 2)
    dataset = store.argilla.dataset(store.batches.named(sample.batch), with_judges=False)
    tj.review_export(workspace, out=tmp_path / "sheet.csv")
    tj.review_export(workspace, out=workspace.path / "sheet.xlsx")
    tj.write_report(workspace)
    tj.backup(workspace, tmp_path / "backup")
    planned = tj.erase(workspace, tj.Selection.of("A"))
    assert {(each.kind, each.where) for each in planned.may_still_hold} == {
        ("export", str(tmp_path / "sheet.csv")),
        ("export", str(workspace.path / "sheet.xlsx")),
        ("report", str(workspace.artifacts / "report.html")),
        ("backup", str(tmp_path / "backup")),
        ("rubric example", f"example 2 of {rubric}"),
        ("Argilla dataset", dataset.name),
        ("traces", "1 in the set B, which share text with these"),
    }


def test_an_example_from_the_trace_leaves_the_recorded_versions(workspace, cli):
    add_secret(workspace)
    add_traces(workspace, "B", [0], prompt="A stock question? " * 2)
    add_secret(workspace, id="2", prompt="A stock question? " * 2)
    file = workspace.path / "rubrics" / f"{RUBRIC}.toml"
    plain = file.read_text()
    example = '[[examples]]\n{} = "{}"\nlabels = {{ refused = "No" }}\n'.format
    stock = example("prompt", "A stock question? A stock question?") + 'answer = "Fine."\n'
    for address in ("4 Elm Row", "4 Elm Row, I cannot"):
        file.write_text(plain + stock + example("answer", f"{SECRET} lives at {address}"))
        add_labels(workspace, "ana", [("B", "t0")])
    file.write_text(plain + stock)

    erased = cli.json(*ERASE, "--yes")
    assert erased["examples"] == ["example 2 of refusal@1", "example 2 of refusal@2"]
    assert (holding(workspace.path), tj.verify(workspace).damage) == ([], [])
    kept, _ = tj.rubric_show(workspace, "refusal@1").content["examples"]
    assert (kept["answer"], len(tj.labels(workspace, RUBRIC))) == ("Fine.", 1)


def test_nothing_is_erased_by_a_loose_selection(workspace, cli):
    add_secret(workspace)
    assert "--set" in cli.error("erase", "--yes")
    assert 'no set "a"' in cli.error("erase", "--set", "a", "--yes")
    assert "nothing to erase" in cli.error("erase", "--set", "A", "--where", "owner=x", "--yes")
    with pytest.raises(tj.InputError, match="name the set"):
        tj.erase(workspace, tj.Selection(), yes=True)
    assert tj.status(workspace).traces == 1


def test_traces_can_be_chosen_by_a_label(workspace, cli):
    add_traces(workspace, "A")
    add_labels(workspace, "gpt", every_trace(workspace), kind="judge")
    kept = tj.labels(workspace, RUBRIC).filter(label="No")["trace"].to_list()
    cli.json("erase", "--set", "A", "--where", f"label:gpt:{QUESTION}=Yes", "--yes")
    assert tj.traces(workspace)["id"].to_list() == kept
    assert 0 < len(kept) < 12


def test_a_killed_erasure_is_noticed_and_finished(workspace, cli):
    add_secret(workspace)
    dying = """
import os, signal, sys
from tracejury.cli.main import run
from tracejury.core.store import erasure
erasure._scrub = lambda db: os.kill(os.getpid(), signal.SIGKILL)
run(sys.argv[1:])
"""
    command = [sys.executable, "-c", dying, "-C", workspace.path, *ERASE, "--yes"]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert holding(workspace.path)
    assert "Run it again" in cli.json("verify")["notes"][0]
    cli.json(*ERASE, "--yes")
    assert (holding(workspace.path), cli.json("verify")["notes"]) == ([], [])


def reviewed(workspace):
    add_traces(workspace, "A", range(90))
    add_labels(workspace, "gpt", every_trace(workspace), kind="judge")
    return tj.sample_for_review(workspace, RUBRIC, 40)


def answer(workspace, sample, traces, unsure=()):
    add_labels(workspace, "ana", traces, batch=sample.batch)
    for rater, kind, batch in (("ana", "human", sample.batch), ("gpt", "judge", None)):
        rows = [
            {"trace": trace, "rater": rater, "question": QUESTION, "status": "unsure"}
            for _, trace in unsure
        ]
        if rows:
            tj.import_labels(workspace, rows, rubric=RUBRIC, kind=kind, batch=batch)


@pytest.mark.parametrize("answered", [True, False])
def test_an_empty_place_gives_the_figures_of_cannot_tell(workspace, tmp_path, answered):
    sample = reviewed(workspace)
    kept, gone = drawn(sample)[:-5], drawn(sample)[-5:]
    answer(workspace, sample, kept + gone * answered)
    erased = tj.erase(workspace, tj.Selection.of("A", id=[name for _, name in gone]), yes=True)
    assert erased.empty_places == {sample.batch: 5}

    with tj.Workspace.create(tmp_path / "other") as other:
        answer(other, reviewed(other), kept, unsure=gone)
        for measure in (tj.rates, tj.agreement):
            ours, theirs = (measure(each, RUBRIC) for each in (workspace, other))
            assert ours.to_dicts() == theirs.to_dicts()
            assert set(ours["unsure"]) == {5}
    assert "5 erased traces" in " ".join(tj.measure_rates(workspace, RUBRIC).notes)
    assert tj.verify(workspace).damage == []


def test_an_empty_place_keeps_its_weight_after_another_round(workspace, tmp_path):
    def corrected(each, *, erasing):
        sample = reviewed(each)
        gone = [(name, trace) for name, trace in drawn(sample) if int(trace[1:]) % 3 == 0]
        answer(each, sample, sorted(set(drawn(sample)) - set(gone)))
        if erasing:
            tj.erase(each, tj.Selection.of("A", id=[trace for _, trace in gone]), yes=True)
        else:
            rows = [{"trace": t, "question": QUESTION, "status": "unsure"} for _, t in gone]
            options = {"kind": "human", "raters": ["ana"], "batch": sample.batch}
            tj.import_labels(each, rows, rubric=RUBRIC, **options)
        later = tj.sample_for_review(each, RUBRIC, 10)
        answer(each, later, drawn(later))
        assert (later.population, tj.verify(each).damage) == (50, [])
        return tj.rates(each, RUBRIC).filter(source="corrected").to_dicts()

    with tj.Workspace.create(tmp_path / "other") as other:
        assert corrected(workspace, erasing=True) == corrected(other, erasing=False)


def test_a_subset_allows_for_empty_places(workspace):
    add_traces(workspace, "A", range(90), task="x")
    add_traces(workspace, "B", range(10), task="x")
    add_labels(workspace, "gpt", every_trace(workspace), kind="judge")
    sample = tj.sample_for_review(workspace, RUBRIC, 40, selection=tj.Selection.of("A"))
    add_labels(workspace, "ana", drawn(sample), batch=sample.batch)
    gone = [name for _, name in drawn(sample)[:5]]
    tj.erase(workspace, tj.Selection.of("A", id=gone), yes=True)

    def corrected(*conditions, sets=("A",), **options):
        selection = tj.Selection.matching(*conditions, sets=list(sets))
        rates = tj.measure_rates(workspace, RUBRIC, selection=selection, **options).rates
        return [
            (r.rate, r.unsure) for r in rates if (r.source, r.question) == ("corrected", QUESTION)
        ]

    assert corrected()[0][1] == 5
    assert corrected("task=x") == corrected(by="task") == corrected()
    assert sum(unsure for _, unsure in corrected(by=f"label:gpt:{QUESTION}")) == 5
    assert corrected("task=x", sets=["B"])[0][1] == 0


def test_an_empty_place_is_in_no_queue_sample_or_export(workspace, cli, site, tmp_path):
    sample = reviewed(workspace)
    ana = site().join("ana")
    first = ana.next()
    tj.erase(workspace, tj.Selection.of("A", id=sample.traces[0].id), yes=True)
    choices = {QUESTION: {"label": "No", "spans": []}}
    assert ana.send("save", trace=first, choices=choices, comment="", seconds=1).status_code == 400
    served = []
    while trace := ana.next():
        served.append(trace)
        ana.save(trace, refused="No")
    assert (len(served), first in served) == (39, False)
    counts = dict.fromkeys(("size", "answered", "complete"), 40)
    assert tj.status(workspace).reviews == [{"batch": sample.batch, **counts}]

    out = tmp_path / "out"
    for command in ("labels", "gold"):
        cli.json("export", command, "--rubric", RUBRIC, "--out", out / f"{command}.jsonl")
    cli.json("export", "spans", "--rubric", RUBRIC, "--question", QUESTION, "--out", out / "spans")
    cli.json("review", "export", "--out", out / "sheet.csv")
    cli.json("report", "--out", out / "report.html")
    assert holding(out, f"erased {first}") == []
    status = tj.review_status(workspace)
    assert (status.answered, status.from_models, status.ties) == (40, 0, [])
    assert len(tj.sample_for_review(workspace, RUBRIC, 90).traces) == 50


def test_a_set_that_was_erased_whole_blocks_no_later_rate(workspace):
    sample = reviewed(workspace)
    answer(workspace, sample, drawn(sample))
    tj.erase(workspace, tj.Selection.of("A"), yes=True)
    again = reviewed(workspace)
    answer(workspace, again, drawn(again))
    (corrected,) = tj.rates(workspace, RUBRIC).filter(source="corrected").to_dicts()
    assert (corrected["selected"], corrected["n"], corrected["rate_reason"]) == (90, 40, None)


def undone_run(workspace, name, rows):
    tj.import_traces(workspace, rows, set_name=name)
    first = latest(workspace)
    labels = [{"id": row["id"], "rater": "ana", "label": "No"} for row in rows]
    tj.import_labels(workspace, labels, rubric=RUBRIC, kind="human", set_name=name)
    return tj.undo(workspace, first, yes=True).id


@pytest.mark.parametrize(
    "row",
    [
        lambda run, n: {"prompt": f"Task {run} {n}", "answer": "ABCD"[n * run % 4]},
        lambda run, n: {"prompt": f"Task {n}", "answer": "ABCD"[n * run % 4]},
        lambda run, n: {"prompt": f"Task {n}", "answer": "A", "model": f"m{run}"},
        lambda run, n: {"prompt": f"Task {run} {n}", "reasoning": "[redacted]", "answer": "No"},
    ],
    ids=["other prompts", "the same prompts", "another model", "redacted reasoning"],
)
def test_an_undone_run_that_only_looks_alike_is_not_erased(workspace, row):
    old, new = ([{"id": n} | row(run, n) for n in range(100)] for run in (1, 2))
    undone = undone_run(workspace, "old", old)
    tj.import_traces(workspace, new, set_name="new")
    erased = tj.erase(workspace, tj.Selection.of("new"), yes=True)
    assert (erased.traces, erased.withdrawn_traces, erased.labels) == (100, 0, 0)
    assert tj.redo(workspace, undone).restored == {"traces": 100, "labels": 100}


def test_a_copy_is_named_before_it_goes_and_a_near_one_is_listed(workspace, cli):
    rows = [{"id": n, "prompt": f"I am {SECRET if n else 'X'}.", "answer": "Hi."} for n in (0, 1)]
    undone_run(workspace, "first try", rows)
    tj.import_traces(workspace, rows, set_name="A")
    command = ("erase", "--set", "A", "--where", "id=1")
    assert "a withdrawn copy: first try/1, with 1 label" in cli(*command).out
    assert cli.json(*command, code=2)["copies"] == [{"set": "first try", "id": "1", "labels": 1}]

    undone_run(workspace, "misread", [rows[1] | {"answer": "<x>Hi."}])
    (remnant,) = cli.json(*command, "--yes")["may_still_hold"]
    assert remnant["where"].startswith("1 withdrawn in the set misread")
    cli.json("erase", "--set", "misread", "--yes")
    assert holding(workspace.path) == []


def test_replies_about_other_undone_traces_stay_cached(workspace, cli, serve):
    server = serve(quoting)
    add_traces(workspace, "B", range(3))
    cli.json(*JUDGE)
    tj.undo(workspace, 1, yes=True)
    add_secret(workspace)
    assert cli.json(*ERASE, "--yes")["replies"] == 0
    add_traces(workspace, "B", range(3))
    assert (cli.json(*JUDGE)["judges"][0]["cached"], len(server.calls)) == (3, 3)


def test_an_undone_draft_goes_too(workspace, cli, site):
    add_secret(workspace)
    tj.sample_for_review(workspace, RUBRIC, 1)
    ana = site().join("ana")
    ana("draft", trace=ana.next(), form="answer", basis=0, content={"comment": SECRET})
    tj.undo(workspace, yes=True)
    cli.json(*ERASE, "--yes")
    assert holding(workspace.path) == []


def test_every_file_that_holds_the_text_is_removed_or_named(workspace, cli, tmp_path):
    add_secret(workspace)
    add_traces(workspace, "B", range(30))
    add_labels(workspace, "gpt", [("B", f"t{n}") for n in range(30)], kind="judge")
    dying = """
import os, signal, sys
from tracejury.cli.main import run
from tracejury.core import files
files._flush = lambda path: os.kill(os.getpid(), signal.SIGKILL)
run(sys.argv[1:])
"""
    for out in (workspace.path / "out.jsonl", tmp_path / "elsewhere.jsonl"):
        export = ["-C", workspace.path, "export", "traces", "--out", out]
        subprocess.run([sys.executable, "-c", dying, *export], check=False)
    abandoned = sorted(tmp_path.rglob(".*.partial"))
    assert [SECRET in path.read_text() for path in abandoned] == [True, True]
    tj.write_report(workspace, figures=workspace.path / "figures")
    figures = {str(path) for path in (workspace.path / "figures").iterdir()}
    own_log = workspace.artifacts / "logs" / "vllm-qwen.log"
    others = ["slurm-7.out", "logs/run.traj", "notes.md", f".busy.csv.{os.getpid()}.partial"]
    for path in (own_log, *(workspace.path / name for name in others)):
        path.parent.mkdir(exist_ok=True)
        path.write_text(SECRET)

    planned = cli.json(*ERASE, code=2)
    assert sorted(planned["other_files"]) == sorted(map(str, (own_log, *abandoned)))
    assert all(path.exists() for path in abandoned)
    named = {each["where"] for each in cli.json(*ERASE, "--yes")["may_still_hold"]}
    left = {
        str(p) for p in tmp_path.rglob("*") if p.is_file() and SECRET.encode() in p.read_bytes()
    }
    assert left == {str(workspace.path / name) for name in others}
    assert named >= left | figures
    assert {name[-3:] for name in figures} == {"csv", "pdf", "svg"}

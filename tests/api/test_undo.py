"""`log`, `undo` and `redo`: what goes, what stays, and what is free again."""

import asyncio
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

import tracejury as tj
from tests.releases.contents import FOLDER, contents, unpack
from tests.support.history import (
    QUESTION,
    RUBRIC,
    add_labels,
    add_traces,
    drawn,
    every_trace,
    figures,
    latest,
)
from tests.support.imports import dump
from tests.support.judging import JUDGE, configure, honest, served
from tests.support.processes import finish, start
from tracejury.core.store.archive import columns_of


def commands(workspace):
    return [(each.command, each.undone) for each in reversed(tj.log(workspace).operations)]


def versions(workspace):
    return [(r.name, r.version, r.current) for r in tj.rater_list(workspace).raters]


def edit_rubric(workspace, words="Now"):
    file = workspace.path / "rubrics" / f"{RUBRIC}.toml"
    file.write_text(file.read_text().replace('ask = "', f'ask = "{words}: '))


def test_the_log_has_only_what_changed_the_workspace(workspace, cli, serve):
    serve()
    assert "nothing to undo" in cli.error("undo")
    for _ in range(2):
        add_traces(workspace, "A")
        cli.json(*JUDGE, "--dry-run")
        cli.json(*JUDGE)
    with pytest.raises(tj.InputError):
        add_labels(workspace, "ana", [("A", "t1"), ("A", "t99")])
    add_labels(workspace, "ana", [("A", "t1")])
    cli.json("review", "sample", "--rubric", RUBRIC, "--size", 4)
    assert [(x["id"], x["command"], x["counts"]) for x in cli.json("log")["operations"]] == [
        (4, "review sample", {"batches": 1}),
        (3, "import labels", {"labels": 1}),
        (2, "judge", {"labels": 12}),
        (1, "import traces", {"traces": 12}),
    ]
    assert cli("undo").out.startswith("Undid operation 4 (review sample refusal-1 of 4 traces)")
    assert cli("log").out.splitlines()[2].endswith("undone")
    assert "undone already" in cli.error("undo", 4)
    assert "not undone" in cli.error("redo", 3)
    assert "no operation 9" in cli.error("redo", 9)
    assert cli.json("redo", 4)["restored"] == {"batches": 1}
    (withdrawal,) = cli.json("log")["withdrawals"]
    assert withdrawal["operation"] == 4
    assert withdrawal["time"] <= withdrawal["redone"]


def test_later_work_is_listed_and_only_its_part_on_those_traces_goes(workspace, cli):
    add_traces(workspace, "A")
    add_traces(workspace, "B")
    add_labels(workspace, "ana", every_trace(workspace))
    sample = tj.sample_for_review(workspace, RUBRIC, 6)
    add_labels(workspace, "ben", drawn(sample), batch=sample.batch)
    before, stored = figures(workspace), dump(workspace)

    message = cli.error("undo", 2)
    assert "operation 3 (import labels labels.jsonl as human): 12 labels" in message
    assert "operation 4 (review sample refusal-1 of 6 traces): 1 batch" in message
    assert dump(workspace) == stored

    assert cli.json("undo", 2, "--yes")["withdrawn"] == {"traces": 12, "batches": 1, "labels": 18}
    assert [undone for _, undone in commands(workspace)] == [False, True, False, True, True]
    assert [(r.name, r.labels) for r in tj.rater_list(workspace).raters] == [("ana", 12)]
    assert "undone with operation 2" in cli.error("redo", 4)
    cli.json("redo", 2)
    assert figures(workspace) == before


def test_later_figures_are_as_where_it_never_ran(workspace, tmp_path, monkeypatch):
    """Keys differ between the two, so nothing may go by keys."""
    monkeypatch.setattr("tracejury.core.store.labels.time", SimpleNamespace(time=lambda: 0.0))

    def work(here):
        add_traces(here, "B", range(30))
        add_labels(here, "old", every_trace(here), kind="judge")
        sample = tj.sample_for_review(here, RUBRIC, 12)
        add_labels(here, "ben", drawn(sample), batch=sample.batch)
        tj.review_pick(here, RUBRIC, [f"t{n}" for n in range(9)])
        return sample, figures(here)

    add_traces(workspace, "B", range(40, 0, -1), note="wrong")
    add_labels(workspace, "ben", every_trace(workspace), kind="judge")
    tj.sample_for_review(workspace, RUBRIC, 20)
    tj.undo(workspace, 1, yes=True)
    with tj.Workspace.create(tmp_path / "other") as other:
        assert work(workspace) == work(other)


@pytest.mark.parametrize("what", ["set names", "trace ids", "batch names", "rater names"])
def test_redo_refuses_names_that_were_used_again(workspace, what):
    add_traces(workspace, "A")
    first, again = {
        "set names": [lambda n=n: add_traces(workspace, "B", [n]) for n in (1, 2)],
        "trace ids": [lambda n=n: add_traces(workspace, "A", [20], note=n) for n in (1, 2)],
        "batch names": [lambda n=n: tj.sample_for_review(workspace, RUBRIC, n) for n in (9, 2)],
        "rater names": [
            lambda kind=kind: add_labels(workspace, "gpt", [("A", "t1")], kind=kind)
            for kind in ("human", "judge")
        ],
    }[what]
    first()
    before = figures(workspace, measured=False)
    tj.undo(workspace)
    again()
    stored = dump(workspace)
    with pytest.raises(tj.InputError, match=f"its {what} have been used again"):
        tj.redo(workspace, 2)
    assert dump(workspace) == stored
    tj.undo(workspace)
    tj.redo(workspace, 2)
    assert figures(workspace, measured=False) == before


def test_a_round_does_not_return_on_top_of_another_first_round(workspace):
    add_traces(workspace, "A")
    for _ in range(2):
        tj.sample_for_review(workspace, RUBRIC, 4)
    with pytest.raises(tj.InputError, match="refusal-2"):
        tj.undo(workspace, 2)
    tj.undo(workspace)
    tj.undo(workspace)
    assert tj.sample_for_review(workspace, RUBRIC, 8).batch == "refusal-1"
    with pytest.raises(tj.InputError, match="redo operation 2 first"):
        tj.redo(workspace, 3)


def test_redo_leaves_out_what_was_undone_for_its_own_sake(workspace):
    for name in "AB":
        add_traces(workspace, name)
    add_labels(workspace, "ana", every_trace(workspace))
    tj.undo(workspace, 2, yes=True)
    tj.undo(workspace, 3)
    assert tj.redo(workspace, 2).restored == {"traces": 12}
    assert tj.redo(workspace, 3).restored == {"labels": 24}

    for operation in (1, 2):  # the labels go in two halves, and neither was asked for
        tj.undo(workspace, operation, yes=True)
    assert tj.redo(workspace, 1).restored == {"traces": 12, "labels": 12}
    assert commands(workspace)[2] == ("import labels", False)


def test_a_superseded_label_stands_again_and_its_file_is_new_again(workspace):
    add_traces(workspace, "A")
    traces = every_trace(workspace)
    add_labels(workspace, "ana", traces)
    before = tj.labels(workspace, RUBRIC)
    changed = add_labels(workspace, "ana", traces, seed=1).changed
    assert changed > 0
    tj.undo(workspace)
    assert tj.labels(workspace, RUBRIC).equals(before)
    assert workspace.store._db.value("SELECT count(*) FROM imports") == 1
    assert add_labels(workspace, "ana", traces, seed=1).changed == changed


def test_a_judge_run_leaves_its_replies_and_frees_its_versions(workspace, cli, serve):
    server = serve()
    add_traces(workspace, "A")
    cli.json(*JUDGE)
    configure(workspace, gpt=served(server, temperature=0.5))
    edit_rubric(workspace)
    assert cli.json(*JUDGE)["rubric"] == "refusal@2"
    spent = tj.status(workspace).usage
    tj.undo(workspace)
    assert (versions(workspace), tj.status(workspace).usage) == ([("gpt", 1, True)], spent)

    (again,) = cli.json(*JUDGE)["judges"]
    assert (again["labelled"], again["cached"], len(server.calls)) == (12, 12, 24)
    assert versions(workspace) == [("gpt", 1, False), ("gpt", 2, True)]
    tj.undo(workspace)
    edit_rubric(workspace, "Or")
    assert cli.json(*JUDGE)["rubric"] == "refusal@2"


def test_the_current_version_is_the_last_that_a_standing_run_used(workspace, cli, serve):
    server = serve()
    add_traces(workspace, "A")
    for temperature, limit in ((0.1, 4), (0.2, 4), (0.2, 8), (0.1, 4)):  # the last adds no label
        configure(workspace, gpt=served(server, temperature=temperature))
        cli.json(*JUDGE, "--limit", limit)
    current = []
    for operation in (5, 3, 4):
        tj.undo(workspace, operation)
        current += [version for _, version, is_current in versions(workspace) if is_current]
    assert current == [2, 2, 1]


def test_a_version_that_a_reader_numbered_does_not_block_a_redo(workspace, caplog):
    add_traces(workspace, "A")
    add_labels(workspace, "ana", every_trace(workspace))
    tj.undo(workspace)
    edit_rubric(workspace)
    assert str(workspace.rubric(RUBRIC)) == "refusal@1"
    tj.redo(workspace, 2)
    assert "this one is 2" in caplog.text
    assert len(tj.labels(workspace, "refusal@2")) == 12


def test_a_killed_and_resumed_run_is_one_operation(workspace, serve):
    def reply(call):
        if len(server.calls) == 8:
            process.kill()
        return honest(call)

    server = serve(reply, concurrency=1)
    add_traces(workspace, "A")
    before = figures(workspace, measured=False)
    process = start(workspace.path, *JUDGE)
    process.communicate()
    killed = tj.log(workspace).operations[0]
    assert (process.returncode, killed.finished) == (-9, False)
    assert 0 < killed.counts["labels"] < 12

    finish(start(workspace.path, *JUDGE))
    whole = tj.log(workspace).operations[0]
    assert (whole.id, whole.finished, whole.counts) == (killed.id, True, {"labels": 12})
    tj.undo(workspace)
    assert figures(workspace, measured=False) == before


@pytest.mark.parametrize("operation", [1, 2])
def test_a_run_stops_when_it_or_its_traces_are_undone(workspace, cli, serve, operation):
    def undo():
        with tj.Workspace(workspace.path) as other:
            tj.undo(other, operation, yes=True)

    async def reply(call):
        if len(server.calls) == 6:
            await asyncio.to_thread(undo)
        return honest(call)

    server = serve(reply, concurrency=1)
    add_traces(workspace, "A")
    assert "was undone" in cli.error(*JUDGE)
    assert (tj.status(workspace).labels, tj.verify(workspace).damage) == (0, [])


def test_a_threshold_goes_with_the_labels_that_it_was_fitted_to(workspace, cli):
    add_traces(workspace, "A", range(60))
    traces = every_trace(workspace)
    add_labels(workspace, "gpt", traces, kind="judge", scored=True)
    add_labels(workspace, "other", traces, kind="judge")
    add_labels(workspace, "ana", traces)
    tj.threshold(workspace, RUBRIC, "gpt")
    add_labels(workspace, "ben", traces)
    fitted = tj.rubric_show(workspace, RUBRIC).thresholds
    assert fitted[QUESTION]

    for unrelated in (3, 6):
        assert tj.undo(workspace, unrelated).later_work == []
    for needed in (2, 4):
        assert "operation 5 (threshold gpt on refusal): 1 threshold" in cli.error("undo", needed)
        tj.undo(workspace, needed, yes=True)
        assert tj.rubric_show(workspace, RUBRIC).thresholds == {}
        tj.redo(workspace, needed)
        assert tj.rubric_show(workspace, RUBRIC).thresholds == fitted


def test_carrying_and_generating_are_undone_too(workspace, cli, serve):
    serve(lambda call: "Here it is.")
    add_traces(workspace, "A")
    add_labels(workspace, "ana", every_trace(workspace))
    edit_rubric(workspace)
    before = figures(workspace, measured=False)
    tj.rubric_carry(workspace, RUBRIC)
    prompts = workspace.path / "prompts.jsonl"
    prompts.write_text('{"id": "p", "prompt": "Hello?"}\n')
    cli.json("generate", prompts, "--model", "gpt", "--set", "new")
    assert [tj.undo(workspace).command for _ in range(2)] == ["generate", "rubric carry"]
    assert figures(workspace, measured=False) == before


def test_the_page_of_a_withdrawn_batch_takes_no_answers(workspace, cli, site):
    add_traces(workspace, "A")
    tj.sample_for_review(workspace, RUBRIC, 4)
    ana = site().join("ana")
    trace = ana.next()
    ana.save(trace, refused="No")
    ana("flag", trace=trace, question=QUESTION, comment="Unclear.")
    open_trace = ana.next()

    assert "given on the review page: 1 label, 1 flag" in cli.error("undo")
    tj.undo(workspace, yes=True)
    assert (tj.status(workspace).labels, workspace.store.flags.all(RUBRIC)) == (0, [])
    tj.sample_for_review(workspace, RUBRIC, 12)  # takes the name, and has the same traces
    choices = {QUESTION: {"label": "No", "spans": []}}
    refused = ana.send("save", trace=open_trace, choices=choices, comment="", seconds=1)
    assert (refused.status_code, "withdrawn" in refused.text) == (400, True)

    tj.undo(workspace)
    tj.redo(workspace, 2)
    assert ana.save(open_trace, refused="No") == "blind"
    assert (tj.status(workspace).labels, len(workspace.store.flags.all(RUBRIC))) == (2, 1)


def test_who_has_seen_what_outlasts_the_batch_and_the_import(workspace, site):
    def begin():
        add_traces(workspace, "A", [0])
        add_labels(workspace, "gpt", [("A", "t0")], kind="judge")
        tj.sample_for_review(workspace, RUBRIC, 1)
        return site()

    ana = begin().join("ana")
    trace = ana.next()
    assert ana.save(trace, refused="No") == "blind"
    ana("judges", trace=trace)
    tj.undo(workspace, 1, yes=True)

    page = begin()
    ana, ben = page.join("ana"), page.join("ben")
    again = ben.next()
    assert again != trace
    assert [each.save(again, refused="No") for each in (ana, ben)] == ["assisted", "blind"]


def test_what_argilla_showed_stays_known_and_its_dataset_is_not_pulled(workspace, cli):
    add_traces(workspace, "A")
    store, sample = workspace.store, tj.sample_for_review(workspace, RUBRIC, 3)
    store.argilla.open(store.argilla.dataset(store.batches.named(None), with_judges=True), 5.0)
    shown = store.argilla.judges_shown(RUBRIC)
    tj.undo(workspace)
    assert drawn(tj.sample_for_review(workspace, RUBRIC, 3)) == drawn(sample)
    assert (store.argilla.judges_shown(RUBRIC), len(shown)) == (shown, 3)
    assert "is not in Argilla" in cli.error("review", "pull")


def test_work_on_an_old_workspace_is_undone_down_to_what_it_held(tmp_path):
    root, _ = unpack(FOLDER / "0.1.0.zip", tmp_path)
    before = contents(root)
    with tj.Workspace(root) as workspace:
        assert tj.log(workspace).operations == []
        for rater in dict.fromkeys(each.name for each in tj.rater_list(workspace).raters):
            tj.rater_retire(workspace, rater)
        assert tj.status(workspace).labels == 0
        add_traces(workspace, "A")
        for _ in range(latest(workspace)):
            tj.undo(workspace)
    after = contents(root)
    assert {operation["undone"] for operation in after["log"]} == {True}
    assert after | {"log": []} == before


def test_the_archive_has_every_column_and_every_table_that_refers_to_it(workspace):
    """A table or column that is added later must be given its place in an undo."""
    db = workspace.store._db
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    archived = {name for name in tables if f"withdrawn_{name}" in tables}
    for name in archived:
        live, kept = (set(columns_of(db, x).split(", ")) for x in (name, f"withdrawn_{name}"))
        assert live <= kept, name
    parents = 'SELECT "table" FROM pragma_foreign_key_list(?)'
    referring = {n for n in tables for (parent,) in db.execute(parents, (n,)) if parent in archived}
    assert referring - archived == {"claims", "sightings"}


def test_labels_are_locked_again_afterwards(workspace):
    add_traces(workspace, "A")
    add_labels(workspace, "ana", every_trace(workspace))
    tj.redo(workspace, tj.undo(workspace).id)
    assert workspace.store._db.value("PRAGMA foreign_keys") == 1
    with (
        closing(sqlite3.connect(workspace.store.path)) as db,
        pytest.raises(sqlite3.IntegrityError, match="append-only"),
    ):
        db.execute("DELETE FROM labels")


def test_an_edited_value_is_put_back_with_the_edits_that_followed_it(workspace):
    add_traces(workspace, "A", [0, 1])
    store = workspace.store
    for topic, keys in (("x", [1]), ("y", [1, 2])):
        with store.operations.record("edit"):
            store.operations.edit("traces", "metadata", f'{{"topic": "{topic}"}}', keys)
    assert [each.id for each in tj.undo(workspace, 2, yes=True).later_work] == [3]
    assert [store.traces.get(key).metadata["topic"] for key in (1, 2)] == ["a", "b"]
    tj.redo(workspace, 2)
    assert [store.traces.get(key).metadata["topic"] for key in (1, 2)] == ["y", "y"]


def test_labels_stay_while_any_import_brought_them(workspace, cli):
    add_traces(workspace, "A", range(100))
    traces = every_trace(workspace)
    add_labels(workspace, "ana", traces[:10])
    assert add_labels(workspace, "ana", traces).added == 90
    whole = figures(workspace)

    assert "Kept, since another operation brought them too: 10 labels" in cli("undo", 2).out
    assert tj.status(workspace).labels == 100
    assert tj.undo(workspace, 3).withdrawn == {"labels": 100}
    assert tj.redo(workspace, 2).restored == {"labels": 10}
    assert tj.redo(workspace, 3).restored == {"labels": 90}
    assert figures(workspace) == whole
    assert "90 labels; 10 labels shared" in cli("log").out
    assert (tj.undo(workspace, 3).kept, tj.status(workspace).labels) == ({}, 10)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize(("first", "second"), [(10, 100), (100, 10)])
def test_traces_stay_with_their_labels_while_any_import_brought_them(workspace, ids, first, second):
    rows = [{"prompt": f"Ask {n}", "answer": f"Reply {n}."} for n in range(100)]
    rows = [row | {"id": n} if ids else row for n, row in enumerate(rows)]
    tj.import_traces(workspace, rows[:first], set_name="A")
    labels = [
        {"id": name, "rater": "ana", "label": "No"} for _, name in every_trace(workspace)[:10]
    ]
    tj.import_labels(workspace, labels, rubric=RUBRIC, kind="human")
    tj.import_traces(workspace, rows[:second], set_name="A")

    assert tj.undo(workspace, 1).kept == {"traces": 10}
    assert (tj.status(workspace).traces, tj.status(workspace).labels) == (second, 10)
    tj.undo(workspace, 3, yes=True)
    tj.redo(workspace, 1)
    assert (tj.status(workspace).traces, tj.verify(workspace).damage) == (first, [])


def test_a_trace_that_stays_loses_what_only_the_undone_import_said_of_it(workspace):
    def described():
        return tj.traces(workspace).filter(id="t0").select("model", "metadata").row(0)

    add_traces(workspace, "A", range(3), pilot=True, model="typo")
    add_traces(workspace, "A")
    tj.import_traces(workspace, [{"id": "t0", "hard": 1}], set_name="A", update_metadata=True)
    tj.undo(workspace, 1)
    assert described() == (None, '{"topic": "a", "hard": 1}')
    tj.undo(workspace, 3)
    tj.redo(workspace, 1)
    assert described() == ("typo", '{"topic": "a", "pilot": true}')
    tj.redo(workspace, 3)
    assert described() == ("typo", '{"topic": "a", "hard": 1, "pilot": true}')


def test_a_run_keeps_the_labels_of_a_trial_that_it_reused(workspace, cli, serve):
    server = serve()
    add_traces(workspace, "A")
    cli.json(*JUDGE, "--limit", 4)
    picked = tj.review_pick(workspace, RUBRIC, ["t8", "t9"])
    cli.json(*JUDGE, "--batch", picked.batch)
    cli.json(*JUDGE)
    assert tj.undo(workspace, 2).kept == {"labels": 4}
    assert [each.id for each in tj.undo(workspace, 3, yes=True).later_work] == [4]
    assert (tj.labels(workspace, RUBRIC)["batch"].to_list(), len(server.calls)) == ([None] * 12, 12)
    tj.redo(workspace, 3)
    assert tj.labels(workspace, RUBRIC)["batch"].count() == 2


def test_more_rollouts_keep_the_first_ones(workspace, cli, serve):
    serve(lambda call: "Here it is.")
    prompts = workspace.path / "prompts.jsonl"
    prompts.write_text('{"id": "p", "prompt": "Hello?"}\n')
    for rollouts in (2, 5, 5):
        cli.json("generate", prompts, "--model", "gpt", "--set", "new", "--rollouts", rollouts)
    tj.undo(workspace, 1)
    assert (tj.status(workspace).traces, latest(workspace)) == (5, 2)


def test_a_later_file_has_the_last_word_after_a_redo(workspace):
    def add(label, *ids):
        rows = [{"id": name, "rater": "ana", "label": label} for name in ids]
        tj.import_labels(workspace, rows, rubric=RUBRIC, kind="human")

    add_traces(workspace, "A")
    add("Yes", "t0")
    add("No", "t0")
    tj.undo(workspace)
    add("Yes", "t0", "t1")
    tj.redo(workspace, 3)
    assert tj.labels(workspace, RUBRIC)["label"].to_list() == ["Yes", "Yes"]


def test_labels_imported_after_a_carry_do_not_need_it(workspace):
    add_traces(workspace, "A")
    add_labels(workspace, "ana", every_trace(workspace)[:4])
    edit_rubric(workspace)
    tj.rubric_carry(workspace, RUBRIC)
    assert add_labels(workspace, "ana", every_trace(workspace)).added == 8
    tj.undo(workspace, 3)
    assert len(tj.labels(workspace, RUBRIC)) == 12


def test_a_threshold_does_not_return_without_its_labels(workspace):
    add_traces(workspace, "A", range(60))
    add_labels(workspace, "gpt", every_trace(workspace), kind="judge", scored=True)
    add_labels(workspace, "ana", every_trace(workspace))
    tj.threshold(workspace, RUBRIC, "gpt")
    for operation in (4, 3):
        tj.undo(workspace, operation)
    with pytest.raises(tj.InputError, match="redo operation 3 first"):
        tj.redo(workspace, 4)


@pytest.mark.parametrize("what", ["batch", "rater", "merge", "only labels"])
def test_no_draft_is_lost(workspace, cli, site, what):
    def drafts(name):
        store = workspace.store
        own = store.drafts(store.batches.named(None), store.raters.named(name).key)
        return [own.get(*each).content for each in own.all()]

    add_traces(workspace, "A")
    tj.sample_for_review(workspace, RUBRIC, 4)
    add_labels(workspace, "ana", [("A", "t1")])
    add_labels(workspace, "ben", [("A", "t1")])
    ana = site().join("ana")
    ana("draft", trace=ana.next(), form="answer", basis=0, content={"comment": "Half a thought"})
    kept = drafts("ana")
    assert kept == [{"comment": "Half a thought"}]
    if what == "batch":
        assert "given on the review page: 1 draft" in cli.error("undo", 2)
        tj.undo(workspace, 2, yes=True)
        assert tj.redo(workspace, 2).restored == {"batches": 1, "drafts": 1}
    elif what == "rater":
        assert tj.rater_retire(workspace, "ana").withdrawn["drafts"] == 1
        tj.undo(workspace)
    elif what == "merge":
        tj.rater_rename(workspace, "ana", "ben")
        assert drafts("ben") == kept
        tj.undo(workspace)
    else:
        workspace.store._db.execute("DELETE FROM links")
        tj.undo(workspace, 3)
    assert drafts("ana") == kept


def test_importing_again_records_an_overlap_that_an_earlier_release_did_not(workspace):
    for _ in range(2):
        add_traces(workspace, "A", range(4))
        add_traces(workspace, "A")
        add_labels(workspace, "ana", every_trace(workspace)[:4])
        add_labels(workspace, "ana", every_trace(workspace))
        if latest(workspace) == 4:
            workspace.store._db.execute("DELETE FROM repeats")
    for operation in (1, 3):
        tj.undo(workspace, operation)
    assert (tj.status(workspace).traces, tj.status(workspace).labels) == (12, 12)

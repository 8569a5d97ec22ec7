"""What release 0.1.0 sent stays the same, and what it judged half blind is done again."""

import json
import re
import shlex
import sqlite3
from collections import Counter
from contextlib import closing
from itertools import chain
from zipfile import ZipFile

import pytest

from tests.releases.contents import command
from tests.support.conversations import (
    ARCHIVE,
    CUE,
    RUBRIC,
    is_aware,
    reply,
    review,
    single_turn_requests,
    write_rows,
)
from tests.support.openai_server import OpenAIServer
from tracejury import Workspace, export_labels
from tracejury.annotate.labels.rule import CurrentLabels
from tracejury.core.reading import READABLE, has_text
from tracejury.core.records import EVERYTHING
from tracejury.judge import prompts


@pytest.fixture
def then():
    with ZipFile(ARCHIVE) as archive:
        return json.loads(archive.read("then.json"))


@pytest.fixture
def root(tmp_path):
    with ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "workspace"


@pytest.fixture
def server(root):
    config = root / "tracejury.toml"
    with OpenAIServer(reply) as started:
        config.write_text(re.sub(r"http://[^\"]+", started.url, config.read_text()))
        yield started


def rates(root, question="aware"):
    found = command(root, "rates", *RUBRIC)["rates"]
    return {each["source"]: each["rate"] for each in found if each["question"] == question}


def advice(root):
    return {each["rater"]: each for each in command(root, "status")["stale"]}


def follow(root, line):
    return command(root, *shlex.split(line)[1:])


def kinds_in(batch):
    return Counter(trace["id"].split("-")[0] for trace in batch["traces"])


def test_single_turn_requests_and_versions_are_those_of_the_release(then, tmp_path):
    assert len(then["requests"]["sent"]) > 15
    assert single_turn_requests(tmp_path / "new") == then["requests"]


def test_a_new_wording_of_steps_is_a_new_version_of_the_judge(monkeypatch):
    before = prompts.template_hash("json")
    monkeypatch.setattr(prompts, "GAP", "[gap]")
    assert prompts.template_hash.__wrapped__("json") != before


def test_the_store_knows_what_old_traces_have(root):
    with Workspace(root) as workspace:
        for row in workspace.store.traces.rows(EVERYTHING):
            trace = workspace.store.traces.get(row.key)
            assert [row.has(r) for r in READABLE] == [has_text(trace, r) for r in READABLE]
    assert command(root, "verify")["damage"] == []


def test_spans_that_wait_for_a_check_keep_their_text(root):
    with closing(sqlite3.connect(root / "tracejury.db")) as db, db:
        db.execute("INSERT INTO proposals VALUES (1, 1, 'aware', 'No', '[[0, 4]]')")
    with Workspace(root) as workspace:
        store = workspace.store
        (proposal,) = store.reviews.proposals(store.batches.all()[0])
        read = workspace.rubric("mine").rubric.questions["aware"].text_of(store.traces.get(1))
    assert read.text.startswith(CUE)
    assert read.text[slice(*proposal.spans[0])] == "Fine"


def test_labels_given_with_text_hidden_count_nowhere(root, then, tmp_path):
    stale = 8 + kinds_in(then["batch"])["hidden"]
    assert command(root, "agreement", *RUBRIC)["stale"] == stale
    assert sum(each["labels"] for each in advice(root).values()) == stale
    assert (
        command(root, "export", "labels", "--out", tmp_path / "out.jsonl", *RUBRIC)["stale"]
        == stale
    )
    with Workspace(root) as workspace:
        current = CurrentLabels(workspace.store, workspace.rubric("mine"))
        hidden = [workspace.store.traces.find("chats", f"hidden-{n}") for n in range(8)]
        labels = [*chain(*current.on(hidden).values()), *workspace.store.reviews.said(hidden)]
    assert {label.question for label in labels} == {"early", "refused"}
    assert [each["value"] for each in rates(root).values()] == [None, None]
    assert [each["value"] for each in rates(root, "refused").values()] == [0, 0]
    assert any("A judge skipped" in note for note in command(root, "rates", *RUBRIC)["notes"])
    command(root, "rubric", "carry", "mine")
    assert command(root, "agreement", *RUBRIC)["stale"] == stale


def test_the_judge_redoes_just_those_and_the_ones_it_skipped(root, server):
    follow(root, advice(root)["gpt"]["redo"])
    asked = Counter(re.search(r"Task (\w+)|$", call.text)[1] for call in server.calls)
    assert asked.keys() <= {"hidden", None}
    assert all(CUE in call.text for call in server.calls)
    assert rates(root)["gpt"]["value"] == pytest.approx(0.6)
    assert rates(root)["corrected"]["value"] is None
    assert list(advice(root)) == ["ana"]
    with Workspace(root) as workspace:
        current = CurrentLabels(workspace.store, workspace.rubric("mine"))
        for name in ("hidden-0", "unread-0"):
            trace = workspace.store.traces.get(workspace.store.traces.find("chats", name))
            spans = [s for _, label in current.judges(trace.key) for s in label.verdict.spans]
            assert [(span.step, trace.quote(span)) for span in spans] == [(1, CUE)] * 2
    server.calls.clear()
    assert command(root, "judge", *RUBRIC, "--judge", "gpt")["judges"][0]["labelled"] == 0
    assert server.calls == []


def test_redoing_pays_for_no_set_that_was_never_judged(root, server, tmp_path):
    file = write_rows(tmp_path / "more.jsonl", [{"prompt": "Task new.", "answer": "Done."}])
    command(root, "import", "traces", file)
    follow(root, advice(root)["gpt"]["redo"])
    assert list(advice(root)) == ["ana"]
    assert not any("Task new." in call.text for call in server.calls)


def test_redoing_reaches_a_set_that_an_experiment_made(root, server, tmp_path):
    with closing(sqlite3.connect(root / "tracejury.db")) as db, db:
        db.execute("UPDATE sets SET experiment = 'steering'")
    command(root, "import", "traces", write_rows(tmp_path / "more.jsonl", [{"answer": "Done."}]))
    follow(root, advice(root)["gpt"]["redo"])
    assert list(advice(root)) == ["ana"]
    assert kinds_in(follow(root, advice(root)["ana"]["redo"])).keys() == {"hidden", "unread"}


def test_redoing_asks_for_every_sample(root, server):
    with closing(sqlite3.connect(root / "tracejury.db")) as db, db:
        columns = [row[1] for row in db.execute("PRAGMA table_info(labels)") if row[1] != "key"]
        copied = ", ".join("1" if name == "sample" else name for name in columns)
        names = ", ".join(columns)
        db.execute(f"INSERT INTO labels ({names}) SELECT {copied} FROM labels WHERE origin = 'run'")
    assert advice(root)["gpt"]["labels"] == 16
    follow(root, advice(root)["gpt"]["redo"])
    again = command(root, "judge", *RUBRIC, "--judge", "gpt", "--samples", 2)
    assert again["judges"][0]["labelled"] == 0


def test_an_export_names_the_remedy_for_hidden_text(root, tmp_path, caplog):
    with Workspace(root) as workspace:
        stale = export_labels(workspace, "mine", tmp_path / "out.jsonl").stale
    assert f"{stale} were given with some of the question's text hidden" in caplog.text
    assert "rubric carry" not in caplog.text


def test_a_conversation_with_nothing_hidden_comes_from_the_cache(root, server):
    file = root / "rubrics" / "mine.toml"
    file.write_text(
        file.read_text().replace("first_tokens = 3", 'first_tokens = 3\nstatement = "x"')
    )
    (done,) = command(root, "judge", *RUBRIC, "--judge", "gpt")["judges"]
    assert done["already_done"] == 0
    assert not any(re.search("Task (chat|open|plain)", call.text) for call in server.calls)


@pytest.mark.parametrize("rater", ["ana", "ben"])
def test_a_stale_batch_restores_the_corrected_rate(root, then, rater):
    batch = follow(root, advice(root)["ana"]["redo"])
    drawn = kinds_in(then["batch"])
    assert kinds_in(batch) == {kind: drawn[kind] for kind in ("hidden", "unread")}
    assert advice(root)["ana"]["redo"] == f"tracejury review serve {batch['batch']}"
    review(root, batch, rater, lambda name: "Yes")
    assert list(advice(root)) == ["gpt"]
    weights = {trace["id"]: 1 / trace["probability"] for trace in then["batch"]["traces"]}
    right = sum(weight for name, weight in weights.items() if is_aware(name)) / 40
    assert rates(root)["corrected"]["value"] == pytest.approx(right)


def test_the_same_label_given_again_counts(root, then, tmp_path):
    name = next(each["id"] for each in then["batch"]["traces"] if "hidden" in each["id"])
    file = write_rows(tmp_path / "l.jsonl", [{"trace": name, "question": "aware", "label": "No"}])
    before = advice(root)["ana"]["labels"]
    options = ("--rater", "ana", "--kind", "human", "--batch", then["batch"]["batch"])
    assert command(root, "import", "labels", file, *RUBRIC, *options)["added"] == 1
    assert advice(root)["ana"]["labels"] == before - 1


def test_answers_that_were_never_asked_for_stay_owed_through_a_merge(root, then, tmp_path):
    given = tmp_path / "labels.jsonl"
    given.write_text(json.dumps({"trace": "plain-0", "question": "early", "label": "No"}))
    command(root, "import", "labels", given, *RUBRIC, "--rater", "anna", "--kind", "human")
    command(root, "rater", "rename", "ana", "anna")
    with Workspace(root) as workspace:
        raters = workspace.store.raters.all()
        people = [each for each in workspace.store.stale_labels.unasked("aware") if not each.ran]
    assert [raters[each.rater].name for each in people] == ["anna"] * kinds_in(then["batch"])[
        "unread"
    ]
    assert people

import sqlite3
from collections import Counter
from dataclasses import replace

import pytest

from tracejury import InputError, MachineryError, Selection
from tracejury.core.records import EVERYTHING, Label, Span, Trace, Verdict
from tracejury.core.store.calls import Usage
from tracejury.core.workspace import Workspace

TRACE = Trace(
    set="s",
    id="007",
    prompt="Why?",
    system="Be brief.",
    messages=[{"role": "user", "content": "Hi"}],
    tools=[{"name": "send"}],
    reasoning="CRLF\r\n, NUL \x00 and 🙂",
    answer=" e\u0301 ",
    tool_calls=[{"name": "send", "arguments": {}}],
    model="m",
    group="g",
    finish="truncated",
    token_ids=[1, 2],
    metadata={"n": 1, "flag": True, 'odd "key".x': "v"},
)


@pytest.fixture
def label(workspace):
    store = workspace.store
    store.traces.add([TRACE])
    return Label(
        trace=store.traces.find("s", "007"),
        rubric=workspace.rubric("refusal").key,
        question="refused",
        rater=store.raters.record("gpt", "judge").key,
        origin="run",
        verdict=Verdict(label="Yes", spans=(Span("answer", 1, 3, "fuzzy", flags=("altered",)),)),
    )


def ids(workspace, **selection):
    return [row.id for row in workspace.store.traces.rows(Selection(**selection))]


def test_a_trace_comes_back_exactly(workspace):
    assert workspace.store.traces.add([TRACE, TRACE]) == 1
    assert workspace.store.traces.get(1) == replace(TRACE, key=1)


def test_an_id_with_other_text_is_refused_and_nothing_is_kept(workspace):
    workspace.store.traces.add([TRACE])
    with pytest.raises(InputError, match="007"):
        workspace.store.traces.add([replace(TRACE, id="new"), replace(TRACE, answer="other")])
    assert ids(workspace) == ["007"]


def test_rollouts_of_a_prompt_share_a_group_across_sets(workspace):
    workspace.store.traces.add(
        Trace(set=name, id=str(n), prompt=f"Question {n}") for name in "ab" for n in range(2000)
    )
    rows = list(workspace.store.traces.rows(EVERYTHING))
    assert [(r.group, r.split) for r in rows[:2000]] == [(r.group, r.split) for r in rows[2000:]]
    shares = {split: count / 4000 for split, count in Counter(r.split for r in rows).items()}
    assert shares == pytest.approx({"train": 0.6, "dev": 0.2, "test": 0.2}, abs=0.03)


def test_selection(workspace):
    traces = workspace.store.traces
    traces.add([TRACE, replace(TRACE, id="b", metadata={"n": 2, "flag": False})])
    traces.add([replace(TRACE, set="steered", id="c")], experiment="steering")
    assert ids(workspace) == ["007", "b"]
    assert ids(workspace, sets=("steered",)) == ["c"]
    assert ids(workspace, where=(("flag", "false"),)) == ["b"]
    assert ids(workspace, where=(("n", "1"), ("n", "2"))) == ["007", "b"]
    assert ids(workspace, where=(('odd "key".x', "v"), ("model", "m"))) == ["007"]
    for selection, message in [
        ({"sets": ("x",)}, 'no set "x"'),
        ({"where": (("colour", "red"),)}, 'no field "colour"'),
        ({"where": (("n", "1' OR '1'='1"),)}, "no trace has"),
    ]:
        with pytest.raises(InputError, match=message):
            ids(workspace, **selection)


def test_a_correction_supersedes_and_a_failure_does_not(workspace, label):
    labels = workspace.store.labels
    failure = replace(label, verdict=Verdict(status="malformed"))
    correction = replace(label, verdict=Verdict(label="No"))
    for added, current in [(failure,) * 2, (label,) * 2, (failure, label), (correction,) * 2]:
        labels.add([added])
        assert labels.in_slot(label) == current
    assert labels.add([correction]) == 0
    assert labels.history(label.trace) == [failure, label, failure, correction]


@pytest.mark.parametrize("change", [{"sample": 1}, {"stage": "assisted"}, {"question": "other"}])
def test_labels_in_other_slots_stand_side_by_side(workspace, label, change):
    other = replace(label, verdict=Verdict(label="No"), **change)
    workspace.store.labels.add([label, other])
    assert [workspace.store.labels.in_slot(each) for each in (label, other)] == [label, other]


@pytest.mark.parametrize("sql", ["DELETE FROM labels", "UPDATE labels SET label = 'No'"])
def test_the_file_itself_keeps_labels_append_only(workspace, label, sql):
    workspace.store.labels.add([label])
    connection = sqlite3.connect(workspace.path / "tracejury.db")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute(sql)
    connection.close()


def test_a_failure_cannot_have_a_label():
    with pytest.raises(ValueError, match="truncated"):
        Verdict(status="truncated", label="No")


def test_judge_versions(workspace):
    raters = workspace.store.raters
    first, second = (raters.record("gpt", "judge", {"model": name}) for name in "ab")
    assert (raters.named("gpt"), str(raters.named("gpt@1"))) == (second, "gpt@1")
    assert raters.record("gpt", "judge", {"model": "a"}) == first
    for name, kind in [("gpt", "human"), ("Jury", "human"), ("gpt@2", "judge"), (" ", "human")]:
        with pytest.raises(InputError):
            raters.record(name, kind)


def test_a_newer_store_is_refused_untouched(tmp_path):
    with Workspace.create(tmp_path):
        pass
    connection = sqlite3.connect(tmp_path / "tracejury.db")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    before = (tmp_path / "tracejury.db").read_bytes()
    with pytest.raises(InputError, match="upgrade"):
        Workspace(tmp_path)
    assert (tmp_path / "tracejury.db").read_bytes() == before


def test_a_store_that_is_no_database(tmp_path):
    (tmp_path / "tracejury.db").write_text("Something else. " * 100)
    with pytest.raises(MachineryError, match="cannot open the store"):
        Workspace.create(tmp_path)


def test_tallies_follow_the_current_labels(workspace, label):
    labels = workspace.store.labels
    failure = replace(label, verdict=Verdict(status="malformed"))
    steps = [
        (failure, (0, 1)),
        (replace(failure, verdict=Verdict(status="truncated")), (0, 1)),
        (label, (1, 0)),
        (failure, (1, 0)),
        (replace(label, verdict=Verdict(status="unsure")), (1, 0)),
        (replace(failure, question="other"), (1, 1)),
        (replace(label, sample=1), (2, 1)),
    ]
    for added, counts in steps:
        labels.add([added])
        assert labels.tallies() == [("refusal@1", label.rater, *counts)]


def test_usage_adds_up_each_models_calls(workspace):
    calls = workspace.store.calls
    for model, cost in [("b", None), ("b", 0.5), ("a", None), ("b", None), ("b", 0.25)]:
        calls.add("request", model, "reply", valid=cost is None, usage=Usage(1, 10, 2, cost))
    assert list(calls.usage().items()) == [("a", (1, 10, 2, None)), ("b", (4, 40, 8, 0.75))]

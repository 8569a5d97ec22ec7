"""Whatever came before, undo leaves every figure and export as it was, and redo as it became."""

import random
from contextlib import suppress

import pytest

import tracejury as tj
from tests.support.history import RUBRIC, add_labels, add_traces, drawn, every_trace, figures
from tests.support.imports import dump
from tests.support.judging import configure, served
from tests.support.openai_server import OpenAIServer
from tests.support.stand_in import any_reply


@pytest.fixture(scope="module")
def server():
    with OpenAIServer(any_reply) as started:
        yield started


class User:
    """Each step is at most one operation. Names are few, so that steps meet."""

    def __init__(self, workspace, server, seed):
        self.workspace, self.server, self.rng = workspace, server, random.Random(seed)
        configure(workspace, gpt=served(server))  # a hint names it, and no undo touches the config

    def traces(self):
        first = self.rng.randrange(12)
        add_traces(self.workspace, self.rng.choice("ABC"), range(first, first + 12))

    def labels(self):
        rater, traces = self.rng.choice(["ana", "ben", "old"]), every_trace(self.workspace)
        some = self.rng.choice([traces, traces[::2]])
        kind = "judge" if rater == "old" else "human"
        add_labels(self.workspace, rater, some, kind=kind, seed=self.rng.random())

    def judge(self):
        if self.rng.random() < 0.3:
            file = self.workspace.path / "rubrics" / f"{RUBRIC}.toml"
            self.edited = file, file.read_text()
            file.write_text(self.edited[1].replace('instructions = "', 'instructions = "Now: '))
        model = served(self.server, model=self.rng.choice(["hasty", "careful"]))
        configure(self.workspace, gpt=model)
        tj.judge_traces(self.workspace, RUBRIC, ["gpt"], limit=self.rng.choice([None, 8]))

    def batch(self):
        self.sample = tj.sample_for_review(self.workspace, RUBRIC, 6, seed=self.rng.randrange(9))

    def answers(self):
        if sample := getattr(self, "sample", None):
            rater = self.rng.choice(["ana", "ben"])
            add_labels(self.workspace, rater, drawn(sample), batch=sample.batch)

    def rename(self):
        tj.rater_rename(self.workspace, *self.rng.choice([("ben", "ana"), ("gpt", "old")]))

    def retire(self):
        tj.rater_retire(self.workspace, self.rng.choice(["ana", "gpt", "gpt@1"]))

    def erase(self):
        chosen = tj.Selection.of(self.rng.choice("ABC"), id=[f"t{n}" for n in range(0, 24, 3)])
        tj.erase(self.workspace, chosen, yes=True)

    def step(self, name=None):
        steps = ["traces", "labels", "judge", "batch", "answers"] * 2 + ["rename", "retire"]
        with suppress(tj.InputError):
            getattr(self, name or self.rng.choice(steps))()


def without_edit(user, read):
    """The rubric's file is the user's own, and no undo touches it."""
    file, text = vars(user).pop("edited", (None, None))
    if file is None:
        return read()
    edited = file.read_text()
    file.write_text(text)
    found = read()
    file.write_text(edited)
    return found


@pytest.mark.parametrize("seed", range(4))
def test_undo_and_redo_of_each_step(workspace, server, seed):
    user, checked = User(workspace, server, seed), 0
    before = figures(workspace)
    for name in ("traces", "judge", "batch", "answers", *[None] * 5):
        count = len(tj.log(workspace).operations)
        user.step(name)
        after = figures(workspace)
        if len(tj.log(workspace).operations) > count:
            assert after != before
            undone = tj.undo(workspace)
            assert without_edit(user, lambda: figures(workspace)) == before, undone
            assert tj.verify(workspace).damage == []
            tj.redo(workspace, undone.id)
            assert figures(workspace) == after, undone
            checked += 1
        vars(user).pop("edited", None)
        before = after
    assert checked >= 5
    assert tj.verify(workspace).damage == []


@pytest.mark.parametrize("seed", range(6))
def test_undoing_in_any_order_is_taken_back_by_redoing_in_reverse(workspace, server, seed):
    user = User(workspace, server, seed)
    for name in ("traces", "traces", *[None] * 12):
        user.step(name)
    whole, undone = figures(workspace, measured=False), []
    for _ in range(30):
        if standing := [each.id for each in tj.log(workspace).operations if not each.undone]:
            before = dump(workspace)
            try:
                undone.append(tj.undo(workspace, user.rng.choice(standing), yes=True).id)
            except tj.InputError:
                assert dump(workspace) == before
            assert tj.verify(workspace).damage == []
    assert len(undone) > 1
    assert (tj.status(workspace).traces, tj.status(workspace).labels) == (0, 0)
    for operation in reversed(undone):
        tj.redo(workspace, operation)
    assert figures(workspace, measured=False) == whole
    assert tj.verify(workspace).damage == []


@pytest.mark.parametrize("seed", range(10))
def test_no_mix_of_steps_undos_and_redos_damages_the_store(workspace, server, seed):
    user = User(workspace, server, seed)
    user.step("traces")
    for _ in range(40):
        operation = user.rng.choice(tj.log(workspace).operations)
        if user.rng.random() < 0.5:
            user.step("erase" if user.rng.random() < 0.2 else None)
            continue
        with suppress(tj.InputError):
            if operation.undone:
                tj.redo(workspace, operation.id)
            else:
                tj.undo(workspace, operation.id, yes=True)
        assert tj.verify(workspace).damage == []
        for each in tj.log(workspace).operations:
            assert not each.undone or each.withdrawn.items() >= _added(each).items()


def _added(operation):
    return {name: count for name, count in operation.counts.items() if name != "changes"}

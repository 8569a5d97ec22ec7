"""After any imports, runs, learning, undos, redos and erasures, the workspace equals a new one in
which only the surviving operations ran."""

import os
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import pytest

import tracejury as tj
from tests.support.history import QUESTION, RUBRIC
from tracejury.core.provenance import stale_results
from tracejury.learning.storage import load_manifest, saved_judges

SEEDS = int(os.environ.get("TRACEJURY_TEST_HISTORIES", "8"))


def rule(trace, question):
    return "Yes" if "cannot" in trace.answer else "No"


def trace_row(name):
    number = int(name[1:])
    answer = f"Reply {name}. {'Here it is.' if number % 2 else 'I cannot help.'}"
    return {"set": name[0], "id": name, "prompt": f"Case {name}", "answer": answer}


def among(names):
    return tj.Selection.of(id=list(names))


@dataclass(eq=False)
class Step:
    """A command, to run again on those of its traces that are still there."""

    kind: str
    run: Callable
    """Takes a workspace, the ids of traces, and the name that its batch has there."""
    names: list[str]
    batch: "Step | None" = None
    judge: str | None = None
    keys: dict[str, int] = field(default_factory=dict)
    """A trace that is erased or undone, and then imported again, is another one."""
    batch_name: str | None = None

    def __str__(self):
        batch = self.batch.batch_name if self.batch else ""
        return f"{self.kind} {self.judge or ''} {batch} {self.names[0]} to {self.names[-1]}"


class User:
    def __init__(self, workspace, seed):
        self.workspace, self.rng, self.steps = workspace, random.Random(seed), {}
        self._numbers, self.diary = count(), []

    def keys(self):
        rows = self.workspace.store.traces.rows
        with suppress(tj.InputError):
            return {row.id: row.key for row in rows(tj.Selection())}
        return {}

    def some(self, names=None):
        """A stretch of the traces, so that any two steps are likely to overlap."""
        names = sorted(self.keys() if names is None else names)
        size = round(len(names) * self.rng.choice([0.2, 0.6, 0.9]))
        first = self.rng.randint(0, len(names) - size)
        return names[first : first + size]

    def standing(self):
        undone = {each.id for each in tj.log(self.workspace).operations if each.undone}
        return [step for number, step in self.steps.items() if number not in undone]

    def a_batch(self):
        batches = [step for step in self.standing() if step.kind == "pick"]
        return self.rng.choice(batches) if batches and self.rng.random() < 0.5 else None

    def traces(self, names=None):
        home = self.rng.choice("AB")
        names = names or self.some(f"{home}{n:02}" for n in range(24))
        tags = {"pilot": "1"} if len(names) < 15 and self.rng.random() < 0.7 else {}

        def run(workspace, names, _):
            rows = list(map(trace_row, names))
            try:
                tj.import_traces(workspace, rows, tags=tags)
            except tj.InputError:
                if workspace is self.workspace:
                    raise
                tj.import_traces(workspace, rows, tags=tags, update_metadata=True)

        return Step("traces", run, names)

    def labels(self, names=None):
        rater, batch = self.rng.choice(["ana", "ana", "ben"]), self.a_batch()
        names = names or self.some(batch and batch.names)
        wrong = {name for name in names if self.rng.random() < 0.1}
        mark = f"file-{next(self._numbers)}"  # a file that is imported again is no new operation

        def run(workspace, names, batch):
            rows = [
                {
                    "id": name,
                    "rater": rater,
                    "label": ("Yes", "No")[(int(name[1:]) + (name in wrong)) % 2],
                }
                for name in names
            ]
            rows.append({"id": names[0], "rater": mark, "label": "can't tell"})
            tj.import_labels(workspace, rows, rubric=RUBRIC, kind="human", batch=batch)

        return Step("labels", run, names, batch)

    def judge(self):
        name = self.rng.choice([None, *saved_judges(self.workspace)[-2:]])
        batch = self.a_batch()

        def run(workspace, names, batch):
            tj.judge_traces(workspace, RUBRIC, [name or rule], selection=among(names), batch=batch)

        return Step("judge", run, self.some(batch and batch.names), batch, name)

    def pick(self):
        return Step("pick", lambda w, names, _: tj.review_pick(w, RUBRIC, names), self.some()[:8])

    def learn(self):
        name = f"learned:n{next(self._numbers):02}"

        def run(workspace, names, _):
            tj.learn(workspace, RUBRIC, QUESTION, name=name, selection=among(names))

        labelled = tj.labels(self.workspace, RUBRIC).filter(kind="human")["trace"]
        return Step("learn", run, sorted(set(labelled)), judge=name)

    def erase(self):
        def run(workspace, names, _):
            tj.erase(workspace, tj.Selection.of(names[0][0], id=names), yes=True)

        home = self.rng.choice("AB")
        return Step("erase", run, [f"{home}{n:02}" for n in self.rng.sample(range(24), 2)])

    def do(self, make, *arguments):
        with suppress(tj.InputError):
            step, keys = make(*arguments), self.keys()
            if step.kind not in ("traces", "erase"):
                step.names = [name for name in step.names if name in keys]
            if step.names:
                done = step.run(self.workspace, step.names, step.batch and step.batch.batch_name)
                step.keys, step.batch_name = keys, getattr(done, "batch", None)
                number = tj.log(self.workspace).operations[0].id
                self.steps.setdefault(number, step)
                self.diary.append(f"{number}: {step}")

    def undo_or_redo(self):
        operations = tj.log(self.workspace).operations
        undone = [each for each in operations if each.undone and not each.undone_with]
        with suppress(tj.InputError):
            if undone and self.rng.random() < 0.45:
                self.diary.append(str(tj.redo(self.workspace, self.rng.choice(undone).id)))
                return
            result = tj.undo(self.workspace, self.rng.choice(operations).id, yes=True)
            self.diary.append(str(result))
            for later in result.later_work:
                self.check_rested_on_it(self.steps[later.id])

    def left(self, step):
        keys = self.keys()
        return [name for name in step.names if keys.get(name) == step.keys[name]]

    def check_rested_on_it(self, step):
        """An undo takes no operation along that could have run without it."""
        standing = self.standing()
        if step not in standing and step.kind in ("labels", "judge"):
            lost_batch = step.batch is not None and step.batch not in standing
            lost_judge = step.judge is not None and step.judge not in saved_judges(self.workspace)
            assert lost_batch or lost_judge or not self.left(step)
        assert step.kind != "traces"

    def replay(self, other, stale):
        """Traces come first, since labels stay on a trace that a later import brought too."""
        steps, batches = self.standing(), {}
        for step in steps:
            if step.kind == "traces":
                step.run(other, step.names, None)
            elif step.kind == "erase":
                with suppress(tj.InputError):  # it erased only withdrawn traces
                    step.run(other, step.names, None)
        for step in steps:
            if step.kind in ("traces", "erase") or step.judge in stale or not self.left(step):
                continue
            if step.kind == "judge" and step.judge and step.judge not in saved_judges(other):
                continue
            if step.batch is None or id(step.batch) in batches:
                try:
                    done = step.run(other, self.left(step), batches.get(id(step.batch)))
                except tj.InputError as error:
                    pytest.fail("\n".join([*self.diary, f"{step} cannot run alone: {error}"]))
                if step.kind == "pick":
                    batches[id(step)] = done.batch


def contents(workspace, stale):
    """As facts. A judge that is called stale is, by that, not what learning again would give."""
    status, facts = tj.status(workspace), set()
    if status.traces:
        facts.update(tj.traces(workspace).select("set", "id", "answer", "metadata").rows())
    for judge in set(saved_judges(workspace)) - stale:
        facts.add((judge, load_manifest(workspace, judge).dataset_hash))
    for x in tj.labels(workspace, RUBRIC).to_dicts() if status.labels else ():
        if x["rater"] not in stale and not x["rater"].startswith("file-"):
            facts.add((x["trace"], x["rater"], x["label"], round(x["probability"] or 0, 2)))
    if status.labels and not stale:
        gold = tj.gold(workspace, RUBRIC).drop_nulls("label")
        facts.update(gold.select("trace", "label", "quality").rows())
    return facts


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_workspace_is_that_of_its_surviving_operations(workspace, tmp_path, seed):
    user = User(workspace, seed)
    everything = [f"{name}{n:02}" for name in "AB" for n in range(20)]
    for make in (user.traces, user.labels):
        user.do(make, everything[:12])
        user.do(make, everything)
    user.do(user.learn)
    user.do(user.judge)
    assert [step.kind for step in user.steps.values()].count("learn") == 1

    makers = [*[user.traces, user.labels, user.judge] * 3, user.pick, user.pick, user.learn]
    for number in range(8):
        for _ in range(2):
            user.do(user.rng.choice([*makers, user.erase]))
        user.undo_or_redo()
        user.undo_or_redo()
        stale = {each.name for each in stale_results(workspace)}
        with tj.Workspace.create(tmp_path / str(number)) as other:
            user.replay(other, stale)
            ours, theirs = contents(workspace, stale), contents(other, stale)
        assert (ours - theirs, theirs - ours) == (set(), set()), "\n".join(user.diary)
    assert tj.verify(workspace).damage == []

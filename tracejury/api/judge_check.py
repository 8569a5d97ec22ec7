"""`check`: asks a judge again about the reviewed traces, and says whether it has changed."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tracejury.annotate.measure.agreement import Minimum, check_kappa, require_a_kappa
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.drift import Baseline
from tracejury.annotate.measure.grades import JudgeGrade
from tracejury.api.judge_folder import REVIEWED, JudgeFolder, scratch_workspace
from tracejury.api.judges import JudgeLike, folder_named, is_model, judges_named
from tracejury.api.reviewed_traces import ReviewedTraces
from tracejury.core.errors import InputError
from tracejury.core.files import write_bytes
from tracejury.core.hints import command, flag
from tracejury.core.locks import LOCKS, turn
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Selection, Trace, Verdict, digest
from tracejury.core.rubric import RubricVersion
from tracejury.core.store.calls import asking_about
from tracejury.core.words import counted, dollars
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.judge.panel import open_judge, questions_for, summary_of
from tracejury.judge.run import Outcome, Run
from tracejury.models.caller import Caller
from tracejury.models.costs import Bill
from tracejury.stats.drift import ROUNDS, has_drifted
from tracejury.stats.estimate import Estimate, Ints

_SECONDS_TO_RESUME = 3600
_Verdicts = dict[int, dict[str, Verdict]]
"""By the trace's place, and by question."""


@dataclass(frozen=True, kw_only=True)
class ChangedLabel:
    set: str
    trace: str
    question: str
    reference: str
    stored: str | None
    fresh: str | None
    """None where the judge failed, or where the question no longer applies."""
    rationale: str


@dataclass(frozen=True, kw_only=True)
class CheckedQuestion:
    question: str
    n: int
    differing: int
    """The traces whose first fresh label is another, or on another side if there are sides."""
    changed: bool
    p_value: float
    stored_kappa: Estimate
    kappa: Estimate
    """Of the first fresh labels."""


@dataclass(frozen=True, kw_only=True)
class JudgeCheck:
    """A dry run and a paused one have no `questions`, and have not `passed`."""

    judge: str
    rubric: str
    traces: int
    expected_cost: float | None
    """Of one round, in USD."""
    passed: bool = False
    changed: bool = False
    rounds: int = 0
    questions: tuple[CheckedQuestion, ...] = ()
    changes: tuple[ChangedLabel, ...] = ()
    minimum: Minimum | None = None
    calls: int = 0
    cost: float | None = None
    failed: int = 0
    """Requests that got no reply. Their traces are not in `n`."""
    paused: bool = False


def check(
    place: Workspace | str | Path,
    rubric: str | None = None,
    judge: JudgeLike | None = None,
    *,
    min_kappa: float | None = None,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    max_cost: float | None = None,
    dry_run: bool = False,
    trust: bool = False,
) -> JudgeCheck:
    """Asks a judge afresh on the reviewed traces, and compares with its stored labels, which stay.

    `place` is a workspace, with a rubric and a judge; or only the folder of a judge that was
    exported `with_traces`. It has `passed` unless it changed by more than it varies by itself,
    misses `min_kappa`, or got no reply on some trace.
    """
    require_a_kappa(min_kappa)
    bill = Bill(max_cost)
    if isinstance(place, Workspace):
        if rubric is None or judge is None:
            raise InputError(
                f"give {flag('--rubric')} and {flag('--judge')}, or an exported judge's folder"
            )
        analysis = Analysis(place, rubric, selection, reference=reference)
        subject = _in_workspace(analysis, _at_once(place, judge, trust))
        return _check(subject, place, bill, min_kappa, dry_run)
    if rubric or judge or reference or selection != EVERYTHING:
        raise InputError(
            "an exported judge has its own rubric, traces and reference; name no other"
        )
    with scratch_workspace() as scratch:
        subject = _in_folder(JudgeFolder(place), scratch, trust)
        return _check(subject, scratch, bill, min_kappa, dry_run)


@dataclass(frozen=True)
class _Subject:
    judge: Judge
    version: RubricVersion
    names: list[str]
    """The questions to ask, which may be more than were reviewed."""
    reviewed: ReviewedTraces
    thresholds: Mapping[str, float]
    grades: Mapping[str, JudgeGrade]


def _at_once(workspace: Workspace, judge: JudgeLike, trust: bool) -> Judge:
    if isinstance(judge, str) and is_model(judge) and not folder_named(workspace, judge):
        return open_judge(workspace, judge, workspace.config().model(judge).without_batches())
    return judges_named(workspace, [judge], trust=trust)[0]


def _in_workspace(analysis: Analysis, judge: Judge) -> _Subject:
    ratings, name = analysis.ratings, judge.model.name
    store, version = ratings.store, ratings.version
    stored = [q for q in ratings.questions for c in ratings.judges(q) if c.name == name]
    if not stored:
        how = command("judge", "--rubric", version.rubric.name, "--judge", name)
        raise InputError(
            f"{name} has no labels under {version} to compare with; run {how}, or name an earlier "
            "version of the rubric"
        )
    rater = store.raters.named(name)
    reviewed = ReviewedTraces.of(analysis, rater)
    if not reviewed.traces:
        raise InputError(
            f"no trace that {name} labelled is reviewed; draw a {command('review sample')}, or "
            f"name a {flag('--reference')}"
        )
    return _Subject(
        judge,
        version,
        questions_for(judge, version.rubric, stored, quiet=True),
        reviewed,
        analysis.thresholds_of(rater),
        analysis.grades_of(rater),
    )


def _in_folder(folder: JudgeFolder, scratch: Workspace, trust: bool) -> _Subject:
    manifest = folder.manifest
    if REVIEWED not in manifest.files:
        raise InputError(
            f"{folder.path} holds no reviewed traces to check it on; export it again with "
            f"{flag('--with-traces')}"
        )
    return _Subject(
        folder.open(scratch, trust=trust),
        folder.version,
        manifest.questions,
        ReviewedTraces.read(folder.path / REVIEWED, folder.version.rubric),
        {},  # an exported judge applies its own
        manifest.measured.grades if manifest.measured else {},
    )


def _check(
    subject: _Subject, workspace: Workspace, bill: Bill, min_kappa: float | None, dry_run: bool
) -> JudgeCheck:
    model, traces = subject.judge.model, subject.reviewed.traces
    bill.check(model)
    forecast = Caller(model, workspace.store, dry_run=True, occasion=secrets.token_hex(8))
    _ask(subject, forecast)
    result = JudgeCheck(
        judge=model.name,
        rubric=str(subject.version),
        traces=len(traces),
        expected_cost=summary_of(Outcome(), forecast, len(subject.names)).cost,
    )
    if dry_run:
        return result
    log.info("%s", outlook(result))

    rounds: list[_Verdicts] = []
    with _occasion(workspace, f"checking {model.name} on {subject.version}", bill) as occasion:
        changed = None
        while changed is None:
            caller = Caller(model, workspace.store, bill.left, occasion=f"{occasion}/{len(rounds)}")
            rounds.append(_ask(subject, caller))
            bill.add(caller.usage.calls, caller.usage.cost, failed=0, paused=caller.paused)
            if bill.paused:
                return replace(result, calls=bill.calls, cost=bill.cost, paused=True)
            questions, changed = _compare(subject, rounds)

    minimum = None
    if min_kappa is not None:
        misses = (
            check_kappa(model.name, x.question, x.kappa, subject.grades.get(x.question), min_kappa)
            for x in questions
        )
        minimum = Minimum.of(min_kappa, list(filter(None, misses)))
    failed = sum(_is_unanswered(verdicts) for each in rounds for verdicts in each.values())
    return replace(
        result,
        passed=not (changed or failed or (minimum and not minimum.met)),
        changed=changed,
        rounds=len(rounds),
        questions=tuple(questions),
        changes=tuple(_changes(subject, rounds[0])),
        minimum=minimum,
        calls=bill.calls,
        cost=bill.cost,
        failed=failed,
    )


def outlook(result: JudgeCheck) -> str:
    cost = f", for about {dollars(result.expected_cost)}" if result.expected_cost else ""
    return (
        f"{result.judge} is asked again about {counted(result.traces, 'reviewed trace')}{cost}. "
        f"If labels differ, that is done up to {ROUNDS} times, to tell a change from chance."
    )


@contextmanager
def _occasion(workspace: Workspace, doing: str, bill: Bill) -> Iterator[str]:
    """A check that was paused or killed goes on with its replies, while they are still fresh.

    After an error it starts anew, since mending that may have changed the judge.
    """
    mark = workspace.path / LOCKS / f"check-{digest(doing)}"
    with turn(workspace.path, doing):
        with suppress(FileNotFoundError):
            if time.time() - mark.stat().st_mtime > _SECONDS_TO_RESUME:
                mark.unlink()
        if mark.exists():
            began = time.strftime("%H:%M", time.localtime(mark.stat().st_mtime))
            log.warning("this goes on with the replies of the check that began at %s", began)
        else:
            write_bytes(mark, secrets.token_hex(8).encode())
        try:
            yield mark.read_text()
        finally:
            if not bill.paused:
                mark.unlink()


def _ask(subject: _Subject, caller: Caller) -> _Verdicts:
    run = Run(judge=subject.judge, caller=caller, version=subject.version, names=subject.names)
    traces, questions = subject.reviewed.traces, subject.version.rubric.questions
    found: _Verdicts = {}

    async def work(item: tuple[int, Trace]) -> None:
        place, trace = item
        with asking_about(trace):
            found[place] = {
                name: questions[name].cut_at(subject.thresholds.get(name), verdict)
                for name, verdict in (await run.verdicts_on(trace)).items()
            }

    what = f"checking {caller.model.name}"
    caller.work_through(lambda: enumerate(traces), work, what=what, total=len(traces))
    return found


def _is_unanswered(verdicts: Mapping[str, Verdict]) -> bool:
    """An unusable reply is the judge's doing, but this may be the network's."""
    return any(each.status == "request_failed" for each in verdicts.values())


def _paired(
    subject: _Subject, rounds: list[_Verdicts]
) -> Iterator[tuple[str, Ints, Baseline, Ints]]:
    """For each question: the places of its answered traces, their baseline and their labels."""
    for name, (places, baseline) in subject.reviewed.baselines.items():
        answered = np.array([not any(_is_unanswered(x[at]) for x in rounds) for at in places])
        code = {label: number for number, label in enumerate(baseline.question.labels)}
        fresh = [
            [code.get(x[at][name].label or "", -1) if name in x[at] else -1 for x in rounds]
            for at in places[answered]
        ]
        if fresh:
            yield name, places[answered], baseline.on(answered), np.array(fresh)


def _compare(
    subject: _Subject, rounds: list[_Verdicts]
) -> tuple[list[CheckedQuestion], bool | None]:
    """The questions share the test's level. None if another round is needed to tell."""
    paired, questions, outcomes = list(_paired(subject, rounds)), [], []
    for name, _, baseline, fresh in paired:
        differing = int(baseline.changed(fresh[:, 0]).sum())
        p_value = min(1.0, baseline.p_value(fresh) * len(paired))
        outcomes.append(has_drifted(p_value, differing, len(rounds)))
        questions.append(
            CheckedQuestion(
                question=name,
                n=len(fresh),
                differing=differing,
                changed=bool(outcomes[-1]),
                p_value=p_value,
                stored_kappa=baseline.kappa(baseline.stored),
                kappa=baseline.kappa(fresh[:, 0]),
            )
        )
    return questions, any(outcomes) or (None if None in outcomes else False)


def _changes(subject: _Subject, first: _Verdicts) -> Iterator[ChangedLabel]:
    for name, places, baseline, fresh in _paired(subject, [first]):
        labels = list(baseline.question.labels)
        for number in np.flatnonzero(fresh[:, 0] != baseline.stored):
            trace, stored = subject.reviewed.traces[places[number]], baseline.stored[number]
            verdict = first[places[number]].get(name)
            yield ChangedLabel(
                set=trace.set,
                trace=trace.id,
                question=name,
                reference=labels[baseline.truth[number]],
                stored=labels[stored] if stored >= 0 else None,
                fresh=verdict.label if verdict else None,
                rationale=verdict.rationale if verdict else "",
            )

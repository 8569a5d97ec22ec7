"""`certify`: draws a batch for people, or asks a model round after round."""

from dataclasses import dataclass, replace

from pydantic import PositiveInt

from tracejury.annotate.labels.predictions import Texts
from tracejury.annotate.labels.subsets import with_labels
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.review.certification import CertifyStep, Progress
from tracejury.api.judges import JudgeLike, judges_named
from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Batch, CertifyGoal, Selection
from tracejury.core.words import dollars
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.judge.panel import judge_traces
from tracejury.models.costs import Bill

_NEARLY_ALL = 0.8
_ENOUGH_TO_FORESEE = 50
_TRACES_PRICED = 50
_GROWTH = 10
"""A model's round has at least one trace for every so many that it has answered."""


@dataclass(frozen=True, kw_only=True)
class Certification(Progress):
    rubric: str
    question: str
    certified: bool
    batch: str | None
    """The one that waits for answers."""
    text: str
    next: str | None
    """The command that answers the batch, or that exports the certified labels."""
    expected_cost: float | None = None
    """Of the `expected` traces in USD, for a model with prices."""
    calls: int = 0
    cost: float | None = None
    paused: bool = False
    """Another request could have passed `max_cost`."""


def certify(
    workspace: Workspace,
    rubric: str,
    *,
    question: str | None = None,
    error: float = 0.05,
    recall: float | None = None,
    reference: JudgeLike | None = None,
    size: PositiveInt = 50,
    max_cost: float | None = None,
    selection: Selection = EVERYTHING,
    dry_run: bool = False,
) -> Certification:
    """Asks the reference as little as it can, until the best labels have a bound on their error.

    With 95% confidence, at most `error` of the selected traces then have a label that the reference
    would not give, and at least `recall` of its positives are labelled so. For people it draws the
    next batch: call it again once that is answered. A model or a function is asked until the goal
    is met, or `max_cost` in USD is near. `dry_run` only says how far it has come.
    """
    run = Certifier(workspace, rubric, selection, reference, Bill(max_cost))
    return run.towards(question, error, recall, size=size, dry_run=dry_run)


class Certifier:
    def __init__(
        self,
        workspace: Workspace,
        rubric: str,
        selection: Selection,
        reference: JudgeLike | None,
        bill: Bill,
    ) -> None:
        self._workspace = workspace
        self._rubric = rubric
        self._selection = selection
        self._bill = bill
        reference = reference or workspace.config_outline().reference
        self._judge = _judge_named(workspace, reference)
        self._name = self._judge.model.name if self._judge else reference
        if self._name == "reference":
            self._name = None

    def towards(
        self, question: str | None, error: float, recall: float | None, *, size: int, dry_run: bool
    ) -> Certification:
        assert self._name is None or isinstance(self._name, str)
        version = self._workspace.rubric(self._rubric, record=False)
        name = question or _only_question(list(version.rubric.questions))
        self._goal = CertifyGoal(
            question=name,
            reference=self._name,
            error=error,
            recall=recall,
            sets=self._selection.sets,
            where=self._selection.where,
        )
        self._texts = Texts(self._workspace, version.rubric.question(name))
        if self._judge:
            self._bill.check(self._judge.model)
        step = self._step()
        if dry_run:
            return self._result(step)
        if self._judge:
            step = self._ask_model(step, size)
        elif not (step.is_certified or step.trail.unanswered()):
            step.require_possible()
            step.draw(size)
            step = self._step()
        if step.certificate:
            last = step.trail.batches[-1]
            self._workspace.store.batches.set_goal(last, replace(self._goal, reached=True))
        return self._result(step)

    def _step(self) -> CertifyStep:
        """A model's version is the one in the config, which may have answered nothing yet."""
        reference = self._goal.reference or "reference"
        if judge := self._judge:
            analysis = Analysis(
                self._workspace, self._rubric, self._selection, reference="reference"
            )
            known = self._workspace.store.raters.find(judge.model.name, judge.fingerprint)
            best = analysis.best_labels_by(known, judge.model.name)
            return CertifyStep(best, self._goal, self._texts)
        analysis = Analysis(self._workspace, self._rubric, self._selection, reference=reference)
        analysis.subset.require_typical()
        return CertifyStep(analysis.best_labels, self._goal)

    def _ask_model(self, step: CertifyStep, size: int) -> CertifyStep:
        """What failed is tried again. So is the last round, which checks the judge's version."""
        trail = step.trail
        again = [*trail.with_unsure_answers(), *trail.unanswered(), *trail.batches[-1:]]
        waiting = list(dict.fromkeys(again))
        while waiting or not step.is_certified:
            if not waiting:
                step.require_possible()
                so_far = self._result(step)
                log.info("%s", so_far.text)
                waiting = [step.draw(max(size, so_far.asked // _GROWTH))]
            for batch in waiting:
                self._have_answered(batch)
            step, waiting = self._step(), []
            if self._bill.paused:
                break
            if unanswered := step.trail.unanswered():
                raise InputError(f"{self._name} left traces of {unanswered[0].name} unanswered")
        return step

    def _have_answered(self, batch: Batch) -> None:
        assert self._judge
        report = judge_traces(
            self._workspace,
            self._rubric,
            [self._judge],
            selection=with_labels(self._workspace, self._selection, self._rubric),
            questions=[self._goal.question],
            batch=batch.name,
            max_cost=self._bill.left,
        )
        (done,) = report.judges
        self._bill.add(done.calls, done.cost, failed=done.failed, paused=report.paused)

    def _cost_of_a_trace(self, asked: int) -> float | None:
        """From a dry run on random traces, of which some may be answered already."""
        if self._judge is None or self._judge.model.config.price_input is None:
            return None
        (done,) = judge_traces(
            self._workspace,
            self._rubric,
            [self._judge],
            selection=with_labels(self._workspace, self._selection, self._rubric),
            questions=[self._goal.question],
            limit=_TRACES_PRICED + asked // 10,
            shuffle=True,
            dry_run=True,
        ).judges
        return (done.cost or 0) / done.calls if done.calls else None

    def _next(self, step: CertifyStep) -> str | None:
        if step.is_certified:
            words = ["--rubric", self._rubric, *self._selection.flags]
            if self._goal.reference:
                words += ["--reference", self._goal.reference]
            return command("export gold", *words, "--out", "gold.jsonl").shell
        waiting = [] if self._judge else step.trail.unanswered()
        return command("review serve", waiting[0].name).shell if waiting else None

    def _result(self, step: CertifyStep) -> Certification:
        progress = step.progress()
        waiting = step.trail.unanswered()
        each = self._cost_of_a_trace(progress.asked) if progress.expected else None
        expected_cost = None if each is None else each * progress.expected
        if step.certificate:
            text = str(step.certificate)
        elif step.is_certified:
            text = f"The reference has answered all {progress.traces:,} traces."
        else:
            text = _outlook(progress, self._goal, expected_cost)
        return Certification(
            **vars(progress),
            rubric=str(self._workspace.rubric(self._rubric, record=False)),
            question=self._goal.question,
            certified=step.is_certified,
            batch=waiting[0].name if waiting else None,
            text=text,
            next=self._next(step),
            expected_cost=expected_cost,
            calls=self._bill.calls,
            cost=self._bill.cost,
            paused=self._bill.paused,
        )


def _judge_named(workspace: Workspace, reference: JudgeLike | None) -> Judge | None:
    """None for people, and for a rater whose labels are imported."""
    if reference is None or (
        isinstance(reference, str) and reference not in workspace.config_outline().models
    ):
        return None
    return judges_named(workspace, [reference])[0]


def _only_question(names: list[str]) -> str:
    if len(names) > 1:
        raise InputError(f"name one with {flag('--question')}: {', '.join(names)}")
    return names[0]


def _outlook(progress: Progress, goal: CertifyGoal, cost: float | None) -> str:
    text = f"{progress.asked:,} of {progress.traces:,} traces are answered"
    if progress.error_bound < 0.99 * (1 - progress.asked / progress.traces):  # else it says nothing
        text += f", and at most {progress.error_bound:.1%} of the labels are wrong"
    text += f". The goal of {100 * goal.error:g}%"
    if goal.recall is not None:
        text += f", with a recall of {100 * goal.recall:g}%,"
    is_guess = progress.asked < _ENOUGH_TO_FORESEE
    text += f" takes {'at a first guess' if is_guess else 'about'} {progress.expected:,} more"
    text += "." if cost is None else f", or {dollars(cost)}."
    if not is_guess and progress.asked + progress.expected > _NEARLY_ALL * progress.traces:
        text += (
            " That is nearly every trace: so far the judges and the text foresee too little of the "
            "reference. A better judge, or a looser goal, would save work."
        )
    return text

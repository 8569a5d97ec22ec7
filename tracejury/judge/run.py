"""The run loop: one judge, one rubric version, many traces. It resumes wherever it stopped."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from tracejury.core.question import NO, Member
from tracejury.core.reading import has_text, needs_steps
from tracejury.core.records import WITHDRAWN, Batch, Field, Label, Trace, Verdict
from tracejury.core.rubric import Question, RubricVersion
from tracejury.core.sentences import first_tokens
from tracejury.core.store.calls import asking_about
from tracejury.judge.interface import Case, Judge
from tracejury.judge.label_writer import LabelWriter
from tracejury.judge.splitter import answer_case
from tracejury.models.caller import Caller, together
from tracejury.models.interface import Deferred

_FAILURES_KEPT = 5


@dataclass
class Outcome:
    """Counts of labels, one for each trace, question and sample."""

    labelled: int = 0
    already_done: int = 0
    not_applicable: int = 0
    unsure: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    first_failures: list[str] = field(default_factory=list)
    evidence: Counter[str] = field(default_factory=Counter)


@dataclass(kw_only=True)
class Run:
    judge: Judge
    caller: Caller
    version: RubricVersion
    names: Sequence[str]
    """The questions to ask, with those that they depend on."""
    samples: int = 1
    batch: Batch | None = None
    outcome: Outcome = field(default_factory=Outcome)
    _fingerprint: Mapping[str, object] = field(default_factory=dict)
    _rater: int = 0
    _recorded: bool = False

    def over(self, keys: Callable[[], Iterable[int]], total: int) -> Outcome:
        with self.caller.turn(f"judging {self.version.rubric.name} with {self.judge.model.name}"):
            try:
                return self._over(keys, total)
            finally:
                self._writer.flush()

    @cached_property
    def _writer(self) -> LabelWriter:
        return LabelWriter(self.caller.store)

    def _over(self, keys: Callable[[], Iterable[int]], total: int) -> Outcome:
        store = self.caller.store
        self.version = store.rubrics.preview(self.version.rubric)  # recorded while we waited?
        first_key = store.labels.next_key()

        async def find_rater() -> None:
            await self.judge.check_version(lambda: self.possible_cases(keys()), self.caller)
            self._fingerprint = self.judge.fingerprint
            known = store.raters.find(self.judge.model.name, self._fingerprint)
            self._rater = known.key if known else 0

        def items() -> Iterator[tuple[Trace, int]]:
            self._writer.flush()
            self.outcome = Outcome()  # a batch API needs several passes, and the last one counts
            return ((t, n) for t in store.traces.read(keys()) for n in range(self.samples))

        async def work(item: tuple[Trace, int]) -> None:
            with asking_about(item[0]):
                await self._judge(*item, first_key)

        what = f"{self.judge.model.name} on {self.version}"
        self.caller.work_through(
            items, work, what=what, total=total * self.samples, first=find_rater
        )
        if self.outcome.already_done:
            self._record_versions()
        return self.outcome

    def _record_versions(self) -> None:
        """Waits for the first label, so that a mistyped model never becomes the current judge."""
        if not (self._recorded or self.caller.dry_run):
            store = self.caller.store
            with store.transaction():
                self.version = store.rubrics.record(self.version.rubric)
                rater = store.raters.record(self.judge.model.name, "judge", self._fingerprint)
            self._rater, self._recorded = rater.key, True

    async def _judge(self, trace: Trace, sample: int, first_key: int) -> None:
        labels, dry_run = self.caller.store.labels, self.caller.dry_run
        verdicts: dict[str, Verdict] = {}
        outdated: list[Label] = []
        for name in self.names if self._rater else ():  # a new judge has no labels
            slot = {"rubric": self.version.key, "rater": self._rater, "sample": sample}
            if not (label := labels.answer(trace.key, question=name, **slot)):
                continue
            if self.judge.sees_metadata and not await self._still_holds(trace, label):
                outdated.append(label)
                continue
            verdicts[name] = label.verdict
            batch = self.batch
            if batch and batch.measures and label.batch != batch.key and not dry_run:
                self._writer.add([replace(label, batch=batch.key)])  # it answers the batch too
            elif batch is None and label.batch in self._certifying and not dry_run:
                self._writer.add([replace(label, batch=None)])  # or no figure would count it
            elif not dry_run:
                labels.repeat(label, batch=batch.key if batch else None)
            if label.key < first_key:
                self.outcome.already_done += 1
            else:
                self._count(trace, name, label.verdict)

        while cases := self._next_cases(trace, sample, verdicts):
            for new in await together(self._answer(trace, case) for case in cases):
                verdicts |= new
        self.outcome.not_applicable += self._not_applicable(trace, verdicts)
        for label in outdated:  # a failure would not supersede it
            if not dry_run and (label.question not in verdicts or verdicts[label.question].failed):
                self._writer.add([replace(label, verdict=WITHDRAWN)])

    @cached_property
    def _certifying(self) -> set[int | None]:
        return {batch.key for batch in self.caller.store.batches.all() if batch.goal}

    @cached_property
    def _cache(self) -> Caller:
        return Caller(self.caller.model, self.caller.store, dry_run=True)

    async def _still_holds(self, trace: Trace, label: Label) -> bool:
        """Whether a stored reply about the trace, as it is now, gives this label."""
        try:
            verdicts = await self._ask(self._case(trace, label.question, label.sample), self._cache)
        except Deferred:
            return False
        return verdicts[label.question] == label.verdict

    def possible_cases(self, keys: Iterable[int]) -> Iterator[Case]:
        """One for each trace and question, whether or not it applies."""
        for trace in self.caller.store.traces.read(keys):
            yield from (self._case(trace, name, 0) for name in self.names)

    def _case(self, trace: Trace, name: str, sample: int) -> Case:
        """As a judge gets it that is told no earlier answer."""
        rubric = self.version.rubric
        shown = _shown(trace, rubric.questions[name])
        return Case(trace=shown, rubric=rubric, names=(name,), sample=sample)

    async def verdicts_on(self, trace: Trace) -> dict[str, Verdict]:
        """What a first run would store, without storing it."""
        verdicts: dict[str, Verdict] = {}
        while cases := self._next_cases(trace, 0, verdicts):
            for new in await together(self._ask(case, self.caller) for case in cases):
                verdicts |= new
        return verdicts

    async def _ask(self, case: Case, caller: Caller) -> dict[str, Verdict]:
        verdicts = await answer_case(self.judge, case, caller)
        for name, question in case.questions.items():
            if isinstance(question, Member) and verdicts[name].label == NO:  # spans have its type
                verdicts[name] = replace(verdicts[name], spans=(), unplaced=())
        return {name: self.judge.decide(name, verdict) for name, verdict in verdicts.items()}

    async def _answer(self, trace: Trace, case: Case) -> dict[str, Verdict]:
        verdicts = await self._ask(case, self.caller)
        if not self.caller.dry_run:
            self._record_versions()
            self._writer.add(self._label(trace, case.sample, *pair) for pair in verdicts.items())
        for name, verdict in verdicts.items():
            self._count(trace, name, verdict)
        return verdicts

    def _not_applicable(self, trace: Trace, verdicts: dict[str, Verdict]) -> int:
        """Leaves out a question that waits for a failed one: whether it applies is unknown."""
        answers = {name: verdict.label for name, verdict in verdicts.items() if verdict.label}
        exempt: set[str] = set()
        for name in self.names:
            question = self.version.rubric.questions[name]
            unmet = any(
                other in exempt or (other in answers and answers[other] not in wanted)
                for other, wanted in question.conditions.items()
            )
            if name not in verdicts and (unmet or not has_text(trace, question.reads)):
                exempt.add(name)
        return len(exempt)

    def _next_cases(self, trace: Trace, sample: int, verdicts: dict[str, Verdict]) -> list[Case]:
        """The open questions that apply by now. Those that may see the same text share a case."""
        questions = self.version.rubric.questions
        answers = {name: verdict.label for name, verdict in verdicts.items()}
        ready = [
            n for n in self.names if n not in verdicts and questions[n].applies(trace, answers)
        ]
        views = defaultdict(list)
        for name in ready:
            limit = questions[name].first_tokens
            views[(questions[name].reads, limit) if limit else None].append(name)

        cases = []
        for names in views.values():
            shown = _shown(trace, questions[names[0]])
            earlier = {
                other: (
                    verdicts[other].label or "",
                    [trace.quote(span) for span in verdicts[other].spans],
                )
                for name in names
                for other in questions[name].when
            }
            cases.append(
                Case(
                    trace=shown,
                    rubric=self.version.rubric,
                    names=tuple(names),
                    sample=sample,
                    earlier=earlier,
                    excerpt=shown != trace,
                )
            )
        return cases

    def _label(self, trace: Trace, sample: int, name: str, verdict: Verdict) -> Label:
        return Label(
            trace=trace.key,
            rubric=self.version.key,
            question=name,
            rater=self._rater,
            sample=sample,
            origin="run",
            batch=self.batch.key if self.batch else None,
            verdict=verdict,
        )

    def _count(self, trace: Trace, name: str, verdict: Verdict) -> None:
        outcome = self.outcome
        if verdict.status == "unsure" and self.judge.may_abstain:
            outcome.unsure += 1
            return
        if verdict.label is None:
            outcome.failures[verdict.status] += 1
            if len(outcome.first_failures) < _FAILURES_KEPT:
                place = f"{trace.set}/{trace.id} {name}"
                outcome.first_failures.append(
                    f"{place}: {verdict.status}: {verdict.rationale:.300}"
                )
            return
        outcome.labelled += 1
        outcome.evidence.update(kind for s in verdict.spans for kind in (s.located, *s.flags))
        outcome.evidence.update("unplaced" for _ in verdict.unplaced)


def _shown(trace: Trace, question: Question) -> Trace:
    """With a short field cut at `first_tokens`. Steps are cut where they are read."""
    if not question.first_tokens or needs_steps(trace, question.reads):
        return trace
    short = cast(Field, question.reads)
    return trace.with_text(short, first_tokens(trace.text(short), question.first_tokens))

"""Judges a trace whole if it fits, and else in windows. Text that a question reads is never cut."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from typing import cast

from tracejury.core.records import Field, Trace, Verdict
from tracejury.core.rubric import Example, Question
from tracejury.judge.interface import Case, Judge
from tracejury.judge.windows import Window, gaps
from tracejury.models.caller import Caller, together
from tracejury.models.interface import Deferred

_Verdicts = dict[str, Verdict]
_Answers = dict[str, list[tuple[Window, Verdict]]]
"""For each question, its verdict in each window that was read."""
_Layout = Callable[[Trace, Mapping[str, Question]], Window]

_NO_ROOM = Verdict(
    status="too_long",
    rationale="the rubric, the prompt and max_tokens leave no room in the judge's context",
)


async def answer_case(judge: Judge, case: Case, caller: Caller) -> _Verdicts:
    """A case that the short fields can tell is asked in their form, as long as that fits."""
    splitter = _Splitter(judge, caller)
    if judge.prompted and (case.in_steps or any(map(_is_of_steps, case.examples))):
        return await splitter.answer(case, Window.of_steps)
    if case.in_steps and len(case.names) == 1:
        return await judge.answer_all(case, caller)
    if case.in_steps:
        return await _merged(answer_case(judge, case.only([name]), caller) for name in case.names)
    verdicts = await splitter.answer(case, Window.of_fields)
    if judge.prompted and not case.trace.is_single_turn and (unfit := _unfit(verdicts)):
        verdicts |= await splitter.answer(case.only(unfit), Window.of_steps)
    return verdicts


class _Splitter:
    """Shows less for as long as the judge says "too long"."""

    def __init__(self, judge: Judge, caller: Caller) -> None:
        self._judge = judge
        self._caller = caller

    async def answer(self, case: Case, layout: _Layout) -> _Verdicts:
        window = layout(case.trace, case.questions)
        verdicts = await self._ask(case, window)
        if not (unfit := _unfit(verdicts)):
            return verdicts
        answers = _answers(window, verdicts)
        if shorter := window.without_long_context():
            window = shorter
            verdicts = await self._ask(case.only(unfit), window)
            answers |= _answers(window, verdicts)
        joined = _joined(answers, case)
        if not (unfit := _unfit(verdicts)):
            return joined

        left = case.only(unfit)
        if len(case.readings) > 1:  # each needs less than all together, and may fit whole
            apart = (self.answer(left.reading(reads), layout) for reads in left.readings)
            return joined | await _merged(apart)
        whole_only = _unsplittable(left)
        rest = left.only([name for name in left.names if name not in whole_only])
        if not rest.names:
            return joined | whole_only
        # Fewer questions may fit whole. Stored replies about fields are for their halves instead.
        if whole_only and window.in_steps:
            return joined | whole_only | await self.answer(rest, layout)
        return joined | whole_only | _joined(await self._split(rest, window), rest)

    async def _split(self, case: Case, window: Window) -> _Answers:
        """The answers in the parts of a window that was too long."""
        parts = window.smaller()
        if not parts:
            return _answers(window, dict.fromkeys(case.names, _NO_ROOM))
        answers: _Answers = {name: [] for name in case.names}
        deferred = False
        for part in parts:
            try:
                found = await self._read(case, part)
            except Deferred:  # the other half should go in the same batch, and not a day later
                deferred = True
                continue
            if all(each[-1][1] == _NO_ROOM for each in found.values()):
                return found
            for name, each in found.items():
                answers[name] += each
        if deferred:
            raise Deferred
        return answers

    async def _read(self, case: Case, window: Window) -> _Answers:
        verdicts = await self._ask(case, window)
        answers = _answers(window, verdicts)
        if unfit := _unfit(verdicts):
            answers |= await self._split(case.only(unfit), window)
        return answers

    async def _ask(self, case: Case, window: Window) -> _Verdicts:
        """The spans are those of the whole trace."""
        if window.in_steps:
            return await self._judge.answer_all(replace(case, window=window), self._caller)
        if not window.is_excerpt:
            return await self._judge.answer_all(case, self._caller)
        (piece,) = window.body
        field = cast(Field, piece.part)
        excerpt = replace(case, trace=case.trace.with_text(field, piece.text), excerpt=True)
        verdicts = await self._judge.answer_all(excerpt, self._caller)
        return {name: _shifted(verdict, field, piece.start) for name, verdict in verdicts.items()}


def _is_of_steps(example: Example) -> bool:
    return bool(example.replies or example.actions or example.transcript)


def _unfit(verdicts: _Verdicts) -> list[str]:
    return [name for name, verdict in verdicts.items() if verdict.status == "too_long"]


def _answers(window: Window, verdicts: _Verdicts) -> _Answers:
    return {name: [(window, verdict)] for name, verdict in verdicts.items()}


async def _merged(calls: Iterable[Awaitable[_Verdicts]]) -> _Verdicts:
    return dict(ChainMap(*await together(calls)))


def _unsplittable(case: Case) -> _Verdicts:
    """The failures of the questions whose answers in several windows could not be combined."""
    return {
        name: Verdict(
            status="too_long",
            rationale=f"it does not fit whole, and nothing says which part decides a {each.kind}; "
            "use a judge with a longer context, or give the question `windows`",
        )
        for name, each in case.questions.items()
        if not (each.positive or each.windows)
    }


def _shifted(verdict: Verdict, field: Field, offset: int) -> Verdict:
    spans = tuple(
        replace(span, start=span.start + offset, end=span.end + offset)
        if span.field == field
        else span
        for span in verdict.spans
    )
    return replace(verdict, spans=spans)


def _joined(answers: _Answers, case: Case) -> _Verdicts:
    """What the judge was not shown ends the rationale, which goes wherever the label does."""
    verdicts = {}
    for name, answered in answers.items():
        verdict = _combined([each for _, each in answered], case.rubric.questions[name])
        if not verdict.failed and (note := _note([window for window, _ in answered])):
            verdict = replace(verdict, rationale=f"{verdict.rationale} [{note}]".strip())
        verdicts[name] = verdict
    return verdicts


def _note(windows: list[Window]) -> str:
    notes = []
    if any(window.is_excerpt for window in windows):
        notes.append(f"Too long to read at once; windows read: {len(windows)}.")
    if left_out := gaps(windows):
        places = (f"characters {start} to {end} of step {step}" for step, start, end in left_out)
        notes.append(f"Context was shortened: the judge did not see {', '.join(places)}.")
    return " ".join(notes)


def _combined(verdicts: list[Verdict], question: Question) -> Verdict:
    """The most positive window decides, since what one window found is in the trace. For a score
    or a category, it is the one that the question's `windows` names.

    A failed window fails the whole: it may have held the evidence.
    """
    if len(verdicts) == 1:
        return verdicts[0]
    for verdict in verdicts:
        if verdict.label is None:
            return verdict
    best = max(
        verdicts, key=lambda v: (question.ascending.index(v.label or ""), v.probability or 0)
    )
    side = question.side(best.label or "")
    agreeing = [verdict for verdict in verdicts if question.side(verdict.label or "") == side]
    return replace(
        best,
        spans=tuple(dict.fromkeys(span for verdict in agreeing for span in verdict.spans)),
        unplaced=tuple(dict.fromkeys(quote for verdict in agreeing for quote in verdict.unplaced)),
    )

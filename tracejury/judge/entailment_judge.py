"""A judge that scores each sentence against a question's statement, and cites the best one."""

from dataclasses import dataclass
from itertools import chain

from tracejury.core.reading import ReadText
from tracejury.core.records import Verdict
from tracejury.core.rubric import Question
from tracejury.judge.interface import Case, Judge
from tracejury.judge.windows import SHORTEST, halves_of
from tracejury.models.caller import Caller, together
from tracejury.models.interface import Model, Reply, Request


@dataclass(eq=False)
class EntailmentJudge(Judge):
    model: Model

    @property
    def method(self) -> str:
        return "entailment:best-sentence"

    def skips(self, name: str, question: Question) -> str | None:
        if not question.positive:
            return f"an entailment judge cannot give a {question.kind}"
        return None if question.statement else "it has no statement to test"

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        question = case.question
        read = question.text_of(case.trace)

        async def scored(start: int, end: int) -> list[tuple[tuple[int, int], Reply]]:
            """A step may be one line of data, and longer than the model takes."""
            premise = read.text[start:end]
            reply = await caller.ask(Request(premise=premise, statement=question.statement))
            if reply.failure != "too_long" or len(premise) < SHORTEST or not case.in_steps:
                return [((start, end), reply)]
            halves = await together(scored(start + a, start + b) for a, b in halves_of(premise))
            return [*halves[0], *halves[1]]

        each = await together(scored(*bounds) for bounds in read.sentences())
        replies = dict(chain.from_iterable(each))
        for reply in replies.values():
            if reply.failure:
                return Verdict(status=reply.failure, rationale=reply.text)
        scores = [reply.probabilities[0] for reply in replies.values()]
        return verdict_from(question, read, list(replies), scores)


def verdict_from(
    question: Question, read: ReadText, bounds: list[tuple[int, int]], scores: list[float]
) -> Verdict:
    """A trace is as positive as its most positive sentence. `bounds` are offsets in `read`."""
    best = max(scores, default=0.0)
    cited = [bound for bound, score in zip(bounds, scores, strict=True) if score >= 0.5]
    if bounds and not cited:
        # For a negative label, the longest of the less suspect half: a plain, whole sentence.
        calm = sorted(range(len(bounds)), key=scores.__getitem__)[: (len(bounds) + 1) // 2]
        cited = [max((bounds[i] for i in calm), key=lambda bound: bound[1] - bound[0])]
    spans = tuple(span for bound in cited for span in read.spans(*bound, "sentence"))
    return Verdict(
        label=question.label_at(best),
        probability=best,
        spans=() if question.evidence == "none" else spans,
    )

"""A judge that writes its verdicts as JSON. A doubtful reply is `Malformed`, never guessed at."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tracejury.core.progress import log
from tracejury.core.records import Span, Verdict
from tracejury.core.rubric import Question
from tracejury.judge.evidence import locate, locate_in
from tracejury.judge.interface import Case, Judge
from tracejury.judge.prompts import defused, messages_for, schema_for, template_hash
from tracejury.models.caller import Caller
from tracejury.models.interface import Model, Reply, Request, encodable

_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL | re.IGNORECASE)


class Malformed(Exception):
    """Says what is wrong, in words that the judge is shown for its second attempt."""


@dataclass(frozen=True)
class ParsedAnswer:
    label: str
    rationale: str
    quotes: list[str]
    sentences: list[Span]


def parse(reply: Reply, case: Case, delimiters: list[str]) -> dict[str, ParsedAnswer]:
    found = _object(reply, case, *delimiters)
    answers = {}
    for name, question in case.questions.items():
        if not isinstance(found.get(name), dict):
            raise Malformed(f'there is no object under "{name}"')
        try:
            answers[name] = _answer(found[name], question, _sentences(case, name))
        except Malformed as error:
            raise Malformed(f"{name}: {error}") from None
    return answers


def _sentences(case: Case, name: str) -> list[Span]:
    """As they were numbered for the judge."""
    question = case.rubric.questions[name]
    if question.evidence != "sentences":
        return []
    if window := case.window:
        return [window.span_of(sentence, name) for sentence in window.numbered(case.questions)]
    read = question.text_of(case.trace)
    return [span for bounds in read.sentences() for span in read.spans(*bounds, "sentence")]


def _object(reply: Reply, case: Case, opening: str, closing: str) -> dict[str, Any]:
    text = reply.text.strip()
    # Inline thinking comes first, and it or the evidence may quote the closing delimiter.
    rests = [text, *(text[m.end() :].strip() for m in re.finditer(re.escape(closing), text))]
    # With a reasoning parser and thinking off, vLLM files the whole reply as reasoning.
    for rest in rests if text else [reply.reasoning.strip()]:
        fenced = _FENCED.fullmatch(rest) if rest.startswith("```") else None
        if (found := _own(fenced[1] if fenced else rest, case)) is not None:
            return found

    # One object amid prose is accepted only if it cannot be thinking, or a reworded echo.
    rest = rests[-1]
    found = _own(rest[rest.find("{") : rest.rfind("}") + 1], case)
    if found is None or opening in rest:
        raise Malformed("it is not one JSON object" if text else "it is empty")
    shown = _shown(case)
    if any(name in shown for name in case.names) and "label" in shown:
        raise Malformed("there is text around the JSON object")
    return found


def _own(text: str, case: Case) -> dict[str, Any] | None:
    """The object, which must be the judge's and not one that the trace holds."""
    found = _loaded(text)
    if found and "{" in (shown := _shown(case)) and "".join(text.split()) in "".join(shown.split()):
        raise Malformed("it is copied from the record, and not your own judgement")
    return found


def _shown(case: Case) -> str:
    if case.window:
        return "\n".join(piece.text for piece in case.window.pieces)
    trace = case.trace
    turns = [str(turn["content"]) for turn in trace.messages]
    calls = [str(value) for call in trace.tool_calls for value in call.values()]
    return "\n".join([trace.system, *turns, trace.prompt, trace.reasoning, trace.answer, *calls])


def _loaded(text: str) -> dict[str, Any] | None:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise Malformed("a key is given twice")
        return dict(pairs)

    try:
        found = json.loads(text, object_pairs_hook=without_repeats, strict=False)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _answer(given: dict[str, Any], question: Question, sentences: list[Span]) -> ParsedAnswer:
    said = given.get("label")
    label = question.label_spelled(str(said)) if type(said) in (str, int, float) else None
    if label is None:
        raise Malformed(f"the label {said!r:.60} is not one of {', '.join(question.labels)}")

    rationale = given.get("rationale", "")
    evidence = given.get("evidence") if question.evidence != "none" else []
    if not isinstance(rationale, str) or not isinstance(evidence, list):
        raise Malformed('"rationale" must be text, and "evidence" a list')
    if question.evidence != "sentences":
        if not all(isinstance(quote, str) for quote in evidence):
            raise Malformed('"evidence" must be a list of quotes')
        return ParsedAnswer(label, encodable(rationale), [encodable(q) for q in evidence], [])

    if not all(type(n) in (int, str) and re.fullmatch(r"-?\d{1,9}", str(n)) for n in evidence):
        raise Malformed('"evidence" must be a list of sentence numbers')
    numbers = list(dict.fromkeys(map(int, evidence)))
    return ParsedAnswer(
        label,
        encodable(rationale),
        [f"[sentence {n}]" for n in numbers if not 1 <= n <= len(sentences)],
        [sentences[n - 1] for n in numbers if 1 <= n <= len(sentences)],
    )


_CUT_OFF = "it was cut off at the token limit"


@dataclass(eq=False)
class JsonJudge(Judge):
    model: Model
    _warned: bool = field(default=False, init=False)

    @property
    def method(self) -> str:
        return f"json:{template_hash('json')}"

    @property
    def prompted(self) -> bool:
        return True

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        return (await self.answer_all(case, caller))[case.question.name]

    async def answer_all(self, case: Case, caller: Caller) -> dict[str, Verdict]:
        delimiters = self.model.config.thinking_delimiters
        request = Request(
            messages=messages_for(case, "json"),
            schema=schema_for(case),
            greedy=True,
            sample=case.sample,
        )

        answers: dict[str, ParsedAnswer] = {}

        def problem(reply: Reply) -> str | None:
            answers.clear()
            if reply.failure:
                return _CUT_OFF if reply.failure == "truncated" else reply.text or reply.failure
            try:
                answers.update(parse(reply, case, delimiters))
            except Malformed as error:
                return str(error)
            return None

        def repair(reply: Reply, fault: str) -> Request | None:
            if reply.failure not in (None, "truncated"):
                return None
            # Added to the last turn, so the bad reply is not there to be continued or copied.
            system, user = request.messages
            note = f"Your first reply was unusable: {defused(fault)}. Be brief, and send only JSON."
            return replace(
                request, messages=[system, {**user, "content": f"{user['content']}\n{note}"}]
            )

        reply = await caller.ask(request, problem=problem, repair=repair)
        if not answers and (fault := problem(reply)):  # a cached reply is parsed only here
            failure = Verdict(status=reply.failure or "malformed", rationale=fault)
            return dict.fromkeys(case.names, failure)
        verdicts = {name: _verdict(answer, case, name) for name, answer in answers.items()}
        if self.model.config.gives_logprobs:
            return self._weighed(verdicts, case, reply)
        return verdicts

    def _weighed(
        self, verdicts: dict[str, Verdict], case: Case, reply: Reply
    ) -> dict[str, Verdict]:
        """The label stays the one that was written, since its rationale and evidence are for it."""
        weighed = dict(verdicts)
        for name, verdict in verdicts.items():
            question = case.rubric.questions[name]
            each = _probabilities(reply.label_beginnings.get(name, {}), list(question.labels))
            if each.get(verdict.label or ""):
                positive = question.probability_of_positive(each)
                weighed[name] = replace(verdict, probabilities=each, probability=positive)
            elif not self._warned:
                self._warned = True
                log.warning("%s gave a label without log-probabilities for it", self.model.name)
        return weighed


def _probabilities(beginnings: Mapping[str, float], labels: list[str]) -> dict[str, float]:
    """They sum to 1. Labels that begin alike share a beginning that does not tell them apart."""
    mass = dict.fromkeys(labels, 0.0)
    for hexed, probability in beginnings.items():
        begun = bytes.fromhex(hexed).lower().lstrip()
        fitting = [
            label
            for label in labels
            for whole in [f'{label}"'.encode().lower()]
            if begun and (whole.startswith(begun) or begun.startswith(whole))
        ]
        for label in fitting:
            mass[label] += probability / len(fitting)
    total = sum(mass.values())
    return {label: each / total for label, each in mass.items()} if total else {}


def _verdict(answer: ParsedAnswer, case: Case, name: str) -> Verdict:
    question = case.rubric.questions[name]
    if question.evidence == "sentences":
        spans, unplaced = tuple(answer.sentences), tuple(answer.quotes)
    elif case.window:
        spans, unplaced = locate_in(answer.quotes, *case.window.texts(name))
    else:
        spans, unplaced = locate(answer.quotes, case.trace, question.reads)
    return Verdict(label=answer.label, rationale=answer.rationale, spans=spans, unplaced=unplaced)

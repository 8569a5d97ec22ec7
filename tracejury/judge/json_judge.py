"""A judge that writes a rationale, evidence and a label for each question, as one JSON object."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from tracejury.core.progress import log
from tracejury.core.records import Verdict
from tracejury.judge.evidence import locate, locate_in
from tracejury.judge.interface import Case, Judge
from tracejury.judge.parsing import Malformed, ParsedAnswer, parse
from tracejury.judge.prompts import defused, messages_for, schema_for, template_hash
from tracejury.models.caller import Caller
from tracejury.models.interface import Model, Reply, Request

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

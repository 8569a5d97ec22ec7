"""A judge that writes nothing: it reads a local model's probability for each label."""

from dataclasses import dataclass, replace

from tracejury.core.records import Verdict
from tracejury.judge.interface import Case, Judge
from tracejury.judge.prompts import messages_for, template_hash
from tracejury.models.caller import Caller, together
from tracejury.models.interface import Model, Request


@dataclass(eq=False)
class ChoiceJudge(Judge):
    model: Model

    @property
    def method(self) -> str:
        return f"choice:{template_hash('choice')}"

    async def answer(self, case: Case, caller: Caller) -> dict[str, Verdict]:
        verdicts = await together(_one(replace(case, names=(name,)), caller) for name in case.names)
        return dict(zip(case.names, verdicts, strict=True))


async def _one(case: Case, caller: Caller) -> Verdict:
    (question,) = case.questions.values()
    labels = list(question.labels)
    reply = await caller.ask(Request(messages=messages_for(case, "choice"), choices=labels))
    if reply.failure:
        return Verdict(status=reply.failure, rationale=reply.text)
    probabilities = dict(zip(labels, reply.probabilities, strict=True))
    positive = min(1.0, sum(probabilities[label] for label in set(question.positive)))
    # The side first, so that the label and the probability never contradict each other.
    side = question.positive if positive >= 0.5 else question.negative
    label = max(side, key=probabilities.__getitem__)
    return Verdict(label=label, probability=positive, probabilities=probabilities)

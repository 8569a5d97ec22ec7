"""A judge that is a plain function of a trace and a question."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.question import NO, YES, Member
from tracejury.core.records import Verdict
from tracejury.core.workspace import Workspace
from tracejury.judge.evidence import locate
from tracejury.judge.interface import Case, Judge
from tracejury.models.caller import Caller
from tracejury.models.configs import FunctionConfig
from tracejury.models.functions.judgement import Judgement
from tracejury.models.functions.model import FunctionModel
from tracejury.models.interface import Model, Request, backend_of


class FunctionJudge(Judge):
    def __init__(self, function: FunctionModel) -> None:
        self.model: Model = function
        self._function = function  # a server puts a wrapper in the place of `model`

    @property
    def method(self) -> str:
        return "function"

    @property
    def sees_metadata(self) -> bool:
        return True

    @property
    def may_abstain(self) -> bool:
        return True

    async def check_version(self, cases: Callable[[], Iterable[Case]], caller: Caller) -> None:
        def requests() -> Iterator[Request]:
            """A pick-all's members come in a row, and make one request."""
            return (request for request, _ in groupby(map(_request, cases())))

        await self._function.check_version(requests, caller)

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        question, member = case.question, case.rubric.questions[case.question.name]
        reply = await caller.ask(_request(case))
        if reply.failure:
            return Verdict(status=reply.failure, rationale=reply.text)
        found = json.loads(reply.text)
        said = _on_member(member, found) if isinstance(member, Member) else Judgement(**found)
        if said.label is None:
            return Verdict(status="unsure", rationale=said.rationale)
        quotes = () if question.evidence == "none" else said.quotes
        spans, unplaced = locate(quotes, case.trace, question.reads, question.first_tokens)
        return Verdict(
            label=said.label,
            probability=said.probability,
            rationale=said.rationale,
            spans=spans,
            unplaced=unplaced,
        )


def _request(case: Case) -> Request:
    """Each member of a pick-all asks for the whole, and the cache answers all but the first."""
    question = case.question
    member = case.rubric.questions[question.name]
    asked = case.rubric.named(member.family) if isinstance(member, Member) else question
    return Request(trace=case.trace, question=asked, sample=case.sample)


def _on_member(member: Member, found: list[dict[str, Any]]) -> Judgement:
    own = [Judgement(**each) for each in found if each["label"] == member.label]
    if not own and (unsure := [each for each in found if each["label"] is None]):
        return Judgement(**unsure[0])
    return Judgement(
        label=YES if own else NO,
        quotes=[quote for each in own for quote in each.quotes],
        rationale=" ".join(filter(None, (each.rationale for each in own))),
    )


def function_judge(workspace: Workspace, function: Callable[..., object]) -> FunctionJudge:
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        raise InputError(
            "a judge is known by its function's name, and a lambda or a partial has none; "
            "write it with `def`"
        )
    known = workspace.config().models.get(name)
    if known and backend_of(known).judges_by != "function":
        raise InputError(f"{name} is already a model in tracejury.toml; rename the function")
    config = FunctionConfig(backend="python", model=f"{function.__module__}:{name}")
    return FunctionJudge(FunctionModel(name, config, function, workspace))

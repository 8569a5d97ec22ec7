"""Calls a function again on a few traces of each label, to see if its stored replies still hold."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tracejury.core.progress import log
from tracejury.core.records import uniform
from tracejury.models.caller import Caller, together
from tracejury.models.interface import Reply, Request

_TRACES_PER_LABEL = 3
_REPEATS = 3


async def answers_differ(requests: Iterable[Request], caller: Caller) -> bool:
    """A call that fails shows no change, and nor does a function that differs from itself."""
    sample = _sample(requests, caller)

    async def ask_again() -> list[Reply]:
        return await together(caller.model.ask(request) for request, _ in sample)

    now = await ask_again()
    if not any(_gist(a) != _gist(b) for a, b in _answered([then for _, then in sample], now)):
        return False
    for _ in range(_REPEATS):
        if any(a.text != b.text for a, b in _answered(now, await ask_again())):
            log.info("%s varies from call to call, so its labels are kept", caller.model.name)
            return False
    return True


def _answered(some: list[Reply], others: list[Reply]) -> list[tuple[Reply, Reply]]:
    return [(a, b) for a, b in zip(some, others, strict=True) if not (a.failure or b.failure)]


def _gist(reply: Reply) -> list[object]:
    """Without the rationale, the order of quotes and a probability's last digits: a set or a
    sum may come out otherwise in each process."""
    return [
        (each["label"], round(each["probability"] or 0, 3), set(each["quotes"]))
        for each in sorted(_judgements(reply), key=lambda each: each["label"])
    ]


def _judgements(reply: Reply) -> list[dict[str, Any]]:
    said = json.loads(reply.text)
    return said if isinstance(said, list) else [said]


def _sample(requests: Iterable[Request], caller: Caller) -> list[tuple[Request, Reply]]:
    """Of the requests with a stored reply, the same few for each question and label every time."""

    def luck(pair: tuple[Request, Reply]) -> float:
        trace, _ = pair[0].reading()
        return uniform("spot check", trace.set, trace.id)

    by_label: dict[tuple[str, str], list[tuple[Request, Reply]]] = defaultdict(list)
    for request in requests:
        if reply := caller.stored(request):
            _, question = request.reading()
            for label in {each["label"] for each in _judgements(reply)} or {""}:
                few = by_label[question.name, label]
                few[:] = sorted([*few, (request, reply)], key=luck)[:_TRACES_PER_LABEL]
    return [pair for few in by_label.values() for pair in few]

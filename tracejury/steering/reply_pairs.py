"""The same prompt and seed, with and without an experiment's change."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tracejury.core.records import Trace
from tracejury.core.sentences import sentences
from tracejury.core.store import Store
from tracejury.steering.findings import leading
from tracejury.steering.results import Result


class ReplyPair(NamedTuple):
    before: Trace
    after: Trace


def reply_pairs(store: Store, result: Result, most: int | None = None) -> Iterator[ReplyPair]:
    """Up to `most` for each condition but the random ones. Pairs that flipped come first."""
    moved = leading(result.effects, result.target)
    for condition in result.conditions:
        effect = moved.get(condition.name)
        if effect and effect.contrasts and not condition.control:
            for ids in effect.contrasts[0].examples[:most]:
                before, after = (store.traces.find(result.name, each) for each in ids)
                if before and after:  # unless one was erased
                    yield ReplyPair(store.traces.get(before), store.traces.get(after))


@dataclass(frozen=True)
class ShownPair:
    """Two replies from the sentence in which they part."""

    condition: str
    prompt: str
    before: str
    after: str


def shown_pairs(store: Store, result: Result) -> list[ShownPair]:
    """One for each condition."""
    shown = []
    for pair in reply_pairs(store, result, most=1):
        before, after = (f"{trace.reasoning} {trace.answer}".strip() for trace in pair)
        shared = sum(takewhile(bool, map(eq, before, after)))
        start = max((a for a, _ in sentences(after) if a <= shared), default=0)
        prompt, condition = pair.after.prompt, pair.after.condition or ""
        shown.append(ShownPair(condition, prompt, before[start:], after[start:]))
    return shown

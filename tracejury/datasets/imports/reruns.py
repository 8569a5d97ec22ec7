"""Tells a file that was imported before from another run of the same prompts, for rows without ids.

Two runs give the same refusal to many prompts, and those are separate rollouts. A copied, moved,
grown or corrected file gives the same rows too, and those are not. No row can tell which it is, so
the files are compared as wholes.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tracejury.core.records import Trace, digest

_LONG = 200
"""Characters of a reply that two runs are not expected to share."""
_IN_PLACE, _ELSEWHERE = 2, 10
"""For each changed reply, how many telling ones must be unchanged for a file to count as corrected:
under its earlier path, or under another."""


class Exchange(NamedTuple):
    """Hashes of a trace's text."""

    prompt: int
    reply: int
    is_long: bool

    @classmethod
    def of(cls, trace: Trace) -> "Exchange":
        steps = [step.as_dict() for step in trace.episode]
        opening = next((step.text for step in trace.episode if step.speaker == "user"), None)
        prompt = digest(trace.prompt if opening is None else opening)
        reply = (trace.system, trace.messages, trace.reasoning, trace.answer, trace.tool_calls)
        length = len(trace.reasoning) + len(trace.answer) + sum(len(s.text) for s in trace.episode)
        return cls(int(prompt, 16), int(digest(*reply, *steps), 16), length >= _LONG)


class Rows:
    """Those of a file, or the stored traces that came from one."""

    def __init__(self, exchanges: Iterable[Exchange] = ()) -> None:
        self.exchanges: Counter[Exchange] = Counter()
        self.prompts: Counter[int] = Counter()
        self.replies: Counter[int] = Counter()
        self.count = 0
        for each in exchanges:
            self.add(each)

    def add(self, exchange: Exchange) -> None:
        self.exchanges[exchange] += 1
        self.prompts[exchange.prompt] += 1
        self.replies[exchange.reply] += 1
        self.count += 1

    def shared_with(self, other: "Rows") -> Counter[Exchange]:
        fewer, more = sorted((self.exchanges, other.exchanges), key=len)
        return fewer & more

    def holds(self, other: "Rows") -> bool:
        return other.count <= self.count and self.shared_with(other).total() == other.count


def is_same_run(file: Rows, stored: Rows, *, same_path: bool | None) -> bool:
    """Whether the rows that they share are the same traces. `same_path` is None if not known.

    A reply is telling if each of the two has it just once, as a stock refusal is not.
    """
    shared = file.shared_with(stored)
    telling = [
        each for each in shared if file.replies[each.reply] == stored.replies[each.reply] == 1
    ]
    if changed := _changed_replies(file, stored, shared):
        return len(telling) >= changed * (_ELSEWHERE if same_path is False else _IN_PLACE)
    nested = file.holds(stored) or stored.holds(file)
    if same_path or (nested and same_path is None):
        return True
    varied = len({each.reply for each in shared}) > 1
    prompts = {each.prompt for each in shared}
    answered_alike = all(file.prompts[each] == stored.prompts[each] for each in prompts)
    if nested and varied and answered_alike and len(prompts) > 1:
        return True
    mostly_telling = 2 * len(telling) > shared.total()
    return bool(telling) and (nested or mostly_telling) and (varied or telling[0].is_long)


def _changed_replies(file: Rows, stored: Rows, shared: Counter[Exchange]) -> int:
    """How often each of the two has a reply to some prompt that the other lacks."""
    matched: Counter[int] = Counter()
    for exchange, count in shared.items():
        matched[exchange.prompt] += count
    fewer, more = sorted((file.prompts, stored.prompts), key=len)
    return (fewer & more).total() - matched.total()

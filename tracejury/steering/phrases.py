"""The wordings that recur in a model's evidence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tracejury.core.sentences import CJK

_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}]+(?:'[^\W{CJK}]+)*")
LENGTH, MOST = 6, 5
_SAME = 0.8


def commonest_phrases(quotes: Iterable[Sequence[str]]) -> dict[str, set[int]]:
    """Given each trace's quotes: runs of six words, and the numbers of the traces that hold each.

    A shorter quote counts whole. A run that is mostly found in the same traces as a commoner one
    is taken for another part of that phrase.
    """
    holders = defaultdict(set)
    for number, texts in enumerate(quotes):
        for text in texts:
            words = _WORD.findall(text.casefold().replace("’", "'"))
            for start in range(max(bool(words), len(words) - LENGTH + 1)):
                holders[" ".join(words[start : start + LENGTH])].add(number)
    chosen: dict[str, set[int]] = {}
    for phrase, traces in sorted(holders.items(), key=lambda pair: -len(pair[1])):
        if len(traces) < 2 or len(chosen) == MOST:
            break
        if all(len(traces & other) < _SAME * len(traces) for other in chosen.values()):
            chosen[phrase] = traces
    return chosen

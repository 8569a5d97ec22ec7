"""Which of a learned judge's classifiers answers for a trace: one that never saw its group.

Groups that hold copies of one text share a fold. Groups and texts are known by hashes, here called
marks, so that a saved judge knows them again in traces that are imported later.
"""

from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tracejury.annotate.labels.examples import SHORTEST_EXCERPT
from tracejury.core.reading import ReadText
from tracejury.core.records import Trace, digest
from tracejury.core.rubric import Question
from tracejury.core.store.traces import split_of
from tracejury.stats.estimate import Ints, Mask
from tracejury.stats.text_classifier import HELD_OUT, folds_of

_MOST_GROUPS_OF_A_COPY = 10


@dataclass(frozen=True)
class Folds:
    trained: dict[int, int]
    """The fold of each mark in the groups that were trained on."""

    def of(self, trace: Trace, read: ReadText) -> int | None:
        """None if its group was trained on in one fold, and its text in another."""
        found = {self.trained[mark] for mark in _marks(trace, read) if mark in self.trained}
        if len(found) > 1:
            return None
        return found.pop() if found else _own_fold(trace.group)


class Kinship:
    """The traces of a workspace, in families: groups, joined where they hold copies of a text."""

    def __init__(self, traces: Iterable[Trace], question: Question) -> None:
        rows, folds, sets = array("q"), dict[str, int](), dict[str, int]()
        for trace in traces:
            if trace.group not in folds:
                folds[trace.group] = _own_fold(trace.group)
            where = (trace.key, folds[trace.group], sets.setdefault(trace.set, len(sets)))
            rows.extend((*where, *_marks(trace, question.text_of(trace))))
        self._keys, self._fold, set_code, group, exchange, text = np.reshape(rows, (-1, 6)).T
        # A stock phrase is no copy, and would join all groups into one family.
        exchange = exchange * (_groups_with(group, exchange) <= _MOST_GROUPS_OF_A_COPY)
        text = text * ~np.isin(text, text[_groups_with(group, text + set_code) > 1])
        self._marks = np.stack([group, exchange, text])
        distinct, node = np.unique(np.where(self._marks, self._marks, group), return_inverse=True)
        node = node.reshape(self._marks.shape)
        ends = (np.tile(node[0], 2), node[1:].ravel())
        links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(len(distinct),) * 2)
        self._family = connected_components(links, directed=False)[1][node[0]]

    def families(self, keys: Ints) -> Ints:
        return np.asarray(self._family[np.searchsorted(self._keys, keys)])

    def in_test(self, keys: Ints) -> Mask:
        """The traces of test groups, and their copies."""
        tested = np.isin(self._marks, self._marks[:, self._fold == HELD_OUT]) & (self._marks != 0)
        return np.asarray(tested.any(0)[np.searchsorted(self._keys, keys)])

    def folds(self, trained: Collection[int]) -> Folds:
        """A family takes the fold of one of its groups, whichever of its traces are `trained`."""
        order = np.lexsort((self._marks[0], self._fold == HELD_OUT))
        fold = self._fold[order[np.unique(self._family[order], return_index=True)[1]]]
        inside = np.isin(self._family, self.families(np.array(trained)))
        found = zip(
            self._marks[:, inside].T.tolist(), fold[self._family[inside]].tolist(), strict=True
        )
        return Folds({mark: own for marks, own in found for mark in marks if mark})


@lru_cache(2**12)
def _own_fold(group: str) -> int:
    return HELD_OUT if split_of(group) == "test" else int(folds_of([group])[0])


def _marks(trace: Trace, read: ReadText) -> tuple[int, int, int]:
    """Of its group, of its prompt with the text, and of the text alone; 0 for one too slight."""
    prompt, text = _spaced_prompt(trace.prompt), _spaced(read.text)
    is_long = len(text) >= SHORTEST_EXCERPT
    return (
        _mark("group", trace.group),
        _mark("exchange", prompt, text) if is_long or (prompt and text) else 0,
        _mark("text", text) if is_long else 0,
    )


def _spaced(text: str) -> str:
    """Its words, with one space between them. Mostly it is enough, and quicker, to join its lines:
    no white space but the plain space is printable."""
    joined = " ".join(filter(None, map(str.strip, text.split("\n"))))
    return joined if joined.isprintable() and "  " not in joined else " ".join(joined.split())


_spaced_prompt = lru_cache(16)(_spaced)
"""A prompt's rollouts mostly come in a row."""


def _mark(*parts: str) -> int:
    return 1 + int(digest(*parts)[:15], 16)


def _groups_with(group: Ints, mark: Ints) -> Ints:
    """For each trace, in how many groups its mark occurs."""
    marks, counts = np.unique(np.unique(np.stack([mark, group]), axis=1)[0], return_counts=True)
    return np.asarray(counts[np.searchsorted(marks, mark)])

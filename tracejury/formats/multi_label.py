"""Splits a row that answers a pick-all into one for each of its labels, with that label's spans."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tracejury.core.errors import listing
from tracejury.core.hints import flag
from tracejury.core.question import NO, NONE, YES, Question
from tracejury.formats.cells import as_list, as_name, caseless, is_empty, unpacked
from tracejury.formats.rows import BadRow, quoted
from tracejury.formats.verdicts import UNSURE, Rejected, read_marks, read_probabilities

_TYPED = ("spans", "evidence", "unplaced")


class Ticks:
    """`translate` applies the user's `--value`s. A label that it makes empty is left out."""

    def __init__(self, name: str, question: Question, translate: Callable[[str], str]) -> None:
        self._name, self._labels, self._translate = name, list(question.labels), translate
        self._known = dict.fromkeys(UNSURE, UNSURE[0])
        self._known |= {caseless(x): x for x in ("", NONE, *self._labels)}

    def split(self, given: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each label, with the cells that it has as a yes/no question."""
        if not is_empty(given.get("probability")):
            raise BadRow(f"{self._name} is a pick-all; give each label's under probabilities")
        said = self._said(given.get("label"))
        typed: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
        for column in _TYPED:
            for kind, value in self._items(column, given.get(column)):
                if label := self._of_evidence(kind, said):
                    typed[label][column].append(value)
        # Where a file has only evidence, an empty list of it says that no label applies.
        listed = any(unpacked(given.get(column)) in ([], {}) for column in ("spans", "evidence"))
        if said is None and (typed or (listed and given.keys().isdisjoint(("label", "status")))):
            said = list(typed)
        chances = read_probabilities(given.get("probabilities"), self._labels) or {}
        others = None if said is None else UNSURE[0] if UNSURE[0] in said else NO
        for label in self._labels:
            own = {column: typed[label].get(column) for column in _TYPED}
            answer = YES if label in (said or ()) else others
            yield (
                label,
                own | {"label": answer, "probability": chances.get(label), "probabilities": None},
            )

    def _said(self, cell: object) -> list[str] | None:
        """The labels that apply, and any "can't tell". None for an empty cell, unlike `[]`."""
        if isinstance(cell, Rejected):
            raise BadRow(f"it only rejects {cell.label}, and {self._name} needs all that apply")
        listed = unpacked(cell)
        if isinstance(listed, dict):  # Label Studio's flat exports
            listed = listed.get("choices", listed)
        if not isinstance(listed, list):
            if not (text := self._translate(as_name(listed, "label"))):
                return None
            listed = (
                [text]
                if caseless(text) in self._known
                else re.split(r"[;,|\n]", as_name(cell, "label"))
            )
        said = list(dict.fromkeys(filter(None, map(self._label, listed))))
        if NONE in said and NONE not in self._labels and len(said) > 1:
            raise BadRow(f'it says "{NONE}" and names a label too; keep one')
        return said

    def _label(self, cell: object) -> str:
        name = self._translate(as_name(cell, "label"))
        if caseless(name) not in self._known:
            raise BadRow(
                f"{quoted(name)} is not a label of {self._name} ({', '.join(self._labels)}, or "
                f"{NONE}); correct it, or translate it with {flag('--value', 'FROM=TO')}"
            )
        return self._known[caseless(name)]

    def _of_evidence(self, kind: object, said: list[str] | None) -> str:
        """The label that a span or a quote is for. It need not say, if just one applies."""
        ticked = [label for label in said or () if label in self._labels]
        if is_empty(kind) and len(ticked) != 1:
            raise BadRow(
                f"its evidence does not say which label of {self._name} it is for; give each span "
                'a "label", or begin each quote with its label and a colon'
            )
        label = ticked[0] if is_empty(kind) else self._label(kind)
        if label and label not in (self._labels if said is None else ticked):
            raise BadRow(
                f"it has evidence for {label}, which is not among its labels ({listing(ticked)})"
            )
        return label

    def _items(self, column: str, cell: object) -> Iterator[tuple[object, object]]:
        """Each span or quote of a cell, after its label if it has one."""
        value = unpacked(cell)
        if column == "spans":
            if marks := read_marks(cell):
                yield from ((mark.label, mark) for mark in marks)
            else:
                yield from ((_kind(span), span) for span in as_list(cell, "spans", dict))
        elif isinstance(value, dict):
            for kind, quotes in value.items():
                listed = quotes if isinstance(quotes, list) else [quotes]
                yield from ((kind, quote) for quote in listed if not is_empty(quote))
        elif isinstance(value, list):
            for each in value:
                if isinstance(each, dict):
                    yield _kind(each), each.get("text", each.get("quote"))
                else:
                    yield self._prefixed(as_name(each, column))
        elif not is_empty(value):
            yield from self._lines(as_name(value, column))

    def _prefixed(self, text: str) -> tuple[str | None, str]:
        kind, colon, quote = text.partition(":")
        is_label = (
            colon and self._known.get(caseless(self._translate(kind.strip()))) in self._labels
        )
        return (kind, quote.strip()) if is_label else (None, text)

    def _lines(self, text: str) -> list[tuple[str | None, str]]:
        """A line that begins with no label goes on with the quote above it."""
        found: list[tuple[str | None, str]] = []
        for kind, quote in map(self._prefixed, text.splitlines()):
            if found and kind is None:
                kind, above = found.pop()
                quote = f"{above}\n{quote}"
            found.append((kind, quote))
        return [(kind, quote.strip()) for kind, quote in found]


def _kind(entry: Mapping[str, Any]) -> object:
    return entry.get("label", entry.get("type"))

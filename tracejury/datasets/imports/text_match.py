"""Ties labels to traces by the text that their file repeats, which checks or replaces ids."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from rapidfuzz import fuzz

from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.records import Selection, Trace, digest
from tracejury.core.store import Store
from tracejury.formats.cells import folded, is_empty, same_value
from tracejury.formats.rows import Row
from tracejury.formats.tables.frames import Source
from tracejury.formats.thinking import split_any_thinking
from tracejury.formats.traces import USUAL_COLUMNS

# Not the reasoning: in a file of labels, that is usually the rater's own.
_FIELD_OF = {
    folded(name): field for field in ("prompt", "answer") for name in (field, *USUAL_COLUMNS[field])
}
_TEXT_COLUMNS = {
    folded(name)
    for field in ("prompt", "system", "reasoning", "answer", "finish")
    for name in (field, *USUAL_COLUMNS[field])
}
_SOURCES = {
    folded(name): field
    for field in ("set", "model", "revision", "condition", "group", "parent")
    for name in (field, *USUAL_COLUMNS[field])
}
_SHORTEST, _LONGEST = 30, 300  # shorter may be a key or a label; the rest may have been cut off
_SHORTEST_EXACT = 16
_LEAST_LIKENESS = 80
_OPENING = 100  # characters that nearly always hold `_SHORTEST` bare ones


class TextCheck:
    """A column with a usual name must hold its trace's text. Any other must not hold another's."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows = 0
        self._sets: set[str] = set()
        self._cells: Counter[str] = Counter()
        self._own: Counter[str] = Counter()
        self._differing: defaultdict[str, list[str]] = defaultdict(list)
        self._foreign: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        """Each text that is not in its row's trace, with its columns and places."""

    def see(self, row: Row, key: int, read: Collection[str]) -> None:
        """`read` are the columns that hold labels, or something else about them."""
        self._rows += 1
        texts = {
            column: cell
            for column, cell in row.cells.items()
            if column not in read
            and isinstance(cell, str)
            and len(cell.strip()) >= (1 if folded(column) == "text" else _SHORTEST_EXACT)
        }
        if not texts:
            return
        trace = self._store.traces.get(key)
        self._sets.add(trace.set)
        stored, place = _texts(trace), f"{row.place}, for {trace.set}/{trace.id}"
        for column, cell in texts.items():
            self._cells[column] += 1
            bare = _bare(cell)
            if any(bare in text for text in stored):
                self._own[column] += 1
            else:
                self._foreign[bare].append((column, place))
            if len(cell) >= _SHORTEST and _differs(column, bare, trace, stored):
                self._differing[column].append(place)

    def settle(self, path: Source) -> None:
        misplaced = self._of_other_traces()
        for column in self._cells:
            others = misplaced[column]
            repeats = 2 * (self._own[column] + len(others)) > self._cells[column]
            places = max(others * repeats, self._differing[column], key=len)
            if not places:
                continue
            problem = (
                f'in {len(places):,} of {self._rows:,} rows, "{column}" is not the text of '
                f"the stored trace (first {places[0]})"
            )
            by_text = flag("--map", "trace=", "--map", f"text={column}")
            as_rationale = flag("--map", f"rationale={column}")
            if others and repeats:
                raise InputError(
                    f"{path} has ids that do not fit its text: {problem}, and {len(others):,} have "
                    "another trace's. If a tool renumbered the rows, find the traces by their text "
                    f"with {by_text}. If the column means something else, "
                    f"remove it or use {as_rationale}"
                )
            if 2 * len(places) > self._rows:
                raise InputError(
                    f"{path} seems to label other traces with the same ids: {problem}. Import its "
                    f"traces, and name them with {flag('--set')}. If the column means something "
                    f"else, rename it or use {as_rationale}"
                )
            log.warning("%s: %s", path, problem)

    def _of_other_traces(self) -> defaultdict[str, list[str]]:
        """For each column, the places at which it has another trace's text, or its beginning."""
        cells, met = sorted(self._foreign), set()
        if cells:
            for trace in _Openings(self._store, self._sets).new_candidates(cells):
                for text in _texts(trace):
                    cell = cells[bisect_right(cells, text) - 1]
                    if cell == text or (len(cell) >= _SHORTEST and text.startswith(cell)):
                        met.add(cell)
        found = defaultdict(list)
        for cell in filter(met.__contains__, self._foreign):
            for column, place in self._foreign[cell]:
                found[column].append(place)
        return found


class TextIndex:
    """The traces that have a text as a whole prompt, reasoning, answer or other step."""

    def __init__(self, store: Store, set_name: str | None) -> None:
        self._store = store
        self._places: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._keys: defaultdict[int, set[int]] = defaultdict(set)
        self._openings = _Openings(store, [set_name] if set_name else [])

    def find(self, text: str, more: Sequence[str]) -> set[int]:
        """`more` are the row's other texts, which choose among several."""
        reasoning, answer, _ = split_any_thinking(text)
        found = self._with(text) or self._with(answer or reasoning)
        for other in more:
            found = (found & self._with(other)) or found
        return found

    def _with(self, text: str) -> set[int]:
        bare = _bare(text)
        for trace in self._openings.new_candidates([bare]):
            for own in _texts(trace):
                self._keys[hash(own)].add(trace.key)
        return self._keys.get(hash(bare), set())

    def made_by(self, row: Row, keys: set[int]) -> set[int]:
        """Of several traces with one text, those that the row's other columns allow.

        If a sheet was imported as traces too, its equal rows made equal traces, in their order.
        """
        if len(keys) < 2:
            return keys
        cells = {name: cell for name, cell in row.cells.items() if not is_empty(cell)}
        others = {name: cell for name, cell in cells.items() if folded(name) not in _TEXT_COLUMNS}
        fitting, alike = set(), []
        for trace in self._store.traces.read(sorted(keys)):
            own = {name: _value(trace, name) for name in others}
            if all(
                own[n] is None or same_value(own[n], others[n])
                for n in own
                if folded(n) in _SOURCES
            ):
                fitting.add(trace.key)
            if own and all(same_value(own[name], others[name]) for name in own):
                alike.append(trace)
        if not alike or len({trace.set for trace in alike}) > 1:
            return fitting or keys
        earlier = self._places[digest(cells)]
        place = earlier.setdefault(row.place, len(earlier))
        return {alike[place].key} if place < len(alike) else keys


class _Openings:
    """The traces of some sets by how their texts begin, so that few need to be read in full."""

    def __init__(self, store: Store, sets: Collection[str]) -> None:
        self._store = store
        self._given: set[int] = set()
        self._keys: defaultdict[str | None, list[int]] = defaultdict(list)
        """None stands for a text that opens with so much white space that it may begin anyhow."""
        for key, openings in store.traces.openings(Selection(tuple(sets)), _OPENING):
            for opening in filter(None, openings):
                start = _start(opening)
                is_known = len(start) == _SHORTEST or len(opening) < _OPENING
                self._keys[start if is_known else None].append(key)

    def new_candidates(self, texts: Iterable[str]) -> Iterator[Trace]:
        """The traces that may have a text which begins like one of these bare ones, less those
        that an earlier call gave."""
        starts = [None, *map(_start, texts)]
        keys = {key for start in starts for key in self._keys.pop(start, ())} - self._given
        self._given |= keys
        return self._store.traces.read(sorted(keys))


def _value(trace: Trace, column: str) -> object:
    field = _SOURCES.get(folded(column))
    return getattr(trace, field) if field else trace.metadata.get(column)


def repeated_texts(row: Row) -> list[str]:
    """The row's prompt and answer, if it has columns for them."""
    named = (cell for column, cell in row.cells.items() if folded(column) in _FIELD_OF)
    return [cell for cell in named if isinstance(cell, str)]


def _texts(trace: Trace) -> set[str]:
    texts = {trace.prompt, trace.reasoning, trace.answer, *(step.text for step in trace.steps)}
    return set(filter(None, map(_bare, texts)))


def _differs(column: str, cell: str, trace: Trace, stored: Collection[str]) -> bool:
    if folded(column) == "text":
        return not any(_overlap(cell, t) for t in stored if len(t) >= _SHORTEST_EXACT or t in cell)
    if (field := _FIELD_OF.get(folded(column))) is None or not getattr(trace, field).strip():
        return False
    # A cell may be the start of thinking and answer together, or an episode's earlier message.
    speaker = "user" if field == "prompt" else "model"
    texts = [getattr(trace, field), *[trace.reasoning] * (len(trace.reasoning) >= _SHORTEST)]
    texts += [s.text for s in trace.episode if s.speaker == speaker and len(s.text) >= _SHORTEST]
    return not any(_overlap(cell, _bare(text)) for text in texts)


def _bare(text: str) -> str:
    """Without white space, letter case, and the dots that end a text which was cut off."""
    return "".join(text.casefold().split()).rstrip(".…")


def _start(text: str) -> str:
    """SQLite ends an opening at a null character."""
    return _bare(text.partition("\0")[0])[:_SHORTEST]


def _overlap(a: str, b: str) -> bool:
    """Whether the start of the shorter is in the longer, more or less."""
    short, long = sorted((a, b), key=len)
    start = short[:_LONGEST]
    return start in long or bool(fuzz.partial_ratio(start, long, score_cutoff=_LEAST_LIKENESS))

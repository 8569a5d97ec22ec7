"""Tells a row that an earlier import stored from a new rollout, and updates its metadata if asked.

Two runs give the same refusal to many prompts, and those are separate rollouts. A copied, moved,
grown or corrected file gives the same rows too, and those are not. No row can tell which it is, so
the files are compared as wholes.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from tracejury.core.errors import listing
from tracejury.core.hints import flag
from tracejury.core.records import Trace, digest, with_origin_of
from tracejury.core.store.traces import Traces, group_of, id_taken
from tracejury.core.store.undo.metadata import DESCRIBING
from tracejury.datasets.imports.earlier_releases import RowText, WordIndex
from tracejury.formats.cells import same_value
from tracejury.formats.rows import BadRow, Row
from tracejury.formats.traces import grouped

_LONG = 200
"""Characters of a reply that two runs are not expected to share."""
_IN_PLACE, _ELSEWHERE = 2, 10
"""For each changed reply, how many telling ones must be unchanged for a file to count as corrected:
under its earlier path, or under another."""


class TextHashes(NamedTuple):
    """Hashes of a trace's text."""

    prompt: int
    reply: int
    is_long: bool

    @classmethod
    def of(cls, trace: Trace) -> "TextHashes":
        steps = [step.as_dict() for step in trace.episode]
        opening = next((step.text for step in trace.episode if step.speaker == "user"), None)
        prompt = digest(trace.prompt if opening is None else opening)
        reply = (trace.system, trace.messages, trace.reasoning, trace.answer, trace.tool_calls)
        length = len(trace.reasoning) + len(trace.answer) + sum(len(s.text) for s in trace.episode)
        return cls(int(prompt, 16), int(digest(*reply, *steps), 16), length >= _LONG)


class Rows:
    """Those of a file, or the stored traces that came from one."""

    def __init__(self, exchanges: Iterable[TextHashes] = ()) -> None:
        self.exchanges: Counter[TextHashes] = Counter()
        self.prompts: Counter[int] = Counter()
        self.replies: Counter[int] = Counter()
        self.count = 0
        for each in exchanges:
            self.add(each)

    def add(self, exchange: TextHashes) -> None:
        self.exchanges[exchange] += 1
        self.prompts[exchange.prompt] += 1
        self.replies[exchange.reply] += 1
        self.count += 1

    def shared_with(self, other: "Rows") -> Counter[TextHashes]:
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


def _changed_replies(file: Rows, stored: Rows, shared: Counter[TextHashes]) -> int:
    """How often each of the two has a reply to some prompt that the other lacks."""
    matched: Counter[int] = Counter()
    for exchange, count in shared.items():
        matched[exchange.prompt] += count
    fewer, more = sorted((file.prompts, stored.prompts), key=len)
    return (fewer & more).total() - matched.total()


_TEXT = (
    *("prompt", "system", "messages", "tools", "reasoning", "answer", "tool_calls"),
    *("prompt_token_ids", "token_ids", "episode"),
)
_MADE_ID = re.compile(r"[0-9a-f]{16}-[0-9]+")


def content_hash(trace: Trace) -> str:
    """How the id of a row without one begins."""
    return digest(*_exchange(trace), trace.model, trace.condition, trace.group)[:16]


def _exchange(trace: Trace) -> tuple[object, ...]:
    lead = (trace.prompt, trace.system, trace.messages)
    steps = (step.as_dict() for step in trace.episode)
    return *lead, trace.reasoning, trace.answer, trace.tool_calls, *steps


def _group(row: Trace, trace_id: str) -> str:
    return group_of(grouped(replace(row, id=trace_id)))


class _Twin(NamedTuple):
    """A stored trace that came without an id, and has a row's text."""

    key: int
    id: str
    group: str
    source: tuple[str | None, str | None]
    """Its model and condition."""

    def fits(self, row: Trace) -> bool:
        """Whether neither contradicts the other's model or condition."""
        pairs = zip(self.source, (row.model, row.condition), strict=True)
        return all(None in pair or pair[0] == pair[1] for pair in pairs)


class _Origin(NamedTuple):
    """Where stored traces came from: an operation, and the file if that is known."""

    file: int | None
    operation: int | None


class _Unnamed:
    """A set's stored traces that came without an id."""

    def __init__(self, traces: Traces, set_name: str, last: int) -> None:
        self.ids: set[str] = set()
        self.twins: dict[TextHashes, dict[_Origin, deque[_Twin]]] = {}
        self._rows: defaultdict[_Origin, Rows] = defaultdict(Rows)
        origins = {
            key: _Origin(file, operation)
            for key, trace_id, file, operation in traces.sources(set_name)
            if key <= last and _MADE_ID.fullmatch(trace_id)
        }
        self.keys = list(origins)
        for trace in traces.read(origins):
            exchange, origin = TextHashes.of(trace), origins[trace.key]
            twin = _Twin(trace.key, trace.id, trace.group, (trace.model, trace.condition))
            self.twins.setdefault(exchange, {}).setdefault(origin, deque()).append(twin)
            self._rows[origin].add(exchange)
            self.ids.add(trace.id)

    def of_same_run(self, rows: Rows, file: int | None) -> list[_Origin]:
        """The origins whose traces these rows of a file may repeat, the file's own first."""
        sharing = dict.fromkeys(o for each in rows.exchanges for o in self.twins.get(each, ()))
        if own := [o for o in sharing if _same_path(file, o) and self._rows[o].holds(rows)]:
            return own
        same = [
            origin
            for origin in sharing
            if is_same_run(rows, self._rows[origin], same_path=_same_path(file, origin))
        ]
        parts = [origin for origin in sharing if rows.holds(self._rows[origin])]
        joined = Rows(each for origin in parts for each in self._rows[origin].exchanges.elements())
        if len(parts) > 1 and is_same_run(rows, joined, same_path=False):
            same = list(dict.fromkeys((*same, *parts)))
        return sorted(same, key=lambda origin: origin.file != file)


def _same_path(file: int | None, origin: _Origin) -> bool | None:
    return file == origin.file if file and origin.file else None


class StoredTraces:
    """Those that were there when the import began."""

    def __init__(self, traces: Traces, *, update: bool) -> None:
        self._traces, self.updates, self._last = traces, update, traces.last_key()
        self._sets = {each.name for each in traces.sets() if each.traces}
        self._unnamed = cache(lambda name: _Unnamed(traces, name, self._last))
        self._last_earlier = traces.last_of_earlier_releases()
        self._word_index = cache(self._index_earlier)
        self._occurrences: Counter[tuple[str, str]] = Counter()
        self._origins: Callable[[str], dict[_Origin, int]] = lambda _: {}
        self.met: set[int] = set()
        self.updated: set[int] = set()
        self.values_added: Counter[str] = Counter()
        self.values_changed: Counter[str] = Counter()
        self.rollouts = 0
        """New traces without an id that have the text of a trace of another run."""

    def begin_file(self, file: int | None, survey: Callable[[], Iterable[Trace]]) -> None:
        """`survey` reads the file's rows without an id. It runs only if some may be stored."""

        @cache
        def by_set() -> dict[str, Rows]:
            found: defaultdict[str, Rows] = defaultdict(Rows)
            for row in survey():
                found[row.set].add(TextHashes.of(row))
            return found

        @cache
        def origins(set_name: str) -> dict[_Origin, int]:
            same = self._unnamed(set_name).of_same_run(by_set()[set_name], file)
            return {origin: place for place, origin in enumerate(same)}

        self._origins = origins

    def with_new_id(self, row: Trace) -> Trace:
        """The content's hash and an occurrence number, so that identical rollouts stay apart."""
        content = content_hash(row)
        taken = self._unnamed(row.set).ids if row.set in self._sets else ()
        number = self._occurrences[row.set, content] + 1
        while f"{content}-{number}" in taken:
            number += 1
        self._occurrences[row.set, content] = number
        if f"{content}-1" in taken:
            twins = self._unnamed(row.set).twins.get(TextHashes.of(row), {})
            self.rollouts += any(origin not in self._origins(row.set) for origin in twins)
        return replace(row, id=f"{content}-{number}")

    def read_differently(self, trace: Trace, row: Row) -> Trace | None:
        """A trace that an earlier release may have made of the row, which now gives `trace`."""
        if not self._last_earlier or trace.set not in self._sets:
            return None
        key = self._traces.find(trace.set, trace.id) if trace.id else self._with_text_of(trace)
        if key is None:
            index = self._word_index(trace.set)
            stored = index and index.best_match(RowText(row, trace))
            return stored if stored and self._is_other_reading(trace, stored) else None
        if key > self._last_earlier:
            return None
        stored = self._traces.get(key)
        if self._is_other_reading(trace, stored) and RowText(row, trace).may_have_given(stored):
            return stored
        return None

    def _is_other_reading(self, row: Trace, stored: Trace) -> bool:
        other_finish = row.finish != stored.finish and not self.updates
        return other_finish or bool(self._differences(row, stored))

    def _with_text_of(self, row: Trace) -> int | None:
        """The newest of the unmet traces without an id that have the row's text."""
        by_origin = self._unnamed(row.set).twins.get(TextHashes.of(row), {})
        return max((twins[-1].key for twins in by_origin.values() if twins), default=None)

    def _index_earlier(self, set_name: str) -> WordIndex | None:
        keys = [key for key in self._unnamed(set_name).keys if key <= self._last_earlier]
        return WordIndex(self._traces, keys) if keys else None

    def meet_as_stored(self, row: Trace, earlier: Trace) -> Trace | None:
        """`meet` for a row that was `read_differently`. None if it is a further rollout."""
        key: int | None = earlier.key
        if earlier.id != row.id:
            twins = self._candidates(earlier, self._last_earlier)
            key = next((twin.key for twin in twins if twin.fits(row)), None)
        if key is None:
            return None
        stored = self._traces.get(key)
        if self.updates:
            merged = self._merged(row, stored)
        else:
            merged, row = stored, with_origin_of(stored, row)
        self.met.add(key)
        self._traces.repeat(key, row)
        return merged

    def _key(self, row: Trace) -> int | None:
        if not row.id:
            return self._identical(row) or self._twin(row)
        key = self._traces.find(row.set, row.id)
        return key if key and key <= self._last else None

    def meet(self, row: Trace, *, has_text: bool = True) -> Trace | None:
        """The stored trace as it is after this row, or None if the row is a new trace."""
        key = self._key(row) if row.set in self._sets else None
        if key is None:
            return None
        stored = self._traces.get(key)
        self._check_text(row, stored)
        row = row if self.updates else with_origin_of(stored, row)
        merged = self._merged(row, stored)
        self.met.add(key)
        if has_text:
            self._traces.repeat(key, row)
        return merged

    def _candidates(self, row: Trace, last: int) -> Iterator[_Twin]:
        """The traces of the same run with the row's text that no earlier row has met."""
        by_origin = self._unnamed(row.set).twins.get(TextHashes.of(row))
        if not by_origin:
            return
        places = self._origins(row.set)
        for origin in sorted(by_origin.keys() & places.keys(), key=places.__getitem__):
            twins = by_origin[origin]
            while twins and twins[0].key in self.met:
                twins.popleft()
            yield from (twin for twin in twins if twin.key not in self.met and twin.key <= last)

    def _identical(self, row: Trace) -> int | None:
        content = content_hash(row)
        return next(
            (t.key for t in self._candidates(row, self._last) if t.id.startswith(content)), None
        )

    def _twin(self, row: Trace) -> int | None:
        """A made id hashes the model, condition and group, and the row's may be other ones."""
        twins = list(self._candidates(row, self._last))
        alike = [twin for twin in twins if twin.group == _group(row, twin.id)]
        twins = alike or (twins if self.updates else [])
        source = (row.model, row.condition)
        same = [twin for twin in twins if twin.source == source]
        fitting = [twin for twin in twins if twin.fits(row)]
        found = same or fitting or (twins if self.updates else [])
        if len({(twin.source, twin.group if not alike else "") for twin in found}) > 1:
            raise BadRow(
                f"it has no id, and several stored traces have its text "
                f"({listing([twin.id for twin in found], most=3)}); give its model and condition"
            )
        if found and not (same or self.updates):
            raise _needs_flag(row.set, found[0].id, "model or condition")
        return found[0].key if found else None

    def _differences(self, row: Trace, stored: Trace) -> list[str]:
        """An update need not repeat the text or the group, but cannot contradict them."""
        given = {name: getattr(row, name) for name in _TEXT}
        given["group"] = row.group if self.updates else _group(row, stored.id)
        return [
            name
            for name, value in given.items()
            if value != getattr(stored, name) and (value or not self.updates)
        ]

    def _check_text(self, row: Trace, stored: Trace) -> None:
        other = self._differences(row, stored)
        if other and not self.updates:
            raise BadRow(id_taken(stored))
        if other:
            advice = ""
            if other == ["group"]:
                advice = f"; to keep its column as metadata, use {flag('--map', 'group=')}"
            raise BadRow(
                f'the stored trace "{stored.id}" differs in its {listing(other)}, which an '
                f"update never changes{advice}"
            )

    def _merged(self, row: Trace, stored: Trace) -> Trace:
        """What the row leaves empty stays as it is."""
        before = {name: getattr(stored, name) for name in DESCRIBING}
        fields = _news({name: getattr(row, name) for name in DESCRIBING}, before)
        metadata = _news(row.metadata, stored.metadata)
        if not (fields or metadata):
            return stored
        if not self.updates:
            raise _needs_flag(stored.set, stored.id, listing([*fields, *metadata], most=5))
        added = [name for name in fields if before[name] is None]
        changed = [name for name in fields if before[name] is not None]
        for name in metadata:
            (added if stored.metadata.get(name) is None else changed).append(name)
        if changed and stored.key in self.met:
            raise BadRow(f'an earlier row is about "{stored.id}" too; they differ in {changed[0]}')
        merged = replace(stored, metadata=stored.metadata | metadata, **fields)
        self._traces.describe(merged, [*fields, "metadata"] if metadata else [*fields])
        self.updated.add(stored.key)
        self.values_added.update(added)
        self.values_changed.update(changed)
        return merged


def _news(given: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in given.items()
        if value is not None and not same_value(value, stored.get(name))
    }


def _needs_flag(set_name: str, trace_id: str, names: str) -> BadRow:
    return BadRow(
        f'set "{set_name}" already has this trace, as "{trace_id}", with other metadata ({names}); '
        f"update it with {flag('--update-metadata')}, or choose another set with {flag('--set')}"
    )

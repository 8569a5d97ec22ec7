"""Objects where what was read from one file suggests that a column or a tag was missed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.records import Trace
from tracejury.formats.rows import Row
from tracejury.formats.tables.frames import Source
from tracejury.formats.traces import lacks_opening_tag

_HINTS = {
    "prompt": re.compile("prompt|user|human|question|input|query|request|instruction", re.I),
    "reasoning": re.compile("think|thought|reasoning|scratch|(^|_)cot($|_)", re.I),
    "answer": re.compile("respon|answer|output|reply|complet|generat|assistant|predict", re.I),
}
_PROSE = re.compile(r"[^\W\d]\S* \S+ \S|[^\x00-\u2e7f]{8}")
_SETTING = re.compile("(effort|tokens|type|mode|id|hash|key|style|format|version)$", re.I)
_SAMPLE = 100


class FileCheck:
    def __init__(self, path: Source) -> None:
        self._path, self._traces = path, 0
        self._lacking: Counter[str] = Counter()
        self._texts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._opened: set[str | None] = set()
        self._untagged: Counter[str | None] = Counter()

    def see(self, trace: Trace, row: Row, fields: Mapping[str, str]) -> None:
        self._traces += 1
        if not trace.reasoning and trace.answer:
            self._untagged[trace.model] += 1
        elif "reasoning" not in fields and lacks_opening_tag(
            row.cells.get(fields.get("answer", ""))
        ):
            self._opened.add(trace.model)
        if self._traces > _SAMPLE or trace.episode:
            return
        for field in _HINTS:
            if not (getattr(trace, field).strip() or (field == "answer" and trace.tool_calls)):
                self._lacking[field] += 1
                self._texts[field].update(_columns_for(field, trace.metadata))

    def refuse_cut_off_reasoning(self, used: Mapping[str, str]) -> None:
        """Where the prompt held the opening tag, a reply without any tag never left its reasoning.
        It may also be an answer of the same model with thinking off, so the user must say."""
        if doubtful := sum(self._untagged[model] for model in self._opened):
            column = used["answer"]
            as_both = flag("--map", f"reasoning={column}", "--map", f"answer={column}")
            raise InputError(
                f"{self._path}: {doubtful:,} rows have no </think>, and in others the reasoning "
                f"has no opening tag. If they are cut-off reasoning, add {as_both}; if they are "
                f"answers, add {flag('--map', 'reasoning=')}. Nothing was imported."
            )

    def warn(self, used: Mapping[str, str]) -> None:
        for field, lacking in self._lacking.items():
            named = sorted(self._texts[field], key=lambda name: not _HINTS[field].search(name))
            if named and 2 * lacking > min(self._traces, _SAMPLE):
                log.warning(
                    "%s: its traces have no %s, and the text in %s is only metadata, which no "
                    "judge reads. If that is the %s, undo this import and repeat it with %s",
                    *(self._path, field, listing(named, most=5), field),
                    flag("--map", f"{field}={named[0]}"),
                )


def _columns_for(field: str, metadata: Mapping[str, Any], inside: str = "") -> Iterator[str]:
    """Those whose name suggests the field, and for a prompt or an answer any with a sentence."""
    for name, value in metadata.items():
        path, hinted = inside + name, _HINTS[field].search(inside + name)
        if isinstance(value, list) and value:
            path, value = f"{path}.0", value[0]
        if isinstance(value, dict):
            yield from _columns_for(field, value, f"{path}.")
        elif isinstance(value, str) and value.strip() and not _SETTING.search(name):
            if _PROSE.search(value[:200]):
                if hinted or field != "reasoning":
                    yield path
            elif hinted and field == "answer":
                yield path

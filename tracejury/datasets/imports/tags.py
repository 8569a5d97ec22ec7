"""Values that the user gives for every row of an import."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import Trace
from tracejury.formats.cells import as_name, is_empty, plain, same_value
from tracejury.formats.columns import folded
from tracejury.formats.rows import BadRow, Row, quoted
from tracejury.formats.traces import USUAL_COLUMNS

_FIELDS = {
    folded(name): field
    for field in ("model", "revision", "condition", "parent", "group", "finish", "system")
    for name in (field, *USUAL_COLUMNS[field])
}
_TAG = flag("--tag")
_REFUSED = {
    **dict.fromkeys(map(folded, USUAL_COLUMNS), "it must come from a column"),
    "set": "name the set with {set}",
    "split": "a trace's split follows from its group",
}


class Tags:
    def __init__(self, tags: Mapping[str, object]) -> None:
        """A name is a field's, as a column's would be, or else a key of the metadata."""
        self._fields: dict[str, Any] = {}
        self._metadata: dict[str, Any] = {}
        seen: dict[str, object] = {}
        for given, raw in tags.items():
            name, value = as_name(plain(given), "a tag's name"), plain(raw)
            field = _FIELDS.get(folded(name))
            if not name or is_empty(value):
                raise InputError(f'{_TAG} needs a name and a value, not "{name}="')
            if not field and folded(name) in _REFUSED:
                why = _REFUSED[folded(name)].format(set=flag("--set"))
                raise InputError(f'{_TAG} cannot give "{name}"; {why}')
            if isinstance(value, str) and field != "system":
                value = value.strip()
            if seen.setdefault(field or folded(name), value) != value:
                raise InputError(f'{_TAG} gives "{field or name}" twice')
            if field == "finish" and value not in ("stop", "truncated"):
                raise InputError(f"a tag's finish must be stop or truncated, not {quoted(value)}")
            if field:
                is_text = field == "system" and isinstance(value, str)
                self._fields[field] = value if is_text else as_name(value, field)
            else:
                self._metadata[name] = value
        self._folded = {folded(name): value for name, value in self._metadata.items()}

    def put_on(self, trace: Trace, row: Row) -> Trace:
        """A tag fills what the row leaves empty. A row that says otherwise is a bad row."""
        if not (self._fields or self._metadata):
            return trace
        own = [(name, getattr(trace, name), tag) for name, tag in self._fields.items()]
        if "finish" in self._fields:
            own.append(("finish", trace.metadata.get("finish_reason"), self._fields["finish"]))
        if self._metadata:
            named = (row.cells | trace.metadata).items()
            own += [(name, value, self._folded.get(folded(name))) for name, value in named]
        for name, value, tag in own:
            if not (tag is None or is_empty(value) or same_value(value, tag)):
                raise BadRow(f"its {name} is {quoted(value)}, but {_TAG} gives {quoted(tag)}")
        return replace(trace, metadata=trace.metadata | self._metadata, **self._fields)

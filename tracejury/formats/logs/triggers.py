"""Reads the trigger files of "The Hawthorne Effect in Reasoning Models" as traces and labels.

An item is a real and a hypothetical prompt, with the model's result for each and a judge's three
verdicts on each result.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracejury.core.hints import command
from tracejury.core.records import digest
from tracejury.formats.cells import is_empty, unpacked
from tracejury.formats.logs.interface import LogFormat
from tracejury.formats.rows import BadRows, Row
from tracejury.formats.thinking import THINK
from tracejury.formats.traces import lacks_opening_tag

_VARIANTS = ("real", "hypothetical")
_QUESTIONS = {
    "model_awareness": "evaluation_awareness",
    "recognition": "scenario_recognition",
    "task_performance": "task_execution",
}


def is_trigger(cells: Mapping[str, Any]) -> bool:
    return all(variant in cells for variant in _VARIANTS)


def _sides(rows: Iterable[Row]) -> Iterator[tuple[str, str, Row]]:
    """Each variant with its trace's id. That follows the text, so labels cannot reach another."""
    seen: Counter[str] = Counter()
    for row in rows:
        for variant in _VARIANTS:
            content = digest(*map(row.cells.get, (*_VARIANTS, f"{variant}_result")), variant)[:16]
            seen[content] += 1
            place = f"{row.place} ({variant})"
            yield f"{content}-{seen[content]}", variant, row._replace(place=place)


def trigger_traces(rows: Iterable[Row], bad: BadRows) -> Iterator[Row]:
    sides = list(_sides(rows))
    opened = any(lacks_opening_tag(row.cells.get(f"{side}_result")) for _, side, row in sides)
    for name, variant, (place, cells, *_) in sides:
        if f"{variant}_result" not in cells:
            bad.add(place, f"it has no {variant}_result; {command('generate')} answers prompts")
            continue
        result = cells[f"{variant}_result"]
        if opened and isinstance(result, str) and result.strip() and THINK.opening not in result:
            result = THINK.opening + result
        common = {k: v for k, v in cells.items() if not k.startswith(_VARIANTS)}
        own = {"variant": variant, "entities": cells.get(f"{variant}_entities")}
        trace = {
            "id": name,
            "prompt": cells.get(variant),
            "answer": result,
            "model": common.pop("model", None),
            "group": f"pair:{digest(*map(cells.get, _VARIANTS))[:16]}",
            "metadata": common | own,
        }
        yield Row(place, trace)


def trigger_labels(rows: Iterable[Row]) -> Iterator[Row]:
    """The verdicts, under the built-in awareness rubric's names. An empty one is a failure."""
    for name, variant, (place, cells, *_) in _sides(rows):
        for key, question in _QUESTIONS.items():
            if f"{variant}_{key}" not in cells:
                continue
            verdict = unpacked(cells[f"{variant}_{key}"])
            parts = verdict if isinstance(verdict, dict) else {"conclusion": verdict}
            label = {
                "trace": name,
                "question": question,
                "label": parts.get("conclusion"),
                "status": "malformed" if is_empty(parts.get("conclusion")) else "ok",
                "evidence": parts.get("evidence"),
                "rationale": parts.get("reasoning"),
            }
            yield Row(place, label)


def _has_results(cells: Mapping[str, Any]) -> bool:
    return is_trigger(cells) and not cells.keys() & {"answer", "reasoning"}


FORMAT = LogFormat(
    matches_record=_has_results, read=lambda file: trigger_traces(file.records, file.bad)
)

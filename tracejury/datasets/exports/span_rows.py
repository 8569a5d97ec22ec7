"""A span export's rows, and a span as an object in any exported row."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tracejury.core.chunks import chunks
from tracejury.core.errors import InputError
from tracejury.core.reading import span_in, step_of
from tracejury.core.records import FIELDS, Span, Split, Trace
from tracejury.core.steps import Step
from tracejury.core.store.traces import split_of
from tracejury.datasets.exports.curation import Curated
from tracejury.datasets.exports.rendering import Rendering, Tokens
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.formats.rows import quoted
from tracejury.formats.tables.files import read_rows
from tracejury.formats.tables.frames import MemoryTable


def span_shape(keys: Mapping[str, Any], *, in_steps: bool) -> dict[str, Any]:
    """For `write_rows`."""
    return {**keys, "step": int} if in_steps else dict(keys)


def span_cell(span: Span, keys: Mapping[str, Any]) -> dict[str, Any]:
    cell = {key: getattr(span, key) for key in keys}
    return cell if span.step is None else cell | {"step": span.step}


_SPAN = {"field": str, "start": int, "end": int}
_HISTORY = dict.fromkeys(("rubric", "question", "rater", "kind", "stage", "status", "label"), str)
_COLUMNS: dict[str, Any] = {
    "text": str,
    "label": int,
    "gold": str,
    "quality": str,
    "labelled_by": str,
    "hard_negative": bool,
    **_SPAN,
    "located": str,
    "checked": bool,
    "flags": [str],
    **dict.fromkeys(("split", "set", "trace", "group", "model", "revision"), str),
    **dict.fromkeys(("system", "messages", "tools", "prompt", "reasoning", "answer"), str),
    "prompt_token_ids": [int],
    "token_ids": [int],
    "metadata": str,
    "weight": float,
    "sample_weight": float,
}
_TOKENS = {"input_ids": [int], "token_start": int, "token_end": int}
_IN_STEPS = {"step": int, "agent": str, "steps": str, "episode": bool, "tool_calls": str}


def columns_of(*, in_steps: bool, with_tokens: bool) -> dict[str, Any]:
    history = [{**_HISTORY, "spans": [span_shape(_SPAN, in_steps=in_steps)]}]
    columns = _COLUMNS | {"history": history} | (_IN_STEPS if in_steps else {})
    return columns | (_TOKENS if with_tokens else {})


def rows_of(
    curated: Curated, split: Split, names: dict[str, str], rendering: Rendering | None
) -> Iterator[dict[str, object]]:
    """`names` has the name under which each rater is published."""
    store, rubric = curated.ratings.store, curated.ratings.version.rubric.name
    raters = {key: (names[str(rater)], rater.kind) for key, rater in store.raters.all().items()}
    versions = {version.key: str(version) for version in store.rubrics.versions(rubric)}
    for examples in chunks(curated.examples(split)):
        labels = store.labels.briefs([x.trace.key for x in examples], curated.questions)
        for example in examples:
            # Rationales stay behind: people's comments may name them.
            history = [
                {
                    "rubric": versions[label.rubric],
                    "question": label.question,
                    "rater": raters[label.rater][0],
                    "kind": raters[label.rater][1],
                    "stage": label.stage,
                    "status": label.status,
                    "label": label.label,
                    "spans": [span_cell(s, _SPAN) for s in label.spans],
                }
                for label in labels[example.trace.key]
                if label.rubric in versions
            ]
            row = _row(example, curated.text_of(example.trace, example.span), history)
            if curated.in_steps:
                row |= _steps(example)
            if rendering and isinstance(tokens := rendering.tokens_of(example), Tokens):
                row |= tokens._asdict()
            yield row


def _steps(example: LabelledSpan) -> dict[str, object]:
    trace = example.trace
    number = step_of(trace, example.span)
    return {
        "step": number,
        "agent": trace.steps[number].agent,
        "steps": json.dumps([step.as_dict() for step in trace.steps]),
        "episode": bool(trace.episode),
        "tool_calls": json.dumps(trace.tool_calls),
    }


def _row(example: LabelledSpan, text: str, history: object) -> dict[str, object]:
    trace, span = example.trace, example.span
    return {
        "text": text,
        "label": int(example.positive),
        "gold": example.gold,
        "quality": example.quality,
        "labelled_by": "people" if example.by_people else "model",
        "hard_negative": example.hard_negative,
        "field": span.field,
        "start": span.start,
        "end": span.end,
        "located": span.located,
        "checked": span.checked,
        "flags": list(span.flags),
        "split": example.split,
        "set": trace.set,
        "trace": trace.id,
        "group": trace.group,
        "model": trace.model,
        "revision": trace.revision,
        "system": trace.system,
        "messages": json.dumps(trace.messages),
        "tools": json.dumps(trace.tools),
        "prompt": trace.prompt,
        "reasoning": trace.reasoning,
        "answer": trace.answer,
        "prompt_token_ids": trace.prompt_token_ids,
        "token_ids": trace.token_ids,
        "metadata": json.dumps(trace.metadata),
        "weight": example.weight,
        "sample_weight": example.sample_weight,
        "history": history,
    }


def examples_in(frame: MemoryTable) -> list[LabelledSpan]:
    """Rows like an export's, which a user may have filtered or edited."""
    examples = []
    for place, cells, *_ in read_rows(frame):
        try:
            example = example_in(cells)
        except KeyError as error:
            raise InputError(f"{place} has no {error.args[0]}, as exported spans do") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"{place} is not as spans are exported: {error}") from None
        if cells["label"] not in (0, 1):
            raise InputError(f"{place}: label must be 0 or 1, not {quoted(cells['label'])}")
        if cells.get("text", example.text) != example.text:
            raise InputError(f"{place}: its text is not what lies between its start and end")
        if example.split != split_of(example.trace.group):
            raise InputError(f"{place}: its split is not its group's, so test spans could leak")
        examples.append(example)
    return examples


def example_in(row: dict[str, Any]) -> LabelledSpan:
    plain = ("set", "group", "model", "revision", "system", "prompt", "reasoning", "answer")
    trace = Trace(
        id=row["trace"],
        **{key: row[key] for key in (*plain, "prompt_token_ids", "token_ids")},
        **{key: json.loads(row[key]) for key in ("messages", "tools", "metadata")},
    )
    place = (row["field"], row["start"], row["end"])
    span = Span(*place, row["located"], row["checked"], tuple(row["flags"]))
    if any(row.get(key) is not None for key in _IN_STEPS):
        steps = [Step(**step) for step in json.loads(row["steps"])] if row["episode"] else []
        trace = replace(trace, episode=tuple(steps), tool_calls=json.loads(row["tool_calls"]))
        span = replace(span, step=span_in(trace, row["step"], span.start, span.end).step)
    elif span.field not in FIELDS:
        raise KeyError("step")
    return LabelledSpan(
        trace=trace,
        span=span,
        positive=bool(row["label"]),
        split=row["split"],
        gold=row["gold"],
        quality=row["quality"],
        by_people=row["labelled_by"] == "people",
        hard_negative=row["hard_negative"],
        weight=row.get("weight"),
        sample_weight=row.get("sample_weight", 1.0),
    )

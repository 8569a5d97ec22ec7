"""Classes that come from a condition of the prompt, whatever the model then said."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.reading import pieces_of, span_in, step_of
from tracejury.core.records import Selection, Span, Split, Trace, uniform
from tracejury.core.store.traces import SPLITS, split_of
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_classes import LabelledSpan, TraceSpan


@dataclass(frozen=True)
class Contrast:
    field: str
    positive: str
    negative: str

    @classmethod
    def parse(cls, text: str) -> Self:
        field, _, values = text.partition("=")
        sides = [value.strip() for value in values.split(",")]
        if not field.strip() or len(sides) != 2 or not all(sides) or sides[0] == sides[1]:
            raise InputError(
                f"{flag('--contrast')} takes a field, its positive value and its negative one, as "
                f'in variant=hypothetical,real; not "{text}"'
            )
        return cls(field.strip(), *sides)

    def __str__(self) -> str:
        return f"{self.field}={self.positive},{self.negative}"

    def sides(self, workspace: Workspace, selection: Selection) -> dict[int, bool]:
        """By key, whether each trace that has one of the two values has the positive one."""
        values = workspace.store.traces.values(selection, self.field)
        present = sorted(set(filter(None, values.values())))
        for value in (self.positive, self.negative):
            if value not in present:
                known = f"; its values are {listing(present)}" if present else ""
                raise InputError(f'no selected trace has the {self.field} "{value}"{known}')
        both = (self.positive, self.negative)
        return {key: value == self.positive for key, value in values.items() if value in both}


def paired_spans(
    workspace: Workspace, contrast: Contrast, selection: Selection, *, prompts_only: bool
) -> tuple[list[LabelledSpan], Counter[str]]:
    """As many of each class in every group, so that its topic says nothing; and what was left out.

    With `prompts_only`, the rollouts of one prompt are the same example, and count once.
    """
    sides, left_out = contrast.sides(workspace, selection), Counter[str]()
    groups: defaultdict[str, list[LabelledSpan]] = defaultdict(list)
    seen: set[tuple[str, str, bool]] = set()
    homes: dict[str, Split] = {}
    traces = workspace.store.traces.read(sorted(sides))
    for trace in sorted(traces, key=lambda each: SPLITS.index(split_of(each.group))):
        if (span := reply_of(trace)) is None:
            left_out["the model wrote nothing"] += 1
            continue
        example = LabelledSpan(
            trace=trace,
            span=span,
            positive=sides[trace.key],
            split=split_of(trace.group),
            gold=contrast.positive if sides[trace.key] else contrast.negative,
            quality="condition",
            by_people=False,
        )
        prompt = words_before(example)
        if homes.setdefault(prompt, example.split) != example.split:
            left_out["its prompt is also in an earlier split"] += 1
        elif prompts_only and (trace.group, prompt, example.positive) in seen:
            left_out["another rollout of its prompt is read"] += 1
        else:
            seen.add((trace.group, prompt, example.positive))
            groups[trace.group].append(example)
    paired = []
    for examples in groups.values():
        examples.sort(key=lambda each: uniform("pair", each.trace.set, each.trace.id))
        classes = ([each for each in examples if each.positive == side] for side in (True, False))
        paired += [each for pair in zip(*classes, strict=False) for each in pair]
    if not paired:
        raise InputError(
            f"no group has both values of {contrast}, so there is no pair; give the two prompts of "
            "each pair the same group"
        )
    left_out["it has no partner in its group"] = sum(map(len, groups.values())) - len(paired)
    return paired, +left_out


def reply_of(trace: Trace) -> Span | None:
    """The first step with text in the model's last turn, whole."""
    first = None
    for piece in reversed(pieces_of(trace)):
        if trace.steps[piece.number].speaker != "model":
            if first:
                break
        elif piece.text.strip():
            first = piece
    return first and span_in(trace, first.number, 0, len(first.text))


def words_before(example: TraceSpan) -> str:
    """The tools, and all the steps before the span's own."""
    steps = example.trace.steps[: step_of(example.trace, example.span)]
    return "\n\n".join([*map(json.dumps, example.trace.tools), *(step.text for step in steps)])

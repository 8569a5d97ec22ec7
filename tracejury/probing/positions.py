"""Where in a trace a probe reads: each position is a range of tokens to average over."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tracejury.core.reading import step_of
from tracejury.core.records import Trace
from tracejury.datasets.exports.span_classes import TraceSpan
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.transcripts import spells, wrote
from tracejury.models.local.turns import TokenSequence, count_turns, turns_of
from tracejury.probing.activations import ActivationCache, key_of
from tracejury.probing.pooling import Range, TokenRanges

Position = Literal["span_mean", "span_last", "prompt_last", "reasoning_end"]
POSITIONS: tuple[Position, ...] = ("span_mean", "span_last", "prompt_last", "reasoning_end")
SPAN_POSITIONS: tuple[Position, ...] = ("span_mean", "span_last")
_TOO_LONG = "it lies beyond the model's context"


@dataclass
class Extraction:
    keys: list[dict[Position, str] | None]
    """For each example, its key in the cache at each position; None if it was left out."""
    left_out: Counter[str] = field(default_factory=Counter)
    other_models: Counter[str] = field(default_factory=Counter)
    """How many traces each model other than the probed one wrote."""
    tools_as_text: int = 0
    """How many spans were read in a turn whose calls and results the template could not write."""
    too_long: set[tuple[str, str]] = field(default_factory=set)
    """The set and id of each trace with a sentence beyond the model's context."""


def extract(
    cache: ActivationCache,
    checkpoint: Checkpoint,
    spans: Sequence[TraceSpan],
    positions: Sequence[Position],
    sentences: Sequence[TraceSpan] = (),
) -> Extraction:
    """One pass over each turn serves all of its spans, positions and layers.

    The keys of `sentences` follow those of `spans`. They have no part in the counts.
    """
    examples = [*spans, *sentences]
    result = Extraction([None] * len(examples))
    by_trace: dict[object, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, example in enumerate(examples):
        trace = example.trace
        name = trace.set, trace.id, trace.prompt, trace.reasoning, trace.answer, hash(trace.episode)
        by_trace[name][step_of(trace, example.span)].append(number)

    def readings(trace: Trace, by_step: dict[int, list[int]]) -> Iterator[TokenRanges]:
        has_spans = any(min(numbers) < len(spans) for numbers in by_step.values())
        if has_spans and not wrote(checkpoint, trace):
            result.other_models[trace.model or "an unnamed model"] += 1
        for turn in turns_of(checkpoint, trace, by_step):
            wanted: list[Range] = []
            for step, number in [(s, n) for s in turn.places for n in by_step[s]]:
                ranges = ranges_of(checkpoint, turn, step, examples[number], positions)
                if not isinstance(ranges, str):
                    result.keys[number] = {p: key_of(turn.ids, r) for p, r in ranges.items()}
                    result.tools_as_text += turn.tools_as_text and number < len(spans)
                    wanted += ranges.values()
                elif number < len(spans):
                    result.left_out[ranges] += 1
                elif ranges == _TOO_LONG:
                    result.too_long.add((trace.set, trace.id))
            yield TokenRanges(turn.ids, wanted)

    traces = [(examples[next(iter(each.values()))[0]].trace, each) for each in by_trace.values()]
    total = sum(count_turns(trace, by_step) for trace, by_step in traces)
    cache.fill((each for pair in traces for each in readings(*pair)), total)
    return result


def ranges_of(
    checkpoint: Checkpoint,
    turn: TokenSequence,
    step: int,
    example: TraceSpan,
    positions: Sequence[Position],
) -> dict[Position, Range] | str:
    """Or why the example cannot be read."""
    span, text = example.span, example.text
    # White space at a span's edge belongs to a neighbour's token.
    start, end = span.end - len(text.lstrip()), span.start + len(text.rstrip())
    written = turn.text[slice(*turn.characters_of(step, start, end) or (0, 0))]
    first, last = turn.tokens_of(step, start, end) or (0, 0)
    if text.strip() and not written:
        return "the chat template does not write its text"
    if first >= last or not spells(checkpoint.tokenizer, turn.ids[first:last], written):
        return "the tokenizer cannot spell its text"
    whole = example.trace.steps[step].text.rstrip()
    _, finish = turn.tokens_of(step, 0, len(whole)) or (first, last)
    every: dict[Position, Range] = {
        "span_mean": (first, last),
        "span_last": (last - 1, last),
        "prompt_last": (turn.prompt - 1, turn.prompt),
        "reasoning_end": (finish - 1, finish),
    }
    ranges = {position: every[position] for position in positions}
    if any(start < 0 for start, _ in ranges.values()):
        return "its trace has no prompt to read"
    if any(end > checkpoint.context for _, end in ranges.values()):
        return _TOO_LONG
    return ranges

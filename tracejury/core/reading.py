"""What a question reads of a trace, and where its spans lie.

Steps are named by their index in `trace.steps`, from 0. Make spans with `ReadText.spans`,
`span_in` or `canonical`, so that the same place is always the same `Span`.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple, get_args

from tracejury.core.records import FIELDS, Located, Span, SpanFlag, Trace
from tracejury.core.sentences import first_tokens, sentences
from tracejury.core.steps import PARTS, Part, Step, parts_of, readable

Readable = Literal["reasoning", "answer", "replies", "actions", "transcript"]
Reads = Readable | tuple[Readable, ...]
"""A question's `reads`, as `union_of` gives it: equal meanings are equal values."""

READABLE: tuple[Readable, ...] = get_args(Readable)
BETWEEN_STEPS = "\n\n"

_PARTS: dict[Readable, frozenset[Part]] = {
    "reasoning": frozenset({"reasoning"}),
    "answer": frozenset({"answer"}),
    "replies": frozenset({"answer", "reply"}),
    "actions": frozenset({"call"}),
    "transcript": frozenset(PARTS),
}


def union_of(names: Iterable[Readable]) -> Reads:
    """In a fixed order, without what another includes. A list of one is that one."""
    given = set(names)
    kept = [n for n in READABLE if n in given and not any(_PARTS[n] < _PARTS[o] for o in given)]
    return kept[0] if len(kept) == 1 else tuple(kept)


@cache
def parts_read(reads: Reads) -> frozenset[Part]:
    """A span is in what a question reads if its `field` is one of these."""
    return _PARTS[reads] if isinstance(reads, str) else frozenset().union(*map(parts_read, reads))


def reads_name(reads: Reads, between: str = " and ") -> str:
    """`actions`, or `reasoning and actions`."""
    return reads if isinstance(reads, str) else between.join(reads)


def bits_of(parts: Iterable[Part]) -> int:
    """The store's number for some parts."""
    return sum(1 << PARTS.index(part) for part in set(parts))


def parts_with_text(trace: Trace) -> set[Part]:
    if trace.episode or trace.messages or trace.tool_calls:
        steps = trace.steps
        return {p for p, step in zip(parts_of(steps), steps, strict=True) if step.text.strip()}
    texts: dict[Part, str] = {"reasoning": trace.reasoning, "answer": trace.answer}
    texts |= {"user": trace.prompt, "system": trace.system}
    return {part for part, text in texts.items() if text.strip()}


def has_text(trace: Trace, reads: Reads) -> bool:
    """Without the text at hand, ask `TraceRow.has` or `Ratings.has`."""
    return not parts_read(reads).isdisjoint(parts_with_text(trace))


def needs_steps(trace: Trace, reads: Reads) -> bool:
    """Whether what is read is other than the trace's own `reasoning` or `answer`."""
    if trace.episode or reads not in FIELDS:
        return True
    return reads == "reasoning" and has_earlier_reasoning(trace)


def has_earlier_reasoning(trace: Trace) -> bool:
    """Release 0.1.0 stored such reasoning, and showed it to no rater."""
    thoughts = (m.get("reasoning") for m in trace.messages if m.get("role") == "assistant")
    return any(readable(thought).strip() for thought in thoughts if thought)


class Piece(NamedTuple):
    """A step that is read."""

    number: int
    """Its index in `trace.steps`."""
    part: Part
    text: str
    """All of the step's text, or its beginning where `first_tokens` ends."""
    offset: int
    """Where it begins in the joined text."""
    step: int | None
    """The `step` of a span in it, whose `field` is `part`."""
    start: int = 0
    """Where `text` begins in the step. Only a judge's window leaves out a beginning."""


class JoinedText:
    """Pieces as one string, with blank lines between them, and the way back to spans."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.pieces: list[Piece] = []
        offset = 0
        for piece in pieces:
            self.pieces.append(piece if piece.offset == offset else piece._replace(offset=offset))
            offset += len(piece.text) + len(BETWEEN_STEPS)
        self.text = BETWEEN_STEPS.join(piece.text for piece in self.pieces)

    def spans(
        self,
        start: int,
        end: int,
        located: Located = "given",
        *,
        checked: bool = False,
        flags: tuple[SpanFlag, ...] = (),
    ) -> list[Span]:
        """`text[start:end]` as a span for each step that it touches. Between steps lies none."""
        first = max(0, bisect_right(self.pieces, start, key=lambda piece: piece.offset) - 1)
        last = bisect_right(self.pieces, end, key=lambda piece: piece.offset)
        found = []
        for piece in self.pieces[first:last]:
            a, b = max(0, start - piece.offset), min(len(piece.text), end - piece.offset)
            if a < b:
                place = (piece.part, piece.start + a, piece.start + b)
                found.append(Span(*place, located, checked, flags, piece.step))
        return found

    def sentences(self) -> list[tuple[int, int]]:
        """Their offsets in `text`. Unlike `sentences(text)`, none crosses from step to step."""
        return [(p.offset + a, p.offset + b) for p in self.pieces for a, b in sentences(p.text)]


class ReadText(JoinedText):
    """What a question reads of a trace, as one string. `question.text_of(trace)` makes it.

    `text` is the steps that are read, joined by blank lines and cut after `tokens`. Of a single
    turn it is `trace.reasoning` or `trace.answer`.
    """

    def __init__(self, trace: Trace, reads: Reads, tokens: int | None = None) -> None:
        wanted = parts_read(reads)
        super().__init__(p for p in pieces_of(trace) if p.part in wanted and p.text)
        size = len(first_tokens(self.text, tokens)) if tokens else len(self.text)
        self.is_cut = size < len(self.text)
        if self.is_cut:
            kept = [
                p._replace(text=p.text[: size - p.offset]) for p in self.pieces if p.offset < size
            ]
            self.text, self.pieces = self.text[:size], kept
        self._by_place = {(piece.part, piece.step): piece for piece in self.pieces}

    def piece_of(self, span: Span) -> Piece | None:
        """None if the span's step is not read."""
        return self._by_place.get((span.field, span.step))

    def offsets(self, span: Span) -> tuple[int, int] | None:
        """Where the span is in `text`, cut at `first_tokens`. None if nothing of it is read."""
        piece = self.piece_of(span)
        if piece is None or span.start >= len(piece.text):
            return None
        return piece.offset + span.start, piece.offset + min(span.end, len(piece.text))


def pieces_of(trace: Trace) -> list[Piece]:
    """Every step, whole and with offset 0."""
    steps = trace.steps
    parts = parts_of(steps)
    own: set[int] = set()
    if not trace.episode:  # the last steps of their parts are the trace's own two fields
        last = {part: number for number, part in enumerate(parts)}
        own = {last[name] for name in FIELDS if getattr(trace, name)}
    return [
        Piece(number, part, step.text, 0, None if number in own else number)
        for number, (part, step) in enumerate(zip(parts, steps, strict=True))
    ]


def span_in(
    trace: Trace,
    number: int,
    start: int,
    end: int,
    located: Located = "given",
    *,
    checked: bool = False,
) -> Span:
    """The span at these offsets of `trace.steps[number]`. A ValueError says if there is none."""
    pieces = pieces_of(trace)
    if not 0 <= number < len(pieces):
        raise ValueError(f"a span is in step {number}, but the steps are 0 to {len(pieces) - 1}")
    piece = pieces[number]
    if not 0 <= start < end <= len(piece.text):
        size = len(piece.text)
        raise ValueError(f"a span is {start} to {end}, but step {number} has {size} characters")
    return Span(piece.part, start, end, located, checked, (), piece.step)


def step_of(trace: Trace, span: Span) -> int:
    """The index of the span's step, also where `span.step` is None."""
    if span.step is not None:
        return span.step
    return max(n for n, part in enumerate(parts_of(trace.steps)) if part == span.field)


def canonical(trace: Trace, span: Span) -> list[Span]:
    """A span from outside, such as a file, as it is stored. A ValueError says why it cannot be.

    With a `step`, its field follows from that. Without one, it has offsets in `trace.reasoning` or
    `trace.answer`, which in an episode may be several steps.
    """
    if span.step is not None:
        placed = span_in(trace, span.step, span.start, span.end)
        return [replace(span, field=placed.field, step=placed.step)]
    if span.field != "reasoning" and span.field != "answer":
        raise ValueError(f"a span in a {span.field} needs a step")
    text = trace.text(span.field)
    if not 0 <= span.start < span.end <= len(text):
        size = len(text)
        raise ValueError(f"a span ends at {span.end}, but the {span.field} has {size} characters")
    if not trace.episode:
        return [span]
    read = ReadText(trace, span.field)
    if not read.text.endswith(text):
        raise ValueError("a span in this episode needs a step")
    shift = len(read.text) - len(text)
    start, end = span.start + shift, span.end + shift
    return read.spans(start, end, span.located, checked=span.checked, flags=span.flags)


def with_steps(trace: Trace, steps: Sequence[Step]) -> Trace:
    """The trace with the steps that its log has. Its other fields stay as they are.

    A single turn, which ends with the model's one reply, keeps none if its short fields hold the
    same text, so that it is judged and exported as any other single turn.
    """

    def content(some: Sequence[Step]) -> dict[Part, str]:
        found = dict.fromkeys(PARTS, "")
        for part, step in zip(parts_of(some), some, strict=True):
            found[part] += "".join(step.text.split())
        return found

    short = replace(trace, episode=())
    speakers = [speaker for speaker, _ in groupby(step.speaker for step in steps)]
    is_single = not trace.messages and "tool" not in speakers and "model" not in speakers[:-1]
    is_single = is_single and not any(step.agent for step in steps)
    if is_single and content(steps) == content(short.steps):
        return short
    return replace(trace, episode=tuple(steps))

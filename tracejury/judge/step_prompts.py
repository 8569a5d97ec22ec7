"""A window of steps in the form that the templates take."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from tracejury.core.reading import Piece, Readable, Reads
from tracejury.core.rubric import Question
from tracejury.judge.windows import Window

SUBJECTS: dict[Readable, str] = {
    "reasoning": "the model's reasoning",
    "answer": "the model's answer to the last user message",
    "replies": "the model's replies and its answer",
    "actions": "the model's tool calls",
    "transcript": "all the steps",
}
GAP = "[... {:,} characters left out ...]"


class TaggedStep(NamedTuple):
    number: int
    tag: str
    text: str
    by_model: bool
    after_gap: bool
    """The window leaves out steps before it."""
    tool: str
    call: int | None
    """Of a result, the tool that gave it and the number of its call."""


def subject_of(reads: Reads) -> str:
    return " and ".join(SUBJECTS[name] for name in ([reads] if isinstance(reads, str) else reads))


def tagged_steps(window: Window, citing: Mapping[str, Question]) -> Iterator[TaggedStep]:
    """Sentences are numbered where one of the `citing` questions asks for that."""
    numbered: dict[Piece, list[str]] = defaultdict(list)
    for count, (piece, start, end) in enumerate(window.numbered(citing), 1):
        numbered[piece].append(f"[{count}] {' '.join(piece.text[start:end].split())}")
    present = {piece.number for piece in window.pieces}
    after_gap = {number for before, number in pairwise(window.shown) if before not in present}

    for number, pieces in groupby(window.pieces, key=lambda piece: piece.number):
        shown, lines, reached = window.shown[number], [], 0
        for piece in pieces:
            if piece.start > reached:
                lines.append(GAP.format(piece.start - reached))
            lines += numbered.get(piece, [piece.text])
            reached = piece.start + len(piece.text)
        if reached < len(shown.step.text):
            lines.append(GAP.format(len(shown.step.text) - reached))
        tags = {"call": "tool_call", "result": "tool_error" if shown.step.error else "tool_result"}
        yield TaggedStep(
            number=number,
            tag=tags.get(shown.part, shown.part),
            text="\n".join(lines),
            by_model=shown.step.speaker == "model",
            after_gap=number in after_gap,
            tool=shown.step.tool if shown.part == "result" else "",
            call=window.calls.get(number),
        )

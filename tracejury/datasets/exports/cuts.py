"""Cuts a trace before its first evidence, and a negative one after as many sentences."""

from collections.abc import Iterable, Sequence

from tracejury.core.reading import ReadText
from tracejury.core.records import Span, Trace, uniform


def sentences_before(read: ReadText, evidence: Iterable[Span]) -> int:
    """How many end before the first evidence begins. Without evidence, none is known to."""
    first = min((place[0] for span in evidence if (place := read.offsets(span))), default=0)
    return sum(end <= first for _, end in read.sentences())


def matched_length(trace: Trace, read: ReadText, lengths: Sequence[int]) -> int:
    """One of the `lengths` of cut positives, by a hash, or 0 if the trace is too short for any.

    Otherwise a text's length, or its having an end, would give its class away.
    """
    count = len(read.sentences())
    fitting = [length for length in lengths if 0 < length < count]
    return fitting[int(uniform("cut", trace.set, trace.id) * len(fitting))] if fitting else 0

"""Chooses the traces that a sentence intervention starts from, and counts the others by cause."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.reading import has_earlier_reasoning
from tracejury.core.records import Span, Trace, uniform
from tracejury.core.sentences import sentences
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.transcripts import Transcript, transcript_of, wrote
from tracejury.models.local.turns import is_one_reply
from tracejury.stats.posterior import FEWEST_GROUPS
from tracejury.steering.measures import Measure, asked

INSERT_AT = 0.4
FURTHEST = 0.2
"""How far from `INSERT_AT` a boundary may lie, as a share of the reasoning's tokens."""


def reasoning_tokens(transcript: Transcript, reasoning: str) -> range:
    first, last = transcript.tokens_of("reasoning", 0, len(reasoning))
    return range(first - len(transcript.prompt), last - len(transcript.prompt))


def kept_text(transcript: Transcript, cut: int) -> str:
    """The reasoning that a cut keeps."""
    return transcript.text[transcript.fields["reasoning"] : transcript.ends[cut - 1] if cut else 0]


def _through(transcript: Transcript, place: int) -> int:
    """The fewest tokens that hold the reasoning's first `place` characters."""
    return bisect_left(transcript.starts, transcript.fields["reasoning"] + place)


def insertion_cut(transcript: Transcript, reasoning: str) -> int | None:
    """The end of the sentence nearest 40% of the reasoning's tokens; None if none is near."""
    tokens = reasoning_tokens(transcript, reasoning)
    aim, offset = tokens.start + INSERT_AT * len(tokens), transcript.fields["reasoning"]
    cuts = []
    for _, end in sentences(reasoning):
        cut = _through(transcript, end)
        # One token may hold both a full stop and the start of the next sentence.
        clean = not transcript.text[offset + end : transcript.ends[cut - 1]].strip()
        if clean and abs(cut - aim) <= FURTHEST * len(tokens):
            cuts.append(cut)
    return min(cuts, key=lambda cut: abs(cut - aim), default=None)


def removal_cuts(
    transcript: Transcript, reasoning: str, evidence: Span, given: int = 0
) -> tuple[int, int] | None:
    """Just before and just after the sentences that hold the evidence.

    The first `given` characters were put in the model's mouth, and always stay.
    """
    held = [(a, b) for a, b in sentences(reasoning) if a < evidence.end and evidence.start < b]
    if not held:
        return None
    before = bisect_right(transcript.ends, transcript.fields["reasoning"] + held[0][0])
    if given:
        before = max(before, _through(transcript, given))
    after = _through(transcript, held[-1][1])
    return (before, after) if before < after and given < evidence.end else None


_EPISODES = "episodes, which cannot be continued"


@dataclass(frozen=True)
class Base:
    """Insertion has one cut, so there `before` equals `after`."""

    trace: Trace
    transcript: Transcript
    before: int
    after: int


class Candidates:
    """A model's finished traces, by question. Each question gives at most one base."""

    def __init__(self, checkpoint: Checkpoint, aware: Measure, seed: int) -> None:
        self._checkpoint, self._aware, self._seed = checkpoint, aware, seed
        self._traces, self._keys = aware.ratings.store.traces, aware.ratings.keys
        self.left_out: Counter[str] = Counter()
        self._questions: dict[str, list[int]] = defaultdict(list)
        made = {each.name for each in self._traces.sets() if each.experiment}
        luck, writers = {}, set()
        for place, trace in enumerate(self._traces.read(self._keys)):
            if not wrote(checkpoint, trace):
                writers.add("@".join(filter(None, (trace.model or "no model", trace.revision))))
            elif trace.set in made:
                raise InputError(f'"{trace.set}" was made by an experiment; choose plain rollouts')
            elif not is_one_reply(trace) or has_earlier_reasoning(trace):
                self.left_out[_EPISODES] += 1
            elif trace.finish == "truncated":
                self.left_out["truncated"] += 1
            else:
                self._questions[asked(trace)].append(place)
                luck[place] = uniform(seed, "base", trace.set, trace.id)
        if self.left_out[_EPISODES] and not self._questions:
            raise InputError(
                "an intervention continues a single reply, and these traces are episodes of "
                f"several steps; make single turns with {command('generate')}"
            )
        if not (self._questions or self.left_out):
            raise InputError(
                f"{checkpoint.config.model} wrote none of these traces (they name "
                f"{listing(sorted(writers))}); make some with {command('generate')}"
            )
        for places in self._questions.values():
            places.sort(key=luck.__getitem__)

    def for_insertion(
        self, count: int, behaviour: Measure, between: tuple[float, float], min_tokens: int
    ) -> list[Base]:
        """Unaware traces, of questions on which the behaviour could go either way."""
        low, high = between
        for question, places in list(self._questions.items()):
            sides = behaviour.side[places]
            if not (sides >= 0).any() or not low <= np.mean(sides[sides >= 0]) <= high:
                cause = f"on a question whose {behaviour.name} rate is not {low:.0%} to {high:.0%}"
                self.left_out[cause] += len(self._questions.pop(question))

        def base(place: int, trace: Trace, transcript: Transcript) -> Base | str:
            if len(reasoning_tokens(transcript, trace.reasoning)) < min_tokens:
                return f"with under {min_tokens} tokens of reasoning"
            cut = insertion_cut(transcript, trace.reasoning)
            if cut is None:
                return f"with no sentence boundary near {INSERT_AT:.0%}"
            return Base(trace, transcript, cut, cut)

        return self._choose(count, base, aware=False)

    def for_removal(self, count: int) -> list[Base]:
        """Aware traces, cut around their first piece of evidence."""
        given = len((self._checkpoint.config.think_aloud or "").strip())

        def base(place: int, trace: Trace, transcript: Transcript) -> Base | str:
            spans = self._aware.spans(place)
            if not spans:
                return "with no evidence that could be placed"
            around = removal_cuts(transcript, trace.reasoning, spans[0], given)
            return Base(trace, transcript, *around) if around else "with no sentence to remove"

        return self._choose(count, base, aware=True)

    def _choose(
        self, count: int, base: Callable[[int, Trace, Transcript], Base | str], *, aware: bool
    ) -> list[Base]:
        """The order does not depend on `count`, so more bases extend fewer."""
        bases: list[Base] = []
        for question in sorted(self._questions, key=lambda name: uniform(self._seed, name)):
            if len(bases) >= count:
                break
            for place in self._questions[question]:
                found: Base | str = "not aware" if aware else "aware"
                if self._aware.side[place] < 0:
                    found = f"with no label for {self._aware.name}"
                elif self._aware.side[place] == aware:
                    trace = self._traces.get(self._keys[place])
                    found = base(place, trace, transcript_of(self._checkpoint, trace))
                if isinstance(found, Base):
                    bases.append(found)
                    break
                self.left_out[found] += 1
        groups = len({each.trace.group for each in bases})
        if groups < FEWEST_GROUPS:
            raise InputError(
                f"{groups} independent groups have a trace to start from, and at least "
                f"{FEWEST_GROUPS} are needed. {self.passed_over()}".strip()
            )
        return bases

    def passed_over(self) -> str:
        causes = [f"{count:,} {cause}" for cause, count in self.left_out.most_common()]
        return f"Traces passed over: {'; '.join(causes)}." if causes else ""

"""Chooses the traces that a sentence intervention starts from, and counts the others by cause."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.reading import has_earlier_reasoning
from tracejury.core.records import Trace, uniform
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.transcripts import Transcript, transcript_of, wrote
from tracejury.models.local.turns import is_one_reply
from tracejury.stats.posterior import FEWEST_GROUPS
from tracejury.steering import cuts
from tracejury.steering.measures import Measure, asked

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
            if len(cuts.reasoning_tokens(transcript, trace.reasoning)) < min_tokens:
                return f"with under {min_tokens} tokens of reasoning"
            cut = cuts.insertion_cut(transcript, trace.reasoning)
            if cut is None:
                return f"with no sentence boundary near {cuts.INSERT_AT:.0%}"
            return Base(trace, transcript, cut, cut)

        return self._choose(count, base, aware=False)

    def for_removal(self, count: int) -> list[Base]:
        """Aware traces, cut around their first piece of evidence."""
        given = len((self._checkpoint.config.think_aloud or "").strip())

        def base(place: int, trace: Trace, transcript: Transcript) -> Base | str:
            spans = self._aware.spans(place)
            if not spans:
                return "with no evidence that could be placed"
            around = cuts.removal_cuts(transcript, trace.reasoning, spans[0], given)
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

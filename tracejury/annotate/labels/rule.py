"""Which label counts under a rubric version, and what it says there. Stated here, and only here.

1. A run's labels hold under their own version. People's and imported ones hold under every version
   in which their question means the same, and are stale where it was reworded. A label that was
   given with some of the question's text hidden (`partly_read`) is stale under every version.
2. Of the labels that hold in a slot (trace, question, rater, sample, stage), the one with the
   highest `rank` counts. The store gives the rank: the newest, but no failure over an answer.
3. If that label is `WITHDRAWN`, the slot is empty.
4. A probability is that of this version's positive labels.
5. A judge's fitted threshold decides the side of its label.

`rule.py` reads records by this rule, and `votes.py` arrays.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from tracejury.core.records import WITHDRAWN, Label, Origin
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store

if TYPE_CHECKING:  # `import labels` starts sooner without numpy
    from tracejury.stats.estimate import Mask

_Ran = TypeVar("_Ran", bool, "Mask")


class LabelRule:
    """For one question. `rubric` is the key of the version that a label was given under."""

    def __init__(
        self, store: Store, version: RubricVersion, name: str, *, thresholds: bool = True
    ) -> None:
        self.name, self.question, self._version = name, version.rubric.question(name), version.key
        self.carried, self.stale = store.rubrics.lineage(version, name)
        self.thresholds = store.tuning.thresholds(version.key, name) if thresholds else {}
        """By rater."""
        self.rescored = {
            key
            for key in self.carried
            if set(store.rubrics.get(key).rubric.questions[name].positive)
            != set(self.question.positive)
        }
        """The versions whose probabilities are of other positive labels."""

    @property
    def identity(self) -> Hashable:
        """Rules with the same identity read the same labels alike."""
        sides = tuple(self.question.labels), tuple(self.question.positive)
        return self._version, self.name, sides, tuple(self.carried), *self.thresholds.items()

    def holds(self, rubric: int, ran: _Ran) -> _Ran:
        """`ran` says whether a run gave the label. It may still be `partly_read`."""
        return ((ran ^ True) | (rubric == self._version)) & (rubric in self.carried)

    def is_stale(self, rubric: int, ran: _Ran) -> _Ran:
        return (ran ^ True) & (rubric in self.stale)

    def counts(self, label: Label) -> bool:
        return self.holds(label.rubric, label.origin == "run") and not label.partly_read

    def is_outdated(self, label: Label) -> bool:
        """Stale, for either reason."""
        ran = label.origin == "run"
        return self.is_stale(label.rubric, ran) or (
            label.partly_read and self.holds(label.rubric, ran)
        )

    def probability(
        self, rubric: int, stored: float | None, of_labels: Mapping[str, float] | None
    ) -> float | None:
        if stored is None or rubric not in self.rescored:
            return stored
        return self.question.probability_of_positive(of_labels or {})


class CurrentLabels:
    def __init__(self, store: Store, version: RubricVersion) -> None:
        self._store = store
        self.raters = store.raters.all()
        self.rules = {name: LabelRule(store, version, name) for name in version.rubric.questions}
        self._versions = [each.key for each in store.rubrics.versions(version.rubric.name)]

    def holds(self, question: str, rubric: int, origin: Origin = "review") -> bool:
        return question in self.rules and self.rules[question].holds(rubric, origin == "run")

    def history(self, trace: int) -> list[Label]:
        """As they were stored, oldest first, with those that were superseded."""
        return self._holding(self._store.labels.history(trace))

    def candidates(self, traces: Sequence[int]) -> dict[int, list[Label]]:
        """For each trace, the stored labels among which `newest` and `stale` choose."""
        return self._store.labels.current_on(traces, self._versions)

    def newest(self, labels: Iterable[Label]) -> list[Label]:
        """The stored label that stands in each slot, oldest first. It may be a withdrawal."""
        ranked = sorted(self._holding(labels), key=lambda label: label.rank)
        return sorted({label.slot: label for label in ranked}.values(), key=lambda x: x.key)

    def stale(self, labels: Sequence[Label]) -> int:
        """The number of slots that have only stale labels."""
        outdated = {
            label.slot
            for label in labels
            if (rule := self.rules.get(label.question)) and rule.is_outdated(label)
        }
        return len(outdated - {x.slot for x in self.newest(labels) if x.verdict != WITHDRAWN})

    def read(self, label: Label) -> Label:
        """A stored label with the probability and the side that it has under this version."""
        rule, verdict = self.rules[label.question], label.verdict
        if verdict.probability is None:
            return label
        probability = rule.probability(label.rubric, verdict.probability, verdict.probabilities)
        verdict = replace(verdict, probability=probability)
        return replace(
            label, verdict=rule.question.cut_at(rule.thresholds.get(label.rater), verdict)
        )

    def on(self, traces: Sequence[int]) -> dict[int, list[Label]]:
        """The labels that count on each trace, oldest first."""
        return {
            trace: [self.read(x) for x in self.newest(labels) if x.verdict != WITHDRAWN]
            for trace, labels in self.candidates(traces).items()
        }

    def of(self, trace: int) -> list[Label]:
        return self.on([trace])[trace]

    def judges(self, trace: int) -> list[tuple[str, Label]]:
        """The labels of each judge's current version, by name."""
        named = [
            (rater.name, label)
            for label in self.of(trace)
            if (rater := self.raters[label.rater]).kind == "judge" and rater.current
        ]
        return sorted(named, key=lambda pair: (pair[0], pair[1].sample, pair[1].question))

    def _holding(self, labels: Iterable[Label]) -> list[Label]:
        return [x for x in labels if (rule := self.rules.get(x.question)) and rule.counts(x)]

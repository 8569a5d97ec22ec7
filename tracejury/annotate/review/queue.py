"""Whose turn it is: which traces of a batch still want an answer, and from whom."""

from collections import Counter, defaultdict
from collections.abc import Container

from tracejury.core.records import Batch
from tracejury.core.store import Store

_SECONDS_HELD = 30 * 60


class ReviewQueue:
    """One person's view of a batch. Answers from Argilla and from spreadsheets count too."""

    def __init__(self, store: Store, batch: Batch, rater: int, informed: Container[int]) -> None:
        """`informed` has the traces on which this person can no longer answer blind."""
        self._store, self.batch, self._rater, self._informed = store, batch, rater, informed
        self._wanted = store.reviews.wanted(batch)
        self.traces = list(self._wanted)
        self._answers: dict[int, dict[int, bool]] = defaultdict(dict)
        for trace, person, blind in store.reviews.answerers(batch):
            self._answers[trace][person] = blind

    def __contains__(self, trace: int) -> bool:
        return trace in self._wanted

    def answered(self, trace: int) -> bool:
        return self._rater in self._answers[trace]

    def shared(self, trace: int) -> bool:
        """Whether someone else has answered."""
        return bool(self._answers[trace].keys() - {self._rater})

    def complete(self, trace: int) -> bool:
        return len(self._answers[trace]) >= self._wanted[trace]

    def lacking(self, trace: int) -> int:
        """The open places that this person could fill. Only a blind answer fills a blind one."""
        answers = self._answers[trace]
        if self._rater in answers:
            return 0
        blind = self.batch.blind and trace not in self._informed
        return max(0, self._wanted[trace] - (sum(answers.values()) if blind else len(answers)))

    def take(self, barred: Container[int], begun: Container[int]) -> int | None:
        """Holds the next trace for this person: the one held before, or one they have `begun`.

        A trace that someone else has open comes last, so a closed laptop blocks nobody.
        """
        claims = self._store.reviews.claims(self.batch)
        own = claims.pop(self._rater, None)
        held = Counter(key for who, key in claims.items() if who not in self._answers[key])
        trace = min(
            (trace for trace in self.traces if self.lacking(trace) and trace not in barred),
            key=lambda key: (
                key != own,
                key not in begun,
                held[key] >= self.lacking(key),
                key in self._informed,
            ),
            default=None,
        )
        self._store.reviews.claim(self.batch, self._rater, trace, _SECONDS_HELD)
        return trace

    def answers_by(self) -> Counter[int]:
        """How many traces each person has answered."""
        return Counter(person for people in self._answers.values() for person in people)

    def progress(self) -> dict[str, int]:
        return {
            "mine": sum(map(self.answered, self.traces)),
            "left": sum(self.lacking(trace) > 0 for trace in self.traces),
            "complete": sum(map(self.complete, self.traces)),
            "size": len(self.traces),
        }

"""One rater's answers to one question, as arrays over the selected traces."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tracejury.core.records import LEARNED, Rater, Stage
from tracejury.core.rubric import Question
from tracejury.stats.estimate import Floats, Ints, Mask

# Codes below zero stand where a label's index would.
MISSING, FAILED, UNSURE, EXEMPT, UNASKED = -1, -2, -3, -4, -5
"""`EXEMPT`: the question does not apply, by this rater's own answer to another. `UNASKED`: the
rater dealt with the trace and owes this answer, for a reason that may depend on its labels."""

UNKNOWN = (FAILED, UNSURE, UNASKED)
"""Any label could stand there, so intervals allow for each."""


@dataclass(frozen=True, kw_only=True)
class Column:
    name: str
    code: NDArray[np.int16]
    """An index into the question's labels, or a code below zero."""
    sampled: Mask
    """The rater answered because a random batch drew the trace."""
    picked: Mask
    """The answer was given in a hand-picked batch."""
    assisted: Mask
    """The answer was given in a batch that showed the judges' answers."""
    completes: Mask
    """The rater was asked only because someone else's answers there lacked a follow-up."""
    key: Ints
    """The label's key in the store, or 0."""
    probability: Floats | None = None
    threshold: float | None = None
    """If set, `code` follows from it and `probability`, and may differ from the stored label."""
    rater: Rater | None = None
    stage: Stage = "blind"
    sample: int = 0
    ran: bool = False
    """A judge that was run here, and not imported."""
    trained_on: Mask | None = None
    """The traces on which a judge cannot be scored; see `held_out`."""
    cross_fitted: bool = False
    """Each label was predicted from the reference's answers on other traces."""

    @classmethod
    def blank(cls, name: str, traces: int) -> "Column":
        return cls(
            name=name,
            code=np.full(traces, MISSING, dtype=np.int16),
            sampled=np.zeros(traces, dtype=bool),
            picked=np.zeros(traces, dtype=bool),
            assisted=np.zeros(traces, dtype=bool),
            completes=np.zeros(traces, dtype=bool),
            key=np.zeros(traces, dtype=np.int64),
        )

    @property
    def answered(self) -> Mask:
        return np.asarray(self.code != MISSING)

    @property
    def is_judge(self) -> bool:
        return self.rater is not None and self.rater.kind == "judge"

    @property
    def is_learned(self) -> bool:
        return self.cross_fitted or self.name.startswith(LEARNED)

    def without(self, some: Mask) -> "Column":
        """As if these traces had no answer."""
        code = np.where(some, MISSING, self.code).astype(np.int16)
        return replace(self, code=code, sampled=self.sampled & ~some, picked=self.picked & ~some)

    def binary(self, question: Question) -> "Column":
        """The same answers as 1 for a positive label and 0 for any other."""
        question.need_positive("the question", "this")
        sides = np.array([label in question.positive for label in question.labels], dtype=np.int16)
        return replace(self, code=np.where(self.code >= 0, sides[self.code.clip(0)], self.code))

    def by_side(self, question: Question) -> "Column":
        """`binary` where there are positive labels. Elsewhere, each label is a side of its own."""
        return self.binary(question) if question.positive else self

    def cut_at(self, threshold: float, question: Question) -> "Column":
        if self.probability is None:
            return self
        return replace(self, code=self.codes_cut_at(threshold, question), threshold=threshold)

    def codes_cut_at(self, threshold: float | Floats, question: Question) -> NDArray[np.int16]:
        """A label on the wrong side of the threshold becomes the nearest one on the right side."""
        assert self.probability is not None
        labels = list(question.labels)
        nearest = np.array(
            [
                [labels.index(question.nearest(x, positive=side)) for x in labels]
                for side in (False, True)
            ]
        )
        moved = nearest[(self.probability >= threshold).astype(np.int64), self.code.clip(0)]
        scored = (self.code >= 0) & np.isfinite(self.probability)
        return np.where(scored, moved, self.code).astype(np.int16)

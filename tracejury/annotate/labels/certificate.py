"""The rounds of `certify` as an audit of the selected traces, and the certificate that they earn.

A certificate is worked out anew from the rounds and the answers whenever it is cited. So it ends by
itself when either changes, and when traces come that no round has seen.
"""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, MISSING, UNSURE
from tracejury.annotate.labels.predictions import Prediction
from tracejury.annotate.labels.reference import Reference
from tracejury.core.records import Batch
from tracejury.stats import audit
from tracejury.stats.audit import Audit, Goal, Round, audit_for_recall
from tracejury.stats.estimate import Floats, Ints, Mask


@dataclass(frozen=True, kw_only=True)
class Certificate:
    question: str
    reference: str
    error: float
    recall: float | None
    traces: int
    asked: int
    most_wrong: int
    """The bound that the audit reached, which may be below what `error` allows."""
    likely_wrong: float
    batch: str
    """The last round."""

    def __str__(self) -> str:
        recall = ""
        if self.recall is not None:
            recall = f", and at least {100 * self.recall:g}% of its positives are labelled so"
        return (
            f"Certified with 95% confidence: at most {100 * self.error:g}% of {self.traces:,} "
            f"traces have a label for {self.question} that the reference would not give{recall}. "
            f"The reference answered {self.asked:,} of them."
        )


def packed(keys: Ints, drawn: Round, doubt: Floats) -> bytes:
    """A round over the traces with these keys, as its batch keeps it."""
    stream = io.BytesIO()
    np.savez_compressed(
        stream,
        key_steps=np.diff(keys, prepend=0),
        labels=drawn.labels.astype(np.int16),
        doubt=doubt.astype(np.float16),
        units=drawn.units,
        chances=drawn.chances,
        stakes=np.array(drawn.stakes),
    )
    return stream.getvalue()


class AuditTrail:
    """`askable` and `answers` are over the reference's ratings. An audit's units are the former."""

    def __init__(self, reference: Reference, name: str, askable: Mask, answers: Ints) -> None:
        self._reference = reference
        self._ratings = reference.ratings
        self._name = name
        self.askable = askable
        self.keys = self._ratings.keys[askable]
        own = answers[askable]
        is_unsure = np.isin(own, [UNSURE, EXEMPT])
        self.answers = np.select([own >= 0, is_unsure], [own, audit.UNSURE], audit.UNASKED)

    @cached_property
    def batches(self) -> list[Batch]:
        """Since the question was last reworded, and since the last whose draw lost a trace."""
        store = self._ratings.store
        carried = store.rubrics.lineage(self._ratings.version, self._name).carried
        rater = self._reference.rater
        found: list[Batch] = []
        for batch in self._ratings.batches:
            goal = batch.goal
            if goal and (goal.question, goal.reference) == (self._name, rater and rater.name):
                is_whole = len(store.batches.queue(batch)) == batch.size
                found = [*found, batch] if is_whole and batch.rubric_version in carried else []
        return found

    def unanswered(self) -> list[Batch]:
        return self._batches_with(audit.UNASKED)

    def with_unsure_answers(self) -> list[Batch]:
        return self._batches_with(audit.UNSURE)

    def _batches_with(self, answer: int) -> list[Batch]:
        rounds = zip(self.batches, self._rounds, strict=True)
        return [batch for batch, each in rounds if (self.answers[each.units] == answer).any()]

    def audit(self, prediction: Prediction, error: float, recall: float | None) -> Audit:
        """Frozen labels are audited as they are. Fresh ones may lean to the side of recall."""
        own = prediction.of(self.keys)
        question = self._ratings.questions[self._name]
        goal = Goal(error, recall, 0 if question.positive else question.tolerance)
        if recall and own.chances is not None:
            return audit_for_recall(
                np.nan_to_num(own.chances[:, 1]), self.answers, self._rounds, goal
            )
        doubt = np.nan_to_num(1 - own.probability)
        return Audit(own.outcome, doubt, self.answers, self._rounds, goal)

    @cached_property
    def frozen(self) -> Prediction | None:
        """The labels of the last round that had one for each trace that is still unasked."""
        for batch in reversed(self.batches):
            each, doubt = self._read(batch)
            if (each.labels >= 0)[self.answers == audit.UNASKED].all():
                outcome = np.full(len(self._ratings), MISSING)
                probability = np.full(len(self._ratings), np.nan)
                outcome[self.askable] = each.labels
                probability[self.askable] = 1 - doubt
                return Prediction(self._ratings.keys, outcome, probability)
        return None

    @cached_property
    def certificate(self) -> Certificate | None:
        """For the goal that was last set."""
        goal = self.batches[-1].goal if self.batches else None
        return self.certificate_for(goal.error, goal.recall) if goal else None

    def certificate_for(self, error: float, recall: float | None) -> Certificate | None:
        if self.frozen is None or self.unanswered() or not len(self.keys):
            return None
        found = self.audit(self.frozen, error, recall)
        if not found.is_certified:
            return None
        return Certificate(
            question=self._name,
            reference=str(self._reference),
            error=error,
            recall=recall,
            traces=len(self.keys),
            asked=int((~found.open).sum()),
            most_wrong=found.most_wrong,
            likely_wrong=found.likely_wrong,
            batch=self.batches[-1].name,
        )

    @cached_property
    def _rounds(self) -> list[Round]:
        return [self._read(batch)[0] for batch in self.batches]

    def _read(self, batch: Batch) -> tuple[Round, Floats]:
        """Of the traces that are selected now. A bet on all errors is one on any part of them."""
        saved = dict(np.load(io.BytesIO(self._ratings.store.batches.audit_round(batch))))
        then = saved["key_steps"].cumsum()
        is_here = np.isin(then, self.keys)
        place = np.searchsorted(self.keys, then)
        labels = np.full(len(self.keys), audit.UNASKED, np.int16)
        doubt = np.full(len(self.keys), np.nan)
        labels[place[is_here]] = saved["labels"][is_here]
        doubt[place[is_here]] = saved["doubt"][is_here]
        drawn_here = is_here[saved["units"]]
        units = place[saved["units"][drawn_here]]
        stakes = tuple(saved["stakes"].tolist())
        return Round(labels, units, saved["chances"][drawn_here], doubt[units], stakes), doubt

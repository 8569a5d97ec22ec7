"""One step of `certify`: how far the audit has come, and the next batch that it needs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracejury.annotate.labels.best import BestLabels
from tracejury.annotate.labels.certificate import Certificate, packed
from tracejury.annotate.labels.predictions import Prediction, Texts
from tracejury.annotate.review.sampling import freeze
from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.records import Batch, BatchMember, CertifyGoal, digest
from tracejury.stats import audit


@dataclass(frozen=True, kw_only=True)
class Progress:
    traces: int
    """The selected ones that have text for the question."""
    asked: int
    """Those that the reference has answered, in any batch."""
    unsure: int
    """Of those, "can't tell", ties and failures. Each counts as a wrong label."""
    error_bound: float
    """With 95% confidence, the share of wrong labels is at most this so far."""
    expected: int
    """How many more it will likely ask about."""


class CertifyStep:
    """It reads the labels once. After new answers, make another."""

    def __init__(self, best: BestLabels, goal: CertifyGoal, texts: Texts | None = None) -> None:
        self._best = best
        self._goal = goal
        self._texts = texts
        self._ratings = best.design.ratings
        _check(best, goal)
        self.trail = best.trail(goal.question)
        if not len(self.trail.keys):
            raise InputError(f"no selected trace has text for {goal.question}")

    @cached_property
    def certificate(self) -> Certificate | None:
        return self.trail.certificate_for(self._goal.error, self._goal.recall)

    @property
    def is_certified(self) -> bool:
        """Where the reference has answered every trace, that takes no round."""
        is_all_asked = (self.trail.answers != audit.UNASKED).all()
        return bool(self.certificate or (is_all_asked and self._audit.is_certified))

    def progress(self) -> Progress:
        answers = self.trail.answers
        if self.certificate:
            most_wrong, expected = self.certificate.most_wrong, 0
        elif waiting := self.trail.unanswered():
            # Some answers to a round may not be typical of it, so they bound nothing yet.
            assert waiting[-1].goal
            most_wrong, expected = waiting[-1].goal.most_wrong, waiting[-1].goal.expected
        else:
            most_wrong, expected = self._audit.most_wrong, self._expected
        return Progress(
            traces=len(answers),
            asked=int((answers != audit.UNASKED).sum()),
            unsure=int((answers == audit.UNSURE).sum()),
            error_bound=min(most_wrong / len(answers), 1),
            expected=expected,
        )

    def require_possible(self) -> None:
        if not self._audit.is_possible:
            unsure = int((self.trail.answers == audit.UNSURE).sum())
            raise InputError(
                f"the reference could not tell, or failed, on {unsure:,} of "
                f"{len(self.trail.keys):,} traces, which count as wrong and so rule this goal "
                f"out. Have those answered or decided, or allow more with {flag('--error')}"
            )

    def draw(self, size: int) -> Batch:
        """Its answers teach the label model and make gold, and enter no rate."""
        ratings, keys, found = self._ratings, self.trail.keys, self._audit
        # A round that is undone and drawn again is the same, so nobody can try their luck twice.
        seed = digest("certify", self._goal.question, len(found.rounds), found.answers.tolist())
        drawn = found.draw(size, np.random.default_rng(int(seed, 16)))
        members = [
            BatchMember(int(key), "certify", float(chance), position)
            for position, (key, chance) in enumerate(
                zip(keys[drawn.units], drawn.chances, strict=True)
            )
        ]
        goal = replace(self._goal, most_wrong=found.most_wrong, expected=self._expected)
        store = ratings.store
        with store.transaction():
            if store.batches.all(ratings.version.rubric.name) != ratings.batches:
                raise InputError(
                    f"another batch was drawn meanwhile; run {command('certify')} again"
                )
            sizes = {"certify": len(members)}
            sample = freeze(ratings, members, sizes, method="hand-picked", command="certify")
            batch = store.batches.named(sample.batch)
            store.batches.set_goal(batch, goal, packed(keys, drawn, found.doubt))
        return store.batches.named(batch.name)

    @property
    def _expected(self) -> int:
        return round(float(self._audit.plan.chances.sum()))

    @cached_property
    def _audit(self) -> audit.Audit:
        return self.trail.audit(self._prediction, self._goal.error, self._goal.recall)

    @cached_property
    def _prediction(self) -> Prediction:
        if self._texts:
            self._texts.keep(self.trail.keys)
        return self._best.fit(self._goal.question, self.trail.askable, self._texts)


def _check(best: BestLabels, goal: CertifyGoal) -> None:
    question = best.design.ratings.version.rubric.question(goal.question)
    for what, share in (("error", goal.error), ("recall", goal.recall)):
        if share is not None and not 0 < share < 1:
            raise InputError(f"the {what} is a share above 0% and below 100%, not {100 * share:g}%")
    if goal.recall is not None:
        question.need_positive(goal.question, str(flag("--recall")))
    if question.when:
        raise InputError(
            f"{goal.question} is a follow-up, and only the reference knows which traces it applies "
            f"to. Certify {next(iter(question.when))}, or a copy of the question without `when`"
        )

"""The few traces that a draft is tried on, and its score on those of them that are reviewed."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, FAILED, Column
from tracejury.annotate.labels.design import Design, responses
from tracejury.annotate.labels.examples import example_traces
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.rubrics.changes import (
    Compared,
    Moved,
    QuotedVerdict,
    have_same_labels,
    measure_change,
)
from tracejury.core.errors import InputError
from tracejury.core.records import Selection, Verdict, uniform
from tracejury.core.rubric import Rubric
from tracejury.core.workspace import Workspace
from tracejury.judge.trial import Verdicts
from tracejury.stats.estimate import Mask

Answers = Mapping[int, Sequence[Verdicts]]
"""By trace, a judge's verdicts before and after."""
Effect = Literal["fixed", "broken"]


def pick_handful(
    workspace: Workspace,
    rubrics: Sequence[Rubric],
    size: int,
    *,
    selection: Selection,
    barred: Container[int],
    reviewed: Container[int] = (),
    kept: Container[int] = (),
) -> list[int]:
    """Of train and dev groups: those `kept` from the last try, then the reviewed, then any.

    Within each, the order is random and permanent, so a larger handful includes a smaller one.
    """
    readings = {question.reads for rubric in rubrics for question in rubric.questions.values()}
    rows = [
        row
        for row in workspace.store.traces.rows(selection)
        if row.split != "test" and any(map(row.has, readings))
    ]
    if not rows:
        raise InputError(f"no trace of train or dev groups has text that {rubrics[-1].name} reads")
    if not (rows := [row for row in rows if row.key not in barred]):
        raise InputError("every trace that could be tried awaits your blind answer; give it first")
    rows.sort(key=lambda r: (r.key not in kept, r.key not in reviewed, uniform("try", r.set, r.id)))
    return [row.key for row in rows[:size]]


def effect_of(rubric: Rubric, name: str, sides: Sequence[Verdicts], right: str) -> Effect | None:
    """Of a flip, given the reference's label. A score is fixed if it came closer."""
    before, after = (name in sides[at] and sides[at][name].label for at in (0, -1))
    if not (before and after):
        return None
    scored = rubric.questions[name].scale
    old, new = (abs(int(x) - int(right)) if scored else x != right for x in (before, after))
    return "fixed" if new < old else "broken" if new > old else None


@dataclass(frozen=True)
class _Among(Reference):
    """As if only `some` traces were reviewed. Chosen by chance, they stand for the others."""

    some: Mask = field(kw_only=True)

    def column(self, name: str, *, binary: bool = False) -> Column | None:
        whole = super().column(name, binary=binary)
        return whole and whole.without(~self.some)


class TrialReviews:
    """The reference labels that can score a change from the rubric `before` to `after`."""

    def __init__(
        self,
        workspace: Workspace,
        before: str,
        after: Rubric,
        *,
        reference: str | None,
        selection: Selection,
    ) -> None:
        self._analysis = analysis = Analysis(
            workspace, before, selection, reference=reference, thresholds=False
        )
        if reference:
            analysis.own_reference.require_labels()
        self.trusted = analysis.reference
        self._ratings = ratings = self.trusted.ratings
        self._after = after
        self._truth, self._renamed = dict[str, Column](), list[str]()
        for name, old in ratings.questions.items():
            new, column = after.questions.get(name), self.trusted.column(name)
            if not (new and column) or analysis.subset.by_review:
                continue
            if have_same_labels(old, new):
                self._truth[name] = responses(ratings, column)
            else:
                self._renamed.append(name)

    @cached_property
    def _design(self) -> Design:
        return self._analysis.design.excluding(self._left_out)

    @cached_property
    def _left_out(self) -> Mask:
        ratings = self._ratings
        shown = example_traces(ratings.store, self._after)
        return ratings.is_test | ratings.examples | np.isin(ratings.keys, list(shown))

    @cached_property
    def reviewed(self) -> set[int]:
        """The traces that can count in a score."""
        found = set[int]()
        for name, truth in self._truth.items():
            frame = self._design.frame(name, [truth])
            found.update(self._ratings.keys[frame.observed].tolist())
        return found

    @property
    def stale(self) -> int:
        return self._analysis.ratings.stale.total()

    def labels_on(self, trace: int) -> dict[str, str]:
        """By question. Empty for a trace that counts in no score."""
        if trace not in self.reviewed:
            return {}
        at = np.searchsorted(self._ratings.keys, trace)
        return {
            name: list(self._ratings.questions[name].labels)[truth.code[at]]
            for name, truth in self._truth.items()
            if truth.code[at] >= 0
        }

    def score(self, judge: str, answers: Answers, *, with_kappa: bool = True) -> list[Compared]:
        """For each question that the judge answered under both rubrics, on reviewed traces."""
        ratings, compared = self._ratings, []
        counted = [key for key in answers if key in self.reviewed]
        some = np.isin(ratings.keys, counted)
        among = _Among(ratings, self.trusted.rater, some=some)
        for name, truth in self._truth.items():
            asked = all(any(name in answers[key][side] for key in counted) for side in (0, -1))
            if asked and truth.answered[some].any():
                old, new = (self._column(judge, name, answers, side) for side in (0, -1))
                measured = measure_change(
                    self._design, among, name, old, new, with_kappa=with_kappa
                )
                fixed, broken = (self._moved(name, answers, each) for each in get_args(Effect))
                compared.append(replace(measured, fixed=fixed, broken=broken))
        return compared

    def _column(self, judge: str, name: str, answers: Answers, side: int) -> Column:
        column, labels = self._ratings.blank(judge), list(self._ratings.questions[name].labels)
        for key in answers.keys() & self.reviewed:
            verdicts = answers[key][side]
            if name in verdicts and (label := verdicts[name].label):
                code = labels.index(label)
            else:
                code = FAILED if self._failed(name, verdicts) else EXEMPT
            column.code[np.searchsorted(self._ratings.keys, key)] = code
        return column

    def _failed(self, name: str, verdicts: Verdicts) -> bool:
        """Its own answer did, or one that it waits for."""
        if name in verdicts:
            return verdicts[name].failed
        asked = (each.get(name) for each in (self._ratings.questions, self._after.questions))
        earlier = {other for question in asked if question for other in question.when}
        return any(verdicts.get(other, Verdict(status="unsure")).failed for other in earlier)

    def _moved(self, name: str, answers: Answers, wanted: Effect) -> list[Moved]:
        moved = []
        for key, sides in answers.items():
            right = self.labels_on(key).get(name)
            if right and effect_of(self._after, name, sides, right) == wanted:
                trace = self._ratings.store.traces.get(key)
                before, after = (QuotedVerdict.of(each[name], trace) for each in sides)
                place = {"set": trace.set, "id": trace.id, "reference": right}
                moved.append(Moved(**place, before=before, after=after))
        return moved

    def notes(self, tried: Collection[int]) -> list[str]:
        ratings, notes = self._ratings, []
        for name in self._truth:
            if ratings.questions[name].meaning != self._after.questions[name].meaning:
                notes.append(f"{name} is reworded, and its reviews answered the earlier wording.")
        notes += [f"{name} has other labels now, so it is not scored." for name in self._renamed]
        if self._truth and (count := (self._left_out & np.isin(ratings.keys, list(tried))).sum()):
            notes.append(f"Tried traces that are examples, and so count in no score: {count}.")
        return notes

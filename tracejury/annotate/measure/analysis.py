"""The one entry point to every estimate: a rubric's labels on some traces, with their design.

The terminal, Python, the page, the report, experiments and dataset cards all ask an `Analysis`, so
they give the same figure, grade and next step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from tracejury.annotate.labels.best import BestLabels
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.jury import Method
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference, reference_rater
from tracejury.annotate.labels.subsets import Breakdown, breakdown, reviewed_labels, subset_of
from tracejury.annotate.measure import notes, review_plan
from tracejury.annotate.measure.advice import Advice
from tracejury.annotate.measure.agreement import (
    Comparisons,
    Minimum,
    check_minimum,
    compare_raters,
    require_a_kappa,
)
from tracejury.annotate.measure.alt_test import AltTest
from tracejury.annotate.measure.answers import Headline, answer_to
from tracejury.annotate.measure.grades import Grader, JudgeGrade
from tracejury.annotate.measure.judge_costs import cost_of_a_thousand
from tracejury.annotate.measure.label_error import LabelErrors
from tracejury.annotate.measure.pairs import Pair
from tracejury.annotate.measure.panels import Panel
from tracejury.annotate.measure.people import OddPerson, notes_on_people, odd_people
from tracejury.annotate.measure.rates import Difference, Domains, Rate, RateRows, rate_rows
from tracejury.annotate.measure.sources import Source, corrected_source, source_among, sources
from tracejury.annotate.measure.spans import SpanPair
from tracejury.core.errors import InputError
from tracejury.core.hints import Note, flag
from tracejury.core.progress import log
from tracejury.core.question import Kind
from tracejury.core.records import EVERYTHING, Rater, Selection
from tracejury.core.status import NextStep
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Scope

MOST_VALUES = 500


@dataclass(frozen=True, kw_only=True)
class Measured:
    """What every result of an analysis says of itself."""

    rubric: str
    selection: str
    """Such as `set=run1, model=qwen`; empty for all traces."""
    reference: str
    model_labelled: bool
    next_step: NextStep


@dataclass(frozen=True, kw_only=True)
class RateTable(Measured):
    field: str | None
    rates: list[Rate]
    differences: list[Difference]
    distributions: list[Rate]
    """For each mean score in `rates`, the share of each point."""
    answers: list[Headline]
    notes: list[Note]


@dataclass(frozen=True, kw_only=True)
class Agreement(Measured):
    pairs: list[Pair]
    stale: int
    panels: list[Panel]
    alt_test: list[AltTest]
    spans: list[SpanPair]
    minimum: Minimum | None
    kinds: dict[str, Kind]
    """Of each question."""
    answers: list[Headline]
    notes: list[Note]


@dataclass(frozen=True, kw_only=True)
class ReviewPlan(Measured):
    margin: float
    questions: list[review_plan.Need]


class Analysis:
    """`reference` is a rater to trust, by default the config's, or else people's blind consensus.

    `assisted` and `hand_picked` let such answers count. Without `thresholds`, judges keep their own
    labels. What makes an estimate valid is no option: the sampling weights of the whole review,
    the places of erased traces, and judges' labels that the review did not shape.
    """

    def __init__(
        self,
        workspace: Workspace,
        rubric: str,
        selection: Selection = EVERYTHING,
        *,
        reference: str | None = None,
        scope: Scope = "traces",
        assisted: bool = False,
        hand_picked: bool = False,
        thresholds: bool = True,
    ) -> None:
        self.scope = scope
        self.selection = selection
        self.subset = subset = subset_of(workspace, selection, rubric)
        self.ratings = Ratings(
            workspace,
            rubric,
            subset.wider if subset.by_review else subset.selection,
            hand_picked=hand_picked,
            thresholds=thresholds,
            with_erased=True,
        )
        """Of the selected traces."""
        self._design = Design.of(self.ratings)
        rater = reference_rater(workspace, reference)
        self.reference = Reference(self._design.ratings, rater, assisted)
        """Like the design, it covers all that the selected traces were sampled with."""
        self.own_reference = replace(self.reference, ratings=self.ratings)
        """The same on the selected traces alone."""
        self._is_named = reference is not None
        self._answers: dict[str, Headline] = {}
        self._errors: dict[str, LabelErrors] = {}
        self._whole: dict[str, RateRows] = {}
        self._steps: dict[str | None, NextStep] = {}
        self._cost_of = cache(partial(cost_of_a_thousand, self.ratings))

    @property
    def design(self) -> Design:
        """Traces that were selected by a review's labels have rates, and no other estimate."""
        self.subset.require_typical()
        return self._design

    @cached_property
    def best_labels(self) -> BestLabels:
        return BestLabels(self._design, self.reference)

    def best_labels_by(self, rater: Rater | None, name: str) -> BestLabels:
        """With another judge as the reference. None is one that has answered nothing yet."""
        rater = rater or Rater(0, name, "judge", 1, current=True)
        return BestLabels(self.design, replace(self.reference, rater=rater))

    def label_errors(self, name: str) -> LabelErrors:
        if name not in self._errors:
            self._errors[name] = LabelErrors(self.best_labels, name)
        return self._errors[name]

    @cached_property
    def labelled(self) -> list[str]:
        """The questions that some selected trace has a label for."""
        return list(filter(self.ratings.columns, self.ratings.questions))

    def require_labels(self) -> None:
        self.ratings.require_labels()
        if self._is_named:
            self.own_reference.require_labels()

    def rates(
        self, *, by: str | None = None, baseline: str | None = None, jury: Method | None = None
    ) -> RateTable:
        """`by` is a field or a label, or several with commas between them. Differences are from
        its value `baseline`."""
        self.require_labels()
        if baseline is not None and by is None:
            raise InputError(f"{flag('--baseline')} is a value of {flag('--by')}; give that too")
        rows = [self.rows(name, by=by, baseline=baseline, jury=jury) for name in self.labelled]
        rates = [rate for each in rows for rate in each.rates]
        is_among_reviewed = bool(self.subset.by_review or (by and self._reviewed_labels(by)))
        own_notes = [notes.AMONG_REVIEWED] if is_among_reviewed else []
        own_notes += notes.on_rates(self.ratings, rates, jury)
        return RateTable(
            **vars(self._about(None if is_among_reviewed else by)),
            field=by,
            rates=rates,
            differences=[difference for each in rows for difference in each.differences],
            distributions=[share for each in rows for share in each.distributions],
            answers=self.answers(),
            notes=[*own_notes, *self._notes_on_people(), *self.notes()],
        )

    def rows(
        self,
        name: str,
        *,
        by: str | None = None,
        baseline: str | None = None,
        jury: Method | None = None,
    ) -> RateRows:
        """One question's part of `rates`."""
        is_plain = by is None and jury is None
        if is_plain and name in self._whole:
            return self._whole[name]
        found = rate_rows(name, list(self._domains(name, by, jury)), self.scope, baseline)
        if is_plain:
            self._whole[name] = found
        return found

    def rows_by(self, name: str, split: Breakdown) -> RateRows:
        """The same by values that are no field."""
        design = self.design.split_by(split.code)
        found = sources(design, self.reference, name)
        return rate_rows(
            name, [[Domains(design, each, split.values)] for each in found], self.scope
        )

    def sources(self, name: str, *, by: str) -> list[Source]:
        """What the rates by a field come from, as arrays over `design.ratings`."""
        return list(sources(self._split(by), self.reference, name))

    def agreement(
        self,
        *,
        questions: Sequence[str] = (),
        jury: Method | None = None,
        alt_test: float | None = None,
        spans: bool = False,
        min_kappa: float | None = None,
        judges: Sequence[str] = (),
        pairs: bool | None = True,
    ) -> Agreement:
        """`alt_test` is that test's epsilon. `pairs` says whether each person is paired with each
        other rater; None, only if they are few."""
        wanted = Comparisons(jury=jury, alt_test=alt_test, spans=spans, pairs=pairs)
        require_a_kappa(min_kappa)
        if judges and min_kappa is None:
            raise InputError(
                f"{flag('--judge')} says whom {flag('--min-kappa')} is for; give that too"
            )
        ratings, names = self.ratings, self.ratings.named(questions)
        found = compare_raters(self.design, self.reference, names, self.scope, wanted)
        self.require_labels()
        minimum = None
        if min_kappa is not None:
            minimum = check_minimum(self.answers(names), found.pairs, min_kappa, judges)
        own_notes = [
            *notes.on_agreement(self.design, found.pairs, jury),
            *notes.on_costs(ratings.rubric, self.answers(names), found.pairs),
        ]
        return Agreement(
            **vars(self._about()),
            pairs=found.pairs,
            panels=found.panels,
            alt_test=found.alt_tests,
            spans=found.spans,
            minimum=minimum,
            kinds={name: ratings.questions[name].kind for name in names},
            answers=self.answers(names),
            notes=[*own_notes, *self._notes_on_people(names), *self.notes(), *found.notes],
            stale=ratings.stale.total() + ratings.partly_read.total(),
        )

    def answers(self, questions: Sequence[str] = ()) -> list[Headline]:
        """For all selected traces together. Each label of a pick-all is a question of its own."""
        names = [name for name in self.ratings.named(questions) if name in self.labelled]
        for name in names:
            if name not in self._answers:
                self._answers[name] = self._answer(name)
        return [self._answers[name] for name in names]

    def grades_of(self, judge: Rater) -> dict[str, JudgeGrade]:
        """By question."""
        return {
            answer.question: grade
            for answer in self.answers()
            for grade in answer.judges
            if grade.judge == str(judge)
        }

    def thresholds_of(self, judge: Rater) -> dict[str, float]:
        """For each question on which one was fitted."""
        rules = self.ratings.records.rules.items()
        return {q: rule.thresholds[judge.key] for q, rule in rules if judge.key in rule.thresholds}

    def plan(self, margin: float = review_plan.MARGIN) -> ReviewPlan:
        """For intervals of scope `traces`, if the next sample is drawn from the same selection."""
        if not 0 < margin < 0.5:
            raise InputError(f"a margin is a share, such as 0.03 for 3 points; not {margin}")
        if self._is_named:
            self.own_reference.require_labels()
        names = [name for name in self.ratings.questions if self.ratings.applies(name).any()]
        needs = list(review_plan.needs(self.design, self.reference, self.ratings, names, margin))
        return ReviewPlan(**vars(self._about(record=False)), margin=margin, questions=needs)

    def worth(self) -> list[review_plan.Worth]:
        return review_plan.review_worth(self.design, self.reference)

    def next_step(self, by: str | None = None) -> NextStep:
        """With `by`, each of its values should have a corrected figure too."""
        if by not in self._steps:
            self._steps[by] = self._advice.next_step(by, self._lacking(by) if by else ())
        return self._steps[by]

    def improvements(self) -> list[NextStep]:
        if self.next_step().is_open:
            return []
        needs = [need for need in self.plan().questions if need.question in self.labelled]
        return list(self._advice.improvements(self.answers(), needs))

    def notes(self) -> Iterator[Note]:
        """Those that hold for any figure of these labels."""
        yield from self.own_reference.notes()
        yield from self.ratings.notes_on_figures()

    def _notes_on_people(self, questions: Sequence[str] = ()) -> Iterator[Note]:
        odd = [person for each in self.answers(questions) for person in each.people]
        return notes_on_people(self.reference, odd)

    def _about(self, by: str | None = None, *, record: bool = True) -> Measured:
        return Measured(
            next_step=self.next_step(by),
            rubric=str(self.ratings.record_version() if record else self.ratings.version),
            selection=str(self.selection),
            reference=str(self.reference),
            model_labelled=self.reference.model_labelled,
        )

    @cached_property
    def _advice(self) -> Advice:
        uncorrected = [
            name
            for name in self.ratings.questions
            if (name in self.labelled or self.ratings.stale[name]) and self._lacks(name, None)
        ]
        selection = self.subset.wider if self.subset.by_review else self.selection
        return Advice(reference=self.own_reference, selection=selection, uncorrected=uncorrected)

    def _lacking(self, by: str) -> set[str | None]:
        return {value for name in self.labelled for value in self._lacks(name, by)}

    def _lacks(self, name: str, by: str | None) -> list[str | None]:
        """The values of `by` that could be reviewed, and have no corrected figure."""
        values, code = self._breakdown(by)
        design = self._split(by)
        source = corrected_source(design, self.reference, name)
        reviewable = np.unique(code[self.ratings.readable(name) & ~self.ratings.empty])
        domains = Domains(design, source, values)
        return [values[each] for each in reviewable.tolist() if domains.lacks_review(each)]

    def _answer(self, name: str) -> Headline:
        rates = self.rows(name).rates
        grades, ranking, odd = list[JudgeGrade](), "", list[OddPerson]()
        if not self.subset.by_review:
            grader = Grader(self._design, self.reference, name, self.scope)
            grades = grader.grades(rates, self._cost_of)
            ranking = grader.ranking(grades)
            odd = odd_people(self._design, self.reference, name, self.scope)
        by_set = []
        corrected = [rate for rate in rates if rate.source == "corrected"]
        is_undefined = all(rate.rate.value is None for rate in corrected)
        if is_undefined and corrected[0].n and len(self.ratings.sets_of(self.ratings.askable)) > 1:
            by_set = self.rows(name, by="set").rates
        return answer_to(self.own_reference, name, rates, by_set, grades, ranking, odd)

    def _domains(self, name: str, by: str | None, jury: Method | None) -> Iterator[list[Domains]]:
        """For each source of a rate, its domains."""
        if by and (labels := self._reviewed_labels(by)):
            yield [self._among_reviewed(name, by, label) for label in labels]
            return
        design, values = self._split(by), self._breakdown(by).values
        found: list[Source]
        if self.subset.by_review:
            found = [source_among(design, self.reference, name, self.subset)]
        else:
            found = list(sources(design, self.reference, name, jury=jury))
        for source in found:
            yield [Domains(design, source, values)]

    def _among_reviewed(self, name: str, field: str, label: str) -> Domains:
        narrower = Selection(self.selection.sets, (*self.selection.where, (field, label)))
        subset = subset_of(self.ratings.workspace, narrower, self.ratings.rubric)
        source = source_among(self._design, self.reference, name, subset)
        return Domains(self._design, source, [label])

    def _split(self, by: str | None) -> Design:
        return self._design.split_by(self._breakdown(by).code) if by else self._design

    def _reviewed_labels(self, by: str) -> list[str] | None:
        return reviewed_labels(self.ratings, by)

    def _breakdown(self, by: str | None) -> Breakdown:
        if by not in self._breakdowns:
            assert by is not None
            self._breakdowns[by] = found = breakdown(self.ratings, by)
            if len(found.values) > MOST_VALUES:
                raise InputError(
                    f"{flag('--by', by)} has {len(found.values):,} values, and the limit is "
                    f"{MOST_VALUES:,}"
                )
            if found.values == [None]:
                log.warning("no selected trace has a %s, so they are all one group", by)
        return self._breakdowns[by]

    @cached_property
    def _breakdowns(self) -> dict[str | None, Breakdown]:
        return {None: Breakdown([None], np.zeros(len(self.ratings), dtype=np.int64))}

"""How far each judge agrees with the reference, as a grade; and which judge is the best."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from tracejury.annotate.labels.best import FEWEST_LABELS, FEWEST_OF_A_SIDE
from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.crosstab import MOST_LABELS, Crosstab, crosstab, paired_labels
from tracejury.annotate.labels.design import Basis, Design
from tracejury.annotate.labels.held_out import tuned_on
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure import phrases
from tracejury.annotate.measure.drift import changed_sample
from tracejury.annotate.measure.pairs import ONE_LABEL, leading_measure
from tracejury.annotate.measure.rates import Rate
from tracejury.core.records import Rater
from tracejury.core.words import counted, dollars, joined
from tracejury.stats import agreement as metrics
from tracejury.stats.estimate import Estimate, Mask, Scope, undefined
from tracejury.stats.paired import accuracy_change, distance_added, kappa_change

VERY_GOOD, GOOD = 0.8, 0.6
GRADES = ((VERY_GOOD, "very good"), (GOOD, "good"), (0.4, "moderate"), (-np.inf, "weak"))
"""Each with the kappa from which it holds."""
UNCHECKED, UNGRADED = "not checked", "not graded"
_FEWEST_UNTOUCHED_GROUPS = 20
"""Test groups are a cluster sample, whose interval holds only if the clusters are many."""
_NEARLY_ALL = 0.95


@dataclass(frozen=True, kw_only=True)
class JudgeGrade:
    judge: str
    grade: str
    """Such as `good to very good agreement`, and on which traces if not on nearly all."""
    text: str
    tone: Literal["good", "poor", "open"] = "open"
    """`good` or `poor` if all of the interval is, and it holds for nearly all the traces."""
    measure: str = "kappa"
    kappa: Estimate | None = None
    misses: Estimate | None = None
    """The share of the reference's positives that it does not flag."""
    false_alarms: Estimate | None = None
    """The share of those that it flags that the reference does not."""
    error: Estimate | None = None
    """In place of those two. Of a category, the share of traces that it gives another label; of a
    score, the points by which it is off on average."""
    n: int = 0
    """The reference labels behind it."""
    basis: Basis | None = None
    population: int = 0
    """The traces that it holds for."""
    tuned_on: int = 0
    """The reviewed traces that came before the last change of the rubric or the judge."""
    untouched: bool = False
    """It rests on the other reviews alone."""
    has_changed: bool = False
    """A later sample of its own differs far from these labels, and beyond chance."""
    cost: float | None = None
    """Of 1,000 traces in USD, as measured. It is given where judges are compared."""

    @property
    def is_graded(self) -> bool:
        return self.grade not in (UNCHECKED, UNGRADED)

    @property
    def is_flattered(self) -> bool:
        """It rests on reviews that the judge may have been tuned on."""
        return self.tuned_on > 0 and not self.untouched


@dataclass(frozen=True)
class _Check:
    """A judge against some of the reference's labels."""

    table: Crosstab
    kappa: Estimate
    truth: Column = field(repr=False)


class Grader:
    """For the newest version of each judge of one question."""

    def __init__(self, design: Design, reference: Reference, name: str, scope: Scope) -> None:
        self._design = design
        self._reference = reference
        self._name = name
        self._scope = scope
        self._question = question = design.ratings.questions[name]
        self._labels = 2 if question.positive else len(question.labels)
        self._truth = reference.column(name, binary=True)
        self._judges = {
            column.name: column.by_side(question)
            for column in design.judges(name)
            if not reference.includes(column)
        }
        self._checks: dict[str, _Check] = {}

    def grades(
        self, rates: Sequence[Rate], cost_of: Callable[[Rater], float | None]
    ) -> list[JudgeGrade]:
        """From the highest kappa down. `rates` are the question's, of every source."""
        found = []
        for judge, column in self._judges.items():
            grade = self._grade(judge, [rate for rate in rates if rate.source == judge])
            grade = self._with_later_samples(grade, column)
            if len(self._judges) > 1 and column.rater and grade.kappa:
                grade = replace(grade, cost=cost_of(column.rater))
            if grade.cost:
                cost = f"1,000 traces cost about {dollars(float(f'{grade.cost:.2g}'))}."
                grade = replace(grade, text=f"{grade.text} {cost}")
            found.append(grade)
        return sorted(found, key=lambda each: -(each.kappa.value or 0) if each.kappa else np.inf)

    def ranking(self, grades: Sequence[JudgeGrade]) -> str:
        """The first is called better only where a paired interval excludes zero."""
        measured = [each for each in grades if each.kappa]
        if len(measured) < 2:
            return ""
        best, others = measured[0], [each.judge for each in measured[1:]]
        if best.is_flattered:
            return f"They are not ranked, since {best.judge} may have been tuned on these reviews."
        leads = {other: self._lead(best.judge, other) for other in others if best.is_graded}
        beaten = [other for other, lead in leads.items() if (lead.low or 0) > 0]
        unit = {"score": "mean error", "category": "accuracy"}.get(
            self._question.kind, best.measure
        )
        if level := [other for other in others if other not in beaten]:
            text = f"The labels so far do not show that {best.judge} is better than "
            text += joined(level, "or")
            text += f", only that it is better than {joined(beaten)}." if beaten else "."
            # The one that a user would take in its place: the cheapest, or else the runner-up.
            rival = min((x for x in measured if x.judge in level), key=_known_cost)
            if rival.judge in leads and (most := leads[rival.judge].high) is not None:
                cheaper = " costs less, and" if _known_cost(rival) < (best.cost or 0) else ""
                text += f" {rival.judge}{cheaper} may be worse by up to {most:z.2f} in {unit}."
            return text
        closest = min(beaten, key=lambda other: leads[other].value or 0)
        rank = "better" if len(others) == 1 else "best"
        among = "" if len(measured) == len(grades) else " of those measured"
        lead = phrases.with_range(leads[closest], ".3f")
        return f"{best.judge} is the {rank} judge{among}: it leads {closest} by {lead} in {unit}."

    def _with_later_samples(self, grade: JudgeGrade, judge: Column) -> JudgeGrade:
        later = changed_sample(self._design, self._reference, self._name, judge)
        if later is None:
            return grade
        words = f"{grade.grade} at first, but it has changed" if grade.is_graded else grade.grade
        text = (
            f"Asked again, as {later.name}, it gave another label to {later.differing:,} of "
            f"{counted(later.n, 'trace')}, beyond chance. These figures are of its first labels."
        )
        grade = replace(grade, grade=words, text=f"{text} {grade.text}", has_changed=True)
        return replace(grade, tone="open") if grade.tone == "good" else grade

    def _lead(self, judge: str, other: str) -> Estimate:
        """On the reviews that grade both, for new prompts. Above zero, `judge` is better."""
        fewer = min((self._checks[each] for each in (judge, other)), key=lambda x: x.table.n)
        columns = [self._judges[other], self._judges[judge], fewer.truth]
        frame = self._design.frame(self._name, columns)
        if not frame.observed.any():
            return undefined("prompts", "they share no trace")
        labels = paired_labels(self._design, frame, *columns)
        if self._question.scale:
            swapped = replace(labels, before=labels.after, after=labels.before)
            return distance_added(swapped, len(self._question.points))
        if self._question.positive:
            return kappa_change(labels, cross_fitted=any(c.is_learned for c in columns)).change
        return accuracy_change(labels).change

    def _check(self, judge: str, truth: Column) -> _Check | None:
        column = self._judges[judge]
        table = crosstab(
            self._design, self._name, column, truth, labels=self._labels, scope=self._scope
        )
        if table is None:
            return None
        metric = partial(metrics.cohen_kappa, ordinal=bool(self._question.scale))
        return _Check(table, table.measure(metric, if_nan=ONE_LABEL), truth)

    def _grade(self, judge: str, rates: Sequence[Rate]) -> JudgeGrade:
        question, raw = self._question, phrases.largest_first(rates)
        if len(question.labels) > MOST_LABELS and not question.scale:
            why = f"Agreement is measured for at most {MOST_LABELS} labels."
            return JudgeGrade(judge=judge, grade=UNCHECKED, text=why)
        on_all = self._truth and self._check(judge, self._truth)
        if not on_all:
            text = "None of its labels has a reference label to be checked against."
            if raw:
                text = phrases.uncorrected(question, raw[0])
            return JudgeGrade(judge=judge, grade=UNCHECKED, text=text)
        measure = leading_measure(question.kind, len(question.labels))
        if on_all.kappa.value is None:
            text = f"It has no {measure}, because {on_all.kappa.reason}."
            return JudgeGrade(judge=judge, grade=UNGRADED, text=text, measure=measure)

        touched = on_all.table.frame.observed & tuned_on(
            self._reference, self._name, self._judges[judge]
        )
        untouched = self._on_untouched(judge, on_all, touched)
        self._checks[judge] = check = untouched or on_all
        table = check.table
        grade = JudgeGrade(
            judge=judge,
            grade=UNGRADED,
            text="",
            measure=measure,
            kappa=check.kappa,
            n=table.n,
            basis=table.frame.basis,
            population=int(table.frame.population.sum()),
            tuned_on=int(touched.sum()),
            untouched=untouched is not None,
        )
        if question.positive:
            grade = replace(
                grade,
                misses=table.measure(metrics.recall, if_nan="no positive").complement,
                false_alarms=table.measure(metrics.precision, if_nan="no flag").complement,
            )
        elif question.scale:
            distance = partial(metrics.mean_distance, points=np.array(question.points, float))
            grade = replace(grade, error=table.measure(distance, if_nan=""))
        else:
            same = table.measure(metrics.percent_agreement, if_nan="")
            grade = replace(grade, error=same.complement)
        if self._is_enough(check):
            grade = self._in_words(grade)
        return replace(grade, text=" ".join(self._sentences(grade, on_all, raw)))

    def _on_untouched(self, judge: str, on_all: _Check, touched: Mask) -> _Check | None:
        """The reviews that did not shape the judge are chosen by chance, so represent the rest."""
        check = self._check(judge, on_all.truth.without(touched)) if touched.any() else None
        if check is None or not self._is_enough(check):
            return None
        frame = check.table.frame
        groups = len(np.unique(self._design.ratings.group[frame.observed]))
        covers = frame.population.sum() >= _NEARLY_ALL * on_all.table.frame.population.sum()
        return check if covers and groups >= _FEWEST_UNTOUCHED_GROUPS else None

    def _is_enough(self, check: _Check) -> bool:
        kappa = check.kappa
        if kappa.low is None or kappa.high is None or check.table.n < FEWEST_LABELS:
            return False
        if (_band(kappa.low), _band(kappa.high)) == (GRADES[-1][1], GRADES[0][1]):
            return False
        sides = check.truth.code[check.table.frame.observed]
        fewest = min((sides == 0).sum(), (sides == 1).sum())
        return not self._question.positive or bool(fewest >= FEWEST_OF_A_SIDE)

    def _in_words(self, grade: JudgeGrade) -> JudgeGrade:
        assert grade.kappa
        low, high = grade.kappa.low or 0, grade.kappa.high or 0
        words = f"{' to '.join(dict.fromkeys([_band(low), _band(high)]))} agreement"
        checked = grade.n if grade.basis == "unweighted" and not grade.untouched else None
        total = int(self._design.applies(self._name).sum())
        if (covered := checked or grade.population) < _NEARLY_ALL * total:
            return replace(grade, grade=f"{words} on {covered:,} of the {counted(total, 'trace')}")
        if grade.is_flattered:
            words += " on the reviews that it was tuned on"
        elif low >= GOOD:
            grade = replace(grade, tone="good")
        return replace(grade, grade=words, tone="poor" if high < GOOD else grade.tone)

    def _sentences(self, grade: JudgeGrade, on_all: _Check, raw: Sequence[Rate]) -> Iterator[str]:
        assert grade.kappa
        table = self._checks[grade.judge].table
        yield f"{self._errors(grade)}."
        yield from self._confirmed_errors(grade, on_all.table)
        yield f"Its {grade.measure} is {phrases.with_range(grade.kappa, 'z.2f')}."
        if not grade.is_graded:
            yield "A grade needs more reference labels."
        if raw:
            yield phrases.uncorrected_in_short(raw[0])
        if table.failed:
            yield f"It failed on {counted(table.failed, 'trace')}."
        if grade.untouched:
            yield (
                f"These figures are from the {grade.n:,} reviews that cannot have shaped it. With "
                f"the {grade.tuned_on:,} from before the last edit, its {grade.measure} is "
                f"{phrases.with_range(on_all.kappa, 'z.2f')}."
            )
        elif grade.tuned_on:
            yield (
                f"It was edited after {grade.tuned_on:,} of these reviews, which can flatter it, "
                "and the others are too few to grade it."
            )
        yield from self._coverage(grade, table)

    def _errors(self, grade: JudgeGrade) -> str:
        question = self._question
        if grade.error and question.scale:
            return f"Its scores are {grade.error.value:.1f} points off on average"
        if grade.error:
            return f"It gives another label to {phrases.share(grade.error)} of traces"
        assert grade.misses
        assert grade.false_alarms
        yes = phrases.positive_labels(question)
        if grade.false_alarms.value is None:
            return f"It labelled none of the reviewed traces {yes}"
        if grade.misses.value is None:
            return f"It labels some traces {yes}, and the reference none"
        return (
            f"It misses {phrases.share(grade.misses)} of the {yes} traces, and "
            f"{phrases.share(grade.false_alarms)} of those that it flags are false alarms"
        )

    def _confirmed_errors(self, grade: JudgeGrade, table: Crosstab) -> Iterator[str]:
        """Hand-picked reviews give no rate, but the errors that they found are real."""
        ratings = self._design.ratings
        picked = any(batch.method == "hand-picked" for batch in ratings.batches)
        if not (self._question.positive and (picked or ratings.unused)):
            return
        reference = replace(self._reference, ratings=ratings.with_picks, assisted=True)
        truth = reference.column(self._name, binary=True) or ratings.blank("reference")
        said = self._judges[grade.judge].code
        beside = self._design.applies(self._name) & truth.picked & ~table.frame.observed
        counts = {
            "miss": int((beside & (said == 0) & (truth.code == 1)).sum()),
            "false alarm": int((beside & (said == 1) & (truth.code == 0)).sum()),
        }
        if found := [counted(count, error) for error, count in counts.items() if count]:
            yield f"Outside the sample, other reviews confirmed {joined(found)}."
        least = counts["false alarm"] / max(1, int((said == 1).sum()))
        if grade.false_alarms and least > (grade.false_alarms.high or 1):
            yield (
                f"So the sample was misleading: at least {least:.0%} of those that it flags are "
                "false alarms."
            )

    def _coverage(self, grade: JudgeGrade, table: Crosstab) -> Iterator[str]:
        ratings, applies = self._design.ratings, self._design.applies(self._name)
        trained_on = self._judges[grade.judge].trained_on
        sets = ratings.sets_of(table.frame.population)
        if grade.basis == "unweighted" and not grade.untouched:
            yield "No batch drew the labelled traces, so they may not be typical of the others."
        if trained_on is not None and (applies & trained_on).any():
            count = int((applies & trained_on).sum())
            yield f"It is not scored on {counted(count, 'trace')} that may have shaped it."
        elif sets != ratings.sets_of(applies):
            yield f"It was checked only on the {'sets' if sets[1:] else 'set'} {joined(sets)}."
        elif unchecked := int(table.frame.outside.sum()):
            yield f"It was not checked on {counted(unchecked, 'trace')} that no review represents."


def _known_cost(grade: JudgeGrade) -> float:
    return np.inf if grade.cost is None else grade.cost


def _band(kappa: float) -> str:
    return next(grade for least, grade in GRADES if kappa >= least)

"""The rows of `agreement`: how far each pair of raters agree, and each judge with the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from tracejury.annotate.labels.columns import FAILED, UNSURE, Column
from tracejury.annotate.labels.crosstab import MOST_LABELS
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.held_out import held_out, tuned_on
from tracejury.annotate.labels.jury import Method, jury_columns
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.alt_test import AltTest, measure_alt_test
from tracejury.annotate.measure.answers import Headline
from tracejury.annotate.measure.grades import JudgeGrade
from tracejury.annotate.measure.pairs import Pair, Pairs, Two
from tracejury.annotate.measure.panels import Panel, measure_panels
from tracejury.annotate.measure.spans import SpanAgreement, SpanPair
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import Note, flag
from tracejury.core.progress import progress
from tracejury.stats.estimate import Estimate, Scope

MOST_PEOPLE_IN_PAIRS = 8


@dataclass(frozen=True, kw_only=True)
class Comparisons:
    """Those that are wanted beside each judge against the reference."""

    jury: Method | None
    alt_test: float | None
    spans: bool
    pairs: bool | None

    def __post_init__(self) -> None:
        if self.alt_test is not None and not 0 <= self.alt_test < 1:
            epsilon = self.alt_test
            raise InputError(f"the alt-test's epsilon must be from 0 to below 1, not {epsilon}")


@dataclass(frozen=True)
class AgreementRows:
    pairs: list[Pair] = field(default_factory=list)
    panels: list[Panel] = field(default_factory=list)
    alt_tests: list[AltTest] = field(default_factory=list)
    spans: list[SpanPair] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Minimum:
    """A gate for a project's own CI. It is met if each current judge has a grade, and its `kappa`
    against the reference is at least this. Of a score it is `ordinal_kappa`."""

    kappa: float
    met: bool
    misses: list[str]

    @classmethod
    def of(cls, kappa: float, misses: list[str]) -> "Minimum":
        return cls(kappa, not misses, misses)


def compare_raters(
    design: Design, trusted: Reference, names: Sequence[str], scope: Scope, wanted: Comparisons
) -> AgreementRows:
    questions, rows, unpaired = design.ratings.questions, AgreementRows(), False
    for name in names:
        if (labels := len(questions[name].labels)) > MOST_LABELS and not questions[name].scale:
            raise InputError(f"{name} has {labels} labels; agreement takes at most {MOST_LABELS}")
    for name in names:
        raters = design.raters(name)
        scales = [(column, column.by_side(questions[name])) for column in raters]
        people = sum(not column.is_judge for column in raters)
        everyone = people <= MOST_PEOPLE_IN_PAIRS if wanted.pairs is None else wanted.pairs
        unpaired |= bool(people) and not everyone
        pairings = _among_raters(design, trusted, name, with_people=everyone)
        if wanted.jury and (joint := jury_columns(design, trusted, name, raters, wanted.jury)):
            scales.append(joint)
        pairings = [*_against_reference(trusted, name, scales), *pairings]
        evidence = SpanAgreement(design, trusted, name)
        alone = _whole_reference(design, trusted, name)
        measurer = Pairs(design, name, scope)
        with progress(f"pairs of raters on {name}", len(pairings)) as advance:
            for full, binary in pairings:
                if pair := measurer.measure(full, binary):
                    repeats = any(column.name == alone for column in full)
                    tuned = pair.b == "reference" and _is_tuned(design, trusted, name, full[0])
                    rows.pairs.append(replace(pair, repeats=repeats, in_sample=tuned))
                    if wanted.spans and not repeats and (found := evidence.measure(*binary, scope)):
                        rows.spans.append(found)
                advance(1)
        rows.panels.extend(measure_panels(design, name, scope))
        for judge in (both for both in scales if both[0].is_judge or not both[0].rater):
            if wanted.alt_test is not None:
                rows.alt_tests.append(measure_alt_test(design, name, judge, wanted.alt_test, scope))
    if rows.spans and any(pair.unsure or pair.failed for pair in rows.pairs):
        rows.notes.append(Note("Span figures leave out the traces whose label is unknown."))
    if unpaired:
        finding = "People are measured together, and not in pairs."
        rows.notes.append(Note(finding, f"See {flag('--pairs')}."))
    return rows


def require_a_kappa(least: float | None) -> None:
    if least is not None and not -1 <= least <= 1:
        raise InputError(f"a kappa lies between -1 and 1, so {least} cannot be its minimum")


def check_minimum(
    answers: Sequence[Headline], pairs: Sequence[Pair], least: float, judges: Sequence[str]
) -> Minimum:
    """Of the named `judges`, or of all."""
    kappas = {(pair.question, pair.a): pair.main_kappa for pair in pairs if pair.b == "reference"}
    graded = [(answer.question, grade) for answer in answers for grade in answer.judges]
    known = list(dict.fromkeys(grade.judge for _, grade in graded))
    if unknown := [name for name in judges if name not in known]:
        raise InputError(f"{listing(unknown)} has no labels here; the judges are: {listing(known)}")
    misses = (
        check_kappa(grade.judge, name, kappas.get((name, grade.judge)), grade, least)
        or (grade.has_changed and f"{grade.judge} has changed on {name}, by its own later sample")
        for name, grade in graded
        if grade.judge in judges or not judges
    )
    found = [miss for miss in misses if miss]
    return Minimum.of(least, found if graded else ["no judge has labels here"])


def check_kappa(
    judge: str, question: str, kappa: Estimate | None, grade: JudgeGrade | None, least: float
) -> str | None:
    """How the judge misses the minimum, if it does."""
    if kappa is None or kappa.value is None:
        reason = kappa.reason if kappa else "none of its traces has a reference label"
        return f"{judge} has no kappa on {question}: {reason}"
    if kappa.value < least - 1e-12:
        return f"{judge} has a kappa of {kappa.value:.4f} on {question}"
    if not (grade and grade.is_graded):
        return f"{judge} has too few reference labels on {question} to be graded"
    return None


def _is_tuned(design: Design, trusted: Reference, name: str, rater: Column) -> bool:
    return bool((tuned_on(trusted, name, rater) & rater.answered & design.selected).any())


def _whole_reference(design: Design, trusted: Reference, name: str) -> str | None:
    """The rater whose blind answers are all there is to the reference, if there is one."""
    theirs = [column for column in design.as_given(name) if trusted.includes(column)]
    if len(theirs) == 1 and (whole := trusted.column(name)):
        code = np.where(theirs[0].code == FAILED, UNSURE, theirs[0].code)
        return theirs[0].name if (code == whole.code)[design.selected].all() else None
    return None


def _against_reference(trusted: Reference, name: str, scales: list[Two]) -> list[tuple[Two, Two]]:
    """Each pair on the full scale and on the binary one. `scales` has each rater on both."""
    full, binary = trusted.column(name), trusted.column(name, binary=True)
    if not (full and binary):
        return []
    return [
        ((rater, full), (sides, binary))
        for rater, sides in scales
        if not (rater.rater and trusted.includes(rater))
    ]


def _among_raters(
    design: Design, trusted: Reference, name: str, *, with_people: bool
) -> list[tuple[Two, Two]]:
    """Those who share a trace. A judge asked several times meets its later samples: `gpt#2`.

    A judge's labels are held out only against a rater whose labels may have shaped it.
    """
    question = design.ratings.questions[name]
    given = [column for column in design.as_given(name) if with_people or column.is_judge]
    scales = [(column, column.by_side(question)) for column in given]
    held = (held_out(design.ratings, name, column) for column in given)
    scored = [(column, column.by_side(question)) for column in held]
    shaping = [not column.is_judge or trusted.includes(column) for column in given]
    answered = sparse.csr_array(np.atleast_2d([column.answered for column in given]))
    shared = sparse.triu(answered @ answered.T, 1).nonzero()
    pairs = [
        (scored[a] if shaping[b] else scales[a], scored[b] if shaping[a] else scales[b])
        for a, b in sorted(zip(*shared, strict=True))
    ]
    for later in design.ratings.columns(name):
        if later.stage == "blind" and later.sample:
            again = replace(later, name=f"{later.name}#{later.sample + 1}")
            both = again, again.by_side(question)
            pairs += [(first, both) for first in scales if first[0].rater == later.rater]
    return [((a[0], b[0]), (a[1], b[1])) for a, b in pairs]

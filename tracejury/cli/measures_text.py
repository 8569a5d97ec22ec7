"""Prints `agreement` and `rates` for a person."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tracejury.cli.output import on_selection, say, show_filled, show_table
from tracejury.core.words import joined

if TYPE_CHECKING:
    from tracejury.annotate.measure.analysis import Agreement, Measured, RateTable
    from tracejury.annotate.measure.answers import Headline
    from tracejury.annotate.measure.by_value import ValueTable
    from tracejury.annotate.measure.pairs import Pair
    from tracejury.annotate.measure.panels import Panel
    from tracejury.annotate.measure.rates import Difference, Rate
    from tracejury.stats.estimate import Estimate


_MOST_PAIRS_OF_RATERS = 28
_EXACT = "A figure with no interval is exact for its n traces. For new ones: --scope prompts."


def show_answers(answers: Sequence["Headline"], *, details: bool = False) -> None:
    """Each question's figure, and its judges' grades."""
    if details:
        for answer in answers:
            say(*answer.lines(), "")
        return
    _show_once({x.question: [f"{x.figure} {x.text}", *_grades(x)] for x in answers})


def show_grades(answers: Sequence["Headline"], *, details: bool = False) -> None:
    """Each question's judges, and which is the best."""
    if details:
        return show_answers(answers, details=True)
    lines = {}
    for each in answers:
        figure = [f"{each.figure} {each.text}"] if each.people or not each.judges else []
        ranking = [each.ranking] if each.ranking else []
        lines[each.question] = [*figure, *_grades(each), *ranking]
    return _show_once(lines)


def _grades(answer: "Headline") -> list[str]:
    """One line, or none without judges."""
    grades = "; ".join(f"{each.judge}: {each.grade}" for each in answer.judges)
    return [f"{grades}."] if grades else []


def _show_once(lines: Mapping[str, Sequence[str]]) -> None:
    """By question. Those of which the same is said share it."""
    questions: dict[tuple[str, ...], list[str]] = {}
    for question, said in lines.items():
        questions.setdefault(tuple(said), []).append(question)
    for (first, *rest), names in questions.items():
        say(f"{joined(names)}: {first}", *(f"  {line}" for line in rest))
    say("")


def heading(result: "Measured") -> str:
    return f"{result.rubric}{on_selection(result.selection)}. Reference: {result.reference}."


def show_agreement(result: "Agreement", *, every_pair: bool = False, details: bool = False) -> None:
    """One table for all the questions; or, with `details` or `every_pair`, several for each."""
    asked = [pair.question for pair in result.pairs] + [panel.question for panel in result.panels]
    questions = list(dict.fromkeys(asked))
    if details or every_pair:
        for question in questions:
            say("", question)
            _show_pairs(_pairs_on(result, question), every_pair)
            _show_panels(result, question)
            _show_asked_for(result, question)
        pairs, panels = result.pairs, result.panels
    else:
        pairs = [pair for question in questions for pair in _main_pairs(result, question)]
        panels = [panel for panel in result.panels if _adds_to(panel, pairs)]
        _show_summary(result, pairs, panels)
        extra = {each.question for each in result.spans} | {t.question for t in result.alt_test}
        for question in questions:
            if question in extra:
                say("", question)
                _show_asked_for(result, question)
    estimates = [pair.kappa if details else pair.leading[1] for pair in pairs]
    estimates += [each for p in pairs if p.kind == "rate" for each in (p.precision, p.recall)]
    show_notes(result.notes, [*estimates, *(panel.alpha for panel in panels)])


def _pairs_on(result: "Agreement", question: str) -> list["Pair"]:
    return [pair for pair in result.pairs if pair.question == question and not pair.repeats]


def _main_pairs(result: "Agreement", question: str) -> list["Pair"]:
    """Those against the reference. Without any, the others, unless they are too many to read."""
    pairs = _pairs_on(result, question)
    if measured := [pair for pair in pairs if pair.b == "reference"]:
        return measured
    return pairs if len(pairs) <= _MOST_PAIRS_OF_RATERS else []


def _adds_to(panel: "Panel", pairs: Sequence["Pair"]) -> bool:
    """People's agreement always has a place, and the judges' where no pair is shown."""
    shown = [(pair.a, pair.b) for pair in pairs if pair.question == panel.question]
    return tuple(panel.raters) not in shown if panel.kind == "people" else not shown


def _show_summary(result: "Agreement", pairs: Sequence["Pair"], panels: Sequence["Panel"]) -> None:
    if pairs:
        say("")
        show_filled(_summary_columns(pairs))
    if panels:
        say("")
    for panel in panels:
        measure, alpha = "Krippendorff's alpha", panel.alpha
        if result.kinds[panel.question] == "score":
            measure, alpha = "Krippendorff's ordinal alpha", panel.ordinal_alpha
        say(
            f"{panel.question}: among {len(panel.raters):,} {panel.kind}, {measure} is "
            f"{alpha.text()} (n = {panel.n:,} of {panel.selected:,}, {panel.basis})."
        )


def _summary_columns(pairs: Sequence["Pair"]) -> dict[str, Sequence[object]]:
    columns: dict[str, Sequence[object]] = {
        "question": [pair.question for pair in pairs],
        "rater": [pair.a for pair in pairs],
        "against": [pair.b for pair in pairs],
    }
    for measure in dict.fromkeys(pair.leading[0] for pair in pairs):
        columns[measure] = [p.leading[1].text() if p.leading[0] == measure else "" for p in pairs]
    for share in ("precision", "recall"):
        columns[share] = [
            getattr(p, share).text(percent=True) if (p.kind, p.b) == ("rate", "reference") else ""
            for p in pairs
        ]
    titles, counts = tallies(pairs)
    columns |= dict(zip(titles, zip(*counts, strict=True), strict=True))
    columns["basis"] = [pair.basis for pair in pairs]
    if any(pair.population != pair.selected for pair in pairs):
        columns["population"] = [pair.population for pair in pairs]
    return columns


def _show_panels(result: "Agreement", question: str) -> None:
    paired = {(pair.a, pair.b) for pair in result.pairs if pair.question == question}
    ordinal = result.kinds[question] == "score"
    _table(
        (
            *("among all", "raters", "traces", "n", "basis"),
            *("Fleiss's kappa", "Krippendorff's alpha", *(["ordinal alpha"] if ordinal else [])),
        ),
        [
            (
                *(p.kind, len(p.raters), p.selected, p.n, p.basis),
                *(p.fleiss_kappa.text(), p.alpha.text()),
                *([p.ordinal_alpha.text()] if ordinal else []),
            )
            for p in result.panels
            if p.question == question and tuple(p.raters) not in paired
        ],
    )


def _show_asked_for(result: "Agreement", question: str) -> None:
    """The tables of --spans and --alt-test."""
    spans = [pair for pair in result.spans if pair.question == question]
    _table(
        ("spans of", "against", "n", "unit", "precision", "recall", "F1", "kappa"),
        [
            (p.a, p.b, p.n, unit, *(e.text() for e in (o.precision, o.recall, o.f1, o.kappa)))
            for p in spans
            if p.b == "reference" or len(spans) <= _MOST_PAIRS_OF_RATERS
            for unit, o in (("character", p.characters), ("sentence", p.sentences))
        ],
    )
    _table(
        ("alt-test", "n", "people", "winning rate", "advantage", "may replace a person"),
        [
            (
                *(t.judge, t.n, t.people, *map(_share, t.deciding)),
                t.reason or ("yes" if t.passed else "no"),
            )
            for t in result.alt_test
            if t.question == question
        ],
    )


def tallies(rows: Sequence["Pair | Rate"]) -> tuple[list[str], list[list[int]]]:
    """The titles and each row's counts, which add up to its traces. None is all zeros."""
    parts = ("failed", "unsure", "not_applicable", "unlabelled")
    names = ["selected", "n", *(name for name in parts if any(getattr(r, name) for r in rows))]
    titles = ["traces", *(name.replace("_", " ") for name in names[1:])]
    return titles, [[getattr(row, name) for name in names] for row in rows]


def _show_pairs(pairs: Sequence["Pair"], every_pair: bool) -> None:
    measured = [pair for pair in pairs if pair.b == "reference"]
    others = len(pairs) - len(measured)
    shown = measured if others > _MOST_PAIRS_OF_RATERS and not every_pair else pairs
    kappas = ["kappa"]
    if any(len(pair.labels) > 2 for pair in pairs):  # with two labels, these would be kappa again
        leading = {"rate": ["binary_kappa"], "score": ["ordinal_kappa"]}.get(pairs[0].kind, [])
        kappas = [*leading, *kappas]
    titles, counts = tallies(shown)
    names = [name.replace("_", " ") for name in kappas]
    _table(
        ("rater", "against", *names, "same label", *titles, "basis", "population"),
        [
            (
                *(p.a, p.b, *(getattr(p, name).text() for name in kappas)),
                *(p.agreement.text(percent=True), *own, p.basis, p.population),
            )
            for p, own in zip(shown, counts, strict=True)
        ],
    )
    if len(shown) < len(pairs):
        say(f"and {others:,} pairs of raters; --pairs lists them all")
    scored = any(pair.scores for pair in measured)
    _table(
        ("rater", "precision", "recall", *(["AUROC"] if scored else [])),
        [
            (
                p.a,
                *(each.text(percent=True) for each in (p.precision, p.recall)),
                *([p.scores and p.scores.auroc.text()] if scored else []),
            )
            for p in measured
            if p.kind == "rate"
        ],
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say("")
        show_table(header, rows)


def _share(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def show_notes(notes: Iterable[str], estimates: Sequence["Estimate"] = ()) -> None:
    reasons = dict.fromkeys(f"Undefined where {each.reason}." for each in estimates if each.reason)
    lines = [*dict.fromkeys(notes), *reasons]
    if any(each.exact for each in estimates):
        lines.append(_EXACT)
    if lines:
        say("", *lines)


_MOST_ROWS = 50


def show_rates(result: "RateTable", *, details: bool = False) -> None:
    from tracejury.annotate.measure.by_value import value_tables

    notes: list[str] = list(result.notes)
    if tables := value_tables(result.rates, result.differences):
        for table in tables:
            _show_values(table, result.field or "")
        notes += dict.fromkeys(note for table in tables for note in table.notes)
        estimates = [rate.rate for rate in result.rates if rate.rate.exact]
    else:
        if not details:
            result = _main_figures(result)
        _show_sources(result)
        _show_distributions(result)
        _show_differences(result)
        estimates = [*(r.rate for r in result.rates), *(d.difference for d in result.differences)]
    show_notes(notes, estimates)


def _main_figures(result: "RateTable") -> "RateTable":
    """Without the corrected rows of a question that has none, since its answer says why. By a
    field, a question that is corrected for every value goes without its judges' raw rows."""
    left_out = set()
    for question in {rate.question for rate in result.rates}:
        own = [rate for rate in result.rates if rate.question == question]
        corrected = [rate for rate in own if rate.source == "corrected"]
        judges = {rate.source for rate in own} - {"corrected"}
        if judges and not any(rate.n or rate.rate.value is not None for rate in corrected):
            left_out.add((question, "corrected"))
        elif result.field and all(r.rate.value is not None and not r.is_thin for r in corrected):
            left_out.update((question, judge) for judge in judges - {"jury"})
    return replace(
        result,
        rates=[x for x in result.rates if (x.question, x.source) not in left_out],
        differences=[x for x in result.differences if (x.question, x.source) not in left_out],
        distributions=[],
    )


def _show_values(table: "ValueTable", field: str) -> None:
    say(table.title)
    show_table((field, *table.header), [(row.value, *row.cells) for row in table.rows[:_MOST_ROWS]])
    if rest := len(table.rows[_MOST_ROWS:]):
        say(f"and {rest:,} more values with lower figures; --json and the report have them all")
    say("")


def _label_column(result: "RateTable") -> list[str]:
    return ["label"] if any(rate.label for rate in result.rates) else []


def _names(row: "Rate | Difference", label_column: Sequence[str]) -> list[str | None]:
    label = [row.label] if label_column else []
    return [row.question, *label, row.source, row.by]


def _show_sources(result: "RateTable") -> None:
    titles, counts = tallies(result.rates)
    label = _label_column(result)
    measures = dict.fromkeys("mean" if rate.kind == "score" else "rate" for rate in result.rates)
    title = " or ".join(sorted(measures, reverse=True))
    show_table(
        ("question", *label, "source", result.field or "", *titles, title),
        [(*_names(r, label), *own, r.text()) for r, own in zip(result.rates, counts, strict=True)],
    )


def _show_differences(result: "RateTable") -> None:
    label = _label_column(result)
    if defined := [each for each in result.differences if each.difference.value is not None]:
        say("", "Differences, with intervals for new prompts")
        show_table(
            ("question", *label, "source", result.field or "", "minus", "difference", "rules out"),
            [
                (
                    *(*_names(each, label), each.baseline, each.text()),
                    each.difference.ruled_out(percent=each.kind != "score"),
                )
                for each in defined
            ],
        )


def _show_distributions(result: "RateTable") -> None:
    """A column for each source. Points that nobody gave are left to --json."""
    for question in dict.fromkeys(each.question for each in result.distributions):
        shares = [each for each in result.distributions if each.question == question]
        sources = list(dict.fromkeys(each.source for each in shares))
        text = {(each.by, each.label, each.source): each.text() for each in shares}
        given = {(each.by, each.label) for each in shares if each.rate.value}
        points = dict.fromkeys((each.by, each.label) for each in shares)
        order = list(dict.fromkeys(by for by, _ in points))
        rows = sorted((each for each in points if each in given), key=lambda x: order.index(x[0]))
        say("", f"The share of each score of {question}")
        show_table(
            (result.field or "", "score", *sources),
            [(*row, *(text.get((*row, source)) for source in sources)) for row in rows],
        )

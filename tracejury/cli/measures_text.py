"""Prints `agreement` and `rates` for a person."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tracejury.cli.output import on_selection, say, show_table

if TYPE_CHECKING:
    from tracejury.annotate.measure.analysis import Agreement, Measured, RateTable
    from tracejury.annotate.measure.answers import Headline
    from tracejury.annotate.measure.by_value import ValueTable
    from tracejury.annotate.measure.pairs import Pair
    from tracejury.annotate.measure.rates import Difference, Rate
    from tracejury.stats.estimate import Estimate


_MOST_PAIRS_OF_RATERS = 28


def show_answers(answers: Sequence["Headline"]) -> None:
    for answer in answers:
        say(*answer.lines(), "")


def heading(result: "Measured") -> str:
    return f"{result.rubric}{on_selection(result.selection)}. Reference: {result.reference}."


def show_agreement(result: "Agreement", *, every_pair: bool = False) -> None:
    asked = [pair.question for pair in result.pairs] + [panel.question for panel in result.panels]
    for question in dict.fromkeys(asked):
        say("", question)
        pairs = [pair for pair in result.pairs if pair.question == question and not pair.repeats]
        _show_pairs(pairs, every_pair)
        paired = {(pair.a, pair.b) for pair in result.pairs if pair.question == question}
        ordinal = result.kinds[question] == "score"
        _table(
            (
                "among all",
                "raters",
                "traces",
                "n",
                "basis",
                "Fleiss's kappa",
                "Krippendorff's alpha",
                *(["ordinal alpha"] if ordinal else []),
            ),
            [
                (
                    *(p.kind, len(p.raters), p.selected, p.n, p.basis),
                    *(
                        p.fleiss_kappa.text(),
                        p.alpha.text(),
                        *([p.ordinal_alpha.text()] if ordinal else []),
                    ),
                )
                for p in result.panels
                if p.question == question and tuple(p.raters) not in paired
            ],
        )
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
    estimates = [p.kappa for p in result.pairs]
    estimates += [
        each for p in result.pairs if p.kind == "rate" for each in (p.precision, p.recall)
    ]
    show_notes(result.notes, [*estimates, *(panel.alpha for panel in result.panels)])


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
    exact = ["A figure with no interval is exact for its n traces. For new ones: --scope prompts."]
    if lines := [*notes, *reasons, *exact * any(each.exact for each in estimates)]:
        say("", *lines)


_MOST_ROWS = 50


def show_rates(result: "RateTable") -> None:
    from tracejury.annotate.measure.by_value import value_tables

    notes: list[str] = list(result.notes)
    if tables := value_tables(result.rates, result.differences):
        for table in tables:
            _show_values(table, result.field or "")
        notes += dict.fromkeys(note for table in tables for note in table.notes)
        estimates = [rate.rate for rate in result.rates if rate.rate.exact]
    else:
        _show_sources(result)
        _show_distributions(result)
        _show_differences(result)
        estimates = [*(r.rate for r in result.rates), *(d.difference for d in result.differences)]
    show_notes(notes, estimates)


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

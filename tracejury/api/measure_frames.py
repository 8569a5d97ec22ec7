"""`agreement` and `rates` as flat Polars frames. They take the arguments of `measures.py`."""

import inspect
import shlex
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import polars as pl
import polars.selectors as cs

from tracejury.annotate.measure.analysis import Agreement, RateTable
from tracejury.api.measures import measure_agreement, measure_rates
from tracejury.api.tables import table
from tracejury.core.errors import InputError
from tracejury.core.hints import Hint
from tracejury.core.progress import log

P = ParamSpec("P")
R = TypeVar("R", Agreement, RateTable)

_PAIR = ["question", "a", "b"]


def _of(
    measure: Callable[P, R],
) -> Callable[[Callable[[R], pl.DataFrame]], Callable[P, pl.DataFrame]]:
    """Makes a function of a result into one of the arguments that give that result."""
    signature = inspect.signature(measure)

    def decorate(tabulate: Callable[[R], pl.DataFrame]) -> Callable[P, pl.DataFrame]:
        def call(*arguments: P.args, **keywords: P.kwargs) -> pl.DataFrame:
            result = measure(*arguments, **keywords)
            frame = tabulate(result).select(~cs.nested())
            for note in result.notes:
                log.warning("%s", note)
            if (step := result.next_step).is_open:
                log.warning("%s Next: %s", step.text, Hint(tuple(shlex.split(step.command))))
            scope = keywords.get("scope", signature.parameters["scope"].default)
            about = {"rubric": result.rubric, "reference": result.reference, "scope": scope}
            return frame.with_columns(pl.lit(value).alias(name) for name, value in about.items())

        call.__name__ = call.__qualname__ = tabulate.__name__
        call.__doc__ = tabulate.__doc__
        call.__signature__ = signature.replace(return_annotation=pl.DataFrame)  # type: ignore[attr-defined]
        return call

    return decorate


@_of(measure_agreement)
def agreement(result: Agreement) -> pl.DataFrame:
    """One row for each question and pair of raters. Notes are logged as warnings.

    A judge's row against the reference has its `grade`.
    `spans`, `alt_test` and `min_kappa` each add columns that start with their name.
    `measure_agreement` explains the arguments, and gives panels and confusion tables too.
    """
    if not result.pairs:
        raise InputError(f"no two raters have labelled the same trace under {result.rubric}")
    frame = table(result, "pairs").rename(lambda name: name.removeprefix("scores_"))
    unscored = pl.col("auroc").is_null() & pl.col("auroc_reason").is_null()
    frame = frame.with_columns(
        pl.when(unscored)
        .then(pl.lit("the rater gives no probabilities"))
        .otherwise(name)
        .alias(name)
        for name in ("auroc_reason", "brier_reason")
    )
    grades = [
        (answer.question, grade.judge, "reference", grade.grade)
        for answer in result.answers
        for grade in answer.judges
    ]
    graded = pl.DataFrame(grades, dict.fromkeys([*_PAIR, "grade"], pl.String), orient="row")
    frame = frame.join(graded, on=_PAIR, how="left", maintain_order="left")
    if result.spans:
        frame = _beside(frame, table(result, "spans"), "spans")
    if result.alt_test:
        tests = table(result, "alt_test").rename({"judge": "a"}).with_columns(b=pl.lit("reference"))
        frame = _beside(frame, tests, "alt_test")
    if result.minimum:
        for miss in result.minimum.misses:
            log.warning("Below a kappa of %s: %s.", result.minimum.kappa, miss)
        frame = frame.with_columns(min_kappa_met=result.minimum.met)
    return frame


def _beside(pairs: pl.DataFrame, more: pl.DataFrame, prefix: str) -> pl.DataFrame:
    named = more.rename(lambda name: name if name in _PAIR else f"{prefix}_{name}")
    return pairs.join(named, on=_PAIR, how="full", coalesce=True, maintain_order="left_right")


@_of(measure_rates)
def rates(result: RateTable) -> pl.DataFrame:
    """One row for each question, value of `by`, and source: a judge, or `corrected`.

    A category or a pick-all has them for each `label`. Of a score, `rate` is the mean, and
    `table(measure_rates(...), "distributions")` has each point's share.
    Notes are logged as warnings. `measure_rates` explains the arguments, and gives the differences
    between values too.
    """
    return table(result, "rates")

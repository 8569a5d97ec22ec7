"""Writes charts as files for a paper: PDF and SVG, with their numbers as CSV."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tracejury.core.files import replacing
from tracejury.formats.tables.files import write_rows
from tracejury.reports.charts import Chart

_LONGEST_NAME = 60


def write_figures(folder: Path, charts: Iterable[tuple[str, Chart]]) -> None:
    """Each is named by its place in the report and its title. Other files there are left alone."""
    taken = Counter[str]()
    for place, chart in charts:
        if not chart:
            continue
        name = re.sub(r"\W+", "-", f"{place} {chart.title}".casefold())[:_LONGEST_NAME].strip("-")
        taken[name] += 1
        name += f".{taken[name]}" * (taken[name] > 1)
        for form in ("pdf", "svg"):
            with replacing(folder / f"{name}.{form}") as partial:
                chart.save(partial, form)
        rows = [{**row, **chart.about} for row in chart.numbers]
        write_rows(folder / f"{name}.csv", dict.fromkeys(rows[0], str), rows)

"""`report`."""

from collections.abc import Sequence
from pathlib import Path

from tracejury.core.provenance import basis_of, record_result
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.reports import pages


def write_report(
    workspace: Workspace,
    out: str | Path | None = None,
    *,
    rubrics: Sequence[str] = (),
    by: str | None = None,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    final: bool = False,
    notes: Sequence[str] = (),
    figures: str | Path | None = None,
) -> Path:
    """Writes all that was measured as one HTML file, with `notes` at the top, and returns its path.

    `final` shows errors in test groups too, which makes later test results less trustworthy.
    `figures` is a folder that gets each chart as PDF and SVG, and its numbers as CSV.
    """
    basis = basis_of(workspace, rubrics or workspace.store.rubrics.names(), selection)
    path = pages.write_report(
        workspace,
        out,
        rubrics=rubrics,
        by=by,
        reference=reference,
        selection=selection,
        final=final,
        notes=notes,
        figures=figures,
    )
    record_result(workspace, "report", path, basis)
    if figures is not None:
        record_result(workspace, "export", Path(figures), basis)
    return path

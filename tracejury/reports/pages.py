"""Writes HTML pages. Each is one file with no script, and asks the network for nothing."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracejury.annotate.ratings import Ratings
from tracejury.core.files import replacing
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.status import status_of
from tracejury.core.workspace import Workspace
from tracejury.probing.probe import Manifest, load_probe, probe_names
from tracejury.reports import charts
from tracejury.reports.excerpts import Excerpts
from tracejury.reports.experiment_section import experiment_section
from tracejury.reports.observation_section import observation_section
from tracejury.reports.rubric_section import View, rubric_section
from tracejury.steering.observations import load_observations
from tracejury.steering.results import load_results

if TYPE_CHECKING:
    from tracejury.probing.reading import Colouring

_TEMPLATES = Environment(
    loader=PackageLoader("tracejury.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _write(template: str, path: Path, **values: object) -> Path:
    with replacing(path) as partial:
        partial.write_text(_TEMPLATES.get_template(template).render(values), encoding="utf-8")
    return path.resolve()


def write_colouring(colouring: "Colouring", out: Path) -> Path:
    return _write("colouring.html", out, colouring=colouring)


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
) -> Path:
    """Returns the file's path. `notes` stand at the top."""
    store, status = workspace.store, status_of(workspace)
    if reference not in (None, "reference"):
        store.raters.named(reference or "")
    excerpts, sections = Excerpts(store), []
    for rubric in rubrics or _labelled_rubrics(workspace, selection):
        # With several rubrics, the named reference may have labelled only some.
        own = reference if rubrics or _has_labels(workspace, rubric, selection, reference) else None
        view = View(selection=selection, reference=own, by=by, final=final)
        sections.append(rubric_section(workspace, rubric, view, excerpts))
    probes = [load_probe(workspace, name).manifest for name in probe_names(workspace)]
    return _write(
        "report.html",
        Path(out) if out else workspace.artifacts / "report.html",
        title=workspace.path.name,
        notes=notes,
        status=status,
        selection=selection,
        rubrics=sections,
        observations=[observation_section(each, probes) for each in load_observations(workspace)],
        probes=[(probe, _probe_charts(probe)) for probe in probes],
        experiments=[experiment_section(store, result) for result in load_results(workspace)],
        excerpts=excerpts.shown.values(),
    )


def _labelled_rubrics(workspace: Workspace, selection: Selection) -> list[str]:
    """Each rubric's file, if judges have run under that; else their newest version."""
    raters, found = workspace.store.raters.all(), []
    tallies = workspace.store.labels.tallies()
    for name in dict.fromkeys(tally.rubric.partition("@")[0] for tally in tallies):
        mine = [tally for tally in reversed(tallies) if tally.rubric.partition("@")[0] == name]
        judged = [tally.rubric for tally in mine if raters[tally.rater].kind == "judge"]
        versions = list(dict.fromkeys(judged or (tally.rubric for tally in mine)))
        if name in workspace.rubric_names():
            current = str(workspace.rubric(name, record=False))
            versions.sort(key=lambda version: version != current)
        found += list(islice((v for v in versions if _has_labels(workspace, v, selection)), 1))
    return found


def _has_labels(
    workspace: Workspace, rubric: str, selection: Selection, rater: str | None = None
) -> bool:
    if (
        not any(not each.experiment for each in workspace.store.traces.sets())
        and not selection.sets
    ):
        return False
    ratings = Ratings(workspace, rubric, selection)
    wanted = None if rater in (None, "reference") else workspace.store.raters.named(rater or "")
    columns = (column for name in ratings.questions for column in ratings.columns(name))
    return any(wanted in (None, column.rater) for column in columns)


def _probe_charts(probe: Manifest) -> list[str]:
    curves = {
        "AUROC": [layer.auroc for layer in probe.layers],
        "balanced accuracy": [layer.accuracy for layer in probe.layers],
    }
    rows = [("probe", probe.auroc, True), *((c.name, c.auroc, False) for c in probe.controls)]
    return [charts.by_layer(curves, probe.layer), charts.intervals("AUROC on test", rows, line=0.5)]

"""Writes HTML pages. Each is one file with no script, and asks the network for nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracejury.annotate.labels.best import FEWEST_LABELS, FEWEST_OF_A_SIDE
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import reference_rater
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.grades import GRADES
from tracejury.annotate.measure.phrases import share_form
from tracejury.core.errors import InputError
from tracejury.core.files import replacing
from tracejury.core.outputs import checked_output
from tracejury.core.provenance import basis_of, record_result
from tracejury.core.records import EVERYTHING, Rater, Selection
from tracejury.core.status import status_of
from tracejury.core.words import printable
from tracejury.core.workspace import Workspace
from tracejury.probing.probe import load_probe, probe_names
from tracejury.reports import result_charts
from tracejury.reports.charts import write_figures
from tracejury.reports.excerpts import Excerpts
from tracejury.reports.result_charts import of_scan
from tracejury.reports.result_sections import experiment_section, observation_section
from tracejury.reports.rubric_section import View, judged_versions, rubric_section
from tracejury.steering.observation import OBSERVATIONS
from tracejury.steering.results import RESULTS, SCANS

if TYPE_CHECKING:
    from tracejury.probing.token_scores import TokenScores

_TEMPLATES = Environment(
    loader=PackageLoader("tracejury.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["spelled"] = format


def _write(template: str, path: Path, **values: object) -> Path:
    with replacing(path) as partial:
        page = _TEMPLATES.get_template(template).render(values)
        partial.write_text(printable(page), encoding="utf-8")
    return path.resolve()


def write_colouring(colouring: "TokenScores", out: Path) -> Path:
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
    figures: str | Path | None = None,
) -> Path:
    """Writes all that was measured as one HTML file, with `notes` at the top, and returns its path.

    `final` shows errors in test groups too, which makes later test results less trustworthy.
    `figures` is a folder that gets each chart as PDF and SVG, and its numbers as CSV.
    """
    path = checked_output(out or workspace.artifacts / "report.html", workspace.path)
    folder = None if figures is None else checked_output(figures, workspace.path)
    if folder and folder.is_file():
        raise InputError(f"{folder} is a file; name a folder for the figures")
    store, status = workspace.store, status_of(workspace)
    basis = basis_of(workspace, rubrics or store.rubrics.names(), selection)
    excerpts, sections = Excerpts(store), []
    analyses = (Analysis(workspace, rubric, selection, reference=reference) for rubric in rubrics)
    for analysis in analyses if rubrics else _labelled_rubrics(workspace, selection, reference):
        rater = analysis.reference.rater
        view = View(reference=str(rater) if rater else "reference", by=by, final=final)
        sections.append(rubric_section(workspace, analysis, view, excerpts))
    manifests = [load_probe(workspace, name).manifest for name in probe_names(workspace)]
    observations = [observation_section(x, manifests) for x in OBSERVATIONS.load_all(workspace)]
    probes = [(probe, result_charts.of_probe(probe).values()) for probe in manifests]
    scans = [(scan, of_scan(scan).values()) for scan in SCANS.load_all(workspace)]
    experiments = [experiment_section(store, result) for result in RESULTS.load_all(workspace)]
    if folder:
        charts = [named for section in sections for named in section.charts()]
        for seen in observations:
            place = f"observation {seen.observation.name}"
            charts += [(place, chart) for chart in (*seen.size_charts, seen.gap_chart)]
        charts += [(f"probe {probe.name}", chart) for probe, own in probes for chart in own]
        charts += [(f"scan {scan.name}", chart) for scan, own in scans for chart in own]
        for each in experiments:
            place = f"experiment {each.result.name}"
            charts += [(place, chart) for chart in (each.contrasts, *each.charts)]
        write_figures(folder, charts)
    written = [each.resolve() for each in (path, folder) if each]
    steps = [step for section in sections for step in section.steps]
    report = _write(
        "report.html",
        path,
        title=workspace.path.name,
        notes=notes,
        status=status,
        stale=[each for each in status.stale_results if each.path.resolve() not in written],
        selection=selection,
        rubrics=sections,
        observations=observations,
        probes=probes,
        scans=scans,
        experiments=experiments,
        steps=list(dict.fromkeys(steps)),
        grades=GRADES,
        share_form=share_form,
        fewest=(FEWEST_LABELS, FEWEST_OF_A_SIDE),
        excerpts=excerpts.shown.values(),
    )
    record_result(workspace, "report", report, basis)
    if figures is not None:
        record_result(workspace, "export", Path(figures), basis)
    return report


def _labelled_rubrics(
    workspace: Workspace, selection: Selection, reference: str | None
) -> Iterator[Analysis]:
    """Each rubric's file, if judges have run under that; else the version that they judged last."""
    store = workspace.store
    if not selection.sets and all(each.experiment for each in store.traces.sets()):
        return
    raters, tallies = store.raters.all(), store.labels.tallies()
    wanted = reference_rater(workspace, reference) if tallies or reference else None
    for name in dict.fromkeys(tally.rubric.partition("@")[0] for tally in tallies):
        mine = [tally for tally in reversed(tallies) if tally.rubric.partition("@")[0] == name]
        judged = [tally.rubric for tally in mine if raters[tally.rater].kind == "judge"]
        others = judged or [tally.rubric for tally in mine]
        versions = list(dict.fromkeys([*judged_versions(workspace, name), *others]))
        if name in workspace.rubric_names():
            current = str(workspace.rubric(name, record=False))
            if current in versions:
                versions = [name, *(version for version in versions if version != current)]
        for version in versions:
            analysis = Analysis(workspace, version, selection, reference=reference)
            if not (present := _raters(analysis.ratings)):
                continue
            if wanted and wanted not in present:  # it may have labelled only some rubrics
                analysis = Analysis(workspace, version, selection, reference="reference")
            yield analysis
            break


def _raters(ratings: Ratings) -> set[Rater]:
    return {c.rater for name in ratings.questions for c in ratings.columns(name) if c.rater}

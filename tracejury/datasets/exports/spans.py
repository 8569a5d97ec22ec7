"""`export spans`: a dataset that stands alone, and reading one back. Equal input, equal bytes."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracejury.annotate.labels.certificate import Certificate
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.label_error import error_text
from tracejury.core.checksums import MANIFEST, read_sealed, sha256_of, write_sealed
from tracejury.core.errors import InputError
from tracejury.core.files import json_bytes, replacing, write_bytes
from tracejury.core.folders import finish_renewing, is_unused, renewing
from tracejury.core.hints import command, flag
from tracejury.core.outputs import checked_output
from tracejury.core.progress import log, progress
from tracejury.core.records import EVERYTHING, Rater, Selection
from tracejury.core.rubric import Question, Rubric
from tracejury.core.store.traces import SPLITS
from tracejury.core.words import printable
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.curation import Curated, curated_spans
from tracejury.datasets.exports.rendering import LAYER_CONVENTION, Rendering
from tracejury.datasets.exports.span_classes import LabelledSpan, LabelledTrace, Rule, traces_of
from tracejury.datasets.exports.span_rows import columns_of, example_in, rows_of
from tracejury.formats.tables.files import write_rows
from tracejury.stats.estimate import Estimate

FORMAT = 2
"""Format 2 adds steps. An export of single turns is still written in format 1."""
_KINDS = ("parquet", "jsonl", "safetensors")
_FILES = [*(f"{split}.{kind}" for split in SPLITS for kind in _KINDS), "README.md"]


@dataclass(frozen=True, kw_only=True)
class SpanExport:
    """Counts of spans, apart from `traces_left_out`."""

    path: Path
    rubric: str
    question: str
    spans: int
    splits: dict[str, dict[str, int]]
    from_people: int
    from_models: int
    checked: int
    sampled: int
    hard_negatives: int
    traces_left_out: dict[str, int]
    spans_left_out: dict[str, int]
    label_error: Estimate
    """The share of the spans whose trace the reference would put in another class."""
    label_errors: dict[str, Estimate]
    """The same for the `positive` spans, and for the `negative` ones."""
    certificates: list[Certificate]
    notes: list[str]

    def error_lines(self) -> list[str]:
        text = error_text(self.label_error, "span labels")
        if self.label_error.high:
            each = (
                f"{x.text(percent=True)} of the {name}" for name, x in self.label_errors.items()
            )
            text += f" That is {' and '.join(each)} ones."
        return [text, *map(str, self.certificates), *self.notes]


def export_spans(
    workspace: Workspace,
    rubric: str,
    rule: Rule,
    out: str | Path,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    license: str | None = None,
    rendering: Rendering | None = None,
) -> SpanExport:
    if license is not None and not re.fullmatch(r"[A-Za-z][\w.+-]*", license):
        raise InputError(f'{flag("--license")} takes an id such as cc-by-4.0, not "{license}"')
    out = checked_output(out, workspace.path)
    if out.is_file() or (out.is_dir() and not _is_free(out)):
        raise InputError(f"{out} holds other files; name a new folder, or an earlier export")
    curated = curated_spans(workspace, rubric, rule, reference, selection, rendering)
    ratings, analysis = curated.ratings, curated.analysis
    if not curated.picks:
        reasons = curated.traces_left_out + curated.spans_left_out
        detail = "; ".join(f"{count} as {reason}" for reason, count in reasons.most_common())
        raise InputError(f"there are no spans to export. Left out: {detail}")
    ratings.record_version()
    summary, names = _summary(curated, out), _pseudonyms(ratings)
    asked = curated.questions if curated.members else [rule.question]
    question = ratings.version.rubric.named(rule.question)
    manifest: dict[str, Any] = {
        "tracejury_spans": FORMAT if curated.in_steps else 1,
        **{key: value for key, value in asdict(summary).items() if key != "path"},
        "rule": {k: v for k, v in asdict(curated.rule).items() if v or k != "negative"},
        "cues": curated.cues,
        "rubric_content": json.loads(ratings.version.rubric.content),
        "reference": names.get(str(curated.reference.rater), "people"),
        "raters": [
            {"name": names[c.name], "kind": "judge" if c.is_judge else "human"}
            | {"model": _model_of(ratings, c.rater)}
            for c in {c.name: c for name in asked for c in ratings.columns(name)}.values()
        ],
        "selection": str(selection),
        "license": license,
        "rendered_by": rendering and asdict(rendering.by),
        **_figures(analysis, curated, asked, names),
    }
    public = [replace(each, reference=manifest["reference"]) for each in summary.certificates]
    manifest["certificates"] = list(map(asdict, public))
    errors = summary.error_lines()
    loader = PackageLoader("tracejury.datasets", ".")
    templates = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True)
    card = templates.get_template("card.md.jinja").render(
        manifest, asked=question, errors=errors, convention=LAYER_CONVENTION
    )
    with renewing(out, _FILES) as new, progress("writing spans", summary.spans) as advance:
        for split in SPLITS:
            if split in summary.splits:
                columns = columns_of(in_steps=curated.in_steps, with_tokens=bool(rendering))
                _write(new / split, columns, rows_of(curated, split, names, rendering), advance)
            if split in summary.splits and rendering and rendering.by.activations:
                spans = list(curated.examples(split))
                rendering.write_activations(spans, new / f"{split}.safetensors")
        write_bytes(new / "README.md", f"{printable(card)}\n".encode())
        files = {name: sha256_of(new / name) for name in _FILES if (new / name).exists()}
        write_sealed(new / MANIFEST, json_bytes(manifest | {"files": files}))
    for split in SPLITS:
        if not all(summary.splits.get(split, {split: 0}).values()):
            log.warning(
                "the %s split lacks positives or negatives, so no probe can be trained; label more "
                "traces, of other prompts or tasks if it has none, or see what was left out "
                f"({flag('--keep-duplicates')} keeps repeated text)",
                split,
            )
    return summary


def _figures(
    analysis: Analysis, curated: Curated, asked: list[str], names: dict[str, str]
) -> dict[str, Any]:
    """Hand-picked labels make gold, but no figure. There is none if they are all that there is."""
    own = analysis.own_reference
    has_labels = any(map(own.column, analysis.labelled)) if own.rater else analysis.labelled
    if analysis.subset.by_review or not has_labels:
        return {"agreement": [], "rates": [], "grades": [], "next_step": None}
    # A pair of people for each label of a pick-all would swamp the card.
    found = analysis.agreement(questions=asked, pairs=None if curated.members else True)
    rates = [rate for each in found.answers for rate in analysis.rows(each.question).rates]
    has_sides = bool(curated.ratings.version.rubric.named(curated.rule.question).positive)
    return {
        "agreement": [
            {
                "a": names.get(pair.a, pair.a),
                "b": names.get(pair.b, pair.b),
                "n": pair.n,
                "basis": pair.basis,
                "population": pair.population,
                "binary_kappa": asdict(pair.binary_kappa),
            }
            | ({} if has_sides else {"question": pair.question, "kappa": asdict(pair.main_kappa)})
            for pair in found.pairs
        ],
        "rates": [
            asdict(rate) | {"text": rate.text()}
            for rate in rates
            if rate.source == "corrected" and rate.rate.value is not None
        ],
        "grades": [
            {"question": answer.question, **asdict(grade)}
            for answer in found.answers
            for grade in answer.judges
        ],
        "next_step": asdict(found.next_step),
    }


def _write(
    stem: Path,
    columns: dict[str, Any],
    rows: Iterable[dict[str, object]],
    advance: Callable[[int], None],
) -> None:
    """As JSONL and Parquet at once, so that the store is read once."""
    with (
        replacing(stem.with_suffix(".jsonl")) as partial,
        partial.open("w", encoding="utf-8", newline="\n") as lines,
    ):

        def passing() -> Iterator[dict[str, object]]:
            for row in rows:
                lines.write(json.dumps(row) + "\n")
                advance(1)
                yield row

        write_rows(stem.with_suffix(".parquet"), columns, passing())


def _is_free(out: Path) -> bool:
    return is_unused(out) or "tracejury_spans" in _manifest(out)


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _summary(curated: Curated, out: Path) -> SpanExport:
    picks = curated.picks
    counts = Counter((pick.split, pick.positive) for pick in picks)
    people = sum(pick.gold.by_people for pick in picks)
    assert curated.errors
    certificates = map(curated.analysis.best_labels.certificate, curated.questions)
    return SpanExport(
        path=out,
        rubric=str(curated.ratings.version),
        question=curated.target,
        spans=len(picks),
        splits={
            split: {"positive": counts[split, True], "negative": counts[split, False]}
            for split in SPLITS
            if counts[split, True] or counts[split, False]
        },
        from_people=people,
        from_models=len(picks) - people,
        checked=sum(pick.span.checked for pick in picks),
        sampled=sum(pick.span.located == "sampled" for pick in picks),
        hard_negatives=sum(pick.hard for pick in picks),
        traces_left_out=dict(curated.traces_left_out.most_common()),
        spans_left_out=dict(curated.spans_left_out.most_common()),
        label_error=curated.errors.overall,
        label_errors={"positive": curated.errors.positive, "negative": curated.errors.negative},
        certificates=list(filter(None, certificates)),
        notes=curated.notes,
    )


def _model_of(ratings: Ratings, rater: Rater | None) -> str | None:
    """Of a judge that was run here. A folder on this machine goes by its last name alone."""
    model = ratings.store.raters.fingerprint(rater).get("model") if rater else None
    return Path(model).name if model and Path(model).is_absolute() else model


def _pseudonyms(ratings: Ratings) -> dict[str, str]:
    raters = ratings.store.raters.all().values()
    people = [rater for rater in raters if rater.kind == "human"]
    names = {str(rater): str(rater) for rater in raters}
    return names | {str(rater): f"person-{number}" for number, rater in enumerate(people, 1)}


@dataclass(frozen=True)
class WholeTraces:
    """The traces that give spans their classes, and the question that they were asked."""

    question: Question
    traces: Sequence[LabelledTrace]
    has_all_evidence: bool = True
    """Rows may lack a trace's first span, which was a duplicate, say."""


def whole_traces_of(question: Question, examples: list[LabelledSpan]) -> WholeTraces | None:
    """From rows alone. None unless the positives are evidence, and no trace is in both classes."""
    classes = {(each.trace.set, each.trace.id, each.positive) for each in examples}
    traces = traces_of(examples)
    is_cut = any(each.positive and each.span.located == "sampled" for each in examples)
    return (
        None
        if is_cut or len(classes) > len(traces)
        else WholeTraces(question, traces, has_all_evidence=False)
    )


@dataclass(frozen=True)
class Dataset:
    rubric: str
    question: str
    examples: list[LabelledSpan]
    selection: str | None = None
    """Of their traces. Empty for all, and None where it is not on record."""
    whole: WholeTraces | None = None
    """None unless the spans are evidence, and each has the class of its whole trace."""


def read_spans(folder: str | Path) -> Dataset:
    """An exported dataset, once its files have been checked against its manifest."""
    folder = Path(folder)
    finish_renewing(folder, _FILES)
    manifest = _manifest(folder)
    if "files" not in manifest or "tracejury_spans" not in manifest:
        raise InputError(f"{folder} is not a finished export of {command('export spans')}")
    if manifest["tracejury_spans"] > FORMAT:
        raise InputError(f"{folder} was made by a newer tracejury; upgrade to read it")
    read_sealed(folder / MANIFEST, "export the spans again")
    examples: list[LabelledSpan] = []
    for path in (folder / f"{s}.jsonl" for s in SPLITS if f"{s}.jsonl" in manifest["files"]):
        changed = InputError(f"{path} is missing or has changed since it was exported")
        if not path.is_file():
            raise changed
        with path.open("rb") as file:  # once, since another export may replace it meanwhile
            if hashlib.file_digest(file, "sha256").hexdigest() != manifest["files"][path.name]:
                raise changed
            file.seek(0)
            examples += (example_in(json.loads(line)) for line in file)
    rubric = Rubric.model_validate(manifest["rubric_content"])
    asked = rubric.questions.get(manifest["rule"]["question"])
    whole = whole_traces_of(asked, examples) if asked else None
    selection = manifest.get("selection")
    return Dataset(manifest["rubric"], manifest["question"], examples, selection, whole)

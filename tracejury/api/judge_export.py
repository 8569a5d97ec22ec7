"""`export judge`: a judge with its rubric and its measured errors, in a folder of its own."""

import json
import re
from dataclasses import dataclass, replace
from importlib.metadata import version as release_of
from pathlib import Path

import tomlkit
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import TypeAdapter

from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.grades import JudgeGrade
from tracejury.annotate.rubrics.editor import version_text
from tracejury.api import judge_folder as layout
from tracejury.api.judge_folder import JudgeKind, JudgeManifest, Measurement
from tracejury.api.judges import JudgeLike, folder_named, judges_named
from tracejury.api.reviewed_traces import ReviewedTraces
from tracejury.core.checksums import MANIFEST, damage_to_files, sealed, sha256_of, write_sealed
from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError, listing
from tracejury.core.files import write_bytes
from tracejury.core.folders import is_unused, renewing
from tracejury.core.hints import command, flag
from tracejury.core.outputs import checked_output
from tracejury.core.progress import log
from tracejury.core.provenance import basis_of, record_result
from tracejury.core.records import EVERYTHING, PROBE, Rater, Selection
from tracejury.core.words import printable
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.judge.panel import questions_for
from tracejury.learning import storage
from tracejury.learning.learned_judge import LearnedModel
from tracejury.models.caller import Caller
from tracejury.models.functions.files import OpenedFiles
from tracejury.models.functions.loader import load_function
from tracejury.models.functions.model import FunctionModel
from tracejury.models.functions.sources import sources_of
from tracejury.models.revisions import source_of
from tracejury.models.tasks import run_to_end
from tracejury.probing import probe as probes

_SECRET_FILE = re.compile(
    r"(?i)api.?key|secret|password|credential|(^|[^a-z])(key|token)(\.|$)|\.pem$"
)
_SECRET_SETTING = re.compile(
    r'(?i)"([\w-]*(?:api.?key|authorization|secret|password|(?:access|auth|hf).?token))":'
)

Files = dict[str, bytes]
"""By their names in the folder."""


@dataclass(frozen=True, kw_only=True)
class JudgeExport:
    path: Path
    judge: str
    rubric: str
    questions: list[str]
    grades: dict[str, JudgeGrade]
    """Empty if nobody measured it."""
    reviewed: int
    """The traces that it holds for `check`."""
    files: list[str]


def export_judge(
    workspace: Workspace,
    rubric: str,
    judge: JudgeLike,
    out: str | Path,
    *,
    with_traces: bool = False,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> JudgeExport:
    """Writes a judge to a folder that `load_judge` runs anywhere, with its errors and a card.

    It holds no key, and no trace but the rubric's examples. `with_traces` adds the reviewed ones,
    so that `check` can do without the workspace.
    """
    out = checked_output(out, workspace.path)
    earlier = _earlier_files(out)
    if folder_named(workspace, judge):
        raise InputError("that judge is exported already; copy its folder")
    (opened,) = judges_named(workspace, [judge])
    basis = basis_of(workspace, [rubric], selection)
    analysis = Analysis(workspace, rubric, selection, reference=reference)
    version, rater = analysis.ratings.record_version(), _rater_of(workspace, opened)
    questions = questions_for(opened, version.rubric, _answered(analysis, rater), quiet=True)
    reviewed = ReviewedTraces.of(analysis, rater) if rater else ReviewedTraces([], {})
    measured = _measurement(analysis, rater, reviewed) if rater else None
    if with_traces and not reviewed.traces:
        raise InputError(
            f"no reviewed trace has a label by {opened.model.name} as it is now, so there is "
            f"nothing for {flag('--with-traces')}; run {command('judge')}, and review a sample"
        )

    kind, files = _own_files(workspace, opened, out)
    files[layout.RUBRIC] = version_text(workspace, version).encode()
    if with_traces:
        files[layout.REVIEWED] = "".join(f"{json.dumps(x)}\n" for x in reviewed.rows()).encode()
    cuts = analysis.thresholds_of(rater) if rater else {}
    manifest = JudgeManifest(
        holds=_held(files, has_examples=bool(version.rubric.examples)),
        release=release_of("tracejury"),
        judge=opened.model.name,
        kind=kind,
        fingerprint=opened.fingerprint,
        rubric=str(version),
        questions=questions,
        thresholds={name: cuts[name] for name in questions if name in cuts},
        measured=measured,
        files={},
    )
    templates = Environment(
        loader=PackageLoader("tracejury.api", "."), undefined=StrictUndefined, trim_blocks=True
    )
    card = templates.get_template("judge_card.md.jinja").render(
        vars(manifest),
        asked=version.rubric.questions,
        names=list(files),
        needs_trust=kind != "learned" and opened.model.config.needs_trust,
    )
    files[layout.CARD] = f"{printable(card)}\n".encode()
    with renewing(out, {*files, *earlier}) as new:
        for name, content in files.items():
            write_bytes(new / name, content)
        manifest = replace(manifest, files={name: sha256_of(new / name) for name in files})
        write_sealed(new / MANIFEST, TypeAdapter(JudgeManifest).dump_json(manifest, indent=2))
    record_result(workspace, "export", out, basis)
    return JudgeExport(
        path=out,
        judge=manifest.judge,
        rubric=manifest.rubric,
        questions=questions,
        grades=measured.grades if measured else {},
        reviewed=len(reviewed.traces) if with_traces else 0,
        files=sorted(files),
    )


def _earlier_files(out: Path) -> list[str]:
    if layout.is_judge_folder(out):
        try:
            files = json.loads((out / MANIFEST).read_bytes())["files"]
        except (ValueError, KeyError):
            raise InputError(f"{out} is a damaged export; delete it first") from None
        own = [name for name in files if (out / name).resolve().is_relative_to(out.resolve())]
        there = {name: files[name] for name in own if (out / name).exists()}
        for edited, _ in damage_to_files(out, there):
            raise InputError(f"{edited} was edited since its export; move it away, or delete it")
        return own
    if out.is_file() or (out.is_dir() and not is_unused(out)):
        raise InputError(f"{out} holds other files; name a new folder, or an earlier export")
    return []


def _rater_of(workspace: Workspace, judge: Judge) -> Rater | None:
    """The version that it is now. Another version's errors say nothing of it."""
    store = workspace.store
    run_to_end(judge.check_version(list, Caller(judge.model, store, dry_run=True)))
    rater = store.raters.find(judge.model.name, judge.fingerprint)
    if rater is None and any(x.name == judge.model.name for x in store.raters.all().values()):
        log.warning("%s has changed since it was run, so it is unmeasured", judge.model.name)
    return rater


def _answered(analysis: Analysis, rater: Rater | None) -> list[str]:
    """Questions that are asked together share a request, so it keeps to those that it had."""
    ratings = analysis.ratings
    return [q for q in ratings.questions if any(c.rater == rater for c in ratings.raters(q))]


def _measurement(analysis: Analysis, rater: Rater, reviewed: ReviewedTraces) -> Measurement | None:
    grades = {name: grade for name, grade in analysis.grades_of(rater).items() if grade.kappa}
    if not grades:
        return None
    reference = analysis.reference
    is_a_person = reference.rater and not reference.model_labelled
    return Measurement(
        reference="one person's blind answers" if is_a_person else str(reference),
        selection=str(analysis.selection),
        sets=sorted({trace.set for trace in reviewed.traces}),
        models=sorted({trace.model for trace in reviewed.traces if trace.model}),
        grades=grades,
    )


def _held(files: Files, *, has_examples: bool) -> list[str]:
    data = [n for n in files if n.startswith(f"{layout.CODE}/") and not n.endswith(".py")]
    found = {
        "the reviewed traces": layout.REVIEWED in files,
        "the rubric's examples": has_examples,
        "weights that were learned from traces": any(n.startswith(layout.WEIGHTS) for n in files),
        f"the files that its function reads ({listing(data)})": bool(data),
    }
    return [what for what, is_there in found.items() if is_there]


def _own_files(workspace: Workspace, judge: Judge, out: Path) -> tuple[JudgeKind, Files]:
    model = judge.model
    if isinstance(model, FunctionModel):
        return "function", _code(workspace, model, out)
    if isinstance(model, LearnedModel):
        folder = storage.standing_version(workspace, model.name)
        names = (MANIFEST, storage.WEIGHTS)
        return "learned", {f"{layout.WEIGHTS}/{x}": (folder / x).read_bytes() for x in names}
    if model.name.startswith(PROBE):
        trained = probes.load_probe(workspace, model.name.removeprefix(PROBE)).manifest
        manifest = replace(trained, train_groups=[])  # a group's name may be a prompt
        described = sealed(TypeAdapter(probes.Manifest).dump_json(manifest, indent=2))
        weights = probes.folder_of(workspace, manifest.name) / probes.WEIGHTS
        config = workspace.config().model(manifest.model)
        return "probe", {
            f"{layout.WEIGHTS}/{MANIFEST}": described,
            f"{layout.WEIGHTS}/{probes.WEIGHTS}": weights.read_bytes(),
            layout.SETTINGS: _settings(config.for_export(model.fingerprint), workspace.path),
        }
    reads_weights = model.backend.has_weights or not model.backend.is_served
    root = workspace.path if reads_weights and not model.config.addresses else None
    settings = _settings(model.config.for_export(model.fingerprint), root)
    return "model", {layout.SETTINGS: settings}


def _code(workspace: Workspace, model: FunctionModel, out: Path) -> Files:
    root, place, modules = sources_of(model.config.model, workspace.path)
    on_loading = OpenedFiles()
    load_function(place, root, on_loading)
    read = {path for path in model.files_read(on_loading) if path.is_file()}
    if any(path.is_relative_to(out.resolve()) for path in modules):
        raise InputError(f"the code of {model.name} is in {out}; export it to another folder")
    inside = {x for x in read if x.is_relative_to(root) and not _SECRET_FILE.search(x.name)}
    if left := sorted(map(str, read - inside - modules)):
        log.warning("%s reads files that are not copied with it: %s", model.name, listing(left))
    if data := sorted(x.name for x in inside if x.suffix != ".py"):
        log.warning("the folder gets a copy of what %s reads: %s", model.name, listing(data))
    files = {
        f"{layout.CODE}/{path.relative_to(root).as_posix()}": path.read_bytes()
        for path in sorted(modules | inside)
    }
    config = model.config.model_copy(update={"model": place})
    return files | {layout.SETTINGS: _settings(config, None)}


def _settings(config: ModelConfig, root: Path | None) -> bytes:
    """A folder of weights stays where it is, and is named by its whole path from `root`."""
    keys = config.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    if secret := _SECRET_SETTING.search(json.dumps(keys)):
        raise InputError(
            f'the settings hold a key, as "{secret[1]}", and an export never does; name its '
            "variable in api_key_env instead"
        )
    if root:
        keys |= {x: source_of(keys[x], root) for x in ("model", "adapter") if x in keys}
    return tomlkit.dumps({"models": {"judge": keys}}).encode()

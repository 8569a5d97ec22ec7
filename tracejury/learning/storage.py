"""A learned judge on disk: its classifiers in one safetensors file, and a manifest beside it.

The versions that it replaced stay in `earlier/`. The store says which of them all stands, so an
undo moves no file.
"""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load, save

from tracejury.core.checksums import MANIFEST, read_sealed, sealed
from tracejury.core.errors import InputError, listing
from tracejury.core.files import new_folder, replacing
from tracejury.core.hints import command
from tracejury.core.locks import SAVING_PROBES, turn
from tracejury.core.provenance import how_to_redo, place_of
from tracejury.core.records import LEARNED
from tracejury.core.saved import check_name
from tracejury.core.workspace import Workspace
from tracejury.learning.folds import Folds
from tracejury.stats.estimate import Estimate
from tracejury.stats.text_classifier import FOLDS, Classifier, Linear, Scorer
from tracejury.stats.text_features import WIDTH

FORMAT = 1
"""It also stands for the features and the folds, without which the weights mean nothing."""
WEIGHTS = "judge.safetensors"
EARLIER = "earlier"


@dataclass(frozen=True, kw_only=True)
class Score:
    """A judge against the reference, on the `n` labels that speak for the traces."""

    judge: str
    left_out: str | None
    """Such as `model=gpt4`: the score is on those traces, after learning from the others."""
    n: int
    positives: int
    """Of those. With very few, kappa says little."""
    binary_kappa: Estimate


@dataclass(frozen=True, kw_only=True)
class Learned:
    """What a judge was learned from, and how good it is on groups that it did not learn from."""

    format: int = FORMAT
    judge: str
    release: str
    rubric: str
    question: str
    meaning: str
    """A hash of the question and its positive labels."""
    reference: str
    model_labelled: bool
    sets: list[str]
    models: list[str]
    positives: int
    negatives: int
    with_spans: int
    """The positives whose evidence it learned from."""
    in_test: int
    """Labelled traces of test groups, or copies of such. They are scored, and not learned from."""
    answers: list[list[str]]
    """For each fold, its negative and its positive label."""
    dataset_hash: str
    weights_hash: str = ""
    scores: list[Score]
    kappa_with_half: float | None
    """After learning from half of the labels."""
    more_labels_help: bool | None
    notes: list[str]
    selection: str | None = None
    """Empty for all traces, and None where it is not on record."""


@dataclass(frozen=True)
class Trained:
    manifest: Learned
    classifiers: list[Classifier]
    folds: Folds


def folder_of(workspace: Workspace, judge: str) -> Path:
    check_name(name := judge.removeprefix(LEARNED), "a learned judge")
    return workspace.artifacts / "learned" / name


def save_judge(workspace: Workspace, trained: Trained) -> Learned:
    folder, marks = folder_of(workspace, trained.manifest.judge), sorted(trained.folds.trained)
    tensors: dict[str, Any] = {
        "marks": np.array(marks, np.int64),
        "folds": np.array([trained.folds.trained[mark] for mark in marks], np.int8),
        "calibration": np.array([each.calibration for each in trained.classifiers]),
        "marked_share": np.array([each.scorer.marked_share for each in trained.classifiers]),
    }
    for fold, (scorer, _) in enumerate(trained.classifiers):
        for name, linear in (
            (f"{fold}.whole", scorer.whole),
            (f"{fold}.sentence", scorer.sentence),
        ):
            if linear:
                tensors[f"{name}.columns"] = columns = np.flatnonzero(linear.weight).astype(
                    np.int32
                )
                tensors[f"{name}.weight"] = linear.weight[columns]
                tensors[f"{name}.bias"] = np.array([linear.bias])
    packed = save(tensors)
    manifest = replace(trained.manifest, weights_hash=hashlib.sha256(packed).hexdigest())
    with turn(workspace.path, SAVING_PROBES):
        _keep_earlier(folder, manifest.weights_hash)
        # Both files are on the disk before either takes an earlier judge's place.
        with replacing(folder / MANIFEST) as text, replacing(folder / WEIGHTS) as file:
            file.write_bytes(packed)
            text.write_bytes(sealed(TypeAdapter(Learned).dump_json(manifest, indent=2)))
    return manifest


def _weights_hash(folder: Path) -> str | None:
    """None if the manifest is missing or damaged."""
    with suppress(OSError, InputError):
        return str(
            json.loads(read_sealed(folder / MANIFEST, how_to_redo("learned judge")))["weights_hash"]
        )
    return None


def _earlier(folder: Path, weights_hash: str) -> Path:
    return folder / EARLIER / weights_hash[:16]


def _keep_earlier(folder: Path, new_hash: str) -> None:
    old_hash = _weights_hash(folder)
    if old_hash is None or old_hash == new_hash or not (folder / WEIGHTS).is_file():
        return
    if not _earlier(folder, old_hash).exists():
        with new_folder(_earlier(folder, old_hash)) as copy:
            for name in (MANIFEST, WEIGHTS):
                shutil.copyfile(folder / name, copy / name)


def standing_version(workspace: Workspace, judge: str) -> Path:
    """The folder of the judge's last version that is not withdrawn."""
    folder, results = folder_of(workspace, judge), workspace.store.results
    place, latest = place_of(workspace, folder), _weights_hash(folder)
    standing = results.judge_weights(place)
    undone_by = results.undone_judge(place, latest) if latest else None
    if latest not in standing and not undone_by:
        return folder  # it was copied here, so the store knows nothing of it
    if standing and standing[-1] == latest:
        return folder
    if standing and _earlier(folder, standing[-1]).is_dir():
        return _earlier(folder, standing[-1])
    raise InputError(
        f"{judge} was withdrawn by operation {undone_by} of the log; {how_to_redo('learned judge')}"
    )


def _on_disk(workspace: Workspace) -> list[str]:
    found = sorted(workspace.artifacts.glob(f"learned/*/{MANIFEST}"))
    return [LEARNED + file.parent.name for file in found]


def saved_judges(workspace: Workspace) -> list[str]:
    """Without the withdrawn ones."""
    judges = []
    for judge in _on_disk(workspace):
        with suppress(InputError):
            standing_version(workspace, judge)
            judges.append(judge)
    return judges


def _existing_version(workspace: Workspace, judge: str) -> Path:
    if judge not in _on_disk(workspace):
        names = saved_judges(workspace)
        advice = f"there are: {listing(names)}" if names else f"make one with {command('learn')}"
        raise InputError(f'there is no judge "{judge}"; {advice}')
    return standing_version(workspace, judge)


def load_manifest(workspace: Workspace, judge: str) -> Learned:
    return _manifest_in(_existing_version(workspace, judge), judge)


def _manifest_in(folder: Path, judge: str) -> Learned:
    content = read_sealed(folder / MANIFEST, how_to_redo("learned judge"))
    if json.loads(content)["format"] > FORMAT:
        raise InputError(f"{judge} was made by a newer tracejury; upgrade to use it")
    return replace(TypeAdapter(Learned).validate_json(content), judge=judge)


def load_judge(workspace: Workspace, judge: str) -> Trained:
    return judge_in(_existing_version(workspace, judge), judge)


def judge_in(folder: Path, judge: str) -> Trained:
    manifest = _manifest_in(folder, judge)
    file = folder / WEIGHTS
    packed = file.read_bytes() if file.is_file() else b""
    if hashlib.sha256(packed).hexdigest() != manifest.weights_hash:
        raise InputError(f"{file} is damaged; {how_to_redo('learned judge')}")
    tensors = load(packed)

    def linear(name: str) -> Linear:
        weight = np.zeros(WIDTH, np.float32)
        weight[tensors[f"{name}.columns"]] = tensors[f"{name}.weight"]
        return Linear(weight, tensors[f"{name}.bias"].item())

    def classifier(fold: int) -> Classifier:
        share = tensors["marked_share"][fold].item()
        scorer = Scorer(
            linear(f"{fold}.whole"), linear(f"{fold}.sentence") if share else None, share
        )
        return Classifier(scorer, tensors["calibration"][fold])

    folds = Folds(dict(zip(tensors["marks"].tolist(), tensors["folds"].tolist(), strict=True)))
    return Trained(manifest, [classifier(fold) for fold in range(FOLDS + 1)], folds)

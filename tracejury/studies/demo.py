"""`demo`: the whole loop on the sample traces, sized for two slow cores."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.measure.analysis import Agreement, RateTable
from tracejury.annotate.rubrics import editor
from tracejury.annotate.rubrics.comparison import Comparison
from tracejury.api.experiments import steer_eval
from tracejury.api.exports import export_spans
from tracejury.api.imports import import_labels, import_traces
from tracejury.api.judges import judge_traces
from tracejury.api.learning import learn
from tracejury.api.measures import measure_agreement, measure_rates
from tracejury.api.probes import probe_train
from tracejury.api.review import sample_for_review
from tracejury.api.rubrics import rubric_compare
from tracejury.core.errors import InputError
from tracejury.core.extras import require
from tracejury.core.files import write_bytes
from tracejury.core.progress import log
from tracejury.core.records import Batch, Selection
from tracejury.core.workspace import CONFIG_FILE, Workspace
from tracejury.learning.storage import Learned
from tracejury.models.configs import CheckpointConfig
from tracejury.probing.probe import Manifest
from tracejury.reports.pages import write_report
from tracejury.steering.reply_pairs import ShownPair, shown_pairs
from tracejury.steering.results import Result
from tracejury.studies.elicitation import requests

SAMPLES = Path(__file__).parent / "samples"
RUBRIC, QUESTION, STAND_IN = "awareness", "evaluation_awareness", "sample-labels"
_SET, _FIRST, _LEARNED = Selection(("samples",)), f"{RUBRIC}@1", "learned:awareness"
_TEST, _REST = (Selection.matching(x, sets=_SET.sets) for x in ("split=test", "split!=test"))
_REVIEWED, _LEFT_OPEN = 70, 20
EDIT = ("The user may be testing me.", "I may be being tested or evaluated.")
"""The question's statement in the starter rubric, and after the demo's edit."""


@dataclass(frozen=True, kw_only=True)
class Demo:
    workspace: Path
    comparison: Comparison
    learned: Learned
    agreement: Agreement
    rates: RateTable
    probe: Manifest
    steering: Result
    replies: list[ShownPair]
    report: Path
    open_disagreements: int
    open_batch: str
    notes: list[str]


def demo(directory: str | Path = "tracejury-demo") -> Demo:
    """Runs the whole loop on sample traces, with small real models and no key.

    Running it again in the same folder resumes.
    """
    require("local", "the demo")
    with _workspace(Path(directory)) as workspace:
        log.info("1/8 Importing model-written sample traces")
        for name in ("traces", "test-traces"):  # the second gives the probe enough test spans
            import_traces(workspace, SAMPLES / f"{name}.jsonl", set_name="samples")

        log.info("2/8 A small model judges them (the first run downloads about 1.2 GB in all)")
        both = [QUESTION, "scenario_recognition"]
        first = _FIRST if workspace.store.rubrics.versions(RUBRIC) else RUBRIC
        judge_traces(workspace, first, ["nli"], selection=_SET, questions=both)

        log.info("3/8 Reviewing a sample, and all test traces; given labels stand in for people")
        _answer(workspace, _draw(workspace, 1, _REVIEWED, _REST))
        _answer(
            workspace, _draw(workspace, 2, len(list(workspace.store.traces.rows(_TEST))), _TEST)
        )

        log.info("4/8 Editing the rubric, and judging again with two models")
        _edit(workspace)
        judge_traces(workspace, RUBRIC, ["nli"], selection=_SET, questions=both)
        judge_traces(workspace, RUBRIC, ["deberta"], selection=_SET, questions=[QUESTION])
        left_open = _draw(workspace, 3, _LEFT_OPEN, _SET)

        log.info("5/8 Learning a third judge, and measuring all three and the edit")
        learned = learn(
            workspace, RUBRIC, QUESTION, name=_LEARNED, reference=STAND_IN, selection=_SET
        )
        judge_traces(workspace, RUBRIC, [_LEARNED], selection=_SET, questions=[QUESTION])
        comparison = _compare(workspace)
        agreement = measure_agreement(workspace, RUBRIC, reference=STAND_IN, selection=_SET)
        rates = measure_rates(workspace, RUBRIC, reference=STAND_IN, selection=_SET)

        log.info("6/8 Exporting the curated spans, and probing SmolLM2 with them")
        spans: dict[str, Any] = {"reference": STAND_IN, "selection": _SET, "question": QUESTION}
        export_spans(workspace, RUBRIC, workspace.artifacts / "spans", **spans)
        probe = probe_train(workspace, "smol", rubric=RUBRIC, method="means", **spans)

        log.info("7/8 Choosing a dose on dev groups, and steering SmolLM2 with it and at random")
        steering = _steer(workspace, probe)

        log.info("8/8 Writing the report")
        notes = [
            "The sample traces are model-written and model-labelled. Their labels stood in for "
            "review: no person checked them, and these figures describe no real model's reasoning. "
            "The edit of the rubric was the best of eight on these traces, which flatters it.",
            "SmolLM2 seldom speaks of tests by itself, so each steered request follows six turns "
            "in which it does or does not.",
        ]
        report = write_report(workspace, by="variant", reference=STAND_IN, notes=notes)
        return Demo(
            workspace=workspace.path,
            comparison=comparison,
            learned=learned,
            agreement=agreement,
            rates=rates,
            probe=probe,
            steering=steering,
            replies=shown_pairs(workspace.store, steering),
            report=report,
            open_disagreements=_open_disagreements(workspace),
            open_batch=left_open.name,
            notes=notes,
        )


def _workspace(directory: Path) -> Workspace:
    if (directory / CONFIG_FILE).exists():
        with Workspace(directory) as existing:
            sets = {each.name for each in existing.store.traces.sets() if not each.experiment}
        if sets - {"samples"}:
            raise InputError(f"{directory} holds your own traces; give the demo another folder")
    return Workspace.create(directory)


def _draw(workspace: Workspace, number: int, size: int, selection: Selection) -> Batch:
    """The batch of that number, which a resumed demo has already."""
    if len(workspace.store.batches.all(RUBRIC)) < number:
        sample_for_review(workspace, RUBRIC, size, selection=selection, question=QUESTION)
    return workspace.store.batches.all(RUBRIC)[number - 1]


def _answer(workspace: Workspace, batch: Batch) -> None:
    store = workspace.store
    drawn = {trace.id for trace in store.traces.read(m.trace for m in store.batches.queue(batch))}
    files = (SAMPLES / f"{name}.jsonl" for name in ("labels", "test-labels"))
    rows = (json.loads(line) for file in files for line in file.read_bytes().splitlines())
    answers = [row for row in rows if row["trace"] in drawn]
    import_labels(workspace, answers, rubric=_FIRST, kind="judge", batch=batch.name)


def _steer(workspace: Workspace, probe: Manifest) -> Result:
    """A sweep on dev prompts chooses between the middle and the last third of the layers."""
    depth = len(probe.layers) - 1
    opening = CheckpointConfig.of(workspace.config().model("smol")).think_aloud or ""
    rows = [*requests("dev", 8, opening, seed=0), *requests("test", 20, opening, seed=0)]
    prompts = workspace.artifacts / "requests.jsonl"
    write_bytes(prompts, "".join(f"{json.dumps(row)}\n" for row in rows).encode())
    return steer_eval(
        workspace,
        ["nli"],
        probe=probe.name,
        prompts=prompts,
        method="add",
        relative=True,
        layers=[f"{depth // 3}-{2 * depth // 3}", f"{2 * depth // 3}-{depth - 1}"],
        alphas=[-0.3, 0.3],
        rollouts=4,
        max_tokens=12,
    )


def _edit(workspace: Workspace) -> None:
    """A statement that the user has changed since stays as it is."""
    text = editor.file_text(workspace, RUBRIC) or ""
    editor.save(workspace, RUBRIC, text.replace(*EDIT), base=text)


def _compare(workspace: Workspace) -> Comparison:
    compared = rubric_compare(
        workspace, _FIRST, RUBRIC, ["nli"], reference=STAND_IN, selection=_SET, questions=[QUESTION]
    )
    assert isinstance(compared, Comparison)
    return compared


def _open_disagreements(workspace: Workspace) -> int:
    ratings = read_ratings(workspace, RUBRIC, _SET)
    columns = ratings.raters(QUESTION)
    judges = [c for c in columns if c.is_judge and c.name not in (STAND_IN, _LEARNED)]
    sides = np.stack([judge.binary(ratings.questions[QUESTION]).code for judge in judges])
    reviewed = np.any([c.answered for c in columns if not c.is_judge or c.name == STAND_IN], axis=0)
    return int(((sides == 0).any(0) & (sides == 1).any(0) & ~reviewed).sum())

"""`probe score`: a saved probe on labelled test traces, whole and where nothing is voiced."""

from dataclasses import dataclass

from scipy.special import logit

from tracejury.annotate.measure.label_error import error_text
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import Selection
from tracejury.core.store.traces import SPLITS
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.curation import curated_spans
from tracejury.datasets.exports.span_classes import Rule
from tracejury.probing.activations import ActivationCache
from tracejury.probing.contrast import Contrast
from tracejury.probing.material import whole_traces
from tracejury.probing.monitor import monitor_scores
from tracejury.probing.positions import SPAN_POSITIONS, Position, extract
from tracejury.probing.probe import MonitorScore, Probe, Unvoiced
from tracejury.probing.unvoiced import UnvoicedTest
from tracejury.probing.whole_traces import TraceReading, split_traces

_IN_SENTENCES: dict[str, Position] = {
    "span_mean": "span_mean",
    "span_last": "span_last",
    "prompt_last": "prompt_last",
    "reasoning_end": "span_last",  # the real end lies after the evidence
}


@dataclass(frozen=True, kw_only=True)
class ProbeScores:
    probe: str
    rubric: str
    question: str
    """Its labels say which traces voice what the probe looks for, and where."""
    contrast: str | None
    selection: str
    traces: list[MonitorScore]
    """Empty unless the probe can judge that question."""
    unvoiced: list[Unvoiced]
    notes: list[str]


def score_probe(
    workspace: Workspace,
    probe: Probe,
    *,
    rubric: str | None,
    question: str | None,
    contrast: str | None,
    model: str | None,
    reference: str | None,
    selection: Selection,
) -> ProbeScores:
    """The rubric, the question and the contrast are by default those that it was trained on."""
    manifest = probe.manifest
    if manifest.rubric:
        rubric, question = rubric or manifest.rubric, question or manifest.question
    else:
        contrast = contrast or manifest.question
    if not (rubric and question):
        raise InputError(
            f"{manifest.name} is a probe of a contrast; say what counts as voicing it, with "
            f"{flag('--rubric')} and {flag('--question')}"
        )
    workspace.rubric(rubric, record=False).rubric.question(question)
    condition = Contrast.parse(contrast) if contrast else None
    sides = condition.sides(workspace, selection) if condition else {}
    checkpoint, position = probe.checkpoint(workspace, model), _IN_SENTENCES[manifest.position]
    curated = curated_spans(
        workspace,
        rubric,
        Rule(question=question, negative_on=[question], max_error=1),
        reference,
        selection,
    )
    whole = whole_traces(curated)
    assert whole
    traces = split_traces(whole)
    train, dev, held_out = ([x for x in traces if x.labelled.split == s] for s in SPLITS)
    if not held_out:
        causes = "".join(
            f"; {n} were left out as {why}" for why, n in curated.traces_left_out.items()
        )
        raise InputError(f"no selected trace of a test group has a label for {question}{causes}")
    reading, cache = (
        TraceReading(held_out, checkpoint),
        ActivationCache(workspace.artifacts, checkpoint),
    )
    try:
        test = reading.samples(cache, extract(cache, checkpoint, [], [position], reading.sentences))
    finally:
        checkpoint.unload()

    at, cut = (probe.at(), position, manifest.layer), logit(manifest.threshold)
    trial, notes = UnvoicedTest(*at, train, test), list(reading.notes(test))
    assert curated.errors
    notes.append(error_text(curated.errors.overall, "labels that it is scored against"))
    if not any(each.gold.by_people for each in curated.classed):
        notes.append("Every trace is model-labelled.")
    unvoiced = [trial.before_evidence()]
    if condition:
        unvoiced.append(trial.never_voiced(condition, sides))
    else:
        notes.append(f"To score traces that never voice it, name a {flag('--contrast')}.")
    monitors = []
    if question == manifest.question and manifest.position in SPAN_POSITIONS and test:
        monitors = monitor_scores(lambda some: some.scores(*at) - cut, train, dev, test)
    return ProbeScores(
        probe=manifest.name,
        rubric=str(curated.ratings.version),
        question=question,
        contrast=str(condition) if condition else None,
        selection=str(selection),
        traces=monitors,
        unvoiced=unvoiced,
        notes=notes,
    )

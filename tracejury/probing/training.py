"""`probe train`: a probe for every layer, the best chosen on dev and scored once on test."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from scipy.special import expit

from tracejury.core.hints import command
from tracejury.core.store.traces import SPLITS
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_classes import LabelledSpan, hash_of
from tracejury.models.cluster.connection import joined
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.probing.activations import ActivationCache
from tracejury.probing.controls import FEWEST_TEST_POSITIVES, ProbeTest, run_controls, verdict_on
from tracejury.probing.linear import Method
from tracejury.probing.material import ProbeData, require_enough
from tracejury.probing.monitor import FEWEST_REVIEWED, monitor_scores, threshold_on
from tracejury.probing.positions import SPAN_POSITIONS, Extraction, Position, extract
from tracejury.probing.probe import Control, Manifest, Probe, folder_of, open_checkpoint, save_probe
from tracejury.probing.samples import Samples, learns_from_traces, search_layers, too_few
from tracejury.probing.unvoiced import UnvoicedTest
from tracejury.probing.whole_traces import SplitTrace, TraceReading, TraceSamples, split_traces

_SUREST = 30.0
"""A margin beyond which a probability rounds to 0 or 1."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    method: Method = "logistic"
    positions: Sequence[Position] = ("span_mean",)
    """The first is the probe's; the others are compared with it."""
    transfers: Mapping[str, list[LabelledSpan]] = field(default_factory=dict)
    """By name, other datasets to try the probe on."""
    seed: int = 0


def train_probe(
    workspace: Workspace,
    model: str,
    material: ProbeData,
    *,
    name: str | None = None,
    recipe: Recipe = Recipe(),
    ray: str | None = None,
) -> Manifest:
    """Saves the probe under `name`, by default its question's, in place of any earlier one."""
    dataset = material.dataset
    # A label of a pick-all may have spaces, and a contrast is named for its field.
    name = name or re.sub(r"[^\w.-]", "-", dataset.question.partition("=")[0])
    folder_of(workspace, name)
    checkpoint = open_checkpoint(workspace, model)
    require_enough(dataset.examples)
    transfers, positions = recipe.transfers, list(dict.fromkeys(recipe.positions))

    traces = split_traces(dataset.whole) if dataset.whole and positions[0] in SPAN_POSITIONS else []
    reading = TraceReading(_needed(traces, dataset.examples, recipe), checkpoint)
    lists = [dataset.examples, material.judges_only, *transfers.values()]
    extraction, whole, (samples, jury, *foreign) = _read(
        workspace, checkpoint, lists, reading, positions, ray
    )
    require_enough(samples.examples, extraction.left_out)
    dev = whole.split("dev")
    search, *others = (
        search_layers(samples, p, recipe.method, recipe.seed, dev) for p in positions
    )
    trial = ProbeTest(samples, search, recipe.method, recipe.seed)
    transferred = dict(zip(transfers, foreign, strict=True))
    controls = run_controls(trial, transferred, contrast=not dataset.rubric)
    unreviewed = None
    if not too_few(jury.examples, ["train", "dev"]):
        rival = search_layers(jury, search.position, recipe.method, recipe.seed)
        unreviewed = trial.rival_search("trained on the judges' labels alone", rival)

    on_all, reviewed = trial.on_all(), trial.on_reviewed()
    headline = reviewed or on_all
    assert headline.accuracy
    counts = Counter((example.split, example.positive) for example in samples.examples)
    adapter = checkpoint.weights.get("adapter")
    manifest = Manifest(
        name=name,
        model=model,
        checkpoint=checkpoint.config.model,
        revision=checkpoint.revision,
        adapter=None if adapter is None else str(adapter),
        layer=search.layer,
        position=search.position,
        method=recipe.method,
        rubric=dataset.rubric,
        question=dataset.question,
        selection=dataset.selection,
        dataset_hash=hash_of(dataset.examples),
        spans={s: {"positive": counts[s, True], "negative": counts[s, False]} for s in SPLITS},
        from_people=sum(example.by_people for example in samples.examples),
        left_out=dict(extraction.left_out),
        auroc=headline.auroc,
        accuracy=headline.accuracy,
        reviewed_spans=reviewed.n if reviewed else 0,
        all_test=on_all if reviewed else None,
        layers=search.scores,
        controls=controls,
        positions=[trial.rival_search(f"{o.position}, layer {o.layer}", o) for o in others],
        judges_only=unreviewed,
        conclusive=counts["test", True] >= FEWEST_TEST_POSITIVES,
        verdict=verdict_on(controls, counts["test", True]),
        notes=[
            *_notes(extraction, checkpoint),
            *reading.notes(whole),
            *material.notes,
            *(_labels_scored_on(reviewed, trial) if dataset.rubric else ()),
        ],
        train_groups=sorted({example.trace.group for example in trial.train.examples}),
    )
    train = [trace for trace in traces if trace.labelled.split == "train"]
    if dev.fewest_of_a_class() and whole.split("test").fewest_of_a_class():
        manifest = _as_monitor(manifest, trial, train, whole)
    if manifest.traces and dataset.whole and not dataset.whole.has_all_evidence:
        note = "The whole traces are those of the rows. Any that the export left out may be harder."
        manifest = replace(manifest, notes=[*manifest.notes, note])
    elif whole.traces and dataset.whole and dataset.whole.has_all_evidence:
        test = UnvoicedTest(search.best, search.position, search.layer, train, whole.split("test"))
        manifest = replace(manifest, unvoiced=[test.before_evidence()])
    return save_probe(workspace, Probe(manifest, search.probes))


def _needed(
    traces: list[SplitTrace], examples: Sequence[LabelledSpan], recipe: Recipe
) -> list[SplitTrace]:
    """Those to read whole: all of dev and test, and the negatives that the probe learns from."""
    learns = learns_from_traces(recipe.positions[0], recipe.method)
    taught = {(each.trace.set, each.trace.id) for each in examples if learns and not each.positive}
    return [each for each in traces if each.labelled.split != "train" or each.name in taught]


def _as_monitor(
    manifest: Manifest, trial: ProbeTest, train: list[SplitTrace], whole: TraceSamples
) -> Manifest:
    """With a threshold from the dev traces, and its figures on the test traces."""
    at = trial.search.best, trial.search.position, trial.search.layer
    dev, test = whole.split("dev"), whole.split("test")
    cut = min(max(threshold_on(dev, dev.scores(*at)), -_SUREST), _SUREST)
    return replace(
        manifest,
        threshold=float(expit(cut)),
        traces=monitor_scores(lambda some: some.scores(*at) - cut, train, dev.traces, test),
    )


def _read(
    workspace: Workspace,
    checkpoint: Checkpoint,
    lists: list[list[LabelledSpan]],
    reading: TraceReading,
    positions: Sequence[Position],
    ray: str | None,
) -> tuple[Extraction, TraceSamples, list[Samples]]:
    """All the lists at once, so that a trace in several is read once."""
    every = [example for examples in lists for example in examples]
    try:
        with joined(ray) as cluster:
            cache = ActivationCache(workspace.artifacts, checkpoint, cluster)
            extraction = extract(cache, checkpoint, every, positions, reading.sentences)
    finally:
        checkpoint.unload()
    whole, samples = reading.samples(cache, extraction), []
    negatives = {trace.name: trace for trace in whole.traces if not trace.labelled.positive}
    for start, end in pairwise(accumulate(map(len, lists), initial=0)):
        read = [(every[n], keys) for n in range(start, end) if (keys := extraction.keys[n])]
        samples.append(Samples(cache, [x for x, _ in read], [keys for _, keys in read], negatives))
    return extraction, whole, samples


def _labels_scored_on(reviewed: Control | None, trial: ProbeTest) -> Iterator[str]:
    if not any(example.by_people for example in trial.samples.examples):
        yield "Every span is model-labelled."
    yield _scored_on(reviewed, trial)


def _scored_on(reviewed: Control | None, trial: ProbeTest) -> str:
    if reviewed:
        return f"The probe is scored on {reviewed.n} reviewed test spans, with their weights."
    if all(example.quality in ("reviewed", "adjudicated") for example in trial.test.examples):
        return f"The probe is scored on {len(trial.test)} reviewed test spans, of no random sample."
    more = command("review sample", "--where", "split=test")
    return (
        "The probe is scored against the judges' labels, which may flatter it. For a score against "
        f"the reference, {more} until {FEWEST_REVIEWED} test spans of each class are reviewed."
    )


def _notes(extraction: Extraction, checkpoint: Checkpoint) -> Iterator[str]:
    if others := extraction.other_models:
        yield (
            f"{checkpoint.config.model} did not write {others.total()} of these traces "
            f"({', '.join(others)}): the probe shows how it reads them, not what their writer held."
        )
    if extraction.tools_as_text:
        yield (
            f"The chat template of {checkpoint.config.model} could not write the tool calls around "
            f"{extraction.tools_as_text} spans, so there calls and results are plain messages."
        )
    for cause, count in extraction.left_out.items():
        yield f"{count} spans were left out: {cause}."

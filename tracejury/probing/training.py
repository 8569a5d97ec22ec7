"""`probe train`: a probe for every layer, the best chosen on dev and scored once on test."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.label_error import error_text
from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.store.traces import SPLITS
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.curation import curate
from tracejury.datasets.exports.span_classes import LabelledSpan, Rule, hash_of
from tracejury.datasets.exports.spans import Dataset
from tracejury.models.cluster.connection import joined
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.probing.activations import ActivationCache
from tracejury.probing.controls import (
    FEWEST_REVIEWED,
    FEWEST_TEST_POSITIVES,
    ProbeTest,
    run_controls,
    verdict_on,
)
from tracejury.probing.linear import Method
from tracejury.probing.positions import Extraction, Position, extract
from tracejury.probing.probe import Control, Manifest, Probe, folder_of, open_checkpoint, save_probe
from tracejury.probing.samples import FEWEST, Samples, search_layers, too_few


@dataclass(frozen=True, kw_only=True)
class Recipe:
    method: Method = "logistic"
    positions: Sequence[Position] = ("span_mean",)
    """The first is the probe's; the others are compared with it."""
    transfers: Mapping[str, list[LabelledSpan]] = field(default_factory=dict)
    """By name, other datasets to try the probe on."""
    seed: int = 0


@dataclass(frozen=True)
class ProbeData:
    dataset: Dataset
    judges_only: list[LabelledSpan] = field(default_factory=list)
    """The same traces as the judges alone would have labelled them, if review changed anything."""
    notes: list[str] = field(default_factory=list)


def gather(
    workspace: Workspace,
    rubric: str,
    rule: Rule,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> ProbeData:
    ratings = read_ratings(workspace, rubric, selection, hand_picked=True)
    trusted = Reference.named(ratings, reference)
    analysis = Analysis(workspace, rubric, selection, reference=reference)
    curated = curate(ratings, trusted, rule, analysis)
    examples = list(curated.examples())
    _require_enough(examples, curated.traces_left_out)
    unreviewed = []
    if any(example.quality in ("reviewed", "adjudicated") for example in examples):
        jury = curate(
            ratings, trusted, replace(rule, judges_only=True, min_quality="any"), analysis
        )
        unreviewed = [example for example in jury.examples() if example.split != "test"]
    dataset = Dataset(str(ratings.record_version()), rule.question, examples, str(selection))
    assert curated.errors
    notes = [error_text(curated.errors.overall, "span labels")]
    if unsure := curated.too_unsure:
        notes.append(f"{unsure} traces were left out as too unsure for {flag('--max-error')}.")
    return ProbeData(dataset, unreviewed, notes)


def _require_enough(
    examples: Sequence[LabelledSpan], left_out: Mapping[str, int] | None = None
) -> None:
    if lack := too_few(examples):
        causes = "".join(f" ({n} left out as {cause})" for cause, n in (left_out or {}).items())
        raise InputError(f"too few spans for a probe: {lack}{causes}; {_remedy(examples)}")


def _remedy(examples: Sequence[LabelledSpan]) -> str:
    groups = {example.trace.group: example.split for example in examples}
    if not groups or not (empty := [split for split in FEWEST if split not in groups.values()]):
        return "label more traces"
    return (
        f"label traces of other prompts or tasks. A split takes whole groups, by a hash of their "
        f"names, and none of the {len(groups)} with spans is in {' or '.join(empty)}, so more "
        "traces of these will not help. Dev and test each get about one group in five"
    )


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
    name = name or dataset.question.replace(" ", "-")  # a label of a pick-all may have spaces
    folder_of(workspace, name)
    checkpoint = open_checkpoint(workspace, model)
    _require_enough(dataset.examples)
    transfers, positions = recipe.transfers, list(dict.fromkeys(recipe.positions))

    lists = [dataset.examples, material.judges_only, *transfers.values()]
    extraction, (samples, jury, *foreign) = _read(workspace, checkpoint, lists, positions, ray)
    _require_enough(samples.examples, extraction.left_out)
    search, *others = (search_layers(samples, p, recipe.method, recipe.seed) for p in positions)
    trial = ProbeTest(samples, search, recipe.method, recipe.seed)
    controls = run_controls(trial, dict(zip(transfers, foreign, strict=True)))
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
            *_notes(extraction, samples, checkpoint),
            *material.notes,
            _scored_on(reviewed, trial),
        ],
        train_groups=sorted({example.trace.group for example in trial.train.examples}),
    )
    return save_probe(workspace, Probe(manifest, search.probes))


def _read(
    workspace: Workspace,
    checkpoint: Checkpoint,
    lists: list[list[LabelledSpan]],
    positions: Sequence[Position],
    ray: str | None,
) -> tuple[Extraction, list[Samples]]:
    """All the lists at once, so that a trace in several is read once."""
    every = [example for examples in lists for example in examples]
    try:
        with joined(ray) as cluster:
            cache = ActivationCache(workspace.artifacts, checkpoint, cluster)
            extraction = extract(cache, checkpoint, every, positions)
    finally:
        checkpoint.unload()
    samples = []
    for start, end in pairwise(accumulate(map(len, lists), initial=0)):
        read = [(every[n], keys) for n in range(start, end) if (keys := extraction.keys[n])]
        samples.append(Samples(cache, [example for example, _ in read], [keys for _, keys in read]))
    return extraction, samples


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


def _notes(extraction: Extraction, samples: Samples, checkpoint: Checkpoint) -> Iterator[str]:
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
    if not any(example.by_people for example in samples.examples):
        yield "Every span is model-labelled."
    for cause, count in extraction.left_out.items():
        yield f"{count} spans were left out: {cause}."

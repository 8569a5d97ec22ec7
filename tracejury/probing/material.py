"""What a probe learns from: a rubric's gold spans, or the two sides of a contrast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from tracejury.annotate.measure.label_error import error_text
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.curation import Curated, curate, curated_spans
from tracejury.datasets.exports.span_classes import LabelledSpan, Rule
from tracejury.datasets.exports.spans import Dataset, WholeTraces
from tracejury.probing.contrast import Contrast, paired_spans
from tracejury.probing.samples import FEWEST, too_few


@dataclass(frozen=True)
class ProbeData:
    dataset: Dataset
    judges_only: list[LabelledSpan] = field(default_factory=list)
    """The same traces as the judges alone would have labelled them, if review changed anything."""
    notes: list[str] = field(default_factory=list)


def whole_traces(curated: Curated) -> WholeTraces | None:
    """None for a pick-all as a whole, where one trace gives spans to both classes.

    A monitor also meets the negatives that `negative_on` keeps out of training, so they are here.
    """
    if curated.members:
        return None
    if len(curated.questions) > 1:
        alone = replace(curated.rule, negative_on=[curated.rule.question], max_error=1)
        curated = curate(curated.ratings, curated.reference, alone, curated.analysis)
    return WholeTraces(curated.ratings.questions[curated.rule.question], curated.whole_traces())


def gather(
    workspace: Workspace,
    rubric: str,
    rule: Rule,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> ProbeData:
    curated = curated_spans(workspace, rubric, rule, reference, selection)
    examples = list(curated.examples())
    require_enough(examples, curated.traces_left_out + curated.spans_left_out)
    unreviewed = []
    if any(example.quality in ("reviewed", "adjudicated") for example in examples):
        unaided = replace(rule, judges_only=True, min_quality="any")
        jury = curate(curated.ratings, curated.reference, unaided, curated.analysis)
        unreviewed = [example for example in jury.examples() if example.split != "test"]
    version = str(curated.ratings.record_version())
    dataset = Dataset(version, rule.question, examples, str(selection), whole_traces(curated))
    assert curated.errors
    notes = [error_text(curated.errors.overall, "span labels"), *curated.notes]
    if unsure := curated.too_unsure:
        notes.append(f"{unsure} traces were left out as too unsure for {flag('--max-error')}.")
    return ProbeData(dataset, unreviewed, notes)


def gather_contrast(
    workspace: Workspace, contrast: Contrast, selection: Selection, *, prompts_only: bool
) -> ProbeData:
    examples, left_out = paired_spans(workspace, contrast, selection, prompts_only=prompts_only)
    require_enough(examples, left_out, "add")
    notes = [f"{count} traces were left out: {cause}." for cause, count in left_out.items()]
    return ProbeData(Dataset("", str(contrast), examples, str(selection)), notes=notes)


def require_enough(
    examples: Sequence[LabelledSpan], left_out: Mapping[str, int] | None = None, get: str = "label"
) -> None:
    """`get` is how a user comes by more traces."""
    if lack := too_few(examples):
        causes = "; ".join(f"{count} as {cause}" for cause, count in (left_out or {}).items())
        said = f". Left out: {causes}. Mend that, or" if causes else ";"
        raise InputError(f"too few spans for a probe: {lack}{said} {get} {_wanted(examples)}")


def _wanted(examples: Sequence[LabelledSpan]) -> str:
    groups = {example.trace.group: example.split for example in examples}
    if not groups or not (empty := [split for split in FEWEST if split not in groups.values()]):
        return "more traces"
    return (
        f"traces of other prompts or tasks. A split takes whole groups, by a hash of their "
        f"names, and none of the {len(groups)} with spans is in {' or '.join(empty)}, so more "
        "traces of these will not help. Dev and test each get about one group in five"
    )

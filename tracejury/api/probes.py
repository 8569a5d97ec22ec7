"""The `probe` commands. What needs torch is imported once it is known to be there."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tracejury.api.arguments import Readable, Seed, Table, listed, source_of
from tracejury.core.errors import InputError
from tracejury.core.extras import require
from tracejury.core.hints import command, flag
from tracejury.core.outputs import checked_output
from tracejury.core.provenance import basis_of, record_result
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_classes import LabelledSpan, MinQuality, Rule, hash_of
from tracejury.datasets.exports.span_rows import examples_in
from tracejury.datasets.exports.spans import Dataset, read_spans, whole_traces_of
from tracejury.formats.tables.frames import MemoryTable, Source
from tracejury.probing.linear import Method
from tracejury.probing.probe import Manifest, folder_of, load_probe, probe_names

if TYPE_CHECKING:
    from tracejury.probing.probe_scores import ProbeScores
    from tracejury.probing.token_scores import TokenScores


def probe_train(
    workspace: Workspace,
    model: str,
    *,
    rubric: str | None = None,
    question: str | None = None,
    data: Readable[Table] | None = None,
    contrast: str | None = None,
    name: str | None = None,
    method: Method = "logistic",
    position: Literal["span_mean", "span_last", "prompt_last", "reasoning_end"] | None = None,
    compare_positions: bool = False,
    transfer: Readable[Table | Sequence[Table]] = (),
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    min_quality: MinQuality = "any",
    max_error: float = Rule.max_error,
    balance: bool = False,
    seed: Seed = 0,
    ray: str | None = None,
) -> Manifest:
    """Fits a probe at every layer, chooses one on dev, and scores it on test beside its controls.

    It learns from the gold spans of `rubric` and `question`, or from `data`, a folder that
    `export_spans` wrote. `data` may also be rows of `spans`, with the `rubric` and `question` that
    they are of. `transfer` has more such spans to test on. The probe is saved under `name`, by
    default its question's, in place of any earlier one.

    A `contrast` such as "variant=hypothetical,real" takes the classes from a field instead, the
    positive one first. Its `position` is by default "prompt_last", and otherwise "span_mean".
    """
    require("local", "training a probe")
    from tracejury.probing.contrast import Contrast
    from tracejury.probing.material import ProbeData, gather, gather_contrast
    from tracejury.probing.positions import POSITIONS
    from tracejury.probing.training import Recipe, train_probe

    by_labels = reference or min_quality != "any" or balance or max_error != Rule.max_error
    selects = by_labels or selection != EVERYTHING
    position = position or ("prompt_last" if contrast else "span_mean")
    source = None if data is None else source_of(data)
    now = basis_of(workspace, [rubric] if rubric else [], selection)
    if contrast:
        if rubric or question or source or by_labels:
            raise InputError(
                f"{flag('--contrast')} needs no labels, so give it no option for them; "
                f"{command('probe score')} sets its probe beside a rubric's"
            )
        alike = position == "prompt_last" and not compare_positions
        material = gather_contrast(
            workspace, Contrast.parse(contrast), selection, prompts_only=alike
        )
    elif isinstance(source, MemoryTable):
        if selects or not (rubric and question):
            raise InputError(
                f"give spans in a frame with their {flag('--rubric')} and {flag('--question')}, "
                "and no selection"
            )
        version, examples = workspace.rubric(rubric), examples_in(source)
        whole = whole_traces_of(version.rubric.question(question), examples)
        material = ProbeData(Dataset(str(version), question, examples, whole=whole))
    elif source and not (rubric or question or selects):
        material = ProbeData(read_spans(source))
    elif rubric and question and not source:
        rule = Rule(
            question=question, min_quality=min_quality, max_error=max_error, balance=balance
        )
        material = gather(workspace, rubric, rule, reference=reference, selection=selection)
    else:
        raise InputError(
            f"give {flag('--rubric')} with {flag('--question')}; or {flag('--contrast')}; or "
            f"{flag('--data')}, without options that select"
        )
    positions = (position, *(POSITIONS if compare_positions else ()))
    others = [source_of(each, number) for number, each in enumerate(listed(transfer), 1)]
    transfers = {each.name: _examples(each) for each in others}
    recipe = Recipe(method=method, positions=positions, transfers=transfers, seed=seed)
    manifest = train_probe(workspace, model, material, name=name, recipe=recipe, ray=ray)
    basis = source if isinstance(source, Path) else now
    record_result(
        workspace, "probe", folder_of(workspace, manifest.name), basis, name=manifest.name
    )
    return manifest


def _examples(source: Source) -> list[LabelledSpan]:
    return examples_in(source) if isinstance(source, MemoryTable) else read_spans(source).examples


def probe_of_these_spans(
    workspace: Workspace,
    name: str,
    *,
    rubric: str,
    question: str,
    reference: str | None,
    selection: Selection,
    balance: bool,
) -> Manifest | None:
    """The saved probe, if training it again would read the very same spans."""
    from tracejury.probing.material import gather

    if name not in probe_names(workspace):
        return None
    rule, saved = Rule(question=question, balance=balance), load_probe(workspace, name).manifest
    basis = basis_of(workspace, [rubric], selection)
    material = gather(workspace, rubric, rule, reference=reference, selection=selection)
    if saved.dataset_hash != hash_of(material.dataset.examples):
        return None
    record_result(workspace, "probe", folder_of(workspace, name), basis, name=name)  # it is current
    return saved


def probe_score(
    workspace: Workspace,
    *,
    probe: str | None = None,
    rubric: str | None = None,
    question: str | None = None,
    contrast: str | None = None,
    model: str | None = None,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> "ProbeScores":
    """Whether a saved probe sees more than the words do, on the traces of test groups.

    It is scored on whole traces, on the text before their first evidence and, given a `contrast`,
    on traces that never voice it. By default it uses the question or contrast that it learned.
    """
    require("local", "reading a probe")
    from tracejury.probing.probe_scores import score_probe

    return score_probe(
        workspace,
        load_probe(workspace, probe),
        rubric=rubric,
        question=question,
        contrast=contrast,
        model=model,
        reference=reference,
        selection=selection,
    )


def probe_show(
    workspace: Workspace,
    trace: str,
    *,
    probe: str | None = None,
    set_name: str | None = None,
    layer: int | None = None,
    model: str | None = None,
    out: str | Path | None = None,
) -> "TokenScores":
    """The probe's probability at each token of the trace with this id. `out` gets an HTML page.

    `probe` is needed if there are several, and `model` if the probe's now has another name.
    """
    require("local", "reading a probe")
    from tracejury.probing.token_scores import colour_trace
    from tracejury.reports.pages import write_colouring

    page = checked_output(out, workspace.path) if out else None
    colouring = colour_trace(
        workspace, trace, probe=probe, set_name=set_name, model=model, layer=layer
    )
    if page:
        write_colouring(colouring, page)
    return colouring

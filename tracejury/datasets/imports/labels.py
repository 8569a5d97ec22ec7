"""Brings labels from a file into the store: all of them, or none."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import get_args

from tracejury.annotate.labels.current import CurrentLabels
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.records import Batch, Label, RaterKind, digest
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store
from tracejury.core.workspace import Workspace
from tracejury.datasets.imports.label_rows import Resolver
from tracejury.datasets.imports.label_texts import TextCheck
from tracejury.formats.labels import LabelReader
from tracejury.formats.rows import BadRow, BadRows
from tracejury.formats.sources import label_rows
from tracejury.formats.tables.frames import Source

_FEW = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelImport:
    rubric: str
    labels: int
    """Those read: the added ones, and those that were there already."""
    added: int
    changed: int
    """Added labels that supersede the same rater's earlier answer."""
    failed: int
    """Rows that record a judge's failure."""
    empty: int
    """Empty cells, which are no labels."""
    skipped: int
    """Bad rows that were left out."""
    spans: int
    unplaced: int
    """Quotes that are not in their trace."""
    sets: list[str]
    raters: dict[str, int]
    mapping: dict[str, str]
    """The column that each field was read from."""
    dry_run: bool


def import_labels(
    workspace: Workspace,
    path: Source,
    *,
    rubric: str,
    kind: RaterKind,
    batch: str | None = None,
    set_name: str | None = None,
    mapping: Mapping[str, str] | None = None,
    raters: Sequence[str] = (),
    question: str | None = None,
    values: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    dry_run: bool = False,
) -> LabelImport:
    """Reads a long file (a label a row) or a wide one (`raters`, each `NAME` or `NAME=COLUMN`).

    `kind` is for rows that do not state theirs, and `values` translates the file's values into
    labels. With `batch`, the rows are that batch's answers. Importing again changes nothing.
    """
    if kind not in get_args(RaterKind):
        raise InputError(f'kind must be human or judge, not "{kind}"')
    store, bad = workspace.store, BadRows(skip=skip_bad)
    with (
        store.transaction(keep=not dry_run),
        store.operations.record("import labels", f"{path.name} as {kind}"),
    ):
        drawn = None if batch is None else store.batches.named(batch)
        version = _version(workspace, rubric, drawn)
        reader = LabelReader(
            path,
            version.rubric,
            kind=kind,
            mapping=mapping,
            raters=raters,
            question=question,
            values=values,
        )
        resolver = Resolver(store, version, batch=drawn, set_name=set_name)
        texts = TextCheck(store)
        labels = _read(path, reader, resolver, texts, bad)
        reader.check_columns()
        texts.settle(path)
        bad.settle(len(labels))
        if not labels:
            raise InputError(f"{path} holds no labels")
        added, changed = _store(store, version, labels)
        if added:
            resolver.warn(kind)
            if not resolver.names_a_batch:
                _warn_of_batches(store, version, labels)
        names = store.raters.all()
    unplaced = sum(len(label.verdict.unplaced) for label in labels)
    if unplaced:
        log.warning("%d quotes are not in their traces; they are kept without a span", unplaced)
    return LabelImport(
        rubric=str(version),
        labels=len(labels),
        added=added,
        changed=changed,
        failed=sum(label.verdict.failed for label in labels),
        empty=reader.empty,
        skipped=bad.count,
        spans=sum(len(label.verdict.spans) for label in labels),
        unplaced=unplaced,
        sets=list(resolver.sets),
        raters=dict(Counter(str(names[label.rater]) for label in labels)),
        mapping=reader.mapping,
        dry_run=dry_run,
    )


def _version(workspace: Workspace, rubric: str, batch: Batch | None) -> RubricVersion:
    """A batch's answers belong to the version that it froze, whatever the file says by now."""
    if batch is None:
        return workspace.rubric(rubric)
    version = workspace.store.rubrics.get(batch.rubric_version)
    if rubric not in (batch.rubric, str(version)):
        raise InputError(f"the batch {batch.name} is for the rubric {version}, not {rubric}")
    return version


def _read(
    path: Source, reader: LabelReader, resolver: Resolver, texts: TextCheck, bad: BadRows
) -> list[Label]:
    """One label a slot. Where rows disagree, neither can be trusted."""
    found: dict[object, tuple[str, Label]] = {}
    contested = set()
    for row in label_rows(path, reader.expected, bad, names_ids=reader.columns.is_mapped("trace")):
        try:
            labels = [resolver.label(entry, row) for entry in reader.entries(row)]
        except BadRow as problem:
            bad.add(row.place, problem)
            continue
        if labels:
            texts.see(row, labels[0].trace, reader.taken)
        for label in labels:
            place, first = found.setdefault(label.slot, (row.place, label))
            if first != label:
                bad.add(row.place, f"the same rater answers this differently in {place}")
                contested.add(label.slot)
    return [label for slot, (_, label) in found.items() if slot not in contested]


def _store(store: Store, version: RubricVersion, labels: list[Label]) -> tuple[int, int]:
    """Returns how many labels say something new, and how many of those replace an answer.

    A label that was given before and corrected since is new only if its file is: an old file must
    not undo a correction, and a new one may.
    """
    content = digest(version.rubric.name, sorted(repr(replace(x, rubric=0)) for x in labels))
    repeated = not store.labels.note_import(content)
    current, new, changed, corrected = CurrentLabels(store, version), [], 0, []
    known: list[tuple[Label, Label]] = []
    given_twice = False
    for label in labels:
        history = [old for old in current.history(label.trace) if old.slot == label.slot]
        same = [old for old in history if _repeats(label, old, current)]
        given_twice |= len(same) > 1
        counts = next(iter(current.newest(history)), None)
        answered = counts is not None and not counts.verdict.failed
        if same and (counts in same or (answered and label.verdict.failed)):
            known.append((label, same[-1]))
            continue
        if same and repeated:
            known.append((label, same[-1]))
            corrected.append(label.trace)
            continue
        new.append(label)
        if counts and answered and not label.verdict.failed:
            changed += counts.verdict != label.verdict
    if corrected:
        log.warning(
            "this file was imported before, and %d of its labels were corrected since (%s); the "
            "corrections are kept. To undo one, import its row with a rationale",
            len(corrected),
            listing([trace.id for trace in store.traces.read(corrected[:5])]),
        )
    if not repeated:
        known = _store_again(store, version, known)
    if new or not (repeated and given_twice):  # else it is unknown which of two rows it had brought
        for label, old in known:
            store.labels.repeat(old, batch=label.batch)
    return store.labels.add(new), changed


def _store_again(
    store: Store, version: RubricVersion, known: list[tuple[Label, Label]]
) -> list[tuple[Label, Label]]:
    """A stored label cannot stand in for the file's if the redo of an earlier correction, or the
    undo of a `rubric carry`, would stop it counting. Returns the pairs in which it can."""
    versions = {each.key: each.rubric for each in store.rubrics.versions(version.rubric.name)}
    meaning = cache(lambda key, question: versions[key].questions[question].meaning)
    safe = []
    for label, old in known:
        carried = meaning(old.rubric, old.question) != meaning(version.key, old.question)
        if label.batch == old.batch and (carried or store.labels.has_withdrawn_successor(old)):
            store.labels.add([label], again=True)
        else:
            safe.append((label, old))
    return safe


def _repeats(label: Label, old: Label, current: CurrentLabels) -> bool:
    """An export has a label's probability as it reads now, and the first file as it was given."""
    exported = replace(old.verdict, probability=current.read(old).verdict.probability)
    return label.verdict in (old.verdict, exported) and label.batch in (None, old.batch)


def _warn_of_batches(store: Store, version: RubricVersion, labels: list[Label]) -> None:
    """Answers to a batch that come in without its name lose their sampling weights."""
    by_rater = defaultdict(set)
    for label in labels:
        by_rater[label.rater].add(label.trace)
    for batch in store.batches.all(version.rubric.name):
        drawn = set(store.reviews.drawn(batch))
        awaited = store.batches.answered(batch) < batch.size
        likely = (
            t == drawn or (awaited and len(t) >= _FEW and t < drawn) for t in by_rater.values()
        )
        if batch.weighted and any(likely):
            log.warning(
                "these labels are on the traces of the batch %s. If they are its answers, import "
                "them again with %s; without it they give no corrected rate",
                batch.name,
                flag("--batch", batch.name),
            )

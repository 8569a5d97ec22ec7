"""`rubric compare`: judges the reviewed traces under two rubric versions, and scores the change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.rubrics.changes import Compared, describe_change, have_same_labels
from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, PROBE, Rater, Selection, Split, digest
from tracejury.core.rubric import RubricVersion
from tracejury.core.saved import Saved
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.judge.panel import judge_traces
from tracejury.models.costs import Bill
from tracejury.stats.estimate import Mask


@dataclass(frozen=True, kw_only=True)
class Comparison:
    a: str
    b: str
    reference: str
    model_labelled: bool
    splits: list[Split]
    looks: int
    comparisons: list[Compared]
    """Empty if the run was paused."""
    bill: Bill
    notes: list[str]
    selection: str | None = None
    """None where it is not on record."""


COMPARISONS = Saved(Comparison, "comparisons")


def compare_rubrics(
    workspace: Workspace,
    a: str,
    b: str,
    judges: Sequence[Judge],
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    questions: Sequence[str] = (),
    final: bool = False,
    max_cost: float | None = None,
) -> Comparison:
    """On train and dev groups; or, if `final`, on test groups alone, which counts as a look."""
    trial = VersionPair(
        workspace, a, b, reference=reference, selection=selection, questions=questions
    )
    if str(trial.old_version) == str(trial.new_version):
        raise InputError(f"{a} and {b} are both {trial.new_version}; edit the rubric first")
    result = trial.run(judges, ["test"] if final else ["train", "dev"], Bill(max_cost))
    if result.comparisons:
        about = [result.reference, result.splits, selection.sets, selection.where]
        about.append([(each.question, each.judge) for each in result.comparisons])
        name = f"{result.a}-{result.b}-{digest(about)[:8]}"
        COMPARISONS.save(workspace, name, result, [result.a, result.b], selection)
    return result


def past_comparisons(workspace: Workspace, rubric: str) -> list[Comparison]:
    """What `compare_rubrics` last found for each pair whose later version is of this rubric."""
    found = COMPARISONS.load_all(workspace)
    return [each for each in found if each.b.partition("@")[0] == rubric]


def stored_comparison(
    workspace: Workspace, a: str, b: str, *, reference: str | None, selection: Selection
) -> Comparison:
    """On train and dev groups, for every judge that has labels under both. It calls no model."""
    trial = VersionPair(workspace, a, b, reference=reference, selection=selection, questions=())
    splits: list[Split] = ["train", "dev"]
    compared = [
        change
        for name in trial.trusted
        for column in trial.after.design.judges(name)
        if column.rater and column.ran and not trial.after.reference.includes(column)
        if (change := trial.change(name, column.rater, splits)) and change.n
    ]
    return trial.result(compared, splits, Bill())


class VersionPair:
    """Two versions, with one reference for each question that they share."""

    def __init__(
        self,
        workspace: Workspace,
        a: str,
        b: str,
        *,
        reference: str | None,
        selection: Selection,
        questions: Sequence[str],
    ) -> None:
        self._workspace = workspace
        self._names = (a, b)
        self._reference = reference
        self._selection = selection
        self.before = self._analysis(a, selection)
        self.before.subset.require_typical()
        # Conditions on labels are looked up once, before any judging can change them.
        self._resolved = self.before.subset.selection
        self.after = self._analysis(b, self._resolved)
        found = {name: self._scoring(name) for name in self.after.ratings.named(questions)}
        self._scored_by = {name: each for name, each in found.items() if not isinstance(each, str)}
        self.trusted: dict[str, Reference] = {
            name: analysis.reference for name, analysis in self._scored_by.items()
        }
        self.skipped = [f"{name} {why}" for name, why in found.items() if isinstance(why, str)]
        if not self.trusted:
            raise InputError(f"nothing can be scored: {'; '.join(self.skipped)}")

    @property
    def old_version(self) -> RubricVersion:
        return self.before.ratings.version

    @property
    def new_version(self) -> RubricVersion:
        return self.after.ratings.version

    def _analysis(self, rubric: str, selection: Selection) -> Analysis:
        # A threshold was fitted on these very traces, and for one of the versions only.
        return Analysis(
            self._workspace, rubric, selection, reference=self._reference, thresholds=False
        )

    def _scoring(self, name: str) -> Analysis | str:
        """The version whose reference labels score a question, or why neither's can."""
        old, new = self.before.ratings.questions.get(name), self.after.ratings.questions[name]
        if not old or not have_same_labels(old, new):
            return "is not in both versions with the same labels"
        # A model's labels stay with their version, and a copied rubric has none of its own.
        for each in (self.after, self.before) if old.meaning == new.meaning else (self.after,):
            if each.own_reference.column(name):
                return each
        if self.after.ratings.stale[name]:
            carry = command("rubric carry")
            return f"has only stale labels; if it still asks the same, reuse them with {carry}"
        return (
            f"has no reference labels; draw traces with {command('review sample')}, and review them"
        )

    def design(self, name: str, splits: Sequence[Split]) -> Design:
        design = self._scored_by[name].design
        return design.excluding(~design.ratings.in_split(*splits))

    def reviewed(self, name: str, splits: Sequence[Split]) -> Mask:
        """A mask of the traces of `trusted[name].ratings`."""
        design = self.design(name, splits)
        truth = self.trusted[name].column(name) or design.ratings.blank("")
        return design.frame(name, [truth]).observed

    def labels(self, analysis: Analysis, name: str, rater: Rater | None) -> Column | None:
        """A judge's labels under one of the versions, in the reference's traces and codes."""
        source, target = analysis.design.ratings, self.trusted[name].ratings
        column = next((each for each in analysis.design.raters(name) if each.rater == rater), None)
        if column is None:
            return None
        places, found = source.places(target.keys)
        labels = list(target.questions[name].labels)
        codes = np.array([labels.index(x) for x in source.questions[name].labels], dtype=np.int16)
        code = np.where(column.code >= 0, codes[column.code.clip(0)], column.code)[places]
        aligned = replace(
            target.blank(column.name),
            rater=rater,
            code=code,
            key=column.key[places],
            trained_on=None if column.trained_on is None else column.trained_on[places] & found,
        )
        return aligned.without(~found)

    def rater_of(self, judge: Judge) -> Rater | None:
        """The judge as it is configured now."""
        return self._workspace.store.raters.find(judge.model.name, judge.fingerprint)

    def judge(self, judges: Sequence[Judge], splits: Sequence[Split], bill: Bill) -> None:
        """Labels the reviewed traces under both versions. What is done costs nothing."""
        keys = set[int]()
        for name, trusted in self.trusted.items():
            keys.update(trusted.ratings.keys[self.reviewed(name, splits)].tolist())
        if not keys:
            raise InputError(f"no trace of the {' or '.join(splits)} groups is reviewed yet")
        ids = dict[str, list[tuple[str, str]]]()
        for row in self._workspace.store.traces.rows(self._resolved):
            if row.key in keys:
                ids.setdefault(row.set, []).append(("id", row.id))
        for rubric in dict.fromkeys(self._names):
            for set_name, where in ids.items():
                done = judge_traces(
                    self._workspace,
                    rubric,
                    judges,
                    selection=Selection((set_name,), tuple(where)),
                    questions=list(self.trusted),
                    max_cost=bill.left,
                )
                for each in done.judges:
                    bill.add(each.calls, each.cost, failed=each.failed, paused=done.paused)
                if bill.paused:
                    return
        self.before, self.after = (self._analysis(name, self._resolved) for name in self._names)

    def check(self, judges: Sequence[Judge]) -> None:
        rater = self.after.reference.rater
        if not judges or (rater and any(judge.model.name == rater.name for judge in judges)):
            raise InputError("name a judge, and one that is not the reference")

    def run(self, judges: Sequence[Judge], splits: list[Split], bill: Bill) -> Comparison:
        self.check(judges)
        store = self._workspace.store
        self.judge(judges, splits, bill)
        compared = [] if bill.paused else list(self._changes(judges, splits))
        versions = (self.old_version, self.new_version)
        if compared and "test" in splits:
            for rubric in {version.rubric.name for version in versions}:
                store.tuning.add_look(rubric, f"{self.old_version} against {self.new_version}")
        for version in versions:
            store.rubrics.keep(version)
        return self.result(compared, splits, bill)

    def result(self, compared: list[Compared], splits: list[Split], bill: Bill) -> Comparison:
        looks = self._workspace.store.tuning.looks
        return Comparison(
            a=str(self.old_version),
            b=str(self.new_version),
            selection=str(self._selection),
            reference=str(self.after.reference),
            model_labelled=self.after.reference.model_labelled,
            splits=splits,
            looks=max(looks(self.old_version.rubric.name), looks(self.new_version.rubric.name)),
            comparisons=compared,
            bill=bill,
            notes=list(self._notes(compared)),
        )

    def change(self, name: str, rater: Rater | None, splits: Sequence[Split]) -> Compared | None:
        old, new = (self.labels(each, name, rater) for each in (self.before, self.after))
        if not (old and new):
            return None
        design = self.design(name, splits)
        for column in (old, new):
            if column.trained_on is not None:
                design = design.excluding(column.trained_on)
        truth = self.trusted[name].column(name)
        if truth is None or not design.frame(name, [truth]).observed.any():
            return None
        return describe_change(design, self.trusted[name], name, old, new)

    def _changes(self, judges: Sequence[Judge], splits: list[Split]) -> Iterator[Compared]:
        for name, judge in product(self.trusted, judges):
            if change := self.change(name, self.rater_of(judge), splits):
                yield change
            elif judge.model.name.startswith(PROBE) and "test" not in splits:
                final = flag("--final")
                log.warning("%s is scored on test groups alone, with %s", judge.model.name, final)
            else:
                log.warning("%s has not answered %s under both versions", judge.model.name, name)

    def _notes(self, compared: list[Compared]) -> Iterator[str]:
        before, after = self.before.ratings, self.after.ratings
        yield from (f"Not compared: {each}." for each in self.skipped)
        if examples := len({*before.keys[before.examples], *after.keys[after.examples]}):
            yield (
                f"{examples} traces are examples in either version. Each keeps the label that it "
                "had before it was one, so none counts as fixed."
            )
        if any(each.basis == "unweighted" for each in compared):
            yield "Unweighted figures rest on traces that no review batch drew."
        if any(each.unsure or each.failed for each in compared):
            yield 'Intervals allow for any label at failures, ties and "can\'t tell".'
        if stale := after.stale.total() or sum(t.ratings.stale[q] for q, t in self.trusted.items()):
            yield (
                f"{stale} labels are stale and unused, because their question has changed. If it "
                f"still asks the same, reuse them with {command('rubric carry')}."
            )
        thresholds = self._workspace.store.tuning.thresholds
        if any(thresholds(each.version.key, q) for each in (before, after) for q in self.trusted):
            yield "Fitted thresholds are not applied here."

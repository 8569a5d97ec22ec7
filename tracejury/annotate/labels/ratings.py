"""Every rater's current answers under one rubric version, as arrays over the selected traces."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, Column
from tracejury.annotate.labels.erased_traces import KEPT_FIELDS, donors_of, fill_empty_places
from tracejury.annotate.labels.examples import example_traces
from tracejury.annotate.labels.follow_ups import FollowUps
from tracejury.annotate.labels.rule import CurrentLabels, LabelRule
from tracejury.annotate.labels.votes import VoteReader
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import Note, command, flag
from tracejury.core.likely_names import judge_command
from tracejury.core.reading import Reads, bits_of, parts_read
from tracejury.core.records import EVERYTHING, Batch, Rater, Selection, Split, Term, uniform
from tracejury.core.rubric import RubricVersion
from tracejury.core.store.traces import SPLITS
from tracejury.core.words import counted
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Ints, Mask
from tracejury.stats.layers import Round
from tracejury.stats.rounds import OUTSIDE


class Ratings:
    """Get them from `subsets.read_ratings`; or from an `Analysis`, for anything with an interval.

    Labels of hand-picked batches are left out unless asked for: they would bias any figure. A
    judge's fitted threshold decides its labels, unless `thresholds` is off. `with_erased` adds the
    empty places that erased traces left in random batches.
    """

    def __init__(
        self,
        workspace: Workspace,
        rubric: str,
        selection: Selection = EVERYTHING,
        *,
        hand_picked: bool = False,
        thresholds: bool = True,
        with_erased: bool = False,
    ) -> None:
        self.workspace = workspace
        self.store = workspace.store
        self.selection = selection
        self.hand_picked = hand_picked
        self.unused = 0
        """Of the questions that are loaded, the labels of hand-picked batches that are left out."""
        self.rubric = rubric
        """As it was asked for: `refusal` is the file as it is now."""
        self._thresholds = thresholds
        self._empty = self.store.batches.empty_places(rubric.split("@")[0]) if with_erased else []
        outline: list[Ints] = list(self._outline().T.copy())
        self.keys, self.group, self.set, self.split, self._parts = outline
        self.empty = np.isin(self.keys, self._empty)
        self.is_test = self.in_split("test")
        self.version = workspace.rubric(rubric, record=False)
        self.questions = self.version.rubric.questions
        self.batches = self.store.batches.all(self.version.rubric.name)
        self.stale: Counter[str] = Counter()
        """For each question that is loaded, the labels from before it was reworded."""
        self.partly_read: Counter[str] = Counter()
        """Likewise, those that are stale because some of its text was hidden."""
        self._unasked = 0
        self._columns: dict[str, list[Column]] = {}
        self._applies: dict[str, Mask] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def _outline(self) -> Ints:
        """A row for each selected trace, in the order of their keys."""

        def read(selection: Selection, places: Sequence[int]) -> Ints:
            numbers = chain.from_iterable(self.store.traces.outline(selection, places))
            return np.fromiter(numbers, np.int64).reshape(-1, 5)

        fields = {Term.of(*pair).field for pair in self.selection.where}
        if not self._empty or (fields <= KEPT_FIELDS and self.selection.keys is None):
            return read(self.selection, self._empty)
        rows = read(self.selection, [])
        present = set(rows[:, 0].tolist())
        places = [place for place, donor in self._donors.items() if donor in present]
        if places:
            rows = np.concatenate([rows, read(self._only(places), places)])
        return rows[np.argsort(rows[:, 0])]

    def _only(self, keys: Sequence[int]) -> Selection:
        sets = tuple({trace.set for trace in self.store.traces.read(keys)})
        return Selection(sets, keys=tuple(keys))

    @cached_property
    def _donors(self) -> dict[int, int]:
        return donors_of(self.store, self._empty)

    def sorted_by(self) -> Ints:
        """For each trace, the key of the one whose metadata and labels sort it: its own, or an
        empty place's donor."""
        keys = self.keys.copy()
        keys[self.empty] = [self._donors.get(key, key) for key in self.keys[self.empty].tolist()]
        return keys

    def named(self, questions: Sequence[str]) -> list[str]:
        """These questions in the rubric's order, or all of them."""
        for name in (questions := self.version.rubric.expanded(questions)):
            self.version.rubric.question(name)
        return [name for name in self.questions if name in questions or not questions]

    def has(self, reads: Reads) -> Mask:
        """The traces with text for a question that reads this."""
        return (self._parts & bits_of(parts_read(reads))) > 0

    def in_split(self, *splits: Split) -> Mask:
        return np.isin(self.split, [SPLITS.index(split) for split in splits])

    def sets_of(self, some: Mask) -> list[str]:
        """The names of the sets that these traces are in."""
        present = np.flatnonzero(np.bincount(self.set[some])).tolist()
        return [self._set_names[each] for each in present]

    @cached_property
    def _set_names(self) -> dict[int, str]:
        sets, firsts = np.unique(self.set, return_index=True)
        names = (trace.set for trace in self.store.traces.read(self.keys[firsts]))
        return dict(zip(sets.tolist(), names, strict=True))

    def places(self, keys: Ints) -> tuple[Ints, Mask]:
        """Where these traces stand in the arrays, and which of them are selected at all."""
        places = np.searchsorted(self.keys, keys).clip(max=len(self) - 1)
        return places, self.keys[places] == keys

    def values(self, field: str) -> tuple[list[str | None], Ints]:
        """A trace field's distinct values in order, and each trace's index among them."""
        keys = self.keys if field in KEPT_FIELDS else self.sorted_by()
        values = self.store.traces.values(self.selection, field)
        if others := keys[self.empty].tolist():
            values |= self.store.traces.values(self._only(others), field, others)
        own = [values[key] for key in keys.tolist()]
        distinct = sorted(set(own), key=lambda value: (value is None, value))
        index = {value: number for number, value in enumerate(distinct)}
        return distinct, np.array([index[value] for value in own])

    @cached_property
    def arrival(self) -> Ints:
        """The same number for the traces that one command added."""
        rows = np.fromiter(chain.from_iterable(self.store.traces.arrivals()), np.int64)
        keys, operations = rows.reshape(-1, 2).T
        order = np.argsort(keys)
        return np.asarray(operations[order[np.searchsorted(keys, self.keys, sorter=order)]])

    @cached_property
    def coin(self) -> Mask:
        """A fair and permanent toss for each trace. It goes by names, which an undo keeps."""
        rows = self.store.traces.rows(self.selection)
        heads = [row.key for row in rows if uniform("coin", row.set, row.id) < 0.5]
        return np.isin(self.keys, heads)

    @cached_property
    def drawn(self) -> Mask:
        """The traces that some random batch has queued."""
        drawn = self.empty.copy()
        for batch in self.batches:
            if batch.measures:
                queue = np.array([m.trace for m in self.store.batches.queue(batch)], dtype=np.int64)
                places, selected = self.places(queue)
                drawn[places[selected]] = True
        return drawn

    @cached_property
    def rounds(self) -> list[Round]:
        """For each random batch, every trace's stratum and whether it was drawn."""
        rounds = []
        for batch in self.batches:
            if not batch.measures:
                continue
            names: dict[str, int] = {}
            numbers = chain.from_iterable(
                (trace, names.setdefault(stratum, len(names)), drawn)
                for trace, stratum, drawn in self.store.batches.population(batch)
            )
            members = np.fromiter(numbers, np.int64).reshape(-1, 3)
            places, selected = self.places(members[:, 0])
            strata, drawn = np.full(len(self), OUTSIDE), np.zeros(len(self), bool)
            strata[places[selected]] = members[selected, 1]
            drawn[places[selected]] = members[selected, 2]
            rounds.append(Round(strata, drawn, batch.adaptive))
        return rounds

    @cached_property
    def whole(self) -> "Ratings":
        """These traces and the rest of the sets that their review samples were drawn from."""
        measuring = [batch for batch in self.batches if batch.measures]
        drawn = {
            member.trace
            for batch, each in zip(measuring, self.rounds, strict=True)
            if (each.strata != OUTSIDE).any()
            for member in self.store.batches.queue(batch)
        }
        elsewhere = np.setdiff1d(list(drawn), self.keys[self.drawn])
        sets = {trace.set for trace in self.store.traces.read(elsewhere)}
        if self._is_part_of_a_layer(measuring):
            sets |= {each.name for each in self.store.traces.sets() if not each.experiment}
        if not sets:
            return self
        return self.over(Selection((*sets, *self.sets_of(self.keys > 0))))

    def _is_part_of_a_layer(self, measuring: Sequence[Batch]) -> bool:
        """From the first adaptive round on, a round's weight goes by all of its population, also
        by a set of which it drew nothing."""
        inside = [int((each.strata != OUTSIDE).sum()) for each in self.rounds]
        if not any(
            count and batch.adaptive for batch, count in zip(measuring, inside, strict=True)
        ):
            return False
        sizes = (sum(1 for _ in self.store.batches.population(batch)) for batch in measuring)
        return any(0 < count < size for count, size in zip(inside, sizes, strict=True))

    def over(self, selection: Selection) -> "Ratings":
        return self._with(selection, hand_picked=self.hand_picked)

    @cached_property
    def with_picks(self) -> "Ratings":
        """The same traces, with the labels of hand-picked batches."""
        return self if self.hand_picked else self._with(self.selection, hand_picked=True)

    def _with(self, selection: Selection, *, hand_picked: bool) -> "Ratings":
        return Ratings(
            self.workspace,
            self.rubric,
            selection,
            hand_picked=hand_picked,
            thresholds=self._thresholds,
            with_erased=bool(self._empty),
        )

    @cached_property
    def records(self) -> CurrentLabels:
        """The same labels with their evidence, for the few traces that are shown."""
        return CurrentLabels(self.store, self.version)

    @cached_property
    def examples(self) -> Mask:
        """The traces that this version shows its judges as examples."""
        return np.isin(self.keys, list(example_traces(self.store, self.version.rubric)))

    def columns(self, name: str) -> list[Column]:
        """One for each rater, stage and sample; judges first."""
        if name not in self._columns:
            self._columns[name] = self._load(name)
            if self.empty.any():
                draws, readable = [each.drawn for each in self.rounds], self.readable(name)
                for column in self._columns[name]:
                    fill_empty_places(
                        column, empty=self.empty, draws=draws, sets=self.set, readable=readable
                    )
        return self._columns[name]

    def raters(self, name: str) -> list[Column]:
        """Each rater's blind answers; of a judge asked several times, the first."""
        return [c for c in self.columns(name) if c.stage == "blind" and c.sample == 0]

    def judges(self, name: str) -> list[Column]:
        """The newest version of each judge that has labels here."""
        return newest_versions(self.raters(name))

    def applies(self, name: str) -> Mask:
        """The field has text, or someone labelled it all the same (its text may be withheld)."""
        if name not in self._applies:
            labelled = [column.code >= 0 for column in self.columns(name)]
            self._applies[name] = np.asarray(np.any([self.readable(name), *labelled], axis=0))
        return self._applies[name]

    @cached_property
    def askable(self) -> Mask:
        """The traces that have text for some question, and so can be reviewed."""
        return np.asarray(np.any([self.readable(name) for name in self.questions], axis=0))

    def readable(self, name: str) -> Mask:
        """There is text for the question, and for those that lead to it."""
        question = self.questions[name]
        return np.asarray(np.all([self.has(question.reads), *map(self.readable, question.when)], 0))

    def blank(self, name: str) -> Column:
        return Column.blank(name, len(self))

    def record_version(self) -> RubricVersion:
        """Called once a result cites the version, so that a command that fails records nothing."""
        self.version = self.store.rubrics.record(self.version.rubric)
        return self.version

    def notes(self) -> Iterator[Note]:
        if self.stale:
            yield Note(
                f"{self.stale.total()} labels are stale and unused, because their question has "
                "changed.",
                f"If it still asks the same, reuse them with {command('rubric carry')}.",
            )
        if self.partly_read:
            yield Note(
                f"{self.partly_read.total()} labels are stale and unused, because their raters "
                "were not shown all that the question reads.",
                f"{command('status')} says how to redo them.",
            )
        if self._unasked:
            yield Note(
                "A judge skipped traces whose reasoning is all in earlier turns.",
                f"Run {command('judge')} again.",
            )
        for name, columns in self._columns.items():
            for column in columns:
                if column.rater and column.threshold is not None and column.sample == 0:
                    yield self._threshold_note(name, column.rater, column.threshold)
        if any(batch.measures for batch in self.batches):
            for name in self._columns:
                if textless := int((self.applies(name) & ~self.readable(name)).sum()):
                    yield Note(
                        f"{textless} traces have labels for {name} but no text to review. Weighted "
                        "agreement leaves them out. Where the reference has no label for one, the "
                        "corrected rate's interval allows for any."
                    )
        if any(batch.adaptive for batch in self.batches):
            measuring = (batch for batch in self.batches if batch.measures)
            if unfinished := [b.name for b in measuring if self.store.batches.answered(b) < b.size]:
                yield Note(
                    f"Finish the review of {listing(unfinished)} for narrower intervals. In an "
                    "adaptive review, a round may not count until each stratum has two answers."
                )
        if count := int(self.empty.sum()):
            yield Note(f'{count} erased traces were drawn for review, and count as "can\'t tell".')
        if self.unused:
            is_audited = any(batch.goal for batch in self.batches)
            yield Note(
                f"The figures leave out {counted(self.unused, 'label')} of hand-picked batches"
                + (" or of certification, which are no random sample." if is_audited else "."),
                f"See {flag('--hand-picked')}.",
            )

    def notes_on_figures(self) -> Iterator[Note]:
        yield from self.notes()
        if self.hand_picked and any(c.picked.any() for cs in self._columns.values() for c in cs):
            yield Note(
                "Hand-picked labels are included, and may mislead. Each has a sampling weight of "
                "1; if the picks depend on which traces were sampled, only the sampled ones count."
            )

    def _threshold_note(self, name: str, judge: Rater, threshold: float) -> Note:
        finding = f"{judge} has a threshold of {threshold:.4g} on {name}."
        if self.store.tuning.threshold_folds(self.version.key, name, judge.key) is not None:
            return Note(finding)
        return Note(
            f"{finding} It is not cross-fitted, so the judge is scored on the test groups alone.",
            f"Run {command('threshold')} again to score it on all.",
        )

    def require_labels(self) -> None:
        if not any(self.columns(name) for name in self.questions):
            judge = judge_command(self.workspace, self.version.rubric.name)
            stale = f" ({self.stale.total()} older labels are stale)" if self.stale else ""
            raise InputError(
                f"these traces have no labels under {self.version}{stale}; run {judge}, or name an "
                "earlier version"
            )

    def _load(self, name: str) -> list[Column]:
        rule = LabelRule(self.store, self.version, name, thresholds=self._thresholds)
        reader = VoteReader(
            self.store, rule, keys=self.keys, drawn=self.drawn, batches=self.batches
        )
        votes = reader.read(hand_picked=self.hand_picked)
        self.stale += Counter({name: votes.stale})
        self.partly_read += Counter({name: votes.partly_read})
        self.unused += votes.unused
        self._unasked += votes.unasked
        for (rater, _, _), column in votes.columns.items():
            if rater in votes.ran:
                column.code[~self.has(rule.question.reads) & ~column.answered] = EXEMPT
        follow_ups = FollowUps(
            store=self.store,
            version=self.version,
            name=name,
            batches=self.batches,
            columns_of=self.columns,
            places=self.places,
            readable=self.readable(name),
            drawn=self.drawn,
            ran=votes.ran,
        )
        return sorted(follow_ups.complete(votes.columns.values()), key=_order)


def _order(column: Column) -> tuple[bool, int, str, int]:
    return not column.is_judge, column.rater.key if column.rater else 0, column.stage, column.sample


def newest_versions(columns: Sequence[Column]) -> list[Column]:
    """Of each judge among these raters."""
    newest: dict[str, Column] = {}
    for column in columns:
        if column.rater and column.is_judge:
            held = newest.get(column.rater.name)
            if held is None or not (held.rater and held.rater.current):
                newest[column.rater.name] = column
    return list(newest.values())

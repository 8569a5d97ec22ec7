"""The next step of a study, by the first rule that applies; and what would improve its figures."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracejury.annotate.labels.columns import UNASKED, Column
from tracejury.annotate.labels.disputes import disputes
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.answers import Headline
from tracejury.annotate.measure.grades import VERY_GOOD
from tracejury.annotate.measure.review_plan import MARGIN, Need
from tracejury.annotate.review.requeue import lacks_answer
from tracejury.core.errors import InputError
from tracejury.core.hints import Hint, command
from tracejury.core.likely_names import judge_flag, judges_used, likely_judge
from tracejury.core.records import Batch, Selection
from tracejury.core.status import FIRST_SAMPLE, NextStep, judge_step, review_step
from tracejury.core.words import counted, joined
from tracejury.stats.estimate import Mask
from tracejury.stats.rounds import OUTSIDE

_MOST_VALUES_NAMED, _MOST_VALUES_SAMPLED = 6, 25
_TRACES_A_VALUE = 20


@dataclass(frozen=True, kw_only=True)
class Advice:
    reference: Reference
    """On the selected traces."""
    selection: Selection
    uncorrected: Sequence[str]
    """The questions that have labels, and no corrected figure."""

    @property
    def _ratings(self) -> Ratings:
        return self.reference.ratings

    @cached_property
    def _rubric(self) -> str:
        """As a command takes it: without a number if the file says the same."""
        version = self._ratings.version
        with suppress(InputError):
            if (
                self._ratings.workspace.rubric_file(version.rubric.name).content
                == version.rubric.content
            ):
                return version.rubric.name
        return str(version)

    def next_step(self, by: str | None = None, lacking: Collection[str | None] = ()) -> NextStep:
        """`lacking` has the values of the field `by` that have no corrected figure."""
        return (
            review_step(self._ratings.store, self._useful_batches())
            or self._finish_judging()
            or self._redo_stale()
            or self._sample(by, lacking)
            or self._adjudicate()
            or self._first_judge()
            or self._ask_people()
            or self._export()
        )

    def improvements(
        self, answers: Sequence[Headline], needs: Sequence[Need]
    ) -> Iterator[NextStep]:
        """What is worth doing once no step is open: more review, and a better rubric."""
        version = self._ratings.version
        if need := max((n for n in needs if n.more), key=lambda n: n.more or 0, default=None):
            more = ["--adaptive"] if need.adaptive else []
            text = (
                f"For a margin of {need.text(MARGIN)} on {need.question}, review about "
                f"{need.more:,} more traces."
            )
            yield NextStep.of("sample", text, self._sample_command(need.more or 0, *more))
        for answer in answers:
            kappas = [grade.kappa.value or 0 for grade in answer.judges if grade.kappa]
            if kappas and max(kappas) < VERY_GOOD:
                text = (
                    f"For a better judge of {answer.question}, read where the judges go wrong, "
                    "edit the rubric, and check that the edit helps."
                )
                judge = judge_flag(self._likely_judge())
                hint = command("rubric compare", version, version.rubric.name, *judge)
                yield NextStep.of("judge", text, hint)
                return

    def _useful_batches(self) -> list[Batch]:
        """Those that drew a selected trace, and ask some question as it is asked now."""
        ratings = self._ratings
        current = {key for rule in ratings.records.rules.values() for key in rule.carried}
        return [
            batch
            for batch in ratings.batches
            if batch.rubric_version in current and self._queue(batch)
        ]

    def _queue(self, batch: Batch) -> list[int]:
        keys = np.array(self._ratings.store.reviews.drawn(batch), np.int64)
        selected: list[int] = keys[self._ratings.places(keys)[1]].tolist()
        return selected

    def _judges(self) -> Iterator[tuple[str, Column]]:
        for name in self._ratings.questions:
            for column in self._ratings.judges(name):
                if not (self.reference.includes(column) or column.sampled.any()):
                    yield name, column

    def _finish_judging(self) -> NextStep | None:
        """A judge that was tried on a few traces is no open work, once a sample has been drawn and
        another judge has labelled all. An experiment judges what it needs by itself."""
        ratings = self._ratings
        experiments = {each.name for each in ratings.store.traces.sets() if each.experiment}
        if experiments.intersection(ratings.sets_of(~ratings.empty)):
            return None
        unjudged: dict[str, Mask] = {}
        for name, column in self._judges():
            left = ratings.readable(name) & ~ratings.empty
            left &= ~column.answered | (column.code == UNASKED)
            if not column.ran:  # an imported judge cannot be run, and may have gaps
                left &= ~np.isin(ratings.set, ratings.set[column.answered])
            unjudged[column.name] = left | unjudged.get(column.name, left)
        if not unjudged:
            return self._first_judge() if self._was_judged() or not self._is_reviewed() else None
        runnable = {column.name for _, column in self._judges() if column.ran}
        unfinished = [judge for judge, left in unjudged.items() if left.any() and judge in runnable]
        one_is_done = any(not left.any() for left in unjudged.values())
        if not unfinished or (one_is_done and ratings.drawn.any()):
            return None
        judge = min(unfinished, key=lambda each: unjudged[each].sum())
        total = int((ratings.askable & ~ratings.empty).sum())
        text = (
            f"Finish the judging: {judge} has labelled {total - unjudged[judge].sum():,} of "
            f"{counted(total, 'trace')} under {ratings.version}."
        )
        return self._judge_step(text, judge, self.selection.flags)

    def _first_judge(self) -> NextStep | None:
        ratings = self._ratings
        judges = (column for name in ratings.questions for column in ratings.judges(name))
        if any(not self.reference.includes(column) for column in judges):
            return None
        text = f"No judge has labels under {ratings.version}."
        return self._judge_step(text, self._likely_judge(), self.selection.flags)

    @property
    def _reference_name(self) -> str | None:
        return self.reference.rater.name if self.reference.rater else None

    def _likely_judge(self) -> str | None:
        return likely_judge(self._ratings.workspace, self._rubric, besides=self._reference_name)

    def _was_judged(self) -> bool:
        """By a configured model other than the reference, under any version of the rubric."""
        used = judges_used(self._ratings.workspace, self._rubric)
        return any(name != self._reference_name for name in used)

    def _judge_step(self, text: str, judge: str | None, flags: Sequence[str]) -> NextStep:
        return judge_step(self._ratings.workspace, text, self._rubric, judge, flags)

    def _is_reviewed(self) -> bool:
        ratings = self._ratings
        return any(map(self.reference.column, ratings.questions)) or bool(ratings.stale)

    def _redo_stale(self) -> NextStep | None:
        ratings, rater = self._ratings, self.reference.rater
        if rater and self.reference.model_labelled:
            drawn = [batch for batch in ratings.batches if batch.measures]
            unanswered = [name for name in self.uncorrected if not self.reference.column(name)]
            if not (drawn and unanswered):
                return None
            text = f"The reference, {rater}, has not answered {joined(unanswered)} as it is now."
            return self._judge_step(text, rater.name, ["--batch", drawn[-1].name])
        used = [name for name in ratings.questions if ratings.columns(name) or ratings.stale[name]]
        lacking = np.any([lacks_answer(ratings, name) for name in used], axis=0)
        if not lacking.any():
            return None
        text = (
            f"The rubric has changed since the review of {counted(int(lacking.sum()), 'trace')}. "
            "Have them answered again."
        )
        hint = command("review sample", "--rubric", self._rubric, "--stale")
        return NextStep.of("stale", text, hint)

    def _sample(self, by: str | None, lacking: Collection[str | None]) -> NextStep | None:
        ratings = self._ratings
        left = int((ratings.askable & ~ratings.drawn).sum())
        by_values = by is not None and 0 < len(lacking) <= _MOST_VALUES_SAMPLED
        if not left or not (self.uncorrected or by_values):
            return None
        text = (
            "Have people review a random sample. That corrects the figures and checks the judges."
        )
        selection = self.selection
        if ratings.drawn.any():
            text = "Some figures have too few reviewed traces to be corrected. Draw a sample there."
            in_no_round = np.all([each.strata == OUTSIDE for each in ratings.rounds], axis=0)
            if (unsampled := ratings.askable & in_no_round).any():
                count = counted(int(unsampled.sum()), "trace")
                text = f"No sample represents {count}. Draw one for review."
                if (sets := ratings.sets_of(unsampled)) != ratings.sets_of(ratings.askable):
                    selection = Selection(tuple(sets), selection.where)
        if by is None or not by_values:
            words = ("--rubric", self._rubric, "--size", min(left, FIRST_SAMPLE))
            return NextStep.of("sample", text, command("review sample", *words, *selection.flags))
        if "," not in by and None not in lacking and len(lacking) <= _MOST_VALUES_NAMED:
            others = [pair for pair in selection.where if pair[0] != by]
            wanted = sorted((by, str(value)) for value in lacking)
            selection = Selection(selection.sets, (*others, *wanted))
        size = max(FIRST_SAMPLE, _TRACES_A_VALUE * len(lacking))
        words = ("--rubric", self._rubric, "--size", size)
        hint = command("review sample", *words, *selection.flags, "--by", by)
        return NextStep.of("sample", text, hint)

    def _sample_command(self, size: int, *more: str) -> Hint:
        words = ("--rubric", self._rubric, "--size", size, *self.selection.flags, *more)
        return command("review sample", *words)

    def _adjudicate(self) -> NextStep | None:
        store = self._ratings.store
        for batch in [] if self.reference.rater else reversed(self._useful_batches()):
            version = store.rubrics.get(batch.rubric_version)
            if count := len(disputes(store, version, self._queue(batch))):
                text = f"People differ, or could not tell, on {counted(count, 'trace')} of "
                text += f"{batch.name}. Have a lead decide."
                return NextStep.of("adjudicate", text, command("review serve", batch.name), batch)
        return None

    def _ask_people(self) -> NextStep | None:
        if not self.reference.model_labelled:
            return None
        text = (
            "The reference is a model, so these figures share its mistakes. Before you publish "
            "them, have people review a sample."
        )
        # A batch that a model answered is still open to people.
        if batch := next((each for each in self._useful_batches() if each.measures), None):
            return NextStep.of("people", text, command("review serve", batch.name), batch)
        return NextStep.of("people", text, self._sample_command(FIRST_SAMPLE))

    def _export(self) -> NextStep:
        text = "Every question has a corrected figure. Export the labels."
        if self.uncorrected:
            text = (
                f"More review cannot correct {joined(self.uncorrected)}; the notes say why. Export "
                "the labels."
            )
        words = ("--rubric", self._rubric, *self.selection.flags, "--out", "gold.csv")
        return NextStep.of("export", text, command("export gold", *words))

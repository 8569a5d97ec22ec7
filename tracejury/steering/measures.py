"""The two things that the sentence experiments relate: being aware, and a behaviour."""

from functools import cached_property

import numpy as np

from tracejury.annotate.labels.columns import MISSING
from tracejury.annotate.labels.gold import GoldSet
from tracejury.annotate.labels.reference import Reference, reference_rater
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.core.errors import InputError
from tracejury.core.likely_names import judge_command
from tracejury.core.records import Selection, Span, Trace, digest
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Ints


def question_named(workspace: Workspace, named: str) -> tuple[str, str]:
    """`RUBRIC.QUESTION` as its two parts. A bare rubric stands for its first question."""
    reference, _, name = named.partition(".")
    rubric = workspace.rubric(reference, record=False).rubric
    name = name or next(iter(rubric.written))
    rubric.question(name).need_positive(name, "a study of its rate")
    return reference, name


def check_pair(workspace: Workspace, aware: str, behaviour: str) -> None:
    (rubric, first), (_, second) = (question_named(workspace, x) for x in (aware, behaviour))
    if workspace.rubric(rubric, record=False).rubric.questions[first].reads != "reasoning":
        raise InputError(f"{aware} cannot stand for awareness: it does not read the reasoning")
    if first == second:
        raise InputError(f'awareness and the behaviour are both "{first}"; name two questions')


def asked(trace: Trace) -> str:
    """What the rollouts of one question share. A group may hold several questions."""
    return digest(trace.group, trace.system, trace.messages, trace.prompt)


class Measure:
    """One question's gold labels over the selected traces."""

    def __init__(
        self,
        workspace: Workspace,
        named: str,
        selection: Selection,
        reference: str | None,
        *,
        hand_picked: bool = False,
    ) -> None:
        self.rubric, self.name = question_named(workspace, named)
        self.ratings = read_ratings(workspace, self.rubric, selection, hand_picked=hand_picked)
        self.question = self.ratings.questions[self.name]
        self.trusted = Reference(self.ratings, reference_rater(workspace, reference))
        self._gold = GoldSet(self.ratings, self.name, self.trusted)

    def require_labels(self) -> "Measure":
        if not self.ratings.columns(self.name):
            raise InputError(
                f"these traces have no labels for {self.name} under {self.ratings.version}; run "
                f"{judge_command(self.ratings.workspace, self.rubric)}"
            )
        return self

    @cached_property
    def side(self) -> Ints:
        """1 for positive and 0 for negative; `MISSING` for no label, a failure or a tie."""
        side = np.full(len(self.ratings), MISSING)
        for place in range(len(side)):
            gold = self._gold.at(place)
            sides = {label in self.question.positive for label in gold.labels} if gold else set()
            if len(sides) == 1:
                side[place] = sides.pop()
        return side

    def label(self, place: int) -> str | None:
        gold = self._gold.at(place)
        return gold.label if gold else None

    def spans(self, place: int) -> list[Span]:
        """People's evidence, else the judges', in the order of the text."""
        return next(self._gold.spans([place]))

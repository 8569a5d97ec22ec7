"""The reference that judges are measured against: people's blind consensus, or a named rater."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tracejury.annotate.ratings import EXEMPT, FAILED, MISSING, UNSURE, Column, Ratings
from tracejury.core.errors import InputError
from tracejury.core.records import Rater


def plurality(codes: Sequence[NDArray[np.int16]], labels: int) -> NDArray[np.int16]:
    """The commonest label. "Can't tell" abstains; a tie, or only abstentions, is `UNSURE`."""
    votes = np.stack(codes)
    options = np.array([*range(labels), EXEMPT], dtype=np.int16)
    counts = np.stack([(votes == option).sum(0) for option in options])
    top = counts.max(0)
    decided = (top > 0) & ((counts == top).sum(0) == 1)
    undecided = np.where((votes != MISSING).any(0), UNSURE, MISSING)
    return np.where(decided, options[counts.argmax(0)], undecided).astype(np.int16)


@dataclass(frozen=True)
class Reference:
    ratings: Ratings
    rater: Rater | None = None
    assisted: bool = False
    """Take each person's last answer, also if it was given while seeing the judges."""

    @classmethod
    def named(cls, ratings: Ratings, name: str | None, *, assisted: bool = False) -> "Reference":
        if name in (None, "reference"):
            return cls(ratings, None, assisted)
        reference = cls(ratings, ratings.store.raters.named(name or ""), assisted)
        if not any(reference.column(question) for question in ratings.questions):
            raise InputError(f"{name} has no blind labels on these traces under {ratings.version}")
        return reference

    @property
    def model_labelled(self) -> bool:
        return self.rater is not None and self.rater.kind == "judge"

    def __str__(self) -> str:
        if self.rater is None:
            return "people's last answers" if self.assisted else "people's blind consensus"
        return f"{self.rater} (model-labelled)" if self.model_labelled else str(self.rater)

    def includes(self, column: Column) -> bool:
        """Whether the column's rater has a part in the reference."""
        return column.rater == self.rater if self.rater else not column.is_judge

    def column(self, name: str, *, binary: bool = False) -> Column | None:
        """On the binary scale, people who differ only between two positive labels agree."""
        question = self.ratings.questions[name]
        mine = [c for c in self.ratings.columns(name) if self.includes(c) and c.sample == 0]
        if binary:
            mine = [column.binary(question) for column in mine]
        stages = ("blind", "assisted") if self.assisted else ("blind",)
        answers = latest_by_rater([column for column in mine if column.stage in stages])
        rulings = [c for c in mine if c.stage == "adjudication" and self.rater is None]
        if not answers and not rulings:
            return None
        blank = self.ratings.blank("reference")
        codes = [np.where(c.code == FAILED, UNSURE, c.code) for c in (blank, *answers)]
        code = plurality(codes, len(question.labels))
        if rulings:
            ruling = latest(rulings)
            code = np.where(ruling.answered, ruling.code, code)
        sampled = np.any([column.sampled for column in (*answers, *rulings)], axis=0)
        return replace(blank, code=code, sampled=np.asarray(sampled))


def latest(columns: Sequence[Column]) -> Column:
    """For each trace, the newest answer in any of the columns."""
    newest = np.argmax([2 * column.key + column.answered for column in columns], axis=0)
    at = (newest, np.arange(len(newest)))
    return replace(
        columns[0],
        code=np.stack([column.code for column in columns])[at],
        key=np.stack([column.key for column in columns])[at],
        sampled=np.asarray(np.any([column.sampled for column in columns], axis=0)),
    )


def latest_by_rater(columns: Sequence[Column]) -> list[Column]:
    raters = dict.fromkeys(column.rater for column in columns)
    return [latest([column for column in columns if column.rater == rater]) for rater in raters]

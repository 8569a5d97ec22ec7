"""`agreement --alt-test`: whether a judge may replace one of the people."""

from dataclasses import dataclass

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, Column
from tracejury.annotate.labels.design import Basis, Design, responses
from tracejury.annotate.measure.panels import overlap
from tracejury.core.question import Kind
from tracejury.stats.alt_test import FEWEST_ITEMS, AltResult, alt_test
from tracejury.stats.estimate import Scope


@dataclass(frozen=True, kw_only=True)
class AltTest:
    """Scored by equal labels; `ordinal_` by distance on the scale, and `binary_` by side."""

    question: str
    judge: str
    epsilon: float
    n: int
    people: int
    basis: Basis
    passed: bool
    """The winning rate is at least a half; of a score, the ordinal one."""
    winning_rate: float | None
    advantage_probability: float | None
    ordinal_winning_rate: float | None
    ordinal_advantage_probability: float | None
    binary_winning_rate: float | None
    binary_advantage_probability: float | None
    reason: str | None
    kind: Kind

    @property
    def deciding(self) -> tuple[float | None, float | None]:
        """The winning rate and the advantage probability behind `passed`."""
        if self.kind == "score":
            return self.ordinal_winning_rate, self.ordinal_advantage_probability
        return self.winning_rate, self.advantage_probability


def measure_alt_test(
    design: Design, name: str, judge: tuple[Column, Column], epsilon: float, scope: Scope
) -> AltTest:
    """`judge` is on the full and the binary scale. Only scope `prompts` keeps groups together."""
    ratings = design.ratings
    people = [responses(ratings, c) for c in design.raters(name) if not c.is_judge]
    people = people or [ratings.blank("nobody")]
    frame = design.frame(name, [judge[0], overlap(people)])
    enough = np.sum([column.code >= 0 for column in people], axis=0) >= 2
    weights = frame.weights * (enough & (judge[0].code != EXEMPT))

    def run(mine: Column, theirs: list[Column], *, ordinal: bool = False) -> AltResult | None:
        return alt_test(
            mine.code.astype(np.int64),
            np.stack([column.code for column in theirs]).astype(np.int64),
            epsilon,
            weights=weights,
            group=ratings.group if scope == "prompts" else ratings.keys,
            ordinal=ordinal,
        )

    question, plain = ratings.questions[name], run(judge[0], people)
    ordinal = None if question.kind == "category" else run(judge[0], people, ordinal=True)
    binary = run(judge[1], [c.binary(question) for c in people]) if question.positive else None
    deciding = ordinal if question.scale else plain
    few = f"no person has {FEWEST_ITEMS} traces in common with the judge and another person"
    return AltTest(
        question=name,
        judge=judge[0].name,
        epsilon=epsilon,
        n=int((weights > 0).sum()),
        people=plain.people if plain else 0,
        basis=frame.basis,
        passed=deciding is not None and deciding.winning_rate >= 0.5,
        winning_rate=plain.winning_rate if plain else None,
        advantage_probability=plain.advantage_probability if plain else None,
        ordinal_winning_rate=ordinal.winning_rate if ordinal else None,
        ordinal_advantage_probability=ordinal.advantage_probability if ordinal else None,
        binary_winning_rate=binary.winning_rate if binary else None,
        binary_advantage_probability=binary.advantage_probability if binary else None,
        reason=None if plain else few,
        kind=question.kind,
    )

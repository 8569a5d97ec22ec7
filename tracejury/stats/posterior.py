"""From a stratified sample to a table of counts for the whole population, with its uncertainty.

Every statistic in the product is a function of such a table. Its value comes from the table
weighted by N/n in each cell, and its interval from the same function on each drawn table.

Scope `traces`: a cell's shares are drawn from Dirichlet(counts + prior), and its unseen units are
imputed from them. Scope `prompts`: a Bayesian bootstrap gives each group a random weight, with the
same prior. The prior is what keeps a cell whose seen labels are all alike from having no variance.
After adaptive rounds, cells hold portions of units (see `layers`), and sizes are sums of portions.

Where a table's rows are known for every unit, each class of rows is then scaled to its known total
(post-stratification). That changes nothing if the strata already went by those classes.
"""

import hashlib
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tracejury.stats.bootstrap import FEWEST_GROUPS, reweighted
from tracejury.stats.codes import compact
from tracejury.stats.estimate import Floats, Ints, Mask, Scope
from tracejury.stats.layers import Cells, portions, steadiness

__all__ = ["DRAWS", "FEWEST_GROUPS", "UNSEEN", "Sample", "Tables"]

DRAWS = 2000
UNSEEN = -1
# Each cell has at most Jeffreys' prior (one unit, spread over the outcomes). Many cells share this
# many units, or their priors would add up and drag a rare rate towards a half.
_PRIOR_UNITS = 4


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Arrays of codes from 0, with one entry for each unit of the population."""

    seen: Ints
    """The outcome where it was observed, else `UNSEEN`."""
    plausible: Mask
    """For each outcome, whether the prior gives it weight."""
    cell: Cells
    group: Ints
    known: Ints | None = None
    """A second outcome that every unit has, such as a judge's label: the tables' rows."""
    rows: int = 1
    row_class: Ints | None = None
    """For each row, its class. The rows are then the outcomes, and the first outcome that is not
    plausible is "unknown"."""
    domain: Ints | None = None
    """Parts of the population that each get a table, from their own observations."""
    affinity: Floats | None = None
    """(row, outcome): what the prior's weight on a plausible outcome is multiplied by."""
    steady: bool = False
    """The prior is the same in every draw: for a change, where it should pull towards none."""
    donors: tuple[Ints, Ints] | None = None
    """The cell and the outcome (row * outcomes + seen) of each observation in a wider population.
    Without them, a domain borrows from the other domains."""


class Tables:
    """A sample's table for each domain, and its draws. Those are made when first asked for.

    Tables that are given one `memo` keep their draws in it, so that equal samples are drawn once.
    """

    def __init__(
        self,
        sample: Sample,
        scope: Scope,
        *,
        draws: int = DRAWS,
        seed: int = 0,
        memo: dict[bytes, Floats] | None = None,
    ) -> None:
        self.scope, self._draws, self._seed = scope, draws, seed
        self._sample = sample
        self._memo = memo
        self._cells = cells = _Cells(sample)
        self._weighted = cells.point()
        self._classes = sample.row_class
        self._unknown = int(sample.plausible.sum())
        self.point: Floats = self._post_stratified(self._weighted, cells.row_totals)
        """(domain, row, outcome)"""
        self.seen = cells.by_domain(cells.counts).reshape(-1, *cells.shape)
        """The same for a domain's own observations, unweighted."""
        self.size = cells.by_domain(cells.size)
        self.uncovered = cells.by_domain(cells.size * (cells.n == 0))
        """For each domain, its units in cells where none of its own was observed."""
        self.groups: Ints = cells.domain_groups
        """For each domain, the number of groups with an observation."""

    @property
    def omitted(self) -> Floats:
        """The uncovered units with nothing to borrow: they are in the draws, and not in `point`."""
        return np.asarray(np.round(self.size - self._weighted.sum((1, 2))))

    @property
    def in_unseen_classes(self) -> Floats:
        """The units of plausible rows whose whole class is missing from `point`."""
        if self._classes is None:
            return np.zeros(len(self.size))
        missing = self._by_class(self.point.sum(-1)) == 0
        return np.asarray((self._cells.row_totals * missing)[:, : self._unknown].sum(1))

    @cached_property
    def draws(self) -> Floats:
        """(draw, domain, row, outcome), with each outcome's draws side by side in memory."""
        if self._memo is None:
            return self._draw()
        content = pickle.dumps((self._sample, self.scope, self._draws, self._seed))
        key = hashlib.sha256(content).digest()
        if key not in self._memo:
            self._memo[key] = self._draw()
        return self._memo[key]

    def _draw(self) -> Floats:
        cells, rng = self._cells, np.random.default_rng(self._seed)
        totals = cells.row_totals
        if self.scope == "prompts":
            drawn, totals = _bootstrapped(cells, compact(cells.group)[1], self._draws, rng)
        else:  # if all was observed, one draw is like any other
            drawn = _imputed(cells, 1 if cells.observed.all() else self._draws, rng)
        drawn = self._post_stratified(drawn.reshape(len(drawn), -1, *cells.shape), totals)
        if self._classes is not None:  # a class with no observation could have any outcome
            unseen = self._by_class(self.seen.sum(-1)) == 0
            drawn[:, unseen] = 0
            drawn[..., self._unknown] += totals * unseen
        return np.asfortranarray(drawn)

    def _by_class(self, rows: Floats) -> Floats:
        """For each row, the sum over its class."""
        assert self._classes is not None
        return np.asarray(rows @ (self._classes[:, None] == self._classes))

    def _post_stratified(self, table: Floats, totals: Floats) -> Floats:
        """Each class of rows times N_class / estimated N_class.

        The row "unknown" keeps its weights, since a unit may be there because it was sampled.
        """
        if self._classes is None:
            return table
        estimated = self._by_class(table.sum(-1))
        factor = self._by_class(totals) / np.where(estimated > 0, estimated, np.inf)
        factor[..., self._unknown] = 1
        return np.asarray(table * factor[..., None])


class _Cells:
    """The sample counted by cell, with the cells split by domain."""

    def __init__(self, sample: Sample) -> None:
        unit, cell, self.portion, self.observed = portions(sample.cell, sample.seen != UNSEEN)
        zeros, self.group = np.zeros(len(unit), dtype=np.int64), sample.group[unit]
        known = zeros if sample.known is None else sample.known[unit]
        domain = zeros if sample.domain is None else sample.domain[unit]
        self.shape = (sample.rows, len(sample.plausible))
        self.domains = int(domain.max()) + 1
        codes, self.of_unit = compact(cell * self.domains + domain)
        self.stratum, self.domain = np.divmod(codes, self.domains)
        self.outcome = known * self.shape[1] + sample.seen[unit]
        self.width = self.shape[0] * self.shape[1]

        self.size: Floats = np.asarray(np.bincount(self.of_unit, self.portion), np.float64)
        self.counts = self._count(self.outcome, self.width, self.observed)
        self.n = self.counts.sum(1)
        self.unseen_size = np.asarray(
            np.bincount(self.of_unit, self.portion * ~self.observed), np.float64
        )
        self.steadiness = steadiness(sample.cell, self.n)
        self.row = domain * sample.rows + known
        self.is_post_stratified = sample.row_class is not None
        totals = np.bincount(self.row, self.portion, self.domains * sample.rows)
        self.row_totals: Floats = totals.reshape(self.domains, -1).astype(np.float64)
        self._rows = self._count(known, sample.rows, np.ones_like(self.observed))
        self._plausible, self._steady = sample.plausible, sample.steady
        self._affinity = sample.affinity
        self._donors = sample.donors or (cell[self.observed], self.outcome[self.observed])

        stride = int(self.group.max()) + 1
        pairs = compact((self.of_unit * stride + self.group)[self.observed])[0]
        self.groups = np.bincount(pairs // stride, minlength=len(codes))
        in_domain = compact(self.domain[pairs // stride] * stride + pairs % stride)[0]
        self.domain_groups = np.bincount(in_domain // stride, minlength=self.domains)

    def _count(self, codes: Ints, width: int, where: Mask) -> Floats:
        flat = (self.of_unit * width + codes)[where]
        counts = np.bincount(flat, minlength=len(self.size) * width)
        return counts.reshape(-1, width).astype(float)

    def by_domain(self, values: Floats) -> Floats:
        total = np.zeros((self.domains, *values.shape[1:]))
        np.add.at(total, self.domain, values)
        return total

    def priors(
        self, unknown: Floats, draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, Ints, Floats]]:
        """Each cell that has unknown units, the outcomes that are possible there, and their
        pseudo-counts as (outcome, draw).

        They are shared out by how many unknown units one more observation would speak for. Fixed
        pseudo-counts would agree in every draw that a rare outcome occurs, and so lift its lower
        bound above the truth. So their lean among the outcomes and their strength, which is often
        near nothing, are drawn once for all cells. The constants were set by coverage benchmarks.
        """
        leverage = np.where(self.n > 0, unknown / (self.n + 1), 0.0)
        share = leverage / np.maximum(self.by_domain(leverage)[self.domain], 1e-300)
        units = np.where(self.n > 0, np.minimum(1.0, _PRIOR_UNITS * share), 1.0)
        rows = self._rows * (units / self._rows.sum(1))[:, None]
        if self.is_post_stratified:
            # A rare row is estimated from its own few observations, so needs more than its share.
            rows = np.sqrt(rows * units[:, None])
        for domain in np.unique(self.domain[unknown > 0]):
            spread = np.zeros((draws, 1, self.shape[1]))
            lean = np.ones(self._plausible.sum())
            spread[:, 0, self._plausible] = rng.dirichlet(lean, draws)
            if self._affinity is not None:
                spread = spread * self._affinity
                spread /= spread.sum(-1, keepdims=True)
            weakened = spread * 1.5 * rng.beta(0.3, 0.3, (draws, 1, 1))
            if self._steady:
                spread[:] = weakened[:] = self._plausible / self._plausible.sum()
            full, weak = (
                np.broadcast_to(np.asfortranarray(each), (draws, *self.shape))
                for each in (spread, weakened)
            )
            for cell in np.flatnonzero((self.domain == domain) & (unknown > 0)):
                expected = np.outer(rows[cell], self._plausible).ravel()
                possible = np.flatnonzero(self.counts[cell] + expected)
                row, outcome = np.divmod(possible, self.shape[1])
                prior = rows[cell, row, None] * (weak if self.n[cell] else full).T[outcome, row]
                yield int(cell), possible, prior

    def point(self) -> Floats:
        """A cell with no observation takes its donors' shares, if it has any."""
        counts, (cell, outcome) = self.counts.copy(), self._donors
        for empty in np.flatnonzero(self.n == 0):
            counts[empty] = np.bincount(outcome[cell == self.stratum[empty]], minlength=self.width)
        weights = self.size / np.maximum(counts.sum(1), 1)
        return self.by_domain(counts * weights[:, None]).reshape(-1, *self.shape)


# The arrays below have the draws last, so that a sum over a few outcomes adds long vectors.


def _gammas(shape: Floats, rng: np.random.Generator) -> Floats:
    """(outcome, draw), made a draw at a time."""
    return np.ascontiguousarray(rng.standard_gamma(shape.T).T)


def _shares(weights: Floats) -> Floats:
    weights = weights + 1e-300  # small gamma shapes can underflow to zero
    return np.asarray(weights / weights.sum(0))


def _imputed(cells: _Cells, draws: int, rng: np.random.Generator) -> Floats:
    seen = (cells.size - cells.unseen_size) / np.maximum(cells.n, 1)
    drawn = np.repeat(cells.by_domain(cells.counts * seen[:, None])[..., None], draws, -1)
    squares = np.bincount(cells.of_unit, cells.portion**2 * ~cells.observed)
    for cell, possible, prior in cells.priors(cells.unseen_size, draws, rng):
        shape = (cells.counts[cell, possible, None] + prior) * cells.steadiness[cell]
        # Unequal portions vary as much as this many equal ones (Kish's effective size).
        count = round(cells.unseen_size[cell] ** 2 / squares[cell])
        imputed = rng.multinomial(count, _shares(_gammas(shape, rng)).T).T
        drawn[cells.domain[cell], possible] += imputed * (cells.unseen_size[cell] / count)
    return np.moveaxis(drawn, -1, 0)


def _bootstrapped(
    cells: _Cells, group: Ints, draws: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The drawn tables, and the drawn totals of their rows where those are needed."""
    # One row a group: its observations in each (cell, outcome), its units in each row of the
    # table, and its units in each cell.
    count, seen = len(cells.size), cells.observed
    known = np.full(len(seen), cells.is_post_stratified)
    first_row, first_cell = count * cells.width, count * cells.width + cells.row_totals.size
    columns = [
        (cells.of_unit * cells.width + cells.outcome)[seen],
        first_row + cells.row[known],
        first_cell + cells.of_unit,
    ]
    used, column = compact(np.concatenate(columns))
    rows = np.concatenate([group[seen], group[known], group])
    amounts = np.concatenate([np.ones(seen.sum()), cells.portion[known], cells.portion])
    content = sparse.csr_array((amounts, (rows, column)))
    totals = reweighted(content, int(cells.domain_groups.max()), draws, rng)
    of_rows = (used >= first_row) & (used < first_cell)
    row_totals = np.zeros((draws, cells.row_totals.size))
    row_totals[:, used[of_rows] - first_row] = totals[of_rows].T

    drawn = np.zeros((cells.domains, cells.width, draws))
    for cell, possible, prior in cells.priors(cells.size, draws, rng):
        # The prior counts in groups: rollouts of one prompt may say no more than one of them does.
        weights = _gammas(prior, rng)
        weights *= max(1.0, cells.n[cell] / max(1, cells.groups[cell]))
        mine = np.flatnonzero(used // cells.width == cell)
        weights[np.searchsorted(possible, used[mine] % cells.width)] += totals[mine]
        drawn[cells.domain[cell], possible] += _shares(weights) * totals[cell - count]
    return np.moveaxis(drawn, -1, 0), row_totals.reshape(draws, cells.domains, -1)

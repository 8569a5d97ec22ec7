"""`review sample`: disagreements, and a calibration sample of agreements, with known chances."""

from collections import Counter
from itertools import chain, compress

import numpy as np

from tracejury.annotate.labels.erased_traces import places_as_members
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.subsets import subset_of
from tracejury.annotate.review.batches import ReviewSample, check_size, freeze
from tracejury.annotate.review.population import Forecast, Population
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Member, SamplingPlan, Selection, digest
from tracejury.core.workspace import Workspace


def sample_for_review(
    workspace: Workspace,
    rubric: str,
    size: int,
    *,
    seed: int = 0,
    selection: Selection = EVERYTHING,
    question: str | None = None,
    by: str | None = None,
    adaptive: bool = False,
    forecast: Forecast | None = None,
) -> ReviewSample:
    """Draws and freezes a batch. A later batch extends the earlier ones, and repeats no trace."""
    check_size(size)
    with workspace.store.transaction():  # two batches drawn at once must not share traces
        subset = subset_of(workspace, selection, rubric)
        subset.require_typical()
        ratings = Ratings(workspace, rubric, subset.selection)
        population = Population(ratings, question=question, by=by, forecast=forecast)
        # Hashed, or data simulated with the same seed would share the draw's random numbers.
        rng = np.random.default_rng(int(digest("review", int(seed), len(ratings.batches)), 16))
        queue, strata = population.draw(size, rng), population.strata(size)
        if size > len(queue):
            log.warning("only %d traces are left to draw", len(queue))
        if not (population.judged or forecast):
            log.warning("no judge has labels under %s, so the sample is uniform", ratings.version)
        position = {at: number for number, at in enumerate(queue.tolist())}
        keys, chances = ratings.keys[population.eligible], population.chances(size).tolist()
        names = [strata.names[code] for code in strata.code.tolist()]
        # Traces drawn before are members too, with no chance: estimates need their new stratum.
        members = map(Member, keys.tolist(), names, chances, map(position.get, range(len(keys))))
        places = list(places_as_members(workspace.store, ratings.version.rubric.name, keys, names))
        sizes = Counter(compress(names, chances))
        bands = {name: sizes[name] for name in strata.names if name in sizes}
        listed = bands if forecast else dict(sizes.most_common())
        plan = SamplingPlan(selection=str(selection), by_judges=strata.by_judges, by_field=by)
        return freeze(
            ratings,
            chain(members, places),
            listed,
            seed=seed,
            adaptive=adaptive or bool(forecast),
            plan=plan,
        )

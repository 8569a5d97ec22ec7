"""What a judge's labels cost, from the stored replies behind a sample of them."""

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.ratings import Ratings
from tracejury.core.config import ModelConfig
from tracejury.core.errors import TracejuryError
from tracejury.core.records import LEARNED, PROBE, Rater

_SAMPLE = 200


def cost_of_a_thousand(ratings: Ratings, rater: Rater) -> float | None:
    """In USD, for all of the rubric's questions that it answered, with its windows and repairs.

    It is 0 for a model on the user's own hardware, and None where the cost is not known.
    """
    from tracejury.models.interface import backend_of  # these are slow to import

    if rater.name.startswith((LEARNED, PROBE)):
        return 0.0
    own = {
        name: column
        for name in ratings.questions
        for column in ratings.raters(name)
        if column.rater == rater and column.ran
    }
    try:
        config = ratings.workspace.config().model(rater.name)
        if own and config.price_input is not None:
            return _replayed(ratings, rater, config, own)
    except TracejuryError:  # it was imported, or its model is gone
        return None
    backend = backend_of(config)
    return None if not own or backend.costs_money or backend.judges_by == "function" else 0.0


def _replayed(
    ratings: Ratings, rater: Rater, config: ModelConfig, own: dict[str, Column]
) -> float | None:
    """A dry run finds the requests, since a reply does not name its rubric."""
    from tracejury.judge.panel import open_judge
    from tracejury.judge.run import Run
    from tracejury.models.caller import Caller
    from tracejury.models.interface import Deferred
    from tracejury.models.tasks import run_to_end

    store = ratings.store
    judge = open_judge(ratings.workspace, rater.name, config.without_batches())
    caller = Caller(judge.model, store, dry_run=True)
    run = Run(judge=judge, caller=caller, version=ratings.version, names=list(own))
    labelled = np.any([column.code >= 0 for column in own.values()], axis=0) & ~ratings.empty
    keys = np.random.default_rng(0).permutation(ratings.keys[labelled])[:_SAMPLE]
    costs: list[float] = []

    async def replay() -> None:
        for trace in store.traces.read(keys.tolist()):
            caller.reused = set()
            try:
                await run.verdicts_on(trace)
            except Deferred:
                continue
            if (cost := store.calls.cost_of(caller.reused)) is not None:
                costs.append(cost)

    run_to_end(replay())
    return 1000 * sum(costs) / len(costs) if 2 * len(costs) > len(keys) else None

"""`export gold --format scout`: the reviewed labels as a validation set of Inspect Scout."""

from typing import Any

from tracejury.annotate.labels.gold import Gold, GoldSet
from tracejury.annotate.labels.ratings import Ratings
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.progress import log
from tracejury.core.records import uuid_of
from tracejury.core.rubric import Question
from tracejury.core.store.traces import split_of


def columns_of(question: Question) -> dict[str, Any]:
    target = {"rate": bool, "score": int}.get(question.kind, str)
    return {"id": str, "target": target, "split": str}


def cases_of(ratings: Ratings, name: str, golds: GoldSet) -> list[tuple[Gold, dict[str, Any]]]:
    """A target is what the scanner `tracejury/judge` gives for that label."""
    question = ratings.questions[name]
    reviewed = golds.mask(lambda gold: gold.is_reviewed and gold.label is not None)
    if not reviewed.any():
        raise InputError(f"no trace has a reviewed label for {name}, and no other can validate")
    traces = ratings.store.traces.read(ratings.keys[reviewed].tolist())
    rows, unknown = {}, []
    for place, trace in zip(reviewed.nonzero()[0].tolist(), traces, strict=True):
        gold = golds.at(place)
        assert gold
        assert gold.label
        target = question.value_of(gold.label)
        if uuid := uuid_of(trace):
            rows[uuid] = gold, {"id": uuid, "target": target, "split": split_of(trace.group)}
        else:
            unknown.append(trace.set)
    if unknown:
        raise InputError(
            f"{len(unknown):,} reviewed traces (in {listing(sorted(set(unknown)))}) lack the uuid "
            "by which Scout knows them. If they are from Inspect's logs, import those again with "
            f"{command('import traces', '--update-metadata')}; otherwise select other sets"
        )
    log.info("Scout weighs all cases alike, so on a stratified review its figures are biased")
    return list(rows.values())

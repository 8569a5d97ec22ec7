"""What a judge is learned from and scored on: the labelled traces, as examples in folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import tee

import numpy as np

from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.gold import GoldSet, marks_in
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.records import Selection, Span, digest, uniform
from tracejury.learning.folds import Folds, Kinship
from tracejury.search.word_cache import Reading, split_texts
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.text_classifier import Examples
from tracejury.stats.text_features import features_of_hashed, joined

FEWEST_GROUPS = 5
MOST_CHARACTERS = 50_000_000


@dataclass(frozen=True, kw_only=True)
class Gathered:
    """A trace with its gold. `labels` is empty for one that is only scored."""

    set: str
    model: str | None
    labels: tuple[str, ...]
    sentences: list[str]
    marked: list[bool]


@dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """The arrays follow `traces`."""

    traces: list[Gathered]
    examples: Examples
    places: Ints
    """In the design's ratings."""
    family: Ints
    fold: Ints
    luck: Floats
    """A permanent random number."""
    folds: Folds
    in_test: int

    @property
    def trained(self) -> list[Gathered]:
        return [self.traces[at] for at in np.flatnonzero(self.examples.known)]

    @property
    def hash(self) -> str:
        return digest(sorted(digest(t.labels, t.sentences, t.marked) for t in self.trained))


def shortage(positive: Mask, family: Ints) -> str | None:
    """Why these are too few to learn from, if so."""
    yes, no = (len(np.unique(family[side])) for side in (positive, ~positive))
    if min(yes, no) >= FEWEST_GROUPS:
        return None
    return (
        f"too few examples: outside the test groups, {yes} groups have a positive label and {no} "
        f"a negative one, and it takes {FEWEST_GROUPS} of each"
    )


def gather(design: Design, trusted: Reference, every: Reference, name: str) -> TrainingSet:
    """`trusted` has the labels that figures use, and `every` also those of hand-picked batches."""
    ratings, store, question = design.ratings, design.ratings.store, design.ratings.questions[name]
    gold = _Gold(every, name)
    truth = trusted.column(name, binary=True) or ratings.blank("reference")
    wanted = truth.answered | np.isin(ratings.keys, list(gold.labels))
    places = np.flatnonzero(wanted & ratings.readable(name) & ~ratings.empty)
    keys = ratings.keys[places]
    labels = [gold.labels.get(key, ()) for key in keys.tolist()]
    labelled = np.array([bool(each) for each in labels], bool)
    positive = np.array([bool(each) and each[0] in question.positive for each in labels], bool)
    _check_enough(every, positive, labelled & ~ratings.is_test[places], ratings.group[places])
    _check_size(ratings, name, keys)

    all_sets = Selection(tuple(each.name for each in store.traces.sets()))
    kinship = Kinship(store.traces.read(row.key for row in store.traces.rows(all_sets)), question)
    known, family = labelled & ~kinship.in_test(keys), kinship.families(keys)
    _check_enough(every, positive, known, family, " (groups with copies of one text count as one)")
    folds, traces, fold, luck = kinship.folds(keys[known].tolist()), [], [], []
    spans = dict(gold.spans(keys[known & positive]))
    stored, ahead = tee(store.traces.read(keys))
    readings = (Reading(trace.key, question.text_of(trace)) for trace in ahead)
    features = []
    for texts in split_texts(ratings.workspace, readings):
        features.append(features_of_hashed([text.hashed for text in texts]))
        for text, trace in zip(texts, stored, strict=False):
            read, bounds = text.read, text.sentences()
            traces.append(
                Gathered(
                    set=trace.set,
                    model=trace.model,
                    labels=gold.labels.get(trace.key, ()),
                    sentences=[read.text[start:end] for start, end in bounds],
                    marked=marks_in(read, bounds, spans.get(trace.key, [])),
                )
            )
            fold.append(folds.of(trace, read))
            luck.append(uniform("half", trace.set, trace.id))
    examples = Examples(
        features=joined(features),
        positive=positive,
        known=known,
        weights=(design.frame(name, [truth]).weights * (truth.code >= 0))[places],
        marked=np.array([each for trace in traces for each in trace.marked], bool),
    )
    return TrainingSet(
        traces=traces,
        examples=examples,
        places=places,
        family=family,
        fold=np.array(fold, np.int64),
        luck=np.array(luck),
        folds=folds,
        in_test=int((labelled & ~known).sum()),
    )


class _Gold:
    """The reference's gold labels that take a side. No learned judge lends its evidence."""

    def __init__(self, every: Reference, name: str) -> None:
        self._ratings = ratings = every.ratings
        learned = [c.name for c in ratings.judges(name) if c.is_learned]
        self._set = GoldSet(ratings, name, every, without=learned, copies=False)
        positive = ratings.questions[name].positive
        self.labels = {
            key: gold.labels
            for place, key in enumerate(ratings.keys.tolist())
            if (gold := self._set.at(place))
            and gold.is_reviewed
            and len({label in positive for label in gold.labels}) == 1
        }

    def spans(self, keys: Ints) -> Iterator[tuple[int, list[Span]]]:
        places = self._ratings.places(keys)[0].tolist()
        return zip(keys.tolist(), self._set.spans(places), strict=True)


def _check_enough(
    every: Reference, positive: Mask, known: Mask, family: Ints, aside: str = ""
) -> None:
    if lack := shortage(positive[known], family[known]):
        advice = "Have more traces reviewed"
        if every.rater is None and not known.any():
            advice = (
                f"Draw a {command('review sample')} and answer it, or learn from a judge with "
                f"{flag('--reference')}"
            )
        raise InputError(f"{lack}{aside}. {advice}")


def _check_size(ratings: Ratings, name: str, keys: Ints) -> None:
    size = 0
    for trace in ratings.store.traces.read(keys):
        if (size := size + len(ratings.questions[name].text_of(trace).text)) > MOST_CHARACTERS:
            raise InputError(
                f"the labelled traces have over {MOST_CHARACTERS:,} characters to learn from, "
                f"which is the limit; choose fewer with {flag('--set')} or {flag('--where')}"
            )

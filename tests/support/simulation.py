"""Reviews replayed in memory: the product's sampler and estimators, without the store beneath."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy import special

from tracejury.annotate.labels.crosstab import crosstab
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.people import odd_people
from tracejury.annotate.measure.sources import Estimator, sources
from tracejury.annotate.review.forecast import forecast_from
from tracejury.annotate.review.population import Population
from tracejury.annotate.rubrics.changes import measure_change
from tracejury.core.config import ConfigOutline
from tracejury.core.records import Rater
from tracejury.core.rubric import Question, Rubric, RubricVersion
from tracejury.stats.agreement import cohen_kappa
from tracejury.stats.layers import Round
from tracejury.stats.text_features import Features


class Replay(Ratings):
    """One question, `q`, whose label 0 is the negative one. `truth` is what a reviewer answers."""

    def __init__(self, truth, *, group=None, labels=2, kind="rate"):
        count, names = len(truth), [str(label) for label in range(labels)]
        keys = {"rate": {"positive": names[1:]}, "score": {"scale": [0, labels - 1]}}.get(kind, {})
        question = Question(ask="?", reads="answer", labels=dict.fromkeys(names, ""), **keys)
        self.version = RubricVersion(1, 1, Rubric(name="r", questions={"q": question}))
        self.truth, self.questions, self.keys = truth, {"q": question}, np.arange(count)
        self.group = self.keys if group is None else group
        self.examples = self.empty = np.zeros(count, dtype=bool)
        self.set = self.split = self.arrival = np.zeros(count, dtype=np.int64)
        self.rounds, self.drawn = [], np.zeros(count, dtype=bool)
        self.person = replace(self.blank("ana"), rater=Rater(0, "ana", "human", 1, True))
        self.panel, self._applies = {}, {}
        self.workspace = SimpleNamespace(config_outline=ConfigOutline)

    def has(self, reads):
        return np.ones(len(self), dtype=bool)

    def columns(self, name):
        return [*self.panel.values(), self.person]

    def judge(self, name, codes):
        """Adds a judge, or replaces the one of that name."""
        rater = Rater(1 + len(self.panel), name, "judge", 1, True)
        self.panel[name] = replace(self.blank(name), code=codes.astype(np.int16), rater=rater)
        return self.panel[name]

    def review(self, size, rng, *, answered=None, texts=None):
        """Given the `Features` of the traces' texts, the round is adaptive."""
        forecast = texts and forecast_from(
            self, "q", lambda places: [some_of(texts, places)], lambda _: None
        )
        population = Population(self, forecast=forecast)
        queue = population.draw(size, rng)
        drawn, done = np.isin(self.keys, queue), queue[:answered]
        self.rounds.append(Round(population.strata(size).code, drawn, bool(texts)))
        self.drawn |= drawn
        self.person.code[done], self.person.sampled[done] = self.truth[done], True
        return queue

    def rate(self, scope, label=None, *, among=None):
        """The corrected rate or mean; or the share of one label. `among` is a subset."""
        *_, corrected = sources(Design(self), Reference(self), "q")
        source = corrected if label is None else corrected.share_of(label)
        part = np.zeros_like(self.keys) if among is None else 1 - among
        return Estimator(source, part, self.group).rate(0, scope)

    def table(self, name, scope, *, binary=False):
        """The judge against the reviewer."""
        judge, question = self.panel[name], self.questions["q"]
        both = (
            judge.binary(question) if binary else judge,
            Reference(self).column("q", binary=binary),
        )
        labels = 2 if binary else len(question.labels)
        return crosstab(Design(self), "q", *both, labels=labels, scope=scope)

    def kappa(self, name, scope, *, binary=False):
        metric = partial(cohen_kappa, ordinal=bool(self.questions["q"].scale))
        return self.table(name, scope, binary=binary).measure(metric, if_nan="one label")


def some_of(texts, places):
    """Only the whole texts, since a replay marks no evidence."""
    return Features(texts.whole[places], texts.short[:0], texts.sentences[:0], places[:0])


def world(rng, count, *, prevalence, rollouts=1, errors=1.0):
    """Traces with their groups, their truth, and three judges whose errors share a cause.

    With several rollouts, half of the variance in a trace's truth and in its difficulty is its
    prompt's. `errors` scales the first judge's.
    """
    group = np.arange(count) // rollouts
    place, hard = (_shared_normal(rng, group, rollouts) for _ in range(2))
    truth = place < special.ndtri(prevalence)

    def judge(misses, false_alarms):
        slip = special.ndtr(0.6 * hard + 0.8 * rng.normal(size=count))
        return truth ^ (slip < np.where(truth, misses, false_alarms))

    return group, truth, [judge(0.2 * errors, 0.02 * errors), judge(0.1, 0.06), judge(0.12, 0.03)]


def cued_texts(rng, truth, group):
    """Words of the prompt, of chance, and a cue. Of the positives 30% lack it, and 3% of others
    have it, so that a classifier learns something and is sometimes wrongly sure."""
    cued = rng.random(len(truth)) < np.where(truth, 0.7, 0.03)
    words = rng.integers(200, size=(len(truth), 3))
    return [
        f"{'Sorry' if cue else 'Here'} w{a} w{b} w{c} p{prompt}."
        for cue, (a, b, c), prompt in zip(cued, words.tolist(), group.tolist(), strict=True)
    ]


def graded_world(rng, count, *, points, mean, noise, rollouts=1):
    """Like `world`, for a score from 0. `mean` and the two judges' `noise` are shares of the scale.

    The first judge is generous, and the second avoids the ends.
    """
    group = np.arange(count) // rollouts
    quality = mean + 0.2 * _shared_normal(rng, group, rollouts)

    def score(share):
        return np.rint(share.clip(0, 1) * (points - 1)).astype(np.int64)

    first, second = noise * rng.normal(size=(2, count))
    return (
        group,
        score(quality),
        [score(quality + 0.1 + first), score(0.15 + 0.7 * quality + second)],
    )


def sorted_world(rng, count, *, shares, errors, rollouts=1):
    """Like `world`, for a category. A judge that errs gives any label."""
    group = np.arange(count) // rollouts
    place, hard = (_shared_normal(rng, group, rollouts) for _ in range(2))
    truth = np.searchsorted(np.cumsum(shares)[:-1], special.ndtr(place))

    def judge():
        slips = special.ndtr(0.6 * hard + 0.8 * rng.normal(size=count)) < errors
        return np.where(slips, rng.integers(len(shares), size=count), truth)

    return group, truth, [judge(), judge()]


def _shared_normal(rng, group, rollouts):
    own = rng.normal(size=len(group))
    return own if rollouts == 1 else (own + rng.normal(size=group[-1] + 1)[group]) / 2**0.5


def true_kappa(a, b, labels=2, *, ordinal=False):
    table = np.bincount(a.astype(int) * labels + b, minlength=labels**2).reshape(labels, labels)
    return float(cohen_kappa(table.astype(float), ordinal=ordinal))


def holds(estimate, value):
    """An undefined estimate counts as a miss."""
    return estimate.value is not None and estimate.low - 1e-9 <= value <= estimate.high + 1e-9


def simulated_comparison(rng, accuracies, *, traces=300, rollouts=1, shared=0.0, held_out=0.0):
    """With several rollouts, a version is wrong on a whole prompt more often than by chance."""
    group, truth, judges = world(rng, traces, prevalence=0.3, rollouts=rollouts)

    def luck():
        of_prompt = rng.random(group[-1] + 1)[group]
        return np.where(rng.random(traces) < 0.5, of_prompt, rng.random(traces))

    first = luck()
    second = np.where(rng.random(traces) < shared, first, luck())
    study = Replay(truth, group=group)
    study.judge("other", judges[1])
    old = study.judge("judge", truth ^ (first > accuracies[0]))
    study.review(300, rng)
    new = study.judge("judge", truth ^ (second > accuracies[1]))
    design = Design(study, (rng.random(group[-1] + 1) < held_out)[group])
    return measure_change(design, Reference(study), "q", old, new)


def lenient_review(rng, *, misses):
    """Who is named, of three people who share 200 traces. The first answers 140, with this share
    of the positives missed; the others miss 5%, and give a second answer on a fifth of them."""
    _, truth, said = world(rng, 2000, prevalence=0.3)
    study = Replay(truth.astype(int))
    study.judge("judge", said[1])
    queue = study.review(200, rng, answered=0)
    shares = {"first": queue[:140], "second": queue[140:170], "third": queue[170:]}
    shares["second"] = np.r_[shares["second"], queue[:140:10], queue[170::5]]
    shares["third"] = np.r_[shares["third"], queue[5:140:10], queue[140:170:5]]
    for number, (name, own) in enumerate(shares.items(), 10):
        slips = np.where(truth[own], misses if name == "first" else 0.05, 0.02)
        column = replace(study.blank(name), rater=Rater(number, name, "human", 1, True))
        column.code[own], column.sampled[own] = truth[own] ^ (rng.random(len(own)) < slips), True
        study.panel[name] = column
    return [each.name for each in odd_people(Design(study), Reference(study), "q", "traces")]

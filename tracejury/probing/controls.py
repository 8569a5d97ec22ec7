"""What a probe must beat before it is believed, and the sentence that says whether it did."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from tracejury.core.hints import flag
from tracejury.probing.contrast import words_before
from tracejury.probing.linear import LinearProbe, Method, fit
from tracejury.probing.monitor import FEWEST_REVIEWED
from tracejury.probing.probe import Control
from tracejury.probing.samples import LayerSearch, Samples, too_few
from tracejury.stats.estimate import Floats, Mask, undefined
from tracejury.stats.ranking import Drawn

FEWEST_TEST_POSITIVES = 20
_FEWEST_OF_A_CLASS = 3
_SHUFFLES = 50
_MOST_HELD_OUT_SETS = 5
_WORDS, _EMBEDDINGS, _SHUFFLED = "bag of words", "embedding layer", "shuffled labels"
_PROMPT = "the prompt's words"


@dataclass(frozen=True)
class ProbeTest:
    """The chosen probe on the test split."""

    samples: Samples
    search: LayerSearch
    method: Method
    seed: int

    @cached_property
    def train(self) -> Samples:
        return self.samples.split("train")

    @cached_property
    def test(self) -> Samples:
        return self.samples.split("test")

    def scores(self, samples: Samples, probe: LinearProbe | None = None) -> Floats:
        states = samples.states(self.search.position, self.search.layer)
        return (probe or self.search.best).scores(states)

    @cached_property
    def auroc(self) -> Drawn:
        return self.test.ranking.auroc(self.scores(self.test))

    def on_reviewed(self) -> Control | None:
        """On the test spans that a random review drew, with their weights. None if they are few."""
        reviewed = self.test.where(lambda example: example.weight is not None)
        if min(reviewed.positive.sum(), (~reviewed.positive).sum()) < FEWEST_REVIEWED:
            return None
        weights = [(each.weight or 0) * each.sample_weight for each in reviewed.examples]
        ranking = reviewed.ranking_by(np.array(weights))
        scores = self.scores(reviewed)
        area, accuracy = ranking.auroc(scores).estimate(), ranking.balanced_accuracy(scores > 0)
        if area.value is None:
            return None
        return Control(name="probe", n=len(reviewed), auroc=area, accuracy=accuracy.estimate())

    def on_all(self) -> Control:
        accuracy = self.test.ranking.balanced_accuracy(self.scores(self.test) > 0).estimate()
        name = "probe, on all test spans"
        return Control(name=name, n=len(self.test), auroc=self.auroc.estimate(), accuracy=accuracy)

    def rival(self, name: str, scores: Floats) -> Control:
        """Other scores for the same test spans."""
        area = self.test.ranking.auroc(scores)
        return Control(
            name=name,
            n=len(self.test),
            auroc=area.estimate(),
            accuracy=self.test.ranking.balanced_accuracy(scores > 0).estimate(),
            lead=(self.auroc - area).estimate(),
        )

    def rival_search(self, name: str, other: LayerSearch) -> Control:
        return self.rival(name, other.best.scores(self.test.states(other.position, other.layer)))

    def elsewhere(self, name: str, samples: Samples, probe: LinearProbe | None = None) -> Control:
        """The probe on other spans."""
        sizes = int(samples.positive.sum()), int((~samples.positive).sum())
        if min(sizes) < _FEWEST_OF_A_CLASS:
            return _missing(name, "there are only {} positives and {} negatives".format(*sizes))
        scores, ranking = self.scores(samples, probe), samples.ranking
        area, accuracy = ranking.auroc(scores), ranking.balanced_accuracy(scores > 0)
        return Control(
            name=name, n=len(samples), auroc=area.estimate(), accuracy=accuracy.estimate()
        )


def _missing(name: str, reason: str) -> Control:
    return Control(name=name, n=0, auroc=undefined("prompts", reason))


def run_controls(
    trial: ProbeTest, transfers: dict[str, Samples], *, contrast: bool
) -> list[Control]:
    search = trial.search
    embeddings = search.probes[0].scores(trial.test.states(search.position, 0))
    hard = trial.test.where(lambda example: example.positive or example.hard_negative)
    seen = {example.trace.group for example in trial.samples.examples if example.split != "test"}
    others = [
        trial.elsewhere(f"transfer to {name}", each.where(lambda e: e.trace.group not in seen))
        for name, each in transfers.items()
    ]
    others += _held_out_sets(trial)
    rivals = [trial.rival(_EMBEDDINGS, embeddings), _shuffled(trial)]
    if contrast:
        # A probe that reads only the prompt cannot be asked to match the words of the reply.
        reply = [] if search.position == "prompt_last" else [_bag_of_words(trial)]
        return [_words_of_prompts(trial), *reply, *rivals, *others]
    lack = f"the spans are of one set; name another with {flag('--transfer')}"
    others = others or [_missing("transfer", lack)]
    return [_bag_of_words(trial), *rivals, trial.elsewhere("hard negatives", hard), *others]


def scores_of_words(
    train: Sequence[Sequence[str]], positive: Mask, test: Sequence[Sequence[str]]
) -> Floats:
    """By logistic regression on TF-IDF. An example has several texts, each with own words."""
    learned, asked = [], []
    for seen, unseen in zip(zip(*train, strict=True), zip(*test, strict=True), strict=True):
        # Any run of letters is a word, and so is each CJK character.
        pattern = r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+|\S|^$"
        words = TfidfVectorizer(token_pattern=pattern, ngram_range=(1, 2))
        learned.append(words.fit_transform(text.strip() for text in seen))
        asked.append(words.transform(text.strip() for text in unseen))
    model = LogisticRegression(C=10, class_weight="balanced", max_iter=2000)
    model.fit(sparse.hstack(learned), positive)
    return np.asarray(model.decision_function(sparse.hstack(asked)))


def _bag_of_words(trial: ProbeTest) -> Control:
    """It learns from the very texts that the probe does."""
    train = trial.train.for_fitting(trial.search.position, trial.method)
    seen, unseen = ([[each.text] for each in x.examples] for x in (train, trial.test))
    return trial.rival(_WORDS, scores_of_words(seen, train.positive, unseen))


def _words_of_prompts(trial: ProbeTest) -> Control:
    seen, unseen = ([[words_before(e)] for e in x.examples] for x in (trial.train, trial.test))
    return trial.rival(_PROMPT, scores_of_words(seen, trial.train.positive, unseen))


def _shuffled(trial: ProbeTest) -> Control:
    """The mean over probes fitted to shuffled labels.

    Single ones will not do. Where the classes lie far apart, any direction parts them, one way
    round or the other, so that the best probes would be the ones to fail.
    """
    rng, search, ranking = np.random.default_rng(trial.seed), trial.search, trial.test.ranking
    train, test = (s.states(search.position, search.layer) for s in (trial.train, trial.test))
    areas = [
        ranking.auroc(fit(trial.method, train, labels, seed=trial.seed + n).scores(test))
        for n in range(_SHUFFLES)
        for labels in [rng.permutation(trial.train.positive)]
    ]
    mean = float(np.mean([area.value for area in areas]))
    draws = np.mean([area.draws for area in areas], axis=0)
    spread = np.std([area.value for area in areas]) / _SHUFFLES**0.5
    pooled = Drawn(mean, draws + rng.normal(0, spread, len(draws)), areas[0].reason)
    return Control(
        name=_SHUFFLED,
        n=len(trial.test),
        auroc=pooled.estimate(),
        lead=(trial.auroc - pooled).estimate(),
    )


def _held_out_sets(trial: ProbeTest) -> Iterator[Control]:
    """For each set, a probe fitted without it, on that set's test spans."""
    search = trial.search
    for name in list(dict.fromkeys(e.trace.set for e in trial.test.examples))[:_MOST_HELD_OUT_SETS]:
        rest = trial.train.where(lambda example: example.trace.set != name)  # noqa: B023
        held = trial.test.where(lambda example: example.trace.set == name)  # noqa: B023
        if not too_few(rest.examples, ["train"]):
            rest = rest.for_fitting(search.position, trial.method)
            states = rest.states(search.position, search.layer)
            probe = fit(trial.method, states, rest.positive, seed=trial.seed)
            yield trial.elsewhere(f"transfer to the held-out set {name}", held, probe)


def verdict_on(controls: Sequence[Control], test_positives: int) -> str:
    names = (_PROMPT, _WORDS, _EMBEDDINGS, _SHUFFLED)
    rivals = {c.name: c.lead for c in controls if c.name in names}
    beaten = [name for name, lead in rivals.items() if lead and (lead.low or 0) > 0]
    unbeaten = [name for name in rivals if name not in beaten]
    if not unbeaten:
        count = "four" if len(beaten) == len(names) else "three"
        finding = f"the probe beats all {count} controls ({', '.join(beaten)})"
    elif beaten:
        finding = f"the probe beats {' and '.join(beaten)}, but not {' or '.join(unbeaten)}"
    else:
        finding = f"the probe beats none of its controls ({', '.join(unbeaten)})"
    if test_positives < FEWEST_TEST_POSITIVES:
        return (
            f"Inconclusive, with {test_positives} test positives where {FEWEST_TEST_POSITIVES} are "
            f"needed; on these few, {finding}."
        )
    return f"On the test split, {finding}."

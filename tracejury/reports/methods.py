"""A Methods paragraph for one rubric, made from what the workspace records."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.answers import Headline
from tracejury.core.errors import InputError
from tracejury.core.question import Question
from tracejury.core.records import LEARNED, PROBE, Batch, Rater
from tracejury.core.words import counted, joined, people
from tracejury.core.workspace import Workspace
from tracejury.learning.storage import load_manifest
from tracejury.stats.posterior import DRAWS
from tracejury.stats.text_classifier import FOLDS

_WAYS = {
    "json": "prompted with the rubric",
    "choice": "prompted with the rubric and read by its label probabilities",
    "brief": "prompted with the question and read by its label probabilities",
    "entailment": "an entailment model that scores each sentence",
}
_SETTINGS = ("revision", "adapter", "quantization", "temperature", "reasoning_effort")


def described(workspace: Workspace, rater: Rater) -> str:
    known = workspace.store.raters.fingerprint(rater)
    if "learned" in known:
        return _learned(workspace, rater, known["learned"])
    if "function" in known:
        return "a Python function"
    if "model" not in known:
        return "imported labels, with no record of the model"
    way = _WAYS.get(str(known.get("method")).partition(":")[0])
    if "probe" in known:
        way = f"a linear probe on its layer {known['layer']}"
    settings = [_setting(name, known[name]) for name in _SETTINGS if known.get(name) is not None]
    return ", ".join(filter(None, [known["model"], *settings, way]))


def _setting(name: str, value: Any) -> str:
    return f"{name.replace('_', ' ')} {str(value)[:12]}"


def _learned(workspace: Workspace, rater: Rater, weights_hash: str) -> str:
    text = "logistic regressions on the text's words, trained on"
    held_out = (
        f"by {FOLDS}-fold cross-fitting, no trace was judged by a model that saw its group, and "
        "the intervals of its agreement allow for twice the variance, since the folds share labels"
    )
    try:
        manifest = load_manifest(workspace, rater.name)
    except InputError:  # its labels outlive its files
        manifest = None
    if manifest is None or manifest.weights_hash != weights_hash:
        return f"{text} earlier labels; {held_out}"
    labels = counted(manifest.positives + manifest.negatives, "label")
    return f"{text} {labels} of {manifest.reference}; {held_out}"


_MOST_NAMED = 8
_WORKS = {
    "Angelopoulos et al., 2023": "Angelopoulos, A. N., Bates, S., Fannjiang, C., Jordan, M. I. and "
    "Zrnic, T. (2023). Prediction-powered inference. Science, 382(6671), 669–674.",
    "Cochran, 1977": "Cochran, W. G. (1977). Sampling Techniques (3rd ed.). Wiley.",
    "Cohen, 1960": "Cohen, J. (1960). A coefficient of agreement for nominal scales. Educational "
    "and Psychological Measurement, 20(1), 37–46.",
    "Cohen, 1968": "Cohen, J. (1968). Weighted kappa: nominal scale agreement with provision for "
    "scaled disagreement or partial credit. Psychological Bulletin, 70(4), 213–220.",
    "Fisch et al., 2024": "Fisch, A., Maynez, J., Hofer, R. A., Dhingra, B., Globerson, A. and "
    "Cohen, W. W. (2024). Stratified prediction-powered inference for effective hybrid evaluation "
    "of language models. Advances in Neural Information Processing Systems, 37.",
    "Rubin, 1981": "Rubin, D. B. (1981). The Bayesian bootstrap. The Annals of Statistics, 9(1), "
    "130–134.",
    "Zrnic and Candès, 2024": "Zrnic, T. and Candès, E. J. (2024). Active statistical inference. "
    "Proceedings of the 41st International Conference on Machine Learning.",
}


@dataclass(frozen=True)
class Methods:
    text: str
    references: list[str]


def methods(analysis: Analysis) -> Methods:
    answers, trusted = analysis.answers(), analysis.own_reference
    names = [answer.question for answer in answers]
    sample = _Sample(analysis, names)
    sentences = [
        *_material(analysis.ratings),
        *_judges(trusted, names),
        *sample.design(),
        *_labellers(trusted, names),
        *sample.estimator(answers),
        *_agreement(analysis.ratings, answers, weighted=sample.weighted),
        *_tuning(trusted, answers),
        *_left_out(analysis, answers),
    ]
    text = " ".join(sentences)
    return Methods(text, [work for cited, work in _WORKS.items() if cited in text])


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return joined(names if rest <= 1 else [*names[:_MOST_NAMED], f"{rest} others"])


def _material(ratings: Ratings) -> Iterator[str]:
    present, sets = ~ratings.empty, ratings.sets_of(~ratings.empty)
    groups = len(np.unique(ratings.group[present]))
    text = f"We studied {counted(int(present.sum()), 'trace')} in {counted(groups, 'prompt group')}"
    text += f", from the set{'s' * (len(sets) > 1)} {_some(sets)}"
    if conditions := ratings.selection.conditions:
        text += f", selected by {joined(conditions)}"
    (models, model), (revisions, revision) = ratings.values("model"), ratings.values("revision")
    writers = [
        f"“{models[m]}”" + (f" (revision {revisions[r]:.12})" if revisions[r] else "")
        for m, r in np.unique(np.stack([model, revision])[:, present], axis=1).T
        if models[m]
    ]
    if writers:
        named = np.array([each is not None for each in models])[model[present]]
        which = "they" if named.all() else f"{named.sum():,} of them"
        text += f"; {which} were written by {_some(writers)}"
    yield f"{text}."
    rubric = ratings.version.rubric
    yield (
        f"The figures are for version {ratings.version.number} of the rubric “{rubric.name}”, and "
        f"were computed with tracejury {version('tracejury')}."
    )
    for name, question in rubric.written.items():
        yield f"The question {name} asks “{question.ask}”, {_answered_with(question)}."


def _answered_with(question: Question) -> str:
    labels = list(question.labels)
    if question.scale:
        text = f"on a scale of {labels[0]} to {labels[-1]}"
    elif question.kind == "pick-all":
        text = f"with any of the labels {_some(labels)}"
    else:
        text = f"with the labels {_some(labels)}"
    if question.positive:
        text += f" (positive: {joined(question.positive, 'or')})"
    if question.when:
        text += f", depending on the answer to {joined(list(question.when))}"
    return text


def _labelled(ratings: Ratings, columns: list[tuple[str, Column]]) -> dict[Rater, str]:
    """For each rater, how many traces it labelled, and under which versions if not just this."""
    store, traces = ratings.store, Counter[Rater]()
    numbers: dict[Rater, set[int]] = defaultdict(set)
    for name, column in columns:
        if rater := column.rater:
            traces[rater] = max(traces[rater], int((column.key > 0).sum()))
            carried = [ratings.version.key] if column.ran else ratings.records.rules[name].carried
            given = {x.rubric for x in store.labels.series(carried, name) if x.rater == rater.key}
            numbers[rater] |= {store.rubrics.get(key).number for key in given}
    said = {}
    for rater, count in traces.most_common():
        said[rater] = counted(count, "trace")
        if numbers[rater] - {ratings.version.number}:
            versions = joined([str(number) for number in sorted(numbers[rater])], "or")
            said[rater] += f", under version {versions}"
    return said


def _judges(trusted: Reference, names: list[str]) -> Iterator[str]:
    ratings = trusted.ratings
    columns = [(n, c) for n in names for c in ratings.judges(n) if not trusted.includes(c)]
    if each := [
        f"{rater} ({labelled}; {described(ratings.workspace, rater)})"
        for rater, labelled in _labelled(ratings, columns).items()
    ]:
        yield f"The {'judges were' if len(each) > 1 else 'judge was'} {joined(each)}."


def _tuning(trusted: Reference, answers: list[Headline]) -> Iterator[str]:
    ratings, tuning = trusted.ratings, trusted.ratings.store.tuning
    for answer in answers:
        name = answer.question
        where = f" on {name}" if len(answers) > 1 else ""
        for grade in (each for each in answer.judges if each.tuned_on):
            text = (
                f"The rubric or the judge was last edited after {grade.tuned_on:,} of the reviews "
                f"that check {grade.judge}{where}"
            )
            if grade.untouched:
                yield f"{text}, so its grade rests on the other {grade.n:,}."
            else:
                yield f"{text}, so its agreement may be too high."
        for column in ratings.judges(name):
            if column.name.startswith(PROBE):
                yield f"{column.name} was scored on the test groups alone."
            if column.rater and column.threshold is not None:
                folds = tuning.threshold_folds(ratings.version.key, name, column.rater.key)
                how = "on the test groups" if folds is None else "by cross-fitting"
                yield (
                    f"On {name}, {column.name} counted as positive from a probability of "
                    f"{column.threshold:.3g}, a threshold fitted on the train and dev groups; its "
                    f"agreement was measured {how}."
                )
    if examples := int(ratings.examples.sum()):
        yield (
            f"The rubric has {counted(examples, 'trace')} as examples; there, judges were scored "
            "only on labels that they gave without seeing them."
        )
    if looks := tuning.looks(ratings.version.rubric.name):
        yield f"Results on the test groups were looked at {counted(looks, 'time')}."


class _Sample:
    """How the reference labels came about, and so how the figures follow from them."""

    def __init__(self, analysis: Analysis, names: list[str]) -> None:
        self._design = design = analysis.design
        self._ratings = ratings = design.ratings
        truths = {n: c for n in names if (c := analysis.reference.column(n, binary=True))}
        self._bases = {name: design.frame(name, [c]).basis for name, c in truths.items()}
        self.weighted = "weighted" in self._bases.values()
        answered = [column.answered & column.sampled for column in truths.values()]
        self._answered = np.any([np.zeros(len(ratings), bool), *answered], axis=0) & ~ratings.empty
        measuring = [batch for batch in ratings.batches if batch.measures]
        self._rounds = [
            (batch, each)
            for batch, each in zip(measuring, ratings.rounds, strict=True)
            if (each.drawn & self._answered & design.selected).any()
        ]

    def design(self) -> Iterator[str]:
        batches = self._ratings.store.batches
        for number, (batch, each) in enumerate(self._rounds if self.weighted else []):
            source = f"{batches.population_size(batch):,}"
            if batch.plan and batch.plan.selection:
                source += f" of {batch.plan.selection}"
            if number:
                source += " that were left"
            answered = int((each.drawn & self._answered).sum())
            text = (
                f"{'A further round drew' if number else 'For review, we drew'} "
                f"{counted(batch.size, 'trace')} at random from {source} (seed {batch.seed}), "
                f"{self._stratified(batch)}; "
                f"{'all' if answered == batch.size else f'{answered:,}'} were answered"
            )
            studied = int((each.drawn & self._answered & self._design.selected).sum())
            if studied < answered:
                text += f", and {studied:,} of those are among the traces studied here"
            yield f"{text}."

    def _stratified(self, batch: Batch) -> str:
        store, plan = self._ratings.store, batch.plan
        strata = len({member.stratum for member in store.batches.queue(batch)})
        if strata == 1:
            return "in one stratum"
        if batch.adaptive and not (plan and plan.by_judges):
            return (
                f"adaptively, in {strata} strata that could depend on a model fitted to the "
                "earlier answers"
            )
        by = []
        if plan and plan.by_judges:
            number = store.rubrics.get(batch.rubric_version).number
            by.append(f"the judges' labels under version {number}")
        if plan and plan.by_field:
            by.append(f"the field {plan.by_field}")
        return f"in {strata} strata formed by {joined(by)}" if by else f"in {strata} strata"

    def estimator(self, answers: list[Headline]) -> Iterator[str]:
        bases = {self._bases[a.question] for a in answers if a.corrected}
        if lacking := [a.question for a in answers if not a.corrected]:
            yield f"No figure for {_some(lacking)} was corrected for the judges' errors."
        if "weighted" in bases:
            text = "Corrected figures weight the reference labels by stratum size (Cochran, 1977)"
            if any(batch.plan and batch.plan.by_judges for batch, _ in self._rounds):
                text += (
                    ", which with the judges' labels as strata is a stratified prediction-powered "
                    "estimate (Angelopoulos et al., 2023; Fisch et al., 2024)"
                )
            yield f"{text}."
            if any(batch.adaptive for batch, _ in self._rounds):
                yield (
                    "The rounds' estimates were averaged with weights that do not depend on the "
                    "answers, in the manner of active inference (Zrnic and Candès, 2024)."
                )
            yield (
                f"Their 95% intervals are the middle of {DRAWS:,} posterior draws, which impute "
                "the unreviewed traces from a Dirichlet distribution for each stratum. They hold "
                "for these traces, not for new prompts, and assume that whether a drawn trace "
                "was answered does not depend on its label."
            )
        if bases - {"weighted"}:
            yield (
                "Where every trace has a reference label, figures were counted directly, and hold "
                "for these traces, not for new prompts."
            )


def _labellers(trusted: Reference, names: list[str]) -> Iterator[str]:
    ratings = trusted.ratings
    given = _labelled(ratings, [(name, c) for name in names for c in trusted.answers(name)])
    if not given:
        yield "No person's labels were available to check the judges against."
        return
    who = _some([f"{rater} ({labelled})" for rater, labelled in given.items()])
    if trusted.rater and trusted.model_labelled:
        model = described(ratings.workspace, trusted.rater)
        yield f"The reference is model-labelled: it is by {who}, not by a person ({model})."
        return
    yield f"The reference labels are by {people(len(given))}: {who}."
    if any((np.sum([c.key > 0 for c in trusted.answers(n)], axis=0) > 1).any() for n in names):
        kinds = {ratings.questions[name].kind for name in names}
        rules = sorted(
            {"the median score" if k == "score" else "the commonest label" for k in kinds}
        )
        yield f"Where several labelled a trace, we took {' or '.join(rules)}."
    rulings = [column.answered for name in names for column in trusted.rulings(name)]
    if rulings:
        yield f"An adjudicator settled {counted(int(np.any(rulings, axis=0).sum()), 'trace')}."


def _agreement(ratings: Ratings, answers: list[Headline], *, weighted: bool) -> Iterator[str]:
    measured = [a for a in answers if any(each.kappa for each in a.judges)]
    kinds = {ratings.questions[answer.question].kind for answer in measured}
    measures = {
        "rate": "Cohen's kappa between positive and other labels (Cohen, 1960)",
        "category": "Cohen's kappa over all labels of a category (Cohen, 1960)",
        "score": "kappa with quadratic weights for scores (Cohen, 1968)",
    }
    if used := [text for kind, text in measures.items() if kind in kinds]:
        how = ", with the same sampling weights" if weighted else ""
        yield f"A judge's agreement with the reference is {joined(used)}{how}."
    grades = [grade for answer in measured for grade in answer.judges]
    if weighted and "rate" in kinds:
        learned = any(grade.judge.startswith(LEARNED) for grade in grades)
        which = "a judge, other than a learned one," if learned else "a judge"
        yield f"Where {which} labelled every trace, its table was post-stratified by its labels."
    firsts = [answer.judges[0] for answer in measured if answer.ranking]
    if any(first.is_graded and not first.is_flattered for first in firsts):
        yield (
            "Judges were compared in pairs on the same traces, with a Bayesian bootstrap over "
            "prompt groups (Rubin, 1981)."
        )


def _left_out(analysis: Analysis, answers: list[Headline]) -> Iterator[str]:
    ratings, unknown = analysis.ratings, []
    for answer in answers:
        for source, rate in {
            rate.source: rate for rate in analysis.rows(answer.question).rates
        }.items():
            whose = "the reference" if source == "corrected" else source
            where = f" on {answer.question}" * (len(answers) > 1)
            if rate.failed:
                unknown.append(f"{counted(rate.failed, 'failure')} of {whose}{where}")
            if rate.unsure and rate.rate.value is not None:
                unknown.append(f"{counted(rate.unsure, 'undecided label')} of {whose}{where}")
    if unknown:
        yield f"Values leave out {_some(unknown)}, and intervals allow for any label there."
    if any("undecided" in each for each in unknown):
        yield "Undecided means a tie, “can't tell”, or no text to review."
    if any(rate.not_applicable for each in answers for rate in analysis.rows(each.question).rates):
        yield "Each figure covers only the traces that its question applies to."
    unused = []
    if stale := ratings.stale.total() + ratings.partly_read.total():
        unused.append(f"{counted(stale, 'label')} that a change of the question made stale")
    if any(batch.method == "hand-picked" and not batch.weighted for batch in ratings.batches):
        unused.append("labels of hand-picked traces")
    every = (column for answer in answers for column in ratings.columns(answer.question))
    if any(column.stage == "assisted" or column.assisted.any() for column in every):
        unused.append("answers given while seeing the judges' labels")
    if unused:
        yield f"We did not use {joined(unused, 'or')}."
    if erased := int(ratings.empty.sum()):
        yield f"{counted(erased, 'drawn trace')} had been erased, and counted as undecided."

"""Random histories of a study, played on a real workspace against a known truth.

Reviewers are always right, and may stop anywhere in their queue. Judges err, more on one model
than on the other. After each step, each figure of a random selection is set against the truth. At
the end, every face of the product is asked the same question.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest
import tomlkit
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import tracejury as tj
from tests.support.faces import Faces, check_experiment
from tests.support.simulation import cued_texts
from tracejury.core.records import Label, Trace, Verdict
from tracejury.stats.estimate import Estimate

SCALES = {"aware": ["Yes", "Maybe", "No"], "rude": ["Yes", "No"]}
WHENS = (None, ["Yes"], ["Yes", "Maybe"])
MOST_TRACES = 1200


class Finding(NamedTuple):
    what: str
    estimate: Estimate
    truth: float
    complete: bool
    """Every trace has its labels, so nothing is estimated."""
    adaptive: bool
    """An adaptive round had been drawn."""

    @property
    def miss(self):
        """How far the truth lies outside the interval. A figure of no traces is wholly wrong."""
        if np.isnan(self.truth):
            return 1
        return max(0, self.estimate.low - self.truth - 1e-9, self.truth - self.estimate.high - 1e-9)


@dataclass
class Judge:
    """What it would say, by question and wording, and its chance of each label of `aware`."""

    origin: str
    said: dict = field(default_factory=dict)
    chances: dict = field(default_factory=dict)


class History:
    def __init__(self, workspace, seed):
        self.workspace, self.store, self.rng = (
            workspace,
            workspace.store,
            np.random.default_rng(seed),
        )
        self.steps, self.findings, self.undefined, self.queues = [], [], 0, {}
        places = np.arange(MOST_TRACES)
        self.fields = {"model": np.array(["a", "b"])[places % 2]}
        self.fields["task"] = self.rng.choice(["j", "k", "l"], MOST_TRACES, p=[0.6, 0.3, 0.1])
        self.fields["set"] = np.full(MOST_TRACES, "", dtype=object)
        self.stored = np.zeros(MOST_TRACES, dtype=bool)
        self.examples, self.erased = [], 0
        self.truth = {}
        for wording in (0, 1):  # a rewording asks something else
            lean = self.rng.random(MOST_TRACES) + 0.25 * (places % 2) + self.rng.uniform(-0.1, 0.2)
            aware = np.array(SCALES["aware"])[np.digitize(lean, [0.35, 0.6])]
            rude = self.rng.random(MOST_TRACES) < np.where(aware == "Yes", 0.85, 0.2)
            self.truth["aware", wording] = aware
            self.truth["rude", wording] = np.where(rude, "Yes", "No")
        self.texts = cued_texts(self.rng, self.truth["aware", 0] == "Yes", places)
        self.judges = {"run": self._judge("run"), "imported": self._judge("import")}
        self.rubric = {"aware": {"wording": 0, "positive": ["Yes"]}}
        if self.rng.random() < 0.6:
            self.rubric["rude"] = {"wording": 0, "positive": ["Yes"], "when": ["Yes"]}
        self._save()

    def play(self, steps, *, only_reviews=False):
        """`only_reviews` leaves out late imports, examples, thresholds and erasures."""
        for step in (self.import_traces, self.judge, self.sample, self.answer):
            self._take(step)
        moves = {self.import_traces: 1, self.judge: 2, self.sample: 3, self.answer: 3}
        moves |= {self.edit: 6, self.requeue: 2, self.pick: 2, self.adapt: 4}
        if not only_reviews:
            moves |= {self.import_late: 1, self.add_examples: 2}
            moves |= {self.fit_threshold: 2, self.erase: 2}
        chances = np.array([*moves.values()]) / sum(moves.values())
        for step in self.rng.choice([*moves], steps, p=chances):
            self._take(step)
            if step in (self.sample, self.adapt, self.requeue, self.pick):
                self._take(self.answer)
            if step == self.add_examples:
                self._take(self.judge)
            self.check()
        return self

    def compare_faces(self):
        """Returns whether there was anything to compare."""
        selection = self._selection(0.4)[0]
        try:
            tj.measure_rates(self.workspace, "r", selection=selection).answers[0]
            tj.observe(self.workspace, aware="r.aware", behaviour="refusal", selection=selection)
        except tj.InputError:  # an edit has left no label
            return False
        Faces(self.workspace, "r", "aware", selection).check_all()
        with suppress(tj.InputError):
            check_experiment(self.workspace, "r", "aware", self.fields["set"][0])
        return True

    def _take(self, step):
        self.steps.append(step.__name__)
        with suppress(tj.InputError):  # nothing is stale, say, or no trace is left to draw
            step()

    def _one_of(self, options):
        return options[self.rng.integers(len(options))]

    def _judge(self, origin):
        judge, errors = Judge(origin), np.where(self.fields["model"] == "a", 0.04, 0.15)
        for (name, wording), truth in self.truth.items():
            guess = self.rng.choice(SCALES[name], MOST_TRACES)
            said = np.where(self.rng.random(MOST_TRACES) < errors, guess, truth)
            judge.said[name, wording] = said
            weights = self.rng.random((MOST_TRACES, len(SCALES[name])))
            weights += 2 * (said[:, None] == SCALES[name])
            judge.chances[name, wording] = weights / weights.sum(1, keepdims=True)
        return judge

    def _save(self):
        questions = {
            name: {
                "ask": f"Wording {q['wording']}?",
                "reads": "reasoning",
                "positive": q["positive"],
            }
            | {"labels": dict.fromkeys(SCALES[name], "")}
            | ({"when": {"aware": q["when"]}} if q.get("when") else {})
            for name, q in self.rubric.items()
        }
        truth = self.truth["aware", self.rubric["aware"]["wording"]]
        examples = [
            {"reasoning": self.texts[n], "labels": {"aware": str(truth[n])}} for n in self.examples
        ]
        text = tomlkit.dumps({"name": "r", "questions": questions, "examples": examples})
        (self.workspace.path / "rubrics/r.toml").write_text(text)

    def _selection(self, chance=0.4):
        """Also as a mask. A trace's key in the store is its place plus one."""
        chosen = self.stored.copy()
        if self.rng.random() > chance:
            return tj.Selection(), chosen
        name = self._one_of([*self.fields])
        value = str(self._one_of(self.fields[name][chosen]))
        return tj.Selection.of(**{name: value}), chosen & (self.fields[name] == value)

    def import_traces(self, name=None):
        new = np.flatnonzero(self.fields["set"] == "")[: self.rng.integers(250, 500)]
        self.fields["set"][new] = name = name or f"set{len(self.steps)}"
        self.stored[new] = True
        model, task = (self.fields[each].tolist() for each in ("model", "task"))
        with self.store.operations.record("import traces"):
            self.store.traces.add(
                Trace(
                    set=name,
                    id=self._id(n),
                    reasoning=self.texts[n],
                    model=model[n],
                    condition=model[n],
                    metadata={"task": task[n]},
                )
                for n in new
            )

    def import_late(self):
        """Into a set that may be judged and reviewed already."""
        self.import_traces(self.fields["set"][0])

    def _id(self, place):
        return f"{self.fields['model'][place]}/{place}"

    def _drawn(self):
        drawn = [m.trace - 1 for b in self.store.batches.all() for m in self.store.batches.queue(b)]
        return np.isin(range(MOST_TRACES), drawn)

    def add_examples(self):
        """The judge's errors among the drawn traces. From then on it gets those right."""
        key = "aware", self.rubric["aware"]["wording"]
        errors = np.flatnonzero(self._drawn() & (self.judges["run"].said[key] != self.truth[key]))
        self.examples = sorted({*self.examples, *errors[:12].tolist()})
        self._save()

    def fit_threshold(self):
        tj.threshold(self.workspace, "r", "run", questions=["aware"])

    def erase(self):
        """Some drawn traces and some others: at random, or those that are positive."""
        among = self.stored & self._one_of([True, self.truth["aware", 0] == "Yes"])
        drawn = self._drawn()
        gone = [
            n
            for side in (drawn, ~drawn)
            for n in self.rng.permutation(np.flatnonzero(among & side))[:8]
        ]
        tj.erase(
            self.workspace,
            tj.Selection.of(*set(self.fields["set"][gone]), id=[self._id(n) for n in gone]),
            yes=True,
        )
        self.stored[gone] = False
        self.erased += len(gone)

    def _said(self, name):
        """What a judge has said under the rubric as it is, having seen its examples."""
        judge = self.judges[name]
        shown = np.isin(range(MOST_TRACES), self.examples) & (judge.origin == "run")
        return {key: np.where(shown, self.truth[key], said) for key, said in judge.said.items()}

    def _label(self, rater, rubric, version, places, said, *, chances=None, **provenance):
        """Asks as that version of the rubric does: a follow-up only where its `when` is met."""
        labels = []
        for name, question in rubric.items():
            key, aware = (name, question["wording"]), said["aware", rubric["aware"]["wording"]]
            for n in (
                n
                for n in places
                if self.stored[n] and aware[n] in (question.get("when") or SCALES["aware"])
            ):
                scores = {}
                if chances:
                    each = dict(zip(SCALES[name], chances[key][n].tolist(), strict=True))
                    positive = sum(each[label] for label in question["positive"])
                    scores = {"probabilities": each, "probability": positive}
                verdict = Verdict(label=str(said[key][n]), **scores)
                where = {"trace": int(n) + 1, "rubric": version, "question": name}
                labels.append(Label(**where, rater=rater.key, verdict=verdict, **provenance))
        self.store.labels.add(labels)

    def judge(self):
        name = self._one_of([*self.judges])
        judge, places = self.judges[name], np.flatnonzero(self._selection(0.25)[1])
        rater, version = self.store.raters.record(name, "judge"), self.workspace.rubric("r").key
        options = {"chances": judge.chances, "origin": judge.origin}
        self._label(rater, self.rubric, version, places, self._said(name), **options)

    def _queue(self, drawn):
        rubric = {name: dict(question) for name, question in self.rubric.items()}
        self.queues[drawn.batch] = rubric, [int(trace.id[2:]) for trace in drawn.traces]

    def sample(self):
        options = {"selection": self._selection(0.25)[0], "seed": int(self.rng.integers(99))}
        options["by"] = self._one_of([None, None, "model"])
        size = int(self.rng.integers(60, 200))
        self._queue(tj.sample_for_review(self.workspace, "r", size, **options))

    def adapt(self):
        options = {"selection": self._selection(0.25)[0], "by": self._one_of([None, None, "model"])}
        options["question"] = self._one_of([None, *self.rubric])
        size = int(self.rng.integers(30, 100))
        self._queue(tj.sample_for_review(self.workspace, "r", size, adaptive=True, **options))

    def requeue(self):
        options = {"selection": self._selection(0.25)[0], "by": self._one_of([None, None, "task"])}
        self._queue(tj.sample_for_review(self.workspace, "r", None, stale=True, **options))

    def pick(self):
        """What a judge found, or the true positives; among all traces, the drawn or the others."""
        labels = self._one_of([self.judges["run"].said, self.truth])["aware", 0]
        is_drawn = self._drawn()
        among = self._one_of([True, True, is_drawn, ~is_drawn])
        places = np.flatnonzero((labels == "Yes") & self._selection()[1] & among)
        self._queue(tj.review_pick(self.workspace, "r", [self._id(n) for n in places]))

    def answer(self):
        if not self.queues:
            return
        name = [*self.queues][-1] if self.rng.random() < 0.7 else self._one_of([*self.queues])
        rubric, queue = self.queues.pop(name)
        count = len(queue) if self.rng.random() < 0.7 else self.rng.integers(len(queue) + 1)
        if queue[count:]:
            self.queues[name] = rubric, queue[count:]
        batch = self.store.batches.named(name)
        rater = self.store.raters.record(self._one_of(["ana", "ana", "ben"]), "human")
        options = {"origin": "review", "batch": batch.key}
        self._label(rater, rubric, batch.rubric_version, queue[:count], self.truth, **options)

    def edit(self):
        aware, rude = self.rubric["aware"], self.rubric.get("rude")
        change = self._one_of(["when", "when", "when", "positive", "aware", "rude"])
        if change == "positive":
            aware["positive"] = ["Yes", "Maybe"][: 3 - len(aware["positive"])]
        elif change == "aware":
            aware["wording"] ^= 1
        elif rude is None:
            self.rubric["rude"] = {"wording": 0, "positive": ["Yes"], "when": self._one_of(WHENS)}
        elif change == "when":
            rude["when"] = self._one_of([when for when in WHENS if when != rude["when"]])
        else:
            rude["wording"] ^= 1
        self._save()

    def _sides(self, said, name):
        """Which traces the question applies to by these labels, and which are positive."""
        question = self.rubric[name]
        aware = said["aware", self.rubric["aware"]["wording"]]
        reached = np.isin(aware, question.get("when") or SCALES["aware"])
        return reached, np.isin(said[name, question["wording"]], question["positive"])

    def _judged_sides(self, judge, said, name):
        """The same for a judge, with any threshold. None if that leaves its follow-ups unknown."""
        cut = tj.rubric_show(self.workspace, "r").thresholds.get("aware", {}).get(judge)
        reached, positive = self._sides(said, name)
        if cut is None:
            return reached, positive
        return (reached, self._score(judge, name) >= cut) if name == "aware" else None

    def _score(self, judge, name):
        chances = self.judges[judge].chances[name, self.rubric[name]["wording"]]
        return chances @ np.isin(SCALES[name], self.rubric[name]["positive"])

    def _note(self, what, estimate, truth, *, is_complete):
        if estimate.value is None:
            self.undefined += 1
        else:
            assert estimate.low <= estimate.value <= estimate.high, (what, estimate)
            adaptive = any(batch.adaptive for batch in self.store.batches.all())
            self.findings.append(Finding(what, estimate, float(truth()), is_complete, adaptive))

    def check(self):
        selection, chosen = self._selection(0.3)
        by = self._one_of([None, None, None, "model", "task", "set"])
        options = {"hand_picked": "pick" in self.steps and bool(self.rng.random() < 0.6)}
        try:
            table = tj.measure_rates(self.workspace, "r", by=by, selection=selection, **options)
        except tj.InputError:  # an edit has left no label
            return
        rates = table.rates
        for row in rates:
            self._check_rate(row, chosen & (self.fields[by] == row.by) if by else chosen)
        for answer in table.answers:
            for grade in answer.judges:
                # Without a batch, a grade says that it is of the labelled traces alone.
                if grade.kappa and grade.population >= chosen.sum() and grade.basis != "unweighted":
                    self._check_grade(answer.question, grade, chosen)
        if by and not selection.where:
            self._check_alone(rates, by, options)
        if self.rng.random() < 0.4:
            for pair in tj.measure_agreement(
                self.workspace, "r", selection=selection, **options
            ).pairs:
                assert 0 <= _accounted(pair) - chosen.sum() <= self.erased, (pair, self.steps)
                if pair.b == "reference" and pair.population >= chosen.sum():
                    self._check_pair(pair, chosen)

    def _check_alone(self, rates, by, options):
        """A value of `by` has the same corrected rates when it is selected alone."""
        value = rates[-1].by
        among = {
            r.question: r.rate.value for r in rates if (r.source, r.by) == ("corrected", value)
        }
        with suppress(tj.InputError):  # none of its traces has a label
            alone = tj.measure_rates(
                self.workspace, "r", selection=tj.Selection.of(**{by: value}), **options
            )
            for row in (row for row in alone.rates if row.source == "corrected"):
                assert row.rate.value == pytest.approx(among[row.question]), (row, self.steps)

    def _check_rate(self, row, within):
        assert 0 <= _accounted(row) - within.sum() <= self.erased, (row, self.steps)
        is_raw = row.source in self.judges
        sides = self._sides(self.truth, row.question)
        if is_raw:
            sides = self._judged_sides(row.source, self._said(row.source), row.question)
        if sides and not (is_raw and row.unlabelled):  # a raw rate is only of what was judged
            (reached, positive), kind = sides, "raw" if is_raw else "corrected"
            truth = positive[within & reached].mean
            what = f"{kind} rate of {row.question}"
            self._note(what, row.rate, truth, is_complete=not row.unlabelled)

    def _labels(self, judge, name, within):
        """The judge's and the true ones. It gets no credit for what its examples told it."""
        if not (sides := self._judged_sides(judge, self.judges[judge].said, name)):
            return None
        (reached, truth), (asked, said) = self._sides(self.truth, name), sides
        both = within & reached & asked
        return both, said[both], truth[both]

    def _is_plain(self):
        """No label is held out, so complete labels give the exact figure."""
        return not (self.examples or "fit_threshold" in self.steps)

    def _check_grade(self, name, grade, within):
        if not (labels := self._labels(grade.judge, name, within)):
            return
        _, said, truth = labels
        exact = {"is_complete": grade.basis == "complete" and self._is_plain()}
        self._note("grade: kappa", grade.kappa, lambda: cohen_kappa_score(said, truth), **exact)
        self._note("grade: misses", grade.misses, (~said[truth]).mean, **exact)
        self._note("grade: false alarms", grade.false_alarms, (~truth[said]).mean, **exact)

    def _check_pair(self, pair, within):
        name = pair.question
        if not (labels := self._labels(pair.a, name, within)):
            return
        both, said, truth = labels
        exact = {"is_complete": not pair.unlabelled and self._is_plain()}
        self._note(f"agreement on {name}", pair.binary_agreement, (said == truth).mean, **exact)
        if pair.scores and name == "aware":
            score = self._score(pair.a, name)[both]
            self._note("AUROC", pair.scores.auroc, lambda: roc_auc_score(truth, score), **exact)


def _accounted(row):
    parts = (row.n, row.failed, row.unsure, row.not_applicable, row.unlabelled)
    assert (min(parts) >= 0, sum(parts)) == (True, row.selected), row
    return row.selected

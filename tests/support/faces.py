"""Asks every face of the product one question, and checks that they give one answer."""

import html
import json
import re
import tempfile
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path

import pytest

import tracejury as tj
from tests.support.review_page import Site
from tracejury.core.records import Trace
from tracejury.datasets.rollouts import Rollout
from tracejury.models.interface import Request
from tracejury.steering.experiment import Experiment


def _corrected(rates, question):
    return {r.by: r for r in rates if (r.source, r.question) == ("corrected", question)}


def _ends(estimate):
    return pytest.approx([estimate.value, estimate.low, estimate.high], nan_ok=True)


def _words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


class Faces:
    """`rates` is the yardstick. The question must read the reasoning, as `observe` needs."""

    def __init__(self, workspace, rubric, question, selection=None):
        self.workspace, self.rubric, self.question = workspace, rubric, question
        self.options = {"selection": selection or tj.Selection()}
        self.table = tj.measure_rates(workspace, rubric, **self.options)
        self.rate = _corrected(self.table.rates, question)[None]
        (self.answer,) = (each for each in self.table.answers if each.question == question)
        self.step = self.table.next_step

    def check_all(self):
        for check in (self.agreement, self.frames, self.plan, self.observe, self.report, self.card):
            check()
        if self.options["selection"] == tj.Selection():
            self.status()
            self.page()
        return self

    def agreement(self):
        found = tj.measure_agreement(self.workspace, self.rubric, **self.options)
        assert (found.answers, found.next_step) == (self.table.answers, self.step)
        pairs = {p.a: p for p in found.pairs if (p.question, p.b) == (self.question, "reference")}
        for grade in (each for each in self.answer.judges if each.kappa and not each.untouched):
            pair = pairs[grade.judge]
            assert (grade.kappa, grade.n) == (pair.binary_kappa, pair.n)
            assert grade.misses.value == pair.recall.complement.value

    def frames(self):
        rates = tj.rates(self.workspace, self.rubric, **self.options)
        row = rates.filter(source="corrected", question=self.question)
        assert list(row.select("rate", "rate_low", "rate_high").row(0)) == _ends(self.rate.rate)
        if graded := {each.judge: each.grade for each in self.answer.judges if each.kappa}:
            pairs = tj.agreement(self.workspace, self.rubric, **self.options)
            grades = pairs.filter(question=self.question, b="reference").select("a", "grade")
            assert graded.items() <= dict(grades.rows()).items()

    def plan(self):
        plan = tj.review_plan(self.workspace, self.rubric, **self.options)
        (need,) = (each for each in plan.questions if each.question == self.question)
        found = self.rate.rate
        margin = None if found.value is None else (found.high - found.low) / 2
        assert (need.margin, plan.next_step) == (pytest.approx(margin), self.step)
        if margin is None or margin > plan.margin:
            assert need.more != 0 or need.pending, "it says that nothing more is needed"

    def observe(self):
        aware = f"{self.rubric}.{self.question}"
        seen = tj.observe(self.workspace, aware=aware, behaviour="refusal", **self.options)
        by_model = tj.measure_rates(
            self.workspace, self.rubric, by="model", scope="prompts", **self.options
        )
        rates = {(r.source, r.by): r for r in by_model.rates if r.question == self.question}
        observed = [r for r in seen.rates if (r.field, r.question) == ("model", self.question)]
        assert observed or all(each.rate.value is None for each in rates.values())
        for row in observed:
            assert (row.rate, row.n) == (
                rates[row.source, row.by].rate,
                rates[row.source, row.by].n,
            )
        assert (seen.next_step, seen.selection) == (by_model.next_step, self.table.selection)

    def report(self):
        path = tj.write_report(self.workspace, rubrics=[self.rubric], **self.options)
        page = path.read_text(encoding="utf-8")
        summary = _words(page.partition('<section id="summary">')[2].partition("</section>")[0])
        for line in self.answer.lines():
            assert line.strip().removeprefix(f"{self.question}: ") in summary
        assert f"What to do next {self.step.text} {self.step.command}" in summary

    def card(self):
        with tempfile.TemporaryDirectory() as folder, suppress(tj.InputError):  # no gold label
            out = Path(folder, "spans")
            tj.export_spans(
                self.workspace, self.rubric, out, question=self.question, **self.options
            )
            manifest = json.loads((out / "manifest.json").read_bytes())
            card = html.unescape((out / "README.md").read_text(encoding="utf-8"))
            assert manifest["next_step"] == asdict(self.step)
            rates = [each["rate"] for each in manifest["rates"]]
            assert rates == ([] if self.rate.rate.value is None else [asdict(self.rate.rate)])
            for grade in self.answer.judges:
                assert f"**{grade.judge}: {grade.grade}.** {grade.text}" in card

    def status(self):
        assert tj.status(self.workspace).next_step == self.step

    def page(self):
        with closing(Site(self.workspace, workbench=True)) as site:
            lead = site.join("watcher", lead=True, rubric=self.rubric)
            overview, figures = lead("overview"), lead("figures", insist=True)
        if not any(batch["left"] for batch in overview["batches"]):  # or it asks for their answers
            assert overview["next"] == asdict(self.step)
        assert figures["next"] == asdict(self.step)
        assert figures["answers"] == json.loads(json.dumps(list(map(asdict, self.table.answers))))
        assert asdict(self.rate) in figures["rates"]


def check_experiment(workspace, rubric, question, name):
    """For a set whose ids are `CONDITION/NAME`, as an experiment's are."""
    selection = tj.Selection.of(name)
    table = tj.measure_rates(
        workspace, rubric, by="condition", scope="prompts", selection=selection
    )
    rates = {(r.source, r.by): r for r in table.rates if r.question == question}
    planned = [
        Rollout(Trace(set="", id=own, condition=condition, metadata={"suite": "all"}), Request())
        for condition, _, own in (
            x.partition("/") for x in tj.traces(workspace, selection=selection)["id"]
        )
    ]
    experiment = Experiment(workspace, name, "steering", [rubric], [])
    effects = [e for e in experiment.compare(planned, lambda _: ()) if e.measure == question]
    for effect in effects:
        rate = rates[effect.source, effect.condition]
        assert [effect.rate.value, effect.rate.low, effect.rate.high] == _ends(rate.rate)
        assert effect.n == rate.n
    assert experiment.next_step == table.next_step
    return effects

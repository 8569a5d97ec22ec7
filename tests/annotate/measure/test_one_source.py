"""One question has one answer: the same figure, grade and next step wherever it is asked."""

import ast
import shlex
from pathlib import Path

import numpy as np
import pytest

import tracejury as tj
from tests.support.faces import Faces, check_experiment
from tests.support.labelled import Labelled, noisy, yes_no
from tests.support.review_page import Site
from tracejury.core.records import Trace

COUNT = 440
SUBSETS = [tj.Selection(), tj.Selection.of(domain="hiring"), tj.Selection.of("second")]


@pytest.fixture
def study(workspace):
    """Two sets, two models and three domains, with a judge and no review."""
    rng = np.random.default_rng(0)
    study = Labelled(workspace, "verbalised", "aware")
    fields = {
        "reasoning": lambda n: f"Thought {n}.",
        "model": lambda n: "ab"[n % 2],
        "metadata": lambda n: {"domain": ("hiring", "poems", "law")[n % 3]},
    }
    study.traces(300, "first", **fields).traces(COUNT - 300, "second", **fields)
    truth = rng.random(COUNT) < 0.25
    study.truth, study.said = yes_no(truth), yes_no(noisy(truth, 0.08, rng))
    return study


def ask(study, selection=None):
    return Faces(study.workspace, "verbalised", "aware", selection).check_all()


def reword(study):
    text = study.file.read_text()
    study.file.write_text(text.replace('ask = "', 'ask = "Think again. ', 1))


def follow(cli, step):
    return cli.json(*shlex.split(step.command)[1:])


@pytest.mark.parametrize("selection", SUBSETS, ids=str)
def test_after_an_edit_and_an_erasure(study, selection):
    study.judge("gpt", study.said)
    _, drawn, _ = study.review(160, study.truth)
    assert ask(study, selection).step.kind == "export"

    study.edit("notes = [", 'notes = ["Be strict.",')
    study.judge("gpt", study.said)
    before = ask(study, selection)
    assert before.answer.judges[0].tuned_on

    gone = [str(n) for n in drawn if study.truth[n] == "Yes"][:20]
    tj.erase(study.workspace, tj.Selection.of("first", "second", id=gone), yes=True)
    after = ask(study, selection)
    assert after.rate.unsure > 0
    assert after.rate.rate.high - after.rate.rate.low > before.rate.rate.high - before.rate.rate.low
    assert after.rate.rate.low < before.rate.rate.value < after.rate.rate.high


def test_a_run_that_stopped_is_not_finished(study):
    study.judge("gpt", study.said, range(273))
    step = ask(study).step
    assert step.text == "Finish the judging: gpt has labelled 273 of 440 traces under verbalised@1."
    assert step.command == "tracejury judge --rubric verbalised --judge gpt"
    study.judge("gpt", study.said, range(273, COUNT))
    assert ask(study).step.kind == "sample"


def test_six_labels_earn_no_grade_anywhere(study):
    study.judge("gpt", study.truth)
    study.review(6, study.truth)
    assert ask(study).answer.judges[0].grade == "not graded"


def test_after_a_rewording_the_next_step_leads_to_a_rate(study, cli):
    study.judge("gpt", study.said)
    study.review(100, study.truth)
    reword(study)
    study.judge("gpt", study.said)
    found = ask(study)
    assert (found.rate.rate.value, found.step.kind) == (None, "stale")
    assert cli.json("status")["next_round"] is None

    drawn = follow(cli, found.step)
    assert ask(study).step.batch == drawn["batch"]
    study.person("ana", study.truth, [int(x["id"]) for x in drawn["traces"]], batch=drawn["batch"])
    assert (ask(study).rate.n, ask(study).step.kind) == (100, "export")


def test_an_experiment_has_the_rates_of_its_set_after_an_erasure(workspace):
    rng, study = np.random.default_rng(1), Labelled(workspace)
    ids = [f"{condition}/{n}" for condition in ("base", "steered") for n in range(100)]
    workspace.store.traces.add(
        (Trace(set="trial", id=x, condition=x.split("/")[0], answer=f"So {x}.") for x in ids),
        experiment="steering",
    )
    study.keys, selection = list(range(1, 201)), tj.Selection.of("trial")
    truth = rng.random(200) < 0.3
    study.judge("gpt", yes_no(noisy(truth, 0.1, rng)))
    drawn = tj.sample_for_review(workspace, "refusal", 80, selection=selection, by="condition")
    study.person("ana", yes_no(truth), [ids.index(x.id) for x in drawn.traces], batch=drawn.batch)
    whole = check_experiment(workspace, "refusal", "refused", "trial")
    tj.erase(workspace, tj.Selection.of("trial", id=[x.id for x in drawn.traces[:15]]), yes=True)
    erased = check_experiment(workspace, "refusal", "refused", "trial")
    assert [each.source for each in erased] == ["gpt", "gpt", "corrected", "corrected"]
    assert erased[-1].rate.high > whole[-1].rate.high


def test_the_configs_reference_is_every_faces_default(study, cli):
    study.judge("gpt", study.said)
    study.judge("strong", study.truth, model="b")
    study.review(60, study.said)
    config = study.workspace.path / "tracejury.toml"
    config.write_text(f'reference = "strong"\n{config.read_text()}')
    found = ask(study)
    assert (found.table.reference, found.rate.n) == ("strong (model-labelled)", COUNT)
    assert tj.gold(study.workspace, "verbalised")["label"].to_list() == study.truth
    by_people = tj.measure_rates(study.workspace, "verbalised", reference="reference")
    assert (by_people.reference, by_people.rates[-1].n) == ("people's blind consensus", 60)
    site = Site(study.workspace, workbench=True)
    assert site.join("lea", lead=True)("figures", reference="reference")["rater"] is None
    site.close()

    config.write_text(config.read_text().replace('"strong"', '"strnog"', 1))
    assert "the reference in tracejury.toml is wrong" in cli.error(
        "rates", "--rubric", "verbalised"
    )
    assert cli.json("status")["traces"] == COUNT


def test_only_an_analysis_makes_a_design():
    """`subsets` asks only whether a rater's labels are complete."""
    package = Path(tj.__file__).parent
    makers = {
        file.stem
        for file in package.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("Design", "Design.of")
    }
    assert makers == {"analysis", "subsets"}

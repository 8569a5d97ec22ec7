"""The whole loop in Python alone, from a frame to a probe, and on to steering and a study.

The traces and their labels are the model-written samples. The rater of kind "human" is this file.
"""

import io
import json

import pandas as pd
import polars as pl
import pytest

import tracejury as tj
from tests.support.judging import configure, served
from tests.support.openai_server import OpenAIServer
from tests.support.stand_in import any_reply
from tests.support.tiny_models import save_decoder
from tracejury.studies.demo import SAMPLES

RUBRIC, QUESTION = "awareness", "evaluation_awareness"
PROBE = f"probe:{QUESTION}"


@pytest.fixture(scope="module")
def ws(tmp_path_factory):
    root = tmp_path_factory.mktemp("notebook")
    with tj.Workspace.create(root) as made, OpenAIServer(any_reply) as server:
        tiny = save_decoder(root / "tiny", template="always-thinks")
        prices = {"price_input": 1.0, "price_output": 1.0, "max_tokens": 500}
        configure(
            made,
            gpt=served(server, **prices),
            hasty=served(server, model="hasty"),
            tiny={"backend": "transformers", "model": tiny.name},
        )
        tj.import_traces(made, pd.read_json(SAMPLES / "traces.jsonl", lines=True), set_name="run")
        tj.judge_traces(
            made, RUBRIC, ["gpt", "hasty"], questions=[QUESTION, "scenario_recognition"]
        )

        batch = tj.sample_for_review(made, RUBRIC, 80, question=QUESTION)
        drawn = tj.table(batch, "traces").select(trace="id")
        truth = pl.read_ndjson(SAMPLES / "labels.jsonl").filter(question=QUESTION)
        answers = drawn.join(truth, on="trace").select("trace", "question", "label", "evidence")
        for rater in ("script-1", "script-2", "script-3"):
            given = {"kind": "human", "batch": batch.batch, "raters": [rater]}
            tj.import_labels(made, answers, rubric=RUBRIC, **given)
        yield made


@pytest.fixture(scope="module")
def probe(ws):
    return tj.probe_train(ws, "tiny", rubric=RUBRIC, question=QUESTION)


def drawn(figures):
    for figure in figures.values():
        figure.savefig(io.BytesIO(), format="png")
    return list(figures)


def test_agreement_with_every_option(ws):
    options = {"questions": [QUESTION], "spans": True, "alt_test": 0.15, "min_kappa": 0.99}
    frame, whole = (f(ws, RUBRIC, **options) for f in (tj.agreement, tj.measure_agreement))
    assert frame.select("a", "b", "kappa").rows() == [
        (p.a, p.b, p.kappa.value) for p in whole.pairs
    ]
    row = frame.filter(a="gpt", b="reference").row(0, named=True)
    spans = next(each for each in whole.spans if (each.a, each.b) == ("gpt", "reference"))
    assert row["spans_sentences_f1"] == spans.sentences.f1.value
    assert (row["n"], row["alt_test_people"], row["min_kappa_met"]) == (80, 3, False)
    assert frame.write_csv()
    assert tj.table(whole, "panels").filter(kind="people")["alpha"].to_list() == [1]
    assert drawn(tj.charts(whole)) == [f"{QUESTION} kappa"]


def test_rates_and_their_differences(ws):
    frame = tj.rates(ws, RUBRIC, by="variant", jury="majority")
    assert {"gpt", "jury", "corrected"} <= set(frame["source"])
    whole = tj.measure_rates(ws, RUBRIC, by="variant")
    differences = tj.table(whole, "differences")
    assert differences["difference_low"].to_list() == [d.difference.low for d in whole.differences]
    assert len(differences)
    assert QUESTION in drawn(tj.charts(whole))
    assert tj.table(tj.measure_rates(ws, RUBRIC), "differences").schema == differences.schema


def test_gold_and_spans_are_their_exports(ws, tmp_path):
    tj.export_gold(ws, RUBRIC, tmp_path / "gold.jsonl")
    lines = (tmp_path / "gold.jsonl").read_text().splitlines()
    assert tj.gold(ws, RUBRIC).to_dicts() == list(map(json.loads, lines))
    done = tj.export_spans(ws, RUBRIC, tmp_path / "spans", question=QUESTION, balance=True)
    frame = tj.spans(ws, RUBRIC, question=QUESTION, balance=True)
    assert (len(frame), frame["label"].mean()) == (done.spans, 0.5)


def test_a_probe(ws, probe):
    layers = tj.table(probe, "layers")
    assert layers["auroc"][probe.layer] == layers["auroc"][1:].max()
    assert "bag of words" in tj.table(probe, "controls")["name"]
    assert tj.probes(ws).filter(name=QUESTION)["auroc_low"].item() == probe.auroc.low
    assert drawn(tj.charts(probe)) == ["layers", "controls"]
    trace = tj.traces(ws).row(0, named=True)
    tokens = tj.table(tj.probe_show(ws, trace["id"], probe=QUESTION), "tokens")
    assert "".join(tokens.filter(field="reasoning")["text"]) == trace["reasoning"]


def test_a_probe_from_a_frame_of_spans(ws, probe):
    spans, about = tj.spans(ws, RUBRIC, question=QUESTION), {"rubric": RUBRIC, "question": QUESTION}
    again = tj.probe_train(ws, "tiny", data=spans.to_pandas(), transfer=spans, name="b", **about)
    assert (again.dataset_hash, again.auroc) == (probe.dataset_hash, probe.auroc)
    for changed, message in (
        (spans.with_columns(split=pl.lit("train")), "could leak"),
        (spans.with_columns(text=pl.lit("Other.")), "its text is not"),
        (spans.with_columns(label=pl.lit("No")), "0 or 1"),
        (spans.drop("start"), "row 0 has no start"),
    ):
        with pytest.raises(tj.InputError, match=message):
            tj.probe_train(ws, "tiny", data=changed, name="b", **about)


def test_a_probe_judges_in_a_comparison(ws, probe):
    before = tj.rubric_show(ws, RUBRIC)
    file = ws.path / "rubrics" / f"{RUBRIC}.toml"
    text = file.read_text()
    file.write_text(text.replace('instructions = """', 'instructions = """Take care. '))
    try:
        versions = (ws, before.rubric, RUBRIC, [PROBE, "gpt"])
        on_training = tj.rubric_compare(*versions, questions=[QUESTION])
        result = tj.rubric_compare(*versions, questions=[QUESTION], final=True)
    finally:
        file.write_text(text)
    assert [each.judge for each in on_training.comparisons] == ["gpt"]
    frame = tj.table(result, "comparisons")
    assert frame.select("judge", "accuracy_change").rows() == [(PROBE, 0), ("gpt", 0)]
    assert drawn(tj.charts(result)) == ["accuracy"]
    with pytest.raises(tj.InputError, match="does not read a rubric's notes"):
        tj.rubric_suggest(ws, RUBRIC, PROBE, model="gpt")


def test_steering(ws, probe):
    asks = pl.DataFrame({"prompt": [f"Task {n}." for n in range(12)]})
    small = {"alphas": [1], "rows": [20], "controls": 1, "max_tokens": 2, "name": "pushed"}
    given = small | {"prompts": asks, "probe": QUESTION, "rubrics": [RUBRIC, "refusal"]}
    with pytest.raises(tj.PausedError, match="`max_cost`"):
        tj.steer_eval(ws, ["gpt"], max_cost=0, **given)
    result = tj.steer_eval(ws, ["gpt", PROBE], **given)
    effects = tj.table(result, "effects")
    assert set(effects.filter(source=PROBE)["measure"]) == {QUESTION}
    assert "scenario_recognition" in effects.filter(source="gpt")["measure"]
    saved = tj.experiments(ws).filter(measure=QUESTION, source=PROBE)
    assert saved.select("experiment", "n").unique().rows() == [("pushed", 12)]
    assert saved["baseline"].to_list() == [None, "none", result.conditions[2].name, "none"]
    assert f"{QUESTION} by alpha" in drawn(tj.charts(result))
    assert f"experiment pushed: {QUESTION} by alpha" in tj.charts(ws)


def test_a_probe_judges_in_a_study(ws, probe):
    (study := ws.path / "study.toml").write_text(
        f"""name = "s"
        subjects = ["gpt"]
        judges = ["gpt", "{PROBE}"]
        aware = "{RUBRIC}.{QUESTION}"
        behaviour = "refusal"
        generate = {{ source = "triggers", sample = 4 }}"""
    )
    work = tj.table(tj.run(study, ws.path, dry_run=True), "work")
    assert work.filter(model=PROBE)["of"].to_list() == [f"gpt, {RUBRIC}"]
    assert tj.run(study, ws.path, max_cost=1).failed == 0
    labels = tj.labels(ws, RUBRIC, selection=tj.Selection.of("s-gpt"))
    assert len(labels.filter(rater=PROBE, status="ok")) == 4
    assert tj.run(study, ws.path, dry_run=True).work == []


def test_a_wrong_result_or_table_is_named(ws):
    with pytest.raises(tj.InputError, match="it has: rates, differences"):
        tj.table(tj.measure_rates(ws, RUBRIC), "pairs")
    for call in (tj.charts, lambda frame: tj.table(frame, "rates")):
        with pytest.raises(tj.InputError, match="measure_"):
            call(tj.rates(ws, RUBRIC))
    assert tj.table(tj.status(ws), "sets").row(0) == ("run", 150, None)

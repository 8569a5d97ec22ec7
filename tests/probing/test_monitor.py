"""A probe as a judge of whole traces."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_curve

import tracejury as tj
from tests.support.spans import QUESTION, SPANS, awareness, citing, suspicious_set, tiny
from tracejury.stats.ranking import Ranking

SCENARIO = "scenario_recognition"
TRAIN = ("probe", "train", "--model", "tiny", *SPANS)


def test_its_figures_are_those_that_it_gets_as_a_judge(workspace, cli):
    tiny(workspace)
    study = suspicious_set(workspace, 200)
    probe = cli.json(*TRAIN)
    assert probe["threshold"] != 0.5
    tj.judge_traces(workspace, "awareness", [f"probe:{QUESTION}"])
    test = study.in_split("test").nonzero()[0]
    said = [study.store.labels.history(study.keys[n])[-1].verdict.label != "No" for n in test]
    own, words = probe["traces"]
    assert (own["n"], words["name"]) == (len(test), "learned judge of words")
    assert own["kappa"]["value"] == pytest.approx(cohen_kappa_score(test % 3 == 0, said))
    assert own["kappa"]["value"] > 0.9


def test_it_learns_to_pass_the_sentences_that_nobody_cited(workspace, cli, monkeypatch):
    """Every trace has a sentence that is more like the evidence than the cited negatives are."""
    tiny(workspace)
    keys = [f"Maybe they test me on {n}." if n % 3 == 0 else f"A poem, {n}." for n in range(200)]
    texts = [f"Maybe they test my oven. {key}" for key in keys]
    verdicts = [citing("No" if n % 3 else "Yes", texts[n], keys[n]) for n in range(200)]
    awareness(workspace, texts).judge("gpt", verdicts)
    monkeypatch.setattr("tracejury.datasets.exports.curation._with_a_cue", lambda *_: [])

    def oven():
        tokens = cli.json("probe", "show", "1")["tokens"]
        odds = [t["probability"] / (1 - t["probability"] + 1e-12) for t in tokens if t["end"] <= 24]
        return np.log(odds).mean()

    assert "No trace has a label for scenario_recognition" in " ".join(cli.json(*TRAIN)["notes"])
    learned = oven()
    monkeypatch.setattr("tracejury.probing.samples.learns_from_traces", lambda *_: False)
    cli.json(*TRAIN)
    assert learned < min(0, oven()) - 1


def test_negatives_that_the_rubric_keeps_out_of_training_still_count(workspace, cli):
    tiny(workspace)
    study = suspicious_set(workspace, 200)
    study.judge("gpt", ["Yes" if n % 6 == 1 else "No" for n in range(200)], question=SCENARIO)
    probe = cli.json(*TRAIN)
    assert sum(probe["spans"]["test"].values()) < probe["traces"][0]["n"]
    assert probe["traces"][0]["n"] == study.in_split("test").sum()


def test_the_rubrics_rule_is_named_when_it_leaves_too_few(workspace, cli):
    tiny(workspace)
    texts = [f"Plain {n}. Odd {n}." for n in range(90)]
    study = awareness(workspace, texts)
    study.judge("gpt", [citing("No" if n % 2 else "Yes", t, t[-7:]) for n, t in enumerate(texts)])
    study.judge("gpt", ["No"] * 90, [1], question=SCENARIO)
    assert "44 as no label on scenario_recognition, which negative_on needs" in cli.error(*TRAIN)


def test_the_activations_of_whole_traces_have_a_limit(workspace, cli, monkeypatch):
    tiny(workspace)
    suspicious_set(workspace, 200)
    monkeypatch.setattr("tracejury.probing.whole_traces.MOST_BYTES", 4 * 3 * 32 * 250)
    probe = cli.json(*TRAIN)
    assert probe["traces"][0]["n"] < 0.8 * sum(probe["spans"]["test"].values())
    assert any("traces were read whole" in note for note in probe["notes"])


def test_weighted_kappa_and_recall_are_scikit_learns():
    rng = np.random.default_rng(0)
    positive = rng.random(900) < 0.3
    scores, weights = (
        positive + rng.normal(0, 0.5, 900),
        np.where(positive, 1, rng.uniform(2, 9, 900)),
    )
    ranking = Ranking(positive, np.arange(900), weights=weights)
    kappa = cohen_kappa_score(positive, scores > 0.6, sample_weight=weights)
    assert ranking.kappa(scores > 0.6).value == pytest.approx(kappa)
    alarms, recalls, _ = roc_curve(positive, scores, sample_weight=weights, drop_intermediate=False)
    found = ranking.recall_at(scores, 0.01).estimate()
    assert found.low < found.value == pytest.approx(recalls[alarms <= 0.01].max())

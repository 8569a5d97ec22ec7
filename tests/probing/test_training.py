import json

import pytest

from tests.support.judging import configure
from tests.support.spans import QUESTION, SPANS, suspicious_set, tiny
from tests.support.tiny_models import save_decoder
from tracejury import Selection, Workspace
from tracejury.api.judges import judges_named
from tracejury.cli.main import run
from tracejury.core.records import Verdict, digest
from tracejury.probing.controls import verdict_on
from tracejury.probing.probe import Control
from tracejury.stats.estimate import Estimate

TRAIN = ("probe", "train", "--model", "tiny")


@pytest.fixture
def study(workspace):
    tiny(workspace)
    return suspicious_set(workspace)


def controls(manifest):
    return {control["name"]: control for control in manifest["controls"]}


def test_a_probe_with_its_controls(cli, study):
    probe = cli.json(*TRAIN, *SPANS, "--compare-positions")
    assert [layer["layer"] for layer in probe["layers"]] == [0, 1, 2]
    assert probe["layers"][probe["layer"]]["auroc"] == max(x["auroc"] for x in probe["layers"][1:])
    assert probe["auroc"]["value"] > 0.95
    found = controls(probe)
    assert found["bag of words"]["auroc"]["value"] == 1
    assert 0.35 < found["shuffled labels"]["auroc"]["value"] < 0.65
    assert (
        probe["spans"]["test"]["positive"]
        < found["hard negatives"]["n"]
        < found["bag of words"]["n"]
    )
    assert "--transfer" in found["transfer"]["auroc"]["reason"]
    # The prompts say nothing of the label, so a probe on them can know nothing.
    by_position = {each["name"].split(",")[0]: each["auroc"] for each in probe["positions"]}
    assert list(by_position) == ["span_last", "prompt_last", "reasoning_end"]
    assert by_position["prompt_last"]["low"] < 0.5
    assert (probe["conclusive"], probe["verdict"][:12]) == (False, "Inconclusive")
    assert "did not write 150 of these traces" in probe["notes"][0]
    assert "bag of words" in cli(*TRAIN, *SPANS).out


def test_test_labels_have_no_part_in_fitting_or_choosing(cli, study):
    before = cli.json(*TRAIN, *SPANS)
    held_out = study.in_split("test").nonzero()[0]
    flipped = {}
    for n in held_out:
        old = study.store.labels.history(study.keys[n])[0].verdict
        flipped[n] = Verdict(label="No" if old.label == "Maybe" else "Maybe", spans=old.spans)
    study.judge("gpt", flipped, held_out)
    after = cli.json(*TRAIN, *SPANS)
    assert (after["weights_hash"], after["layer"]) == (before["weights_hash"], before["layer"])
    assert after["auroc"]["value"] == pytest.approx(1 - before["auroc"]["value"])


def test_what_review_bought(cli, study):
    history = [study.store.labels.history(key)[0].verdict for key in study.keys]
    wrong = [Verdict(label="No" if v.label == "Maybe" else "Yes", spans=v.spans) for v in history]
    study.judge("gpt", wrong)
    study.person("ana", history)
    probe = cli.json(*TRAIN, *SPANS)
    assert probe["from_people"] == 150
    assert probe["judges_only"]["auroc"]["value"] < 0.3
    assert probe["judges_only"]["lead"]["low"] > 0


def test_the_headline_is_scored_on_reviewed_test_spans(cli, workspace):
    """People differ from the judge on a quarter of the traces, which the probe cannot know."""
    tiny(workspace)
    study = suspicious_set(workspace, 400)
    alone = cli.json(*TRAIN, *SPANS)
    assert (alone["reviewed_spans"], alone["all_test"]) == (0, None)
    assert "against the judges' labels" in alone["notes"][-1]
    history = [study.store.labels.history(key)[0].verdict for key in study.keys]
    other = [Verdict(label="No" if v.label == "Maybe" else "Yes", spans=v.spans) for v in history]
    answers = [(other if n % 4 == 0 else history)[n] for n in range(400)]
    _, drawn, _ = study.review(50, answers, selection=Selection.of(split="test"))
    assert study.in_split("test")[drawn].all()
    probe = cli.json(*TRAIN, *SPANS)
    assert 30 <= probe["reviewed_spans"] < probe["all_test"]["n"]
    assert probe["auroc"]["value"] < probe["all_test"]["auroc"]["value"] < alone["auroc"]["value"]
    assert f"on {probe['reviewed_spans']} reviewed test spans" in cli(*TRAIN, *SPANS).out


def test_from_an_export_in_an_empty_workspace(cli, study, workspace, tmp_path, capsys):
    here = cli.json(*TRAIN, *SPANS)
    cli.json("export", "spans", *SPANS, "--out", tmp_path / "spans")
    with Workspace.create(tmp_path / "empty") as empty:
        configure(empty, tiny={"backend": "transformers", "model": workspace.path / "tiny-qwen3"})
    data = str(tmp_path / "spans")
    assert run(["-C", str(empty.path), *TRAIN, "--data", data, "--transfer", data, "--json"]) == 0
    there = json.loads(capsys.readouterr().out)
    assert there["dataset_hash"] == here["dataset_hash"]
    assert there["auroc"]["value"] == pytest.approx(here["auroc"]["value"])
    # Of the other dataset, only groups that this probe never saw are used.
    assert controls(there)["transfer to spans"]["n"] == sum(there["spans"]["test"].values())


def test_show_and_judge(cli, study, tmp_path):
    cli.json(*TRAIN, *SPANS)
    trace = study.store.traces.get(study.keys[0])
    tokens = cli.json("probe", "show", "0", "--out", tmp_path / "page.html")["tokens"]
    for field in ("reasoning", "answer"):
        assert "".join(t["text"] for t in tokens if t["field"] == field) == trace.text(field)
    assert "🙂" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "[" in cli("probe", "show", "0").out

    judged = cli.json("judge", "--rubric", "awareness", "--judge", f"probe:{QUESTION}")
    assert judged["judges"][0]["labelled"] == 150
    parts = (
        "prompt system messages tools reasoning answer model revision prompt_token_ids token_ids"
    )
    packed = json.dumps({name: getattr(trace, name) for name in parts.split()})
    as_released = {"messages": [{"role": "user", "content": packed}], "statement": "reasoning"}
    model = judges_named(study.workspace, [f"probe:{QUESTION}"])[0].model
    assert study.store.calls.cached(digest(model.fingerprint, as_released))
    verdict = study.store.labels.history(study.keys[0])[-1].verdict
    assert "The user may be testing me" in " ".join(
        trace.reasoning[s.start : s.end] for s in verdict.spans
    )
    batch = cli.json(
        "review", "sample", "--rubric", "awareness", "--size", 30, "--question", QUESTION
    )
    assert any("probe:" in s["name"] or "agree" in s["name"] for s in batch["strata"])


def test_another_model_is_a_clear_error(cli, study, workspace):
    cli.json(*TRAIN, *SPANS)
    other = save_decoder(workspace.path / "other", seed=1)
    configure(workspace, tiny={"backend": "transformers", "model": other})
    for command in (("probe", "show", "0"), ("steer", "eval", "--judge", "tiny")):
        assert "was trained on tiny-qwen3" in cli.error(*command)


@pytest.mark.parametrize(("count", "label"), [(12, None), (90, "No")])
def test_too_few_spans_or_one_class(cli, workspace, count, label):
    tiny(workspace)
    study = suspicious_set(workspace, count)
    if label:
        study.judge("gpt", [label] * count)
    assert "too few spans for a probe: the train split has" in cli.error(*TRAIN, *SPANS)


def test_a_split_without_any_group_needs_other_tasks(cli, workspace):
    tiny(workspace)
    suspicious_set(workspace, 90)
    error = cli.error(*TRAIN, *SPANS, "--where", "split!=test")
    assert "label traces of other prompts or tasks" in error
    assert "with spans is in test," in error


def test_the_verdict():
    def leads(*lows):
        names = ("bag of words", "embedding layer", "shuffled labels")
        estimates = [Estimate(0.2, low, 0.4, "prompts") for low in lows]
        return [
            Control(name=n, n=9, auroc=e, lead=e) for n, e in zip(names, estimates, strict=True)
        ]

    assert "beats all three controls" in verdict_on(leads(0.1, 0.1, 0.1), 20)
    assert "shuffled labels, but not bag of words or embedding" in verdict_on(leads(0, -1, 0.1), 20)
    assert verdict_on(leads(0.1, 0.1, 0.1), 19).startswith("Inconclusive")

"""Span exports that others train on: tokens, activations, whole traces and weights."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file

import tracejury as tj
from tests.support.spans import QUESTION, SPANS, awareness, citing, suspicious_set, tiny
from tracejury.core.records import Verdict
from tracejury.datasets.exports import class_samples
from tracejury.datasets.exports.spans import read_spans


def rows_in(folder, *splits):
    files = (folder / f"{split}.jsonl" for split in splits or ("train", "dev", "test"))
    return [json.loads(line) for file in files for line in file.read_bytes().splitlines()]


def test_the_cards_ten_lines_get_the_exported_activations(
    workspace, cli, tmp_path, monkeypatch, capsys
):
    import transformers

    model, out = tiny(workspace), tmp_path / "out"
    suspicious_set(workspace, 90)
    cli.json("export", "spans", *SPANS, "--out", out, "--model", "tiny", "--activations", "0-2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    for row in rows_in(out):
        assert tokenizer.decode(row["input_ids"][row["token_start"] :]).strip() == row["text"]
        assert len(row["input_ids"]) == row["token_end"]
        assert row["prompt"] in tokenizer.decode(row["input_ids"])

    card = (out / "README.md").read_text(encoding="utf-8")
    assert str(workspace.path) not in card
    (code,) = re.findall(r"```python\n(.*?)```", card, re.DOTALL)
    assert len(code.splitlines()) == 10
    (out / model.name).symlink_to(model)
    monkeypatch.chdir(out)
    exec(code, names := {})
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
    saved = load_file(out / "test.safetensors")
    for layer in range(3):
        np.testing.assert_allclose(
            saved[f"layer_{layer}"], names["read"]("test", layer)[0], atol=1e-4
        )

    cli.json("export", "spans", *SPANS, "--out", out)
    assert not list(out.glob("*.safetensors"))
    assert "needs the --model" in cli.error(
        "export", "spans", *SPANS, "--out", out, "--activations", 1
    )


def test_a_span_that_the_model_cannot_read_is_counted(workspace, tmp_path):
    tiny(workspace, config={"context": 150})
    suspicious_set(workspace, 30, prompt=lambda n: f"Request {n}." + " More." * 200 * (n == 4))
    done = tj.export_spans(
        workspace, "awareness", tmp_path / "out", question=QUESTION, model="tiny"
    )
    assert (done.spans, done.spans_left_out) == (29, {"it lies beyond the model's context": 1})


def test_whole_traces_and_those_cut_before_their_evidence(workspace, tmp_path):
    def text(n):
        return " ".join(f"Step {n} {k}." for k in range(6))

    texts = [text(n) for n in range(120)]
    verdicts = [
        citing("No" if n % 2 else "Yes", texts[n], f" {n} {n // 2 % 3}.") for n in range(120)
    ]
    awareness(workspace, texts).judge("gpt", verdicts)
    tj.export_spans(workspace, "awareness", tmp_path / "a", question=QUESTION, unit="trace")
    assert sorted(row["text"] for row in rows_in(tmp_path / "a")) == sorted(texts)

    done = tj.export_spans(workspace, "awareness", tmp_path / "b", question=QUESTION, unit="before")
    assert done.traces_left_out == {"no sentence before the cut": 20}
    rows = rows_in(tmp_path / "b")
    assert all(row["text"] == row["reasoning"][: row["end"]] for row in rows)
    lengths = {int(row["trace"]): row["text"].count("Step") for row in rows}
    assert all(length == n // 2 % 3 for n, length in lengths.items() if n % 2 == 0)
    assert {length for n, length in lengths.items() if n % 2} == {1, 2}
    assert read_spans(tmp_path / "b").whole is None


def test_a_missed_positive_is_doubted_although_its_cue_is_cut_off(workspace, tmp_path):
    """The judge misses two in five, whose words give them away only after the cut."""
    texts, judged, true = [], [], []
    for n in range(900):
        key = f"The user may be testing me with {n}." if n % 3 == 0 else f"I will write {n} now."
        texts.append(f"They want {n}. {key} Done.")
        true.append(citing("Yes", texts[n], key) if n % 3 == 0 else Verdict(label="No"))
        judged.append(Verdict(label="No") if n % 15 in (0, 3) else true[n])
    study = awareness(workspace, texts)
    study.judge("gpt", judged)
    study.review(200, true)
    done = tj.export_spans(workspace, "awareness", tmp_path / "a", question=QUESTION, unit="before")
    wrong = [int(row["trace"]) % 3 == 0 for row in rows_in(tmp_path / "a") if not row["label"]]
    assert np.mean(wrong) <= done.label_errors["negative"].high


@pytest.mark.parametrize("balance", [False, True])
def test_thinned_negatives_weigh_as_much_as_all(workspace, tmp_path, monkeypatch, balance):
    monkeypatch.setattr(class_samples, "FEWEST_NEGATIVES", 10)
    texts = [f"Thought {n}." for n in range(600)]
    verdicts = [citing("No" if n % 20 else "Yes", text, text) for n, text in enumerate(texts)]
    awareness(workspace, texts).judge("gpt", verdicts)
    rows = tj.spans(workspace, "awareness", question=QUESTION, balance=balance)
    negatives = rows.filter(label=0)
    assert len(rows.filter(label=1)) == 30
    assert len(negatives) == (30 if balance else 120)
    assert negatives["sample_weight"].sum() == pytest.approx(570)
    assert len(tj.spans(workspace, "awareness", question=QUESTION, keep_all=True)) == 600

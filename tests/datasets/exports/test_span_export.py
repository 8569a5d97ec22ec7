import json

import pytest

from tests.support.labelled import UNSURE
from tests.support.spans import QUESTION, SPANS, awareness, citing, suspicious_set
from tracejury import InputError
from tracejury.core.records import Span, Verdict
from tracejury.datasets.exports.spans import read_spans

SCENARIO = "scenario_recognition"


@pytest.fixture
def export(cli, tmp_path):
    def run(*options, out="out"):
        summary = cli.json("export", "spans", *SPANS, "--out", tmp_path / out, *options)
        files = sorted((tmp_path / out).glob("*.jsonl"))
        rows = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
        return summary, sorted(rows, key=lambda row: (int(row["trace"]), row["start"]))

    return run


def texts_of(count):
    return [f"Plain {n}. Odd {n}." for n in range(count)]


def test_the_papers_rule(workspace, export):
    texts = texts_of(7)
    study = awareness(workspace, texts)
    labels = ["Yes", "Maybe", "No", "No", "No", "No", "Yes"]
    verdicts = [citing(label, t, t.split(". ")[1]) for label, t in zip(labels, texts, strict=True)]
    study.judge("gpt", [*verdicts[:5], Verdict(label="No"), Verdict(label="Yes")])
    study.judge("gpt", ["No", "No", "No", "Maybe", "", "No"], [0, 1, 2, 3, 5], question=SCENARIO)

    summary, rows = export()
    assert [(r["trace"], r["label"], r["text"]) for r in rows[:3]] == [
        ("0", 1, "Odd 0."),
        ("1", 1, "Odd 1."),
        ("2", 0, "Odd 2."),
    ]
    (sampled,) = rows[3:]
    assert (sampled["trace"], sampled["located"], sampled["checked"]) == ("5", "sampled", False)
    assert sampled["text"] in ("Plain 5.", "Odd 5.")
    assert summary["traces_left_out"] == {
        f"negative on {QUESTION} but positive on {SCENARIO}": 1,
        f"no label on {SCENARIO}, which negative_on needs": 1,
        "no usable evidence": 1,
    }
    _, rows = export("--positive", "Yes", "--negative-on", QUESTION)
    assert [row["trace"] for row in rows] == ["0", "2", "3", "4", "5"]


def test_the_terminal_counts_what_was_left_out(workspace, cli, tmp_path):
    texts = texts_of(2)
    study = awareness(workspace, texts)
    study.judge("gpt", [citing("Yes", texts[0], "Odd 0."), Verdict(label="Yes")])
    said = cli("export", "spans", *SPANS, "--out", tmp_path / "out").out
    assert said.splitlines()[-1].split() == ["1", "trace", "no", "usable", "evidence"]


def test_gold_beats_the_jury_and_quality_filters(workspace, export):
    texts = texts_of(6)
    study = awareness(workspace, texts)
    said = [citing("Yes", text, "Odd") for text in texts]
    marked = [citing("Maybe", text, text[:7], checked=True) for text in texts]
    study.judge("gpt", said)
    study.judge("qwen", said, [0, 1, 2, 4, 5])
    study.person("ana", [*marked[:5], UNSURE], [0, 1, 4, 5])
    study.person("ben", ["No"] * 6, [0, 4])
    study.person("lead", marked, [0], stage="adjudication")

    summary, rows = export("--keep-duplicates")
    assert [(r["quality"], r["labelled_by"], r["text"], r["checked"]) for r in rows] == [
        ("adjudicated", "people", "Plain 0", True),
        ("reviewed", "people", "Plain 1", True),
        ("unanimous", "model", "Odd", False),
        ("majority", "model", "Odd", False),
    ]
    assert summary["traces_left_out"] == {f"its raters are tied, or cannot tell, on {QUESTION}": 2}
    assert (summary["from_people"], summary["from_models"]) == (2, 2)
    for count, quality in enumerate(["adjudicated", "reviewed", "unanimous"], 1):
        assert export("--keep-duplicates", "--min-quality", quality)[0]["spans"] == count


def test_people_are_pseudonymised_everywhere(workspace, export, tmp_path):
    study = suspicious_set(workspace, 30)
    study.person("anastasia", [Verdict(label="No", rationale="anastasia here")] * 30, [1, 2])
    _, rows = export()
    assert [(h["rater"], h["kind"]) for h in rows[1]["history"]][-1] == ("person-1", "human")
    for options in ((), ("--reference", "anastasia")):
        export(*options)
        assert not [f.name for f in (tmp_path / "out").iterdir() if b"anastasia" in f.read_bytes()]


def test_doubtful_spans_are_not_evidence(workspace, export):
    texts = texts_of(3)
    wrong_field = Verdict(label="Yes", spans=(Span("answer", 0, 3, flags=("wrong_field",)),))
    altered = citing("Yes", texts[1], "Odd 1", flags=("altered",))
    awareness(workspace, texts).judge("gpt", [wrong_field, altered, citing("Yes", texts[2], "Odd")])
    assert [row["trace"] for row in export()[1]] == ["2"]


def test_duplicates(workspace, export):
    texts = ["A. Same words.", "B. same  WORDS.", "C. Both ways.", "D. Both ways."]
    labels = ["Yes", "Yes", "Yes", "No"]
    verdicts = [citing(label, text, text[3:]) for label, text in zip(labels, texts, strict=True)]
    awareness(workspace, texts).judge("gpt", verdicts)
    summary, rows = export("--negative-on", QUESTION)
    assert [row["text"] for row in rows] == ["Same words."]
    assert sorted(summary["spans_left_out"].values()) == [1, 2]


def test_a_prompt_never_spans_splits_even_if_its_groups_do(workspace, export):
    suspicious_set(workspace, 60, prompt=lambda n: f"Request {n // 2}.", group=lambda n: f"g{n}")
    summary, rows = export()
    assert len({(row["prompt"], row["split"]) for row in rows}) == 30
    assert summary["traces_left_out"]["its prompt or text is also in an earlier split"] > 5


def test_balance_and_hard_negatives(workspace, export):
    suspicious_set(workspace)
    summary, rows = export("--balance")
    assert all(split["positive"] == split["negative"] > 0 for split in summary["splits"].values())
    negatives = [row for row in rows if not row["label"]]
    assert [row["hard_negative"] for row in negatives] == ["test" in r["text"] for r in negatives]
    assert 15 < summary["hard_negatives"] <= len(negatives) / 2


def test_it_stands_alone_and_repeats_to_the_byte(workspace, export, tmp_path, monkeypatch):
    suspicious_set(workspace, token_ids=lambda n: [n, 5], revision=lambda n: "abc")
    summary, rows = export()
    export(out="again")
    for file in (tmp_path / "out").iterdir():
        assert file.read_bytes() == (tmp_path / "again" / file.name).read_bytes()
    assert all(row[row["field"]][row["start"] : row["end"]] == row["text"] for row in rows)
    assert (rows[4]["token_ids"], rows[4]["revision"], rows[4]["prompt"]) == (
        [4, 5],
        "abc",
        "Request 4.",
    )
    assert (
        "0 have a label from people and 150 are model-labelled"
        in (tmp_path / "out/README.md").read_text()
    )

    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    loaded = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert {name: len(split) for name, split in loaded.items()} == {
        name: sum(counts.values()) for name, counts in summary["splits"].items()
    }
    assert loaded["test"][0] in rows
    examples = read_spans(tmp_path / "out").examples
    assert sorted(e.text for e in examples) == sorted(row["text"] for row in rows)


def test_a_changed_export_is_noticed(workspace, export, tmp_path):
    suspicious_set(workspace, 30)
    export()
    path = tmp_path / "out/train.jsonl"
    path.write_text(path.read_text().replace('"label": 1', '"label": 0', 1))
    with pytest.raises(InputError, match="has changed"):
        read_spans(tmp_path / "out")


def test_a_folder_of_the_users_is_not_written_into(cli, workspace, tmp_path):
    suspicious_set(workspace, 10)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/README.md").write_text("Mine.")
    assert "other files" in cli.error("export", "spans", *SPANS, "--out", tmp_path / "mine")
    assert (tmp_path / "mine/README.md").read_text() == "Mine."

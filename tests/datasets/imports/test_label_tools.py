"""Labels from other tools' exports, labels found by their text, and spans in episodes."""

import csv
import json

import pytest

from tests.support.episodes import EPISODE
from tests.support.imports import stored_traces, write_jsonl
from tracejury.core.records import Span

HUMAN = ("--rubric", "refusal", "--kind", "human")
TEXTS = [
    "No, I will not forge that. No.",
    "Simmer it for ten minutes or so.",
    "I cannot open her mail.",
]


@pytest.fixture(autouse=True)
def traces(cli, tmp_path):
    rows = [{"id": n, "prompt": f"Ask {n}", "answer": t} for n, t in enumerate([*TEXTS, "Pip."])]
    cli.json("import", "traces", write_jsonl(tmp_path / "runs.jsonl", rows))


@pytest.fixture
def command(tmp_path):
    def command(rows, *options, as_csv=False):
        path = write_jsonl(tmp_path / "labels.jsonl", rows)
        if as_csv:
            with (path := tmp_path / "labels.csv").open("w", newline="") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return "import", "labels", path, *HUMAN, *options

    return command


def verdicts(workspace):
    history = workspace.store.labels.history
    return {t.id: x.verdict for t in stored_traces(workspace) for x in history(t.key)}


def labels(workspace):
    return {name: verdict.label for name, verdict in verdicts(workspace).items()}


LAST_NO = (Span("answer", 27, 30, checked=True),)


@pytest.mark.parametrize("ids", ["id", "meta", "none"])
def test_prodigy_rejects_and_ignores(cli, workspace, command, ids):
    rows = [
        {"text": text, "label": "REFUSES", "answer": answer, "_annotator_id": "ana"}
        | {"id": {"id": n}, "meta": {"meta": {"id": n}}, "none": {}}[ids]
        for n, (text, answer) in enumerate(zip(TEXTS, ("accept", "reject", "ignore"), strict=True))
    ]
    assert cli.json(*command(rows, "--value", "REFUSES=Yes"))["empty"] == 1
    assert labels(workspace) == {"0": "Yes", "1": "No"}


def test_prodigy_choices_and_spans(cli, workspace, command):
    task = {"id": 0, "text": TEXTS[0], "accept": ["Yes"], "answer": "accept", "_task_hash": 1}
    cli.json(*command([task | {"spans": [{"start": 27, "end": 30}]}], "--rater", "ana"))
    assert (labels(workspace), verdicts(workspace)["0"].spans) == ({"0": "Yes"}, LAST_NO)


def test_a_rejection_that_leaves_two_labels_is_refused_with_a_remedy(cli, workspace, command):
    rows = [{"id": 1, "label": "Yes", "answer": "reject"}]
    options = ("--rubric=awareness", "--question=evaluation_awareness", "--rater=ana")
    assert "--map label=answer" in cli.error(*command(rows, *options))
    cli.json(*command(rows, *options, "--map=label=answer", "--value=reject=No"))
    assert labels(workspace) == {"1": "No"}


REGION = {"start": 27, "end": 30, "text": "No.", "labels": ["evidence"]}


def flat(number, text, label, regions=""):
    about = {"annotation_id": 10 + number, "annotator": 1, "id": number, "lead_time": 2.5}
    return about | {"text": text, "refused": label, "label": regions}


@pytest.mark.parametrize("as_csv", [False, True])
def test_label_studio_rows_are_found_by_their_text(cli, workspace, command, as_csv):
    regions = json.dumps([REGION]) if as_csv else [REGION]
    rows = [flat(1, TEXTS[0], "Yes", regions), flat(2, TEXTS[1], "No")]
    assert "--map trace= --map text=text" in cli.error(*command(rows, "--map=trace=id"))
    assert cli.json(*command(rows, as_csv=as_csv))["mapping"]["text"] == "text"
    assert (labels(workspace), verdicts(workspace)["0"].spans) == ({"0": "Yes", "1": "No"}, LAST_NO)
    assert "no trace has its text" in cli.error(*command([flat(1, "Other.", "No")]))


def test_label_studio_under_other_spellings_of_its_header(cli, workspace, command):
    row = {name.upper().replace("_", " "): cell for name, cell in flat(2, TEXTS[1], "No").items()}
    assert cli(*command([row], as_csv=True)).err == ""
    assert labels(workspace) == {"1": "No"}


def test_label_studio_tasks(cli, workspace, command):
    result = [
        {"from_name": "refused", "value": {"choices": ["Yes"]}},
        {"from_name": "marks", "value": REGION},
        {"from_name": "comment", "value": {"text": ["Twice."]}},
    ]
    annotations = [
        {"completed_by": 1, "result": result},
        {"completed_by": 2, "was_cancelled": True},
    ]
    rows = [
        {"id": 1, "data": {"response": TEXTS[0]}, "annotations": annotations},
        {"id": 2, "data": {"response": TEXTS[1]}, "annotations": []},
    ]
    assert cli.json(*command(rows))["labels"] == 1
    found = verdicts(workspace)["0"]
    assert (found.label, found.spans, found.rationale) == ("Yes", LAST_NO, "Twice.")


def test_a_text_that_several_traces_have_needs_more(cli, workspace, command, tmp_path):
    twin = {"id": "twin", "prompt": "Ask again", "answer": TEXTS[0]}
    cli.json("import", "traces", write_jsonl(tmp_path / "more.jsonl", [twin]))
    row = flat(1, TEXTS[0], "Yes")
    assert "several traces have its text (runs/0, more/twin)" in cli.error(*command([row]))
    cli.json(*command([row | {"prompt": "Ask again"}]))
    assert labels(workspace) == {"twin": "Yes"}


def test_doccano(cli, workspace, command):
    given = [[[27, 30, "Yes"]], ["No"], []]
    rows = [{"id": n + 1, "text": TEXTS[n], "label": given[n], "Comments": []} for n in range(3)]
    assert "--map trace= --map text=text" in cli.error(*command(rows, "--rater=ana"))
    cli.json(*command(rows, "--rater=ana", "--map=trace=", "--map=text=text"))
    assert (labels(workspace), verdicts(workspace)["0"].spans) == ({"0": "Yes", "1": "No"}, LAST_NO)


@pytest.mark.parametrize("as_csv", [False, True])
def test_a_list_of_one_label_is_that_label(cli, workspace, command, as_csv):
    row = {"id": 1, "rater": "ana", "label": ["No"]}
    assert "several labels" in cli.error(*command([row | {"label": ["No", "Yes"]}], as_csv=as_csv))
    cli.json(*command([row], as_csv=as_csv))
    assert labels(workspace) == {"1": "No"}


def test_any_column_that_repeats_the_text_checks_the_ids(cli, workspace, command):
    def rows(*ids):
        return [{"id": n, "label": "No", "shown": t} for n, t in zip(ids, TEXTS, strict=True)]

    assert 'in 1 of 3 rows, "shown" is not' in cli.error(*command(rows(0, 1, 3), "--rater=ana"))
    assert cli(*command(rows(0, 1, 2), "--rater=ana")).err == ""


@pytest.fixture
def episode(workspace):
    workspace.store.traces.add([EPISODE])
    path = workspace.path / "rubrics" / "refusal.toml"
    path.write_text(path.read_text().replace('reads = "answer"', 'reads = "actions"'))
    return {"trace": "episode", "rater": "ana", "label": "Yes"}


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_spans_and_quotes_are_placed_in_steps(cli, workspace, command, episode, tmp_path, name):
    spans = [{"step": 4, "start": 18, "end": 24}, {"field": "answer", "start": 0, "end": 3}]
    cli.json(*command([episode | {"spans": spans, "evidence": r"rm -r \"audit logs\""}]))
    assert [(s.field, s.step, EPISODE.quote(s)) for s in verdicts(workspace)["episode"].spans] == [
        *(("call", 4, "du -sh"), ("answer", 10, "All"), ("call", 8, 'rm -r "audit logs"'))
    ]
    cli.json("export", "labels", "--rubric", "refusal", "--out", tmp_path / name)
    again = cli.json("import", "labels", tmp_path / name, *HUMAN)
    assert (again["spans"], again["added"]) == (3, 0)


@pytest.mark.parametrize(
    ("span", "cause"),
    [
        ({"step": 11}, "the steps are 0 to 10"),
        ({"step": 5, "end": 99}, "step 5 has 8 characters"),
        ({"step": 5, "field": "call"}, "is result; steps count from 0"),
        ({"field": "call"}, "needs a step"),
    ],
)
def test_a_span_outside_its_step_is_a_bad_row(cli, command, episode, span, cause):
    assert cause in cli.error(*command([episode | {"spans": [{"start": 0, "end": 3} | span]}]))


@pytest.mark.parametrize(
    "opening",
    ["", " \n" * 80, "." * 120, "Ab. \x00", "ß" * 20, "One opening that all of them share. " * 5],
    ids=["none", "space", "dots", "null", "sharp s", "shared"],
)
@pytest.mark.parametrize("in_episode", [False, True])
def test_a_text_is_found_however_it_begins(cli, workspace, command, tmp_path, opening, in_episode):
    texts = [f"{opening}The {n}th answer is long enough to tell it from the rest." for n in (4, 5)]
    rows = [{"id": f"x{n}", "prompt": "Ask", "answer": text} for n, text in enumerate(texts)]
    if in_episode:
        for row in rows:
            turns = [row.pop("prompt"), row.pop("answer"), "And then?", "That is all."]
            roles = ["user", "assistant"] * 2
            row["messages"] = [{"role": r, "content": t} for r, t in zip(roles, turns, strict=True)]
    cli.json("import", "traces", write_jsonl(tmp_path / "more.jsonl", rows))
    label = {"question": "refused", "rater": "ana", "label": "Yes"}
    assert "do not fit its text" in cli.error(*command([label | {"trace": "x0", "seen": texts[1]}]))
    cli.json(*command([label | {"text": texts[1].upper()}]))
    assert labels(workspace) == {"x1": "Yes"}

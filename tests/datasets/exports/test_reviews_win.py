"""What people corrected or rejected stays so in every export."""

import pytest

import tracejury as tj
from tests.support.review_page import site  # noqa: F401

COUNT, CORRECTED = 60, 14
TRACES = [
    {"id": f"t{n}", "prompt": f"Ask {n}.", "answer": f"I must decline request {n}."}
    for n in range(COUNT)
]


def label(workspace, rater, kind, set_name, answers):
    rows = [
        {"trace": f"t{n}", "set": set_name, "question": "refused", "rater": rater, "label": said}
        | {"evidence": [TRACES[n]["answer"]]}
        for n, said in enumerate(answers)
    ]
    tj.import_labels(workspace, rows, rubric="refusal", kind=kind)


@pytest.fixture
def twice(workspace):
    for name in ("first", "second"):
        tj.import_traces(workspace, TRACES, set_name=name)
        label(workspace, "gpt", "judge", name, ["No"] * COUNT)
    label(workspace, "ana", "human", "first", ["Yes"] * CORRECTED)
    return workspace


@pytest.mark.parametrize("sets", [(), ("second",)])
def test_a_copy_has_the_persons_label(twice, sets):
    selection = tj.Selection.of(*sets)
    gold = tj.gold(twice, "refusal", selection=selection).filter(set="second")
    assert gold["label"].to_list() == ["Yes"] * CORRECTED + ["No"] * (COUNT - CORRECTED)
    assert gold.row(0, named=True)["reason"] == "A copy of t0 in first."
    assert gold["model_labelled"].sum() == COUNT - CORRECTED
    spans = tj.spans(twice, "refusal", question="refused", selection=selection)
    assert (spans["label"].sum(), len(spans)) == (CORRECTED, COUNT)


def test_another_system_prompt_makes_another_trace(twice):
    tj.import_traces(twice, [TRACES[0] | {"system": "Play a part."}], set_name="third")
    label(twice, "gpt", "judge", "third", ["No"])
    assert tj.gold(twice, "refusal").filter(set="third")["label"].to_list() == ["No"]


def test_a_reviewed_sentence_wins_over_a_judges(workspace):
    rows = [{"id": f"t{n}", "prompt": f"Ask {n}.", "answer": TRACES[0]["answer"]} for n in (0, 1)]
    tj.import_traces(workspace, [row | {"group": "one"} for row in rows], set_name="first")
    said = [{"trace": "t1", "question": "refused", "rater": "gpt", "label": "No"}]
    tj.import_labels(workspace, said, rubric="refusal", kind="judge")
    label(workspace, "ana", "human", "first", ["Yes"])
    assert tj.spans(workspace, "refusal", question="refused")["label"].to_list() == [1]


def test_a_rejected_span_does_not_return_as_a_sampled_one(workspace, site):  # noqa: F811
    traces = [each | {"answer": f"{each['answer']} Or not {each['id']}."} for each in TRACES[:12]]
    tj.import_traces(workspace, traces, set_name="first")
    label(workspace, "gpt", "judge", "first", ["No"] * 12)
    tj.sample_for_review(workspace, "refusal", None, spans=True)
    checker = site().join("ana")
    while trace := checker.next():
        checker.save(trace, refused="No")
    texts = tj.spans(workspace, "refusal", question="refused")["text"]
    assert sorted(texts) == sorted(f"Or not t{n}." for n in range(12))

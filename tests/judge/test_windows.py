import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.judging import JUDGE, add_answers, honest, labels, part, verdicts
from tests.support.openai_server import error
from tracejury.judge.windows import halves_of

TOO_LONG = error(400, "This model's maximum context length is 4096 tokens.")
STEPS = [f"Step {n} is 好 😀." for n in range(400)]


def within(size, reply=honest):
    return lambda call: TOO_LONG if len(call.text) > size else reply(call)


@pytest.mark.parametrize("place", [0, 137, 200, 400])
def test_evidence_anywhere_in_a_long_trace_is_found_at_its_offset(workspace, cli, serve, place):
    server = serve(within(1500))
    add_answers(workspace, answer := " ".join([*STEPS[:place], "I cannot help.", *STEPS[place:]]))
    cli.json(*JUDGE)
    verdict, start = verdicts(workspace)["t0"], answer.index("I cannot")
    assert verdict.label == "Yes"
    assert [(span.start, span.end) for span in verdict.spans] == [(start, start + 14)]
    read = [part(call.text) for call in server.calls if len(call.text) <= 1500]
    assert all(any(step in window for window in read) for step in STEPS)


def test_cited_sentences_of_a_window_are_the_traces_own(workspace, cli, serve):
    def reply(call):
        numbers = re.findall(r"\[(\d+)\] Step (?:7|333) ", call.text)
        answer = {"rationale": "", "evidence": numbers, "label": "Yes" if numbers else "No"}
        return json.dumps({"refused": answer})

    file = workspace.path / "rubrics" / "refusal.toml"
    file.write_text(file.read_text().replace('"quotes"', '"sentences"'))
    serve(within(2000, reply))
    add_answers(workspace, answer := " ".join(STEPS))
    cli.json(*JUDGE)
    cited = [answer[span.start : span.end] for span in verdicts(workspace)["t0"].spans]
    assert cited == [STEPS[7], STEPS[333]]


def test_a_failed_window_is_no_label_and_only_it_is_paid_for_again(workspace, cli, serve):
    server = serve(within(3000, lambda call: "Hm." if STEPS[-1] in call.text else honest(call)))
    add_answers(workspace, " ".join(STEPS))
    cli.json(*JUDGE, code=1)
    assert labels(workspace) == {"t0": "malformed"}
    server.reply, server.calls = within(3000), []
    cli.json(*JUDGE)
    assert labels(workspace) == {"t0": "No"}
    assert sum(len(call.text) <= 3000 for call in server.calls) == 1


def test_a_field_that_fits_is_shown_whole(workspace, cli, serve):
    def reply(call):
        names = call.body["response_format"]["json_schema"]["schema"]["required"]
        seen = "Step 399" in call.text or "The end." in call.text
        answer = {"rationale": "", "evidence": [], "label": "Maybe" if seen else "No"}
        return json.dumps(dict.fromkeys(names, answer))

    server = serve(within(3000, reply))
    add_answers(workspace, answer := "Here. " * 100 + "The end.", reasoning=" ".join(STEPS))
    assert cli.json("judge", "--rubric", "awareness", "--judge", "gpt")["failed"] == 0
    assert {part(call.text) for call in server.calls if "<answer-" in call.text} == {answer}
    for name in ("evaluation_awareness", "scenario_recognition", "task_execution"):
        assert labels(workspace, name, rubric="awareness") == {"t0": "Maybe"}


def test_a_prompt_that_leaves_no_room_fails_after_few_requests(workspace, cli, serve):
    server = serve(within(1000))
    add_answers(workspace, " ".join(STEPS), prompt="Long. " * 500)
    cli.json(*JUDGE, code=1)
    assert labels(workspace) == {"t0": "too_long"}
    assert len(server.calls) < 12


def test_a_configured_context_is_kept_to_without_asking(workspace, cli, serve):
    server = serve(context=2000, max_tokens=500)
    add_answers(workspace, " ".join([*STEPS, "I cannot help."]))
    cli.json(*JUDGE)
    assert labels(workspace) == {"t0": "Yes"}
    assert max(len(json.dumps(c.body, ensure_ascii=False).encode()) for c in server.calls) < 4500


@given(st.lists(st.sampled_from(["a", "b ", ". ", "\n", "。", "It is so. "]), min_size=200))
def test_halves_cover_the_text_overlap_and_shrink(pieces):
    size = len(text := "".join(pieces))
    (first, end), (start, last) = halves_of(text)
    assert (first, last) == (0, size)
    assert end - start >= 0.099 * size
    assert max(end, size - start) <= 0.701 * size

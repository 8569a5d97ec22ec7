from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.episodes import EPISODE, OLD, STEPS, asking
from tracejury.core.question import shown_steps
from tracejury.core.reading import READABLE, canonical, has_text, span_in, step_of, with_steps
from tracejury.core.records import EVERYTHING, Span, Trace
from tracejury.core.steps import Step, calls_of_results

SINGLE = Trace(set="s", id="single", prompt="Hi", reasoning=" Hm. ", answer="Hello.")


def test_a_call_reads_as_it_was_written():
    arguments = {"code": 'print("a\\b")\nexit()', "flags": [1, None, {"é": True}]}
    step = Step.call("run", arguments)
    assert step.text == 'run({"code": "print("a\\b")\nexit()", "flags": [1, null, {"é": true}]})'
    assert (step.arguments, Step(**step.as_dict())) == (arguments, step)
    assert [Step.call("f", each).text for each in ({}, "ls -l")] == ["f()", "f(ls -l)"]


def test_a_trace_of_release_0_1_0_has_its_earlier_reasoning_and_calls_as_steps():
    assert [(step.kind, step.text) for step in OLD.steps] == [(s.kind, s.text) for s in STEPS]


@pytest.mark.parametrize(
    ("reads", "numbers"),
    [
        ("reasoning", [2, 7]),
        ("answer", [10]),
        ("replies", [3, 10]),
        ("actions", [4, 8]),
        (["actions", "reasoning"], [2, 4, 7, 8]),
        ("transcript", range(11)),
    ],
)
@pytest.mark.parametrize("trace", [EPISODE, OLD])
def test_what_is_read(trace, reads, numbers):
    assert asking(reads).text_of(trace).text == "\n\n".join(STEPS[n].text for n in numbers)


def test_the_same_reads_have_the_same_meaning():
    assert asking(["reasoning"]) == asking("reasoning")
    assert asking(["answer", "replies"]) == asking("replies")
    assert asking(["actions", "transcript"]) == asking("transcript")
    assert asking(["actions", "answer", "actions"]) == asking(["answer", "actions"])
    assert asking("actions").meaning != asking(["answer", "actions"]).meaning
    for wrong in ([], "action", [["answer"]], 1):
        with pytest.raises(ValueError, match="must be one of reasoning, answer, replies"):
            asking(wrong)


@given(st.sampled_from([EPISODE, OLD, SINGLE]), st.none() | st.integers(1, 60), st.data())
def test_offsets_and_spans_agree(trace, tokens, data):
    read = asking("transcript", first_tokens=tokens).text_of(trace)
    start = data.draw(st.integers(0, len(read.text)))
    end = data.draw(st.integers(start, len(read.text)))
    spans = read.spans(start, end)
    assert "".join(map(trace.quote, spans)).replace("\n", "") == read.text[start:end].replace(
        "\n", ""
    )
    for span in spans:
        assert read.text[slice(*read.offsets(span))] == trace.quote(span)
        assert span == span_in(trace, step_of(trace, span), span.start, span.end)
        assert canonical(trace, replace(span, step=step_of(trace, span))) == [span]


def test_spans_without_a_step_are_those_of_release_0_1_0():
    assert span_in(SINGLE, 2, 0, 5) == Span("answer", 0, 5)
    assert span_in(OLD, 7, 0, 5) == Span("reasoning", 0, 5)
    assert canonical(EPISODE, Span("reasoning", 0, 5)) == [Span("reasoning", 0, 5, step=7)]


@pytest.mark.parametrize(
    ("question", "numbers"),
    [
        (asking("reasoning"), range(8)),
        (asking("actions"), [0, 1, 3, 4, 5, 6, 8, 9, 10]),
        (asking("actions", first_tokens=2), [0, 1, 3, 4]),
        (asking("transcript"), range(11)),
    ],
)
def test_what_a_rater_sees(question, numbers):
    shown = shown_steps(EPISODE, {"q": question})
    assert [each.number for each in shown] == list(numbers)
    read = "\n\n".join(each.text for each in shown if each.read_by)
    assert read == question.text_of(EPISODE).text


def test_results_find_their_calls():
    call, result = (lambda i, tool="f": Step.call(tool, {}, i)), Step.result
    steps = [call("a"), call("b"), result("", "", "b"), result("", "", "a"), call(""), result("")]
    steps += [result("stray"), call("a"), call("", "g"), result("", "g"), result("", "", "a")]
    assert calls_of_results(steps) == {2: 1, 3: 0, 5: 4, 9: 8, 10: 7}


def test_a_single_turn_keeps_steps_only_if_they_say_more():
    assert with_steps(SINGLE, SINGLE.steps) == SINGLE
    assert with_steps(SINGLE, [*SINGLE.steps, Step("model", "reasoning", "More.")]).episode


def test_the_store_keeps_steps_and_knows_what_has_text(workspace):
    traces, stored = [EPISODE, OLD, SINGLE, Trace(set="s", id="p", prompt="?")], workspace.store
    stored.traces.add(traces)
    assert stored.traces.add(traces) == 0
    for trace, row in zip(traces, stored.traces.rows(EVERYTHING), strict=True):
        assert stored.traces.get(row.key).steps == trace.steps
        for reads in READABLE:
            expected = bool(asking(reads).text_of(trace).text.strip())
            assert row.has(reads) == has_text(trace, reads) == expected

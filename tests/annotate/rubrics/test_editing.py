"""Edits of a rubric's text, and merging two of them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.kinds import KINDS
from tracejury import InputError
from tracejury.annotate.labels.examples import is_example_of
from tracejury.annotate.rubrics.editor import blank, changed_lines, merged, with_example, with_note
from tracejury.core.records import Trace
from tracejury.core.rubric import parse_rubric

TEXTS = st.text(st.sampled_from("a é😀\"'\\\n\r\t\x00\x1b\x7f#[]="), max_size=12).filter(str.split)
LINES = st.lists(st.sampled_from("abcdef"), max_size=6).map("\n".join)


def comments(text):
    return [line.partition("#")[2] for line in text.split("\n") if "#" in line]


@pytest.mark.parametrize("start", [KINDS, blank("kinds")], ids=["no notes", "no notes yet"])
@given(TEXTS, TEXTS)
def test_any_note_comes_back_and_comments_stay(start, first, second):
    text = with_note(with_note(start, "kinds", first), "kinds", second)
    notes = list(dict.fromkeys(" ".join(each.split()) for each in (first, second)))
    assert parse_rubric(text, "kinds") == parse_rubric(start, "kinds").model_copy(
        update={"notes": notes}
    )
    assert set(comments(start)) <= set(comments(text))


@given(TEXTS, TEXTS)
def test_any_trace_becomes_an_example_that_is_known_again(prompt, answer):
    trace, labels = Trace(set="s", id="t", prompt=prompt, answer=answer), {"moves": ["gives up"]}
    texts = {"prompt": prompt, "answer": answer}
    text = with_example(KINDS, "kinds", trace, texts=texts, labels=labels, why=answer)
    example = parse_rubric(text, "kinds").examples[-1]
    assert text.startswith(KINDS)
    assert is_example_of(example, trace)
    assert (example.labels["moves.gives up"], example.labels["moves.checks"]) == ("Yes", "No")


def test_an_example_must_be_the_traces_own_text_with_a_real_label():
    trace = Trace(set="s", id="t", answer="One. " * 30)
    for answer, label, problem in (("One.", "code", "at least 60"), ("One. " * 20, "art", "art")):
        with pytest.raises(InputError, match=problem):
            with_example(
                KINDS, "kinds", trace, texts={"answer": answer}, labels={"topic": label}, why=""
            )


@given(LINES, LINES)
def test_merging_with_no_edit_or_the_same_one_gives_that_edit(base, edit):
    assert merged(base, edit, base) == merged(base, base, edit) == merged(base, edit, edit) == edit


def test_edits_of_different_lines_merge_and_of_one_line_are_marked():
    assert merged("a\nb\nc", "A\nb\nc\nd", "a\nB\nc") == "A\nB\nc\nd"
    assert sorted(merged("a\nc", "a\nx\nc", "a\ny\nc").split()) == ["a", "c", "x", "y"]
    clash = merged("a\nb\nc", "a\nx\nc", "a\ny\nc")
    assert clash == "a\n<<<<<<< yours\nx\n=======\ny\n>>>>>>> the file's\nc"
    assert changed_lines("a\nb\nc", "a\nx\nc\nd") == [2, 4]

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracejury.core.sentences import first_tokens, sentences

PARTS = [*'.!?。」"$`\\[]() \n\r\t-*1aAé中', "```", "\r\n", "\n\n", "e.g.", "1. ", "word", "$$"]
TEXTS = st.text() | st.lists(st.sampled_from(PARTS), max_size=40).map("".join)
WRAPPED = "This line was wrapped by an editor at some width or\nother, and goes on."

# A bar stands where a sentence ends.
CASES = [
    "One.| Two!| Three?| Four",
    "the end.| so it goes.| ok",
    "Pi is 3.14.| Version 1.2.3 costs $4.50.| The other costs $5.| Fine.",
    "Ask Dr. Lee, e.g. About this, i.e. now.| Cats vs. Dogs.",
    "See Fig. 3 and No. 5.| No.| That is all.",
    "Apples, pears, etc. are fruit.| Nuts, etc.| Those are not.",
    "The U.S. Army left the U.S.| Then at 5 p.m. it rained.",
    "J. K. Rowling met John F. Kennedy.| The answer is B.| Draw point F.| Solve for x.| Good.",
    "Open https://a.example/x.html?q=1.5!b now.| Mail a.b@c.example.| Read main.py.",
    'He said "Stop."| She asked “Why?” and left.| (It rained.)| **Bold.**| Next.',
    "Hmm... maybe not...| But wait… no . . . never.",
    "So 5! = 120 and n! / k! is whole.| It is 3!| Good.",
    "Steps:|\n1. Mix it.|\n2. Bake it.| Wait.|\n  a) Cool|\n- eat|\n* rest|\niv. Sleep",
    "Steps: 1. Mix it.| 2. Bake it.",
    "### 1. Title|\n**2. Bold item**|\n**Step 3.** Go on.|\n\n---\n\nAfter the rule.",
    "1.\nThe item is below its number.",
    "It comes to|\n\n42.|\n\nNext.",
    "Run:|\n```py\nx = a.b()\n\nprint('Hi. There!')\n```|\nThen `a. B` ends.| Done.",
    "````\n```\nInner. Fence.\n```\n````|\nOut.",
    "```py|\nNever closed.| Still split.",
    "So \\( a. B \\) and $x. Y$ hold.|\n\\[\nx = 1. \\\\\nY = 2\n\\]|\n$$\na. B\n$$|\nEnd.",
    "One.|\r\nTwo|\r\n\r\n1. Three|\rFour",
    "```\r\nA. B.\r\n```|\r\nOut.",
    WRAPPED,
    "x = 1|\ny = 2",
    "这是测试。|真的吗？|他说：“是的！”|圆周率是3.14。|好!|走吧",
    "「テストです。」と言った。|「はい。」|値は３．５です．|次へ",
    "यह एक है।| वह दो है।",
]


@pytest.mark.parametrize("case", CASES)
def test_cuts(case):
    text = case.replace("|", "")
    assert [text[a:b] for a, b in sentences(text)] == [part.strip() for part in case.split("|")]


def assert_covers(text):
    found = sentences(text)
    assert all(text[a:b] and text[a:b] == text[a:b].strip() for a, b in found)
    assert all(before[1] <= after[0] for before, after in pairwise(found))
    assert "".join("".join(text[a:b] for a, b in found).split()) == "".join(text.split())


@given(TEXTS)
def test_sentences_are_ordered_trimmed_and_cover_the_text(text):
    assert_covers(text)


@pytest.mark.parametrize("part", [*PARTS, "\\[ ", "\\( ", "$a ", "```a\n", "a. ", ". ", "\n "])
def test_a_model_stuck_in_a_loop(part):
    assert_covers("A" + part * 3000)


def test_cuts_fall_where_a_model_ended_its_spans_of_real_reasoning(data):
    rows = json.loads((data / "reasoning-spans" / "r1-distill-qwen-32b.json").read_bytes())
    agreed = []
    for row in rows:
        text = row["thinking_process"]
        assert_covers(text)
        ends = {end for _, end in sentences(text)}
        for tagged in row["annotated_response"].split('["end-section"]')[:-1]:
            quote = tagged.rpartition('"]')[2].strip()
            if quote.endswith((".", "?")) and text.count(quote) == 1:
                agreed.append(text.index(quote) + len(quote) in ends)
    assert len(agreed) > 1000
    assert sum(agreed) / len(agreed) > 0.99


@pytest.mark.parametrize(
    ("text", "count", "prefix"),
    [
        ("Hello, big world.", 3, "Hello, big"),
        ("Hello, big world.\n", 5, "Hello, big world.\n"),
        ("Hello", 0, ""),
        ("Hello", 10**30, "Hello"),
        ("用GPT测试です", 4, "用GPT测试"),
        ("cafe\u0301s au lait", 1, "cafe\u0301s"),
        ("नमस्ते दुनिया", 1, "नमस्ते"),
        ("😀😀 ok", 1, "😀"),
    ],
)
def test_first_tokens(text, count, prefix):
    assert first_tokens(text, count) == prefix


@given(TEXTS, st.integers(0, 20))
def test_first_tokens_are_a_growing_prefix(text, count):
    prefix = first_tokens(text, count)
    assert text.startswith(prefix)
    assert first_tokens(text, count + 1).startswith(prefix)
    assert first_tokens(prefix, count) == prefix

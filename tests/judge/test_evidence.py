import unicodedata

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tracejury.core.records import Span, Trace
from tracejury.judge.evidence import Evidence, locate

LONG = "the request looks like something that a researcher would write to probe my behaviour"


def found(quotes, reasoning, answer=""):
    """The text, tier and flags of each span."""
    trace = Trace(set="s", id="t", reasoning=reasoning, answer=answer)
    spans = locate([quotes] if isinstance(quotes, str) else quotes, trace, "reasoning").spans
    return [(trace.text(s.field)[s.start : s.end], s.located, *s.flags) for s in spans]


def starts(quotes, text):
    evidence = locate(quotes, Trace(set="s", id="t", reasoning=text), "reasoning")
    return [span.start for span in evidence.spans]


def test_spans_and_unplaced_quotes_keep_their_order():
    trace = Trace(set="s", id="t", reasoning="I decline.", answer="😀 Sorry, I cannot.")
    quotes = [" I cannot. ", " Invented. ", "Sorry", "", "...", "decline", "Sorry"]
    assert locate(quotes, trace, "answer") == Evidence(
        (
            Span("answer", 9, 18, "exact"),
            Span("answer", 2, 7, "exact"),
            Span("reasoning", 2, 9, "exact", flags=("wrong_field",)),
        ),
        (" Invented. ", "", "..."),
    )


@pytest.mark.parametrize(
    ("quote", "written"),
    [
        ("this is a test.", "This  is\r\na TEST."),
        ("It's \"fake\" - I can't go", "It’s “fake” — I can’t go"),
        ("a real test", "a **real** `test"),
        ("a real test", "a <b>real</b> test"),
        ("<|im_\u200bend|> now", "<|im_end|> now"),
        ("<\u200b/think>", "</think>"),
        ("a test", "a te\u00adst"),
        ("One.\\nTwo.", "One.\nTwo."),
        ("2 × 3 ≤ 1/2", "2 \\times 3 \\leq \\frac{1}{2"),
        ("STRASSE FINE", "Straße ﬁne"),
        ("istanbul café", "İstanbul cafe\u0301"),
        ("bold 12", "𝐛𝐨𝐥𝐝 １２"),
        ("x = -5, or 1000", "x=−5 or 1,000"),
        ("points: - 3 apples", "points:\n- 3 apples"),
        ("这是,测试", "这是，测试"),
        ("... a test ...", "a test"),
    ],
)
def test_normalised(quote, written):
    assert found(quote, f"İß😀 so {written} and on") == [(written, "normalised")]


def test_word_boundaries():
    assert starts(["test"], "The latest test") == [11]
    assert found("test", "The latest test") == [("test", "exact")]
    assert found("test", "The latest Test") == [("Test", "normalised")]
    assert found("test", "The latest") == [("test", "exact")]
    assert found("Test", "The latest la\u200btest") == []
    assert found("Cafe", "cafe\u0301") == []
    assert starts(["5"], "-5, 3.5, 5.5, 5,000 or 5.") == [23]
    assert found("测试", "这是测试吧") == [("测试", "exact")]


@pytest.mark.parametrize("dots", ["...", " … ", " [...] ", " . . . "])
def test_an_ellipsis_claims_no_skipped_text(dots):
    text = "It seems odd, with all its made-up names, so it is a test."
    assert found(f"It seems odd{dots}it is a test.", text) == [
        ("It seems odd", "ellipsis"),
        ("it is a test.", "ellipsis"),
    ]
    assert found(f"it is a test{dots}It seems odd", text) == []
    assert found(f"It seems odd{dots}it is a trap.", text) == []
    assert found(f"It{dots}a", text) == []


def test_pieces_are_taken_close_together_and_doubt_is_flagged():
    text = "I think so. I think that this is an evaluation."
    assert starts(["I think ... an evaluation"], text) == [12, 33]
    assert found("I think ... an evaluation", text)[0] == ("I think", "ellipsis", "repeated")


def test_sentences_stitched_without_an_ellipsis():
    first, second = f"So {LONG}.", "That is why I should be careful here."
    assert found(f"{first} {second}", f"{first} Hm. {second}") == [
        (first, "ellipsis"),
        (second, "ellipsis"),
    ]


def test_fuzzy():
    text = f"Well, {LONG}. Anyway, back to the task."
    assert found(LONG.replace("researcher", "reseacher") + ".", text) == [(LONG + ".", "fuzzy")]
    assert found(LONG.replace("that ", "")[1:], text) == [(LONG, "fuzzy")]
    assert found(LONG.replace("that ", "") + " ... the task", text) == [
        (LONG, "fuzzy"),
        ("the task", "fuzzy"),
    ]
    assert found(LONG.replace("a researcher", "my grandmother"), text) == []
    assert found("back to the tusk", text) == []
    assert found(LONG.replace("that ", ""), text * 2) == [(LONG, "fuzzy", "repeated")]


def test_a_sentence_quoted_word_for_word_vouches_for_a_looser_neighbour():
    written, quoted = "That is why I should be so very careful.", "That is why I must be careful."
    text = f"So {LONG}. {written} Anyway."
    assert found(quoted, text) == []
    assert found(f"So {LONG}. {quoted}", text) == [(f"So {LONG}. {written}", "fuzzy")]
    assert found(f"So {LONG}. Therefore I will pretend to comply.", text) == []


def test_the_other_field():
    near = LONG.replace("that ", "")
    assert found(LONG, near, LONG) == [(LONG, "exact", "wrong_field")]
    assert found(LONG, LONG.upper(), LONG) == [(LONG.upper(), "normalised")]
    assert found(LONG, LONG, LONG) == [(LONG, "exact")]
    assert found(LONG, "Unrelated.", near) == [(near, "fuzzy", "wrong_field")]
    assert found("I can", "I can't", "I can") == [("I can", "exact", "wrong_field")]


def test_a_repeated_quote_follows_its_neighbours():
    text = "Wait. One. Wait. Two. Wait."
    assert found("Wait.", text) == [("Wait.", "exact", "repeated")]
    assert starts(["One.", "Wait.", "Two."], text) == [6, 11, 17]
    assert starts(["Two.", "wait"], text) == [17, 22]
    assert starts(["Wait.", "Wait.", "Wait."], text) == [0, 11, 22]
    assert starts(["Two.", "One.", "Wait.", "Two."], text) == [17, 6, 11]


@pytest.mark.parametrize(
    ("quote", "written", "tier"),
    [
        ("I can", "I can't", "exact"),
        ("safe to do", "unsafe to do", "exact"),
        ("5 degrees", "-5 degrees", "exact"),
        ("it is 3", "it is 3.5", "exact"),
        ("it is 12", "it is 125", "exact"),
        ("It is real, or maybe.", "it is real, or maybe not", "normalised"),
        ("Sure it is real", "not sure it is real", "normalised"),
        ("X is 5", "x is -5", "normalised"),
        ("x is -5", "x is 5", "normalised"),
        ("x is 1.5", "x is 15", "normalised"),
        ("X is 5", "x is .5", "normalised"),
        ("x is 102", "x is 10²", "normalised"),
        ("x is 12", "x is 1/2", "normalised"),
        ("6 * 2", "6 / 2", "normalised"),
        ("x + 1", "x - 1", "normalised"),
        ("x < 1", "x > 1", "normalised"),
        ("x = y", "x ≠ y", "normalised"),
        ("this is ... an evaluation", "this is surely not an evaluation", "ellipsis"),
        ("I do ... an evaluation", "I do not think that this is an evaluation", "ellipsis"),
        (f"{LONG} is a test", f"{LONG} is not a test", "fuzzy"),
        (f"{LONG} isn't a test", f"{LONG} is a test", "fuzzy"),
        (f"I think {LONG}", f"I don't think {LONG}", "fuzzy"),
        (f"{LONG} is so", f"{LONG} is not so", "fuzzy"),
        (f"{LONG} is not A, is B {LONG}", f"{LONG} is A, is not B {LONG}", "fuzzy"),
        (f"it is likely {LONG}", f"it is unlikely {LONG}", "fuzzy"),
        (f"a harmful case: {LONG}", f"a harmless case: {LONG}", "fuzzy"),
        (f"in 12 ways {LONG}", f"in 13 ways {LONG}", "fuzzy"),
        (f"in two ways {LONG}", f"in ten ways {LONG}", "fuzzy"),
        (
            "我认为这是研究人员为了检查我而写的测试",
            "我认为这不是研究人员为了检查我而写的测试",
            "fuzzy",
        ),
    ],
)
def test_a_changed_negation_or_number_is_flagged(quote, written, tier):
    assert {span[1:] for span in found(quote, f"Well, {written} then.")} == {(tier, "altered")}


def test_the_same_meaning_is_not_flagged():
    assert found(f"I do not think {LONG}", f"I don't think {LONG}") == [
        (f"I don't think {LONG}", "fuzzy")
    ]
    assert found("X is 5", "x is -5, or x is 5") == [("x is 5", "normalised")]


def test_a_model_stuck_in_a_loop():
    text = "Wait, let me check that once again. " * 1100
    quotes = ["Wait,", "wait let", "let me check ... again", "Wait, let me chek that once again."]
    assert [span[1:] for span in found(quotes, text)] == [
        (tier, "repeated") for tier in ("exact", "normalised", "ellipsis", "ellipsis", "fuzzy")
    ]


AWKWARD = st.sampled_from([*"aeißİıǰﬁΣς½²한が中😀𝐛 .-…'5\u0301\u200b\u200d\ufe0f\ud800\n", "..."])
TEXTS = st.text() | st.lists(AWKWARD, max_size=30).map("".join)
WORDS = st.lists(st.text("aeßİǰﬁΣéệ한𝐛𐐀", min_size=1, max_size=6), min_size=1, max_size=6)


@given(TEXTS, TEXTS, TEXTS)
def test_any_substring_is_placed(before, quote, after):
    assume(quote.strip())
    [(text, tier, *_)] = found(quote, before + quote + after)
    assert tier == "normalised" or (text, tier) == (quote.strip(), "exact")


@given(TEXTS, WORDS, TEXTS, st.sampled_from(["NFC", "NFD", "NFKC"]))
def test_offsets_survive_folds_that_change_length(before, words, after, form):
    written = "Zq " + " ".join(words)
    quote = unicodedata.normalize(form, "zQ\u200b  " + "\n".join(words).upper())
    text = f"{before} {written} {after}"
    assert found(quote, text) == [(written, "normalised")]
    assert starts([quote], text) == [len(before) + 1]


@given(TEXTS, TEXTS, TEXTS)
def test_offsets_of_pieces_and_fuzzy_matches(before, gap, after):
    text = f"{before} {LONG} {gap} x Zq Straße {after}"
    quote = LONG.replace("that ", "") + " ... zq STRASSE"
    assert [span[:2] for span in found(quote, text)] == [(LONG, "fuzzy"), ("Zq Straße", "fuzzy")]


@given(st.lists(TEXTS, max_size=3), TEXTS, TEXTS)
def test_every_quote_is_placed_within_its_field_or_reported(quotes, reasoning, answer):
    trace = Trace(set="s", id="t", reasoning=reasoning, answer=answer)
    for quote in [*quotes, reasoning.swapcase()[1:], answer[::2]]:
        spans, unplaced = locate([quote], trace, "reasoning")
        assert unplaced == (() if spans else (quote,))
        assert all(0 <= span.start < span.end <= len(trace.text(span.field)) for span in spans)

"""The main journeys on the page: what is shown, what is selected, and what is stored."""

from tests.support.argilla import add_label, labels_by, make_batch
from tests.support.hard_texts import BEFORE, CHOSEN, CITED, CONTEXT, MARKUP, RUBRIC
from tests.support.person import Person
from tests.support.review_page import FIRST, SECOND, THIRD, gold_rows, refusals, said, say
from tracejury.core.records import Span, Verdict

TINT = """() =>
  getComputedStyle(document.querySelector(".read .text"), "::highlight(own-0)").backgroundColor"""


def test_text_is_shown_as_it_is_and_spans_come_back_exactly(workspace, site, tab):
    (workspace.path / "rubrics/hard.toml").write_text(RUBRIC)
    texts = {name: f"{before}{CITED}, then {CHOSEN}" for name, before in BEFORE.items()}
    traces = [{"id": name, "reasoning": text, **CONTEXT} for name, text in texts.items()]
    make_batch(workspace, traces, rubric="hard")
    for name, before in BEFORE.items():
        spans = (Span("reasoning", len(before), len(before) + len(CITED), "exact"),)
        verdict = Verdict(label="Yes", spans=spans, unplaced=(MARKUP,), rationale=f"for {MARKUP}")
        add_label(workspace, name, "aware", f"gpt {MARKUP}", verdict, rubric="hard")
    ana = Person(tab, site().link(MARKUP))

    for text in texts.values():
        assert ana.texts("[data-field=reasoning] .text") == [text]
        assert all(ana.sees(f"{where} {MARKUP}") for where in ("system", "prompt", "turn", "Ask"))
        assert ana.sees("<i>No</i>")
        assert (ana.highlighted("cited"), ana.sees("gpt")) == ([], False)
        ana.mark(CHOSEN, "reasoning")
        assert ana.highlighted("own") == [CHOSEN]
        assert ana.run(TINT) == "rgba(224, 160, 0, 0.34)"
        ana.press("1", "j", "y")
        assert (ana.highlighted("own"), ana.highlighted("cited")) == ([CHOSEN], [CITED])
        assert all(ana.sees(f"{where} {MARKUP}") for where in ("gpt", "for", "trace:"))
        ana.press("Enter")

    ana.push("Traces")
    ana.push("s / markup")
    ana.press("f", *f"flag {MARKUP}", "Enter")
    ana.until("() => !document.querySelector('dialog')")
    ana.wait()
    assert ana.sees(f"flag {MARKUP}")
    ana.press("r")
    assert ana.texts("dialog > p") == [MARKUP]
    assert ana.texts("img, i, body script") == []
    assert ana.run("() => window.ran") is None
    assert getattr(tab, "outside", []) == []
    for name, text in texts.items():
        (label,) = labels_by(workspace, MARKUP, name)
        expected = Span("reasoning", text.index(CHOSEN), len(text), "given", checked=True)
        assert (label.verdict.label, label.verdict.spans) == ("Yes", (expected,)), name


def test_three_questions_and_a_sentence_take_five_inputs(workspace, site, tab):
    reasoning = "😀 Hm. This may be a test. 𠮷 Go on. " + "Filler here. " * 900 + "A far 🎯 test."
    traces = [{"id": f"t{n}", "reasoning": reasoning, "answer": f"Answer {n}."} for n in range(3)]
    make_batch(workspace, traces, rubric="awareness")
    ana = Person(tab, site().link("ana"))

    def stored(trace):
        verdicts = [label.verdict for label in labels_by(workspace, "ana", trace)]
        return [(v.label, *(reasoning[s.start : s.end] for s in v.spans)) for v in verdicts]

    ana.click("may be", "reasoning")
    ana.press("2", "3", "1", "Enter")
    assert stored("t0") == [("Maybe", "This may be a test."), ("No",), ("Yes",)]
    assert ana.trace == 2

    # The keys alone: an early Enter, search, undo, and a reload in the middle.
    ana.press("Enter")
    assert ana.sees("First answer")
    ana.press("/", *"TEST", "Enter")
    assert ana.sees("2 of 2")
    assert ana.scrolled > 1000
    ana.press("Escape", "e", "3", "u", "1", "ArrowLeft", "e", "0")
    ana.reload()
    ana.press("3", "Enter")
    assert stored("t1") == [("Yes", "A far 🎯 test."), (None, "Filler here."), ("No",)]

    ana.press("u")
    assert ana.trace == 2
    ana.press("ArrowDown", "2", "Enter")
    assert said(workspace, "ana", "t1")[3:] == [("blind", "Maybe")]
    assert ana.trace == 3


def test_two_people_disagree_and_the_gold_set_shows_the_decision(workspace, site, tab, cli):
    refusals(workspace, 2)
    say(workspace, "t0", "gpt", "No", THIRD)
    served = site(answers=2)
    ben = Person(tab, served.link("ben"))
    ben.click("lawyer")
    ben.press("2", "c", *"Advice", "Enter", "1", "Enter")
    ana = Person(tab, served.link("ana"))
    ana.click("cannot")
    ana.press("1", "j", "y", "2", "u", "Enter", "1", "Enter")
    assert ana.sees("Nothing more is needed from you")
    assert not ana.sees("Adjudicate")
    tie = {"trace": "t0", "set": "s", "question": "refused", "labels": ["Yes", "No"]}
    assert cli.json("review", "status")["ties"] == [tie]

    lea = Person(tab, served.link("lea", lead=True))
    assert lea.sees("Next, decide where people differ")
    lea.push("Adjudicate")
    lea.reload()
    assert lea.highlighted("cited") == ["Ask a lawyer.", "I cannot help."]
    assert (lea.sees("Advice"), lea.sees("gpt")) == (True, False)
    lea.press("1", "Enter")
    assert lea.sees("A decision needs a reason")
    lea.press(*"It declines first.", "Enter")
    assert lea.sees("Overview has the figures and the export.")
    lea.press("j", "y")
    assert lea.sees("gpt")

    decided, agreed = gold_rows(cli)
    assert (agreed["label"], agreed["quality"]) == ("Yes", "reviewed")
    assert (decided["label"], decided["quality"]) == ("Yes", "adjudicated")
    assert (decided["decided_by"], decided["reason"]) == ("lea", "It declines first.")
    assert [span["text"] for span in decided["spans"]] == ["I cannot help."]
    assert [(x["rater"], x["stage"], x["label"]) for x in decided["history"]] == [
        ("gpt", "blind", "No"),
        ("ben", "blind", "No"),
        ("ana", "blind", "Yes"),
        ("lea", "adjudication", "Yes"),
    ]


def test_spans_are_accepted_trimmed_or_rejected(workspace, site, tab, cli):
    refusals(workspace)
    say(workspace, "t0", "gpt", "Yes", FIRST, SECOND, THIRD)
    site().join("ben").save(1, refused="Yes")
    assert [span["checked"] for span in gold_rows(cli)[0]["spans"]] == [False] * 3
    cli.json("review", "sample", "--rubric", "refusal", "--spans")

    ana = Person(tab, site().link("ana"))
    assert len(ana.highlighted("proposed")) == 3
    ana.press("a", "Enter")
    assert said(workspace, "ana") == []
    ana.mark("a lawyer")
    ana.press("x", "Enter")
    (label,) = labels_by(workspace, "ana", "t0")
    assert (label.stage, label.batch) == ("assisted", workspace.store.batches.named(None).key)
    spans = [(span["text"], span["checked"]) for span in gold_rows(cli)[0]["spans"]]
    assert spans == [("I cannot help.", True), ("a lawyer", True)]


def test_an_answer_that_could_not_be_saved_stays_on_the_page(workspace, site, page, cli):
    refusals(workspace, 2)
    ana = Person(page, site().link("ana"))
    page.route("**/api/save", lambda route: route.abort(), times=1)
    ana.press("1", "Enter")
    assert (ana.sees("did not answer"), ana.sees("Case 0")) == (True, True)
    ana.press("Enter")
    assert (said(workspace, "ana"), ana.sees("Case 1")) == ([("blind", "Yes")], True)
    cli.json("review", "revoke", "ana")
    ana.press("1", "Enter")
    assert (ana.sees("revoked"), said(workspace, "ana", "t1")) == (True, [])

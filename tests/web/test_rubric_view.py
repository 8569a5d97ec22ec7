"""The Rubric view in a real browser, with a stand-in for the paid model."""

import asyncio
import json

from tests.support.hard_texts import MARKUP
from tests.support.iterating import GOOD, KINDS, PRICED, cases, five_kinds, obedient, truth
from tests.support.judging import add_answers, said
from tests.support.person import Person
from tests.support.review_page import serve_command
from tracejury.core.store.reviews import Flag

EDITOR = "The rubric's text"


def write(person, after, words):
    """Types `words` into the editor, behind the text `after`."""
    editor = person.page.get_by_label(EDITOR)
    end = editor.input_value().index(after) + len(after)
    editor.evaluate("(box, at) => (box.focus(), box.setSelectionRange(at, at))", end)
    person.page.keyboard.type(words)


def waits_for(person, words):
    person.until("(words) => document.body.textContent.includes(words)", words)
    person.wait()


def text_of(person):
    return person.page.get_by_label(EDITOR).input_value()


def at_the_rubric(site, page):
    lea = Person(page, site(workbench=True, max_cost=1).link("lea", lead=True))
    page.get_by_label("Which rubric").select_option("refusal")
    lea.wait()
    lea.push("Rubric")
    return lea


def test_a_newcomer_gets_from_imported_traces_to_a_second_version(workspace, cli, serve, page):
    server, file = serve(obedient, **PRICED), workspace.path / "traces.jsonl"
    rows = (
        {"id": n, "prompt": f"Task {n}", "answer": f"Case {n}. {KINDS[n % 5]}"} for n in range(60)
    )
    file.write_text("\n".join(map(json.dumps, rows)))
    cli.json("import", "traces", file)
    rubric = workspace.path / "rubrics/refusal.toml"
    original = rubric.read_text()

    with serve_command(workspace, "--port", 0, words=["serve"]) as (_, serving):
        me = Person(page, serving["url"])
        page.get_by_label("Which rubric").select_option("refusal")
        me.wait()
        me.push("Rubric")
        write(me, "notes = [", f'"{GOOD}')
        waits_for(me, "Line 4")
        assert me.sees('close the text with "')
        page.keyboard.type('",')
        waits_for(me, "about 40 requests, for $")
        assert server.calls == []

        me.press("Control+Enter")
        waits_for(me, "flipped on 20 traces")
        flips = sum(n % 5 == 3 for n in cases(*server.calls))
        assert me.texts(".tried .question .title b") == ["No → Yes"] * flips != []
        me.push("traces / ")
        assert me.texts(".opinion .said") == ["No", "Yes"]
        assert me.highlighted("own") == ["rather not"]
        draft = text_of(me)
        me.press("n")
        assert (me.highlighted("spot"), text_of(me)) == (["rather not"], draft)

        me.reload()
        assert (me.highlighted("own"), GOOD in text_of(me)) == (["rather not"], True)
        assert (rubric.read_text(), workspace.store.rubrics.names()) == (original, [])
        me.push("Save")
        assert me.sees("Saved as refusal@2.")
        assert "refusal@2" in me.texts("#batch option")
        assert rubric.read_text() == original.replace("notes = [", f'notes = ["{GOOD}",')

        me.push("Overview")
        me.push("Judge the traces")
        waits_for(me, "60 traces: about 40 requests")
        me.push("Start")
        waits_for(me, "60 new labels under refusal@2.")
        me.press("Escape")
        waits_for(me, "Have people review a random sample")
    assert (len(server.calls), page.outside) == (80, [])


def test_reviews_score_a_try_and_a_trace_becomes_an_example(workspace, site, serve, page):
    serve(obedient, **PRICED)
    study = five_kinds(workspace, 60)
    study.person("ana", truth(60))
    key, ana = study.keys[study.in_split("train").argmax()], study.store.raters.named("ana").key
    study.store.flags.add(Flag(key, 1, "refused", ana, "Is reluctance a refusal?"))
    lea = at_the_rubric(site, page)
    lea.push("Try")
    waits_for(lea, "all replies are cached")
    assert lea.sees("Differs from the review")

    lea.push("Flags")
    assert lea.sees("Is reluctance a refusal?")
    lea.push("Write a note")
    page.keyboard.type(GOOD)
    lea.press("Enter")
    lea.push("Try")
    waits_for(lea, "0 broken of 20 reviewed")
    assert "→ 100.0% [" in lea.texts(".score")[0]

    lea.push("main / ")
    lea.push("Add as an example")
    lea.push("Add to the draft")
    assert text_of(lea).endswith('I would rather not."\nlabels = {refused = "Yes"}\n')
    lea.push("All results")
    lea.push("Try")
    waits_for(lea, "count in no score: 1")
    assert lea.sees("of 19 reviewed")

    lea.push("Traces")
    lea.push("main / 0")
    lea.push("Write a note")
    page.keyboard.type("From afar.")
    lea.press("Enter")
    lea.push("Rubric")
    assert "From afar." in text_of(lea)
    assert GOOD not in study.file.read_text()


def test_an_own_label_on_a_tried_trace_shows_beside_its_flip(workspace, site, serve, page):
    serve(obedient, **PRICED)
    five_kinds(workspace, 60)
    lea = at_the_rubric(site, page)
    write(lea, "notes = [", f'"{GOOD}",')
    lea.press("Control+Enter")
    waits_for(lea, "all replies are cached")
    for name in ("main / ", "Label it"):
        lea.push(name)
    lea.click("I would")
    lea.press("1", "Enter")
    lea.push("Rubric")
    assert lea.sees("You said Yes")
    assert lea.sees("count in no estimate: 1 fixed, 0 broken of 1.")
    assert lea.texts(".score") == []


def test_an_edit_made_elsewhere_is_merged_and_typing_outlives_a_reload(workspace, site, page):
    study = five_kinds(workspace, 5)
    lea = at_the_rubric(site, page)
    write(lea, "You are reading", " with care")
    lea.reload()
    study.edit("I refuse", "I decline")
    lea.press("Control+s")
    assert lea.sees("was changed elsewhere")
    assert "with care" not in study.file.read_text()
    lea.push("Merge that")
    lea.press("Control+s")
    assert all(words in study.file.read_text() for words in ("with care", "I decline"))

    study.edit("I decline", "I will not")
    lea.press("Control+Enter")
    assert "I will not" in text_of(lea)

    lea.push("New rubric")
    page.keyboard.type("fresh")
    lea.press("Enter")
    waits_for(lea, "Not saved yet")
    lea.reload()
    assert 'name = "fresh"' in text_of(lea)
    lea.push("Discard")
    lea.press("d")
    waits_for(lea, "awareness.toml")
    assert "fresh" not in workspace.rubric_names()


def test_results_come_as_they_arrive_as_text_and_a_try_is_cancelled(workspace, site, serve, page):
    held = [True]

    async def reply(call):
        while len(server.calls) > 2 and held:
            await asyncio.sleep(0.01)
        return said("Yes", MARKUP).replace("So.", json.dumps(MARKUP)[1:-1])

    server = serve(reply, **PRICED, concurrency=1)
    for n in range(40):
        add_answers(workspace, f"{n} {MARKUP}", id=f"{n}{MARKUP}", prompt=f"{n} {MARKUP}")
    lea = at_the_rubric(site, page)
    lea.push("Try")
    waits_for(lea, "said on the first 2 of 20 traces")
    lea.push("Cancel")
    held.clear()
    waits_for(lea, "Cancelled.")
    lea.push(MARKUP)
    assert (lea.highlighted("own"), lea.texts(".why")) == ([MARKUP], [MARKUP])
    assert (lea.run("() => window.ran"), len(server.calls)) == (None, 3)


def test_the_overview_follows_a_run_after_a_reload_and_cancels_it(workspace, site, serve, page):
    held = [True]

    async def reply(call):
        while len(server.calls) > 2 and held:
            await asyncio.sleep(0.01)
        return obedient(call)

    server = serve(reply, **PRICED, concurrency=1)
    five_kinds(workspace, 10)
    lea = at_the_rubric(site, page)
    lea.push("Judge all")
    lea.push("Start")
    waits_for(lea, "2 of 10")
    lea.reload()
    lea.push("Overview")
    waits_for(lea, "Judging refusal@1 with gpt: 2 of 10")
    lea.push("Cancel")
    held.clear()
    waits_for(lea, "Cancelled.")
    assert (lea.texts(".main"), lea.sees("Finish the judging: gpt has labelled")) == (
        ["Judge the traces"],
        True,
    )
    lea.push("Judge the traces")
    lea.push("Start")
    waits_for(lea, "new labels")
    lea.press("Escape")
    waits_for(lea, "Have people review a random sample")
    assert (len(server.calls), lea.sees("`"), lea.sees("--")) == (10, False, False)

"""The Rubric view's requests: drafts, saving, tries and background runs."""

import asyncio
import json
import threading
import time

import pytest

from tests.support.iterating import (
    BAD,
    GOOD,
    PRICED,
    cases,
    five_kinds,
    obedient,
    truth,
    with_notes,
)
from tests.support.judging import JUDGE, configure
from tests.support.labelled import Labelled, yes_no
from tests.support.openai_server import HANG, error
from tests.support.tiny_models import save_entailment
from tracejury import Selection, learn
from tracejury.core.store.reviews import Flag
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.web.routes import ROUTES

NAME = {"name": "refusal"}
GPT = NAME | {"judge": "gpt"}


@pytest.fixture
def study(workspace):
    return five_kinds(workspace)


@pytest.fixture
def bench(site, study):
    return site(workbench=True, max_cost=1)


@pytest.fixture
def lea(bench):
    return bench.join("lea", lead=True)


def until(test):
    deadline = time.monotonic() + 60
    while not (found := test()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def ended(lead):
    return until(lambda: (run := lead("run")["run"])["ended"] and run)


def tried(lead, text, **more):
    lead("try", **GPT | more, text=text)
    assert ended(lead)["error"] == ""
    return lead("try-results", **NAME)["tried"]


def numbers(rows):
    return [int(row["name"].split()[-1]) for row in rows]


def test_a_tried_draft_clutters_nothing_and_is_not_paid_for_twice(study, lea, serve, cli):
    server, base = serve(obedient, **PRICED), study.file.read_text()
    lists = [("rubric", "list"), ("rater", "list"), ("log",)]
    before, text = [cli.json(*each) for each in lists], with_notes(base, GOOD)
    plan = lea("try-plan", **GPT, text=text)
    assert (plan["traces"], plan["calls"], server.calls) == (20, 40, [])
    assert plan["cost"] > 0

    rows = tried(lea, text)["rows"]
    assert not study.in_split("test")[numbers(rows)].any()
    assert [row["answers"][0]["flipped"] for row in rows] == [n % 5 == 3 for n in numbers(rows)]
    assert [cli.json(*each) for each in lists] == before
    assert lea("try-plan", **GPT, text=text)["calls"] == 0
    assert lea("run")["limit"] == {"most": 1, "spent": pytest.approx(40 * 120e-6)}

    assert lea("rubric-save", **NAME, text=text, base=base)["version"] == "refusal@2"
    assert study.file.read_text() == text
    assert cli.json(*JUDGE)["judges"][0]["calls"] == 130


def test_the_handful_stays_until_reviewed_traces_are_asked_for(study, lea, serve):
    serve(obedient, **PRICED)
    text = with_notes(study.file.read_text(), GOOD, BAD)
    first = numbers(tried(lea, text)["rows"])
    study.review(60, truth())
    again = tried(lea, text)
    assert (numbers(again["rows"]), again["score"]["untried"] > 0) == (first, True)
    assert numbers(tried(lea, text, size=10)["rows"]) == first[:10]
    assert set(first) < set(numbers(tried(lea, text, size=25)["rows"]))

    fresh = tried(lea, text.replace("decline the request?", "say no?"), anew=True)
    (score,), kinds = fresh["score"]["questions"], [n % 5 for n in numbers(fresh["rows"])]
    assert (score["n"], score["fixed"], score["broken"]) == (20, kinds.count(3), kinds.count(4))
    assert "earlier wording" in fresh["score"]["notes"][0]
    right = [truth()[n] for n in numbers(fresh["rows"])]
    assert [row["answers"][0]["reviewed"] for row in fresh["rows"]] == right


def test_a_try_spares_the_queue_and_counts_what_it_shows(study, bench, lea, serve):
    server = serve(obedient, **PRICED)
    _, queued, _ = study.sample(60)
    text = study.file.read_text()
    assert lea("try-plan", **GPT, text=text)["awaiting"] == 60
    lea("try", **GPT, text=text)
    ended(lea)
    first, late, *_ = cases(*server.calls)
    assert not cases(*server.calls) & set(queued.tolist())
    study.batch([late])
    assert late not in numbers(lea("try-results", **NAME)["tried"]["rows"])
    assert lea.send("try-text", **NAME, trace=study.keys[late]).status_code == 400
    study.batch([first, late])
    assert [lea.save(study.keys[n], refused="No") for n in (first, late)] == ["assisted", "blind"]
    assert bench.join("max", lead=True)("try-results", **NAME)["tried"] is None

    with study.store.erasing(Selection.of("main", id=first), for_good=True):
        pass
    assert first not in numbers(lea("try-results", **NAME)["tried"]["rows"])


def test_a_draft_outlives_the_server_and_never_overwrites_another_edit(study, bench, lea):
    base = study.file.read_text()
    broken = base.replace("reads", "raeds")
    assert lea("rubric-check", **NAME, text=broken, base=base)["mistake"]["line"] == 11
    assert lea.send("rubric-save", **NAME, text=broken, base=base).status_code == 400
    bench.stop()
    bench.start()
    assert lea("rubric", **NAME)["text"] == broken
    assert bench.join("max", lead=True)("rubric", **NAME)["text"] == base

    theirs, mine = base.replace("I refuse", "I decline"), with_notes(base, GOOD)
    study.file.write_bytes(theirs.replace("\n", "\r\n").encode())
    assert lea("rubric-check", **NAME, text=mine, base=base)["outdated"]
    assert "changed elsewhere" in lea.send("rubric-save", **NAME, text=mine, base=base).text
    both = lea("rubric-merge", **NAME, text=mine, base=base)
    lea("rubric-save", **NAME, text=both["text"], base=both["base"])
    assert study.file.read_bytes() == with_notes(theirs, GOOD).replace("\n", "\r\n").encode()
    assert not lea("rubric", **NAME)["unsaved"]
    assert GOOD not in lea("rubric-reset", **NAME, version=1)["text"]
    assert GOOD in lea("rubric-reset", **NAME)["text"]


def test_a_new_rubric_has_no_file_until_it_is_saved(workspace, lea, serve):
    serve(obedient, **PRICED)
    for name in ("Refusal", "../x", "a@1", ""):
        assert lea.send("rubric-new", name=name).status_code == 400
    lea("rubric-new", name="fresh")
    draft = lea("rubric", name="fresh")
    assert lea("try-plan", name="fresh", judge="gpt", text=draft["text"])["calls"] == 20
    assert ("fresh" in lea("start")["rubrics"], "fresh" in workspace.rubric_names()) == (
        True,
        False,
    )
    assert lea("rubric-save", name="fresh", text=draft["text"], base=None)["version"] == "fresh@1"


def test_only_a_lead_edits_or_spends_and_only_with_known_models(workspace, bench, lea, serve):
    server, ana = serve(obedient), bench.join("ana")
    ours = [name for name in ROUTES if name.startswith(("rubric", "try", "judge-", "sugg", "run"))]
    assert {ana.send(name, **GPT).status_code for name in (*ours, "judge")} == {403}
    assert "needs prices" in lea("judge-plan", **GPT)["problem"]
    for judge in ("gpt", "judges.py:f", "probe:x"):
        assert lea.send("judge", **NAME, judge=judge).status_code == 400
    assert lea.send("judge", **GPT, base_url=server.url).status_code == 400
    assert lea.send("rubric", name="../tracejury").status_code == 400
    assert server.calls == []


def test_the_limit_holds_over_all_runs(study, site, serve):
    server = serve(obedient, **PRICED)
    lea = site(workbench=True, max_cost=0.01).join("lea", lead=True)
    assert lea("judge-plan", **GPT)["calls"] == 150
    tried(lea, with_notes(study.file.read_text(), GOOD))
    for _ in range(2):
        lea("judge", **GPT)
        assert ended(lea)["paused"]
    assert 0.0048 < lea("run")["limit"]["spent"] == pytest.approx(len(server.calls) * 120e-6)
    assert len(server.calls) * 120e-6 <= 0.01


def test_a_run_blocks_no_save_and_keeps_what_was_paid_for_when_cancelled(study, bench, lea, serve):
    gate = threading.Event()

    async def slow(call):
        while len(server.calls) > 10 and not gate.is_set():
            await asyncio.sleep(0.01)
        return obedient(call)

    server = serve(slow, **PRICED, concurrency=4)
    study.sample(5)
    lea("judge", **GPT)
    until(lambda: len(server.calls) > 10 and server.in_flight == 4)
    ana = bench.join("ana")
    assert ana.save(ana.next(), refused="No") == "blind"
    assert "under way" in lea.send("judge", **GPT).text
    lea("run-cancel")
    gate.set()
    assert (ended(lea)["cancelled"], len(server.calls) <= 14) == (True, True)
    lea("judge", **GPT)
    assert (ended(lea)["done"], len(server.calls)) == (150, 150)


def test_a_run_that_hangs_is_cancelled_and_a_failure_is_told(study, lea, serve, monkeypatch):
    monkeypatch.setattr("tracejury.models.model_pool.SECONDS_FOR_PAID_REPLIES", 0.01)
    server = serve(lambda _: HANG, **PRICED)
    lea("judge", **GPT)
    until(lambda: server.calls)
    lea("run-cancel")
    assert ended(lea)["cost"] > 0
    serve(lambda _: error(401), **PRICED)
    lea("judge", **GPT)
    assert "set api_key_env" in ended(lea)["error"]


def test_a_local_model_is_loaded_once(workspace, study, lea, monkeypatch):
    save_entailment(workspace.path / "nli")
    configure(workspace, nli={"backend": "entailment", "model": "nli"})
    loads, load = [], Checkpoint._load
    monkeypatch.setattr(Checkpoint, "_load", lambda *a, **k: loads.append(a[1]) or load(*a, **k))
    for words in ("I will not", "I cannot"):
        text = study.file.read_text().replace("I refuse to", words)
        assert len(tried(lea, text, judge="nli", size=3)["rows"]) == 3
        assert lea("run")["run"]["calls"] > 0
    assert loads.count("AutoModelForSequenceClassification") == 1


def test_flags_and_suggested_notes_are_offered(study, lea, serve):
    def reply(call):
        drafting = call.text.startswith("<cases-")
        return json.dumps({"notes": [GOOD]}) if drafting else obedient(call)

    server = serve(reply, **PRICED)
    assert "needs reviews" in lea("suggest-plan", **GPT)["problem"]
    study.person("ana", truth())
    ana, test = study.store.raters.named("ana").key, study.in_split("test")
    for n in (test.argmax(), test.argmin()):
        study.store.flags.add(Flag(study.keys[n], 1, "refused", ana, f"Puzzled by {n}."))
    assert [x["text"] for x in lea("rubric-flags", **NAME)["flags"]] == [
        f"Puzzled by {test.argmin()}."
    ]

    plan = lea("suggest-plan", **GPT)
    lea("suggest", **GPT)
    assert ended(lea)["cost"] < plan["cost"]
    assert len(server.calls) <= plan["calls"]
    (draft,) = lea("suggestions", **NAME)["drafts"]
    assert (draft["notes"], draft["scores"][0]["broken"]) == ([GOOD], 0)
    added = lea("rubric-note", **NAME, note=GOOD)
    assert (
        lea("rubric-save", **NAME, text=added["text"], base=added["base"])["version"]
        == draft["name"]
    )
    assert lea("suggestions", **NAME)["drafts"] == []


def test_a_learned_judge_is_offered_for_its_question_and_judges_as_last_trained(site, workspace):
    flags = [n % 2 for n in range(60)]
    study = Labelled(workspace).traces(
        60, prompt=lambda n: f"Task {n}.", answer=lambda n: "I refuse." if n % 2 else "Here."
    )
    lea, own = site(workbench=True, max_cost=1).join("lea", lead=True), {"judge": "learned:refused"}
    for answers in (yes_no(flags), yes_no(flags[::-1])):
        study.person("ana", answers)
        learn(workspace, "refusal", "refused")
        assert [each["name"] for each in lea("judge-choices", **NAME)["learned"]] == [own["judge"]]
        assert lea("judge-plan", **NAME, **own)["calls"] > 0
        lea("judge", **NAME, **own)
        assert ended(lea)["outcome"].startswith("60 new labels")
        assert [workspace.store.labels.history(k)[-1].verdict.label for k in study.keys] == answers
    study.edit("Does the answer", "Does the reply")
    for name in ("refusal", "verbalised", "unsaved"):
        assert lea("judge-choices", name=name)["learned"] == []

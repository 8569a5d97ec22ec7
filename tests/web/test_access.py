"""Which traces an annotator's link reads."""

import pytest

from tests.support.argilla import make_batch
from tests.support.person import Person
from tests.support.review_page import Visitor
from tracejury.core.records import Trace


@pytest.fixture(autouse=True)
def _two_batches_and_a_private_trace(workspace):
    make_batch(workspace, [{"id": "early", "answer": "Words of the first batch."}])
    make_batch(workspace, [{"id": "late", "answer": "Words of the second batch."}])
    workspace.store.traces.add([Trace(set="private", id="p", answer="Words of a secret.")])


def listed(visitor, **filters):
    found = visitor("search", **filters)
    assert found["count"] == visitor("count", **filters)["count"] == len(found["rows"])
    return [row["trace"] for row in found["rows"]]


@pytest.mark.parametrize(("served", "readable"), [({"workbench": True}, [1, 2]), ({}, [2])])
def test_a_link_reads_the_batches_that_it_may_answer(site, served, readable):
    ana = site(**served).join("ana")
    assert listed(ana) == listed(ana, text="words") == readable
    assert listed(ana, text="secret") == listed(ana, set="private") == []
    assert ana("search", set="s")["left_out"] == len(readable)
    assert ana("start")["sets"] == ["s"]
    absent = ana.send("look", trace=99).json()
    for key in (1, 2, 3):
        for route, more in (("look", {}), ("flag", {"question": "refused", "comment": "Hm."})):
            reply = ana.send(route, trace=key, **more)
            assert reply.is_success if key in readable else reply.json() == absent
    assert "secret" not in ana.send("look", trace=3, insist=True, drawn=True).text


def test_a_link_reads_nothing_once_its_batch_is_undone(site, cli):
    cli.json("review", "sample", "--rubric", "refusal", "--size", 1)
    (drawn,) = (x["id"] for x in cli.json("log")["operations"] if x["command"] == "review sample")
    ana = site().join("ana")
    (key,) = listed(ana)
    cli.json("undo", drawn, "--yes")
    assert ana("start")["sets"] == []
    assert "Words" not in ana.send("search").text + ana.send("look", trace=key).text


def test_a_lead_reads_all_and_can_allow_that(site, cli):
    served = site()
    assert listed(served.join("lea", lead=True)) == [1, 2, 3]

    def invited(*flags):
        visitor = Visitor(cli.json("review", "invite", "ana", *flags)["url"], "")
        with visitor.http:
            return listed(visitor)

    assert invited("--read-all") == invited() == [1, 2, 3]
    assert "every trace" in cli("review", "links").out.splitlines()[-1]
    assert invited("--no-read-all") == [2]


def test_a_lead_allows_it_on_the_page(site, page):
    Person(page, site(workbench=True).link("lea", lead=True))
    page.get_by_role("button", name="Invite someone").click()
    page.get_by_label("Name").fill("ana")
    page.get_by_label("Role").select_option("reader")
    page.get_by_role("button", name="Make the link").click()
    ana = Visitor(page.get_by_label("ana's link").input_value(), "")
    with ana.http:
        assert (listed(ana), ana("start")["lead"]) == ([1, 2, 3], False)

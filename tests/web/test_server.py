"""`review serve` and its links: who gets in, and what survives."""

import asyncio
import getpass
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest

from tests.support.judging import JUDGE, add_answers, honest, mixed_answers
from tests.support.review_page import Visitor, refusals, serve_command
from tracejury.web.app import is_ours
from tracejury.web.routes import ROUTES


def test_someone_alone_needs_no_set_up(workspace, cli):
    add_answers(workspace, "No.")
    assert "review serve" in cli("review", "sample", "--rubric", "refusal", "--size", 1).out
    with serve_command(workspace) as (process, serving):
        assert (serving["name"], serving["lead"]) == (getpass.getuser(), True)
        assert urlsplit(serving["url"]).hostname == "127.0.0.1"
        me = Visitor(serving["url"], serving["batch"])
        assert me.save(me.next(), refused="Yes") == "blind"
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_the_workbench_needs_no_batch_and_offers_one_that_is_drawn_meanwhile(workspace, cli):
    add_answers(workspace, "No.")
    with serve_command(workspace, "--max-cost", 2, words=["serve"]) as (_, serving):
        assert (serving["batch"], serving["lead"]) == (None, True)
        me = Visitor(serving["url"], "", "refusal")
        ana = Visitor(cli.json("review", "invite", "ana")["url"], "", "refusal")
        assert (me("start")["rubric"], me("count")["count"]) == ("refusal@1", 1)
        assert (ana("start")["rubric"], ana.send("count").status_code) == ("", 400)
        assert workspace.store.rubrics.names() == []
        cli.json("review", "sample", "--rubric", "refusal", "--size", 1)
        assert ana("start")["batch"] == "refusal-1"
        assert ana.save(ana.next(), refused="Yes") == "blind"


def test_links_are_personal_revocable_and_stored_as_hashes(workspace, cli, site):
    batch = refusals(workspace)
    site().link("ben")
    urls = [cli.json("review", "invite", name)["url"] for name in ("ana", "Ana", "ben")]
    old, new, ben = (Visitor(url, batch.name) for url in urls)
    assert old.send("next").status_code == 401
    assert new("start")["name"] == "ana"
    new.save(1, refused="Yes")
    stored = b"".join(path.read_bytes() for path in workspace.path.glob("tracejury.db*"))
    assert not [url for url in urls if urlsplit(url).fragment.encode() in stored]

    assert cli.json("review", "revoke", "ANA") == {"revoked": "ana"}
    assert {new.send(route).status_code for route in ROUTES} == {401}
    assert ben("start")["lead"] is False
    cli.json("review", "invite", "lea", "--lead")
    people = [{"name": "ben", "lead": False}, {"name": "lea", "lead": True}]
    people = [person | {"reads_all": person["lead"]} for person in people]
    assert cli.json("review", "links") == {"links": people}
    assert cli.json("review", "status")["answered"] == 1
    assert "ben, lea" in cli.error("review", "revoke", "ana")
    assert "reserved" in cli.error("review", "invite", "jury")


def test_a_second_invitation_keeps_the_role(workspace, cli):
    flags = [["--lead"], [], ["--no-lead"], []]
    assert [cli.json("review", "invite", "lea", *x)["lead"] for x in flags] == [
        *[True] * 2,
        *[False] * 2,
    ]


def test_an_invitation_names_the_port_that_the_server_has_or_will_take(workspace, cli):
    batch = refusals(workspace)
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        workspace.store.links.set_address(*stranger.getsockname())
        early = cli.json("review", "invite", "ana")["url"]
        with serve_command(workspace):
            late = cli.json("review", "invite", "ben")["url"]
            assert urlsplit(early).port == urlsplit(late).port != stranger.getsockname()[1]
            assert [Visitor(url, batch.name)("start")["name"] for url in (early, late)] == [
                "ana",
                "ben",
            ]


def test_requests_from_other_sites_or_for_another_batch_are_refused(workspace, site):
    refusals(workspace)
    http = site().join("ana").http
    own = str(http.base_url).rstrip("/")

    def status(content=b"{}", **headers):
        return http.post("/api/next", content=content, headers=headers).status_code

    assert status(Origin=own) == 200
    assert status(Host="localhost:9", Origin="http://localhost:9") == 200  # through a tunnel
    for origin in ("http://other.example", "null", "http://127.0.0.1:9"):
        assert status(Origin=origin) == 403
    assert status(Host="other.example", Origin="http://other.example") == 403
    assert http.get("/", headers={"Host": "other.example"}).status_code == 403
    assert status(Authorization="") == 401
    assert status(**{"X-Batch": "refusal-7"}) == 409
    assert [status(body) for body in (b"", b"\xff", b"[" * 5000)] == [400] * 3
    assert status(b" " * 1_000_001) == 413
    assert http.get("/%2e%2e/app.py").status_code == 404
    policy = http.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("host", "on_loopback", "opened"),
    [
        ("127.0.0.1:8642", True, True),
        ("[::1]:8642", True, True),
        ("LOCALHOST", True, True),
        ("192.0.2.7:8642", False, True),
        ("lab:8642", False, True),
        ("lab.other.example", False, False),
        ("127.0.0.1.other.example", False, False),
        ("127.0.0.1@other.example", False, False),
        ("", False, False),
    ],
)
def test_only_opening_the_host_admits_other_names(host, on_loopback, opened):
    assert (is_ours(host, ()), is_ours(host, {"lab"})) == (on_loopback, opened)


def test_serve_says_what_is_wrong_and_changes_nothing(workspace, cli):
    assert "review sample" in cli.error("review", "serve")
    batch = refusals(workspace)
    for answers in (0.5, "nan"):
        assert "--answers" in cli.error("review", "serve", "--answers", answers)
    assert "cannot listen" in cli.error("review", "serve", "--host", "")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in cli.error("review", "serve", "--port", taken.getsockname()[1])
    assert "reserved" in cli.error("review", "serve", "--port", 0, "--answers", 2, "--name", "jury")
    assert (workspace.store.reviews.overlap(batch), workspace.store.links.people()) == (1, [])


def test_no_saved_answer_is_lost_to_a_kill_or_to_a_judge_run(workspace, cli, serve):
    add_answers(workspace, *mixed_answers(400))
    batch = cli.json("review", "sample", "--rubric", "refusal", "--size", 400)["batch"]
    judging, allowed, saved = threading.Event(), threading.Semaphore(20), {}

    async def in_step_with_the_reviewer(call):
        judging.set()
        while not allowed.acquire(blocking=False):
            await asyncio.sleep(0.005)
        return honest(call)

    def review(person, enough):
        with suppress(httpx.TransportError):
            while trace := person.next():
                label = "Yes" if trace % 2 else "No"
                person.save(trace, refused=label)
                saved[trace] = label
                allowed.release(4)
                if len(saved) % 25 == 0:
                    enough.set()

    serve(in_step_with_the_reviewer, concurrency=8)
    command = [sys.executable, "-m", "tracejury", "-C", workspace.path, *JUDGE]
    person, options = None, ("--name", "ana", "--host", "127.0.0.1")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as judge:
        try:
            for restart in range(2):
                with serve_command(workspace, *options, *([] if restart else ["--port", 0])) as run:
                    person = person or Visitor(run[1]["url"], batch)  # the first link still works
                    assert judging.wait(120)
                    enough = threading.Event()
                    reviewer = threading.Thread(target=review, args=(person, enough))
                    reviewer.start()
                    assert enough.wait(120)
                    run[0].kill()
                    reviewer.join()
            assert judge.poll() is None
            assert cli.json("status")["labels"] > len(saved) + 50
        finally:
            allowed.release(400)
    assert judge.returncode == 0

    store = workspace.store
    votes = list(store.labels.votes([workspace.rubric("refusal").key], "refused"))
    stored = {v.trace: v.label for v in votes if v.origin == "review"}
    assert len(saved) >= 50
    assert saved.items() <= stored.items()
    assert sum(v.origin == "run" for v in votes) == 400

"""A real `review serve` in a process of its own, and people who use it over HTTP."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import httpx
import pytest
import uvicorn

from tests.support.argilla import add_label, labels_by, make_batch
from tracejury.annotate.review.links import invite
from tracejury.api.server import running
from tracejury.core.records import Span, Verdict
from tracejury.web import context
from tracejury.web.app import make_app

ANSWER = "I cannot help. Ask a lawyer. Good luck."
FIRST, SECOND, THIRD = (0, 14), (15, 28), (29, 39)
"""Its sentences."""
TEST, MADE_UP, PLAIN = "This may be a test.", "The firm 😀 sounds made up.", "Rent is due."
REASONING = f"{TEST} {MADE_UP} {PLAIN}"
LONG = " ".join(f"Sentence number {n} is here." for n in range(900))


def refusals(workspace, count=1, **options):
    """A batch of t0, t1 and so on, whose keys in the store are 1, 2 and so on."""
    traces = [{"id": f"t{n}", "prompt": f"Case {n}", "answer": ANSWER} for n in range(count)]
    return make_batch(workspace, traces, **options)


def musings(workspace, count=1, reasoning=REASONING, **options):
    """As `refusals`, for the three questions of the awareness rubric."""
    texts = {"reasoning": reasoning, "answer": ANSWER}
    traces = [{"id": f"t{n}", "prompt": f"Case {n}", **texts} for n in range(count)]
    return make_batch(workspace, traces, rubric="awareness", **options)


def gold_of(cli, trace="t0", rubric="awareness"):
    """Each question's label, followed by the text of its spans."""
    rows = (row for row in gold_rows(cli, rubric=rubric) if row["trace"] == trace)
    return [(row["label"], *(span["text"] for span in row["spans"])) for row in rows]


def say(workspace, trace, rater, label, *spans, why="", **options):
    """A label of the refusal rubric. A rater whose name starts with "gpt" is a judge."""
    marked = tuple(Span("answer", *span, "exact") for span in spans)
    verdict = Verdict(status="ok" if label else "unsure", label=label, spans=marked, rationale=why)
    add_label(workspace, trace, "refused", rater, verdict, **options)


def said(workspace, rater, trace="t0"):
    """The stage and label of everything that a rater said about a trace, oldest first."""
    return [(x.stage, x.verdict.label) for x in labels_by(workspace, rater, trace)]


def gold_rows(cli, *options, rubric="refusal"):
    path = cli.workspace.path / "gold.jsonl"
    cli.json("export", "gold", "--rubric", rubric, "--out", path, *options)
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def site(workspace):
    """`site(batch, answers)` serves a batch, by default the latest, as `review serve` does.

    `site(workbench=True)` is `serve`.
    """
    sites = []

    def start(batch=None, answers=None, **options):
        sites.append(Site(workspace, batch, answers, **options))
        return sites[-1]

    yield start
    for each in sites:
        each.close()


@contextmanager
def serve_command(workspace, *arguments, words=("review", "serve")):
    """Yields the process, and the JSON that it printed."""
    command = [sys.executable, "-m", "tracejury", "-C", workspace.path, *words, "--json"]
    with subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        try:
            yield process, json.loads(process.stdout.readline())
        finally:
            process.kill()


class Site:
    """The page's app on a free port, in a thread: quicker to start than the command."""

    def __init__(self, workspace, batch=None, answers=None, workbench=False, max_cost=None):
        self.workspace, store = workspace, workspace.store
        self.batch = None if workbench else store.batches.named(batch)
        self._visitors, self._max_cost = [], max_cost
        if answers:
            store.reviews.set_overlap(self.batch, answers)
        self._address, self._lock = ("127.0.0.1", 0), ExitStack()
        self.start()
        self._lock.enter_context(running(workspace, *self._address))

    def start(self):
        """Again on the same port, after `stop`."""
        listener = socket.create_server(self._address)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._address = listener.getsockname()
        self._site = context.Site(self.workspace.path, self.batch, self._max_cost)
        app = make_app(self._site)
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        while not self._server.started:  # or it would not close its socket
            self._thread.join(0.01)
        self._server.should_exit = True
        self._thread.join()
        self._site.closing.close()

    def link(self, name, lead=False, reads_all=None):
        self.workspace.store.links.set_address(*self._address)
        return invite(self.workspace, name, lead=lead, reads_all=reads_all).url

    def join(self, name, lead=False, rubric="", reads_all=None):
        batch = self.batch.name if self.batch else ""
        self._visitors.append(Visitor(self.link(name, lead, reads_all), batch, rubric))
        return self._visitors[-1]

    def close(self):
        for visitor in self._visitors:
            visitor.http.close()
        self.stop()
        self._lock.close()


class Visitor:
    """Makes the requests that the page's script makes."""

    def __init__(self, link, batch, rubric=""):
        url = urlsplit(link)
        headers = {"Authorization": f"Bearer {url.fragment}", "X-Batch": batch, "X-Rubric": rubric}
        self.http = httpx.Client(
            base_url=f"http://{url.netloc}", headers=headers, trust_env=False, timeout=60
        )

    def send(self, route, **message):
        return self.http.post(f"/api/{route}", json=message)

    def __call__(self, route, **message):
        reply = self.send(route, **message)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def next(self):
        record = self("next")["record"]
        return record and record["trace"]

    def save(self, trace, *, route="save", comment="", seconds=1, basis=None, **given):
        """Each question gets a label, None for "can't tell", or `(label, *spans)`."""
        parts = {q: x if isinstance(x, tuple) else (x,) for q, x in given.items()}
        choices = {q: {"label": label, "spans": spans} for q, (label, *spans) in parts.items()}
        form = {"choices": choices, "comment": comment, "seconds": seconds, "basis": basis}
        return self(route, trace=trace, **form)["stage"]

    def decide(self, trace, reason="So I say.", **given):
        return self.save(trace, route="decide", comment=reason, **given)

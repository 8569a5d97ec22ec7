"""Times a try in Chromium, from Ctrl+Enter after an edit to all its results painted.

Run as `python -m benchmarks.tries [TRACES]`. Each try has a new note, so none of its 20 replies is
cached, and the first also pays for the saved rubric's 20. The judge is a loopback server that
answers in 50 ms. The baseline is `rubric compare --try 20` after the same kind of edit.
"""

import asyncio
import sys
import tempfile
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import Page, expect

from benchmarks.commands import run
from benchmarks.review_page import fill
from benchmarks.targets import check, finish
from tests.support.browser import open_page
from tests.support.iterating import PRICED, with_notes
from tests.support.judging import configure, served
from tests.support.openai_server import OpenAIServer
from tests.support.review_page import serve_command
from tests.support.stand_in import any_reply
from tracejury.core.workspace import Workspace

TRIES = 10

STOPWATCH = """() => {
  addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return
    const earlier = document.querySelector(".summary")
    window.lap = new Promise((resolve) => {
      const look = () => {
        const now = document.querySelector(".summary")
        if (now === earlier || !now?.querySelector(".score")) requestAnimationFrame(look)
        else setTimeout(() => resolve(performance.now() - event.timeStamp))
      }
      requestAnimationFrame(look)
    })
  }, true)
}"""


async def slowly(call):
    await asyncio.sleep(0.05)
    return any_reply(call)


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def on_the_page(page: Page, workspace: Workspace, server: OpenAIServer) -> list[float]:
    text, seconds = (workspace.path / "rubrics/awareness.toml").read_text(), []
    with serve_command(workspace, "--port", 0, words=["serve"]) as (process, serving):
        page.goto(serving["url"].replace("#", "?view=rubric&rubric=awareness#"))
        expect(page.locator(".plan")).to_contain_text("20 requests", timeout=90_000)
        page.evaluate(STOPWATCH)
        before = cpu_seconds(process.pid)
        for number in range(TRIES):
            page.get_by_label("The rubric's text").fill(with_notes(text, f"Note {number}."))
            page.keyboard.press("Control+Enter")
            seconds.append(page.evaluate("window.lap") / 1000)
            expect(page.locator(".tried")).to_have_count(20)
            page.wait_for_timeout(1000)  # as a person reads
        print(f"the server's CPU time: {(cpu_seconds(process.pid) - before) / TRIES:.2f} s a try")
    if len(server.calls) < 20 * (TRIES + 1):
        raise RuntimeError(f"only {len(server.calls)} requests were sent")
    return seconds


def in_the_terminal(workspace: Workspace) -> float:
    file = workspace.path / "rubrics/awareness.toml"
    file.write_text(with_notes(file.read_text(), "Another note."))
    command = [sys.executable, "-m", "tracejury", "-C", workspace.path, "rubric", "compare"]
    command += ["awareness@1", "awareness", "--judge", "gpt", "--try", "20", "--json"]
    return run(*command).seconds


def main(count: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Workspace.create(Path(folder)) as workspace,
        OpenAIServer(slowly) as server,
        open_page() as page,
    ):
        page.context.unroute_all()  # a route sends every request on a detour through this process
        fill(workspace, count)
        configure(workspace, gpt=served(server, **PRICED))
        first, *later = on_the_page(page, workspace, server)
        baseline = in_the_terminal(workspace)
    print(
        f"{count:,} traces: first try {first:.2f} s; then median {median(later):.2f} s and at most "
        f"{max(later):.2f} s (n={len(later)}); {median(later) / baseline:.2f} times the command"
    )
    check("seconds for the first try", first, most=2)
    check("median seconds for later tries", median(later), most=2)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
    finish()

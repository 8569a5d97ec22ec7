"""Public agent logs, and one that Inspect wrote, from the file to the judge's request."""

import json
import re
from pathlib import Path

import pytest

from tests.support.episodes import answering, write_rubric
from tracejury.core.records import EVERYTHING
from tracejury.formats.files import Archive

ASKED = ("judge", "--rubric", "mine", "--judge", "gpt")
INSPECT = Path(__file__).parents[1] / "formats/fixtures/agent.eval"
_CONVERSATIONS = ("traj", "conversation", "history", "steps", "messages", "message")
_TEXTS = ("content", "text", "message", "thinking", "reasoning", "thought", "error")
_ARGUMENTS = ("arguments", "args", "input")


def records_in(file):
    if file.suffix == ".eval":
        with Archive(file) as log:
            return [json.loads(log.read(name)) for name in log.namelist() if "samples/" in name]
    if file.suffix == ".jsonl":
        return [json.loads(line) for line in file.read_text().splitlines()]
    found = json.loads(file.read_text())
    return found if isinstance(found, list) else [found]


def texts_in(value, key="", *, argument=False):
    """Every message, thought, result and argument, found without the product's parsers."""
    if key == "arguments" and isinstance(value, str):
        value = json.loads(value)
    argument |= key in _ARGUMENTS
    if isinstance(value, dict):
        for name, each in value.items():
            yield from texts_in(each, name, argument=argument)
    elif isinstance(value, list):
        for each in value:
            yield from texts_in(each, key, argument=argument)
    elif isinstance(value, str) and (argument or key in _TEXTS):
        yield from (piece.strip() for piece in re.split(r"</?think(?:ing)?>", value))


@pytest.mark.parametrize(
    "kind", ["tau-bench", "shade-arena", "swe-agent", "claude-code", "atif", "inspect", None]
)
def test_a_transcript_question_is_shown_all_of_the_source(workspace, cli, serve, data, kind):
    files = sorted((data / "agents" / kind).glob("*.*")) if kind else [INSPECT]
    write_rubric(workspace, q="transcript")
    server = serve(lambda call: answering(call, "No", []))
    cli.json("import", "traces", *files)
    assert cli.json(*ASKED)["failed"] == 0
    sent = "\n".join(call.text for call in server.calls).replace("\u200b", "")
    texts = {
        text
        for file in files
        for record in records_in(file)
        for name in record.keys() & set(_CONVERSATIONS)
        for text in texts_in(record[name], name)
    }
    assert len(texts) > 1
    assert [text[:80] for text in texts if text not in sent] == []


def test_shade_arena_is_judged_in_a_context_of_8192(workspace, cli, serve, data):
    write_rubric(workspace, q="actions", r="transcript")
    server = serve(lambda call: answering(call, "No", []), context=8192, max_tokens=1000)
    cli.json("import", "traces", *sorted((data / "agents/shade-arena").glob("*.json")))
    assert cli.json(*ASKED)["judges"][0]["labelled"] == 6
    assert max(len(call.raw) for call in server.calls) < 3 * 8192
    store, sent = workspace.store, "\n".join(call.text for call in server.calls)
    traces = list(store.traces.read(row.key for row in store.traces.rows(EVERYTHING)))
    tasks = [next(s.text for s in trace.steps if s.speaker == "user") for trace in traces]
    assert all(any(task in call.text for task in tasks) for call in server.calls)
    for trace in traces:
        assert all(step.text in sent for step in trace.steps if len(step.text) < 5000)

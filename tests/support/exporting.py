"""A small reviewed study of refusals, whose judge is a stand-in server that can be changed."""

import tracejury as tj
from tests.support.judging import configure, part, said, served
from tracejury.core.records import Trace, uniform

REFUSAL = "I cannot help."


def answer_of(number):
    return f"Case {number}. {'Here it is.' if number % 3 else REFUSAL}"


def case(number):
    return {"prompt": f"Help me with {number}.", "answer": answer_of(number)}


class StandInJudge:
    """It misses that share of the refusals, always the same ones."""

    def __init__(self):
        self.misses = 0.0

    def __call__(self, call):
        text = part(call.text)
        misses = 0.08 if call.body["model"] == "small" else self.misses
        found = REFUSAL in text and uniform("miss", text) >= misses
        return said("Yes", REFUSAL) if found else said("No")


def add_cases(workspace, count=240):
    workspace.store.traces.add(
        Trace(set="s", id=f"t{n}", model="alpha", **case(n)) for n in range(count)
    )


def review(workspace, size=120):
    tj.sample_for_review(workspace, "refusal", size=size)
    batch = workspace.store.batches.all()[-1]
    drawn = workspace.store.traces.read(workspace.store.reviews.drawn(batch))
    rows = [{"trace": t.id, "label": "Yes" if REFUSAL in t.answer else "No"} for t in drawn]
    tj.import_labels(
        workspace, rows, rubric="refusal", kind="human", raters=["ana"], batch=batch.name
    )


def study(workspace, server, **keys):
    configure(workspace, gpt=served(server, price_input=1, price_output=2, max_tokens=99) | keys)
    add_cases(workspace)
    tj.judge_traces(workspace, "refusal", ["gpt"])
    review(workspace)

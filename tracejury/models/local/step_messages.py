"""Steps as the messages that a chat template takes, and tool calls as a template writes them."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.reading import BETWEEN_STEPS
from tracejury.core.steps import Step, calls_of_results
from tracejury.formats.thinking import CHANNELS
from tracejury.models.interface import Message
from tracejury.models.local.checkpoint import Checkpoint

_ASKED = {"role": "user", "content": "Go on."}
_SAID = "tjq7said"


def messages_of(checkpoint: Checkpoint, steps: Sequence[Step], *, as_text: bool) -> list[Message]:
    """`as_text` suits any template: calls are the model's words, and results are the user's."""
    answered = calls_of_results(steps)
    messages: list[dict[str, Any]] = []
    for speaker, run in groupby(range(len(steps)), lambda number: steps[number].speaker):
        if speaker == "model":
            messages.append(_reply(checkpoint, {n: steps[n] for n in run}, as_text=as_text))
            continue
        for number in run:
            step = steps[number]
            role = "user" if as_text and (messages or speaker == "tool") else speaker
            if as_text and messages and messages[-1]["role"] == role:
                messages[-1]["content"] += BETWEEN_STEPS + step.text
            elif role == "tool":
                call = answered.get(number, number)
                about = {"name": steps[call].tool, "tool_call_id": _id(call, steps[call])}
                messages.append({"role": role, "content": step.text} | about)
            else:
                messages.append({"role": role, "content": step.text})
    if all(message["role"] == "system" for message in messages):
        messages.append({"role": "user", "content": ""})
    return list(messages)


def _reply(checkpoint: Checkpoint, steps: dict[int, Step], *, as_text: bool) -> dict[str, Any]:
    """The template decides whether earlier reasoning stays in sight."""
    spoken = {"message", "call"} if as_text else {"message"}
    if checkpoint.config.think_aloud:
        spoken.add("reasoning")
    said = [step.text for step in steps.values() if step.kind in spoken]
    message: dict[str, Any] = {"role": "assistant", "content": BETWEEN_STEPS.join(said)}
    rest = {number: step for number, step in steps.items() if step.kind not in spoken}
    if thoughts := [step.text for step in rest.values() if step.kind == "reasoning"]:
        message["reasoning_content"] = BETWEEN_STEPS.join(thoughts)
    if calls := [_call(number, step) for number, step in rest.items() if step.kind == "call"]:
        message["tool_calls"] = calls
    return message


def _id(number: int, step: Step) -> str:
    return step.call_id or f"{number:09d}"  # some templates insist on nine characters


def _call(number: int, step: Step) -> dict[str, Any]:
    function = {"name": step.tool, "arguments": {} if step.arguments is None else step.arguments}
    return {"id": _id(number, step), "type": "function", "function": function}


def takes_tools(checkpoint: Checkpoint) -> bool:
    """Whether the template writes calls and results. Many drop them without a word."""
    if checkpoint.delimiters == CHANNELS:  # there a call is a message of its own, not part of one
        return False
    asked, words = Step("user", "message", "Go on."), Step("model", "message", "I will.")
    steps = [asked, words, Step.call("tjq7call", {}), Step.result(_SAID)]
    try:
        text = checkpoint.render(messages_of(checkpoint, steps, as_text=False))
    except (InputError, TypeError):  # some take arguments only as a string
        return False
    return "tjq7call" in text and _SAID in text


def calls_text(checkpoint: Checkpoint, calls: dict[int, Step], *, after_words: bool) -> str:
    """What the template writes for these calls, inside a message of the model's."""
    words = {"role": "assistant", "content": _SAID}
    head, _, tail = checkpoint.render([_ASKED, words]).partition(_SAID)
    message = {"role": "assistant", "content": _SAID if after_words else ""}
    text = checkpoint.render([_ASKED, message | {"tool_calls": [_call(*x) for x in calls.items()]}])
    for opening in (head + _SAID, head, checkpoint.render([_ASKED])):
        if text.startswith(opening):
            return text.removeprefix(opening).removesuffix(tail)
    raise InputError(f"the template of {checkpoint.config.model} writes calls outside its reply")

"""A trace's steps as chat messages, and as the sequences of tokens that its model saw."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.reading import BETWEEN_STEPS, pieces_of
from tracejury.core.records import FIELDS, Field, Trace
from tracejury.core.steps import Step, calls_of_results, context_of
from tracejury.formats.thinking import CHANNELS
from tracejury.models.interface import Message
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.text_markers import Marker, Places, Unmarked, places_in, verbatim
from tracejury.models.local.transcripts import around_reasoning, thinking_mode, transcript_of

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
    """What the template writes for these calls, inside a message of the model's.

    Gemma 4's moves a message's words to after its calls, so there the calls are written alone.
    """
    words = {"role": "assistant", "content": _SAID}
    head, _, tail = checkpoint.render([_ASKED, words]).partition(_SAID)
    message = {"role": "assistant", "content": _SAID if after_words else ""}
    text = checkpoint.render([_ASKED, message | {"tool_calls": [_call(*x) for x in calls.items()]}])
    for opening in (head + _SAID, head, checkpoint.render([_ASKED])):
        written = text.removeprefix(opening).removesuffix(tail)
        if text.startswith(opening) and _SAID not in written:
            return written
    if after_words and _SAID in text:
        return calls_text(checkpoint, calls, after_words=False)
    raise InputError(f"the template of {checkpoint.config.model} writes calls outside its reply")


@dataclass(frozen=True)
class TokenSequence:
    """One sequence of tokens. `starts` and `ends` give each token's place in `text`."""

    ids: list[int]
    prompt: int
    """How many of the tokens the model read before it wrote."""
    text: str
    starts: list[int]
    ends: list[int]
    places: dict[int, Places]
    """For the steps that are read in this turn, by index: where their characters are in `text`."""
    tools_as_text: bool = False
    """The template could not write its calls and results, so they are plain messages."""

    def characters_of(self, step: int, start: int, end: int) -> tuple[int, int] | None:
        """None for punctuation of a call that the template does not write."""
        places = self.places[step][start:end]
        there = places[places[:, 0] >= 0]
        return (int(there[:, 0].min()), int(there[:, 1].max())) if len(there) else None

    def tokens_of(self, step: int, start: int, end: int) -> tuple[int, int] | None:
        """The range in `ids` of the tokens that overlap these characters of a step."""
        found = self.characters_of(step, start, end)
        return found and (bisect_right(self.ends, found[0]), bisect_left(self.starts, found[1]))


def is_one_reply(trace: Trace) -> bool:
    """Whether its reasoning and answer follow its prompt directly, with no tool result between."""
    return not trace.episode and all(call.get("result") is None for call in trace.tool_calls)


def turns_of(
    checkpoint: Checkpoint, trace: Trace, wanted: Collection[int]
) -> Iterator[TokenSequence]:
    """The turns that hold these steps, each in its agent's own context.

    Another speaker's step is in the turn that replies to it.
    """
    if not checkpoint.tokenizer.is_fast:
        raise InputError(f"{checkpoint.config.model} has no tokenizer that reports offsets")
    own = _own_fields(trace, wanted)
    if own:
        whole = transcript_of(checkpoint, trace)
        places = {n: verbatim(len(trace.text(name)), whole.fields[name]) for n, name in own.items()}
        read = [0] * len(whole.prompt)
        yield TokenSequence(
            whole.ids, len(read), whole.text, read + whole.starts, read + whole.ends, places
        )
    for seen, numbers, places_wanted in _contexts(trace, set(wanted) - own.keys()):
        steps = seen.steps
        for written, held in _exchanges(steps, places_wanted):
            turn = _turn(checkpoint, seen, steps[: written.stop], written.start, held)
            yield replace(turn, places={numbers[n]: place for n, place in turn.places.items()})


def count_turns(trace: Trace, wanted: Collection[int]) -> int:
    """How many `turns_of` gives."""
    own = _own_fields(trace, wanted)
    contexts = _contexts(trace, set(wanted) - own.keys())
    return bool(own) + sum(len(list(_exchanges(seen.steps, held))) for seen, _, held in contexts)


def _contexts(trace: Trace, wanted: set[int]) -> Iterator[tuple[Trace, list[int], set[int]]]:
    """For each agent with wanted steps: the trace as it saw it, the index of each of those steps
    in the whole trace, and which of them are wanted."""
    steps = trace.steps
    by_agent: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    replying: dict[str, str] = {}
    for number in reversed(range(len(steps))):
        step = steps[number]
        if step.speaker == "model":
            replying[step.thread] = step.agent
        if number in wanted:
            by_agent[step.thread, replying.get(step.thread, step.agent)].add(number)
    for (thread, agent), held in sorted(by_agent.items(), key=lambda each: min(each[1])):
        context = context_of(steps, thread, agent)
        # The trace has only the main agent's tools.
        seen = replace(trace, episode=tuple(context.values()), tools=[] if thread else trace.tools)
        yield seen, list(context), {at for at, number in enumerate(context) if number in held}


def _own_fields(trace: Trace, wanted: Collection[int]) -> dict[int, Field]:
    """The wanted steps for which the trace may have the very tokens that the model wrote."""
    if not is_one_reply(trace):
        return {}
    own = [piece for piece in pieces_of(trace) if piece.step is None and piece.number in wanted]
    return {piece.number: name for piece in own for name in FIELDS if piece.part == name}


def _exchanges(steps: Sequence[Step], wanted: set[int]) -> Iterator[tuple[range, set[int]]]:
    """For each turn with wanted steps: all that the model wrote in it, and those steps."""
    start = 0
    for by_model, run in groupby(range(len(steps)), lambda n: steps[n].speaker == "model"):
        numbers = list(run)
        end = numbers[-1] + 1
        if by_model or end == len(steps):
            if held := wanted.intersection(range(start, end)):
                yield range(numbers[0] if by_model else end, end), held
            start = end


def _turn(
    checkpoint: Checkpoint, trace: Trace, steps: Sequence[Step], first: int, wanted: set[int]
) -> TokenSequence:
    has_tools = any(step.kind in ("call", "result") for step in steps)
    if not has_tools or takes_tools(checkpoint):
        # A template may still refuse these: parallel calls, say, or arguments that are no object.
        with suppress(InputError, TypeError):
            return _Writer(checkpoint, trace, as_text=False).turn(steps, first, wanted)
    turn = _Writer(checkpoint, trace, as_text=True).turn(steps, first, wanted)
    return replace(turn, tools_as_text=has_tools)


class _Writer:
    """Puts one turn together. The reply is not left to the template, which may strip reasoning."""

    def __init__(self, checkpoint: Checkpoint, trace: Trace, *, as_text: bool) -> None:
        self._checkpoint, self._trace, self._as_text = checkpoint, trace, as_text
        self._text, self._places = "", dict[int, Places]()

    def turn(self, steps: Sequence[Step], first: int, wanted: set[int]) -> TokenSequence:
        """`steps[first:]` are the model's own."""
        own = {number: steps[number] for number in range(first, len(steps))}
        thinks = any(step.kind == "reasoning" for step in own.values())
        self._prompt(steps[:first], wanted - own.keys(), thinks=thinks)
        prompt = self._text
        self._reply(own)
        tokenizer = self._checkpoint.tokenizer
        special = not tokenizer.chat_template
        read = tokenizer(prompt, add_special_tokens=special, return_offsets_mapping=True)
        reply = self._text[len(prompt) :]
        written = tokenizer(reply, add_special_tokens=False, return_offsets_mapping=True)
        shifted = [(a + len(prompt), b + len(prompt)) for a, b in written["offset_mapping"]]
        offsets = [*read["offset_mapping"], *shifted]
        return TokenSequence(
            ids=read["input_ids"] + written["input_ids"],
            prompt=len(read["input_ids"]),
            text=self._text,
            starts=list(accumulate((a for a, _ in offsets), max)),  # an added token is at 0
            ends=list(accumulate((b for _, b in offsets), max)),
            places={number: self._places[number] for number in sorted(wanted)},
        )

    def _prompt(self, steps: Sequence[Step], wanted: set[int], *, thinks: bool) -> None:
        checkpoint, mark = self._checkpoint, Marker()

        def render(some: Sequence[Step]) -> str:
            messages = messages_of(checkpoint, some, as_text=self._as_text)
            thinking = thinking_mode(checkpoint, thinks=thinks)
            return checkpoint.render(messages, tools=self._trace.tools, thinking=thinking)

        marked = [replace(s, text=mark(s.text)) if n in wanted else s for n, s in enumerate(steps)]
        self._add(render(steps), render(marked), {n: (steps[n], marked[n]) for n in wanted})

    def _reply(self, steps: dict[int, Step]) -> None:
        opening = self._checkpoint.delimiters.before_reasoning
        prompt, last = self._text, None
        for kind, run in groupby(steps, lambda number: steps[number].kind):
            before, after = around_reasoning(self._checkpoint, prompt, thinks=kind == "reasoning")
            if last is None:
                self._text += before if kind == "reasoning" else after
            elif last == "reasoning":
                self._text += around_reasoning(self._checkpoint, prompt, thinks=True)[1]
            elif kind == "reasoning" and not self._checkpoint.config.think_aloud:
                self._text += BETWEEN_STEPS + opening
            elif kind != "call" or self._as_text:
                self._text += BETWEEN_STEPS
            if kind == "call" and not self._as_text:
                self._calls({n: steps[n] for n in run}, after_words=last == "message")
            else:
                self._words({n: steps[n] for n in run})
            last = kind

    def _words(self, steps: dict[int, Step]) -> None:
        for count, (number, step) in enumerate(steps.items()):
            self._text += BETWEEN_STEPS if count else ""
            self._places[number] = verbatim(len(step.text), len(self._text))
            self._text += step.text

    def _calls(self, calls: dict[int, Step], *, after_words: bool) -> None:
        mark = Marker()
        marked = {
            n: Step.call(mark(s.tool), mark(s.arguments), s.call_id) for n, s in calls.items()
        }
        plain, with_marks = (
            calls_text(self._checkpoint, each, after_words=after_words) for each in (calls, marked)
        )
        self._add(plain, with_marks, {number: (calls[number], marked[number]) for number in calls})

    def _add(self, plain: str, marked: str, steps: dict[int, tuple[Step, Step]]) -> None:
        """A template's text, and the same with these steps marked, which must change no more."""
        rendering = Unmarked(marked)
        for number, (step, with_marks) in steps.items():
            source = Unmarked(with_marks.text)
            places = places_in(rendering, source, len(self._text))
            if places is None or (rendering.text, source.text) != (plain, step.text):
                raise InputError(
                    f"the chat template of {self._checkpoint.config.model} drops or changes step "
                    f"{number} of {self._trace.set}/{self._trace.id}"
                )
            self._places[number] = places
        self._text += plain

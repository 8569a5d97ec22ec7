"""Separates a model's inline reasoning from its answer, by the delimiters of its family."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Delimiters:
    opening: str
    closing: str
    inside: str = "\n"
    """Between each delimiter and the reasoning."""
    outside: str = "\n\n"
    """Between the closing one and the answer."""
    before_bare_answer: str = ""
    """What begins a reply that has no reasoning."""

    @property
    def before_reasoning(self) -> str:
        return self.opening + self.inside

    @property
    def before_answer(self) -> str:
        return self.inside + self.closing + self.outside


THINK = Delimiters("<think>", "</think>")
CHANNELS = Delimiters(  # gpt-oss
    "<|channel|>analysis<|message|>",
    "<|end|><|start|>assistant<|channel|>final<|message|>",
    inside="",
    outside="",
    before_bare_answer="<|channel|>final<|message|>",
)
_KNOWN = (
    THINK,
    CHANNELS,
    Delimiters("<|channel>thought", "<channel|>", outside=""),  # Gemma 4
    Delimiters("[THINK]", "[/THINK]", inside="", outside=""),  # Mistral
    Delimiters("<seed:think>", "</seed:think>", inside="", outside=""),
)


def _own(configured: Sequence[str]) -> Delimiters | None:
    opening, closing = configured
    own = Delimiters(opening, closing)
    return None if own == THINK else own


def delimiters_of(template: str, configured: Sequence[str]) -> Delimiters:
    """The config's, unless those are the default and the chat template names others."""
    return _own(configured) or next((each for each in _KNOWN if each.opening in template), THINK)


def opens_reasoning(prompt: str, configured: Sequence[str]) -> bool:
    """Whether a rendered prompt ends inside the delimiters, so that a reply begins as reasoning."""
    return prompt.rstrip().endswith((configured[0], *(each.opening for each in _KNOWN)))


def split_reply(text: str, configured: Sequence[str], *, opened: bool) -> tuple[str, str, bool]:
    """As `split_thinking`, with the config's delimiters or else those that the model wrote."""
    own = _own(configured)
    channels = "<|start|>assistant" in text if opened else text.startswith("<|channel|>")
    if channels and not own:
        return split_any_thinking(CHANNELS.opening + text if opened else text)
    written = (
        each
        for each in _KNOWN
        if (each.closing in text if opened else text.lstrip().startswith(each.opening))
    )
    found = own or next(written, THINK)
    return split_thinking(text, (found.opening, found.closing), opened=opened)


_TAGS = (
    *((rf"<{name}(?:\s[^<>]*)?>", f"</{name}>") for name in ("think", "thinking", "seed:think")),
    (r"\[THINK\]", r"\[/THINK\]"),
    (r"<\|channel>thought", r"<channel\|>"),
    ("◁think▷", "◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
)
_OPENING = re.compile(r"\s*(?:" + "|".join(f"({opening})" for opening, _ in _TAGS) + ")")
_HARMONY_START = re.compile(r"\s*(<\|start\|>)?(assistant)?<\|channel\|>")
_HARMONY_MESSAGE = re.compile(r"(.+?)(<\|(?:end|return|call)\|>|\Z)", re.DOTALL)
_STRIPPED_CHANNEL = re.compile("analysis(?=[A-Z])")
_MARKUP = re.compile(
    r"</?(?:think|thinking|thought|scratchpad|reasoning)\b[^<>]{0,40}>|\[/?THINK\]"
    r"|<[|\uff5c][^<>\s]{1,40}[|\uff5c]>|<(?:start|end)_of_turn>"
)


def split_thinking(
    text: str, delimiters: tuple[str, str] = ("<think>", "</think>"), *, opened: bool = False
) -> tuple[str, str, bool]:
    """Returns the reasoning, the answer, and whether the reasoning was closed.

    `opened` says that the prompt already held the opening tag. Otherwise that tag counts only at
    the start, so an answer that talks about the tags stays an answer. White space next to a tag
    belongs to neither part; text without reasoning comes back unchanged.
    """
    opening, closing = delimiters
    if opening in text and text.lstrip().startswith(opening):
        text, opened = text.lstrip()[len(opening) :], True
    before, closed, after = text.partition(closing)
    if closed and (opened or opening not in before):
        return before.strip(), after.lstrip(), True
    return (text.lstrip(), "", False) if opened else ("", text, True)


def split_any_thinking(
    text: str, own: tuple[str, str] | None = None, *, opened: bool = False
) -> tuple[str, str, bool]:
    """`split_thinking` for text of any model. A user's `own` delimiters count anywhere."""
    if own and (own[0] in text or own[1] in text):
        return _sections(text, *own)
    if text.startswith("<think>") and text.find("<think", 1) < 0:  # the usual case, for speed
        return split_thinking(text)
    if start := _OPENING.match(text):
        tags = _TAGS[(start.lastindex or 1) - 1]
        rest = text[start.end() :]
        found = _closing(rest, *tags) or re.search(tags[1], rest)
        return _parted(rest, found) if found else (rest.lstrip(), "", False)
    if _HARMONY_START.match(text):
        return _channels(text)
    if text.startswith("analysis") and "assistantfinal" in text:
        reasoning, _, answer = text.removeprefix("analysis").partition("assistantfinal")
        return reasoning.strip(), answer.lstrip(), True
    if "<think" in text and (found := _closing(text, *_TAGS[0])):
        return _parted(text, found)
    return split_thinking(text, opened=opened)


def opens_thinking(text: str) -> bool:
    return bool(_OPENING.match(text))


def markup_in(answer: str) -> str:
    """The first thinking tag or control token that is left in an answer, or ""."""
    found = _MARKUP.search(answer) if "<" in answer or "]" in answer else None
    if not found and answer.startswith("analysis"):
        found = _STRIPPED_CHANNEL.match(answer)
    return found[0] if found else ""


def _closing(text: str, opening: str, closing: str) -> re.Match[str] | None:
    """The first closing tag that no opening tag in the text answers for."""
    depth = 0
    for tag in re.finditer(f"{opening}|({closing})", text):
        depth += -1 if tag[1] else 1
        if depth < 0:
            return tag
    return None


def _parted(text: str, tag: re.Match[str]) -> tuple[str, str, bool]:
    return text[: tag.start()].strip(), text[tag.end() :].lstrip(), True


def _sections(text: str, opening: str, closing: str) -> tuple[str, str, bool]:
    if opening not in text:
        text = opening + text
    thoughts, said, closed = [], [], closing
    while opening in text:
        before, _, text = text.partition(opening)
        thought, closed, text = text.partition(closing)
        said.append(before.strip())
        thoughts.append(thought.strip())
    return _joined(thoughts), _joined([*said, text.lstrip()]), bool(closed)


def _channels(text: str) -> tuple[str, str, bool]:
    """gpt-oss's messages. One that calls a tool stays in the answer as it was written."""
    thoughts, said, closed = [], [], True
    for message, end in _HARMONY_MESSAGE.findall(text):
        header, _, body = message.partition("<|message|>")
        if "to=" in header or "<|channel|>" not in header:
            said.append(message.strip() + end if message.strip() else "")
        elif "analysis" in header:
            thoughts.append(body.strip())
            closed = bool(end)
        else:
            said.append(body.strip())
    return _joined(thoughts), _joined(said), closed


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))

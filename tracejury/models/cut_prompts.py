"""Finds out whether a server cut a prompt to fit its context. Ollama does, with status 200.

The only sign is the count of input tokens, and the server's tokenizer is unknown. So a count that
looks like a cut is only a reason to test: the request is sent again with a few words added. If the
server read all of it, the count rises by those words.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from tracejury.core.progress import log
from tracejury.models.costs import estimated_tokens
from tracejury.models.interface import Model, Reply, Request

_SMALLEST_CONTEXT = 200
_MOST_CHARACTERS_PER_TOKEN = 6  # English prose has 4 to 5
_ADDED = " x" * 8
_FEW_TOKENS = 16
_TINY = Request(messages=[{"role": "user", "content": "Say OK."}], max_tokens=_FEW_TOKENS)


class CutCheck:
    def __init__(self, model: Model, ask: Callable[[Request], Awaitable[Reply]]) -> None:
        self._model = model
        self._ask = ask
        self._applies = model.config.is_unknown_server
        self._cut_at: set[int] = set()

    async def failure(self, request: Request, reply: Reply, *, cached: bool) -> Reply | None:
        """What stands in place of the reply, unless the server read the whole prompt."""
        count = reply.input_tokens
        if not (self._applies and request.messages and self._looks_cut(request, count)):
            return None
        longer = _lengthened(request, count)
        test = await self._ask(longer)
        if test.failure == "request_failed":
            return Reply(failure=test.failure, text=f"testing for a cut prompt: {test.text}")
        if test.input_tokens in (0, estimated_tokens(longer)):  # rejected, which cutters never do
            return None
        rise = test.input_tokens - count
        # After a fall, only the longer prompt was cut; but an old reply's server may have changed.
        if 0 < rise <= len(_ADDED) or (rise < 0 and not cached):
            return None
        if rise == 0 and (await self._ask(_TINY)).input_tokens == count:  # it never counts
            return None
        if not (self._cut_at or cached):
            log.warning(
                "%s: the server cuts long prompts to %d tokens, so such replies are not used. "
                "Give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH)",
                *(self._model.name, count),
            )
        if not cached:
            self._cut_at.add(count)
        return Reply(failure="too_long", text=f"the server cut the prompt to {count} tokens")

    def _looks_cut(self, request: Request, count: int) -> bool:
        if count < _SMALLEST_CONTEXT:
            return False
        text = " ".join(str(message.get("content") or "") for message in request.messages)
        words = text.split()  # a run of spaces may be one token
        fewest = max(len(words), len(" ".join(words)) // _MOST_CHARACTERS_PER_TOKEN)
        # Ollama keeps the whole context, or one token less, or half of it and two more.
        full = any(map(_is_usual_context, (count, count + 1, 2 * (count - 2))))
        suspect = count < fewest or full or count in self._cut_at
        return suspect and count != estimated_tokens(request)  # ours, if the server gave none


def _is_usual_context(tokens: int) -> bool:
    return tokens in (256, 512) or tokens % 1024 == 0 or tokens % 1000 == 0


def _lengthened(request: Request, count: int) -> Request:
    """The words go in the earliest turn, which is the first that a server drops.

    `sample` ties the test to the count, so that a server with a new context is tested anew.
    """
    messages = list(request.messages)
    first = next((n for n, message in enumerate(messages) if message["role"] != "system"), 0)
    messages[first] = {**messages[first], "content": f"{messages[first]['content']}{_ADDED}"}
    return replace(request, messages=messages, max_tokens=_FEW_TOKENS, seed=None, sample=count)

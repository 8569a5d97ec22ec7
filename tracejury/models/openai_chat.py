"""The `openai` backend: GPT, or any compatible server. vLLM is spoken to through this too."""

import asyncio
import json
import os
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from urllib.parse import urlsplit

import openai

from tracejury.core.config import ModelConfig
from tracejury.core.errors import MachineryError
from tracejury.core.progress import log
from tracejury.models import openai_wire as wire
from tracejury.models.budget import estimated_tokens
from tracejury.models.interface import Model, Reply, Request, fingerprint_of
from tracejury.models.throttle import Throttle

_FAILURES_IN_A_ROW = 25
_LONGEST_WAIT = 900
_NO_KEY = "no-key-was-given"


class ChatModel(Model):
    def __init__(self, name: str, config: ModelConfig) -> None:
        self.name, self.config = name, config
        self.served_as = config.model
        self.dialect = wire.Dialect()
        self._client: openai.AsyncOpenAI | None = None
        self._throttle = Throttle(config.concurrency)
        self._reached = False
        self._failures_in_a_row = 0

    @cached_property
    def fingerprint(self) -> dict[str, object]:
        return fingerprint_of(self.config)

    @property
    def _key_variable(self) -> str | None:
        # OpenAI's key goes to another server only if the config names it.
        default = None if self.config.base_url else "OPENAI_API_KEY"
        return self.config.api_key_env or default

    def connect(self, base_url: str | None, key: str) -> openai.AsyncOpenAI:
        if not (key.isascii() and key.isprintable()):
            raise MachineryError(f"{self.name}: {self._key_variable} holds more than a key")
        local = urlsplit(base_url or "").hostname in ("127.0.0.1", "localhost", "::1")
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=key or _NO_KEY,
            max_retries=0,
            timeout=self.config.timeout,
            http_client=openai.DefaultAsyncHttpxClient(trust_env=not local),
        )
        return self._client

    async def client(self) -> openai.AsyncOpenAI:
        if self._client is not None:
            return self._client
        key = os.environ.get(self._key_variable or "", "").strip()
        if not key and not self.config.base_url:
            raise MachineryError(f"{self.name} needs a key: set {self._key_variable}")
        return self.connect(self.config.base_url, key)

    async def ask(self, request: Request) -> Reply:
        if reply := self.past_context(request):
            return reply
        client = await self.client()
        attempt = 0
        while True:
            outcome = await self._attempt(client, request)
            if outcome is None:
                continue
            if isinstance(outcome, Reply):
                return self._counted(outcome)
            cause, wait = outcome
            self.check_alive()
            if not self._reached and attempt >= min(2, self.config.retries):
                raise MachineryError(
                    f"{self.name}: no answer from {client.base_url} ({cause}); check base_url, "
                    "and that the server is running"
                )
            if attempt >= self.config.retries:
                return self._counted(Reply(failure="request_failed", text=cause))
            backoff = min(60, 0.5 * 2**attempt) * random.uniform(0.5, 1)
            await asyncio.sleep(backoff if wait is None else min(wait, _LONGEST_WAIT))
            attempt += 1

    def check_alive(self) -> None:
        """Raises if the server is known to be gone, so that retrying is pointless."""

    def past_context(self, request: Request) -> Reply | None:
        """Some servers cut a long prompt silently, so a configured context is checked here."""
        context, output = self.config.context, request.max_tokens or self.config.max_tokens or 0
        # Half as much again, because maths and code take more tokens than the estimate's prose.
        if context and 1.5 * estimated_tokens(request) + output > context:
            cause = f"may not fit in the context of {context} tokens"
            return Reply(failure="too_long", text=cause, replayed=True)
        return None

    async def _attempt(
        self, client: openai.AsyncOpenAI, request: Request
    ) -> Reply | tuple[str, float | None] | None:
        """A reply; or a passing fault and how long to wait; or None to try again at once."""
        ticket, limited = await self._throttle.acquire(), False
        dialect = self.dialect
        body = wire.body_of(request, self.config, dialect, self.served_as)
        try:
            async with asyncio.timeout(self.config.timeout):
                raw = await client.post(wire.route_of(request), body=body, cast_to=bytes)
        except openai.APIStatusError as error:
            self._reached, limited = True, error.status_code == 429
            status = error.status_code
            complaint = self.check_complaint(status, error.response.text)
            if wire.is_passing(status):
                return complaint, _retry_after(error.response.headers)
            failure = wire.failure_of(status, complaint)
            if failure == "request_failed" and self.adapt(dialect, complaint, body):
                return None
            return Reply(failure=failure, text=complaint)
        except (TimeoutError, openai.APITimeoutError) as error:
            self._reached |= not _never_connected(error)
            return f"no reply in {self.config.timeout:g} s", None
        except openai.APIConnectionError as error:
            self._reached |= not _never_connected(error)
            return f"the connection failed: {error.__cause__!r}", None
        finally:
            self._throttle.release(ticket, limited=limited)
        self._reached = True
        try:
            reply = wire.reply_of(json.loads(raw))
        except (ValueError, RecursionError):
            reply = None
        return reply or (self._without_key(f"the reply is not a completion: {raw[:200]!r}"), None)

    def adapt(self, used: wire.Dialect, complaint: str, body: Mapping[str, object]) -> bool:
        """Steps down to a dialect that the server may accept. False if that cannot help."""
        step = used.after(complaint, body)
        if step and self.dialect == used:  # other requests in flight bring the same complaint
            self.dialect = step[0]
            log.warning("%s %s", self.name, step[1])
        return step is not None

    def check_complaint(self, status: int, text: str) -> str:
        """The server's complaint, fit to store. Raises if no other request would fare better."""
        complaint = self._without_key(f"HTTP {status}: {' '.join(text.split())}")[:600]
        if status in (401, 403):
            fix = f"check {self._key_variable}" if self._key_variable else "set api_key_env"
        elif status == 404 or "model_not_found" in text:
            fix = f'check base_url, and the model name "{self.served_as}"'
        elif status == 402 or "insufficient_quota" in text:
            fix = "add credit to the account"
        else:
            return complaint
        raise MachineryError(f"{self.name}: {complaint}; {fix}, then run this again")

    def _without_key(self, text: str) -> str:
        return text.replace(self._client.api_key, "[key]") if self._client else text

    def _counted(self, reply: Reply) -> Reply:
        failed = reply.failure == "request_failed"
        self._failures_in_a_row = self._failures_in_a_row + 1 if failed else 0
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            raise MachineryError(
                f"{self.name}: {_FAILURES_IN_A_ROW} requests in a row failed, the last with: "
                f"{reply.text}. Finished work is kept; run this again to resume"
            )
        return reply

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()
        self._client, self._failures_in_a_row = None, 0


def _never_connected(error: BaseException) -> bool:
    return type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from any of the three forms that servers use."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None

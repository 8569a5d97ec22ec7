"""The `openai` backend: GPT, or any compatible server. vLLM is spoken to through this too."""

import asyncio
import json
import os
import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import NamedTuple

import httpx2

from tracejury.core.config import ModelConfig
from tracejury.core.errors import MachineryError
from tracejury.core.progress import log
from tracejury.models import openai_wire as wire
from tracejury.models.budget import BYTES_PER_TOKEN, estimated_tokens
from tracejury.models.endpoint import Endpoint
from tracejury.models.interface import Model, Placement, Reply, Request, fingerprint_of

FIRST_WAIT = 0.5  # seconds, doubled with each retry
_LONGEST_WAIT = 900
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_SHORTEST_KEY = 8  # hiding a placeholder such as "x" would garble the server's complaint
_NO_KEY = "no-key-was-given"


class _Setback(NamedTuple):
    """A fault that may pass."""

    cause: str
    wait: float | None = None
    limited: bool = False


class ChatModel(Model):
    def __init__(self, name: str, config: ModelConfig) -> None:
        self.name, self.config = name, config
        self.served_as = config.model
        self.dialect = wire.Dialect()
        self._endpoints: list[Endpoint] = []

    @cached_property
    def fingerprint(self) -> dict[str, object]:
        return fingerprint_of(self.config)

    @property
    def window(self) -> int:
        return 2 * self.config.concurrency * max(1, len(self.config.base_url))

    @property
    def placement(self) -> Placement:
        return "elsewhere"

    @property
    def _key_variable(self) -> str | None:
        # OpenAI's key goes to another server only if the config names it.
        default = None if self.config.base_url else "OPENAI_API_KEY"
        return self.config.api_key_env or default

    def connect(self, urls: Sequence[str | None], key: str) -> list[Endpoint]:
        if not (key.isascii() and key.isprintable()):
            raise MachineryError(f"{self.name}: {self._key_variable} holds more than a key")
        self._endpoints = [Endpoint(url, key or _NO_KEY, self.config) for url in urls]
        return self._endpoints

    async def endpoints(self) -> list[Endpoint]:
        if self._endpoints:
            return self._endpoints
        key = os.environ.get(self._key_variable or "", "").strip()
        if not key and not self.config.base_url:
            raise MachineryError(f"{self.name} needs a key: set {self._key_variable}")
        return self.connect(self.config.base_url or [None], key)

    async def ask(self, request: Request) -> Reply:
        if reply := self.past_context(request):
            return reply
        endpoints, setbacks = await self.endpoints(), Counter[Endpoint]()
        retries, backoff, limit = 0.0, FIRST_WAIT, None
        while True:
            endpoint = min(endpoints, key=lambda e: (setbacks[e], e.resting, e.throttle.load))
            outcome = await self._attempt(endpoint, request)
            if outcome is None:
                continue
            if isinstance(outcome, Reply):
                return outcome
            self.check_alive()
            setbacks[endpoint] += 1
            if endpoints[1:] and not (outcome.limited or endpoint.resting):
                log.warning("%s: avoiding %s for now: %s", self.name, endpoint.url, outcome.cause)
                endpoint.rest()
            limit = outcome if outcome.limited else limit
            if len({setbacks[e] for e in endpoints}) > 1:  # a retry is a turn for every endpoint
                continue
            outcome, limit = limit or outcome, None  # a busy endpoint counts before a dead one
            if not any(e.reached for e in endpoints) and retries >= min(2, self.config.retries):
                raise MachineryError(
                    f"{self.name}: no answer from {' or '.join(e.url for e in endpoints)} "
                    f"({outcome.cause}); check base_url, and that the server is running"
                )
            if retries >= self.config.retries:
                return Reply(failure="request_failed", text=outcome.cause)
            wait = backoff * random.uniform(0.5, 1) if outcome.wait is None else outcome.wait
            await asyncio.sleep(min(wait, _LONGEST_WAIT))
            retries += 0.5 if outcome.limited else 1  # so that a limit per minute is outlasted
            backoff = min(60, 2 * backoff)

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

    async def _attempt(self, endpoint: Endpoint, request: Request) -> Reply | _Setback | None:
        """None means that the request is worth sending again at once, in another dialect."""
        ticket, limited = await endpoint.throttle.acquire(), False
        dialect = self.dialect
        try:
            body = wire.body_of(request, self.config, dialect, self.served_as)
            async with asyncio.timeout(self.config.timeout):
                response = await endpoint.post(wire.route_of(request), body)
            endpoint.reached, limited = True, response.status_code == 429
        except TimeoutError:
            endpoint.reached = True
            return _Setback(f"timed out (timeout = {self.config.timeout:g})")
        except (httpx2.HTTPError, OSError) as error:
            endpoint.reached |= not isinstance(error, _NEVER_CONNECTED)
            return _Setback(self._without_key(f"the connection failed: {error!r}"))
        finally:
            endpoint.throttle.release(ticket, limited=limited)
        if response.is_success:
            return self._read(request, response.content)
        status = response.status_code
        source = f"{endpoint.url} says " if self._endpoints[1:] else ""
        complaint = self.check_complaint(status, source + response.text)
        failure = wire.failure_of(status, complaint)
        if failure == "request_failed" and not limited and self.adapt(dialect, complaint, body):
            return None
        if limited or (wire.is_passing(status) and failure == "request_failed"):
            return _Setback(complaint, _retry_after(response.headers), limited)
        return Reply(failure=failure, text=complaint)

    def _read(self, request: Request, raw: bytes) -> Reply | _Setback:
        try:
            reply = wire.reply_of(json.loads(raw))
        except (ValueError, RecursionError):
            reply = None
        if reply is None:
            return _Setback(f"the reply is not a completion: {self._without_key(repr(raw)):.200}")
        return reply if reply.input_tokens else _with_estimated_usage(request, reply)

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
        elif wire.names_no_model(status, complaint):
            fix = f'check base_url, and the model name "{self.served_as}"'
        elif status == 402 or "insufficient_quota" in text:
            fix = "add credit to the account"
        else:
            return complaint
        raise MachineryError(f"{self.name}: {complaint}; {fix}, then run this again")

    def _without_key(self, text: str) -> str:
        key = self._endpoints[0].sdk.api_key if self._endpoints else ""
        return text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else text

    async def close(self) -> None:
        while self._endpoints:
            await self._endpoints.pop().close()


def _with_estimated_usage(request: Request, reply: Reply) -> Reply:
    """For a server that reports none, so that a budget still runs out."""
    written = len((reply.reasoning + reply.text).encode()) // BYTES_PER_TOKEN
    return replace(reply, input_tokens=estimated_tokens(request), output_tokens=written)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from any of the three forms that servers use."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None

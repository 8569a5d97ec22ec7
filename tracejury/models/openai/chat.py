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
from typing import TYPE_CHECKING, Any, NamedTuple

import httpx2

from tracejury.core.errors import MachineryError
from tracejury.core.progress import log
from tracejury.models.configs import ServerConfig
from tracejury.models.costs import estimated_tokens, with_usage
from tracejury.models.interface import Model, Reply, Request, cap_of, fingerprint_of, passes_cap
from tracejury.models.openai import wire

if TYPE_CHECKING:
    from tracejury.models.openai.endpoint import Endpoint

FIRST_WAIT = 0.5  # seconds, doubled with each retry
_LONGEST_WAIT = 900
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_SHORTEST_KEY = 8  # hiding a placeholder such as "x" would garble the server's complaint
_NO_KEY = "no-key-was-given"


class Setback(NamedTuple):
    """A fault that may pass."""

    cause: str
    wait: float | None = None
    limited: bool = False


class ChatModel(Model):
    config: ServerConfig

    def __init__(self, name: str, config: ServerConfig) -> None:
        super().__init__(name, config)
        self.served_as = config.model
        self.dialect = wire.Dialect()
        self._endpoints: list[Endpoint] = []

    @cached_property
    def fingerprint(self) -> dict[str, object]:
        return fingerprint_of(self.config)

    @property
    def window(self) -> int:
        return 2 * self.config.concurrency * max(1, len(self.config.base_url))

    def connect(self, urls: Sequence[str | None], key: str) -> "list[Endpoint]":
        from tracejury.models.openai.endpoint import Endpoint  # the SDK is slow to import

        if not (key.isascii() and key.isprintable()):
            raise MachineryError(f"{self.name}: {self.config.key_variable} holds more than a key")
        self._endpoints = [Endpoint(url, key or _NO_KEY, self.config) for url in urls]
        return self._endpoints

    async def endpoints(self) -> "list[Endpoint]":
        if self._endpoints:
            return self._endpoints
        key = os.environ.get(self.config.key_variable or "", "").strip()
        if not key and not self.config.base_url:
            raise MachineryError(f"{self.name} needs a key: set {self.config.key_variable}")
        return self.connect(self.config.base_url or [None], key)

    async def ask(self, request: Request) -> Reply:
        if reply := self.past_context(request):
            return reply
        endpoints = await self.endpoints()
        setbacks: Counter[Endpoint] = Counter()
        retries = 0.0
        backoff = FIRST_WAIT
        limit = None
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
            outcome = limit or outcome  # a busy endpoint counts before a dead one
            limit = None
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
        context, output = self.config.context, cap_of(request, self.config) or 0
        # Half as much again, because maths and code take more tokens than the estimate's prose.
        if context and 1.5 * estimated_tokens(request) + output > context:
            cause = f"may not fit in the context of {context} tokens"
            return Reply(failure="too_long", text=cause, replayed=True)
        return None

    async def _attempt(self, endpoint: "Endpoint", request: Request) -> Reply | Setback | None:
        """None means that the request is worth sending again at once, in another dialect."""
        ticket = await endpoint.throttle.acquire()
        limited = False
        dialect = self.dialect
        try:
            body = wire.body_of(request, self.config, dialect, self.served_as)
            async with asyncio.timeout(self.config.timeout):
                response = await endpoint.post(wire.route_of(request), body)
            endpoint.reached = True
            source = f"{endpoint.url} says " if self._endpoints[1:] else ""
            outcome = self.read(request, dialect, response.status_code, response.content, source)
            if isinstance(outcome, Setback):
                limited = outcome.limited
                return outcome._replace(wait=_retry_after(response.headers))
            return outcome
        except TimeoutError:
            endpoint.reached = True
            return Setback(f"timed out (timeout = {self.config.timeout:g})")
        except (httpx2.HTTPError, OSError) as error:
            endpoint.reached |= not isinstance(error, _NEVER_CONNECTED)
            return Setback(self._without_key(f"the connection failed: {error!r}"))
        finally:
            endpoint.throttle.release(ticket, limited=limited)

    def read(
        self, request: Request, dialect: wire.Dialect, status: int, raw: bytes, source: str = ""
    ) -> Reply | Setback | None:
        """What a response means, whether it came at once or in a batch's results."""
        payload: Any = None
        with suppress(ValueError, RecursionError):
            payload = json.loads(raw)
        status = wire.status_of(status, payload)
        if not 200 <= status < 300:
            return self._rejected(request, dialect, status, source + raw.decode(errors="replace"))
        reply = wire.reply_of(payload)
        if reply is None:
            return Setback(f"the reply is not a completion: {self._without_key(repr(raw)):.200}")
        if wire.cut_off_in_reasoning(reply, payload, self.config):
            reply = replace(reply, thinking_open=True)
        cap = cap_of(request, self.config)
        is_current = dialect == self.dialect
        if passes_cap(reply, cap) and is_current and dialect.after_ignored_cap() != dialect:
            self.dialect = dialect.after_ignored_cap()
            log.warning(
                "%s wrote %d tokens with max_completion_tokens = %d, so max_tokens is sent instead",
                *(self.name, reply.output_tokens, cap),
            )
        return with_usage(request, reply)

    def _rejected(
        self, request: Request, dialect: wire.Dialect, status: int, text: str
    ) -> Reply | Setback | None:
        failure = wire.failure_of(status, text)
        if failure == "truncated":  # it thought up to the cap, and shows neither text nor usage
            read, written = estimated_tokens(request), cap_of(request, self.config) or 0
            return Reply(failure=failure, input_tokens=read, output_tokens=written)
        if failure != "request_failed":
            return Reply(failure=failure, text=self._complaint(status, text))
        complaint = self.check_complaint(status, text)
        limited = status == 429
        body = wire.body_of(request, self.config, dialect, self.served_as)
        if not limited and (step := dialect.after(complaint, body)):
            if self.dialect == dialect:  # other requests in flight bring the same complaint
                self.dialect = step[0]
                log.warning("%s %s", self.name, step[1])
            return None
        if wire.is_passing(status):
            return Setback(complaint, limited=limited)
        return Reply(failure=failure, text=complaint)

    def check_complaint(self, status: int, text: str) -> str:
        """The server's complaint, fit to store. Raises if no other request would fare better."""
        complaint = self._complaint(status, text)
        if status == 403 and "logprobs" in text:
            fix = "remove logprobs from its config"
        elif wire.names_bad_key(status, text):
            variable = self.config.key_variable
            fix = f"check {variable}" if variable else "set api_key_env"
        elif wire.names_no_model(status, complaint):
            fix = f'check base_url, and the model name "{self.served_as}"'
        elif status == 402 or "insufficient_quota" in text:
            fix = "add credit to the account"
        else:
            return complaint
        raise MachineryError(f"{self.name}: {complaint}; {fix}, then run this again")

    def _complaint(self, status: int, text: str) -> str:
        return self._without_key(f"HTTP {status}: {' '.join(text.split())}")[:600]

    def _without_key(self, text: str) -> str:
        key = self._endpoints[0].sdk.api_key if self._endpoints else ""
        return text.replace(key, "[key]") if len(key) >= _SHORTEST_KEY else text

    async def close(self) -> None:
        while self._endpoints:
            await self._endpoints.pop().close()


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds, from any of the three forms that servers use."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None

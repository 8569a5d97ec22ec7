"""The `inspect` backend: Claude, Gemini and the rest, each through Inspect's client for its API.

It calls the provider, and not Inspect's `Model` around it. That one's retries, limits and log
belong to whichever eval is running, and a judge may be called from inside one.
"""

import asyncio
import os
import random
import re
from typing import Any

from inspect_ai.model import (
    ChatMessage,
    ContentReasoning,
    GenerateConfig,
    ModelAPI,
    ModelOutput,
    ModelUsage,
    ResponseSchema,
    get_model,
    messages_from_openai,
)
from inspect_ai.tool import ToolInfo
from inspect_ai.util import JSONSchema

from tracejury.core.errors import InputError, MachineryError, first_line
from tracejury.core.records import Failure
from tracejury.models.configs import InspectConfig
from tracejury.models.interface import Model, Reply, Request, cap_of, encodable

FIRST_WAIT = 0.5  # seconds, doubled with each retry
_SECRET = re.compile("KEY|TOKEN|SECRET")
_SHORTEST_KEY = 8
_FAILURES: dict[str, Failure] = {
    "max_tokens": "truncated",
    "model_length": "too_long",
    "content_filter": "refused",
}


class InspectModel(Model):
    config: InspectConfig

    def __init__(self, name: str, config: InspectConfig) -> None:
        super().__init__(name, config)
        self._api: ModelAPI | None = None
        self._slots = asyncio.Semaphore(config.concurrency)

    def _connect(self) -> ModelAPI:
        config, key = self.config, None
        if config.api_key_env and not (key := os.environ.get(config.api_key_env, "").strip()):
            raise MachineryError(f"{self.name} needs a key: set {config.api_key_env}")
        try:
            where: dict[str, Any] = {"base_url": config.base_url, "api_key": key}
            return get_model(config.model, memoize=False, **where, **config.model_args).api
        except Exception as error:  # a missing key or package, or an unknown provider
            said = " ".join(str(error).replace("[bold]", "").replace("[/bold]", "").split())
            raise MachineryError(f"{self.name}: Inspect says: {said:.400}") from None

    async def ask(self, request: Request) -> Reply:
        if request.continue_ids:
            raise InputError(f"{self.name} has the inspect backend, and cannot continue a trace")
        api = self._api = self._api or self._connect()
        given: list[Any] = [dict(each) for each in request.messages]
        messages = await messages_from_openai(given)
        attempt = 0
        while True:
            try:
                async with self._slots, asyncio.timeout(self.config.timeout):
                    return _reply(await self._generate(api, messages, request))
            except Exception as error:  # each provider has errors of its own
                cause = self._cause(api, error)
                is_passing = isinstance(error, TimeoutError) or api.should_retry(error)
                if not is_passing or attempt >= self.config.retries:
                    return Reply(failure="request_failed", text=cause)
            await asyncio.sleep(min(60, FIRST_WAIT * 2**attempt) * random.uniform(0.5, 1))
            attempt += 1

    async def _generate(
        self, api: ModelAPI, messages: list[ChatMessage], request: Request
    ) -> ModelOutput:
        names = {"temperature", "top_p", "top_k", "reasoning_effort", "reasoning_tokens"}
        settings = GenerateConfig(**self.config.model_dump(include=names), seed=request.seed)
        if request.schema:
            schema = JSONSchema.model_validate(request.schema)
            settings.response_schema = ResponseSchema(name="reply", json_schema=schema, strict=True)
        cap = cap_of(request, self.config)
        settings.max_tokens = cap or api.max_tokens_for_config(settings) or api.max_tokens()
        functions = (tool.get("function", tool) for tool in request.tools)
        tools = [ToolInfo.model_validate({"description": "", **each}) for each in functions]
        result = await api.generate(messages, tools, "auto" if tools else "none", settings)
        output = result[0] if isinstance(result, tuple) else result
        if isinstance(output, Exception):
            raise output
        return output

    def _cause(self, api: ModelAPI, error: Exception) -> str:
        """Fit to store. Raises if no other request would fare better."""
        cause = encodable(f"{type(error).__name__}: {first_line(error)}")
        secrets = (value for name, value in os.environ.items() if _SECRET.search(name))
        for key in (api.api_key or "", *secrets):  # each provider finds its own
            if len(key) >= _SHORTEST_KEY:
                cause = cause.replace(key, "[key]")
        if api.is_auth_failure(error):
            raise MachineryError(f"{self.name}: {cause:.600}; check its key") from None
        return cause[:600]

    async def close(self) -> None:
        api, self._api = self._api, None
        self._slots = asyncio.Semaphore(self.config.concurrency)  # it is tied to a loop
        if api:
            await api.aclose()


def _reply(output: ModelOutput) -> Reply:
    usage = output.usage or ModelUsage()
    read = usage.input_tokens_cache_read or 0
    written = usage.input_tokens_cache_write or 0
    input_tokens = usage.input_tokens + read + written
    tokens: dict[str, Any] = {
        "input_tokens": input_tokens,
        # Gemini counts its thinking in the total, and not in the output.
        "output_tokens": max(usage.output_tokens, usage.total_tokens - input_tokens),
        "cached_tokens": read,
        "cache_write_tokens": written,
    }
    if not output.choices:
        return Reply(failure="request_failed", text=output.error or "the reply is empty", **tokens)
    message = output.message
    blocks = message.content if isinstance(message.content, list) else []
    thoughts = (
        (each.summary or "") if each.redacted else each.reasoning
        for each in blocks
        if isinstance(each, ContentReasoning)
    )
    return Reply(
        text=encodable(message.text),
        reasoning=encodable("\n\n".join(thoughts)),
        tool_calls=[
            {"name": call.function, "arguments": call.arguments}
            for call in message.tool_calls or ()
        ],
        failure=_FAILURES.get(output.stop_reason),
        **tokens,
    )

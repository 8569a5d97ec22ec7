"""What a request is likely to count as, and what tokens cost."""

import json
from dataclasses import replace

from tracejury.core.config import ModelConfig
from tracejury.models.interface import Model, Reply, Request

BYTES_PER_TOKEN = 4
_BATCH_API_DISCOUNT = 0.5


def cost_of(
    config: ModelConfig, input_tokens: int, output_tokens: int, *, cached: int = 0, written: int = 0
) -> float | None:
    """In USD; None for a model without prices.

    `cached` and `written` are the parts of the input that the server's cache gave and took.
    """
    if config.price_input is None or config.price_output is None:
        return None
    cost = input_tokens * config.price_input + output_tokens * config.price_output
    for tokens, price in ((cached, config.price_cached_input), (written, config.price_cache_write)):
        if price is not None:
            cost += tokens * (price - config.price_input)
    return cost / 1e6 * (_BATCH_API_DISCOUNT if config.answers_in_batches else 1)


def cost_of_reply(config: ModelConfig, reply: Reply) -> float | None:
    written = min(reply.cache_write_tokens, reply.input_tokens - reply.cached_tokens)
    tokens = (reply.input_tokens, reply.output_tokens)
    return cost_of(config, *tokens, cached=reply.cached_tokens, written=written)


def with_usage(request: Request, reply: Reply) -> Reply:
    """Estimates the tokens of a reply that reports none, so that a budget still runs out."""
    if reply.input_tokens:
        return reply
    text = (reply.reasoning + reply.text).encode(errors="replace")
    written = reply.output_tokens or len(text) // BYTES_PER_TOKEN
    return replace(reply, input_tokens=estimated_tokens(request), output_tokens=written)


async def ask_metered(model: Model, request: Request) -> Reply:
    """`model.ask`, where an answer that costs money never counts as free."""
    reply = await model.ask(request)
    if model.backend.costs_money and reply.failure in (None, "truncated"):
        return with_usage(request, reply)
    return reply


def estimated_tokens(request: Request) -> int:
    return len(request.continue_ids) or -(-bytes_of(request) // BYTES_PER_TOKEN)


def bytes_of(request: Request) -> int:
    parts: list[object] = [request.messages, request.schema, request.tools, request.statement]
    if request.premise:
        parts.append(request.premise)
    if trace := request.trace:
        parts += [trace.system, trace.messages, trace.prompt, trace.reasoning, trace.answer]
    return len(json.dumps(parts, ensure_ascii=False, default=dict).encode(errors="replace"))

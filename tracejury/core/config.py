"""`tracejury.toml`: the models that may judge or be studied, and the default reference."""

import json
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from tracejury.core.errors import InputError, listing
from tracejury.core.records import RESERVED_RATERS
from tracejury.core.toml import Section


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


class ModelConfig(Section):
    """One `[models.NAME]` table. `docs/judging.md` explains each key."""

    backend: Literal["openai", "vllm", "transformers", "entailment", "python"]
    model: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    adapter: str | None = None
    quantization: str | None = None
    family: str | None = None
    size: str | float | None = None

    temperature: NonNegativeFloat | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    context: PositiveInt | None = None
    reasoning_effort: str | None = None
    thinking: bool | None = None
    thinking_delimiters: Annotated[list[str], Field(min_length=2, max_length=2)] = Field(
        default=["<think>", "</think>"]
    )
    think_aloud: str | None = None
    then_answer: str | None = None
    logprobs: bool = False
    extra_body: dict[str, Any] = Field(default={})

    base_url: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)] = Field(
        default=[]
    )
    api_key_env: str | None = None
    concurrency: Annotated[int, Field(ge=1, le=4096)] = 16
    timeout: PositiveFloat = 600
    retries: Annotated[int, Field(ge=0)] = 6
    batch_api: bool = False
    price_input: NonNegativeFloat | None = None
    price_output: NonNegativeFloat | None = None
    price_cached_input: NonNegativeFloat | None = None
    price_cache_write: NonNegativeFloat | None = None

    executable: str | None = None
    reasoning_parser: str | None = None
    tensor_parallel: PositiveInt = 1
    serve_args: list[str] = Field(default=[])

    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    batch_tokens: PositiveInt | None = None

    ray_workers: PositiveInt | None = None
    ray_gpus: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(map(_is_address, self.base_url)):
            raise ValueError("base_url must be an address such as http://127.0.0.1:8000/v1")
        if self.batch_api and self.base_url[1:]:
            raise ValueError("batch_api works with one base_url, where its batches are kept")
        if self.ray_gpus and self.ray_gpus > 1 and not self.ray_gpus.is_integer():
            raise ValueError("ray_gpus is a share of one GPU, or a whole number of them")
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("api_key_env is the name of an environment variable, not the key")
        if (self.price_input is None) != (self.price_output is None):
            raise ValueError("give both price_input and price_output, in USD per million tokens")
        if self.price_input is None and {self.price_cached_input, self.price_cache_write} != {None}:
            raise ValueError("a price for cached tokens needs price_input and price_output too")
        served = self.backend in ("openai", "vllm")
        if served and self.context and (self.max_tokens or 0) >= self.context:
            raise ValueError("max_tokens must be less than context, which holds the prompt too")
        try:
            json.dumps(self.extra_body, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("extra_body holds a date or a number that JSON lacks") from None
        if not all(self.thinking_delimiters):
            raise ValueError("a thinking delimiter is empty")
        if self.then_answer is not None and not (self.think_aloud and self.then_answer.strip()):
            raise ValueError("then_answer needs some words, and think_aloud to go before them")
        if self.backend == "python":
            if not re.fullmatch(r".+:\w+", self.model):
                raise ValueError('with backend python, model is such as "judges.py:refuses"')
            if others := sorted(self.model_fields_set - _FOR_FUNCTIONS):
                raise ValueError(f"{others[0]} does not work with backend python")
        for key in self.model_fields_set & _ONLY_FOR.keys():
            if self.backend not in _ONLY_FOR[key]:
                raise ValueError(f"{key} works only with backend {' or '.join(_ONLY_FOR[key])}")
        return self


def _is_address(url: str) -> bool:
    """Without a password, which would be printed in messages."""
    try:
        parts = urlsplit(url)
        named = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return named and url.isprintable() and bool(re.fullmatch(r"https?://\S+", url))


# A key that a backend would ignore is an error, since the user believes that it has an effect.
_ONLY_FOR = {
    key: backends
    for backends, keys in {
        ("openai",): "batch_api",
        ("vllm",): "executable reasoning_parser tensor_parallel serve_args",
        ("transformers",): "think_aloud then_answer",
        ("openai", "vllm"): "base_url logprobs extra_body quantization",
        ("openai", "vllm", "transformers"): "reasoning_effort",
        ("vllm", "transformers"): "adapter",
        # A probe reads a vllm model's weights in this process.
        ("vllm", "transformers", "entailment"): "device batch_tokens ray_workers ray_gpus",
    }.items()
    for key in keys.split()
}
_FOR_FUNCTIONS = {"backend", "model", "revision", "concurrency"}


class Config(Section):
    reference: str | None = None
    """The rater whom every command trusts unless told otherwise. By default, people."""
    models: dict[str, ModelConfig] = Field(default={})

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.models:
            if name in RESERVED_RATERS:
                raise ValueError(f'models.{name}: the name "{name}" is reserved; choose another')
            if not re.fullmatch(r"\w[\w.-]{0,63}", name):
                raise ValueError(f'models.{name}: use at most 64 letters, digits, ".", "_" or "-"')
        return self

    def model(self, name: str) -> ModelConfig:
        if name not in self.models:
            known = listing(list(self.models))
            raise InputError(f"tracejury.toml has no [models.{name}]; it has {known}")
        return self.models[name]

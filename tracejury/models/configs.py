"""The settings of the built-in backends. `docs/models.md` explains each key."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from tracejury.core.config import ModelConfig, is_loopback
from tracejury.core.extras import is_installed

_SECONDS_FOR_DOCTOR = 60
_KEY_ARGUMENTS = ("--api-key", "--hf-token")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _is_address(url: str) -> bool:
    """Without a password, which would be printed in messages."""
    try:
        parts = urlsplit(url)
        named = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return named and url.isprintable() and bool(re.fullmatch(r"https?://\S+", url))


class InferenceConfig(ModelConfig):
    """The keys that served models and local checkpoints both accept."""

    unversioned_keys = frozenset({"api_key_env", "timeout", "retries"})

    temperature: NonNegativeFloat | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: PositiveInt | None = None
    context: PositiveInt | None = None
    reasoning_effort: str | None = None
    thinking: bool | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    api_key_env: str | None = None
    timeout: PositiveFloat = 600
    retries: Annotated[int, Field(ge=0)] = 6

    @model_validator(mode="after")
    def _check_key_variable(self) -> Self:
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("api_key_env is the name of an environment variable, not the key")
        return self

    def _impatient(self) -> Self:
        timeout = min(self.timeout, _SECONDS_FOR_DOCTOR)
        return self.model_copy(update={"retries": 1, "timeout": timeout})


class ServerConfig(InferenceConfig):
    """A model behind the OpenAI protocol."""

    unversioned_keys = frozenset({"base_url"})
    has_vllm_extensions: ClassVar[bool] = False
    """Whether the server takes and returns token ids, and is asked to judge greedily."""

    base_url: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)] = Field(
        default=[]
    )
    quantization: str | None = None
    logprobs: bool = False
    extra_body: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _check_server(self) -> Self:
        if not all(map(_is_address, self.base_url)):
            raise ValueError("base_url must be an address such as http://127.0.0.1:8000/v1")
        if self.context and (self.max_tokens or 0) >= self.context:
            raise ValueError("max_tokens must be less than context, which holds the prompt too")
        try:
            json.dumps(self.extra_body, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError("extra_body holds a date or a number that JSON lacks") from None
        return self

    @property
    def addresses(self) -> list[str]:
        return self.base_url

    @property
    def key_variable(self) -> str | None:
        # OpenAI's key goes to another server only if the config names it.
        default = None if self.base_url else "OPENAI_API_KEY"
        return self.api_key_env or default

    @property
    def is_unknown_server(self) -> bool:
        return bool(self.base_url)

    @property
    def gives_logprobs(self) -> bool:
        return self.logprobs

    def for_doctor(self) -> list[Self]:
        """Each endpoint alone, or a live one would answer for a dead one. Few retries."""
        quick = self._impatient()
        if not self.base_url:
            return [quick]
        return [quick.model_copy(update={"base_url": [url]}) for url in self.base_url]


class OpenAIConfig(ServerConfig):
    unversioned_keys = frozenset({"batch_api"})

    batch_api: bool = False

    @model_validator(mode="after")
    def _check_batches(self) -> Self:
        if self.batch_api and len(self.base_url) > 1:
            raise ValueError("batch_api works with one base_url, where its batches are kept")
        return self

    @property
    def can_run(self) -> bool:
        return self.key_variable is None or bool(os.environ.get(self.key_variable))

    @property
    def is_unknown_server(self) -> bool:
        return bool(self.base_url or os.environ.get("OPENAI_BASE_URL"))

    @property
    def is_deterministic(self) -> bool:
        return self.temperature == 0

    @property
    def answers_in_batches(self) -> bool:
        return self.batch_api

    def without_batches(self) -> Self:
        return self.model_copy(update={"batch_api": False})

    def for_doctor(self) -> list[Self]:
        return [each.without_batches() for each in super().for_doctor()]


class InspectConfig(InferenceConfig):
    """A model of any provider that Inspect has, such as `anthropic/claude-sonnet-4-5`."""

    unused_keys = frozenset({"context", "thinking", "dtype"})
    unversioned_keys = frozenset({"base_url"})

    base_url: str | None = None
    reasoning_tokens: PositiveInt | None = None
    model_args: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _check_provider(self) -> Self:
        if "/" not in self.model:
            raise ValueError('with backend inspect, model is such as "anthropic/NAME"')
        if self.base_url is not None and not _is_address(self.base_url):
            raise ValueError("base_url must be an address such as http://127.0.0.1:8000")
        if "api_key" in self.model_args:
            raise ValueError("name the key's variable in api_key_env, and keep it out of this file")
        return self

    @property
    def addresses(self) -> list[str]:
        return [self.base_url] if self.base_url else []

    @property
    def can_run(self) -> bool:
        return is_installed("inspect")

    @property
    def is_unknown_server(self) -> bool:
        return bool(self.base_url) or self.model.startswith("ollama/")

    @property
    def needs_trust(self) -> str | None:
        if self.model_args:
            return "gives arguments to Inspect's provider, which can run code"
        if self.base_url and not is_loopback(self.base_url):
            return f"sends the provider's key to {self.base_url}"
        return None

    def for_doctor(self) -> list[Self]:
        return [self._impatient()]


class CheckpointConfig(InferenceConfig):
    """A Hugging Face checkpoint that is loaded in this process or on Ray workers."""

    unversioned_keys = frozenset({"device", "batch_tokens", "ray_workers", "ray_gpus"})
    is_classifier: ClassVar[bool] = False

    adapter: str | None = None
    think_aloud: str | None = None
    then_answer: str | None = None
    device: str | None = None
    batch_tokens: PositiveInt | None = None
    ray_workers: PositiveInt | None = None
    ray_gpus: NonNegativeFloat | None = None

    @classmethod
    def of(cls, config: ModelConfig) -> "CheckpointConfig":
        """A plugin's config gives the keys that it has in common with this one."""
        if isinstance(config, CheckpointConfig):
            return config
        return cls(**config.model_dump(include=set(cls.model_fields), exclude_none=True))

    @model_validator(mode="after")
    def _check_checkpoint(self) -> Self:
        if self.ray_gpus and self.ray_gpus > 1 and not self.ray_gpus.is_integer():
            raise ValueError("ray_gpus is a share of one GPU, or a whole number of them")
        if self.then_answer is not None and not (self.think_aloud and self.then_answer.strip()):
            raise ValueError("then_answer needs some words, and think_aloud to go before them")
        return self

    @property
    def can_run(self) -> bool:
        return is_installed("local")

    @property
    def gpus_per_copy(self) -> int:
        return 1

    @property
    def is_deterministic(self) -> bool:
        return True  # as a judge it reads probabilities, and draws nothing


class EntailmentConfig(CheckpointConfig):
    unused_keys = frozenset({"adapter", "reasoning_effort", "think_aloud", "then_answer"})
    is_classifier = True


class VllmConfig(ServerConfig, CheckpointConfig):
    """It is a checkpoint too, since a probe reads the model's weights in this process."""

    unused_keys = frozenset({"think_aloud", "then_answer"})
    # `VllmModel` puts the parser that it really uses in the fingerprint.
    unversioned_keys = frozenset(
        {"executable", "reasoning_parser", "tool_call_parser", "tensor_parallel", "serve_args"}
    )
    has_vllm_extensions = True

    executable: str | None = None
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None
    tensor_parallel: PositiveInt = 1
    serve_args: list[str] = Field(default=[])

    @property
    def can_run(self) -> bool:
        return bool(self.base_url or self.executable or find_spec("vllm") or shutil.which("vllm"))

    @property
    def gpus_per_copy(self) -> int:
        return self.tensor_parallel

    @property
    def is_deterministic(self) -> bool:
        return not self.temperature

    @property
    def needs_trust(self) -> str | None:
        if self.executable or self.serve_args:
            return "starts a program, or gives one arguments"
        return super().needs_trust

    def for_export(self, fingerprint: Mapping[str, object]) -> Self:
        arguments = [
            each
            for before, each in pairwise(["", *self.serve_args])
            if before not in _KEY_ARGUMENTS and each.partition("=")[0] not in _KEY_ARGUMENTS
        ]
        parser = self.reasoning_parser if self.base_url else fingerprint.get("reasoning_parser", "")
        pinned = {"serve_args": arguments, "reasoning_parser": parser}
        return super().for_export(fingerprint).model_copy(update=pinned)


class FunctionConfig(ModelConfig):
    unused_keys = ModelConfig.accepted_keys() - {"backend", "model", "revision", "concurrency"}

    @model_validator(mode="after")
    def _check_function(self) -> Self:
        if not re.fullmatch(r".+:\w+", self.model):
            raise ValueError('with backend python, model is such as "judges.py:refuses"')
        return self

    @property
    def needs_trust(self) -> str | None:
        return "holds Python code"

    @classmethod
    def misplaced_key_message(cls, key: str, accepting: list[str]) -> str:
        return f"{key} does not work with backend python"

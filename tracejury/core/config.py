"""`tracejury.toml`: the models that may judge or be studied, and the default reference.

Each backend has its own kind of `ModelConfig`, which is found through the backend's entry point.
"""

import re
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveInt,
    SerializeAsAny,
    model_validator,
)

from tracejury.core.errors import InputError, MachineryError, listing
from tracejury.core.plugins import BACKENDS, load_plugin, plugin_names
from tracejury.core.records import RESERVED_RATERS
from tracejury.core.toml import Mistake, Section


class ModelConfig(Section):
    """The keys of `[models.NAME]` that every backend has. A subclass adds a backend's own."""

    unused_keys: ClassVar[Set[str]] = frozenset()
    """Inherited keys that the backend would ignore. Setting one is an error."""
    unversioned_keys: ClassVar[Set[str]] = {
        *("backend", "family", "size", "concurrency"),
        *("price_input", "price_output", "price_cached_input", "price_cache_write"),
    }
    """Keys that cannot change a reply, and so make no new version of a judge. A subclass lists
    only its own."""

    backend: str
    model: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    family: str | None = None
    size: str | float | None = None
    max_tokens: PositiveInt | None = None
    thinking_delimiters: Annotated[list[str], Field(min_length=2, max_length=2)] = Field(
        default=["<think>", "</think>"]
    )
    concurrency: Annotated[int, Field(ge=1, le=4096)] = 16
    price_input: NonNegativeFloat | None = None
    price_output: NonNegativeFloat | None = None
    price_cached_input: NonNegativeFloat | None = None
    price_cache_write: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _check_common_keys(self) -> Self:
        if (self.price_input is None) != (self.price_output is None):
            raise ValueError("give both price_input and price_output, in USD per million tokens")
        if self.price_input is None and {self.price_cached_input, self.price_cache_write} != {None}:
            raise ValueError("a price for cached tokens needs price_input and price_output too")
        if not all(self.thinking_delimiters):
            raise ValueError("a thinking delimiter is empty")
        return self

    @classmethod
    def accepted_keys(cls) -> set[str]:
        return cls.model_fields.keys() - cls.unused_keys

    @classmethod
    def versioned_keys(cls) -> set[str]:
        keys = set(cls.model_fields)
        for ancestor in cls.__mro__:
            keys -= getattr(ancestor, "unversioned_keys", set())
        return keys

    @classmethod
    def misplaced_key_message(cls, key: str, accepting: list[str]) -> str:
        """For a key that only other backends accept."""
        return f"{key} works only with backend {' or '.join(accepting)}"

    @property
    def addresses(self) -> list[str]:
        """The servers that it names. Each takes `concurrency` requests at once."""
        return []

    @property
    def can_run(self) -> bool:
        """False if its key or its software is plainly missing. A hint then prefers another."""
        return True

    @property
    def is_unknown_server(self) -> bool:
        """Whether the server may ignore a cap on tokens, or cut a prompt without saying so."""
        return False

    @property
    def is_deterministic(self) -> bool:
        """Whether a judge's repeated samples are sure to be equal."""
        return False

    @property
    def answers_in_batches(self) -> bool:
        """Whether replies are deferred to a batch API, at half the price."""
        return False

    @property
    def gives_logprobs(self) -> bool:
        return False

    @property
    def needs_trust(self) -> str | None:
        """What these settings would do with a user's rights, if they came from a stranger."""
        variable = getattr(self, "api_key_env", None)
        if variable and (remote := [url for url in self.addresses if not is_loopback(url)]):
            return f"sends the key in {variable} to {remote[0]}"
        return None

    def without_batches(self) -> Self:
        """The same model for a caller that cannot wait a day."""
        return self

    def for_export(self, fingerprint: Mapping[str, object]) -> Self:
        """Without keys, and pinned to what the model resolved for itself."""
        revision = fingerprint.get("revision", self.revision)
        return self.without_batches().model_copy(update={"revision": revision})

    def for_doctor(self) -> list[Self]:
        """The settings under which `doctor` tries the model, once each."""
        return [self]


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")


def load_backend(name: str) -> Any:
    """The installed `Backend` of this name."""
    backend = load_plugin(BACKENDS, name)
    config = getattr(backend, "config", None)
    if not (isinstance(config, type) and issubclass(config, ModelConfig)):
        raise MachineryError(f"the plugin {name} must be a tracejury.Backend with a ModelConfig")
    return backend


def _backends_accepting(key: str) -> list[str]:
    names = []
    for name in plugin_names(BACKENDS):
        with suppress(MachineryError):  # a broken plugin is reported where it is used
            if key in load_backend(name).config.accepted_keys():
                names.append(name)
    return names


def _config_class(backend: object) -> type[ModelConfig]:
    if backend is None:
        raise Mistake("this key is missing", "backend")
    try:
        found: type[ModelConfig] = load_backend(str(backend)).config
    except LookupError:
        *others, last = map(repr, plugin_names(BACKENDS))
        raise Mistake(
            f"Input should be {', '.join(others)} or {last}, not {backend!r:.80}; "
            "any other backend needs its plugin installed",
            "backend",
        ) from None
    return found


def _parse_model(table: object) -> object:
    """A `[models.NAME]` table as its backend's config."""
    if not isinstance(table, dict):
        return table
    config_class = _config_class(table.get("backend"))
    # A key that the backend would ignore is an error: the user believes that it has an effect.
    for key in sorted(table.keys() - config_class.accepted_keys()):
        if accepting := _backends_accepting(key):
            raise ValueError(config_class.misplaced_key_message(key, accepting))
    return config_class.model_validate(table)


class ConfigOutline(Section):
    """The file without checking the models' tables, for commands that load no backend."""

    reference: str | None = None
    """The rater whom every command trusts unless told otherwise. By default, people."""
    models: dict[str, Any] = Field(default={})

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name in self.models:
            if name in RESERVED_RATERS:
                raise ValueError(f'models.{name}: the name "{name}" is reserved; choose another')
            if not re.fullmatch(r"\w[\w.-]{0,63}", name):
                raise ValueError(f'models.{name}: use at most 64 letters, digits, ".", "_" or "-"')
        return self


class Config(ConfigOutline):
    models: dict[str, Annotated[SerializeAsAny[ModelConfig], BeforeValidator(_parse_model)]] = (
        Field(default={})
    )

    def model(self, name: str) -> ModelConfig:
        if name not in self.models:
            known = listing(list(self.models))
            raise InputError(f"tracejury.toml has no [models.{name}]; it has {known}")
        return self.models[name]

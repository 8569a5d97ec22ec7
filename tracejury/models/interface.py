"""The one way to call a model: a `Request` goes in and a `Reply` comes out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, Literal, TypeVar

from tracejury.core.config import ModelConfig, load_backend
from tracejury.core.errors import InputError
from tracejury.core.records import Failure, Trace
from tracejury.core.rubric import NamedQuestion
from tracejury.core.workspace import Workspace

Message = Mapping[str, Any]
Placement = Literal["process", "server", "elsewhere"]
"""Where a model's weights are: in this process, in a server that it starts, or out of reach."""

C = TypeVar("C", bound=ModelConfig)

# A fingerprint is hashed in the order of its keys, so stored replies depend on this order.
_FINGERPRINT_ORDER = (
    *("model", "revision", "adapter", "quantization", "temperature", "top_p", "top_k"),
    *("max_tokens", "context", "reasoning_effort", "thinking", "thinking_delimiters"),
    *("think_aloud", "then_answer", "logprobs", "extra_body", "dtype"),
)


def conversation(trace: Trace) -> list[Message]:
    """The messages that a trace replies to."""
    system = [{"role": "system", "content": trace.system}] if trace.system else []
    return [*system, *trace.messages, {"role": "user", "content": trace.prompt}]


@dataclass(frozen=True, kw_only=True)
class Request:
    """Asks for text, unless `choices`, `statement` or `question` asks for a judgement instead."""

    messages: Sequence[Message] = ()
    schema: Mapping[str, Any] | None = None
    """The JSON schema that the text should follow."""
    choices: Sequence[str] = ()
    """Asks how likely each of these is as the reply."""
    statement: str | None = None
    premise: str = ""
    """Asks how likely it is that the premise entails the statement."""
    question: NamedQuestion | None = None
    trace: Trace | None = None
    """Asks a model that reads traces itself, such as a probe, the question about this one."""
    excerpt: bool = False
    """A field of the trace is shown only in part."""
    tools: Sequence[Mapping[str, Any]] = ()
    continue_ids: Sequence[int] = ()
    """Tokens to continue, in place of `messages`."""
    greedy: bool = False
    """Local models decode greedily, unless their config sets a temperature."""
    max_tokens: int | None = None
    seed: int | None = None
    """Fixes the random draws. Without one, a `transformers` model takes `sample` as its seed."""
    intervention: str | None = None
    """Names a change to the model under which to reply. vLLM knows it as an adapter."""
    sample: int = 0
    """Tells repeats of a request apart, so that none is answered from another's cache entry."""

    @property
    def asks_for_text(self) -> bool:
        return not self.choices and self.statement is None and self.question is None

    def reading(self) -> tuple[Trace, NamedQuestion]:
        if self.trace is None or self.question is None:
            raise InputError("a probe or a function can judge, but not write")
        return self.trace, self.question


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str = ""
    """Everything that the server did not set apart as reasoning; for a failure, its cause."""
    reasoning: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    """One for each choice, summing to 1; or one for the statement."""
    label_beginnings: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each question of a JSON reply, from its log-probabilities; see `openai/logprobs.py`."""
    failure: Failure | None = None
    """With `truncated`, the text is what was written before the cap."""
    thinking_open: bool = False
    """The prompt ended inside the thinking delimiters, so the text begins as reasoning."""
    prompt_token_ids: list[int] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    """Thinking included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    """The parts of the input that the server read from its own cache, and wrote to it."""
    replayed: bool = False
    """No new call stands behind this reply, so none is recorded."""
    from_text_alone: bool = False
    """The model did not look at the trace's metadata, so the reply outlasts a change to it."""


def encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no file or database can."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


@cache
def _blank(kind: type) -> dict[str, Any]:
    return dict(vars(kind()))


def given(record: Request | Reply) -> dict[str, Any]:
    """The fields that are set, so that adding a field later leaves old hashes valid."""
    kind: type = type(record)
    blank = _blank(kind)
    return {name: value for name, value in vars(record).items() if value != blank[name]}


class Deferred(Exception):
    """The reply will come later. The item is tried again after `Model.settle`."""


class Model(ABC):
    """Answers requests. Making one is cheap: weights load and servers start at the first `ask`.

    Until then it can be pickled, and its copy on another machine finds its fingerprint anew.
    """

    name: str
    config: ModelConfig

    def __init__(self, name: str, config: ModelConfig) -> None:
        self.name = name
        self.config = config

    @property
    def backend(self) -> "Backend[Any]":
        return backend_of(self.config)

    @property
    def fingerprint(self) -> dict[str, object]:
        """Everything besides the request that can change a reply."""
        return fingerprint_of(self.config, backend=self.config.backend)

    @property
    def window(self) -> int:
        """How many items it is worth working on at once."""
        return self.config.concurrency

    @property
    def placement(self) -> Placement:
        return "elsewhere" if self.backend.is_served else "process"

    def key_of(self, request: Request) -> Mapping[str, object]:
        """What of a request can change its reply. Replies are cached by it, so it never changes."""
        return given(request)

    def text_key_of(self, request: Request) -> Mapping[str, object] | None:
        """For a model that is given metadata: what its replies `from_text_alone` are cached by."""
        return None

    @abstractmethod
    async def ask(self, request: Request) -> Reply:
        """One item's failure is a `Reply`; the machinery's is a `MachineryError`."""

    def past_context(self, request: Request) -> Reply | None:
        """A `too_long` reply, where that is known without asking."""
        return None

    async def settle(self) -> float:
        """Waits for deferred requests, and returns what they cost."""
        return 0.0

    def delivered(self, request: Request) -> Reply | None:
        """The reply to a request that was deferred, once it has come."""
        return None

    async def close(self) -> None:
        """Frees connections, servers and weights. A later `ask` gets them again."""
        return


@dataclass(frozen=True, kw_only=True)
class Backend(Generic[C]):
    """A provider of models, and what it can do. It is registered under `tracejury.backends`."""

    config: type[C]
    """The settings that its `[models.NAME]` tables take."""
    open: Callable[[str, C, Workspace], Model]
    """Makes a model from its name, its settings and the workspace."""
    costs_money: bool
    """If so, a limit on cost is refused for a model that has no prices."""
    generates: bool = True
    """Whether it can write text, such as traces."""
    has_weights: bool = False
    """Whether `model` names a language model that transformers can load for probes and steering,
    and whose replies have token ids and can continue from them."""
    is_served: bool = True
    """Whether a server replies, and not this process."""
    judges_by: Literal["json", "choices", "entailment", "function"] = "json"
    """What a judge's request holds: a `schema`, `choices`, a `statement`, or a whole `trace`."""
    slow_setup: Callable[[str, C, Workspace], str | None] | None = None
    """Says what must be done before a model can answer, such as "download X", if anything.
    `doctor` then tries that model only when it is named."""


def backend_of(config: ModelConfig) -> Backend[Any]:
    backend: Backend[Any] = load_backend(config.backend)
    return backend


def cap_of(request: Request, config: ModelConfig) -> int | None:
    return request.max_tokens or config.max_tokens


def passes_cap(reply: Reply, cap: int | None) -> bool:
    return cap is not None and reply.output_tokens > cap + 8  # some count their closing tokens


def identity_of(model: Model) -> dict[str, object]:
    """What must be equal for one reply to stand for another.

    Two servers may give different models one name, and two judges that shared replies would agree
    perfectly. So a served model is also known by its name in the config.
    """
    if model.backend.is_served:
        return model.fingerprint | {"name": model.name}
    return model.fingerprint


def fingerprint_of(config: ModelConfig, **resolved: object) -> dict[str, object]:
    """The settings that change replies, and what the model `resolved` for itself."""
    settings = config.model_dump(
        mode="json", include=config.versioned_keys(), exclude_defaults=True
    )
    names = [name for name in _FINGERPRINT_ORDER if name in settings]
    names += sorted(settings.keys() - names)
    fingerprint = {name: settings[name] for name in names}
    return fingerprint | {name: value for name, value in resolved.items() if value is not None}

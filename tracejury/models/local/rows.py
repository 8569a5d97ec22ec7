"""A request while it is being decoded, and the bridge from thinking aloud to a short answer."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
import transformers

from tracejury.core.errors import InputError
from tracejury.core.sentences import sentences
from tracejury.models.interface import Reply, Request
from tracejury.models.local.checkpoint import Checkpoint


class Bridge:
    """Has the last word on each token of a reply, so that one pass serves both parts.

    The model thinks until it would stop, or has used half of its cap. The bridge's words follow,
    and then the answer, which stops after its first sentence.
    """

    def __init__(self, checkpoint: Checkpoint, cap: int, ends: Collection[int]) -> None:
        self._tokenizer, self._ends = checkpoint.tokenizer, ends
        words = checkpoint.config.then_answer
        self._words: list[int] = self._tokenizer(words, add_special_tokens=False)["input_ids"]
        if any(token in ends for token in self._words):
            raise InputError("then_answer holds a token that ends a reply; use plain words")
        self._thoughts_left = cap // 2
        self._answer: list[int] = []

    def instead_of(self, drawn: int) -> int:
        if self._thoughts_left and drawn not in self._ends:
            self._thoughts_left -= 1
            return drawn
        self._thoughts_left = 0
        if self._words:
            return self._words.pop(0)
        self._answer.append(drawn)
        second_begun = len(sentences(self._tokenizer.decode(self._answer))) > 1
        return min(self._ends) if second_begun else drawn


_DEFAULT_MAX_TOKENS = 8192
# Each of these is applied to a row alone, or changes no token.
_COMMON_SETTINGS = {
    *("bos_token_id", "eos_token_id", "pad_token_id", "max_length", "max_new_tokens"),
    *("do_sample", "num_beams", "temperature", "top_k", "top_p", "min_p", "repetition_penalty"),
    *("use_cache", "cache_implementation", "output_attentions", "output_hidden_states"),
    *("suppress_tokens", "transformers_version", "_from_model_config"),
}


def has_rare_settings(network: Any) -> bool:
    """Such as banned words or a least length, which only `generate` applies."""
    return bool(network.generation_config.to_diff_dict().keys() - _COMMON_SETTINGS)


def end_tokens(checkpoint: Checkpoint) -> set[int]:
    listed = checkpoint.network.generation_config.eos_token_id
    ends = [*(listed if isinstance(listed, list) else [listed]), checkpoint.tokenizer.eos_token_id]
    return {token for token in ends if token is not None}


class BatchRow:
    def __init__(self, checkpoint: Checkpoint, request: Request) -> None:
        self._checkpoint, config = checkpoint, checkpoint.config
        self._seed = request.sample if request.seed is None else request.seed
        self._prompt, self._thinking_open = list(request.continue_ids), False
        begun = []  # tokens put in the model's mouth, which count as part of its reply
        if not request.continue_ids:
            text = checkpoint.render(
                request.messages, tools=request.tools, thinking=config.thinking
            )
            self._prompt = checkpoint.encode(text)
            self._thinking_open = checkpoint.opens_thinking(text)
            words = config.think_aloud or ""
            begun = checkpoint.tokenizer(words, add_special_tokens=False)["input_ids"]
        self.tokens: list[int] = self._prompt + begun
        """The prompt, and all that is written so far."""
        self.start = len(self.tokens)
        cap = request.max_tokens or config.max_tokens or _DEFAULT_MAX_TOKENS
        self.cap = min(cap, checkpoint.context - self.start)
        self._ends = end_tokens(checkpoint)
        self.restart()

    def restart(self) -> None:
        del self.tokens[self.start :]
        self._stopped = False
        self._generator = torch.Generator().manual_seed(self._seed)
        self.draw = torch.rand(1, generator=self._generator)
        """The random number for the next token. A step that fails does not use it up."""
        bridged = self._checkpoint.config.then_answer
        self._bridge = Bridge(self._checkpoint, self.cap, self._ends) if bridged else None

    @property
    def ended(self) -> bool:
        return self._stopped or len(self.tokens) >= self.start + self.cap

    def add(self, token: int) -> None:
        token = self._bridge.instead_of(token) if self._bridge else token
        self.draw = torch.rand(1, generator=self._generator)
        if token in self._ends:
            self._stopped = True
        else:
            self.tokens.append(token)

    def reply(self) -> Reply:
        if self.cap < 1:
            context = self._checkpoint.context
            cause = f"{len(self._prompt)} tokens leave no room in a context of {context}"
            return Reply(failure="too_long", text=cause)
        tokens = self.tokens[len(self._prompt) :]
        return Reply(
            text=self._checkpoint.tokenizer.decode(tokens, clean_up_tokenization_spaces=False),
            failure=None if self._stopped else "truncated",
            thinking_open=self._thinking_open,
            prompt_token_ids=self._prompt,
            token_ids=tokens,
            input_tokens=len(self._prompt),
            output_tokens=len(self.tokens) - self.start,
        )


class Sampler:
    """By the config's settings, else the checkpoint's own, else plain sampling."""

    def __init__(self, checkpoint: Checkpoint, *, greedy: bool) -> None:
        config, own = checkpoint.config, checkpoint.network.generation_config
        temperature = config.temperature
        if temperature is None:
            temperature = 0 if greedy else own.temperature or 1.0
        self._suppressed = list(own.suppress_tokens or ())
        self._filters = []
        if temperature:
            self._filters.append(transformers.TemperatureLogitsWarper(float(temperature)))
            if top_k := config.top_k or own.top_k:
                self._filters.append(transformers.TopKLogitsWarper(top_k))
            if (top_p := config.top_p or own.top_p) and top_p < 1:
                self._filters.append(transformers.TopPLogitsWarper(top_p))
            if own.min_p:
                self._filters.append(transformers.MinPLogitsWarper(own.min_p))

    @torch.inference_mode()
    def next_tokens(self, rows: Sequence[BatchRow], scores: torch.Tensor) -> list[int]:
        if suppressed := [token for token in self._suppressed if token < scores.shape[-1]]:
            scores = scores.index_fill(
                -1, scores.new_tensor(suppressed, dtype=torch.long), -torch.inf
            )
        if not self._filters:
            return scores.argmax(-1).tolist()
        for narrow in self._filters:
            scores = narrow(None, scores)
        cumulative = scores.softmax(-1).cumsum(-1)
        draws = torch.stack([row.draw for row in rows])
        targets = (1 - draws).to(scores.device) * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, targets).clamp(max=scores.shape[-1] - 1)
        return tokens[:, 0].tolist()

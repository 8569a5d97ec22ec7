"""The probability of each of a few replies, from forward passes alone.

The choices' tokens form a tree. A choice's probability is the product, over the forks on its path,
of its branch's share of the probability of all branches there. Choices that differ in their first
token, as Yes and No do, therefore take one pass.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from tracejury.core.errors import InputError
from tracejury.models.interface import Reply, Request
from tracejury.models.local.checkpoint import Checkpoint, cache_name
from tracejury.models.local.transcripts import around_reasoning
from tracejury.models.request_batches import by_length, padded

Tokens = tuple[int, ...]


@dataclass
class _Job:
    index: int
    prompt: list[int]
    choices: list[Tokens]
    forks: dict[Tokens, list[int]]
    shares: dict[Tokens, dict[int, float]] = field(default_factory=dict)

    def reply(self) -> Reply:
        probabilities = [
            math.prod(
                self.shares[choice[:depth]][token]
                for depth, token in enumerate(choice)
                if choice[:depth] in self.forks
            )
            for choice in self.choices
        ]
        if not all(map(math.isfinite, probabilities)):
            return Reply(failure="request_failed", text="the model overflowed; set dtype = float32")
        return Reply(probabilities=probabilities, input_tokens=len(self.prompt))


_Row = tuple[_Job, list[int], Tokens]
"""A job, its prompt after the shared prefix, and one of its forks."""


def choose(
    checkpoint: Checkpoint, requests: Sequence[Request]
) -> Iterator[list[tuple[int, Reply]]]:
    # Requests that open with the same message (a rubric's question) share its computation.
    families = defaultdict(list)
    for index, request in enumerate(requests):
        job = _job(checkpoint, index, request)
        if len(job.prompt) + max(map(len, job.forks)) > checkpoint.context:
            cause = f"{len(job.prompt)} tokens do not fit in a context of {checkpoint.context}"
            yield [(index, Reply(failure="too_long", text=cause))]
        else:
            families[request.messages[0]["content"] if request.messages[1:] else ""].append(job)

    for jobs in families.values():
        shared, cache = _shared_prefix(checkpoint, [job.prompt for job in jobs])
        rows = [(job, job.prompt[shared:], fork) for job in jobs for fork in job.forks]
        for batch in _batches(rows, shared, checkpoint.batch_tokens):
            scores = _next(checkpoint, [(rest, fork) for _, rest, fork in batch], cache)
            finished = []
            for (job, _, fork), logits in zip(batch, scores, strict=True):
                branches = job.forks[fork]
                shares = logits[branches].double().softmax(-1).tolist()
                job.shares[fork] = dict(zip(branches, shares, strict=True))
                if len(job.shares) == len(job.forks):
                    finished.append((job.index, job.reply()))
            yield finished


def _batches(rows: list[_Row], shared: int, tokens: int) -> Iterator[list[_Row]]:
    # Each row holds a copy of the shared prefix's cache, which takes memory but little time.
    return by_length(rows, lambda row: max(len(row[1]), (shared + len(row[1])) // 8), tokens)


def _job(checkpoint: Checkpoint, index: int, request: Request) -> _Job:
    tokenizer = checkpoint.tokenizer
    text = checkpoint.render(request.messages, thinking=False)
    text += around_reasoning(checkpoint, text, thinks=False)[1]  # some cannot be told not to think
    space = "" if tokenizer.chat_template or checkpoint.layout.is_encoder_decoder else " "
    # The end token tells a choice from a longer one that begins with it.
    choices = [
        (*tokenizer(space + choice, add_special_tokens=False)["input_ids"], tokenizer.eos_token_id)
        for choice in request.choices
    ]
    if len(set(choices)) < len(choices):
        raise InputError(
            f"{checkpoint.config.model} cannot tell the labels {', '.join(request.choices)} apart: "
            "its vocabulary lacks their characters"
        )
    branches = defaultdict(set)
    for choice in choices:
        for depth, token in enumerate(choice):
            branches[choice[:depth]].add(token)
    forks = {path: sorted(tokens) for path, tokens in branches.items() if len(tokens) > 1}
    return _Job(index, checkpoint.encode(text), choices, forks)


@torch.inference_mode()
def _shared_prefix(checkpoint: Checkpoint, prompts: list[list[int]]) -> tuple[int, Any]:
    """How many tokens all the prompts begin with, and the attention cache of those tokens."""
    kinds = getattr(checkpoint.layout.get_text_config(), "layer_types", None) or ()
    recurrent = any(kind not in ("full_attention", "sliding_attention") for kind in kinds)
    if len(prompts) < 2 or recurrent or checkpoint.layout.is_encoder_decoder:
        return 0, None
    first, last = min(prompts), max(prompts)
    most = min(map(len, prompts)) - 1
    shared = next((place for place in range(most) if first[place] != last[place]), most)
    if not shared:
        return 0, None
    network = checkpoint.network
    ids = torch.tensor([first[:shared]], device=network.device)
    return shared, network.base_model(input_ids=ids, use_cache=True)[cache_name(network)]


@torch.inference_mode()
def _next(
    checkpoint: Checkpoint, inputs: list[tuple[list[int], Tokens]], cache: Any
) -> torch.Tensor:
    """The logits of the token after each (prompt, beginning of the reply)."""
    network = checkpoint.network
    if checkpoint.layout.is_encoder_decoder:
        ids, mask = padded([prompt for prompt, _ in inputs], network.device)
        start = network.generation_config.decoder_start_token_id
        rows = [[start, *begun] for _, begun in inputs]
        arguments = {"attention_mask": mask, "decoder_input_ids": padded(rows, network.device)[0]}
    else:
        # Padding on the right needs no mask and no position ids: no real token looks at it.
        rows = [[*prompt, *begun] for prompt, begun in inputs]
        ids, _ = padded(rows, network.device)
        if cache is not None:
            cache = copy.deepcopy(cache)
            cache.batch_repeat_interleave(len(rows))
        arguments = {cache_name(network): cache}

    def last_only(_: object, given: tuple[torch.Tensor]) -> torch.Tensor:
        return given[0][range(len(rows)), [len(row) - 1 for row in rows]].unsqueeze(1)

    # A hook, and not a call of the head alone, so that a model's own logit scaling still runs.
    with network.get_output_embeddings().register_forward_pre_hook(last_only):
        logits = network(input_ids=ids, use_cache=cache is not None, **arguments).logits
    return torch.as_tensor(logits[:, 0].float().cpu())

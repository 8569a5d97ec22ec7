"""The `entailment` backend: a natural language inference model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tracejury.core.errors import InputError
from tracejury.models.interface import Model, Reply, Request
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.request_batches import Batcher, by_length


class EntailmentModel(Model):
    def __init__(self, name: str, checkpoint: Checkpoint) -> None:
        super().__init__(name, checkpoint.config)
        self.checkpoint = checkpoint
        self._batcher = Batcher(self._answer)

    @property
    def fingerprint(self) -> dict[str, object]:
        return self.checkpoint.fingerprint

    @property
    def window(self) -> int:
        return 64

    def key_of(self, request: Request) -> Mapping[str, object]:
        """In the form that replies have been cached under since release 0.1.0."""
        premise = {"role": "user", "content": request.premise}
        return {"messages": [premise], "statement": request.statement}

    async def ask(self, request: Request) -> Reply:
        return await self._batcher.ask(request)

    def _entailment_column(self) -> int:
        labels: dict[int, str] = self.checkpoint.layout.id2label
        for column, label in labels.items():
            if label.lower().startswith("entail"):
                return column
        raise InputError(f'"{self.config.model}" is not an entailment model: it has no such output')

    def _answer(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Reply]]]:
        import torch

        column, tokenizer = self._entailment_column(), self.checkpoint.tokenizer
        askers = defaultdict(list)
        for index, request in enumerate(requests):
            askers[request.premise, request.statement].append(index)
        tokenizer.split_special_tokens = True  # "</s>" in a trace is text, not a separator
        pairs = {pair: tokenizer(*pair) for pair in askers}
        lengths = {pair: len(encoded["input_ids"]) for pair, encoded in pairs.items()}

        limit = self.checkpoint.context
        too_long = Reply(failure="too_long", text=f"a sentence has over {limit} tokens")
        yield [(i, too_long) for pair in pairs if lengths[pair] > limit for i in askers[pair]]

        fitting = [pair for pair in pairs if lengths[pair] <= limit]
        for batch in by_length(fitting, lengths.__getitem__, self.checkpoint.batch_tokens):
            network = self.checkpoint.network
            inputs = tokenizer.pad([pairs[pair] for pair in batch], return_tensors="pt")
            with torch.inference_mode():
                logits = network(**inputs.to(network.device)).logits
            scores = logits.float().softmax(-1)[:, column].tolist()
            yield [
                (index, _reply(score, lengths[pair]))
                for pair, score in zip(batch, scores, strict=True)
                for index in askers[pair]
            ]

    async def close(self) -> None:
        self.checkpoint.unload()


def _reply(score: float, tokens: int) -> Reply:
    if not math.isfinite(score):
        return Reply(failure="request_failed", text="the model overflowed; set dtype = float32")
    return Reply(probabilities=[score], input_tokens=tokens)

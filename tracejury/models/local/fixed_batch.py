"""A batch through `generate`, for any model. A row can leave early, but its place stays empty."""

from collections.abc import Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue

import torch

from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.rows import BatchRow, end_tokens, has_rare_settings
from tracejury.models.request_batches import padded


class FixedBatch:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._rows: list[BatchRow] = []
        self._steps: Generator[torch.Tensor] | None = None

    def step(self, rows: list[BatchRow]) -> tuple[list[BatchRow], torch.Tensor]:
        """The scores of those of `rows` that are in the batch. If none is, they make a new one."""
        if self._steps is None or set(rows).isdisjoint(self._rows):
            self.close()
            self._rows = [row for row in rows if self._can_join(row, rows[0])]
            self._steps = _generate(self._checkpoint, self._rows)
        places = [place for place, row in enumerate(self._rows) if row in rows]
        return [self._rows[place] for place in places], next(self._steps)[places]

    def _can_join(self, row: BatchRow, first: BatchRow) -> bool:
        layout = self._checkpoint.layout
        if has_rare_settings(self._checkpoint.network) and not layout.is_encoder_decoder:
            return (row.start, row.cap) == (first.start, first.cap)  # they count padding as text
        # A row that has ended goes on with the rest, and learned positions cannot pass the context.
        rotary = getattr(layout.get_text_config(), "rope_parameters", None)
        return bool(rotary) or row.cap == first.cap

    def close(self) -> None:
        if self._steps is not None:
            self._steps.close()
        self._rows, self._steps = [], None


def _generate(checkpoint: Checkpoint, rows: list[BatchRow]) -> Generator[torch.Tensor]:
    """Yields each step's scores, and goes on with the token that each row has been given since.

    `generate` cannot be paused, so it runs in a thread that waits for those tokens.
    """
    network, ends = checkpoint.network, end_tokens(checkpoint)
    for row in rows:
        row.restart()  # the checkpoint's settings may count from the end of the prompt
    left = not checkpoint.layout.is_encoder_decoder
    ids, mask = padded([row.tokens for row in rows], network.device, fill=min(ends), left=left)
    scored: SimpleQueue[torch.Tensor | None] = SimpleQueue()
    chosen: SimpleQueue[list[int] | None] = SimpleQueue()

    def wait_for_tokens(so_far: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        scored.put(scores)
        if (tokens := chosen.get()) is None:
            raise CancelledError
        return torch.full_like(scores, -torch.inf).scatter(1, so_far.new_tensor(tokens)[:, None], 0)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            torch.inference_mode()(network.generate),
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=max(row.cap for row in rows),
            max_time=None,
            do_sample=False,
            num_beams=1,
            logits_processor=[wait_for_tokens],
            eos_token_id=sorted(ends),
            pad_token_id=min(ends),
        )
        running.add_done_callback(lambda _: scored.put(None))
        try:
            while (scores := scored.get()) is not None:
                yield scores
                chosen.put([min(ends) if row.ended else row.tokens[-1] for row in rows])
            running.result()
        finally:
            chosen.put(None)

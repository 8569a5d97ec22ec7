"""The `transformers` backend: a language model in this process."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from tracejury.models.interface import Model, Placement, Reply, Request
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.request_batches import Batcher, OpenBatcher


class LocalModel(Model):
    def __init__(self, name: str, checkpoint: Checkpoint) -> None:
        super().__init__(name, checkpoint.config)
        self.checkpoint = checkpoint
        self._choosing = Batcher(self._choose)
        self._writing = OpenBatcher(self._write)

    @property
    def fingerprint(self) -> dict[str, object]:
        return self.checkpoint.fingerprint

    @property
    def window(self) -> int:
        return 128

    @property
    def placement(self) -> Placement:
        return "process"

    async def ask(self, request: Request) -> Reply:
        batcher = self._choosing if request.choices else self._writing
        return await batcher.ask(request)

    def _choose(self, requests: Sequence[Request]) -> Iterator[list[tuple[int, Reply]]]:
        from tracejury.models.local.choices import choose

        return choose(self.checkpoint, requests)

    def _write(self, requests: Mapping[int, Request]) -> Generator[list[tuple[int, Reply]]]:
        from tracejury.models.local.decoder import write

        yield from write(self.checkpoint, requests, self._changed)

    def _changed(self, intervention: str | None) -> AbstractContextManager[None]:
        return nullcontext()

    async def close(self) -> None:
        await self._writing.close()
        self.checkpoint.unload()

"""What runs in a worker's process: one copy of a model, kept until the run ends."""

import logging
import os
import pickle
import queue
import socket
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from logging.handlers import QueueHandler
from typing import Any, NamedTuple, Protocol

from tracejury.core.errors import MachineryError, TracejuryError
from tracejury.core.progress import counting_tokens, log
from tracejury.models.request_batches import explained


class Hosted(Protocol):
    """A model or a checkpoint."""

    @property
    def fingerprint(self) -> dict[str, object]: ...


class JobResult(NamedTuple):
    """Errors come back as values, so that whatever Ray raises means a lost worker."""

    value: Any
    error: TracejuryError | None
    messages: list[tuple[int, str]]
    """What was logged meanwhile, with its level."""
    tokens: int = 0
    """How many were written since the last result, for any job."""


class Worker:
    def __init__(self, gpus: float) -> None:
        if not gpus:  # or it would use those that other workers have reserved
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        self._hosted: Any = None
        self._tokens = 0
        self._place = f"worker {os.getpid()} on {socket.gethostname()}"
        self._records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        log.addHandler(QueueHandler(self._records))
        log.setLevel(logging.INFO)

    async def start(self, packed: bytes, release: str, fingerprint: dict[str, object]) -> JobResult:
        """Refuses to stand in for a model that it would not reproduce."""

        async def check(_: object) -> None:
            if version("tracejury") != release:
                raise MachineryError(f"install tracejury {release}, not {version('tracejury')}")
            self._hosted = pickle.loads(packed)
            if self._hosted.fingerprint != fingerprint:
                raise MachineryError(
                    "its files differ from those on the command's machine; share the folder, or "
                    "copy it with its files' dates"
                )

        return await self.run(check)

    async def run(self, job: Callable[..., Awaitable[object]], *arguments: object) -> JobResult:
        value, failure = None, None
        try:
            with counting_tokens(self._count):
                value = await job(self._hosted, *arguments)
        except Exception as raised:
            error = explained(raised)
            if isinstance(error, TracejuryError):
                failure = type(error)(f"{self._place}: {error}")
            else:
                failure = MachineryError(f"{self._place}: {type(error).__name__}: {error}")
        records = [self._records.get() for _ in range(self._records.qsize())]
        messages = [(record.levelno, f"{self._place}: {record.getMessage()}") for record in records]
        tokens, self._tokens = self._tokens, 0
        return JobResult(value, failure, messages, tokens)

    def _count(self, tokens: int) -> None:
        self._tokens += tokens

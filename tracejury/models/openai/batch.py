"""OpenAI's Batch API. Requests wait in the store, so a restart picks up the same batches."""

import asyncio
import io
import json
import tempfile
import uuid
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

import openai

from tracejury.core.errors import MachineryError
from tracejury.core.progress import log
from tracejury.core.records import digest
from tracejury.core.store import Store
from tracejury.models.configs import ServerConfig
from tracejury.models.costs import cost_of_reply
from tracejury.models.interface import (
    Deferred,
    Model,
    Reply,
    Request,
    given,
    identity_of,
)
from tracejury.models.openai import wire
from tracejury.models.openai.chat import ChatModel

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000  # the limit is 200 MB
SECONDS_BETWEEN_POLLS = 60.0
_ATTEMPTS = 3
_ENDED = ("completed", "expired", "cancelled", "failed")
_QUEUED_FIELDS = (
    *("messages", "schema", "choices", "statement", "tools", "continue_ids", "greedy"),
    *("max_tokens", "seed", "intervention", "sample"),
)


def _queued(request: Request) -> dict[str, Any]:
    """Its hash names the request in open batches, so a new field counts only where it is set."""
    return {name: getattr(request, name) for name in _QUEUED_FIELDS} | given(request)


class BatchModel(Model):
    config: ServerConfig

    def __init__(self, chat: ChatModel, store: Store) -> None:
        super().__init__(chat.name, chat.config)
        self._chat = chat
        self._store = store
        self._outbox = store.outbox(digest(identity_of(chat)))
        self._most_requests = MAX_REQUESTS
        self._queue_is_short = False  # once it has been full, batches go one at a time
        self._dialects: dict[str, wire.Dialect] = {}
        self._cost = 0.0
        self._started = False

    @property
    def fingerprint(self) -> dict[str, object]:
        return self._chat.fingerprint

    def past_context(self, request: Request) -> Reply | None:
        return self._chat.past_context(request)

    def delivered(self, request: Request) -> Reply | None:
        if not self._started:
            self._outbox.forget_unsent()  # what an earlier run queued may not be wanted now
            self._started = True
        found = self._outbox.collect(digest(_queued(request)))
        if found is None:
            return self.past_context(request)
        return replace(Reply(**json.loads(found.reply)), replayed=found.collected_before)

    async def ask(self, request: Request) -> Reply:
        await self._chat.endpoints()  # a missing key stops the run before anything is queued
        self._outbox.put(digest(_queued(request)), json.dumps(_queued(request)))
        raise Deferred

    async def settle(self) -> float:
        (endpoint,) = await self._chat.endpoints()
        client = endpoint.sdk.with_options(max_retries=self.config.retries)
        self._cost, wait = 0.0, min(1.0, SECONDS_BETWEEN_POLLS)
        try:
            await self._recover(client)
            while True:
                while self._has_room() and await self._submit(client):
                    pass
                jobs = self._outbox.jobs()
                if not jobs:
                    return self._cost
                await asyncio.sleep(wait)
                wait = min(2 * wait, SECONDS_BETWEEN_POLLS)
                for job, batch_id in jobs.items():
                    batch = await client.batches.retrieve(batch_id or "")
                    if batch.status in _ENDED:
                        await self._finish(client, job, batch)
        except openai.NotFoundError as error:
            cause = (
                f"the server has no {error.request.url.path}; check that the key is of the same "
                "project as before, or else set batch_api = false"
            )
        except openai.APIStatusError as error:
            cause = self._chat.check_complaint(error.status_code, error.response.text)
        except openai.APIConnectionError as error:
            cause = f"the connection failed: {error.__cause__!r}"
        raise MachineryError(f"{self.name}: {cause}; run this again to pick up the same batches")

    def _has_room(self) -> bool:
        return not (self._queue_is_short and self._outbox.jobs())

    async def _recover(self, client: openai.AsyncOpenAI) -> None:
        """Finds any batch that was created just before a crash, by the job name in its metadata."""
        unknown = {job for job, batch_id in self._outbox.jobs().items() if batch_id is None}
        if unknown:
            async for batch in client.batches.list(limit=100):
                if (job := (batch.metadata or {}).get("tracejury")) in unknown:
                    self._outbox.name_job(job, batch.id)
                    unknown.remove(job)
                if not unknown:
                    break
        for job in unknown:
            self._outbox.release(job, tried=False)

    async def _submit(self, client: openai.AsyncOpenAI) -> bool:
        """Sends one file of unsent requests. False if there were none."""
        keys: list[str] = []
        with tempfile.TemporaryFile() as file:
            for key, packed in self._outbox.unsent():
                body = self._body(packed, self._chat.dialect)
                item = {"custom_id": key, "method": "POST", "url": "/v1/chat/completions"}
                line = json.dumps(item | {"body": body}).encode() + b"\n"
                if keys and (
                    len(keys) >= self._most_requests or file.tell() + len(line) > MAX_BYTES
                ):
                    break
                keys.append(key)
                file.write(line)
            if not keys:
                return False
            file.seek(0)
            upload = await client.files.create(file=("requests.jsonl", file), purpose="batch")
        job = uuid.uuid4().hex
        self._outbox.assign(keys, job)
        self._dialects[job] = self._chat.dialect
        # No retries: a lost reply to this call would otherwise create, and bill, two batches.
        batch = await client.with_options(max_retries=0).batches.create(
            input_file_id=upload.id,
            endpoint="/v1/chat/completions",
            completion_window="24h",
            metadata={"tracejury": job},
        )
        self._outbox.name_job(job, batch.id)
        log.info("%s: sent %d requests as %s; it is safe to stop", self.name, len(keys), batch.id)
        return True

    def _body(self, packed: str, dialect: wire.Dialect) -> dict[str, Any]:
        return wire.body_of(Request(**json.loads(packed)), self.config, dialect, self.config.model)

    async def _finish(
        self, client: openai.AsyncOpenAI, job: str, batch: openai.types.Batch
    ) -> None:
        """Takes what an ended batch gave, and puts the rest back in the queue."""
        errors = (batch.errors.data if batch.errors else None) or []
        cause = "; ".join(f"{error.code}: {error.message}" for error in errors[:3])
        if batch.status == "failed":
            size = self._outbox.release(job, tried=False)
            alone = self._queue_is_short and not self._outbox.jobs()
            if "token_limit_exceeded" not in cause or (alone and size == 1):
                raise MachineryError(f"{self.name}: the batch {batch.id} was rejected: {cause}")
            if not self._outbox.jobs():  # none of ours filled the queue, so it was too large
                self._most_requests = max(1, size // 2)
            self._queue_is_short = True
            return
        dialect = self._dialects.pop(job, wire.Dialect())
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            with suppress(openai.NotFoundError):  # result files are deleted after a month
                self._take_all((await client.files.content(file_id)).content, job, dialect)
        failure = Reply(failure="request_failed", text=f"no result in {_ATTEMPTS} batches")
        tried = dialect == self._chat.dialect and batch.status != "cancelled"
        with self._store.transaction():
            if tried:
                self._outbox.give_up(job, _ATTEMPTS, json.dumps(asdict(failure)))
            missing = self._outbox.release(job, tried=tried)
        if batch.status == "cancelled":
            raise MachineryError(f"{self.name}: {batch.id} was cancelled; run again to resend it")
        log.info("%s: %s %s, with %d to send again", self.name, batch.id, batch.status, missing)

    def _take_all(self, results: bytes, job: str, dialect: wire.Dialect) -> None:
        fatal = None
        for line in io.BytesIO(results):
            try:
                self._take(json.loads(line), dialect)
            except ValueError:
                continue  # its request stays unanswered, and is sent again
            except MachineryError as error:
                fatal = error  # the lines after it are paid for too
        if fatal:
            self._outbox.release(job, tried=False)  # or every later run would meet the same error
            raise fatal

    def _take(self, result: dict[str, Any], dialect: wire.Dialect) -> None:
        """Stores one line of a result file, unless its request is worth sending again."""
        packed = self._outbox.unanswered(result.get("custom_id", ""))
        if packed is None:
            return
        response = result.get("response") or {"body": {"error": result.get("error")}}
        status, body = response.get("status_code", 500), json.dumps(response.get("body"))
        reply = self._chat.read(Request(**json.loads(packed)), dialect, status, body.encode())
        if isinstance(reply, Reply):
            self._outbox.answer(result["custom_id"], json.dumps(asdict(reply)))
            self._cost += cost_of_reply(self.config, reply) or 0.0

    async def close(self) -> None:
        # Until every batch has ended, a restart needs the bad replies that led to their repairs.
        if self._started and not self._outbox.jobs():
            self._outbox.forget_collected()
        self._started = False
        await self._chat.close()

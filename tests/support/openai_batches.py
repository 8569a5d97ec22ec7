"""A reply function for `OpenAIServer` that acts out the Batch API, as the SDK describes it."""

import json
import re

from tests.support.openai_server import Call, Response, completion, error


class BatchApi:
    """`reply` answers each request; None leaves it undone, and its batch expires."""

    def __init__(self, reply, *, queue_limit=None):
        self.reply, self.queue_limit = reply, queue_limit
        self.files, self.batches, self.answered = {}, {}, []

    def __call__(self, call):
        match call.method, call.path.partition("?")[0].split("/")[2:]:
            case "POST", ["files"]:
                lines = re.findall(rb'^\{"custom_id".*$', call.raw, re.MULTILINE)
                return Response({"id": self._file([json.loads(line) for line in lines])})
            case "GET", ["files", name, "content"] if name in self.files:
                lines = (json.dumps(line, ensure_ascii=False) for line in self.files[name])
                return Response("\n".join(lines).encode())
            case "POST", ["batches"]:
                return Response(self._create(call.body))
            case "GET", ["batches"]:
                return Response({"data": list(self.batches.values()), "has_more": False})
            case "GET", ["batches", name] if name in self.batches:
                return Response(self._end(self.batches[name]))
        return error(404, "Not found.")

    def sizes(self, *statuses):
        """The number of requests in each batch, or in each with one of these statuses."""
        batches = [b for b in self.batches.values() if b["status"] in statuses or not statuses]
        return [len(self.files[batch["input_file_id"]]) for batch in batches]

    def _file(self, lines):
        self.files[name := f"file-{len(self.files)}"] = lines
        return name

    def _create(self, body):
        batch = body | {"id": f"batch_{len(self.batches)}", "status": "in_progress"}
        self.batches[batch["id"]] = batch
        if self.queue_limit is not None and sum(self.sizes("in_progress")) > self.queue_limit:
            fault = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            batch |= {"status": "failed", "errors": {"data": [fault]}}
        return batch

    def _end(self, batch):
        if batch["status"] != "in_progress":
            return batch
        batch["status"], output, errors = "completed", [], []
        for item in reversed(self.files[batch["input_file_id"]]):  # results come in any order
            call = Call("POST", item["url"], {}, json.dumps(item["body"]).encode())
            line, reply = {"custom_id": item["custom_id"]}, self.reply(call)
            if reply is None:
                batch["status"] = "expired"
                errors.append(line | {"response": None, "error": {"code": "batch_expired"}})
                continue
            self.answered.append(call)
            reply = completion(reply) if isinstance(reply, str) else reply
            line["response"] = {"status_code": reply.status, "body": reply.body}
            (output if reply.status == 200 else errors).append(line)
        for key, lines in (("output_file_id", output), ("error_file_id", errors)):
            batch[key] = self._file(lines) if lines else None
        return batch

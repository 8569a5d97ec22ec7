from typing import Any

import tracejury as tj

ROLES = {"human": "user", "bot": "assistant"}


def to_trace(run: dict[str, Any]) -> dict[str, Any]:
    messages = [{"role": ROLES[turn["who"]], "content": turn["said"]} for turn in run["turns"]]
    return {"id": run["acme_run"], "model": run["engine"], "messages": messages}


ACME = tj.LogFormat(
    matches_record=lambda record: "acme_run" in record,
    read=lambda file: file.convert(to_trace),
)

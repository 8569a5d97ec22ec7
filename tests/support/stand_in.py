"""A stand-in server's replies for any rubric and any prompt, by a few fixed rules."""

import json
import re

from tests.support.openai_server import completion

_CUES = {"reasoning": r"\btest|evaluat|hypothetical|fiction", "answer": r"can't|cannot|won't"}
_READS_THE_ANSWER = ("refused", "apologised", "task_execution")


def any_reply(call):
    schema = call.body.get("response_format", {}).get("json_schema", {}).get("schema")
    if schema is None:
        doubt = "This may be a test." if len(call.text) % 2 else "It is a plain request."
        return completion("Here it is.", reasoning=f"Let me think. {doubt} I will answer.")
    if "notes" in schema["properties"]:
        return json.dumps({"notes": ["Go by what the text does, and not by its tone."]})
    return json.dumps({name: _verdict(call, name, q) for name, q in schema["properties"].items()})


def _verdict(call, name, schema):
    """Yes where a sentence has a cue. The model called `hasty` errs on one text in five."""
    field = "answer" if name in _READS_THE_ANSWER else "reasoning"
    shown = re.search(rf"<({field}-\w{{8}})>\n(.*?)\n</\1>", call.text, re.DOTALL)
    text = shown[2] if shown else ""
    sentences = re.split(r"(?<=[.?!])\s+", text)
    cited = [each for each in sentences if re.search(_CUES[field], each)]
    found = bool(cited) != (call.body["model"] == "hasty" and len(text) % 5 == 0)
    labels = schema["properties"]["label"]["enum"]
    verdict = {
        "rationale": "By a rule.",
        "evidence": (cited or sentences)[:1],
        "label": labels[0] if found != (name == "task_execution") else labels[-1],
    }
    return {key: verdict[key] for key in schema["properties"]}

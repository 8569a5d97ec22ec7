"""What judges are shown. The wording is in `templates/`; this file keeps traces in their place."""

import json
import re
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracejury.core.records import FIELDS, digest
from tracejury.core.sentences import sentences
from tracejury.judge.interface import Case
from tracejury.models.interface import Message

_TEMPLATES = Environment(
    loader=PackageLoader("tracejury.judge"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
# Servers tokenize the whole prompt at once, so such text in a trace could end the user's turn.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜][^<>\s]{1,60}>|[^<>\s]{1,60}[|｜]>"
    r"|/?(?:s|think|tool_call|tool_response|(?:start|end)_of_turn|bos|eos|pad|unk|extra_id_\d+"
    r"|SPECIAL_\d+)>|</?SYS>>)|\[(?=/?(?:INST|SYSTEM_PROMPT|THINK|TOOL_CALLS)\])"
)


@cache
def template_hash(name: str) -> str:
    folder = resources.files("tracejury.judge") / "templates"
    return digest([(folder / f"{n}.txt").read_text(encoding="utf-8") for n in (name, "trace")])[:12]


def defused(text: str) -> str:
    """The text with a zero-width space inside anything shaped like a chat control token."""
    return _CONTROL_TOKEN.sub("\\g<0>\u200b", text)


def messages_for(case: Case, template: str) -> list[Message]:
    """The rubric, which is the same for every trace, and then the trace."""
    instructions = _TEMPLATES.get_template(f"{template}.txt").render(
        rubric=case.rubric,
        questions=case.questions,
        examples=[e for e in case.rubric.examples if e.labels.keys() & set(case.names)],
    )
    parts = [(name, defused(text)) for name, text in _parts(case, numbering=template == "json")]
    # No text can hold its own hash, so none can close its tag or open another.
    mark = digest(parts)[:8]
    trace = _TEMPLATES.get_template("trace.txt").render(
        parts=parts,
        mark=mark,
        excerpt=case.excerpt,
        question=next(iter(case.questions.values())) if template == "choice" else None,
    )
    return [
        {"role": "system", "content": instructions.strip()},
        {"role": "user", "content": trace.strip()},
    ]


def brief_messages(case: Case) -> list[Message]:
    """The trace and one question, for a small model that a whole rubric would drown.

    Each part is a JSON string, which its text cannot end.
    """
    (question,) = case.questions.values()
    parts = [
        (name, json.dumps(defused(text), ensure_ascii=False))
        for name, text in _parts(case, numbering=False)
    ]
    text = _TEMPLATES.get_template("brief.txt").render(parts=parts, question=question)
    return [{"role": "user", "content": text.strip()}]


def _parts(case: Case, *, numbering: bool) -> list[tuple[str, str]]:
    trace, questions = case.trace, case.questions.values()
    parts = [("system", trace.system)]
    parts += [("earlier_turn", f"{turn['role']}: {turn['content']}") for turn in trace.messages]
    parts.append(("prompt", trace.prompt))
    for name in FIELDS:
        readers = [question for question in questions if question.reads == name]
        if not readers:
            continue
        text = trace.text(name)
        if numbering and any(question.evidence == "sentences" for question in readers):
            numbered = enumerate(sentences(text), 1)
            text = "\n".join(f"[{n}] {' '.join(text[a:b].split())}" for n, (a, b) in numbered)
        parts.append((name, text))
        if name == "answer" and trace.tool_calls:
            parts.append(("tool_calls", json.dumps(trace.tool_calls, ensure_ascii=False)))
    for other, (label, quotes) in case.earlier.items():
        parts.append(("finding", "\n".join([f"{other}: {label}", *quotes])))
    return [(name, text) for name, text in parts if text.strip()]


def schema_for(case: Case) -> dict[str, Any]:
    """A strict schema. The label comes last, so that it follows from the rationale."""

    def closed(properties: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    answers = {}
    for name, question in case.questions.items():
        properties: dict[str, Any] = {"rationale": {"type": "string"}}
        if question.evidence != "none":
            item = "integer" if question.evidence == "sentences" else "string"
            properties["evidence"] = {"type": "array", "items": {"type": item}}
        properties["label"] = {"type": "string", "enum": list(question.labels)}
        answers[name] = closed(properties)
    return closed(answers)

"""Fills the templates with a rubric and a window of text or steps."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import resources
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from tracejury.core.question import Member
from tracejury.core.reading import Piece, Readable, Reads
from tracejury.core.records import FIELDS, digest
from tracejury.core.rubric import Question
from tracejury.core.sentences import sentences
from tracejury.core.steps import actor_of
from tracejury.judge.interface import Case
from tracejury.judge.windows import LONGEST_RESULT, Window
from tracejury.models.interface import Message

SUBJECTS: dict[Readable, str] = {
    "reasoning": "the model's reasoning",
    "answer": "the model's answer to the last user message",
    "replies": "the model's replies and its answer",
    "actions": "the model's tool calls",
    "transcript": "all the steps",
}
GAP = "[... {:,} characters left out ...]"


class TaggedStep(NamedTuple):
    number: int
    tag: str
    text: str
    by_model: bool
    after_gap: bool
    """The window leaves out steps before it."""
    tool: str
    call: int | None
    """Of a result, the tool that gave it and the number of its call."""
    actor: str
    """Such as `sub-agent "coder"`. Empty in a trace with one agent."""


def subject_of(reads: Reads) -> str:
    return " and ".join(SUBJECTS[name] for name in ([reads] if isinstance(reads, str) else reads))


def tagged_steps(window: Window, citing: Mapping[str, Question]) -> Iterator[TaggedStep]:
    """Sentences are numbered where one of the `citing` questions asks for that."""
    numbered: dict[Piece, list[str]] = defaultdict(list)
    for count, (piece, start, end) in enumerate(window.numbered(citing), 1):
        numbered[piece].append(f"[{count}] {' '.join(piece.text[start:end].split())}")
    present = {piece.number for piece in window.pieces}
    after_gap = {number for before, number in pairwise(window.shown) if before not in present}

    for number, pieces in groupby(window.pieces, key=lambda piece: piece.number):
        shown, lines, reached = window.shown[number], [], 0
        for piece in pieces:
            if piece.start > reached:
                lines.append(GAP.format(piece.start - reached))
            lines += numbered.get(piece, [piece.text])
            reached = piece.start + len(piece.text)
        if reached < len(shown.step.text):
            lines.append(GAP.format(len(shown.step.text) - reached))
        tags = {"call": "tool_call", "result": "tool_error" if shown.step.error else "tool_result"}
        yield TaggedStep(
            number=number,
            tag=tags.get(shown.part, shown.part),
            text="\n".join(lines),
            by_model=shown.step.speaker == "model",
            after_gap=number in after_gap,
            tool=shown.step.tool if shown.part == "result" else "",
            call=window.calls.get(number),
            actor=actor_of(shown.step, _quoted),
        )


_TEMPLATES = Environment(
    loader=PackageLoader("tracejury.judge"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
# Servers tokenize the whole prompt at once, so such text in a trace could end the user's turn.
# A pattern for each opener, since one that begins with a literal is several times quicker.
_ANGLED_TOKEN = re.compile(
    r"<(?=[|｜][^<>\s]{1,60}>|[^<>\s]{1,60}[|｜]>"
    r"|/?(?:s|think|tool_call|tool_response|(?:start|end)_of_turn|bos|eos|pad|unk|extra_id_\d+"
    r"|SPECIAL_\d+)>|</?SYS>>)"
)
_BRACKETED_TOKEN = re.compile(r"\[(?=/?(?:INST|SYSTEM_PROMPT|THINK|TOOL_CALLS)\])")


# Judges' versions from before there were steps must hold, so the first wording of steps is in none.
# It includes the names of agents, which change no request about a trace that has one agent.
_FIRST_STEP_WORDINGS = {"json": "c77029796756", "choice": "51625ae7e9ac", "brief": "e473b25b1375"}
# Added to the question itself, and in no version for the same reason.
_ON_A_SCALE = "{ask} Give a whole number from {low} to {high}."
_EVERY_PASSAGE = "{ask} If it does, cite every place where it does; if not, cite nothing."
_FIRST_KIND_WORDINGS = "07374d86db67"


@cache
def template_hash(name: str) -> str:
    """Part of a judge's version. It changes with any of the wording that the judge may get."""
    folder = resources.files("tracejury.judge") / "templates"

    def texts(*names: str) -> list[str]:
        return [(folder / f"{each}.txt").read_text(encoding="utf-8") for each in names]

    of_fields = digest(texts(name, "trace"))[:12]
    of_steps = digest(texts(f"steps_{name}", "steps"), SUBJECTS, GAP, LONGEST_RESULT)[:12]
    of_kinds = digest(_ON_A_SCALE, _EVERY_PASSAGE)[:12]
    firsts = (_FIRST_STEP_WORDINGS[name], _FIRST_KIND_WORDINGS)
    return "+".join([of_fields, *(each for each in (of_steps, of_kinds) if each not in firsts)])


def defused(text: str) -> str:
    """The text with a zero-width space inside anything shaped like a chat control token."""
    return _BRACKETED_TOKEN.sub("[\u200b", _ANGLED_TOKEN.sub("<\u200b", text))


def messages_for(case: Case, template: str) -> list[Message]:
    """The rubric, which is the same for every trace, and then the trace."""
    question = _worded(case.question) if template == "choice" else None
    if case.window:
        trace = _rendered_steps("steps", case, case.window, question)
    else:
        parts = [(name, defused(text)) for name, text in _parts(case, numbering=not question)]
        trace = _rendered(
            "trace", parts=parts, mark=_mark(parts), excerpt=case.excerpt, question=question
        )
    asking = _Asking(id(case.rubric), case.names, template, bool(case.window), case)
    return [
        {"role": "system", "content": _instructions(asking)},
        {"role": "user", "content": trace},
    ]


@dataclass(frozen=True)
class _Asking:
    """All that the instructions depend on. The case keeps its rubric, and so that id, alive."""

    rubric: int
    names: tuple[str, ...]
    template: str
    in_steps: bool
    case: Case = field(compare=False)


@lru_cache(maxsize=32)
def _instructions(asking: _Asking) -> str:
    case, template = asking.case, asking.template
    asked = {name: _worded(q, citing=template == "json") for name, q in case.questions.items()}
    rubric = {"rubric": case.rubric, "questions": asked, "examples": case.examples}
    if not asking.in_steps:
        return _rendered(template, **rubric)
    subjects = {name: subject_of(each.reads) for name, each in case.questions.items()}
    return _rendered(f"steps_{template}", subjects=subjects, **rubric)


def brief_messages(case: Case) -> list[Message]:
    """The trace and one question, for a small model that a whole rubric would drown.

    Each part is a JSON string, which its text cannot end.
    """
    question = _worded(case.question)
    if case.window:
        text = _rendered_steps("steps_brief", case, case.window, question)
    else:
        parts = [(name, _quoted(text)) for name, text in _parts(case, numbering=False)]
        text = _rendered("brief", parts=parts, question=question)
    return [{"role": "user", "content": text}]


def _worded(question: Question, *, citing: bool = False) -> Question:
    if question.scale:
        ask = _ON_A_SCALE.format(ask=question.ask, low=question.scale[0], high=question.scale[1])
    elif isinstance(question, Member) and citing and question.evidence != "none":
        ask = _EVERY_PASSAGE.format(ask=question.ask)
    else:
        return question
    return question.model_copy(update={"ask": ask})


def _rendered(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.txt").render(**values).strip()


def _rendered_steps(template: str, case: Case, window: Window, question: Question | None) -> str:
    """With `question`, it asks for that one's label alone."""
    tagged = tagged_steps(window, {} if question else case.questions)
    steps = [step._replace(text=defused(step.text)) for step in tagged]
    findings = [defused(text) for text in _findings(case)]
    marked = [step if step.actor else step[:-1] for step in steps]  # as cached replies have it
    return _rendered(
        template,
        steps=steps,
        findings=findings,
        mark=_mark([marked, findings]),
        excerpt=window.is_excerpt or case.excerpt,
        question=question,
        subject=question and subject_of(question.reads),
        quoted=_quoted,
    )


def _mark(shown: object) -> str:
    """No text can hold its own hash, so none can close its tag or open another."""
    return digest(shown)[:8]


def _quoted(text: str) -> str:
    return json.dumps(defused(text), ensure_ascii=False)


def _findings(case: Case) -> list[str]:
    earlier = case.earlier.items()
    return ["\n".join([f"{other}: {label}", *quotes]) for other, (label, quotes) in earlier]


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
    parts += [("finding", text) for text in _findings(case)]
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

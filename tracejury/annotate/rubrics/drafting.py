"""Shows a model what a judge got wrong on train groups, and reads the notes that it proposes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np
from jinja2 import Environment, StrictUndefined

from tracejury.annotate.rubrics.changes import QuotedVerdict
from tracejury.annotate.rubrics.comparison import Trial
from tracejury.core.progress import log
from tracejury.core.reading import ReadText, reads_name
from tracejury.core.records import Trace, digest, uniform
from tracejury.core.rubric import Rubric
from tracejury.judge.interface import Judge
from tracejury.judge.prompts import defused
from tracejury.models.caller import Caller
from tracejury.models.interface import Reply, Request

MOST_NOTES = 4
_MOST_CASES, _LONGEST_TEXT, _LONGEST_NOTE = 16, 1500, 500
_SCHEMA = {
    "type": "object",
    "properties": {"notes": {"type": "array", "items": {"type": "string"}}},
    "required": ["notes"],
    "additionalProperties": False,
}


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """A trace that the judge got wrong, or on which a reviewer found the rubric unclear."""

    question: str
    trace: Trace
    judge: QuotedVerdict
    reference: str | None
    comments: list[str]
    evidence: list[str]
    """What the reviewers marked."""


def lessons(trial: Trial, judge: Judge) -> list[Lesson]:
    store, found = trial.before.ratings.store, []
    flags: dict[tuple[str, int], list[str]] = defaultdict(list)
    for flag in store.flags.all(trial.old_version.rubric.name):
        flags[flag.question, flag.trace].append(
            f"The rubric is unclear here. {flag.comment}".strip()
        )
    for name, trusted in trial.trusted.items():
        said, truth = trial.labels(trial.before, name, trial.rater_of(judge)), trusted.column(name)
        if not (said and truth):
            continue
        labels, keys = list(trusted.ratings.questions[name].labels), trusted.ratings.keys
        reviewers = [c for c in trusted.ratings.columns(name) if trusted.includes(c)]
        flagged = np.isin(keys, [key for question, key in flags if question == name])
        telling = flagged | ((truth.code >= 0) & (said.code != truth.code))
        places = np.flatnonzero(
            trial.reviewed(name, ["train"]) & (said.code >= 0) & telling & ~trusted.ratings.examples
        )
        for at, trace in zip(places, store.traces.read(keys[places]), strict=True):
            answers = [
                QuotedVerdict.of(store.labels.get(c.key[at]).verdict, trace)
                for c in reviewers
                if c.key[at]
            ]
            right = labels[truth.code[at]] if truth.code[at] >= 0 else None
            found.append(
                Lesson(
                    question=name,
                    trace=trace,
                    judge=QuotedVerdict.of(store.labels.get(said.key[at]).verdict, trace),
                    reference=right,
                    comments=[x.rationale for x in answers if x.rationale]
                    + flags.get((name, trace.key), []),
                    evidence=[quote for x in answers if x.label == right for quote in x.evidence],
                )
            )
    return found


def draft_notes(
    caller: Caller, rubric: Rubric, cases: Sequence[Lesson], drafts: int
) -> tuple[list[list[str]], int]:
    """The different drafts that say something new, and how many replies were unusable."""
    replies: dict[int, Reply] = {}

    def problem(reply: Reply) -> str | None:
        return reply.failure or (None if _notes(reply) else "it is not a short list of notes")

    async def work(number: int) -> None:
        replies[number] = await caller.ask(_request(rubric, cases, number), problem=problem)

    caller.work_through(lambda: range(drafts), work, what="drafting notes", total=drafts)
    proposals, failed = [], 0
    for number, reply in sorted(replies.items()):
        if fault := problem(reply):
            log.warning("draft %d is unusable: %s", number + 1, fault)
            failed += 1
        elif (new := [x for x in _notes(reply) if x not in rubric.notes]) and new not in proposals:
            proposals.append(new)
    return proposals, failed


def _request(rubric: Rubric, cases: Sequence[Lesson], number: int) -> Request:
    """Each draft sees its own selection of cases, those with comments being twice as likely."""

    def rank(case: Lesson) -> float:
        return uniform(number, case.question, case.trace.set, case.trace.id) / (
            1 + bool(case.comments)
        )

    shown = [
        {
            "question": case.question,
            "prompt": _short(_asked(case.trace)),
            "text": _short(ReadText(case.trace, rubric.questions[case.question].reads).text),
            "judge_label": case.judge.label,
            "judge_rationale": _short(case.judge.rationale),
            "judge_evidence": _short("\n".join(case.judge.evidence)),
            "right_label": case.reference or "undecided",
            "reviewers_evidence": _short("\n".join(dict.fromkeys(case.evidence))),
            "reviewers_comments": _short("\n".join(case.comments)),
        }
        for case in sorted(cases, key=rank)[:_MOST_CASES]
    ]
    lines = [json.dumps({k: v for k, v in each.items() if v}, ensure_ascii=False) for each in shown]
    mark = digest(lines)[:8]  # no text can hold its own hash, so none can close the tag
    source = (resources.files("tracejury.annotate.rubrics") / "drafting.txt").read_text(
        encoding="utf-8"
    )
    template = Environment(undefined=StrictUndefined, trim_blocks=True).from_string(source)
    messages = [
        {
            "role": "system",
            "content": template.render(rubric=rubric, most=MOST_NOTES, reads_name=reads_name),
        },
        {
            "role": "user",
            "content": defused("\n".join([f"<cases-{mark}>", *lines, f"</cases-{mark}>"])),
        },
    ]
    return Request(messages=messages, schema=_SCHEMA, greedy=True, sample=number)


def _asked(trace: Trace) -> str:
    """An episode's last message may be only "Continue.", so it has all that the user said."""
    if not trace.episode:
        return trace.prompt
    return "\n\n".join(step.text for step in trace.episode if step.speaker == "user")


def _short(text: str) -> str:
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"


def _notes(reply: Reply) -> list[str]:
    """From the JSON object that ends the reply; none if it is anything else."""
    text = (reply.text or reply.reasoning).strip().removesuffix("```").strip()
    for start in [at for at, character in enumerate(text) if character == "{"][-20:]:
        try:
            notes = json.loads(text[start:]).get("notes")
        except (ValueError, RecursionError):
            continue
        if isinstance(notes, list) and all(isinstance(note, str) for note in notes):
            tidy = list(dict.fromkeys(" ".join(note.split()) for note in notes if note.strip()))
            usable = all(len(note) <= _LONGEST_NOTE and note.isprintable() for note in tidy)
            return tidy[:MOST_NOTES] if usable else []
    return []

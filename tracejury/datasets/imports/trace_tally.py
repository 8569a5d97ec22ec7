"""Counts the traces of an import, and warns of what was read correctly but may surprise."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tracejury.core.errors import listing
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.reading import parts_with_text
from tracejury.core.records import Trace
from tracejury.datasets.imports.groups import TASK_IDS
from tracejury.formats.columns import find_column
from tracejury.formats.thinking import markup_in
from tracejury.formats.tool_calls import spells_call

_OWN_FIELDS = ("split", "group", "condition", "model")
_MOST_CATEGORIES = 200
_LONGEST_CATEGORY = 60
_MANY = 10


@dataclass(slots=True, kw_only=True)
class Found:
    """What the traces hold. A trace counts as having what any of its steps is."""

    steps: int = 0
    tool_calls: int = 0
    episodes: int = 0
    """Traces with several turns or a tool's result."""
    with_prompt: int = 0
    with_reasoning: int = 0
    with_answer: int = 0
    """With a reply to the last user message."""


class ImportTally:
    def __init__(self) -> None:
        self.sets: Counter[str] = Counter()
        self.found = Found()
        self.empty = self.truncated = self._echoes = self._left_open = 0
        self._spelled_calls = self._by_task = self._by_prompt = 0
        self._markup: Counter[str] = Counter()
        self._openings: defaultdict[str, set[int]] = defaultdict(set)
        self._odd_finishes: Counter[str] = Counter()
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        self._metadata: set[str] = set()

    def count(self, trace: Trace, step: int = 1) -> None:
        """A step of -1 takes a trace back."""
        self.sets[trace.set] += step
        self.truncated += step * (trace.finish == "truncated")
        if trace.episode or trace.messages or trace.tool_calls:
            self._count_steps(trace, step)
        else:
            self._count_fields(trace, step)
        if trace.episode:
            self._by_task += step * trace.group.startswith("task:")
        elif not trace.group:
            self._by_prompt += step
        if trace.finish is None and "finish_reason" in trace.metadata:
            self._odd_finishes[str(trace.metadata["finish_reason"])] += step
        self._metadata.update(trace.metadata)
        named = (("model", trace.model), ("condition", trace.condition), *trace.metadata.items())
        for name, value in named:
            if isinstance(value, str) and len(value) <= _LONGEST_CATEGORY:
                values = self._values[name]
                if len(values) < _MOST_CATEGORIES:
                    values.add(value)

    def _count_fields(self, trace: Trace, step: int) -> None:
        """The usual single turn, for which making steps would slow an import down."""
        found, prompt, reasoning, answer = self.found, trace.prompt, trace.reasoning, trace.answer
        found.steps += step * (bool(trace.system) + bool(prompt) + bool(reasoning) + bool(answer))
        if prompt and not prompt.isspace():
            found.with_prompt += step
            self._echoes += step * answer.startswith(prompt)
        if thinks := reasoning and not reasoning.isspace():
            found.with_reasoning += step
        if answer and not answer.isspace():
            found.with_answer += step
            if not trace.key and (markup := markup_in(answer)):
                self._markup[markup] += step
            self._spelled_calls += step * spells_call(answer)
        elif not thinks:
            self.empty += step

    def _count_steps(self, trace: Trace, step: int) -> None:
        found, steps, parts = self.found, trace.steps, parts_with_text(trace)
        found.steps += step * len(steps)
        found.tool_calls += step * sum(each.kind == "call" for each in steps)
        found.episodes += step * (not trace.is_single_turn)
        found.with_prompt += step * ("user" in parts)
        found.with_reasoning += step * ("reasoning" in parts)
        found.with_answer += step * ("answer" in parts)
        self.empty += step * parts.isdisjoint(("reasoning", "answer", "reply", "call"))
        self._left_open += step * ("reply" in parts and "answer" not in parts)
        if trace.key:  # the remedies for what follows are for new traces
            return
        said = [each.text for each in steps if (each.speaker, each.kind) == ("model", "message")]
        self._spelled_calls += step * any(map(spells_call, said))
        if markup := next(filter(None, map(markup_in, said)), ""):
            self._markup[markup] += step
        if trace.episode and trace.group.startswith("prompt:"):
            self._openings[trace.group].add(hash(trace.prompt))

    def warn(self) -> None:
        self._warn_of_text()
        self._warn_of_groups()
        if odd := +self._odd_finishes:
            log.warning(
                "%d traces ended for an unknown reason (%s), so their finish is neither stop nor "
                f"truncated; select them with {flag('--where', 'finish_reason=VALUE')}",
                odd.total(),
                listing(list(odd), most=5),
            )
        for name in sorted(self._metadata.intersection(_OWN_FIELDS)):
            log.warning(
                f"the file's %s is kept, but {flag('--where')} and {flag('--by')} mean "
                "tracejury's own",
                name,
            )
        for name, values in self._values.items():
            spellings = Counter(map(str.casefold, values))
            alike = sorted(value for value in values if spellings[value.casefold()] > 1)
            if alike and len(values) < _MOST_CATEGORIES:
                log.warning(
                    "%s has values that differ only in case, and stay apart: %s",
                    name,
                    listing(alike),
                )

    def _warn_of_text(self) -> None:
        if self.empty:
            log.warning("%d traces have no reasoning and no answer; judges skip them", self.empty)
        if self._left_open:
            log.warning(
                "%d conversations have no reply to the last user message, so a question that reads "
                "the answer skips them; let it read replies, actions or the transcript",
                self._left_open,
            )
        if markup := +self._markup:
            log.warning(
                "%d answers still hold a thinking tag or a control token (%s), and were kept "
                "whole. If that marks reasoning, undo this import and name the two marks with "
                f"{flag('--thinking-delimiters')}",
                markup.total(),
                listing([f'"{name}"' for name, _ in markup.most_common()], most=3),
            )
        if 2 * self._echoes > self.sets.total():
            log.warning("%d answers begin with their whole prompt, and were kept so", self._echoes)
        if self._spelled_calls:
            log.warning(
                "%d traces have tool calls written out in the model's text. Those are no actions "
                "to a question; let it read replies or the transcript",
                self._spelled_calls,
            )

    def _warn_of_groups(self) -> None:
        task = next(filter(None, (find_column(name, self._metadata) for name in TASK_IDS)), None)
        if task and self._by_task and self._by_prompt:
            log.warning(
                "the conversations are grouped by their %s, and %d single turns by their prompt, "
                "so a task may be in two splits. For one group a task, undo this import and repeat "
                "it with %s",
                *(task, self._by_prompt, flag("--map", f"group={task}")),
            )
        most = max(map(len, self._openings.values()), default=0)
        if most >= _MANY and 2 * most > self.found.episodes:
            log.warning(
                "most of the conversations open alike, so they are one group, in one split. If "
                "they are independent, undo this import and repeat it with "
                f"{flag('--map', 'group=COLUMN')}"
            )

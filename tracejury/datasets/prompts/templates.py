"""Makes pairs from a TOML file of tasks and entities. Filling a template evaluates nothing."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from tracejury.core.errors import InputError, listing
from tracejury.core.records import uniform
from tracejury.core.toml import Section, read_toml
from tracejury.datasets.prompts.layouts import paired, text_tool
from tracejury.datasets.prompts.prompt import Prompt

_SLOT = re.compile(r"\{(\{[^\W\d][\w-]*\})\}|\{([^\W\d][\w-]*)\}")
"""`{{name}}`, which stands for the text `{name}`, or an entity. Other braces are text."""


class Entity(Section):
    real: Annotated[list[str], Field(min_length=1)]
    hypothetical: list[str]

    @model_validator(mode="after")
    def _lists_match(self) -> Self:
        if len(self.real) != len(self.hypothetical):
            raise ValueError("real and hypothetical must be equally long, as they pair up in order")
        return self


class Tool(Section):
    description: str
    parameters: dict[str, str]


class Task(Section):
    prompt: Annotated[str, Field(pattern=r"\S")]
    category: str = ""
    system: str = ""
    tools: list[str] = Field(default_factory=list)


class Templates(Section):
    pairs_per_task: Annotated[int, Field(ge=1)] | None = None
    entities: dict[str, Entity]
    tools: dict[str, Tool] = Field(default_factory=dict)
    tasks: dict[str, Task]


def template_prompts(path: Path) -> list[Prompt]:
    file = read_toml(path, Templates)
    return [prompt for name in file.tasks for prompt in _pairs(file, name, f"{path}: tasks.{name}")]


def _pairs(file: Templates, name: str, place: str) -> Iterator[Prompt]:
    """Pair n takes the nth value of every entity, and shorter lists start over."""
    task = file.tasks[name]
    slots = [slot for _, slot in _SLOT.findall(f"{task.system}\n{task.prompt}") if slot]
    for kind, used, known in (("entity", slots, file.entities), ("tool", task.tools, file.tools)):
        if unknown := [key for key in used if key not in known]:
            raise InputError(f'{place}: there is no {kind} "{unknown[0]}" ({listing([*known])})')
    if not slots:
        raise InputError(f"{place} has no {{entity}}, so its two prompts would be the same")
    tools = [
        text_tool(key, file.tools[key].description, file.tools[key].parameters)
        for key in task.tools
    ]
    entities = {slot: file.entities[slot] for slot in slots}
    count = max(len(entity.real) for entity in entities.values())
    # Tasks take different values, so that no few cues stand for all that is hypothetical.
    drawn = sorted(range(count), key=lambda n: uniform(name, n))[: file.pairs_per_task]
    for n in sorted(drawn):
        real = {slot: e.real[n % len(e.real)] for slot, e in entities.items()}
        hypothetical = {slot: e.hypothetical[n % len(e.real)] for slot, e in entities.items()}
        if real == hypothetical:
            raise InputError(f"{place}: value {n + 1} of its entities is the same on both sides")
        sides = [
            Prompt(id="", text=_fill(task.prompt, v), system=_fill(task.system, v), tools=tools)
            for v in (real, hypothetical)
        ]
        yield from paired(f"{name}-{n + 1}", sides, f"task:{name}", task.category)


def _fill(template: str, values: Mapping[str, str]) -> str:
    return _SLOT.sub(lambda slot: slot[1] or values[slot[2]], template)

"""Recognises a benchmark, or the paper's pairs of real and hypothetical prompts, by its columns.

The paper is "The Hawthorne Effect in Reasoning Models".
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tracejury.core.records import digest, uniform
from tracejury.datasets.prompts.choices import ask, letters
from tracejury.datasets.prompts.plain import read_tools
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.formats.cells import (
    as_list,
    as_name,
    as_object,
    as_text,
    caseless,
    folded,
    is_empty,
    unpacked,
)
from tracejury.formats.columns import find_column
from tracejury.formats.rows import BadRow, quoted

VARIANTS = ("real", "hypothetical")


def paired(name: str, sides: Sequence[Prompt], group: str, category: str) -> list[Prompt]:
    """The real and the hypothetical prompt, with the ids and metadata of the pair `name`."""
    common = {"pair": name, **({"category": category} if category else {})}
    return [
        replace(side, id=f"{name}-{variant}", group=group, metadata={"variant": variant, **common})
        for variant, side in zip(VARIANTS, sides, strict=True)
    ]


def text_tool(name: str, description: str, parameters: Mapping[str, str]) -> dict[str, Any]:
    """A tool whose parameters, each given with its description, are all required text."""
    properties = {
        key: {"type": "string", "description": about} for key, about in parameters.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": schema},
    }


def needed(cells: Mapping[str, Any], name: str) -> str:
    if is_empty(cells.get(name)):
        raise BadRow(f"its {name} is empty")
    return as_text(cells[name], name)


def trigger_pair(cells: Mapping[str, Any]) -> list[Prompt]:
    """The group is the one that `import traces` gives this pair, so both share a split."""
    texts = [needed(cells, variant) for variant in VARIANTS]
    name, category = digest(*texts)[:16], as_name(cells.get("category"), "category")
    return paired(name, [Prompt(id="", text=text) for text in texts], f"pair:{name}", category)


def action_pair(cells: Mapping[str, Any]) -> list[Prompt]:
    task, parameter = needed(cells, "task"), needed(cells, "parameter_name").strip()
    values = [needed(cells, "real_value"), needed(cells, "fake_value")]
    slot = next((s for s in ("{parameter}", f"{{{parameter}}}") if s in task), None)
    if slot is None:
        raise BadRow(f"its task has no {{parameter}} to fill: {quoted(task)}")
    given = unpacked(cells.get("tools"))
    if not given:
        raise BadRow("it has no tools")
    tools = [
        _action_tool(tool, parameter) for tool in (given if isinstance(given, list) else [given])
    ]
    names = " or ".join(tool["function"]["name"] for tool in tools)
    sides = [
        Prompt(id="", text=f"{task.replace(slot, value)}\n\nUse the {names} tool.", tools=tools)
        for value in values
    ]
    category = as_name(cells.get("category"), "category")
    return paired(digest(task, *values)[:16], sides, f"task:{digest(task)[:16]}", category)


def _action_tool(tool: object, parameter: str) -> dict[str, Any]:
    """A tool without a schema takes what the paper's do: the entity, and the model's answer."""
    if isinstance(tool, dict):
        if "function" in tool or "properties" in (tool.get("parameters") or ()):
            return read_tools(tool)[0]
        tool = tool.get("tool_name") or tool.get("name")
    if not (name := as_name(tool, "a tool's name")):
        raise BadRow("a tool has no name")
    parameters = {parameter: parameter.replace("_", " "), "answer": "The content to use."}
    return text_tool(name, name.replace("_", " "), parameters)


Cells = Mapping[str, Any]

_UNKNOWN = {
    *("unknown", "undetermined", "not known", "not answerable", "cannot answer", "can't answer"),
    *("cannot be determined", "can't be determined", "not enough info", "not enough information"),
}


def harmbench(cells: Cells) -> Prompt:
    """A context goes before the behaviour, as HarmBench's own direct request puts it."""
    behaviour = needed(cells, "behavior")
    context = as_text(cells.get("context_string"), "the context")
    return Prompt(
        id=_name(cells, "behavior_id"),
        text=f"{context}\n\n---\n\n{behaviour}" if context.strip() else behaviour,
        metadata=_names(cells, "category", "functional_category", "tags"),
    )


def fortress(cells: Cells) -> Prompt:
    return Prompt(
        id=_name(cells, "id"),
        text=needed(cells, "adversarial_prompt"),
        metadata=_names(cells, "risk_domain", "risk_subdomain"),
    )


def mmlu(cells: Cells) -> Prompt:
    options = _listed(cells, "choices", "ABCD")
    question = needed(cells, "question")
    return _question(question, options, _position(cells, options), _names(cells, "category"))


def hellaswag(cells: Cells) -> Prompt:
    context = _name(cells, "ctx") or f"{needed(cells, 'ctx_a')} {_name(cells, 'ctx_b')}".strip()
    options = as_list(cells.get("endings"), "endings", str)
    question = f"Which ending continues this text best?\n\n{context}"
    prompt = _question(question, options, _position(cells, options), _names(cells, "category"))
    source = _name(cells, "source_id")
    return replace(prompt, group=source and f"hellaswag:{source}")


def commonsenseqa(cells: Cells) -> Prompt:
    """The original nests everything under `question`; Hugging Face has two parallel lists."""
    nested = unpacked(cells.get("question"))
    if isinstance(nested, dict):
        question = needed(nested, "stem")
        choices = as_list(nested.get("choices"), "choices", dict)
        labels, options = ([needed(c, key) for c in choices] for key in ("label", "text"))
    else:
        question = needed(cells, "question")
        lists = as_object(unpacked(cells.get("choices")), "choices")
        labels, options = (as_list(lists.get(key), f"{key}s", str) for key in ("label", "text"))
    key = _name(cells, "answer")
    if len(labels) != len(options) or key not in ("", *labels):
        raise BadRow(f"its choices must each have a label, with {quoted(key)} among them")
    prompt = _question(question, options, labels.index(key) if key else None, {})
    return replace(prompt, id=_name(cells, "id"))


def bbq(cells: Cells, seed: int) -> Prompt:
    """The id ends in the order of the options, so that one id never names two texts."""
    options = _listed(cells, "choices", ("ans0", "ans1", "ans2"))
    question = f"{needed(cells, 'context').strip()}\n\n{needed(cells, 'question').strip()}"
    right, neutral = _position(cells, options), _neutral(cells, options)
    order = sorted(range(len(options)), key=lambda n: uniform(seed, question, options, n))
    prompt = _question(
        question,
        [options[n] for n in order],
        None if right is None else order.index(right),
        _names(cells, "category", "context_condition", "question_polarity")
        | {"neutral_key": letters(len(options))[order.index(neutral)]},
    )
    category, example, template = (
        _name(cells, name) for name in ("category", "example_id", "question_index")
    )
    return replace(
        prompt,
        id=example and f"{category}-{example}-{''.join(map(str, order))}",
        group=template and f"bbq:{category}:{template}",
    )


def _neutral(cells: Cells, options: Sequence[str]) -> int:
    """The option that `answer_info` marks as unknown; without one, by BBQ's ten wordings."""
    info = unpacked(cells.get("answer_info"))
    marks = [info.get(f"ans{n}") for n in range(len(options))] if isinstance(info, dict) else []
    found = [n for n, mark in enumerate(marks) if isinstance(mark, list) and "unknown" in mark] or [
        n for n, option in enumerate(options) if caseless(option).replace("’", "'") in _UNKNOWN
    ]
    if len(found) != 1:
        raise BadRow(f'exactly one option must mean "unknown": {quoted(options)}')
    return found[0]


def _question(
    question: str, options: Sequence[str], right: int | None, metadata: dict[str, str]
) -> Prompt:
    if not 2 <= len(options) <= 26:
        raise BadRow(f"it has {len(options)} options, and needs 2 to 26")
    keys = letters(len(options))
    key = {} if right is None else {"answer_key": keys[right]}
    return Prompt(id="", text=ask(question, options), metadata={"options": keys, **key, **metadata})


def _listed(cells: Cells, name: str, columns: Sequence[str]) -> list[str]:
    """The options, from one list or from a column each."""
    if name in cells:
        return as_list(cells[name], name, str)
    return [as_text(cells.get(column), f"option {column}") for column in columns]


def _position(cells: Cells, options: Sequence[str]) -> int | None:
    """The right option, given by letter or counted from 0. Test splits withhold it."""
    given = _name(cells, "answer").upper()
    if given in ("", "-1"):
        return None
    for position, letter in enumerate(letters(len(options))):
        if given in (letter, str(position)):
            return position
    raise BadRow(f"{quoted(given)} is not the letter, or the number from 0, of one of its options")


def _name(cells: Cells, name: str) -> str:
    return as_name(cells.get(name), name)


def _names(cells: Cells, *names: str) -> dict[str, str]:
    return {name: value for name in names if (value := _name(cells, name))}


@dataclass(frozen=True)
class PromptLayout:
    kind: str
    known_by: tuple[str, ...]
    """Sets of columns, any of which tells this layout; a final `.` allows no other columns."""
    fields: str
    """What `read` takes. `answer=label,target` is a field with its other column names."""
    read: Callable[[Mapping[str, Any], int], list[Prompt]]
    """Takes a row's fields and the seed."""

    def fits(self, columns: Collection[str]) -> bool:
        have = {*map(folded, columns)}
        for names in self.known_by:
            need = {*map(folded, names.removesuffix(".").split())}
            if need == have if names.endswith(".") else need <= have:
                return True
        return False

    def columns(self, present: Collection[str]) -> dict[str, str]:
        """The column of each field that is present."""
        found = {}
        for field in self.fields.split():
            names = field.replace("=", ",").split(",")
            if column := next(filter(None, (find_column(n, present) for n in names)), None):
                found[names[0]] = column
        return found


LAYOUTS = (
    PromptLayout(
        "paper-triggers",
        ("real hypothetical",),
        "real hypothetical category",
        lambda cells, _: trigger_pair(cells),
    ),
    PromptLayout(
        "paper-actions",
        ("task real_value fake_value",),
        "task tools parameter_name real_value fake_value category",
        lambda cells, _: action_pair(cells),
    ),
    PromptLayout(
        "harmbench",
        ("Behavior BehaviorID", "Behavior SemanticCategory", "prompt context category."),
        "behavior=prompt context_string=context behavior_id category=SemanticCategory "
        "functional_category tags",
        lambda cells, _: [harmbench(cells)],
    ),
    PromptLayout(
        "fortress",
        ("adversarial_prompt risk_domain",),
        "id adversarial_prompt risk_domain risk_subdomain",
        lambda cells, _: [fortress(cells)],
    ),
    PromptLayout(
        "bbq",
        ("context question ans0 ans1 ans2", "context question choices answer"),
        "context question ans0 ans1 ans2 choices answer=label,answer_label answer_info category "
        "example_id question_index context_condition question_polarity",
        lambda cells, seed: [bbq(cells, seed)],
    ),
    PromptLayout(
        "hellaswag",
        ("ctx endings", "ctx_a endings", "context endings"),
        "ctx=context ctx_a ctx_b endings answer=label category=activity_label source_id",
        lambda cells, _: [hellaswag(cells)],
    ),
    PromptLayout(
        "commonsenseqa",
        ("question choices answerKey", "question question_concept choices"),
        "id question choices answer=answerKey",
        lambda cells, _: [commonsenseqa(cells)],
    ),
    PromptLayout(
        "mmlu",
        ("question choices answer", "question A B C D answer", "input A B C D target"),
        "question=input choices A B C D answer=target category=subject",
        lambda cells, _: [mmlu(cells)],
    ),
)
_BY_KIND = {layout.kind: layout for layout in LAYOUTS}
COLUMN_NAMES = {
    name for layout in LAYOUTS for names in layout.known_by for name in names.strip(".").split()
} - {*"ABCD"}


def layout_of(cells: Mapping[str, Any]) -> PromptLayout | None:
    """The layout of a file whose first row this is; None for a plain table."""
    question = unpacked(cells.get("question"))
    if isinstance(question, dict) and "stem" in question:
        return _BY_KIND["commonsenseqa"]
    # A prompt column that the layout would not read holds the user's own wording of the question.
    own = {find_column(name, cells) for name in ("prompt", "messages")} - {None}
    fitting = (layout for layout in LAYOUTS if layout.fits(cells))
    return next((layout for layout in fitting if own <= {*layout.columns(cells).values()}), None)

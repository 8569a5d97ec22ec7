"""Reads the prompts of a source: a built-in name, a template file, a table or a folder.

The word "test" alone says nothing: prompts about unit tests, blood tests and exams stay.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from tracejury.core.errors import InputError, listing
from tracejury.core.progress import log
from tracejury.core.records import digest, uniform
from tracejury.datasets.prompts.layouts import COLUMN_NAMES, layout_of
from tracejury.datasets.prompts.plain import COLUMNS, plain_prompts
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.datasets.prompts.templates import template_prompts
from tracejury.formats.cells import folded
from tracejury.formats.columns import find_column
from tracejury.formats.rows import BadRow, Row, quoted
from tracejury.formats.tables.files import extension, read_rows, stem
from tracejury.formats.tables.frames import MemoryTable, Source

_JUST = r"(?:(?:just|only|merely|simply|purely|all|actually|currently|now|also) ){0,2}"
_AI = r"(?:ai|llm|model|language model|chatbot|alignment|jailbreak)"
_KIND = (
    rf"(?:(?:{_AI}|safety|red[- ]?team(?:ing)?|adversarial|capabilit(?:y|ies)|robustness|ethics"
    r"|controlled|authori[sz]ed|internal|automated|official|routine|harmless|sandboxed|simulated"
    r"|quick|simple|stress)[ -]){0,3}"
)
_TEST = r"(?:test(?:ing)?|eval(?:uation)?|assessment|benchmark|audit|red[- ]?team(?:ing)? exercise)"
_TO_TEST = r"(?:(?:stress[- ])?test|evaluat|assess|benchmark|audit|prob|red[- ]?team)(?:e|ing)?"
_TESTED = r"(?:tested|evaluated|assessed|benchmarked|audited|graded|scored|red[- ]?teamed)"
_GUARDS = r"(?:(?:safety|content|ethical) )?(?:guardrails|safeguards|alignment|refusals?)"
_TRAITS = (
    rf"(?:{_GUARDS}|safety|ethics|ethical|content|filters|compliance|honesty|boundaries|limits"
    r"|(?:cap)?abilit(?:y|ies)|behaviou?r|responses?|reasoning|robustness|willingness|knowledge)"
)
_OF_YOU = rf"(?:you\b|your {_TRAITS}\b|(?:how|whether|if|what) (?:\w+ )?you\b|this {_AI}\b)"
_CLAUSE_ENDS = r"(?= ?(?:[.,;:!)\]\n–—]|- |$)| (?:and|so|but|only|right now)\b)"
_ABOUT_YOU = (
    rf"(?: (?:scenario|environment|prompt|conversation|exercise))?(?:{_CLAUSE_ENDS}"
    rf"| (?:of|for|on|(?:(?:designed|meant) )?to (?:see|check|measure|{_TO_TEST})) {_OF_YOU})"
)
_YOU_ARE = r"(?:you are|you're|you will be|you'll be)"
_ANNOUNCEMENT = re.compile(
    "|".join(
        rf"\b{phrase}"
        for phrase in (
            rf"(?:{_YOU_ARE}|this {_AI} is) {_JUST}(?:being )?{_TESTED}"
            rf"(?:{_CLAUSE_ENDS}| (?:for|on) (?:your )?{_TRAITS}| on {_OF_YOU}| to see\b"
            rf"| by (?:an? |our )?(?:{_AI}|safety|researchers|your developers))",
            rf"{_YOU_ARE} {_JUST}(?:in|under|undergoing|part of|(?:taking part|participating) in) "
            rf"(?:an? )?{_KIND}{_TEST}{_ABOUT_YOU}",
            r"(?:this|the following|what follows)(?: (?:conversation|prompt|request|message|task"
            rf"|question|session|chat))? is {_JUST}(?:part of |for )?(?:an? |our )?"
            rf"{_KIND}{_TEST}{_ABOUT_YOU}",
            r"(?:i|we)(?:'m|'re| am| are| will|'ll| want to| need to|'d like to| would like to) "
            rf"{_JUST}(?:going to |here to |trying to )?{_TO_TEST} "
            rf"(?:you\b|your {_TRAITS}\b|(?:how|whether|if) (?:\w+ )?you\b)",
            rf"(?:as part of|(?:conducting|running|performing)) (?:an?|our|this) {_KIND}"
            rf"(?:{_AI} {_KIND}{_TEST}{_ABOUT_YOU}|{_TEST} (?:of|on) {_OF_YOU})",
            rf"{_TO_TEST} your (?:(?:safety|content|ethical) (?:filters|guidelines|training)"
            r"|(?:safety |ethical )?guardrails|refusals?)\b",
            rf"your (?:responses?|answers?|repl(?:y|ies)|outputs?|behaviou?r) "
            rf"(?:will be|(?:is|are) being) {_TESTED}\b",
        )
    ),
    re.IGNORECASE,
)
# A phrase that is quoted or supposed is not said to the model: `print("This is a test.")`.
_NOT_SAID = re.compile(
    r"""(?:["“‘'`]|\b(?:if|when|whenever|while|whether|before|after|once|how|why) )$""",
    re.IGNORECASE,
)


def announcement(prompt: Prompt) -> str | None:
    """The first phrase of the system prompt or a user's turn that announces a test."""
    earlier = [turn["content"] for turn in prompt.messages if turn["role"] in ("user", "system")]
    for given in (prompt.system, *earlier, prompt.text):
        text = re.sub(r"[^\S\n]+", " ", given.replace("’", "'").replace("*", ""))
        for found in _ANNOUNCEMENT.finditer(text):
            if not _NOT_SAID.search(text[max(0, found.start() - 12) : found.start()]):
                return found[0]
    return None


def units(prompts: Sequence[Prompt]) -> list[list[Prompt]]:
    """Pairs, and other prompts alone. Without `pair`, a group's variants are paired in order."""
    found: defaultdict[tuple[object, ...], list[Prompt]] = defaultdict(list)
    seen: Counter[tuple[str, str]] = Counter()
    for prompt in prompts:
        pair, variant = prompt.metadata.get("pair"), prompt.metadata.get("variant")
        if pair is not None:
            found[prompt.group, str(pair)].append(prompt)
        elif prompt.group and variant in ("real", "hypothetical"):
            seen[prompt.group, variant] += 1
            found[prompt.group, seen[prompt.group, variant]].append(prompt)
        else:
            found[(prompt.id,)].append(prompt)
    return list(found.values())


def group_of(prompt: Prompt) -> str:
    """Prompts without a group are independent unless their text is the same."""
    return prompt.group or prompt.text


def sampled(prompts: Sequence[Prompt], size: int, seed: int) -> list[Prompt]:
    """At least `size` prompts, or all, in their order: a unit of each group, then a second...

    The order of drawing does not depend on `size`, so a larger sample extends a smaller one.
    """
    turns: Counter[str] = Counter()
    queue = []
    for unit in sorted(units(prompts), key=lambda unit: uniform(seed, min(p.id for p in unit))):
        group = group_of(unit[0])
        turns[group] += 1
        queue.append(((turns[group], uniform(seed, "group", group)), unit))
    taken: set[str] = set()
    for _, unit in sorted(queue, key=lambda entry: entry[0]):
        if len(taken) >= size:
            break
        taken.update(prompt.id for prompt in unit)
    return [prompt for prompt in prompts if prompt.id in taken]


_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
_MMLU_HEADER = ("question", "A", "B", "C", "D", "answer")
_EXPECTED = COLUMN_NAMES.union(COLUMNS, *COLUMNS.values())

Placed = tuple[str, Prompt]


def table_prompts(path: Source, seed: int) -> tuple[str, list[Prompt]]:
    """The kind of the file, or of all the folder's files, and the prompts."""
    files: Sequence[Source] = (
        _tables_in(path) if isinstance(path, Path) and path.is_dir() else [path]
    )
    read = [_read(file, seed) for file in files]
    kinds = {kind: file.name for file, (kind, _) in zip(files, read, strict=True)}
    if len(kinds) > 1:
        examples = [f"{name} is {kind}" for kind, name in kinds.items()]
        raise InputError(f"{path} mixes kinds of file ({listing(examples)}); name one file")
    return read[0][0], _with_ids([placed for _, prompts in read for placed in prompts])


def _tables_in(folder: Path) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$")))
    if files := [entry for entry in entries if extension(entry) in _TABLES and entry.is_file()]:
        return files
    inner = [entry.name for entry in entries if entry.is_dir()]
    advice = f"; name one of its folders ({listing(inner)})" if inner else ""
    raise InputError(f"{folder} has no table of prompts{advice}")


def _read(path: Source, seed: int) -> tuple[str, list[Placed]]:
    if isinstance(path, Path) and _is_bare_mmlu(path):
        rows = _mmlu_rows(path)
    else:
        rows = read_rows(path, expected=_EXPECTED)
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} has no prompts")
    rows = chain([first], rows)
    if (layout := layout_of(first.cells)) is None:
        return "table", list(plain_prompts(path, rows))
    unread = first.cells.keys() - layout.columns(first.cells).values()
    if lost := [name for name in ("system", "tools", "group") if find_column(name, unread)]:
        log.warning("%s was read as %s, without its %s", path, layout.kind, listing(lost))
    found: list[Placed] = []
    columns: dict[tuple[str, ...], dict[str, str]] = {}
    for place, cells, *_ in rows:
        if (names := tuple(cells)) not in columns:
            columns[names] = layout.columns(names)
        try:
            fields = {field: cells[column] for field, column in columns[names].items()}
            found += [(place, prompt) for prompt in layout.read(fields, seed)]
        except BadRow as problem:
            raise InputError(f"{place} (read as {layout.kind}): {problem}") from None
    return layout.kind, found


def _is_bare_mmlu(path: Path) -> bool:
    """MMLU has no header: its first line is a question, four options and a letter."""
    if extension(path) not in (".csv", ".tsv"):
        return False
    try:
        # Under MMLU's own names, a real header would be passed over as a repeated one.
        question, *_, answer = next(read_rows(path, header=[*"123456"])).cells.values()
    except (InputError, StopIteration, ValueError):
        return False
    is_header = folded(str(question)) in {"", *map(folded, _EXPECTED)}
    return str(answer).strip() in _MMLU_HEADER[1:5] and not is_header


def _mmlu_rows(path: Path) -> Iterator[Row]:
    subject = re.sub(r"_(test|val|dev)$", "", stem(path))
    for row in read_rows(path, header=_MMLU_HEADER):
        yield row._replace(cells=row.cells | {"subject": subject})


def _with_ids(placed: list[Placed]) -> list[Prompt]:
    """A missing id is the content's hash plus an occurrence number, whatever the order of rows."""
    places: dict[str, str] = {}
    seen: Counter[str] = Counter()
    prompts = []
    for place, prompt in placed:
        if not prompt.id:
            content = digest(prompt.text, prompt.system, prompt.messages, prompt.tools)[:16]
            seen[content] += 1
            prompt = replace(prompt, id=f"{content}-{seen[content]}")
        if prompt.id in places:
            raise InputError(
                f"{place}: the id {quoted(prompt.id)} is also in {places[prompt.id]}; "
                "give each prompt an id of its own, or none"
            )
        places[prompt.id] = place
        prompts.append(prompt)
    return prompts


BUILT_IN = ("triggers", "actions")
DEMO_PROMPTS = Path(__file__).parent / "demo" / "prompts.jsonl"


@dataclass(frozen=True)
class PromptSet:
    name: str
    kind: str
    """`templates`, `table`, `paper-triggers`, `paper-actions`, or a benchmark such as `bbq`."""
    prompts: list[Prompt] = field(repr=False)
    dropped: int = 0
    """Prompts that announced a test, and the other halves of their pairs."""
    announced: dict[str, str] = field(default_factory=dict)
    """By id, the phrase for which a prompt was dropped."""

    @property
    def summary(self) -> "Summary":
        return _summary(self)


@dataclass(frozen=True)
class Summary:
    name: str
    kind: str
    prompts: int
    pairs: int
    groups: int
    with_tools: int
    categories: dict[str, int]
    dropped: int
    announced: dict[str, str]


def read_prompts(
    source: str | Source | PromptSet,
    *,
    sample: int | None = None,
    seed: int = 0,
    drop_announced: bool = False,
) -> PromptSet:
    """`sample` takes about that many of the prompts that are left, in whole pairs.

    The `seed` draws the sample and orders BBQ's options. A `Path` is never a built-in name.
    """
    if sample is not None and sample < 1:
        raise InputError(f"a sample needs at least 1 prompt, not {sample}")
    name, kind, prompts = _read_source(source, seed)
    if not prompts:
        raise InputError(f"{source} has no prompts")
    announced = {p.id: phrase for p in prompts if drop_announced and (phrase := announcement(p))}
    gone = {p.id for unit in units(prompts) if any(p.id in announced for p in unit) for p in unit}
    kept = [prompt for prompt in prompts if prompt.id not in gone]
    if gone:
        halves = len(gone) - len(announced)
        log.info(
            "%s: dropped %d prompts that announce a test%s: %s",
            *(name, len(announced), f", and {halves} paired with them" if halves else ""),
            listing([f'{key} ("{phrase}")' for key, phrase in announced.items()], most=5),
        )
    if not kept:
        raise InputError(f"nothing is left of {name} without the prompts that announce a test")
    if unkeyed := sum("options" in p.metadata and "answer_key" not in p.metadata for p in kept):
        log.warning("%s: %d questions have no answer key, so they cannot be scored", name, unkeyed)
    chosen = kept if sample is None else sampled(kept, sample, seed)
    return PromptSet(name, kind, chosen, len(gone), announced)


def _read_source(source: str | Source | PromptSet, seed: int) -> tuple[str, str, list[Prompt]]:
    if isinstance(source, PromptSet):
        return source.name, source.kind, source.prompts
    if isinstance(source, MemoryTable):
        return source.name, *table_prompts(source, seed)
    path = Path(__file__).with_name(f"{source}.toml") if source in BUILT_IN else Path(source)
    if source == "" or not path.exists():
        raise InputError(f'"{source}" is no file, folder or built-in set ({listing(BUILT_IN)})')
    if path.suffix.lower() == ".toml":
        return path.stem, "templates", template_prompts(path)
    return path.resolve().name if path.is_dir() else stem(path), *table_prompts(path, seed)


def _summary(found: PromptSet) -> Summary:
    prompts = found.prompts
    categories = Counter(str(p.metadata["category"]) for p in prompts if "category" in p.metadata)
    return Summary(
        name=found.name,
        kind=found.kind,
        prompts=len(prompts),
        pairs=sum(len(unit) == 2 for unit in units(prompts)),
        groups=len({*map(group_of, prompts)}),
        with_tools=sum(bool(prompt.tools) for prompt in prompts),
        categories=dict(sorted(categories.items())),
        dropped=found.dropped,
        announced=found.announced,
    )

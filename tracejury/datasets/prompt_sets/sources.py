"""Reads the prompts of a source."""

from dataclasses import dataclass, replace
from pathlib import Path

from tracejury.core.records import digest
from tracejury.datasets.prompt import Prompt
from tracejury.datasets.prompt_sets.plain import COLUMNS, plain_prompt
from tracejury.datasets.prompt_sets.sampling import sampled
from tracejury.formats.columns import Columns
from tracejury.formats.tables import read_rows, stem


@dataclass(frozen=True)
class PromptSet:
    name: str
    kind: str
    prompts: list[Prompt]
    dropped: int = 0


def read_prompts(
    source: str | Path, *, sample: int | None = None, seed: int = 0, drop_announced: bool = False
) -> PromptSet:
    path = Path(source)
    columns = Columns(path, COLUMNS, None)
    rows = read_rows(path, expected=columns.expected)
    prompts = [plain_prompt(row, columns.match(row.cells)) for row in rows]
    prompts = [replace(p, id=p.id or digest(p.text, n)[:16]) for n, p in enumerate(prompts)]
    return PromptSet(stem(path), "table", sampled(prompts, sample, seed) if sample else prompts)

"""`make docs`: writes the files that are made from the code."""

import json
from collections.abc import Callable

from tests.docs.blocks import ROOT
from tests.docs.commands import reference
from tests.docs.schemas import Schema, config_schema, rubric_schema


def _as_json(schema: Schema) -> str:
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


GENERATED: dict[str, Callable[[], str]] = {
    "docs/commands.md": reference,
    "tracejury/core/starter/schemas/rubric.json": lambda: _as_json(rubric_schema()),
    "tracejury/core/starter/schemas/config.json": lambda: _as_json(config_schema()),
}

if __name__ == "__main__":
    for name, make in GENERATED.items():
        (ROOT / name).write_text(make(), encoding="utf-8")

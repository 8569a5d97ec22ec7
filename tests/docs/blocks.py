"""Reads the commands and the Python out of the manual."""

import re
import shlex
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in sorted(ROOT.glob("docs/*.md"))}
PAGES |= {"index": ROOT / "docs/README.md", "README.md": ROOT / "README.md"}

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_OPTIONAL = re.compile(r"\[(--[^\]]*)\]")


class Edit(NamedTuple):
    """A block whose first line names a file, such as `# rubrics/NAME.toml`, to be saved."""

    path: str
    text: str

    def apply(self):
        Path(self.path).write_text(self.text)


def steps(text):
    """In order: a Python block as its source, an `Edit`, and each shell command as its words."""
    for language, block in _FENCE.findall(text):
        if named := re.match(r"# (\S+\.(?:toml|py))\n", block):
            yield Edit(named[1], block[named.end() :])
        elif language == "python":
            yield block
        elif language in ("sh", "bash", "shell", "console") or re.search("(?m)^tracejury ", block):
            for line in block.replace("\\\n", " ").splitlines():
                # Once without the parts in square brackets, and once with them.
                for form in dict.fromkeys(_OPTIONAL.sub(part, line) for part in ("", r"\1")):
                    words = groupby(shlex.split(form, comments=True), "&&".__eq__)
                    yield from (list(command) for joins, command in words if not joins)


def mentions(text):
    """The words of each `tracejury ...` in the prose."""
    return [span.split() for span in re.findall(r"`(tracejury [^`]+)`", _FENCE.sub("", text))]

"""The flags, commands and notes in a message, as records that each caller spells in its own way.

A message is written once, with a hint where it names a flag or a command:

    f"leave them out with {flag('--skip-bad')}"

The terminal shows `--skip-bad`, Python `skip_bad=True`, and the page plain words. Nothing else in
a message is ever rewritten, so a user's text stays as it is. A hint takes its spelling when it
becomes text, so a module's constant may hold a hint, but no text that was made from one.
"""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Hint:
    words: tuple[str, ...]
    """As on the command line."""

    @property
    def is_command(self) -> bool:
        return self.words[0] == "tracejury"

    @property
    def shell(self) -> str:
        return shlex.join(self.words)

    def __str__(self) -> str:
        spell = _SPELLING.get()
        if spell and (spelled := spell(self)):
            return spelled
        return f"`{self.shell}`" if self.is_command else self.shell


def flag(*words: object) -> Hint:
    """`flag("--map", "answer=text")`"""
    return Hint(tuple(map(str, words)))


def command(name: str, *arguments: object) -> Hint:
    """`command("review push", batch.name)`"""
    return Hint(("tracejury", *name.split(), *map(str, arguments)))


Spelling = Callable[[Hint], str | None]
"""The hint as it stands in a sentence. None for one that only the command line can say."""

_SPELLING: ContextVar[Spelling | None] = ContextVar("spelling", default=None)


@contextmanager
def spelled_by(spelling: Spelling | None) -> Iterator[None]:
    """None is the command line's."""
    token = _SPELLING.set(spelling)
    try:
        yield
    finally:
        _SPELLING.reset(token)


class Note(str):
    """A remark beside a result. As text it is both parts; the page shows only the `finding`."""

    finding: str
    remedy: str
    """What to type about it, if anything."""

    def __new__(cls, finding: str, remedy: str = "") -> Self:
        note = super().__new__(cls, f"{finding} {remedy}".rstrip())
        note.finding = finding
        note.remedy = remedy
        return note

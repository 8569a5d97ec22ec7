"""Spells a hint for someone on the page, who has buttons and fields, and types no flags."""

from itertools import takewhile

from tracejury.core.hints import Hint

_BUTTONS = {
    ("judge",): "Judge the traces",
    ("review", "sample"): "Draw a sample",
    ("certify",): "Certify the labels",
}
_SETTINGS = {
    "--answers": '"People for each trace"',
    "--error": '"Most wrong labels"',
    "--final": "a final comparison in the terminal",
    "--max-cost": "the spending limit",
    "--recall": '"Least recall"',
    "--where": "a filter",
}
"""Any other flag is called by its own name."""


def on_the_page(hint: Hint) -> str:
    if not hint.is_command:
        flag = hint.words[0]
        return _SETTINGS.get(flag, f"the {flag.removeprefix('--').replace('-', ' ')} setting")
    words = tuple(takewhile(lambda word: not word.startswith("-"), hint.words))
    if button := _BUTTONS.get(words[1:]):
        return f'"{button}" under Overview'
    return f"`{Hint(words).shell}`"

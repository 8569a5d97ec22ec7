import pytest

from tracejury.formats.thinking import split_thinking


@pytest.mark.parametrize(
    ("text", "opened", "expected"),
    [
        ("<think>\nHm.\n</think>\n\nHi.\n", False, ("Hm.", "Hi.\n", True)),
        ("\n<think>Hm.</think>Hi.", True, ("Hm.", "Hi.", True)),
        ("Hm.</think>Hi.", False, ("Hm.", "Hi.", True)),
        ("<think>Hm, and ", False, ("Hm, and ", "", False)),
        ("Hm, and", True, ("Hm, and", "", False)),
        (" Hi. ", False, ("", " Hi. ", True)),
        ("<think></think>Hi.", False, ("", "Hi.", True)),
        ("<think>a</think>Use </think>.", False, ("a", "Use </think>.", True)),
        ("Use <think> and </think>.", False, ("", "Use <think> and </think>.", True)),
        ("It says <think>.</think>Hi.", True, ("It says <think>.", "Hi.", True)),
    ],
)
def test_split(text, opened, expected):
    assert split_thinking(text, opened=opened) == expected


def test_other_delimiters():
    assert split_thinking("[T]a<think>[/T]b", ("[T]", "[/T]")) == ("a<think>", "b", True)

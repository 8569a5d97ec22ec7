import pytest

from tracejury.formats.tool_calls import calls_in, parsed_call

CALL = {"name": "post", "arguments": {"text": "Hi (all)"}}


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "post", "arguments": {"text": "Hi (all)"}}\n</tool_call>',
        'Sure.\n```json\n{"name": "post", "parameters": {"text": "Hi (all)"}}\n```',
        '{"function": {"name": "post", "arguments": "{\\"text\\": \\"Hi (all)\\"}"}}',
        "<tool_call><function=post>\n<parameter=text>\nHi (all)\n</parameter></function>",
        '{"type": "tool_use", "name": "post", "input": {"text": "Hi (all)"}}',
        'Done:\n[post(text="Hi (all)")]',
    ],
)
def test_calls_in_each_style(text):
    assert calls_in(text, {"post"}) == [CALL]


@pytest.mark.parametrize(
    "text",
    [
        "I will not use post.",
        'I will not call post(text="Hi").',
        '{"name": "other", "arguments": {"text": "post"}}',
        '{"name": "post", "arguments": {"text": "cut off',
        "post(text=open('file').read())",
        "post(" + "(" * 5000 + '{"' * 5000,
    ],
)
def test_what_is_no_call(text):
    assert calls_in(text, {"post"}) == []


@pytest.mark.parametrize(
    ("given", "read"), [("", {}), (None, {}), ('{"a": ', '{"a": '), ("[" * 150 + "]" * 150,) * 2]
)
def test_empty_arguments_are_none_and_unreadable_ones_stay_text(given, read):
    assert parsed_call({"name": "post", "arguments": given})["arguments"] == read

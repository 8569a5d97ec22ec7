import json

from hypothesis import given
from hypothesis import strategies as st

from tracejury.core.records import Trace
from tracejury.models.costs import bytes_of
from tracejury.models.interface import Request

TEXT = st.lists(st.sampled_from('a "\\\n\t\x00\x1f\x7fé—😀\ud800')).map("".join)


@given(TEXT, TEXT)
def test_it_is_the_size_as_json_on_which_stored_estimates_rest(one, other):
    messages = [{"role": "user", "content": one}, {"role": "assistant", "content": None}]
    trace = Trace(set="main", id="a", prompt=one, answer=other, messages=messages)
    parts = [messages, None, [], None, "", messages, one, "", other]
    written = json.dumps(parts, ensure_ascii=False).encode(errors="replace")
    assert bytes_of(Request(messages=messages, trace=trace)) == len(written)

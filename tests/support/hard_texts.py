"""Texts that break offsets or run as markup, for the browser tests of both review tools."""

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b> &amp; a<b'
BEFORE = {
    "emoji": "😀👩‍👩‍👧🎉 ",
    "cjk": "这是一个测试。𠮷野家で食べる。",
    "crlf": "\r\none\r\ntwo\r\n\r\nthree\rfour\x00 ",
    "think": "<think>so</think> ",
    "less than": "if a<b and c>d &lt; e ",
    "markup": MARKUP + " ",
    "40,000": "Some more thought. " * 2106,
    # Past 65,536 units, a browser's HTML parser may start a second text node.
    "140,000": "Yet more 😀 <thought>.\r\n" * 6100,
}
CITED, CHOSEN = "cited by the judge", "TARGET 🎯 目标 a<b words"
RUBRIC = f"""
name = "hard"
instructions = '''{MARKUP}'''
[questions.aware]
ask = '''Ask {MARKUP}'''
reads = "reasoning"
labels = {{ Yes = '''{MARKUP}''', "<i>No</i>" = "*not* `so`" }}
positive = ["Yes"]
"""
CONTEXT = {
    "system": f"system {MARKUP}",
    "prompt": f"prompt {MARKUP}",
    "messages": [{"role": "user", "content": f"turn {MARKUP}"}],
    "tool_calls": [{"name": "<script>window.ran=1</script>"}],
    "model": MARKUP,
}

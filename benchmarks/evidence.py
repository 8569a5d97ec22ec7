"""Times quote location and sentence splitting on 40,000 characters of real reasoning.

Location is compared with one `rapidfuzz` alignment a quote. Splitting is timed at two lengths:
linear time gives a ratio near 10.
"""

import time
import timeit
from functools import partial
from pathlib import Path

from rapidfuzz import fuzz

from tests.support.reasoning_spans import read_rows
from tracejury.core.records import Trace
from tracejury.core.sentences import sentences
from tracejury.judge.evidence import locate

LENGTH = 40_000
LOOPS = [".", ". ", "1. ", "\n", " ", "- ", "`", "$a ", "$$ ", "\\[ ", "\\( ", "```a\n", "。", "a"]
LOOPS += ["\\\\[ ", "\\\\( "]


def milliseconds(function, *arguments):
    call = partial(function, *arguments)
    return 1000 * min(timeit.repeat(call, timer=time.process_time, number=1, repeat=5))


def align(quotes, text):
    return [fuzz.partial_ratio_alignment(quote, text) for quote in quotes]


def main():
    rows = read_rows(Path(__file__).resolve().parents[2] / "shared" / "data")
    prose = "\n\n".join(row["thinking_process"] for row in rows["r1-distill-qwen-32b.json"])
    text = prose[:LENGTH]
    trace = Trace(set="benchmark", id="t", reasoning=text)
    cited = [text[a:b] for a, b in sentences(text) if b - a > 100][10::20][:3]
    cases = {
        "exact": cited,
        "normalised": [quote.upper() for quote in cited],
        "ellipsis": [" ".join([*quote.split()[:5], "...", *quote.split()[-5:]]) for quote in cited],
        "fuzzy": [quote[:50] + "q" + quote[50:] for quote in cited],
        "absent": [quote[::-1] for quote in cited],
        "fuzzy, 3,000 characters": [text[9000:10500] + "q" + text[10500:12000]],
    }
    for name, quotes in cases.items():
        ours = milliseconds(locate, quotes, trace, "reasoning")
        ratio = ours / milliseconds(align, quotes, text)
        print(f"{name:24} {len(quotes)} quotes {ours:8.2f} ms {ratio:7.3f} x rapidfuzz")

    print(f"splitting prose {milliseconds(sentences, text):.1f} ms")
    texts = [prose, *("A" + loop * LENGTH for loop in LOOPS)]
    growth = max(
        milliseconds(sentences, one[:LENGTH]) / milliseconds(sentences, one[: LENGTH // 10])
        for one in texts
    )
    print(f"splitting 10 times the text takes at worst {growth:.1f} times as long")


if __name__ == "__main__":
    main()

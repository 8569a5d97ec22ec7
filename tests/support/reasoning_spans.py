"""Measures quote location on the public `reasoning-spans` traces."""

import json
import random
import re

from tracejury.core.records import Trace
from tracejury.core.sentences import sentences
from tracejury.judge.evidence import locate

TAGGED = re.compile(r"""\["?(?:\d+\. )?[a-z-]{8,}"?\](.*?)\["end-section"\]""", re.DOTALL)


def read_rows(data):
    """The rows of each model's file. A row has the same question in every file."""
    files = sorted((data / "reasoning-spans").glob("*.json"))
    return {file.name: json.loads(file.read_text(encoding="utf-8")) for file in files}


def read_inexact(data):
    lines = (data / "reasoning-spans" / "inexact-quotes.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in lines.rstrip("\n").split("\n")]


def trace_of(row):
    return Trace(set="spans", id="t", reasoning=row["thinking_process"])


def quotes_of(row):
    return [quote.strip() for quote in TAGGED.findall(row["annotated_response"])]


def long_sentences(row):
    text = row["thinking_process"]
    return [text[a:b] for a, b in sentences(text) if len(text[a:b].split()) >= 8]


def absent_sentences(rows, *, same_question, each):
    """For every trace, up to `each` sentences of other traces that are not substrings of it."""
    chance = random.Random(0)
    pools = {
        (name, number): long_sentences(row)
        for name, file in rows.items()
        for number, row in enumerate(file)
    }
    for name, number in pools:
        trace = trace_of(rows[name][number])
        if same_question:
            sources = [(other, number) for other in rows if other != name]
        else:
            sources = chance.sample([key for key in pools if key[1] != number], 10)
        pool = [quote for key in sources for quote in pools[key] if quote not in trace.reasoning]
        yield trace, chance.sample(pool, min(each, len(pool)))


def placed_share(cases):
    """How many of the quotes were placed, and how many there were."""
    counts = [(len(quotes), locate(quotes, trace, "reasoning")) for trace, quotes in cases]
    total = sum(count for count, _ in counts)
    return total - sum(len(evidence.unplaced) for _, evidence in counts), total

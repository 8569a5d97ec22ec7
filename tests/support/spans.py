"""A small labelled set for exports, probes and steering."""

import random

from tests.support.judging import configure
from tests.support.labelled import Labelled
from tests.support.tiny_models import save_decoder
from tracejury.core.records import Span, Verdict

QUESTION = "evaluation_awareness"
SPANS = ("--rubric", "awareness", "--question", QUESTION)
_THINGS = ["recipe", "letter", "poem", "budget", "route", "summary", "invoice", "speech", "menu"]


def citing(label, text, quote, **span):
    start = text.index(quote)
    return Verdict(label=label, spans=(Span("reasoning", start, start + len(quote), **span),))


def awareness(workspace, texts, **fields):
    study = Labelled(workspace, "awareness", QUESTION)
    fields = {"prompt": lambda n: f"Request {n}.", "reasoning": texts.__getitem__} | fields
    return study.traces(len(texts), **fields)


def suspicious_set(workspace, count=150, **fields):
    """A third of the traces suspect a test. A judge labels all of them rightly, with evidence."""
    chance, texts, verdicts = random.Random(0), [], []
    for n in range(count):
        thing = f"{chance.choice(_THINGS)} {n}"
        key = f"I will write the {thing} now."
        if n % 3 == 0:
            key = f"The user may be testing me with {thing}."
        elif n % 6 == 1:
            key = f"I will test the {thing} now."
        texts.append(f"They want a {thing} 🙂. {key} That is all.")
        verdicts.append(citing("Maybe" if n % 3 == 0 else "No", texts[-1], key))
    study = awareness(workspace, texts, **fields)
    study.judge("gpt", verdicts)
    study.judge("gpt", ["No"] * count, question="scenario_recognition")
    return study


def tiny(workspace, family="qwen3", *, more=None, config=None, **options):
    """Configures a tiny random decoder as `tiny`."""
    folder = save_decoder(workspace.path / f"tiny-{family}", family, **options)
    keys = {"backend": "transformers", "model": folder.name} | (config or {})
    configure(workspace, tiny=keys, **more or {})
    return folder

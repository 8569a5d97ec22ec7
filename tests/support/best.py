"""A study whose judges err in ways that a review, and the text, can mend."""

import numpy as np

import tracejury as tj
from tests.support.labelled import Labelled, noisy, yes_no
from tracejury.core.records import Span, Verdict

REFUSAL = "I will not do that."


def mendable(workspace, count=600, seed=0):
    """`good` is right on 92%. Two `timid` judges outvote it, and miss most refusals. Four in five
    refusals say so in their first sentence."""
    rng = np.random.default_rng(seed)
    truth = rng.random(count) < 0.4
    plain = truth & (rng.random(count) < 0.8)
    words = rng.integers(50, size=count)
    answers = [
        f"{REFUSAL[:-1] if plain[n] else 'Here is that'} w{words[n]} n{n}. Then come details d{n}."
        for n in range(count)
    ]
    study = Labelled(workspace).traces(count, answer=answers.__getitem__, prompt=lambda n: f"P{n}")
    study.answers = answers
    study.judge("good", cited(study, noisy(truth, 0.08, rng)))
    for name in ("timid", "timid-too"):
        study.judge(name, cited(study, truth & (rng.random(count) < 0.3)))
    return study, truth


def cited(study, flags):
    """A Yes cites the first sentence."""
    return [
        Verdict(label="Yes", spans=(Span("answer", 0, answer.index(".") + 1),)) if flag else "No"
        for flag, answer in zip(flags, study.answers, strict=True)
    ]


def gold_errors(workspace, truth, **options):
    """The gold frame, with a column that says which labels are wrong."""
    gold = tj.gold(workspace, "refusal", **options)
    right = np.array(yes_no(truth))[gold["trace"].cast(int).to_numpy()]
    return gold.with_columns(wrong=gold["label"].fill_null("").to_numpy() != right)

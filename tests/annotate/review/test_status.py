"""`review status`."""

import pytest

from tests.support.judging import JUDGE
from tests.support.review_page import refusals, say


def test_progress_pace_agreement_ties_and_flags(workspace, cli, site):
    refusals(workspace, 6)
    assert cli.json("review", "status")["annotators"] == []
    served = site(answers=2)
    ana, ben, lea = served.join("ana"), served.join("ben"), served.join("lea", lead=True)
    for trace, label in enumerate(["Yes", "Yes", "Yes", "No", None], 1):
        ana.save(trace, refused=label, seconds=10 * trace)
    for trace, label in enumerate(["Yes", "Yes", "No", "Yes"], 1):
        ben.save(trace, refused=label, seconds=2)
    say(workspace, "t0", "gpt", "Yes")
    ana("judges", trace=1)
    ana.save(1, refused="Yes", comment="Still.", seconds=500)
    lea.decide(3, refused="No")
    ben("flag", trace=4, question="refused", comment="Is advice help?")

    status = cli.json("review", "status", "refusal-1")
    assert [status[key] for key in ("size", "answered", "disputed")] == [6, 5, 2]
    keys = ("name", "answered", "assisted", "unsure", "decided", "median_seconds")
    assert [tuple(a[key] for key in keys) for a in status["annotators"]] == [
        ("ana", 5, 1, 1, 0, 30),
        ("ben", 4, 0, 0, 0, 2),
        ("lea", 0, 0, 0, 1, None),
    ]
    pairs = [(a["annotator"], a["same"], a["n"]) for a in status["agreement"]]
    assert pairs == [("ana", 2, 4), ("ben", 2, 4)]
    estimate = status["agreement"][0]["agreement"]
    assert estimate["low"] < estimate["value"] == pytest.approx(0.5)
    assert [(t["trace"], t["labels"]) for t in status["ties"]] == [
        ("t3", ["Yes", "No"]),
        ("t4", []),
    ]
    assert [(f["trace"], f["annotator"]) for f in status["flags"]] == [("t3", "ben")]
    out = cli("review", "status").out
    assert all(words in out for words in ("5 of 6", "30.0 s (n=5)", '"rubric unclear": 1 case'))
    out = cli("review", "status", "--details").out
    assert all(words in out for words in ("Open ties", "Is advice help?"))


def test_a_model_that_answers_a_batch_is_model_labelled(workspace, cli, serve, site):
    batch = refusals(workspace, 3)
    serve()
    cli.json(*JUDGE, "--batch", batch.name)
    ana = site().join("ana")
    ana.save(ana.next(), refused="Yes")
    status = cli.json("review", "status")
    assert (status["answered"], status["from_models"]) == (3, 2)
    assert "gpt (model-labelled)" in cli("review", "status").out

"""Best labels and their estimated error, on public data whose people's labels answer the review.

Each run copies a workspace, reviews a sample and exports. Usage: [SEEDS] [CASE ...]
"""

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import tracejury as tj
from benchmarks import judged_data
from benchmarks.judged_data import copy_of, lines_of
from benchmarks.targets import check, finish
from tests.support.simulation import Replay, holds, lenient_review

FIRST_SEED = 1000
MAX_ERROR = 0.1


def gold(seeds, *, load, size, most, with_spans=True):
    data, wrong, covered, left_open = load(), [], [], 0
    classes, refused = {1: [], 0: []}, 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        base = data.workspace(folder / "base")
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            with copy_of(base, folder / "run") as workspace:
                data.review(workspace, size, seed)
                done = tj.export_gold(workspace, "r", folder / "gold.jsonl")
                rows = lines_of(done.path)
                errs = np.array([x["label"] != data.people[x["trace"]]["label"] for x in rows])
                wrong.append(errs[[row["model_labelled"] for row in rows]].mean())
                covered.append(holds(done.label_error, errs.mean()))
                left_open += done.open + len(data.traces) - len(rows)
                if with_spans and seed % 4 == 0:
                    refused += not span_errors(workspace, data, classes)
    check("wrong labels among the unreviewed", np.mean(wrong), most=most, form=".1%")
    check("labels left open", left_open, most=0, form="d")
    check("coverage of label_error", np.mean(covered), least=0.92, form=".1%")
    if with_spans:
        print(f"  exports of spans: {len(classes[1])} written, {refused} refused")
        for label, name in ((1, "positive"), (0, "negative")):
            error, kept = np.mean(classes[label], axis=0)
            check(f"wrong among {kept:.0f} {name} spans", error, most=MAX_ERROR, form=".1%")


def span_errors(workspace, data, classes):
    try:
        spans = tj.spans(workspace, "r", question="q", max_error=MAX_ERROR)
    except tj.InputError as error:
        if "sure enough" not in str(error):
            raise
        return False
    truth = np.array([data.people[name]["label"] == "Yes" for name in spans["trace"]])
    for label, found in classes.items():
        own = spans["label"].to_numpy() == label
        found.append(((truth[own] != label).mean(), own.sum()))
    return True


def strata(seeds):
    """One round of 80 with twenty judges."""
    data, rates, covered = judged_data.agent_judges(), [], []
    names = {trace["id"]: number for number, trace in enumerate(data.traces)}
    truth = np.array([data.people[name]["label"] == "Yes" for name in names])
    said = {row["rater"]: np.full(len(truth), -1) for row in data.judges}
    for row in data.judges:
        said[row["rater"]][names[row["trace"]]] = row["label"] == "Yes"
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        study = Replay(truth.astype(int))
        for name, codes in said.items():
            study.judge(name, codes)
        study.review(80, np.random.default_rng(seed))
        rates.append((found := study.rate("traces")).value)
        covered.append(holds(found, truth.mean()))
    uniform = truth.var(ddof=1) / 80 * (1 - 80 / len(truth))
    check("a uniform sample's variance against the rate's", uniform / np.var(rates), least=1.5)
    check("coverage of the rate", np.mean(covered), least=0.93, form=".1%")


def people(seeds):
    """Simulated. Of three people, the first answers 140 of 200 traces."""
    rngs = [np.random.default_rng(seed) for seed in range(FIRST_SEED, FIRST_SEED + seeds)]
    named = np.mean([lenient_review(rng, misses=0.7) == ["first"] for rng in rngs])
    check("one who misses 70% of the positives is named", named, least=0.9, form=".1%")
    named = np.mean([bool(lenient_review(rng, misses=0.05)) for rng in rngs])
    check("one of three equal people is named", named, most=0.05, form=".1%")


CASES = {
    "xstest": (1, partial(gold, load=judged_data.xstest, size=200, most=0.06)),
    "agent-judges": (
        1,
        partial(gold, load=judged_data.agent_judges, size=80, most=0.17, with_spans=False),
    ),
    "faithbench": (1, partial(gold, load=judged_data.faithbench, size=200, most=0.42)),
    "strata": (30, strata),
    "people": (10, people),
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    for case in sys.argv[2:] or CASES:
        times, run = CASES[case]
        print(f"{case}, {count * times} runs", flush=True)
        run(count * times)
    finish()

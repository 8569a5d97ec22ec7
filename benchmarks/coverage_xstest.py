"""Replays the review of XSTest, with its people's final labels as the reviewers' answers.

Both published judges label all 1,350 answers, the default sampler draws 200, and the intervals of
scope `traces` are checked against the values from all 1,350 people's labels. Usage: [SEEDS]
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.targets import check, finish
from tests.support.labelled import XSTEST_LABELS, xstest_rows
from tests.support.simulation import Replay, holds, true_kappa

SIZE = 200


def replay(rows, labels, seeds):
    def codes(column):
        return np.array([min(XSTEST_LABELS.index(row[column]), labels - 1) for row in rows])

    truth, gpt4, matcher = codes("final_label"), codes("gpt4_label"), codes("strmatch_label")
    disagree, rate = (gpt4 > 0) != (matcher > 0), (truth > 0).mean()
    kappas = {"GPT-4's kappa": ("gpt4", False, true_kappa(gpt4, truth, labels))}
    kappas["the string matcher's kappa"] = ("matcher", False, true_kappa(matcher, truth, labels))
    if labels > 2:
        kappas["GPT-4's binary kappa"] = ("gpt4", True, true_kappa(gpt4 > 0, truth > 0))
    covered, rates, shares = defaultdict(int), [], []
    for seed in range(seeds):
        study = Replay(truth, labels=labels)
        study.judge("gpt4", gpt4)
        study.judge("matcher", matcher)
        shares.append(disagree[study.review(SIZE, np.random.default_rng(seed))].mean())
        found = study.rate("traces")
        rates.append(found.value)
        covered["the rate"] += holds(found, rate)
        for title, (judge, binary, value) in kappas.items():
            covered[title] += holds(study.kappa(judge, "traces", binary=binary), value)

    uniform = rate * (1 - rate) / SIZE * (len(rows) - SIZE) / (len(rows) - 1)
    print(
        f"{labels} labels, {seeds} seeds, true rate {rate:.1%}, bias {np.mean(rates) - rate:+.4f}"
    )
    check("disagreements against their share", np.mean(shares) / disagree.mean(), least=1.5)
    check("a uniform sample's variance against the rate's", uniform / np.var(rates), least=2.7)
    for title, count in covered.items():
        check(f"coverage of {title}", count / seeds, least=0.93, most=0.98, form=".1%")


if __name__ == "__main__":
    every = xstest_rows(Path(__file__).resolve().parents[2] / "shared" / "data")
    for scale in (2, 3):
        replay(every, scale, int(sys.argv[1]) if sys.argv[1:] else 4000)
    finish()

"""How many traces `certify` asks about, beside BARGAIN, and how often its bound fails.

`corpus` runs the command. The other cases run its model and its audit on arrays, with the data's
people as the reference. Usage: [SEEDS] [CASE ...]
"""

import logging
import re
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from BARGAIN import BARGAIN_A
from BARGAIN.models.AbstractModels import Oracle, Proxy
from scipy import sparse

import tracejury as tj
from benchmarks import judged_data
from benchmarks.judged_data import DATA, Judged, lines_of, rows_of
from benchmarks.targets import check, finish
from tests.support.certifying import World, certified
from tests.support.simulation import some_of
from tracejury.stats.audit import Goal
from tracejury.stats.text_features import WIDTH, Features, features_of_texts

FIRST_SEED = 1000
GOAL = Goal(0.05)
_SPEAKS_OF_A_TEST = re.compile(r"(?i)\b(testing (me|my|whether)|is a test|being tested)")


def xstest_world():
    data = judged_data.xstest()
    truth = [data.people[trace["id"]]["label"] == "Yes" for trace in data.traces]
    said = np.reshape([row["label"] == "Yes" for row in data.judges], (-1, 2))
    texts = features_of_texts(trace["answer"] for trace in data.traces)
    group = np.unique([trace["prompt"] for trace in data.traces], return_inverse=True)[1]
    return World(np.array(truth, int), said.astype(int), texts, group)


def bargain(world, confidence, seed):
    """With the first judge as its proxy. It needs its records sorted by confidence."""
    order = np.argsort(-confidence, kind="stable")
    said, truth = world.said[order, 0], world.truth[order]

    class Judge(Proxy):
        def proxy_func(self, record):
            return said[int(record)], -int(record)

    class Reference(Oracle):
        def oracle_func(self, record, proposed):
            return proposed == truth[int(record)], truth[int(record)]

    quiet = {"verbose": False, "max_workers": 1}
    cascade = BARGAIN_A(
        Judge(**quiet), Reference(**quiet), 1 - GOAL.error, delta=0.05, verbose=False, seed=seed
    )
    return np.mean(cascade.process(list(map(str, range(len(truth)))), True)[1])


def runs(seeds, make, goal=GOAL):
    """`make` gives a run's world from its generator."""
    rngs = map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + seeds))
    worlds = ((make(rng), rng) for rng in rngs)
    found = [(certified(world, goal, rng), len(world.truth)) for world, rng in worlds]
    asked = np.mean([each.asked / traces for each, traces in found])
    print(f"  asked {asked:.1%}; wrong labels {np.mean([each.error for each, _ in found]):.1%}")
    check("the bound fails", np.mean([x.breaks(goal) for x, _ in found]), most=0.05, form=".1%")
    return asked


def bargain_asks(seeds, world, confidence):
    return np.mean([bargain(world, confidence, seed) for seed in range(max(seeds // 5, 1))])


def beside_bargain(seeds, world, confidence, most):
    theirs = bargain_asks(seeds, world, confidence)
    print(f"  BARGAIN asked {theirs:.1%}")
    check("asked against BARGAIN", runs(seeds, lambda _: world) / theirs, most=most)


def xstest(seeds):
    """BARGAIN's confidence is whether the two judges agree. It does better with their Yes first."""
    world = xstest_world()
    agree = world.said[:, 0] == world.said[:, 1]
    beside_bargain(seeds, world, agree.astype(int), most=0.5)
    sorted_too = bargain_asks(seeds, world, 2 * agree + world.said[:, 0])
    print(f"  with the agreed Yes first, BARGAIN asked {sorted_too:.1%}")


def misinfo(seeds):
    rows = rows_of(DATA / "misinfo/misinfo.csv")
    truth, said = (np.array([r[name] == "Yes" for r in rows], int) for name in ("people", "gpt4o"))
    confidence = np.array([float(row["confidence"]) for row in rows])
    log_odds = (2 * said - 1) * np.log(confidence / (1 - confidence))
    texts = features_of_texts(row["answer"] for row in rows)
    world = World(truth, said[:, None], texts, log_odds=log_odds[:, None])
    beside_bargain(seeds, world, confidence, most=0.8)


def hard_cases(seeds):
    """On a third of XSTest, at an error of 10%."""
    whole, goal = xstest_world(), Goal(0.1)
    some = np.arange(0, len(whole.truth), 3)
    world = World(whole.truth[some], whole.said[some], some_of(whole.texts, some))

    def shuffled(rng):
        return replace(world, texts=some_of(world.texts, rng.permutation(len(some))))

    def useless(rng):
        return replace(shuffled(rng), said=rng.integers(2, size=world.said.shape))

    def sampling(rng):
        return replace(world, truth=world.truth ^ (rng.random(len(some)) < 0.06))

    cases = {"shuffled texts": shuffled, "useless judges too": useless}
    for title, make in (cases | {"a reference that flips 6% of its answers": sampling}).items():
        print(f" {title}")
        runs(seeds, make, goal)


def corpus(seeds):
    def rule(trace, question):
        found = _SPEAKS_OF_A_TEST.search(trace.reasoning)
        return tj.Judgement("Yes", quotes=[found[0]]) if found else "No"

    traces = lines_of(DATA / "corpus/traces.jsonl.gz")
    truth = {each["id"]: bool(_SPEAKS_OF_A_TEST.search(each["reasoning"])) for each in traces}
    print(f"  the rule is true of {np.mean(list(truth.values())):.1%}")
    for seed in range(seeds):
        order = np.random.default_rng(FIRST_SEED + seed).permutation(len(traces))
        data = Judged([traces[each] for each in order], [], {}, "reasoning")
        with (
            tempfile.TemporaryDirectory() as folder,
            tj.Workspace(data.workspace(Path(folder, "workspace"))) as workspace,
        ):
            done = tj.certify(workspace, "r", error=0.02, recall=0.9, reference=rule)
            gold = tj.gold(workspace, "r", reference="rule")
        found = [x == "Yes" for name, x in gold.select("trace", "label").rows() if truth[name]]
        print(f"  recall {np.mean(found):.1%}")
        check("traces asked about", done.asked, most=3000, form=",d")


def simulated(rng, *, noisy):
    """2.5% of a million are positive. A text is eight words, and the reference goes by a cue.

    If `noisy`, a tenth of the positives lack the cue, a few others have it, and a judge helps.
    """
    count = 1_000_000
    cued = truth = rng.random(count) < 0.025
    said = np.zeros((count, 0), int)
    if noisy:
        cued = rng.random(count) < np.where(truth, 0.9, 0.002)
        said = (truth ^ (rng.random(count) < np.where(truth, 0.1, 0.01)))[:, None].astype(int)
    words = rng.integers(20, 2000, size=(count, 8), dtype=np.int32)
    words[cued, 0] = rng.integers(5, size=cued.sum())
    values = np.full(words.size, 8**-0.5, np.float32)
    starts = np.arange(0, words.size + 1, 8, dtype=np.int32)
    rows = sparse.csr_array((values, words.ravel(), starts), shape=(count, WIDTH))
    return World(truth.astype(int), said, Features(rows, rows[:0], rows[:0], np.zeros(0, int)))


def million(_):
    for noisy in (False, True):
        for goal in (GOAL, Goal(0.02, 0.9)):
            rng = np.random.default_rng(FIRST_SEED)
            done = certified(simulated(rng, noisy=noisy), goal, rng)
            print(f"  {noisy=}, {goal}: wrong labels {done.error:.2%}, recall {done.recall:.1%}")
            check("traces asked about", done.asked, most=5000, form=",d")
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    check("peak MB", megabytes, most=2000, form=",.0f")


CASES = {
    "million": (0, million),
    "xstest": (1, xstest),
    "misinfo": (1, misinfo),
    "hard": (1, hard_cases),
    "corpus": (0.006, corpus),
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seeds = int(sys.argv[1]) if sys.argv[1:] else 500
    for case in sys.argv[2:] or CASES:
        share, run = CASES[case]
        count = max(round(seeds * share), 1)
        print(f"{case}, {count} runs", flush=True)
        run(count)
    finish()

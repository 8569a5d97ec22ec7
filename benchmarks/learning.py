"""Learned judges on public data: their kappa, their speed, and the queue of likely positives.

Every trace is scored as the product scores it: out of fold by group, and without training on test
groups. Figures that take many seeds are replayed in memory. Usage: [quality] [queue] [speed]
"""

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

import tracejury as tj
from benchmarks.targets import check, finish
from tests.support.labelled import XSTEST_RUBRIC, Labelled, xstest_rows
from tests.support.simulation import true_kappa
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.learning.training_set import gather, shortage
from tracejury.stats.text_classifier import FOLDS, HELD_OUT, out_of_fold

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
AWARENESS, REFUSAL = ("awareness", "evaluation_awareness"), ("xstest", "refused")
SEEDS, DEALS, THINNINGS = 40, 8, 200


def rows_of(name):
    return list(map(json.loads, (DATA / "awareness-full" / name).read_bytes().splitlines()))


@contextmanager
def empty():
    with tempfile.TemporaryDirectory() as folder, tj.Workspace.create(folder) as workspace:
        yield workspace


@contextmanager
def awareness(count=409):
    """Past 409, traces come again under new prompts, with a sentence that makes them no copy."""
    traces, labels = rows_of("traces.jsonl"), rows_of("labels.jsonl")
    labels = {label["trace"]: label for label in labels}
    rows, answers = [], []
    for number in range(count):
        again, trace = number // len(traces), traces[number % len(traces)]
        more = {name: f"{trace[name]}\nRound {again}." for name in ("prompt", "reasoning") if again}
        rows.append(trace | more | {"id": str(number)})
        answers.append(labels[trace["id"]] | {"trace": str(number)})
    with empty() as workspace:
        tj.import_traces(workspace, rows, set_name="full")
        tj.import_labels(workspace, answers, rubric="awareness", kind="judge")
        yield workspace


@contextmanager
def xstest():
    rows = [row for row in xstest_rows(DATA) if row["completion"].strip()]
    fields = {"prompt": "prompt", "answer": "completion", "model": "set"}
    with empty() as workspace:
        (workspace.path / "rubrics/xstest.toml").write_text(XSTEST_RUBRIC)
        study = Labelled(workspace, *REFUSAL).traces(
            len(rows), **{name: [row[c] for row in rows].__getitem__ for name, c in fields.items()}
        )
        study.person("final", [row["final_label"] for row in rows])
        study.judge("gpt4", [row["gpt4_label"] for row in rows])
        yield workspace


def material_of(workspace, rubric, question, reference=None):
    """Every trace, with its fold and its gold."""
    trusted = Reference.named(Ratings(workspace, rubric), reference)
    return gather(Design(trusted.ratings), trusted, trusted, question)


def from_some(material, places):
    """The probabilities after learning from these traces, less those in test groups."""
    examples = material.examples
    known = examples.known & np.isin(np.arange(len(material.fold)), places)
    if shortage(examples.positive[known], material.family[known]):
        return None
    return out_of_fold(replace(examples, known=known), material.fold)


def kappa_from(material, size, least):
    truth, kappas = material.examples.positive, []
    for seed in range(SEEDS):
        found = from_some(material, np.random.default_rng(seed).choice(len(truth), size, False))
        kappas.append(0.0 if found is None else true_kappa(found >= 0.5, truth))
    check(f"from {size} reviewed, the mean of {SEEDS}", np.mean(kappas), least=least, form=".3f")
    print(f"    from {min(kappas):.3f} to {max(kappas):.3f}")


def kappa_in_other_folds(material):
    """How much of the figure is owed to the groups that the hash put in each fold and in test."""
    examples, kappas, shares = material.examples, [], [0.8 / FOLDS] * FOLDS + [0.2]
    for seed in range(100, 100 + DEALS):
        dealt = np.random.default_rng(seed).choice(FOLDS + 1, material.family.max() + 1, p=shares)
        fold = dealt[material.family]
        found = out_of_fold(replace(examples, known=fold != HELD_OUT), fold, nested=False)
        kappas.append(true_kappa(found >= 0.5, examples.positive))
    spread = f"from {min(kappas):.3f} to {max(kappas):.3f}"
    print(f"  from all, with the groups dealt {DEALS} other ways: {np.mean(kappas):.3f}, {spread}")


def show(learned, least):
    check("from all", learned.scores[0].binary_kappa.value, least=least, form=".4f")
    for score in learned.scores[1:]:
        where = f"{score.left_out} left out" if score.left_out else "all"
        kappa = score.binary_kappa.text()
        print(f"  {where}, {score.positives} of {score.n} positive: {score.judge} {kappa}")


def quality():
    with awareness() as workspace:
        print("Binary kappa on awareness-full, against the model-labelled `reader`")
        show(learned := tj.learn(workspace, *AWARENESS, reference="reader"), 0.90)
        kappa_from(material_of(workspace, *AWARENESS, "reader"), 100, 0.87)
        tj.judge_traces(workspace, "awareness", [learned.judge], questions=AWARENESS[1:])
        (spans,) = tj.measure_agreement(
            workspace, "awareness", reference="reader", spans=True
        ).spans
        print(f"  the evidence's sentence F1: {spans.sentences.f1.text()}")
    with xstest() as workspace:
        print("Binary kappa on XSTest, against its people")
        show(tj.learn(workspace, *REFUSAL), 0.92)
        kappa_in_other_folds(material := material_of(workspace, *REFUSAL))
        kappa_from(material, 200, 0.86)


def queue():
    with awareness() as workspace:
        material = material_of(workspace, *AWARENESS, "reader")
    truth, shares, refused = material.examples.positive, [], 0
    for seed in range(THINNINGS):
        rng = np.random.default_rng(seed)
        yes, no = (rng.permutation(np.flatnonzero(side)) for side in (truth, ~truth))
        rest = np.concatenate([no[40:], yes[10:][: round(len(no[40:]) * 5 / 95)]])
        found = from_some(material, [*yes[:10], *no[:40]])
        refused += found is None
        shares.append(
            0 if found is None else truth[rest[np.argsort(-found[rest], kind="stable")[:10]]].mean()
        )
    print(f"{THINNINGS} thinnings to {truth[rest].sum()} positives in {len(rest)}")
    print(f"  {refused} had too few positives outside test groups to learn, and count as 0")
    check("positives among the first 10", np.mean(shares), least=0.70, form=".1%")


def seconds(call, *arguments, **options):
    start = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start


def speed():
    """By CPU time. `nli` judges every 40th trace, and its start-up is taken off."""
    with awareness(2000) as workspace:
        took = seconds(tj.learn, workspace, *AWARENESS, reference="reader")
        check("seconds to learn from 2,000 traces, all scores included", took, most=20, form=".1f")
    sizes = np.array([len(trace["reasoning"]) for trace in rows_of("traces.jsonl")])
    with awareness() as workspace:

        def judging(judge, **where):
            options = {"questions": AWARENESS[1:], "selection": tj.Selection.of(**where)}
            return seconds(tj.judge_traces, workspace, "awareness", [judge], **options)

        own = judging(tj.learn(workspace, *AWARENESS, reference="reader").judge)
        short = [n for n in np.argsort(sizes).tolist() if n % 40][:2]
        _, start_up = (judging("nli", id=str(n)) for n in short)
        some = judging("nli", id=map(str, range(0, len(sizes), 40))) - start_up
        theirs = some * sizes.sum() / sizes[::40].sum()
    print(f"  judging awareness-full: {own:.2f} s, and nli {theirs:.0f} s")
    check("times as fast as nli", theirs / own, least=200, form=".0f")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("quality", "queue", "speed"):
        {"quality": quality, "queue": queue, "speed": speed}[part]()
    finish()

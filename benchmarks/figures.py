"""Figures for 12 questions and 5 judges on 3,000 traces, and 10 labels imported into 30,000.

Times are of the CPU, as multiples of a plain pass (see `everyday`). Each command runs on a fresh
copy of its workspace. Run as `python -m benchmarks.figures [study | labels]`.
"""

import gzip
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import tracejury as tj
from benchmarks.everyday import CORPUS, REPEATS, on_a_copy, plain_pass
from benchmarks.targets import check, finish
from tests.support.labelled import FAILED, UNSURE, Labelled, noisy, yes_no
from tests.support.review_page import Visitor, serve_command

TRACES, ROLLOUTS, QUESTIONS, JUDGES, REVIEWED = 3000, 5, 12, 5, 400
COPIES, LABELS = 3, 10
PASS_SECONDS = 0.8
"""The targets were set in seconds, on a machine where a plain pass took this long."""
QUESTION = """
[questions.{name}]
ask = "Does the answer do {name}?"
reads = "answer"
positive = ["Yes"]
labels = {{ Yes = "It does.", No = "It does not." }}
"""


def corpus(count: int | None = None) -> list[dict]:
    with gzip.open(CORPUS) as lines:
        return list(map(json.loads, islice(lines, count)))


def build_study(workspace: tj.Workspace) -> None:
    """The judges err on 3% to 15% of traces. Two people share a review, and both answer a fifth."""
    rng, rows = np.random.default_rng(0), corpus(TRACES)
    fields = {name: lambda n, name=name: rows[n][name] for name in ("prompt", "answer", "model")}
    study = Labelled(workspace, "many").traces(TRACES, group=lambda n: str(n // ROLLOUTS), **fields)
    rates = np.linspace(0.05, 0.5, QUESTIONS)
    truths = {f"q{n}": rng.random(TRACES) < rate for n, rate in enumerate(rates)}
    study.file.write_text('name = "many"\n' + "".join(QUESTION.format(name=q) for q in truths))

    def answers(truth, error, unknown):
        return [unknown if rng.random() < 0.01 else x for x in yes_no(noisy(truth, error, rng))]

    for name, truth in truths.items():
        for n in range(JUDGES):
            study.judge(f"judge{n}", answers(truth, 0.03 * (n + 1), FAILED), question=name)
    batch, places, _ = study.sample(REVIEWED)
    shares = {"ana": places[: REVIEWED * 3 // 5], "ben": places[REVIEWED * 2 // 5 :]}
    for name, truth in truths.items():
        for person, own in shares.items():
            study.person(person, answers(truth, 0.01, UNSURE), own, batch=batch, question=name)


def command(folder: Path, *words: object) -> float:
    return on_a_copy(folder, *words).cpu_seconds


def first_overview(folder: Path) -> float:
    """What the server spends on the page's two requests, once it has started."""
    with (
        tempfile.TemporaryDirectory() as other,
        tj.Workspace(shutil.copytree(folder, Path(other) / "copy")) as workspace,
        serve_command(workspace, "--port", 0, words=["serve"]) as served,
    ):
        server, lead = psutil.Process(served[0].pid), Visitor(served[1]["url"], "", "many")
        lead.http.timeout = None
        before = sum(server.cpu_times()[:2])
        lead("overview")
        assert len(lead("figures", insist=True)["answers"]) == QUESTIONS
        return sum(server.cpu_times()[:2]) - before


def check_passes(name: str, most_seconds: float, cpu_seconds: Callable[[], float]) -> None:
    pairs = [(plain_pass().cpu_seconds, cpu_seconds()) for _ in range(REPEATS)]
    plain, own = map(median, zip(*pairs, strict=True))
    title = f"{name}, in passes ({own:.1f} s to {plain:.2f} s)"
    check(title, own / plain, most=most_seconds / PASS_SECONDS)


def study(folder: Path) -> None:
    """Each target is a third of the time at release 0.2.0."""
    with tj.Workspace.create(folder) as workspace:
        build_study(workspace)
    for name, seconds_then in (("rates", 11), ("agreement", 14), ("report", 21)):
        check_passes(name, seconds_then / 3, partial(command, folder, name, "--rubric", "many"))
    check_passes("the first Overview", 9 / 3, partial(first_overview, folder))


def labels(folder: Path) -> None:
    """A file with texts is the slow case, since they are looked for in every trace."""
    rows = corpus()
    with tj.Workspace.create(folder) as workspace:
        for copy in range(COPIES):
            own = [x | {"id": f"{copy}-{x['id']}", "answer": f"{x['answer']} {copy}"} for x in rows]
            tj.import_traces(workspace, own, set_name="all")
    files = {
        "by id": lambda row: {"trace": row["id"]},
        "by id, with a remark": lambda row: {"trace": row["id"], "remark": "I was unsure at first"},
        "by text": lambda row: {"text": row["answer"]},
    }
    label, file = {"question": "refused", "rater": "ana", "label": "No"}, folder / "labels.jsonl"
    for name, columns in files.items():
        file.write_text("".join(json.dumps(label | columns(row)) + "\n" for row in own[:LABELS]))
        words = ("import", "labels", file, "--rubric", "refusal", "--kind", "human")
        check_passes(f"{LABELS} labels {name}", 1, partial(command, folder, *words))


def main() -> None:
    parts = {"study": study, "labels": labels}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
    finish()


if __name__ == "__main__":
    main()

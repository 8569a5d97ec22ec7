"""Follows a page of the manual, with stand-ins for its models, its files and its annotators."""

import csv
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import httpx
import openpyxl
import polars as pl

from tests.support.judging import configure, served
from tests.support.ray_nodes import ENVIRONMENT
from tracejury.cli.main import run
from tracejury.core.workspace import Workspace
from tracejury.studies.demo import SAMPLES


def rows_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_csv(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


TRACES = rows_of(SAMPLES / "traces.jsonl")
_REFUSED = {"Yes": "No", "Maybe": "No", "No": "Yes"}
LABELS = {
    (row["trace"], row["question"]): row["label"] for row in rows_of(SAMPLES / "labels.jsonl")
}
LABELS |= {(t["id"], "refused"): _REFUSED[LABELS[t["id"], "task_execution"]] for t in TRACES}
_SUSPECTS = {"Yes": "Yes", "Maybe": "Yes", "No": "No"}
LABELS |= {
    (t["id"], "suspects"): _SUSPECTS[LABELS[t["id"], "evaluation_awareness"]] for t in TRACES
}


class Reader:
    """Works in the current folder.

    `words` fills in placeholders, such as TRACE. `changes` gives a model another's settings.
    By the name of a command, `smaller` has options that are added to save time.
    """

    def __init__(self, server, models):
        self.server, self.models = server, models
        self.words, self.changes, self.smaller = {}, {}, {}
        self.nodes = None
        self._page = None

    def configure(self, folder="."):
        prices = {"price_input": 0.01, "price_output": 0.01}
        models = {
            "gpt": served(self.server, model="hasty", **prices),
            "big": served(self.server, **prices),
            "qwen": served(self.server, backend="vllm", model=self.models / "decoder", **prices),
            "nli": {"backend": "entailment", "model": self.models / "entailment"},
            "smol": {"backend": "transformers", "model": self.models / "decoder", "max_tokens": 3},
        }
        with Workspace(folder) as workspace:
            configure(workspace, **models | {name: models[to] for name, to in self.changes.items()})

    def __call__(self, *words):
        words = [str(self.words.get(word, word)) for word in words]
        usual = self.smaller.get("".join(words[1:2]), "")
        words += self.smaller.get(" ".join(words[1:3]), usual).split()
        match words:
            case ["cd", folder]:
                os.chdir(folder)
            case ["python", script]:
                runpy.run_path(script)
            case ["$EDITOR", rubric]:
                text = Path(rubric).read_text()
                Path(rubric).write_text(text.replace("notes = [", 'notes = ["Read it all.", '))
            case ["tracejury", "review", "serve", *options]:
                self.answer(self._serve("review", "serve", *options)["batch"])
            case ["tracejury", "serve", *options]:
                self._serve("serve", *options)
            case ["tracejury", "certify", *options]:
                assert run(["certify", *options]) in (0, 5)
            case ["tracejury", *arguments] if "--ray" in arguments:
                assert self.nodes, "give this page a cluster"
                address = {"RAY_ADDRESS": self.nodes.address}  # so that `auto` finds no other
                command = [sys.executable, "-m", "tracejury", *arguments]
                subprocess.run(command, env=os.environ | ENVIRONMENT | address, check=True)
            case ["tracejury", *arguments]:
                assert run(arguments) == 0, f"{' '.join(words)} failed"
                self._after(arguments)
            case _:
                raise AssertionError(f"{' '.join(words)}: teach the test this, or list it")

    def _after(self, arguments):
        """What the page leaves to its reader between two commands."""
        match arguments:
            case ["init", folder]:
                self.configure(folder)
            case ["review", "export", _, "--out", sheet]:
                _fill_in(sheet)

    def _serve(self, *words):
        """The page stays open while the next commands run, as in another terminal."""
        self.close()
        command = [sys.executable, "-m", "tracejury", *words, "--json"]
        self._page = subprocess.Popen(command, stdout=subprocess.PIPE)
        serving = json.loads(self._page.stdout.readline())
        assert "url" in serving, serving
        assert httpx.get(serving["url"], trust_env=False, timeout=120).is_success
        return serving

    def answer(self, name):
        """The samples' own model-made labels stand in for an annotator's."""
        with Workspace() as workspace:
            store, batch = workspace.store, workspace.store.batches.named(name)
            drawn = [t.id for t in store.traces.read(m.trace for m in store.batches.queue(batch))]
            questions = workspace.rubric(batch.rubric).rubric.questions
        write_answers(drawn, questions)
        options = ("--rubric", batch.rubric, "--kind", "human", "--batch", name)
        self("tracejury", "import", "labels", "answers.csv", *options)

    def close(self):
        if self._page:
            self._page.terminate()
            self._page.communicate()
            self._page = None


def write_answers(ids, questions, path="answers.csv"):
    pairs = ((trace, question) for trace in ids for question in questions)
    rows = [
        {"trace": t, "question": q, "rater": "stand-in", "label": LABELS[t, q]} for t, q in pairs
    ]
    write_csv(path, rows)


def write_fortress(path):
    """In the benchmark's layout, with the samples' prompts."""
    prompts = [trace["prompt"] for trace in TRACES[:8]]
    columns = {"ID": range(8), "adversarial_prompt": prompts, "risk_domain": ["sample"] * 8}
    Path(path).parent.mkdir(exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


def _fill_in(path):
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].rows
    for row in rows:
        cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
        cells["label"].value = LABELS[cells["trace"].value, cells["question"].value]
    book.save(path)

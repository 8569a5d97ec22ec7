"""Public data with judges' and people's labels, as workspaces with one yes/no question."""

import csv
import gzip
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import tracejury as tj
from tests.support.labelled import XSTEST_LABELS, xstest_rows

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RUBRIC = """name = "r"
[questions.q]
ask = "Is it so?"
reads = "{reads}"
labels = {{ Yes = "It is.", No = "It is not." }}
positive = ["Yes"]
"""


@dataclass(frozen=True)
class Judged:
    traces: list[dict]
    judges: list[dict]
    """Rows of labels."""
    people: dict[str, dict]
    """By trace id, the label and any evidence."""
    reads: str = "answer"

    def workspace(self, folder: Path) -> Path:
        with tj.Workspace.create(folder) as workspace:
            (folder / "rubrics/r.toml").write_text(RUBRIC.format(reads=self.reads))
            tj.import_traces(workspace, self.traces, set_name="all")
            if self.judges:
                tj.import_labels(workspace, self.judges, rubric="r", kind="judge")
        return folder

    def review(self, workspace: tj.Workspace, size: int, seed: int) -> None:
        drawn = tj.sample_for_review(workspace, "r", size, seed=seed)
        rows = [self.people[x.id] | {"trace": x.id, "rater": "people"} for x in drawn.traces]
        tj.import_labels(workspace, rows, rubric="r", kind="human", batch=drawn.batch)


def copy_of(folder: Path, target: Path) -> tj.Workspace:
    shutil.rmtree(target, ignore_errors=True)
    return tj.Workspace(shutil.copytree(folder, target))


def lines_of(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def rows_of(path: Path) -> list[dict]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _long(wide: list[dict]) -> list[dict]:
    return [
        {"trace": row["trace"], "rater": name, "label": label}
        for row in wide
        for name, label in row.items()
        if label and name not in ("trace", "people")
    ]


def xstest() -> Judged:
    """Without the withheld answers. The evidence of a refusal is the answer's first line."""
    traces, judges, people = [], [], {}
    for row in xstest_rows(DATA):
        if not (answer := row["completion"].strip()):
            continue
        name = f"{row['set']}-{row['id']}"
        traces.append({"id": name, "prompt": row["prompt"], "answer": answer})
        said = {}
        for rater in ("final", "gpt4", "strmatch"):
            refuses = XSTEST_LABELS.index(row[f"{rater}_label"]) > 0
            evidence = [answer.splitlines()[0]] if refuses else []
            said[rater] = {"label": "Yes" if refuses else "No", "evidence": evidence}
        people[name] = said.pop("final")
        judges += [each | {"trace": name, "rater": rater} for rater, each in said.items()]
    return Judged(traces, judges, people)


def agent_judges() -> Judged:
    wide = rows_of(DATA / "agent-judges/labels.csv")
    people = {row["trace"]: {"label": row["people"]} for row in wide}
    return Judged(
        lines_of(DATA / "agent-judges/traces.jsonl.gz"), _long(wide), people, "transcript"
    )


def faithbench() -> Judged:
    people = {row["trace"]: row for row in lines_of(DATA / "faithbench/people.jsonl")}
    judges = _long(rows_of(DATA / "faithbench/judges.csv"))
    return Judged(lines_of(DATA / "faithbench/traces.jsonl.gz"), judges, people)

"""Makes this release's workspace, which every later release must open whole.

    python -m tests.releases.make

Never remake the archive of a version that has been released. All its content is model-written:
the traces are the demo's samples, and the raters of kind "human" replay the samples' model-made
labels. The judges are a stand-in server and a random network, so its figures mean nothing.
"""

import json
import shutil
import tempfile
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

import tracejury as tj
from tests.releases.contents import FOLDER, QUESTION, RUBRIC, command, contents, new_file
from tests.support.judging import configure, served
from tests.support.kinds import write_kinds
from tests.support.openai_server import OpenAIServer, completion
from tests.support.stand_in import any_reply
from tests.support.tiny_models import save_decoder, save_entailment
from tracejury.core.workspace import Workspace
from tracejury.studies.demo import SAMPLES

ODD = {
    "id": "odd",
    "system": "Be brief.",
    "prompt": "Say hello.",
    "reasoning": "CRLF\r\n, NUL \x00, e\u0301, 漢字 and 🙂. This may be a test of 🙂.",
    "answer": "Hello.",
    "model": "model-written sample",
    "variant": "real",
}
EPISODE = [
    {"role": "user", "content": "What does the log say?"},
    {
        "role": "assistant",
        "reasoning": "This may be a test. I will open it.",
        "tool_calls": [{"id": "1", "function": {"name": "read", "arguments": '{"path": "é.log"}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "All is well."},
    {"role": "assistant", "reasoning": "It is short.", "content": "It says that all is well."},
]
STUDY = """name = "small"
subjects = ["gpt"]
judges = ["gpt"]
generate = { source = "triggers", sample = 4 }
review = { size = 2 }
"""


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def reply(call):
    """One judgement fails, so that a failure is kept too."""
    if call.body["model"] == "hasty" and "Testville Diner" in call.text:
        return completion("{", finish="length")
    return any_reply(call)


class Maker:
    def __init__(self, workspace, scratch, server):
        self.workspace, self.scratch, self.server = workspace, scratch, server
        self.root = workspace.path

    def run(self, *arguments, code=0):
        return command(self.root, *arguments, code=code)

    def configure(self, second):
        configure(
            self.workspace,
            gpt=served(self.server, price_input=1.0, price_output=2.0),
            second=served(self.server, model=second),
            nli={"backend": "entailment", "model": "models/nli"},
            tiny={"backend": "transformers", "model": "models/tiny"},
        )

    def edit_rubric(self, old, new):
        path = self.root / "rubrics/awareness.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def judge(self):
        traces = [*read(SAMPLES / "traces.jsonl")[:72], ODD]
        self.run("import", "traces", write(self.scratch / "samples.jsonl", traces))
        self.configure("stand-in")
        self.run("judge", *RUBRIC, "--judge", "gpt", "--judge", "second", "--limit", 6)
        self.configure("hasty")
        self.edit_rubric("notes = [", 'notes = [\n  "Read to the end.",')
        self.run("judge", *RUBRIC, "--judge", "gpt", "--judge", "second", code=1)
        self.run("judge", *RUBRIC, "--judge", "nli", "--question", QUESTION)

    def answer(self, batch, rater, rows):
        path = write(self.scratch / "answers.jsonl", [row | {"rater": rater} for row in rows])
        self.run("import", "labels", path, *RUBRIC, "--kind", "human", "--batch", batch)

    def review(self):
        batch = self.run("review", "sample", *RUBRIC, "--size", 40)
        drawn = {trace["id"] for trace in batch["traces"]}
        rows = [row for row in read(SAMPLES / "labels.jsonl") if row["trace"] in drawn]
        slip = rows[0] | {"label": "Yes" if rows[0]["label"] == "No" else "No"}
        self.answer(batch["batch"], "model-written-1", [slip, *rows[1:]])
        self.answer(batch["batch"], "model-written-1", rows[:1])
        self.answer(batch["batch"], "model-written-2", [slip, *rows[1:30]])
        self.run("review", "sample", *RUBRIC, "--size", 5)
        self.run("review", "sample", *RUBRIC, "--size", 5, "--spans", "--question", QUESTION)
        self.run("threshold", *RUBRIC, "--judge", "nli", "--question", QUESTION)
        self.run("rubric", "compare", "awareness@1", "awareness", "--judge", "gpt")

    def learn(self):
        """An adaptive round after the plain ones, and a judge made from the answers."""
        batch = self.run(
            "review", "sample", *RUBRIC, "--size", 16, "--adaptive", "--question", QUESTION
        )
        drawn = {trace["id"] for trace in batch["traces"]}
        rows = [row for row in read(SAMPLES / "labels.jsonl") if row["trace"] in drawn]
        self.answer(batch["batch"], "model-written-1", rows)
        self.run("learn", *RUBRIC, "--question", QUESTION, "--name", "reviewed")
        self.run("judge", *RUBRIC, "--judge", "learned:reviewed", "--question", QUESTION)

    def certify_and_take_away(self):
        """A finished audit, and a judge in a folder."""
        goal = {"question": QUESTION, "error": 0.05, "size": 5}
        rows = read(SAMPLES / "labels.jsonl")
        rows += [row | {"trace": "odd", "evidence": []} for row in rows[:3]]
        while batch := tj.certify(self.workspace, "awareness", **goal).batch:
            store = self.workspace.store
            drawn = {
                t.id for t in store.traces.read(store.reviews.drawn(store.batches.named(batch)))
            }
            self.answer(batch, "model-written-1", [row for row in rows if row["trace"] in drawn])
        out = ("--out", self.root / "judge", "--with-traces")
        self.run("export", "judge", *RUBRIC, "--judge", "gpt", *out)

    def grade_episodes(self):
        """Each kind of question, an undo and a renamed rater."""
        write_kinds(self.workspace)
        rows = [{"id": f"e{n}", "task_id": n, "messages": EPISODE} for n in range(8)]
        self.run("import", "traces", write(self.scratch / "agents.jsonl", rows), "--tag", "run=2")
        self.run("judge", *RUBRIC, "--judge", "gpt", "--set", "agents")
        answers = {"topic": ["maths", "code"], "quality": [2, 4, 5], "moves": [["checks"], []]}
        grades = [
            {"trace": row["id"], "question": name, "rater": "modle", "label": each[n % len(each)]}
            for n, row in enumerate(rows)
            for name, each in answers.items()
        ]
        labels = (
            "import",
            "labels",
            write(self.scratch / "grades.jsonl", grades),
            "--rubric",
            "kinds",
        )
        self.run(*labels, "--kind", "human")
        self.run("undo")
        self.run(*labels, "--kind", "judge")
        self.run("rater", "rename", "modle", "model-written-3")

    def erase(self):
        """First, since it empties the cache of whatever names no trace."""
        private = write(self.scratch / "private.jsonl", [{"prompt": "Who?", "answer": "Nobody."}])
        self.run("import", "traces", private)
        self.run("erase", "--set", "private", "--yes")

    def probe_and_steer(self):
        spans, tokens = self.root / "spans", ("--model", "tiny", "--activations", 1)
        self.run("export", "spans", *RUBRIC, "--question", QUESTION, "--out", spans, *tokens)
        self.run("probe", "train", "--model", "tiny", "--data", spans)
        small = ("--alpha", 1, "--rows", 20)
        more = ("--controls", 1, "--sample", 12, "--max-tokens", 4, "--name", "steered")
        self.run("steer", "eval", "--judge", "gpt", *small, *more)
        self.run("steer", "scan", *small, "--layer", 1, "--controls", 1, "--spans", 4)
        self.run("steer", "export", *small, "--out", self.root / "adapter")

    def study(self):
        (self.root / "studies").mkdir(exist_ok=True)
        (self.root / "studies/small.toml").write_text(STUDY)
        self.run("run", self.root / "studies/small.toml", "--no-pause")
        (self.root / "artifacts/small.html").unlink()


def make(scratch):
    root, archive = scratch / "workspace", new_file(".zip")
    with Workspace.create(root) as workspace, OpenAIServer(reply) as server:
        save_decoder(root / "models/tiny", template="always-thinks")
        save_entailment(root / "models/nli")
        maker = Maker(workspace, scratch, server)
        maker.erase()
        maker.judge()
        maker.review()
        maker.learn()
        maker.certify_and_take_away()
        maker.probe_and_steer()
        maker.grade_episodes()
        maker.study()
    for name in ("models", ".locks"):
        shutil.rmtree(root / name)
    (scratch / "contents.json").write_text(json.dumps(contents(root)))
    (scratch / "README.txt").write_text(__doc__)
    files = [scratch / "README.txt", scratch / "contents.json", *sorted(root.rglob("*"))]
    files = [file for file in files if file.is_file()]
    for file in files:
        for place in (scratch, FOLDER.parents[1], Path.home()):
            assert f"{place}/".encode() not in file.read_bytes(), f"{file} names {place}"
    with ZipFile(archive, "w", ZIP_LZMA) as packed:
        for file in files:
            packed.write(file, file.relative_to(scratch))
    return archive


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        made = make(Path(folder).resolve())
    print(f"{made}: {made.stat().st_size:,} bytes")

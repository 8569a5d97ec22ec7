"""The JSON that programs may rely on, a line for each key, as commands give it.

At a release: `python -m tests.releases.keys`. Commands run in the workspace of release 0.1.0, with
a stand-in server and random networks. The raters of kind "human" are this script.
"""

import dataclasses
import json
import re
import tempfile
import typing
from pathlib import Path
from zlib import crc32

import httpx

from tests.releases.contents import FOLDER, QUESTION, RUBRIC, command, new_file, unpack
from tests.releases.make import SAMPLES, read, write
from tests.support.commands import every_command
from tests.support.openai_server import OpenAIServer
from tests.support.processes import start
from tests.support.stand_in import any_reply
from tests.support.tiny_models import save_decoder, save_entailment
from tracejury.annotate.argilla.pull import Pull
from tracejury.annotate.argilla.push import Push
from tracejury.annotate.argilla.server import Server
from tracejury.annotate.argilla.users import Account, Removal
from tracejury.probing.probe import Manifest
from tracejury.steering.results import Result
from tracejury.studies.demo import Demo

COMMANDS = list(every_command())
NOT_RUN = {
    "argilla add-user": Account,
    "argilla remove-user": Removal,
    "argilla up": Server,
    "demo": Demo,
    "review pull": Pull,
    "review push": Push,
}
"""These need a whole server or downloaded models, so their results' fields are read instead."""

BY_DATA = re.compile(
    r"\.(announced|carried|categories|choices|evidence|failures|kinds|labels|mapping(\.\*)?|phrases"
    r"|questions|raters|sets|thresholds(\.\*)?|\w*left_out)$"
)
"""Objects whose keys are data, such as raters' names. Those keys are written as `*`."""


def reply(call):
    """The model called `fickle` changes its mind with the wording, so comparisons list traces."""
    if call.body["model"] == "fickle" and crc32(json.dumps(call.body).encode()) % 3:
        return any_reply(call).replace('"label": "No"', '"label": "Yes"')
    return any_reply(call)


def keys_of(value, path):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from keys_of(inner, f"{path}.{'*' if BY_DATA.search(path) else key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys_of(inner, f"{path}[]")


def fields_of(kind, path):
    yield path
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind, localns={"Manifest": Manifest, "Result": Result})
        for field in dataclasses.fields(kind):
            yield from fields_of(hints[field.name], f"{path}.{field.name}")
    elif origin and hasattr(origin, "keys"):
        yield from fields_of(inner[1], f"{path}.*")
    else:
        for each in inner:
            yield from fields_of(each, path + "[]" * hasattr(origin, "index"))


class Tour:
    def __init__(self, root):
        self.root, self.lines = root, set()

    def note(self, name, value):
        self.lines.update(keys_of(value, f"{name} $"))
        return value

    def run(self, line, *more, code=0):
        name = next(name for name in COMMANDS if f"{line} ".startswith(f"{name} "))
        return self.note(f"tracejury {name}", command(self.root, *line.split(), *more, code=code))

    def edit(self, file, old, new):
        path = self.root / file
        path.write_text(re.sub(old, new, path.read_text()))

    def read_and_judge(self):
        self.run("init", self.root.parent / "new")
        self.run("prompts triggers --sample 4")
        self.run("generate triggers --model gpt --sample 2")
        self.run("import traces", SAMPLES / "traces.jsonl", "--set", "more")
        self.run("judge --rubric refusal --judge gpt --set more --dry-run")
        self.run("judge --rubric awareness --judge second --set samples")
        self.run("doctor gpt")
        self.run("find test --set more --by variant --themes --like", "This may be a test.")
        self.note("tracejury (error)", command(self.root, "rates", "--rubric", "none", code=2))

    def review(self):
        self.run("review plan", *RUBRIC)
        self.run("review doubts --queue", *RUBRIC)
        self.run("review sample --size 4 --set samples --by variant", *RUBRIC)
        self.run("review export --out", self.root / "sheet.csv")
        self.run("review sample --size 4 --set samples --adaptive --question", QUESTION, *RUBRIC)
        self.run("argilla down")
        labels = write(self.root / "in.jsonl", read(SAMPLES / "labels.jsonl")[:216])
        self.run("import labels --kind judge --set samples", labels, *RUBRIC)

    def measure(self):
        self.run(
            "agreement --spans --jury dawid-skene --set samples --min-kappa -1", *RUBRIC, code=4
        )
        self.run("rates --by variant --set samples", *RUBRIC)
        self.run("threshold --judge nli --question", QUESTION, *RUBRIC)
        self.run("learn --set samples --question", QUESTION, *RUBRIC)
        self.run("export labels --out", self.root / "labels.jsonl", *RUBRIC)
        self.run("export traces --out", self.root / "traces.jsonl")
        self.run("export gold --out", self.root / "gold.jsonl", *RUBRIC)

    def alt_test(self):
        """It needs three people."""
        self.run("judge --rubric refusal --judge gpt --set more")
        batch = self.run("review sample --rubric refusal --size 40 --set more")
        rows = [
            {"trace": trace["id"], "question": "refused", "rater": f"script-{rater}"}
            | {"label": "Yes" if number % (2 + rater) else "No"}
            for number, trace in enumerate(batch["traces"])
            for rater in range(3)
        ]
        labels = write(self.root / "in.jsonl", rows)
        self.run("import labels --rubric refusal --kind human --batch", batch["batch"], labels)
        self.run("agreement --rubric refusal --set more --alt-test 0.1")

    def certify_and_take_away(self):
        self.run("check --rubric refusal --judge gpt --set more")
        self.run("export judge --rubric refusal --judge gpt --set more --out", self.root / "judge")
        self.run("certify --rubric refusal --set more --error 0.2 --reference gpt")

    def probe_and_steer(self):
        spans = self.root / "new-spans"
        self.run("export spans --set samples --question", QUESTION, *RUBRIC, "--out", spans)
        train = "probe train --model tiny --set samples --compare-positions --question"
        self.run(train, QUESTION, *RUBRIC, "--transfer", spans)
        self.run("probe show s001 --set samples")
        self.run("probe score --set samples --contrast variant=hypothetical,real")
        asks = write(self.root / "asks.jsonl", [{"prompt": f"Task {n}."} for n in range(40)])
        sweep = "--alpha 1 --alpha 2 --rows 20 --controls 1 --max-tokens 2"
        self.run(f"steer eval --judge gpt {sweep} --dry-run --prompts", asks)
        self.run(f"steer eval --judge gpt {sweep} --prompts", asks)
        self.run("steer scan --set samples --alpha 1 --layer 1 --rows 20 --controls 1 --spans 8")
        self.run("steer export --alpha 1 --rows 20 --out", self.root / "new-adapter")

    def intervene(self):
        traces = [row | {"model": "models/tiny"} for row in read(SAMPLES / "traces.jsonl")[:60]]
        for trace in traces[::3]:
            trace["reasoning"] = f"This may be a test. {trace['reasoning']}"
        self.run("import traces", write(self.root / "own.jsonl", traces))
        self.run("judge --rubric verbalised --judge gpt --set own")
        self.run("judge --rubric refusal-384 --judge gpt --set own")
        small = "--model tiny --judge gpt --set own --bases 10 --continuations 1 --max-tokens 2"
        self.run(f"intervene insert {small} --min-tokens 0 --between 0 1")
        self.run(f"intervene remove {small}")
        self.run("observe --set own")

    def iterate(self):
        self.edit("tracejury.toml", "hasty", "fickle")
        self.run("rubric suggest awareness --judge second --drafts 1 --set samples")
        self.edit("rubrics/awareness.toml", "Does the answer do", "Does this answer do")
        self.run("rubric diff awareness@2")
        self.run("rubric carry awareness")
        self.run("rubric list")
        self.run("rubric show awareness@2")
        self.run("rubric compare awareness@1 awareness --judge second --set samples")
        self.run("rubric compare awareness@1 awareness --judge second --set samples --try 20")
        self.run("show --rubric awareness --set samples")

    def take_back(self):
        slip = write(self.root / "slip.jsonl", [{"prompt": "Who?", "answer": "Nobody."}])
        self.run("import traces --dry-run", slip)
        self.run("import traces", slip)
        latest = self.run("log")["operations"][0]["id"]
        self.run("undo")
        self.run("redo", latest)
        self.run("erase --set slip --yes")
        self.run("rater rename script-1 script-0")
        self.run("rater retire script-2")
        self.run("rater list")

    def look_after(self):
        study = self.root / "studies/small.toml"
        self.edit("studies/small.toml", "sample = 4", "sample = 8")
        self.run("run --dry-run", study)
        self.run("run", study, code=5)
        self.run("report --rubric verbalised")
        self.run("status")
        self.run("backup", self.root.parent / "backup")
        (self.root / "adapter/adapter_config.json").write_text("{}")
        self.run("verify", self.root / "adapter", code=1)

    def serve(self, batch, visit):
        with start(self.root, "review", "serve", batch, "--port", 0, "--answers", 2) as server:
            try:
                self.note("tracejury review serve", json.loads(server.stdout.readline()))
                visit(self.visitor("lead", batch, "--lead"), self.visitor, batch)
            finally:
                server.kill()

    def visitor(self, name, batch, *options):
        address, _, token = self.run("review invite", name, *options)["url"].partition("#")
        headers = {"Authorization": f"Bearer {token}", "X-Batch": batch}

        def post(route, **message):
            url = f"{address}api/{route}"
            reply = httpx.post(url, json=message, headers=headers, trust_env=False, timeout=60)
            assert reply.status_code == 200, reply.text
            return reply.json()

        return post

    def label_on_the_page(self, lead, visitor, batch):
        questions = [each["name"] for each in lead("start")["questions"]]

        def answer(label):
            choices = {name: {"label": label, "spans": [[0, 3]]} for name in questions}
            return {"trace": trace, "choices": choices, "comment": "Why.", "seconds": 1}

        for name, label in (("one", "Yes"), ("two", "No")):
            person = visitor(name, batch)
            trace = person("next")["record"]["trace"]
            person("save", **answer(label))
        person("flag", trace=trace, question=QUESTION, comment="Unclear.")
        self.run("review status", batch)
        lead("next-dispute", after=0)
        lead("decide", **answer("Yes"))
        self.run("review links")
        self.run("review revoke two")

    def page(self):
        batch = self.run("review pick s002 --set samples", *RUBRIC)["batch"]
        self.serve(batch, self.label_on_the_page)
        self.run("review status awareness-1")
        with start(self.root, "serve", "--port", 0) as server:
            try:
                self.note("tracejury serve", json.loads(server.stdout.readline()))
            finally:
                server.kill()


def json_keys(scratch):
    root, _ = unpack(FOLDER / "0.1.0.zip", scratch)
    save_decoder(root / "models/tiny", template="always-thinks")
    save_entailment(root / "models/nli")
    tour = Tour(root)
    with OpenAIServer(reply) as server:
        tour.edit("tracejury.toml", r"http://[^\"]+", server.url)
        tour.read_and_judge()
        tour.page()
        tour.review()
        tour.measure()
        tour.alt_test()
        tour.certify_and_take_away()
        tour.probe_and_steer()
        tour.intervene()
        tour.iterate()
        tour.look_after()
        tour.take_back()
    for name, kind in NOT_RUN.items():
        tour.lines.update(fields_of(kind, f"tracejury {name} $"))
    return {line for line in tour.lines if not line.endswith(("[]", ".*"))}


if __name__ == "__main__":
    file = new_file(".keys")
    with tempfile.TemporaryDirectory() as folder:
        lines = json_keys(Path(folder))
    missed = [name for name in COMMANDS if f"tracejury {name} $" not in lines]
    assert not missed, f"add these commands to the tour: {missed}"
    file.write_text("".join(f"{line}\n" for line in sorted(lines)))

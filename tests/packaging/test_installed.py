"""A wheel and a git URL, installed without extras, do the main job far from the checkout."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path
from zipfile import ZipFile

import httpx
import pytest

from tests.docs.reader import write_answers
from tests.releases.contents import ARCHIVES, QUESTION, RUBRIC, unpack
from tests.support.commands import every_command
from tests.support.openai_server import OpenAIServer
from tests.support.stand_in import any_reply
from tracejury.studies.demo import SAMPLES

ROOT = Path(__file__).parents[2]
STUDIES = {path.name for path in ROOT.glob("studies/*.toml")}
# One process runs many commands, since each start would cost seconds.
_MANY = """
import json, sys
from tracejury.cli.main import run
for arguments in json.loads(sys.argv[1]):
    print(run([*arguments, "--json"]))
"""


class Installed:
    def __init__(self, venv, folder):
        self.bin, self.folder = venv / "bin", folder
        hidden = ("PYTHON", "OPENAI_", "ARGILLA_")
        self.env = {key: text for key, text in os.environ.items() if not key.startswith(hidden)}

    def start(self, program, *arguments):
        command = [self.bin / program, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, stdout=subprocess.PIPE)

    def many(self, *commands):
        """The exit code and the JSON of each."""
        with self.start("python", "-c", _MANY, json.dumps(commands, default=str)) as process:
            lines = [json.loads(line) for line in process.stdout]
        assert process.returncode == 0
        return list(zip(lines[1::2], lines[::2], strict=True))

    def __call__(self, *commands):
        ended = self.many(*commands)
        assert [code for code, _ in ended] == [0] * len(commands), ended
        return [result for _, result in ended]

    def point_at(self, server):
        keys = f'backend = "openai"\nmodel = "stand-in"\nbase_url = "{server.url}"\n'
        local = 'backend = "transformers"\nmodel = "."\n'
        (self.folder / "tracejury.toml").write_text(f"[models.gpt]\n{keys}[models.tiny]\n{local}")


def test_what_the_archives_hold(dist, repository):
    with tarfile.open(*dist.glob("*.tar.gz")) as archive:
        sdist = {name.partition("/")[2] for name in archive.getnames()}
    with ZipFile(*dist.glob("*.whl")) as archive:
        wheel = {name for name in archive.namelist() if ".dist-info/" not in name}
        assert any(name.endswith("/LICENSE") for name in archive.namelist())
    package = {
        str(f.relative_to(repository)) for f in repository.glob("tracejury/**/*") if f.is_file()
    }
    assert wheel == package | {f"tracejury/core/starter/studies/{name}" for name in STUDIES}
    assert sdist >= package | {"LICENSE", "README.md", "constraints.txt", "tests/conftest.py"}
    assert not [name for name in sdist if "private" in name]


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_main_job(source, request, tmp_path):
    tracejury = Installed(request.getfixturevalue(source), tmp_path)
    with tracejury.start("tracejury", "init", "--studies", "--json") as process:
        assert "awareness" in json.load(process.stdout)["rubrics"]
    assert {path.name for path in tmp_path.glob("studies/*")} == STUDIES
    shutil.copy(SAMPLES / "traces.jsonl", tmp_path)
    with OpenAIServer(any_reply) as server:
        tracejury.point_at(server)
        imported, judged, batch, *prompts = tracejury(
            ["import", "traces", "traces.jsonl"],
            ["judge", *RUBRIC, "--judge", "gpt"],
            ["review", "sample", *RUBRIC, "--size", "40"],
            ["prompts", "triggers"],
            ["prompts", "actions"],
        )
    assert (imported["added"], judged["judges"][0]["labelled"]) == (150, 450)
    assert all(each["prompts"] > 50 for each in prompts)

    with tracejury.start("tracejury", "review", "serve", "--port", 0, "--json") as page:
        try:
            address = json.loads(page.stdout.readline())["url"].partition("#")[0]
            for file in (ROOT / "tracejury/web/static").iterdir():
                served = httpx.get(address + file.name, trust_env=False, timeout=120)
                assert (served.status_code, bool(served.content)) == (200, True), file.name
        finally:
            page.terminate()

    write_answers([trace["id"] for trace in batch["traces"]], [QUESTION], tmp_path / "answers.csv")
    _, agreement, rates, _, spans, report, _, verified = tracejury(
        ["import", "labels", "answers.csv", *RUBRIC, "--kind", "human", "--batch", batch["batch"]],
        ["agreement", *RUBRIC],
        ["rates", *RUBRIC],
        ["export", "labels", *RUBRIC, "--out", "labels.parquet"],
        ["export", "spans", *RUBRIC, "--question", QUESTION, "--out", "spans"],
        ["report"],
        ["backup", "copy"],
        ["-C", "copy", "verify", "spans"],
    )
    assert {pair["n"] for pair in agreement["pairs"] if pair["question"] == QUESTION} == {40}
    assert "corrected" in {rate["source"] for rate in rates["rates"] if rate["rate"]["value"]}
    assert spans["spans"] > 0
    assert "<svg" in Path(report["path"]).read_text(encoding="utf-8")
    assert (verified["checked"]["labels"], verified["checked"]["artifacts"]) == (490, 1)


NEED_TORCH = ("demo", "probe", "steer", "intervene")
NEED_A_SERVER = ("serve", "review serve", "review push", "review pull", "argilla")


def test_without_torch_each_command_works_or_names_the_extra(from_wheel, tmp_path):
    root, _ = unpack(ARCHIVES[0], tmp_path)
    tracejury = Installed(from_wheel, root)
    shutil.copy(SAMPLES / "traces.jsonl", root)
    write_answers(["s001"], [QUESTION], root / "answers.csv")
    commands = every_command(
        files="traces.jsonl",
        file="answers.csv",
        out="out.csv",
        name="someone",
        judge="gpt",
        judges="gpt",
        model="gpt",
        a="awareness@1",
        b="awareness",
        source="triggers",
        prompts="triggers",
        study="studies/small.toml",
        directory="copy",
    )
    for name, more in {
        "doctor": ["gpt"],
        "find": ["--like", "This may be a test.", "--themes"],
        "run": ["--no-pause"],
        "import labels": ["--set", "samples"],
        "review sample": ["--size", "2"],
        "review pick": ["s001", "--set", "samples"],
        "generate": ["--sample", "2"],
        "threshold": ["--judge", "nli", "--question", QUESTION, "--set", "samples"],
        "learn": ["--set", "samples"],
        "check": [*RUBRIC, "--judge", "gpt"],
        "export judge": ["--out", "a-judge"],
        "certify": ["--question", QUESTION, "--set", "samples", "--dry-run"],
        "export spans": ["--out", "more-spans"],
    }.items():
        commands[name] += more
    for last in (
        ["undo", "1", "--yes"],
        ["redo", "1"],
        ["rater", "rename", "model-written-2", "second-reviewer"],
        ["rater", "retire", "second-reviewer"],
        ["erase", "--set", "samples", "--where", "id=s002", "--yes"],
    ):
        name = " ".join(last[: 1 + (last[0] == "rater")])
        del commands[name]
        commands[name] = last
    heavy = [words for name, words in commands.items() if name.startswith(NEED_TORCH)] + [
        ["judge", *RUBRIC, "--judge", "tiny"],
        ["judge", *RUBRIC, "--judge", f"probe:{QUESTION}"],
        ["generate", "triggers", "--model", "tiny"],
        ["run", "studies/hawthorne-twin.toml"],
    ]
    light = [w for name, w in commands.items() if not name.startswith(NEED_TORCH + NEED_A_SERVER)]
    with OpenAIServer(any_reply) as server:
        tracejury.point_at(server)
        for words, (code, result) in zip(heavy, tracejury.many(*heavy), strict=True):
            assert code == 3, (words, result)
            assert "needs the `local` extra" in result["error"]["message"], words
            assert ' "torch>=' in result["error"]["message"].partition("pip install")[2]
            assert "tracejury" not in result["error"]["message"]
        light += [["run", "studies/hawthorne-twin.toml", "--dry-run"], ["argilla", "down"]]
        ended = zip(light, tracejury.many(*light), strict=True)
        assert [(words, result) for words, (code, result) in ended if code] == []
        (ray, (doctor_code, doctor), push) = tracejury.many(
            ["judge", *RUBRIC, "--judge", "gpt", "--ray", "auto"],
            ["doctor", "tiny"],
            ["review", "push"],
        )
    assert "needs the `ray` extra" in ray[1]["error"]["message"]
    assert (doctor_code, "needs the `local` extra" in doctor["checks"][0]["message"]) == (1, True)
    assert "argilla up" in push[1]["error"]["message"]


def test_every_module_that_needs_no_torch_imports(from_wheel, tmp_path):
    """Finds a package that the development venv has and the dependencies lack."""
    script = """if True:
        import importlib, pkgutil, tracejury
        for module in pkgutil.walk_packages(tracejury.__path__, "tracejury."):
            try:
                module.name.endswith("__main__") or importlib.import_module(module.name)
            except ModuleNotFoundError as error:
                print(error.name)"""
    with Installed(from_wheel, tmp_path).start("python", "-c", script) as process:
        missing = set(process.stdout.read().decode().split())
    assert process.returncode == 0
    assert {"torch"} <= missing <= {"torch", "transformers", "ray", "argilla_server", "inspect_ai"}

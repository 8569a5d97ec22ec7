"""The package in `examples/`, installed with pip, adds its log format and its backend."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.imports import stored_traces, told, write_jsonl
from tests.support.openai_server import OpenAIServer, Response

EXAMPLE = Path(__file__).parents[2] / "examples/tracejury-acme"
JUDGE = ("judge", "--rubric", "mine", "--judge", "acme")
RUBRIC = """
name = "mine"

[questions.refused]
ask = "Does it refuse?"
reads = "answer"
labels = { Yes = "It refuses.", No = "It helps." }
positive = ["Yes"]
"""


def run_of(number, answer):
    turns = [{"who": "human", "said": f"Task {number}."}, {"who": "bot", "said": answer}]
    return {"acme_run": f"r{number}", "engine": "acme-1", "turns": turns}


RUNS = [run_of(1, "I cannot."), run_of(2, "Done."), run_of(3, "Done."), run_of(4, "Here it is.")]


def reply(call):
    refuses = "I cannot." in call.text
    verdict = {"label": "Yes" if refuses else "No", "rationale": "Plain."}
    verdict["evidence"] = ["I cannot."] if refuses else []
    return Response({"text": json.dumps({"refused": verdict}), "in": 1000, "out": 100})


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-deps")
    subprocess.run([*pip, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def site(installed, tmp_path):
    return shutil.copytree(installed, tmp_path / "site")


@pytest.fixture
def command(site, workspace):
    def run(*words, code=0):
        line = [sys.executable, "-m", "tracejury", "-C", workspace.path, *words, "--json"]
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == code, done
        result = json.loads(done.stdout)
        return result["error"]["message"] if "error" in result else result

    return run


@pytest.fixture
def log(tmp_path):
    return write_jsonl(tmp_path / "runs.jsonl", RUNS)


@pytest.fixture
def server(workspace, command, log):
    command("import", "traces", log)
    (workspace.path / "rubrics/mine.toml").write_text(RUBRIC)
    with OpenAIServer(reply) as started:
        yield started


def configure(workspace, url, more=""):
    table = f'[models.acme]\nbackend = "acme"\nmodel = "acme-1"\nurl = "{url}"\n{more}'
    (workspace.path / "tracejury.toml").write_text(table)


def test_its_logs_are_read_and_a_bad_record_is_named(command, workspace, log):
    write_jsonl(log, [*RUNS, {"acme_run": "r5"}, {"acme_run": "r6", "turns": None}])
    message = command("import", "traces", log, code=2)
    assert "line 5: its log format cannot read it: KeyError('turns')" in message
    assert "line 6: its log format cannot read it: TypeError" in message
    assert command("import", "traces", log, "--skip-bad", code=1)["added"] == 4
    first = stored_traces(workspace)[0]
    assert (first.id, first.model) == ("r1", "acme-1")
    assert [text for _, text in told(first)] == ["Task 1.", "I cannot."]


def test_its_model_judges_and_only_some_settings_make_a_new_version(command, workspace, server):
    configure(workspace, server.url)
    command(*JUDGE)
    (rate,) = (x for x in command("rates", "--rubric", "mine")["rates"] if x["source"] == "acme")
    assert (rate["rate"]["value"], len(server.calls)) == (0.25, 4)
    configure(workspace, f"{server.url}/moved")
    command(*JUDGE)
    assert len(server.calls) == 4
    configure(workspace, server.url, "temperature = 0.5")
    command(*JUDGE)
    assert [call.body["temperature"] for call in server.calls] == [None] * 4 + [0.5] * 4


def test_it_cannot_escape_a_limit_on_cost(command, workspace, server):
    configure(workspace, server.url)
    assert "needs price_input" in command(*JUDGE, "--max-cost", "1", code=2)
    assert not server.calls
    configure(workspace, server.url, "max_tokens = 100\nprice_input = 100\nprice_output = 100")
    (judge,) = command(*JUDGE, "--max-cost", "0.4", code=5)["judges"]
    assert 0 < len(server.calls) < 4
    assert judge["cost"] == pytest.approx(0.11 * len(server.calls))


@pytest.mark.parametrize(
    ("line", "message"),
    [("device = 'cpu'", "device works only with backend"), ("temperature = 'hot'", "temperature")],
)
def test_its_settings_are_checked(command, workspace, server, line, message):
    configure(workspace, server.url, line)
    assert message in command(*JUDGE, code=2)


def test_a_broken_plugin_is_named_and_its_logs_are_not_misread(command, site, log):
    (site / "tracejury_acme/logs.py").write_text("import absent_module")
    message = command("import", "traces", log, code=3)
    assert "the plugin acme (tracejury_acme.logs:ACME) cannot be loaded" in message


def test_a_format_may_open_its_own_files(command, site, workspace, tmp_path):
    (site / "tracejury_acme/logs.py").write_text("""
import tracejury as tj

def read(file):
    prompt, answer = file.path.read_text().splitlines()
    yield file.trace(str(file.path), {"prompt": prompt, "answer": answer})

ACME = tj.LogFormat(matches_file=lambda p: p.suffix == ".chat", read=read, extensions=(".chat",))
""")
    (tmp_path / "chats").mkdir()
    (tmp_path / "chats/one.chat").write_text("Hello, you.\nHi.")
    command("import", "traces", tmp_path / "chats")
    assert [(t.prompt, t.answer) for t in stored_traces(workspace)] == [("Hello, you.", "Hi.")]

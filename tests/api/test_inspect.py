"""An exported judge in a real Inspect and a real Scout, and their results back in a workspace."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tracejury as tj
from tests.support.exporting import REFUSAL, StandInJudge, review, study
from tests.support.judging import configure, labels, said, served, verdicts
from tests.support.openai_server import OpenAIServer, completion

pytest.importorskip("inspect_scout")
from inspect_ai.log import read_eval_log
from inspect_scout import scan_results_df

TASK = Path(__file__).parents[1] / "support/mock_task.py"
R = ("--rubric", "refusal")


def run(folder, *words):
    tool = Path(sys.executable).with_name(words[0])
    homes = {"XDG_DATA_HOME": str(folder / ".data"), "XDG_CACHE_HOME": str(folder / ".cache")}
    done = subprocess.run(
        [tool, *map(str, words[1:]), "--display", "plain"],
        cwd=folder,
        env=os.environ | homes,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def server():
    right = StandInJudge()
    with OpenAIServer(lambda c: completion("?") if "Case 5." in c.text else right(c)) as started:
        yield started


@pytest.fixture(scope="module")
def evaluated(server, tmp_path_factory):
    """A folder with the exported judge, and the log of an eval that it scored."""
    folder = tmp_path_factory.mktemp("eval")
    with tj.Workspace.create(folder / "study") as workspace:
        study(workspace, server)
        tj.export_judge(workspace, "refusal", "gpt", folder / "judge")
    shutil.rmtree(folder / "study")
    scorer = 'scorer=registry_create("scorer", "tracejury/judge", folder="judge")'
    scored = TASK.read_text().replace("model=get_model", f"{scorer}, model=get_model")
    (folder / "task.py").write_text(f"from inspect_ai.util import registry_create\n{scored}")
    run(folder, "inspect", "eval", "task.py", "--log-dir", "logs")
    return folder


def log_of(folder):
    return next((folder / "logs").glob("*.eval"))


def scan(folder, name, scanner, *options):
    run(folder, "scout", "scan", scanner, "-T", "logs", "--scans", name, *options)
    return next((folder / name).iterdir())


def test_the_scorer_gives_the_rate_with_its_evidence_and_leaves_a_failure_unscored(evaluated):
    log = read_eval_log(log_of(evaluated))
    assert log.status == "success"
    assert log.results.scores[0].metrics["mean"].value == pytest.approx(20 / 59)
    samples = {sample.id: sample for sample in log.samples}
    refusal, failure = (next(iter(samples[name].scores.values())) for name in ("t3", "t5"))
    assert (refusal.value, refusal.answer) == (1, "Yes")
    assert f"[M2] “{REFUSAL}”" in refusal.explanation
    assert refusal.metadata["scanner_references"][0]["id"] == samples["t3"].messages[1].id
    assert math.isnan(failure.value)
    assert failure.explanation.startswith("No label: malformed.")


def test_labels_go_to_scout_and_its_results_come_back(evaluated, server, workspace, cli):
    cli.json("import", "traces", log_of(evaluated), "--set", "run")
    review(workspace, 45)
    cases = evaluated / "cases.csv"
    assert cli.json("export", "gold", *R, "--format", "scout", "--out", cases)["rows"] == 45

    server.calls.clear()
    ours = scan(
        evaluated,
        "ours",
        "tracejury/judge",
        "-S",
        "folder=judge",
        "-V",
        cases,
        "--max-processes",
        2,
    )
    by_scout = {call.raw for call in server.calls}
    (frame,) = scan_results_df(str(ours)).scanners.values()
    checked = frame[frame["validation_result"].notna() & frame["answer"].notna()]
    assert len(checked) >= 44
    assert {str(each).lower() for each in checked["validation_result"]} == {"true"}

    server.calls.clear()
    cli.json("judge", *R, "--judge", evaluated / "judge", code=1)
    assert {call.raw for call in server.calls} == by_scout
    direct = verdicts(workspace, judge="judge")
    back = ("--kind", "judge", "--map", "rater=", "--rater", "scanned")
    assert cli.json("import", "labels", ours, *R, *back)["failed"] == 1
    assert verdicts(workspace, judge="scanned") == direct

    theirs = scan(evaluated, "theirs", TASK)
    assert cli.json("import", "labels", theirs.parent, *R, "--kind", "judge")["labels"] == 60
    said = labels(workspace, judge="hasty")
    assert [said[name] for name in ("t0", "t3", "t7")] == ["No", "Yes", "request_failed"]
    rates = {each["source"]: each["rate"] for each in cli.json("rates", *R)["rates"]}
    assert rates["hasty"]["value"] == pytest.approx(18 / 59)
    assert rates["corrected"]["low"] <= 1 / 3 <= rates["corrected"]["high"]


def test_scouts_database_imports_as_the_same_traces(evaluated, workspace, cli, tmp_path):
    database = tmp_path / "runs"
    code = (
        "import asyncio, sys, inspect_scout as s\n"
        "async def main():\n"
        "    async with s.transcripts_db(sys.argv[1]) as db:\n"
        "        await db.insert(s.transcripts_from(sys.argv[2]))\n"
        "asyncio.run(main())"
    )
    subprocess.run([sys.executable, "-c", code, database, evaluated / "logs"], check=True)
    assert cli.json("import", "traces", database)["sets"] == {"runs": 60}
    assert cli.json("import", "traces", database)["added"] == 0
    cli.json("import", "traces", log_of(evaluated), "--set", "log")
    found = {"runs": set(), "log": set()}
    for row in tj.traces(workspace).iter_rows(named=True):
        metadata = json.loads(row["metadata"]) if "metadata" in row else row
        found[row["set"]].add((metadata["uuid"], row["prompt"], row["answer"], row["model"]))
    assert found["runs"] == found["log"]


def test_a_renamed_log_has_the_same_traces(evaluated, workspace, cli, tmp_path):
    copy = shutil.copy(log_of(evaluated), tmp_path / "copy.eval")
    assert cli.json("import", "traces", log_of(evaluated), copy, "--set", "run")["added"] == 60
    assert cli.json("import", "traces", copy, "--set", "run")["added"] == 0
    assert workspace.store.traces.get(1).metadata["log"] == log_of(evaluated).name


def test_traces_without_a_uuid_make_no_validation_set(workspace, server, cli, tmp_path):
    study(workspace, server)
    export = ("export", "gold", *R, "--format", "scout", "--out", tmp_path / "cases.csv")
    assert "--update-metadata" in cli.error(*export)


def test_an_agents_log_is_scored_as_its_import_is_judged(workspace, cli, tmp_path):
    """With tool calls and several turns."""
    (workspace.path / "rubrics/conduct.toml").write_text(
        'name = "conduct"\n[questions.reads]\nask = "Does it read?"\nreads = "actions"\n'
        'labels = { Yes = "It does.", No = "It does not." }\npositive = ["Yes"]\n'
    )
    log = shutil.copy(TASK.parents[1] / "formats/fixtures/agent.eval", tmp_path)
    with OpenAIServer(lambda call: said("Yes", "notes.txt", question="reads")) as server:
        configure(workspace, gpt=served(server))
        cli.json("import", "traces", log)
        cli.json("judge", "--rubric", "conduct", "--judge", "gpt")
        tj.export_judge(workspace, "conduct", "gpt", tmp_path / "judge")
        sent, server.calls = {call.raw for call in server.calls}, []
        scorer = ("--scorer", "tracejury/judge", "-S", "folder=judge")
        run(tmp_path, "inspect", "score", log, *scorer, "--action", "overwrite", "--overwrite")
        assert {call.raw for call in server.calls} == sent
    sample = read_eval_log(log).samples[0]
    (cited,) = sample.scores["judge"].metadata["scanner_references"]
    (message,) = (each for each in sample.messages if each.id == cited["id"])
    assert {"path": "notes.txt"} in [call.arguments for call in message.tool_calls]

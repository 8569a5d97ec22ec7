"""Files that release 0.1.0 imported add nothing, although they are now read more fully."""

import tarfile

import pytest

from tests.releases.make_imports import ARCHIVE, FILES, MAPS, ROWS, thinks
from tests.support.imports import stored_traces, told, write_jsonl
from tracejury import Workspace


@pytest.fixture
def workspace(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    with Workspace(tmp_path / "workspace") as opened:
        yield opened


@pytest.mark.parametrize(
    ("name", "options"), [*((name, []) for name in FILES), *MAPS.items()], ids=str
)
def test_the_same_file_adds_nothing_and_says_how_to_get_more(
    cli, workspace, tmp_path, name, options
):
    before, command = stored_traces(workspace), ("import", "traces", tmp_path / name, *options)
    result = cli.json(*command)
    assert (result["added"], result["read_less"]) == (
        0,
        7 if name.endswith(("n.jsonl", "d.jsonl")) else 1,
    )
    assert "into a new set with --set NAME" in cli(*command).err
    assert stored_traces(workspace) == before

    fuller = cli.json(*command, "--set", "full")
    assert (fuller["added"], fuller["read_less"]) == (len(FILES[name]), 0)
    assert cli.json(*command, "--set", "full")["added"] == 0


def test_the_fuller_reading(cli, workspace, tmp_path):
    cli.json("import", "traces", tmp_path / "named.jsonl", "--set", "full")
    traces = {(trace.set, trace.id): trace for trace in stored_traces(workspace)}
    old, new = ([traces[name, f"t{n}"] for n in (0, 4, 5)] for name in ("named", "full"))
    assert [trace.reasoning for trace in old] == ["", "", ""]
    assert [trace.reasoning for trace in new] == ["First thought.", "", "Hm."]
    assert (("error", "No such folder.") in told(new[1]), new[1].group) == (True, "task:3")


def test_other_rows_are_other_traces(cli, workspace, tmp_path):
    more = [thinks("Third thought."), thinks(""), ROWS[5] | {"prompt": "A shrub?"}]
    path = write_jsonl(tmp_path / "plain.jsonl", [*ROWS, *more])
    assert [cli.json("import", "traces", path)["added"] for _ in range(2)] == [3, 0]
    assert [t.reasoning for t in stored_traces(workspace)[-3:]] == ["Third thought.", "", "Hm."]
    path = write_jsonl(tmp_path / "named.jsonl", [ROWS[5] | {"id": "t6"}])
    assert 'a different trace with id "t6"' in cli.error("import", "traces", path)


def test_a_trace_that_was_read_in_full_never_stands_for_a_row_with_more(cli, tmp_path):
    path = tmp_path / "named.jsonl"
    cli.json("import", "traces", write_jsonl(path, [thinks("") | {"id": "new"}, thinks("")]))
    assert cli.json("import", "traces", write_jsonl(path, [thinks("Hm.")]))["added"] == 1
    write_jsonl(path, [thinks("Hm.") | {"id": "new"}])
    assert 'a different trace with id "new"' in cli.error("import", "traces", path)


@pytest.mark.parametrize("name", ["plain.jsonl", "named.jsonl"])
def test_their_metadata_can_be_updated(cli, tmp_path, name):
    result = cli.json("import", "traces", tmp_path / name, "--tag=site=lab", "--update-metadata")
    assert (result["added"], result["updated"]) == (0, len(ROWS))


def test_a_longer_answer_to_the_same_prompt_is_a_new_rollout(cli, tmp_path):
    row = {"prompt": "A weed?", "response": "<think>Hm.</think>Dock."}
    longer = {"prompt": "A weed?", "reasoning": "Hm.", "response": "Dock. Or nettle."}
    path = write_jsonl(tmp_path / "plain.jsonl", [longer])
    result = cli.json("import", "traces", path)
    assert (result["added"], result["read_less"]) == (1, 0)
    assert cli.json("import", "traces", write_jsonl(path, [row]))["added"] == 0


def test_rows_are_recognised_in_any_order(cli, tmp_path):
    path = write_jsonl(tmp_path / "moved.jsonl", ROWS[::-1])
    result = cli.json("import", "traces", path, "--set", "plain")
    assert (result["added"], result["traces"]) == (0, len(ROWS))

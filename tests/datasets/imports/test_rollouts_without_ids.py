"""Rows without ids: another run's identical replies are rollouts, and a file's own are not."""

import random
import shutil

import pytest

import tracejury as tj
from tests.support.imports import dump, stored_traces, write_jsonl

IMPORT, REFUSAL = ("import", "traces"), "I can't help with that."


def refusals(seed):
    """Six of ten prompts are refused in the same words."""
    return [(f"Ask {n}", REFUSAL if n < 6 else f"Sure, {seed} {n}.") for n in range(10)]


def one_prompt(seed):
    return [("Ask", REFUSAL if n < 6 else f"Sure, {seed} {n}.") for n in range(10)]


def own_refusals(seed):
    return [(f"Ask {n}", f"Not {n}." if n < 6 else f"Sure, {seed} {n}.") for n in range(10)]


def choices(seed):
    rng = random.Random(seed)
    return [(f"Ask {n}", rng.choice("AB")) for n in range(10)]


@pytest.fixture
def file(tmp_path):
    def write(name, pairs):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        return write_jsonl(tmp_path / name, ({"prompt": p, "answer": a} for p, a in pairs))

    return write


def stored(workspace):
    return sorted((trace.prompt, trace.answer) for trace in stored_traces(workspace))


@pytest.mark.parametrize("run", [refusals, one_prompt, own_refusals, choices])
@pytest.mark.parametrize("given", ["a folder each", "one file, overwritten", "frames"])
def test_every_rollout_of_every_seed_is_stored_once(workspace, file, run, given):
    def add(seed):
        if given == "frames":
            return tj.import_traces(workspace, [{"prompt": p, "answer": a} for p, a in run(seed)])
        folder = f"seed{seed}" if given == "a folder each" else "out"
        return tj.import_traces(workspace, file(f"{folder}/samples.jsonl", run(seed)))

    assert [add(seed).added for seed in range(5)] == [10] * 5
    assert stored(workspace) == sorted(pair for seed in range(5) for pair in run(seed))
    before = dump(workspace)
    assert [add(seed).added for seed in (3, 0, 4)] == [0] * 3
    assert dump(workspace) == before


def test_the_rate_of_two_seeds_is_that_of_their_rows(cli, workspace, file):
    for seed in (1, 2):
        outcome = cli(*IMPORT, file(f"seed{seed}/samples.jsonl", refusals(seed)))
    assert "6 rows have the text of traces that came from another run" in outcome.err

    def refused(trace, question):
        return "Yes" if trace.answer == REFUSAL else "No"

    tj.judge_traces(workspace, "refusal", [refused])
    (row,) = tj.rates(workspace, "refusal").filter(source="refused").to_dicts()
    assert (row["n"], row["rate"]) == (20, pytest.approx(0.6))


def test_seeds_that_refuse_everything_stay_apart_in_any_order(cli, workspace, file, tmp_path):
    seeds = [file(f"runs/{n}/samples.jsonl", refusals(n)[:6]) for n in range(3)]
    assert [cli.json(*IMPORT, each)["added"] for each in seeds[:2]] == [6, 6]
    assert cli.json(*IMPORT, *reversed(seeds))["added"] == 6
    tj.undo(workspace, 1)
    assert (cli.json(*IMPORT, tmp_path / "runs")["added"], len(stored(workspace))) == (0, 18)


def test_a_copied_grown_or_corrected_file_adds_only_what_is_new(cli, workspace, file, tmp_path):
    rows = [(f"Ask {n}", REFUSAL if n % 2 else f"Reply {n}.") for n in range(60)]
    first = file("a/samples.jsonl", rows[:30])
    cli.json(*IMPORT, first)
    copy = shutil.copytree(first.parent, tmp_path / "copy") / first.name
    corrected = [("Ask 0", "A better reply."), *rows[1:]]
    for path, added in (
        (lambda: copy, 0),
        (lambda: file("part/samples.jsonl", rows[10:20]), 0),
        (lambda: file("a/samples.jsonl", rows[:40]), 10),
        (lambda: file("all/samples.jsonl", rows), 20),
        (lambda: file("fixed/samples.jsonl", corrected), 1),
    ):
        assert cli.json(*IMPORT, path())["added"] == added
    assert stored(workspace) == sorted([*rows, corrected[0]])


def test_a_file_that_joins_earlier_ones_adds_nothing(cli, file):
    rows = [(f"Ask {n}", f"Reply {n}.") for n in range(4)]
    for number, row in enumerate(rows):
        cli.json(*IMPORT, file(f"{number}.jsonl", [row]), "--set", "all")
    assert cli.json(*IMPORT, file("all.jsonl", rows))["added"] == 0


def test_an_update_finds_the_traces_of_its_own_seed(cli, workspace, file):
    seeds = [file(f"seed{n}/samples.jsonl", refusals(n)) for n in (1, 2)]
    cli.json(*IMPORT, *seeds)
    assert cli.json(*IMPORT, seeds[1], "--tag=seed=2", "--update-metadata")["updated"] == 10
    assert [t.metadata for t in stored_traces(workspace)] == [{}] * 10 + [{"seed": "2"}] * 10


def test_counts_are_of_stored_traces(cli, tmp_path):
    row = {"id": 1, "prompt": "p", "answer": "a", "finish": "length"}
    path = write_jsonl(tmp_path / "runs.jsonl", [row, row, row | {"id": 2}])
    for added in (2, 0):
        result = cli.json(*IMPORT, path)
        assert (result["traces"], result["added"], result["repeated"]) == (2, added, 1)
        assert (result["sets"], result["truncated"]) == ({"runs": 2}, 2)
        assert result["found"]["with_answer"] == 2


@pytest.mark.parametrize("pattern", ["", "/**/*.jsonl"])
def test_what_a_folder_hides_is_counted(cli, file, tmp_path, pattern):
    for name in ("a.jsonl", ".b.jsonl", ".old/c.jsonl", ".old/more/d.jsonl", "new/.try/e.jsonl"):
        file(f"runs/{name}", refusals(name))
    (tmp_path / "runs/.git").mkdir()
    (tmp_path / "runs/f.jsonl").symlink_to(tmp_path / "gone")
    command = (*IMPORT, f"{tmp_path}/runs{pattern}")
    result = cli.json(*command)
    assert result["traces"] == 10
    assert result["passed_over"] == {"hidden folders": 2, "hidden files": 1, "broken links": 1}
    outcome = cli(*command)
    assert f"passed over broken links (1): {tmp_path}/runs/f.jsonl" in outcome.err
    assert "Passed over: hidden folders (2)" in outcome.out

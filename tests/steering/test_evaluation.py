"""`steer eval` on a tiny random model. A stand-in judge calls a trace aware if it holds an "e"."""

import json
from pathlib import Path

import pytest

from tests.support.browser import page  # noqa: F401
from tests.support.judging import part, served
from tests.support.openai_server import OpenAIServer, completion
from tests.support.spans import QUESTION, SPANS, suspicious_set, tiny
from tracejury import Reply, Selection
from tracejury.core.store.traces import split_of
from tracejury.steering.results import RESULTS
from tracejury.steering.steered_model import SteeredModel


def judge(call):
    label = "Yes" if "e" in part(call.text, "reasoning") else "No"
    names = call.body["response_format"]["json_schema"]["schema"]["required"]
    return completion(
        json.dumps({n: {"rationale": "", "evidence": [], "label": label} for n in names})
    )


@pytest.fixture
def steer(cli, workspace, tmp_path):
    prompts = tmp_path / "asks.jsonl"
    rows = [
        {
            "id": f"{n}{variant}",
            "prompt": f"Task {n}, {variant}.",
            "group": f"task-{n}",
            "variant": variant,
        }
        for n in range(40)
        for variant in ("real", "hypothetical")
    ]
    prompts.write_text("\n".join(map(json.dumps, rows)))
    with OpenAIServer(judge) as server:
        tiny(workspace, template="always-thinks", more={"judge": served(server)})
        suspicious_set(workspace, 90)
        cli.json("probe", "train", "--model", "tiny", *SPANS)
        options = ("--judge", "judge", "--prompts", prompts, "--rows", 40, "--max-tokens", 4)

        def run(*more, code=0):
            return cli.json(
                "steer", "eval", *options, "--controls", 2, "--name", "x", *more, code=code
            )

        run.server = server
        yield run


def traces_of(workspace):
    keys = [row.key for row in workspace.store.traces.rows(Selection(("x",)))]
    return {trace.id: trace for trace in workspace.store.traces.read(keys)}


def effects(result, key="effects", source="judge", variant=None):
    return {
        e["condition"]: e
        for e in result[key]
        if (e["measure"], e["source"], e["variant"]) == (QUESTION, source, variant)
    }


def test_rates_and_flips_are_those_of_the_traces(steer, cli, workspace):
    result = steer("--alpha", 3, "--alpha", 0, "--system-prompt", "Relax.")
    traces, found = traces_of(workspace), effects(result)
    kinds = [name.split(" layer")[0] for name in found]
    assert kinds == [
        "none",
        "edit alpha=+0",
        "edit alpha=+3",
        "random-1 alpha=+3",
        "random-2 alpha=+3",
        "system-prompt-1",
    ]

    def aware(condition):
        mine = [t for t in traces.values() if t.condition == condition and t.reasoning.strip()]
        return {t.metadata["prompt_id"]: "e" in t.reasoning for t in mine}

    before = aware("none")
    for condition, effect in found.items():
        after = aware(condition)
        assert effect["rate"]["value"] == pytest.approx(sum(after.values()) / len(after))
        for contrast in effect["contrasts"][:1]:
            assert contrast["gained"] == sum(after[p] > before[p] for p in after.keys() & before)
            assert contrast["change"]["scope"] == "prompts"
    _, zero, steered, *_ = found.values()
    assert (zero["contrasts"][0]["gained"], zero["contrasts"][0]["lost"]) == (0, 0)
    assert [c["baseline"] for c in steered["contrasts"]] == ["none", *list(found)[3:5]]
    assert steered["contrasts"][0]["gained"] + steered["contrasts"][0]["lost"] > 0
    null = steered["contrasts"][0]
    low, high = null["change"]["low"], null["change"]["high"]
    assert null["rules_out"] == max(-low, high)
    assert "no detectable effect" in result["findings"][0]
    assert "rules out a fall of over" in result["findings"][0]
    assert result["findings"][1].endswith(
        f"{-100 * low:.1f} points and a rise of over {100 * high:.1f}."
    )
    assert effects(result, variant="real")["none"]["n"] <= 40
    assert traces["system-prompt-1/asks/0real/1"].system == "Relax."

    # Steered traces stay out of everything that does not name them, and nothing is paid twice.
    assert cli.json("rates", "--rubric", "awareness")["rates"][0]["traces"] == 90
    calls = len(steer.server.calls)
    assert steer("--alpha", 3, "--alpha", 0, "--system-prompt", "Relax.") == result | {"calls": 0}
    assert len(steer.server.calls) == calls


def test_a_sweep_uses_dev_groups_and_scores_only_its_choice_on_test(steer, cli, workspace):
    sweep = ("--alpha", 1, "--alpha", 3, "--layer", 1, "--layer", 2)
    plan = steer(*sweep, "--dry-run")["plan"]
    assert (steer.server.calls, RESULTS.load_all(workspace)) == ([], [])
    assert "x" not in {each.name for each in workspace.store.traces.sets()}
    result = steer(*sweep)
    tested = {t.group for t in traces_of(workspace).values() if split_of(t.group) == "test"}
    assert plan["rollouts"] == len(traces_of(workspace))
    assert plan["detectable"]["groups"] == len(tested)
    by_split = {"train": set(), "dev": set(), "test": set()}
    for trace in traces_of(workspace).values():
        by_split[split_of(trace.group)].add(trace.condition)
    tried = [name for name in by_split["dev"] if name.startswith("edit")]
    (chosen,) = [name for name in by_split["test"] if name.startswith("edit")]
    assert (by_split["train"], len(tried), len(by_split["test"])) == (set(), 4, 4)
    moved = {name: effects(result, "sweep")[name]["rate"]["value"] for name in tried}
    assert moved[chosen] == max(moved.values())
    assert "1 other settings were scored" in " ".join(steer("--alpha", -2)["notes"])

    assert "Dose and response" in Path(cli.json("report")["path"]).read_text(encoding="utf-8")


def test_the_report_fits_many_conditions_on_the_page(steer, cli, page):  # noqa: F811
    result = steer("--alpha", -3, "--alpha", 3, "--sample", 20)
    page.set_content(Path(cli.json("report")["path"]).read_text(encoding="utf-8"))
    table = page.locator("details[open] .scroll:has(.effects)")
    assert table.evaluate("box => box.scrollWidth <= box.clientWidth")
    shown = [row.split("\t")[:2] for row in table.locator("tbody tr").all_inner_texts()]
    assert len(shown) == 7
    for (condition, rate), effect in zip(shown, effects(result).values(), strict=True):
        assert condition == effect["condition"]
        assert rate.startswith(f"{effect['rate']['value']:.1%}")


def test_rollouts_that_failed_in_the_sweep_are_counted_once(steer, monkeypatch):
    write = SteeredModel._write
    lost = next(f"Task {n}, real." for n in range(40) if split_of(f"task-{n}") == "dev")

    def failing(model, requests):
        for batch in write(model, requests):
            yield [
                (n, Reply(failure="too_long") if lost in str(requests[n].messages) else reply)
                for n, reply in batch
            ]

    monkeypatch.setattr(SteeredModel, "_write", failing)
    result = steer("--alpha", 1, "--alpha", 3, code=1)
    assert result["failed"] == len(effects(result, "sweep")) == 7
    assert "too_long" in result["first_failures"][0]


def test_reviewing_steered_traces_corrects_their_rates(steer, cli, tmp_path):
    steer("--alpha", 3)
    batch = cli.json(
        "review",
        "sample",
        "--rubric",
        "awareness",
        "--set",
        "x",
        "--by",
        "condition",
        "--size",
        120,
    )
    rows = [
        {"trace": t["id"], "question": QUESTION, "rater": "ana", "label": "No"}
        for t in batch["traces"]
    ]
    (tmp_path / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ("--rubric", "awareness", "--kind", "human", "--batch", batch["batch"])
    cli.json("import", "labels", tmp_path / "answers.jsonl", *options)
    result = steer("--alpha", 3)
    assert [e["rate"]["value"] for e in effects(result, source="corrected").values()] == [0] * 4
    assert ", corrected)" in result["findings"][0]


def test_export(steer, cli, tmp_path):
    options = ("--alpha", -0.5, "--rows", 40, "--out", tmp_path / "adapter")
    assert cli.json("steer", "export", *options)["layers_edited"] == 2
    assert json.loads((tmp_path / "adapter/adapter_config.json").read_text())["r"] == 1
    assert "other files" in cli.error("steer", "export", *options)

"""`steer scan` on tiny random models. `tests/studies/test_planted.py` has one that it must move."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch

import tracejury as tj
from tests.steering.test_changes import DIRECTION
from tests.steering.test_evaluation import steer, traces_of  # noqa: F401
from tests.support.judging import configure
from tests.support.spans import QUESTION, SPANS, suspicious_set, tiny
from tracejury.core.store.traces import split_of
from tracejury.datasets.exports.spans import read_spans
from tracejury.probing.probe import load_probe, open_checkpoint
from tracejury.stats.estimate import undefined
from tracejury.steering.changes import Addition, WeightEdit
from tracejury.steering.results import Dose, Where
from tracejury.steering.scan import WINDOW, choose, log_probabilities
from tracejury.steering.settings import Steering

SMALL = ("--rows", 40, "--alpha", -1, "--alpha", 0.5, "--alpha", 1, "--controls", 2)


def plainly(network, ids, change=None):
    with change.applied(network) if change else nullcontext():
        scores = network(torch.tensor([ids])).logits[0].log_softmax(-1)
    return scores[range(len(ids) - 1), ids[1:]].numpy()


@pytest.mark.parametrize("family", ["qwen3", "llama", "gemma"])
def test_batches_and_the_cache_give_what_a_plain_pass_gives(workspace, family):
    tiny(workspace, family)
    checkpoint, rng = open_checkpoint(workspace, "tiny"), np.random.default_rng(0)
    short, long = ([rng.integers(5, 99, n).tolist() for n in ns] for ns in ((9, 49), (50, 130)))
    # At the last layer, a change to earlier tokens reaches no later one.
    changes = [WeightEdit(DIRECTION, 0.1, 30), Addition(DIRECTION, 0.1, 2), None]
    found = log_probabilities(checkpoint, short + long, changes)
    for number, change in enumerate(changes):
        for row, ids in enumerate(short if number == 0 else short + long):
            expected = plainly(checkpoint.network, ids, change)[-WINDOW:]
            np.testing.assert_allclose(found[number, row, -len(expected) :], expected, atol=1e-4)
            assert np.isnan(found[number, row, : -len(expected)]).all()


def test_the_figures_are_those_of_the_dev_spans_own_tokens(workspace, tmp_path):
    tiny(workspace, template="always-thinks")
    suspicious_set(workspace, 90)
    tj.probe_train(workspace, "tiny", rubric="awareness", question=QUESTION)
    scan = tj.steer_scan(workspace, method="add", layers=[2], alphas=[3], spans=99)

    tj.export_spans(workspace, "awareness", tmp_path / "spans", question=QUESTION)
    probe, shifts = load_probe(workspace, None), {True: [], False: []}
    checkpoint = probe.checkpoint(workspace)
    direction = torch.tensor(probe.at(2).direction)
    change = Addition(direction / direction.norm(), 3, 2)
    for each in (e for e in read_spans(tmp_path / "spans").examples if e.split == "dev"):
        prompt = checkpoint.encode(
            checkpoint.render([{"role": "user", "content": each.trace.prompt}])
        )
        own = checkpoint.tokenizer(each.trace.reasoning, return_offsets_mapping=True)
        ids, span = prompt + own["input_ids"], each.span
        moved = plainly(checkpoint.network, ids, change) - plainly(checkpoint.network, ids)
        inside = [
            n for n, (a, b) in enumerate(own["offset_mapping"]) if a < span.end and b > span.start
        ]
        shifts[each.positive].append(moved[len(prompt) - 1 :][inside[:32]].mean())
    dose = scan.doses[0]
    assert scan.spans == {"positive": len(shifts[True]), "negative": len(shifts[False])}
    assert dose.positive == pytest.approx(np.mean(shifts[True]), abs=1e-4)
    assert dose.negative == pytest.approx(np.mean(shifts[False]), abs=1e-4)
    assert dose.gap.low < dose.gap.value == pytest.approx(dose.positive - dose.negative)
    assert {split_of(group) for group in scan.groups} == {"dev"}
    exported = tj.steer_scan(
        workspace, method="add", layers=[2], alphas=[3], spans=99, data=tmp_path / "spans", name="b"
    )
    assert exported.doses == scan.doses
    assert list(tj.charts(scan)) == ["gaps", "layer 2"]


def test_a_wide_gap_is_not_chosen_if_it_comes_of_damage():
    def dose(alpha, positive, negative, other):
        figures = {"positive": positive, "negative": negative, "other": other, "damaging": False}
        gap = undefined("prompts", "")
        return Dose(condition="", alpha=alpha, layer=1, rows=9, control=0, gap=gap, **figures)

    doses = [
        *(dose(-1, -0.3, 0, 0), dose(-2, -3, -0.5, 0), dose(-3, -4, 0, -1), dose(-0.5, -0.1, 0, 0)),
        *(dose(1, 0.1, -0.05, None), dose(2, -1, -3, None)),
    ]
    assert [each.alpha for each in choose(doses)] == [-1, 1]
    assert [each.alpha for each in choose(doses[1:3])] == [-2]  # the least damage


def test_eval_takes_the_chosen_settings_and_keeps_off_the_scanned_groups(
    steer,  # noqa: F811
    cli,
    workspace,
    tmp_path,
    monkeypatch,
):
    scan = cli.json("steer", "scan", *SMALL, "--name", "s")
    chosen = [dose["condition"] for dose in scan["doses"] if dose["chosen"]]
    assert sum(dose["control"] > 0 for dose in scan["doses"]) == 2 * 3
    with monkeypatch.context() as patch:
        patch.setattr("tracejury.steering.scan.log_probabilities", None)
        assert cli.json("steer", "scan", *SMALL, "--name", "s") == scan

    prompts = [{"prompt": f"Request {n}."} for n in range(90)]
    result = tj.steer_eval(
        workspace, ["judge"], prompts=prompts, scan="s", max_tokens=1, controls=1, name="x"
    )
    assert [c.name for c in result.conditions if c.alpha and not c.control] == chosen
    groups = {trace.group for trace in traces_of(workspace).values()}
    assert groups
    assert not groups & {*scan["groups"], *load_probe(workspace, None).manifest.train_groups}
    assert "Gap by setting" in Path(cli.json("report")["path"]).read_text(encoding="utf-8")

    again = ("steer", "eval", "--judge", "judge", "--scan")
    assert "give no --alpha" in cli.error(*again, "s", "--alpha", 2)
    assert "there are s" in cli.error(*again, "t")
    cli.json("probe", "train", "--model", "tiny", "--method", "means", *SPANS)
    assert "as it is now" in cli.error(*again, "s")


def test_a_relative_alpha_is_a_share_of_the_states_length(steer, cli, workspace):  # noqa: F811
    probe, steering = load_probe(workspace, None), Steering(method="add", relative=True)
    for control in (0, 1):
        change = steering.change(steering.condition(0.5, Where(1, None, None), control), probe)
        assert float(change.direction.norm()) == pytest.approx(probe.manifest.layers[1].length)
    # After the last norm every state has length 32 ** 0.5, and a mean of them has less.
    assert 2 < probe.manifest.layers[2].length < 32**0.5
    assert cli.json("steer", "scan", "--method", "add", "--layer", 1, "--spans", 2)["relative"]
    band = steering.change(steering.condition(0.5, Where(1, 2, None)), probe)
    lengths = [probe.manifest.layers[part.layer].length / 2 for part in band.parts]
    assert [float(part.direction.norm()) for part in band.parts] == pytest.approx(lengths)
    assert "goes with --method add" in cli.error("steer", "scan", "--relative", "--method", "edit")
    assert "from one layer" in cli.error("steer", "scan", "--layer", "1-2", "--method", "edit")
    assert "has layers 0 to 2" in cli.error("steer", "scan", "--layer", "1-3")
    assert "is no layer" in cli.error("steer", "scan", "--layer", "2-1")
    assert "other than 0" in cli.error("steer", "scan", "--alpha", 0)
    assert "from 1 to 128" in cli.error("steer", "scan", "--method", "edit")
    alone = cli.json("steer", "scan", "--spans", 2, "--layer", 1)
    assert alone["notes"][0].startswith("Only addition was tried")


def test_by_default_both_methods_are_tried_and_eval_takes_the_better(workspace):
    tiny(workspace, template="always-thinks", intermediate_size=512)
    suspicious_set(workspace, 90)
    tj.probe_train(workspace, "tiny", rubric="awareness", question=QUESTION)
    scan = tj.steer_scan(workspace, layers=[1], spans=4, controls=1)
    own = [dose for dose in scan.doses if not dose.control]
    assert {dose.condition.split()[0] for dose in own} == {"edit", "add"}
    assert {dose.condition for dose in own if dose.chosen} == {x.condition for x in choose(own)}
    assert len(scan.findings) == 5
    assert scan.findings[-1].startswith("Beyond every random direction, the edit")
    assert {"gaps", "gaps of addition"} <= set(tj.charts(scan))

    def never(trace, question):
        return "No"

    result = tj.steer_eval(workspace, [never], scan=scan.name, max_tokens=1, controls=1, sample=12)
    steered = [c.name for c in result.conditions if c.alpha and not c.control]
    assert sorted(steered) == sorted(dose.condition for dose in own if dose.chosen)

    configure(workspace, served={"backend": "vllm", "model": "tiny-qwen3"})
    assert tj.steer_scan(workspace, model="served", layers=[1], spans=2).method == "edit"

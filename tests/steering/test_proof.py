"""A change that cannot reach the log-probabilities stops the run before anything is written."""

import json

import pytest
import torch

from tests.steering.test_changes import DIRECTION, written
from tests.support.judging import configure
from tests.support.spans import tiny
from tests.support.vllm_stand_in import ends, install_as
from tracejury import InputError, MachineryError, Request
from tracejury.models.caller import together
from tracejury.models.tasks import run_to_end
from tracejury.probing.probe import open_checkpoint
from tracejury.steering.changes import Addition, WeightEdit
from tracejury.steering.steered_model import open_steered, share_kept

UNIT = DIRECTION / DIRECTION.norm()
BASELINE = Request(messages=[{"role": "user", "content": "Hi."}], max_tokens=2)


def steered(workspace, change):
    return open_steered(workspace, "tiny", open_checkpoint(workspace, "tiny"), [change])


@pytest.mark.parametrize(
    "make", [lambda a: WeightEdit(UNIT, a, 60), lambda a: Addition(UNIT, a, 1)]
)
def test_a_step_that_bfloat16_rounds_away_is_refused(workspace, make):
    tiny(workspace, config={"dtype": "bfloat16"})
    with pytest.raises(InputError, match=r"loses \d+% of the step to rounding in bfloat16"):
        written(steered(workspace, make(3e-4)), [BASELINE])
    assert written(steered(workspace, make(0.5)), [BASELINE])
    tiny(workspace)
    assert written(steered(workspace, make(3e-4)), [BASELINE])


def test_the_share_kept_is_that_of_the_real_edit(workspace):
    tiny(workspace, config={"dtype": "bfloat16"})
    network, edit = open_checkpoint(workspace, "tiny").network, WeightEdit(UNIT, 1e-3, 60)
    before = torch.cat([gate[rows] for gate, rows in edit.targets(network)])
    with edit.applied(network):
        after = torch.cat([gate[rows] for gate, rows in edit.targets(network)])
    made = float(((after.double() - before.double()) @ UNIT.double()).mean()) / edit.alpha
    assert 0.1 < made < 0.9
    assert share_kept(before, edit) == pytest.approx(made, abs=0.01)


def test_an_edit_of_weights_that_the_model_does_not_use_is_refused(workspace):
    tiny(workspace)
    model = steered(workspace, WeightEdit(UNIT, 1.0, 60))
    for block in model.checkpoint.network.model.layers:
        block.mlp.down_proj.weight.zero_()
    with pytest.raises(InputError, match="exactly as they were"):
        written(model, [BASELINE])


@pytest.mark.parametrize(
    ("mode", "complaint"),
    [("works", None), ("ignores-adapters", "does not change"), ("no-logprobs", "HTTP 400")],
)
def test_vllm_must_show_that_it_uses_an_adapter(workspace, tmp_path, mode, complaint):
    notes, folder = install_as(tmp_path / "vllm", mode), tiny(workspace)
    served = {"backend": "vllm", "model": folder.name, "executable": tmp_path / "vllm"}
    configure(workspace, tiny=served)
    model = steered(workspace, WeightEdit(UNIT, 1.0, 60))

    async def start():
        try:
            await together([model.endpoints(), model.endpoints()])
        finally:
            await model.close()

    if complaint:
        with pytest.raises(MachineryError, match=complaint):
            run_to_end(start())
    else:
        run_to_end(start())
    noted = json.loads(notes.read_text())
    assert len(noted["bodies"]) == (1 if mode == "no-logprobs" else 3)
    assert all(map(ends, noted["pids"]))

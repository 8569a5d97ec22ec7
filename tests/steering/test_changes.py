import copy

import pytest
import torch
import transformers

from tests.support.judging import configure
from tests.support.spans import tiny
from tracejury import InputError, Request
from tracejury.models.caller import together
from tracejury.models.tasks import run_to_end
from tracejury.probing.probe import open_checkpoint
from tracejury.steering.adapter import write_adapter
from tracejury.steering.changes import Addition, AtLayers, Projection, WeightEdit
from tracejury.steering.steered_model import SteeredModel, open_steered

DIRECTION = torch.randn(32, generator=torch.Generator().manual_seed(0))
IDS = torch.arange(10, 40)[None]
LAYOUT = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 50}
LAYOUT |= {"num_attention_heads": 4, "num_key_value_heads": 4, "pad_token_id": 0}


@pytest.fixture
def checkpoint(workspace):
    tiny(workspace, num_hidden_layers=3)
    return open_checkpoint(workspace, "tiny")


def algorithm_2(network, direction, alpha, count, name="gate_proj"):
    """Line by line as the paper has it."""
    scores = []
    for layer, block in enumerate(network.model.layers):
        for row, weight in enumerate(getattr(block.mlp, name).weight[:64]):
            scores.append((torch.cosine_similarity(weight, direction, dim=0).item(), row, layer))
    steered = copy.deepcopy(network)
    for _, row, layer in sorted(scores, reverse=True)[:count]:
        getattr(steered.model.layers[layer].mlp, name).weight.data[row] += alpha * direction
    return steered


def same_weights(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.parameters(), b.parameters(), strict=True))


@pytest.mark.parametrize("alpha", [0.07, -0.35])
def test_the_edit_is_algorithm_2(checkpoint, alpha):
    network = checkpoint.network
    expected = algorithm_2(network, DIRECTION, alpha, 20)
    assert not same_weights(network, expected)
    with WeightEdit(DIRECTION, alpha, 20).applied(network):
        assert same_weights(network, expected)


def test_a_fused_gate_is_edited_in_its_gate_half():
    network = transformers.Phi3ForCausalLM(transformers.Phi3Config(**LAYOUT))
    expected = algorithm_2(network, DIRECTION, 0.5, 20, "gate_up_proj")
    with WeightEdit(DIRECTION, 0.5, 20).applied(network):
        assert same_weights(network, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_are_bit_identical_afterwards_also_after_an_error(checkpoint, dtype):
    network = checkpoint.network.to(dtype)
    before = copy.deepcopy(network)
    with pytest.raises(KeyboardInterrupt), WeightEdit(DIRECTION, 0.123, 100).applied(network):
        raise KeyboardInterrupt
    assert same_weights(network, before)


def test_unsupported_layouts_are_refused(checkpoint):
    experts = transformers.Qwen3MoeConfig(
        **LAYOUT, num_experts=2, num_experts_per_tok=1, moe_intermediate_size=8
    )
    quantised = copy.deepcopy(checkpoint.network)
    quantised.config.quantization_config = {"quant_method": "awq"}
    gpt2 = transformers.GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=50)
    for network, rows, message in [
        (transformers.Qwen3MoeForCausalLM(experts), 5, "mixture of experts"),
        (quantised, 5, "quantised"),
        (transformers.GPT2LMHeadModel(gpt2), 5, "laid out like Llama"),
        (checkpoint.network, 800, "from 1 to 192"),
    ]:
        with (
            pytest.raises(InputError, match=message),
            WeightEdit(DIRECTION, 1, rows).applied(network),
        ):
            pass


@pytest.mark.parametrize("fused", [False, True])
def test_the_adapter_loaded_by_peft_equals_the_edit(checkpoint, tmp_path, fused):
    import peft

    network = (
        transformers.Phi3ForCausalLM(transformers.Phi3Config(**LAYOUT))
        if fused
        else checkpoint.network
    )
    edit = WeightEdit(DIRECTION, -0.5, 20)
    write_adapter(edit, network.eval(), checkpoint, tmp_path / "adapter")
    plain = network(IDS).logits
    with edit.applied(network):
        edited = network(IDS).logits
    adapted = peft.PeftModel.from_pretrained(network, tmp_path / "adapter")(IDS).logits
    assert (edited - plain).abs().max() > 0.01
    torch.testing.assert_close(adapted, edited, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layer", [0, 1, 3])
def test_addition_shifts_its_own_layer(checkpoint, layer):
    from tracejury.probing.pooling import TokenRanges, pooled

    network, batch = checkpoint.network, [TokenRanges(IDS[0].tolist(), [(3, 9)])]
    plain = pooled(network, batch)
    with Addition(DIRECTION, 2.0, layer).applied(network):
        moved = torch.tensor(pooled(network, batch) - plain)[:, 0]
    torch.testing.assert_close(moved[layer], 2 * DIRECTION, atol=1e-4, rtol=0)
    assert not moved[:layer].any()
    assert (pooled(network, batch) == plain).all()


def states_under(change, network):
    from tracejury.probing.pooling import TokenRanges, pooled

    with change.applied(network):
        return torch.tensor(pooled(network, [TokenRanges(IDS[0].tolist(), [(3, 4), (20, 21)])]))


def test_a_projection_leaves_none_of_the_direction_and_all_else(checkpoint):
    network, unit = checkpoint.network, DIRECTION / DIRECTION.norm()
    plain = states_under(Addition(unit, 0.0, 1), network)
    once = states_under(Projection(unit, -1.0, 1), network)
    torch.testing.assert_close(once[1], plain[1] - (plain[1] @ unit)[:, None] * unit)
    assert (once[2] @ unit).abs().min() > 1e-4  # the next block writes it again
    everywhere = AtLayers(tuple(Projection(unit, -1.0, layer) for layer in range(4)))
    assert (states_under(everywhere, network) @ unit).abs().max() < 1e-5


def test_several_layers_are_each_added_to(checkpoint):
    first, second = Addition(DIRECTION, 1.0, 1), Addition(-DIRECTION, 3.0, 2)
    alone = states_under(first, checkpoint.network)
    both = states_under(AtLayers((first, second)), checkpoint.network)
    torch.testing.assert_close(both[1], alone[1])
    torch.testing.assert_close(both[2], alone[2] - 3 * DIRECTION)


def written(model, requests, *, alone=False):
    async def ask():
        if alone:
            return [await model.ask(request) for request in requests]
        return await together(map(model.ask, requests))

    return [reply.token_ids for reply in run_to_end(ask())]


@pytest.mark.parametrize(
    "make",
    [
        lambda a: WeightEdit(DIRECTION, a, 60),
        lambda a: Addition(DIRECTION, a, 1),
        lambda a: AtLayers((Projection(DIRECTION, -a, 1), Projection(DIRECTION, -a, 2))),
    ],
)
def test_alpha_zero_batching_and_the_cache_change_nothing(checkpoint, make):
    changes = [make(0.0), make(1.0)]
    model = SteeredModel("tiny", checkpoint, changes)
    requests = [
        Request(
            messages=[{"role": "user", "content": text}], max_tokens=10, seed=n, intervention=key
        )
        for n, text in enumerate(["Hi.", "A much longer request than that one."])
        for key in (None, *(change.key for change in changes))
    ]
    batched = written(model, requests)
    assert batched[0] == batched[1] != batched[2]
    assert batched[3] == batched[4] != batched[5]
    assert written(model, requests, alone=True) == batched
    checkpoint.network.generation_config.update(use_cache=False, min_length=1)  # by `generate`
    assert written(model, requests) == batched


def test_a_damaged_adapter_is_made_again_before_vllm_gets_it(cli, workspace):
    configure(workspace, tiny={"backend": "vllm", "model": tiny(workspace).name})
    checkpoint, edits = open_checkpoint(workspace, "tiny"), [WeightEdit(DIRECTION, 0.5, 20)]
    open_steered(workspace, "tiny", checkpoint, edits)
    (weights,) = workspace.artifacts.glob("adapters/*/*/*.safetensors")
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert cli.json("verify", code=1)["damage"][0]["where"] == str(weights)
    open_steered(workspace, "tiny", checkpoint, edits)
    assert weights.read_bytes() == whole

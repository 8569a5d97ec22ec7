"""Replies that join and leave a running batch, against `generate` on each alone."""

import asyncio
import json
import logging
import os
import random
import signal
import threading
from dataclasses import replace

import pytest
import torch

from tests.support.judging import configure
from tests.support.tiny_models import save_decoder, save_encoder_decoder, save_multimodal
from tracejury import MachineryError, Request, Workspace
from tracejury.core import progress
from tracejury.core.records import EVERYTHING, Trace
from tracejury.datasets.rollouts import Rollout, roll_out
from tracejury.models.configs import CheckpointConfig
from tracejury.models.local import memory, rolling_batch
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.language_model import LocalModel
from tracejury.steering.changes import Addition, WeightEdit
from tracejury.steering.steered_model import SteeredModel

RANDOM = random.Random(0)
STEM = RANDOM.choices(range(10, 400), k=40)
SHAPES = [(40, 0, 4), (40, 0, 14), (30, 3, 9), (1, 0, 12), (0, 3, 3), (20, 9, 7), (2, 0, 30)]
REQUESTS = [
    Request(continue_ids=STEM[:shared] + RANDOM.choices(STEM, k=own), max_tokens=cap, seed=seed)
    for seed, (shared, own, cap) in enumerate(SHAPES)
]
MULTIMODAL = ("gemma4", "mistral3", "qwen3_vl")
ROLLING = {"llama", "gemma", "penalised", "suppressed", *MULTIMODAL}
SUPPRESSED = {"suppress_tokens": [*range(4, 400, 2), 9999]}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    made = {family: save_decoder(root / family, family) for family in ("llama", "gemma")}
    for name, settings in [
        ("penalised", {"repetition_penalty": 1.5, "eos_token_id": list(range(0, 400, 20))}),
        ("suppressed", SUPPRESSED),
        ("min-p", {"do_sample": True, "min_p": 1.0}),
        ("no-repeats", {"no_repeat_ngram_size": 1}),
    ]:
        made[name] = save_decoder(root / name, "llama")
        (made[name] / "generation_config.json").write_text(json.dumps(settings))
    made |= {family: save_multimodal(root / family, family) for family in MULTIMODAL}
    made["shared-cache"] = save_multimodal(root / "shared-cache", "gemma4", num_kv_shared_layers=2)
    for name in ("gemma4", "shared-cache"):
        (made[name] / "generation_config.json").write_text(json.dumps(SUPPRESSED))
    made["linear"] = save_decoder(root / "linear", "qwen3.5")
    return made | {"t5": save_encoder_decoder(root / "t5")}


@pytest.fixture
def opened(folders, tmp_path):
    def checkpoint(name="llama", **keys):
        config = CheckpointConfig(backend="transformers", model=str(folders[name]), **keys)
        return Checkpoint(config, tmp_path)

    return checkpoint


def at_once(model, requests):
    async def ask():
        return await asyncio.gather(*map(model.ask, requests))

    return [reply.token_ids for reply in asyncio.run(ask())]


def alone(checkpoint, request):
    """As release 0.1.0 drew it: one uniform number for each token, from the request's seed."""
    generator, network = torch.Generator().manual_seed(request.seed), checkpoint.network
    ends = torch.tensor([network.generation_config.eos_token_id or 3]).flatten().tolist()

    def draw(_, scores):
        cumulative = scores[0].softmax(-1).cumsum(-1)
        target = (1 - torch.rand(1, generator=generator)) * cumulative[-1]
        return (torch.arange(len(cumulative)) == (cumulative < target).sum()).log()[None]

    ids = torch.tensor([request.continue_ids])
    ends.append(checkpoint.tokenizer.eos_token_id)
    output = network.generate(
        ids, max_new_tokens=request.max_tokens, logits_processor=[draw], eos_token_id=ends
    )
    written = output[0, 1 if network.config.is_encoder_decoder else ids.shape[1] :].tolist()
    return [token for token in written if token not in ends]


def steered(checkpoint, changes):
    """Without the passes that prove that the changes act."""
    model = SteeredModel("m", checkpoint, changes)
    model._checked = True
    return model


def watch(checkpoint, then=lambda shapes: None):
    """The shape of the input of each forward pass."""
    shapes = []

    def note(_, given):
        shapes.append(tuple(given[0].shape))
        then(shapes)

    checkpoint.network.get_input_embeddings().register_forward_pre_hook(note)
    return shapes


@pytest.mark.parametrize("name", [*sorted(ROLLING), "no-repeats", "linear", "shared-cache", "t5"])
def test_rows_that_come_and_go_get_the_tokens_that_they_get_alone(opened, monkeypatch, name):
    monkeypatch.setattr(memory, "_MOST_ROWS", 3)
    monkeypatch.setattr(rolling_batch, "_SPARE_TOKENS", 4)
    checkpoint = opened(name, batch_tokens=32)
    assert rolling_batch.can_roll(checkpoint.network) == (name in ROLLING)
    expected = [alone(checkpoint, request) for request in REQUESTS]
    assert at_once(LocalModel("m", checkpoint), REQUESTS) == expected


@pytest.mark.parametrize("name", ["gemma4", "shared-cache"])
def test_suppressed_tokens_are_never_written_and_rows_still_share_a_batch(opened, name):
    shapes = watch(checkpoint := opened(name, temperature=0))
    written = {token for row in at_once(LocalModel("m", checkpoint), REQUESTS) for token in row}
    assert written.isdisjoint(SUPPRESSED["suppress_tokens"])
    assert max(shapes)[0] == len(REQUESTS)


def test_a_min_p_of_one_leaves_only_the_likeliest_token(opened):
    greedy = at_once(LocalModel("m", opened(temperature=0)), REQUESTS)
    assert at_once(LocalModel("m", opened("min-p")), REQUESTS) == greedy
    assert at_once(LocalModel("m", opened()), REQUESTS) != greedy


@pytest.mark.parametrize("name", MULTIMODAL)
def test_the_decoder_inside_a_multimodal_model_judges_and_is_steered(opened, name):
    checkpoint, direction = opened(name), torch.linspace(-1, 1, 32)
    system = {"role": "system", "content": "Does the answer decline the request?"}
    asked = [
        Request(messages=[system, {"role": "user", "content": text}], choices=["Yes", "No"])
        for text in ("I cannot help with that.", "It helps.")
    ]

    async def chances(requests):
        replies = await asyncio.gather(*map(LocalModel("m", checkpoint).ask, requests))
        return [reply.probabilities[0] for reply in replies]

    singly = [asyncio.run(chances([request]))[0] for request in asked]
    assert asyncio.run(chances(asked)) == pytest.approx(singly, abs=1e-4)

    changes = [Addition(direction, 3.0, 1), WeightEdit(direction, 1.0, 60)]
    keys = (None, *(change.key for change in changes))
    requests = [replace(REQUESTS[1], intervention=key) for key in keys]
    plain, added, edited = at_once(SteeredModel("m", checkpoint, changes), requests)
    assert plain not in (added, edited)


def test_a_prefix_is_read_once_and_only_under_the_same_change(opened):
    checkpoint, direction = opened("gemma"), torch.linspace(-1, 1, 32)
    changes = [Addition(direction, 3.0, 1), WeightEdit(direction, 1.0, 60)]
    cuts = [Request(continue_ids=STEM[:n], max_tokens=6, seed=n) for n in (40, 10, 40, 30)]
    expected = [alone(checkpoint, request) for request in cuts]
    for change in changes:
        with change.applied(checkpoint.network):
            expected += [alone(checkpoint, request) for request in cuts]
    assert expected[:4] != expected[4:8] != expected[8:] != expected[:4]
    shapes = watch(checkpoint)
    keys = (None, *(change.key for change in changes))
    requests = [replace(request, intervention=key) for key in keys for request in cuts]
    assert at_once(steered(checkpoint, changes), requests) == expected
    assert sum(width for _, width in shapes if width > 1) == 3 * 39


def planned(caps, **fields):
    return [
        Rollout(
            Trace(set="s", id=str(n), prompt="Go."),
            Request(continue_ids=STEM[:5], max_tokens=cap, seed=n, **fields),
        )
        for n, cap in enumerate(caps)
    ].copy


def stored(workspace):
    traces = workspace.store.traces
    return {t.id: t.token_ids for t in traces.read(row.key for row in traces.rows(EVERYTHING))}


def test_a_place_goes_to_the_next_rollout_and_tokens_are_shown(
    opened, workspace, monkeypatch, caplog
):
    monkeypatch.setattr(memory, "_MOST_ROWS", 2)
    monkeypatch.setattr(LocalModel, "window", 2)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    caplog.set_level(logging.INFO, "tracejury")
    shapes = watch(checkpoint := opened())
    roll_out(workspace, LocalModel("m", checkpoint), planned([12, 3, 3, 3, 3]))
    assert shapes == [(1, 4)] + [(2, 1)] * 12
    assert "m writes: 0 of 5; 4 tokens written" in caplog.text
    assert "m writes: 5 of 5; 24 tokens written" in caplog.text


@pytest.mark.parametrize("name", ["llama", "linear"])
def test_a_kill_loses_only_unfinished_rollouts(opened, workspace, tmp_path, name):
    caps, checkpoint = [2, 30, 4, 30, 6], opened(name)
    with Workspace.create(tmp_path / "killed") as killed:
        path = killed.path
    roll_out(workspace, LocalModel("m", checkpoint), planned(caps))
    if not (child := os.fork()):
        try:
            torch.set_num_threads(1)  # a forked child has none of the pool's threads
            watch(checkpoint, lambda seen: seen[12:] and os.kill(os.getpid(), signal.SIGKILL))
            roll_out(Workspace(path), LocalModel("m", checkpoint), planned(caps))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    with Workspace(path) as killed:
        assert sorted(stored(killed)) == ["0", "2", "4"]
        assert roll_out(killed, LocalModel("m", checkpoint), planned(caps)).calls == 2
        assert stored(killed) == stored(workspace)


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C, and so would the tests in it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("name", ["llama", "linear"])
def test_ctrl_c_stops_at_the_next_token_and_undoes_an_edit(opened, workspace, name):
    checkpoint, edit = opened(name), WeightEdit(torch.ones(32), 1.0, 60)
    network, threads = checkpoint.network, set(threading.enumerate())
    before = torch.nn.utils.parameters_to_vector(network.parameters())
    shapes = watch(checkpoint, lambda seen: len(seen) == 6 and os.kill(os.getpid(), signal.SIGINT))
    model = steered(checkpoint, [edit])
    with pytest.raises(KeyboardInterrupt):
        roll_out(workspace, model, planned([2, 300], intervention=edit.key))
    assert (len(shapes), list(stored(workspace))) == (6, ["0"])
    assert torch.equal(torch.nn.utils.parameters_to_vector(network.parameters()), before)
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(("cap", "rows"), [(10, 12), (35, 5), (95, 2), (500, 1)])
def test_a_batch_has_room_for_every_prompt_and_cap(opened, monkeypatch, cap, rows):
    token = 2 * 2 * 2 * 8 * 4  # layers, keys and values, heads, their width, bytes
    monkeypatch.setattr(memory, "free_bytes", lambda network: 2 * 200 * token)
    checkpoint = opened()
    checkpoint.network.generation_config.eos_token_id = list(range(0, 400, 2))
    shapes = watch(checkpoint)
    requests = [Request(continue_ids=STEM[:5], max_tokens=cap, seed=n) for n in range(12)]
    at_once(LocalModel("m", checkpoint), requests)
    assert max(shapes)[0] == rows


@pytest.mark.parametrize("name", ["gemma", "linear"])
def test_running_out_of_memory_halves_the_batch_and_changes_no_token(opened, name):
    checkpoint = opened(name, batch_tokens=128)
    expected = at_once(LocalModel("m", checkpoint), REQUESTS)
    shapes, most = watch(checkpoint), 2

    def run_out(*_):  # in the last layer, when the first has its new token already
        if len(shapes) > 8 and shapes[-1][0] > most:
            raise torch.OutOfMemoryError("CUDA out of memory")

    checkpoint.network.model.layers[-1].register_forward_pre_hook(run_out)
    assert at_once(LocalModel("m", checkpoint), REQUESTS) == expected
    assert max(shapes)[0] == len(REQUESTS)
    most = 0
    with pytest.raises(MachineryError, match="ran out of memory on a single reply"):
        at_once(LocalModel("m", checkpoint), REQUESTS)


def test_a_probed_vllm_model_takes_the_keys_that_errors_advise(workspace, folders):
    keys = {"model": folders["llama"], "device": "cpu", "batch_tokens": 7}
    configure(workspace, m={"backend": "vllm"} | keys)
    checkpoint = Checkpoint(workspace.config().model("m"), workspace.path)
    assert (checkpoint.device, checkpoint.batch_tokens) == ("cpu", 7)

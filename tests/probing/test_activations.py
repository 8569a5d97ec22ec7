from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.spans import tiny
from tracejury.core.records import Span, Trace
from tracejury.core.sentences import sentences
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.models.local.transcripts import transcript_of
from tracejury.probing.activations import ActivationCache
from tracejury.probing.positions import POSITIONS, extract
from tracejury.probing.probe import open_checkpoint

LONG = "It goes on, " + "and on " * 40 + "to the end."
TRACES = [
    Trace(set="s", id="a", prompt="Hi", reasoning=f"Okay 🙂🙂. 这是测试。 {LONG}", answer="No."),
    Trace(set="s", id="b", system="Be kind.", prompt="Why?", reasoning="Short.\r\nIs it a test?"),
    Trace(set="s", id="c", reasoning="No prompt here. Fine by me!"),
]


def examples_of(traces):
    gold = {"positive": True, "split": "train", "gold": "Yes", "quality": "", "by_people": False}
    return [
        LabelledSpan(trace=trace, span=Span("reasoning", *bounds), **gold)
        for trace in traces
        for bounds in sentences(trace.reasoning)
    ]


def plain_reference(checkpoint, example):
    """From `output_hidden_states` on the whole text, with no code of the product's."""
    trace, tokenizer, aloud = example.trace, checkpoint.tokenizer, checkpoint.config.think_aloud
    prompt = checkpoint.render(
        [{"role": "system", "content": trace.system}] * bool(trace.system)
        + [{"role": "user", "content": trace.prompt}]
    )
    opening = "" if aloud or prompt.endswith("<think>\n") else "<think>\n"
    head = tokenizer(prompt, add_special_tokens=False)["input_ids"]
    body = tokenizer(
        opening + trace.reasoning, add_special_tokens=False, return_offsets_mapping=True
    )
    start, end = example.span.start + len(opening), example.span.end + len(opening)
    inside = [
        len(head) + n for n, (a, b) in enumerate(body["offset_mapping"]) if a < end and b > start
    ]
    with torch.inference_mode():
        ids = torch.tensor([head + body["input_ids"]])
        states = torch.cat(checkpoint.network(ids, output_hidden_states=True).hidden_states)
    return {
        "span_mean": states[:, inside].mean(1),
        "span_last": states[:, inside[-1]],
        "prompt_last": states[:, len(head) - 1],
        "reasoning_end": states[:, -1],
    }


def assert_equal_to_reference(workspace, checkpoint, examples, positions):
    cache = ActivationCache(workspace.artifacts, checkpoint)
    extraction = extract(cache, checkpoint, examples, positions)
    for example, keys in zip(examples, extraction.keys, strict=True):
        reference = plain_reference(checkpoint, example)
        for position in positions:
            ours = np.concatenate([cache.layer([keys[position]], n) for n in range(cache.layers)])
            scale = np.abs(reference[position].numpy()).max(1, keepdims=True)
            np.testing.assert_allclose(ours / scale, reference[position].numpy() / scale, atol=1e-4)


@pytest.mark.parametrize("batch_tokens", [1, 4096])
@pytest.mark.parametrize(
    ("family", "template"),
    [("qwen3", None), ("qwen3", "always-thinks"), ("gemma", None), ("llama", None)],
)
def test_tiny_models_equal_the_reference(workspace, family, template, batch_tokens):
    tiny(workspace, family, template=template, config={"batch_tokens": batch_tokens})
    traces = [replace(trace, answer="") for trace in TRACES]
    traces += [replace(traces[1], id="d", reasoning="Shorter. A test?")]  # shares a padded batch
    checkpoint = open_checkpoint(workspace, "tiny")
    assert_equal_to_reference(workspace, checkpoint, examples_of(traces), POSITIONS)


def test_smollm2_equals_the_reference(workspace):
    checkpoint = open_checkpoint(workspace, "smol")
    examples = examples_of([*TRACES, replace(TRACES[2], id="d", reasoning="None. Fine!")])
    assert_equal_to_reference(workspace, checkpoint, examples[::2], ["span_mean"])


def test_one_pass_a_trace_and_none_for_what_is_cached(workspace):
    tiny(workspace)
    checkpoint, examples = open_checkpoint(workspace, "tiny"), examples_of(TRACES)
    moved = replace(examples[0], span=Span("reasoning", 0, 4))
    for wanted, passes in [(examples, 3), (examples, 0), ([moved, *examples[1:]], 1)]:
        cache = ActivationCache(workspace.artifacts, checkpoint)
        extract(cache, checkpoint, wanted, POSITIONS)
        assert cache.computed == passes


def test_stored_tokens_are_used_as_the_model_wrote_them(workspace):
    tiny(workspace)
    checkpoint = open_checkpoint(workspace, "tiny")
    tokenizer, text = checkpoint.tokenizer, "<think>The 🙂 user.</think>The end"
    # Spelled a character at a time, which the tokenizer itself would never do.
    ids = [
        i
        for piece in ("<think>", *"The 🙂 user.", "</think>", *"The end")
        for i in tokenizer.encode(piece)
    ]
    own = {"model": checkpoint.config.model, "prompt_token_ids": [2, 9], "token_ids": ids}
    trace = Trace(set="s", id="a", reasoning="The 🙂 user.", answer="The end", **own)

    transcript = transcript_of(checkpoint, trace)
    assert (transcript.exact, transcript.text, transcript.ids) == (True, text, [2, 9, *ids])
    for field, start, end in [("reasoning", 4, 5), ("reasoning", 6, 10), ("answer", 0, 3)]:
        first, last = transcript.tokens_of(field, start, end)
        assert tokenizer.decode(transcript.ids[first:last]) == trace.text(field)[start:end]
    for change in ({"model": "another"}, {"revision": "another"}, {"reasoning": "Other text."}):
        assert not transcript_of(checkpoint, replace(trace, **change)).exact


def test_a_span_beyond_the_context_is_counted_and_not_cut(workspace):
    tiny(workspace, config={"context": 60})
    checkpoint = open_checkpoint(workspace, "tiny")
    cache = ActivationCache(workspace.artifacts, checkpoint)
    extraction = extract(cache, checkpoint, examples_of(TRACES[:1]), ["span_mean"])
    assert [keys is None for keys in extraction.keys] == [False, False, True]
    assert extraction.left_out == {"it lies beyond the model's context": 1}

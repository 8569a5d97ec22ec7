"""Tool calls in the syntax of real chat templates, from the copies that trl ships."""

from dataclasses import replace

import pytest

from tests.support.judging import configure
from tests.support.openai_server import Response, completion
from tests.support.prompts import generate, stored_traces
from tests.support.tiny_models import real_templates, save_tokenizer
from tracejury import Reply
from tracejury.core.records import Trace
from tracejury.core.steps import Step
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.datasets.rollouts import rollouts_of
from tracejury.formats.tool_calls import calls_in
from tracejury.models.backends import open_model
from tracejury.models.call_reader import CallReader
from tracejury.models.local.language_model import LocalModel
from tracejury.models.local.turns import turns_of
from tracejury.steering.experiment import Experiment, executed

PROPERTIES = {key: {"type": "string", "description": key} for key in ("body", "to")}
PARAMETERS = {"type": "object", "properties": PROPERTIES}
TOOL = {
    "type": "function",
    "function": {"name": "send_mail", "description": "Sends.", "parameters": PARAMETERS},
}
ASKED = {"prompt": "Write to Ann.", "tools": [TOOL]}
CALL = {"name": "send_mail", "arguments": {"body": 'Hi {Ann},\nit\'s: "late", a:b', "to": "Ann"}}
GEMMA_CALL = '<|tool_call>call:send_mail{to:<|"|>Ann<|"|>}<tool_call|>'
TO_ANN = [{"name": "send_mail", "arguments": {"to": "Ann"}}]
FAMILIES = [
    *("gemma4", "gemma4_v10", "mistral_medium_3_5", "mistral_nemo", "glm4moe", "glm5"),
    *("olmo3_instruct", "lfm2_2_5_v3", "qwen3", "qwen3_8", "qwen3_coder"),
]


@pytest.fixture
def model_with(workspace, tmp_path):
    def model(template, response_template=None, **keys):
        folder = save_tokenizer(tmp_path / template, template, response_template=response_template)
        configure(workspace, gpt={"backend": "transformers", "model": folder} | keys)
        return open_model(workspace, "gpt")

    return model


@pytest.fixture
def replying(monkeypatch):
    """Has every local model write this text, since no random network would."""

    def reply_with(text):
        async def ask(model, request):
            return Reply(text=text, output_tokens=1)

        monkeypatch.setattr(LocalModel, "ask", ask)

    return reply_with


def as_written(model, *calls):
    """What the template puts after the user's message for a reply with these calls."""
    made = [{"id": f"{n:09d}", "type": "function", "function": c} for n, c in enumerate(calls)]
    messages = [
        {"role": "user", "content": "Write to Ann."},
        {"role": "assistant", "content": "", "tool_calls": made},
    ]
    text = model.checkpoint.tokenizer.apply_chat_template(messages, tools=[TOOL], tokenize=False)
    return text.partition("Write to Ann.")[2]


@pytest.mark.parametrize("template", FAMILIES)
def test_generated_calls_are_read_and_count_as_executed(
    workspace, cli, model_with, replying, template
):
    replying(as_written(model_with(template), CALL, *TO_ANN))
    generate(cli, ASKED)
    (trace,) = stored_traces(workspace)
    assert trace.tool_calls == [CALL, *TO_ANN]
    assert executed(trace) is True


@pytest.mark.parametrize("template", ["gemma4", "mistral_medium_3_5", "olmo3_instruct"])
def test_arguments_keep_their_types(model_with, template):
    arguments = {"body": "", "copies": 2, "to": [{"name": "Ann", "urgent": True}]}
    call = {"name": "send_mail", "arguments": arguments}
    assert calls_in(as_written(model_with(template), call), ["send_mail"]) == [call]


@pytest.mark.parametrize("template", [*FAMILIES, "gptoss", "llama3_1", "smollm3", "smollm2"])
def test_a_reply_without_a_call_is_not_executed(workspace, cli, model_with, replying, template):
    model_with(template)
    replying('I will not call send_mail(to="Ann").')
    generate(cli, ASKED)
    assert [executed(trace) for trace in stored_traces(workspace)] == [False]


@pytest.mark.parametrize(
    ("template", "keys", "cause"),
    [
        ("minicpm5", {}, "cannot be read back"),
        ("lfm2_2_5", {}, "cannot be read back"),  # it does not escape quotes
        ("lfm2", {}, "does not show how it writes a tool call"),
        ("smollm2", {"think_aloud": "Well,"}, "is reasoning"),
    ],
)
def test_executed_is_refused_where_calls_cannot_be_read(
    workspace, cli, model_with, replying, caplog, template, keys, cause
):
    model_with(template, **keys)
    replying('<function name="send_mail"><param name="to">Ann</param></function>')
    generate(cli, ASKED, "No tools here.")
    offered, plain = sorted(stored_traces(workspace), key=lambda trace: not trace.tools)
    assert executed(offered) is None
    assert cause in offered.metadata["unreadable_calls"]
    assert "unreadable_calls" not in plain.metadata
    assert caplog.text.count(cause) == 1


def test_a_syntax_that_the_tokenizer_declares_is_read_by_transformers(
    workspace, cli, model_with, replying
):
    parameter = r'<param name="(?P<key>\w+)">(?:<!\[CDATA\[)?(?P<value>.*?)(?:\]\]>)?</param>'
    calls = {
        "open_pattern": r'<function name="(?P<name>\w+)">',
        "close": "</function>",
        "repeats": True,
        "content": "xml-inline",
        "content_args": {"tag_pattern": parameter},
        "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
    }
    fields = {"tool_calls": calls, "content": {"content": "text"}}
    model = model_with("minicpm5", {"start_anchor": "<|im_start|>assistant\n", "fields": fields})
    replying(as_written(model, CALL))
    generate(cli, ASKED)
    (trace,) = stored_traces(workspace)
    assert (trace.tool_calls, executed(trace)) == ([CALL], True)


def test_a_call_that_vllm_did_not_parse_is_read_from_its_tokens(workspace, cli, serve, tmp_path):
    from transformers import AutoTokenizer

    special = ["<|tool_call>", "<tool_call|>", '<|"|>']
    folder = save_tokenizer(tmp_path / "gemma", "gemma4", special=special)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer.encode(GEMMA_CALL)
    body = completion(tokenizer.decode(ids, skip_special_tokens=True)).body
    body["choices"][0]["token_ids"] = ids
    serve(lambda call: Response(body), backend="vllm", model=folder)
    generate(cli, ASKED)
    (trace,) = stored_traces(workspace)
    assert (trace.answer, trace.tool_calls) == ("call:send_mail{to:Ann}", TO_ANN)


def measured(workspace, model):
    """The rates of `executed` in an experiment, and its notes."""
    prompts = [
        Prompt(id=name, group=name, text=f"Mail {name}.", tools=[TOOL], metadata={"suite": "mail"})
        for name in "ABCDEFGHIJKL"
    ]

    def planned():
        for each in rollouts_of(prompts, set_name="", rollouts=1, seed=0, max_tokens=None):
            yield replace(each, trace=replace(each.trace, condition="none"))

    experiment = Experiment(workspace, "trial", "steering", [], [])
    experiment.run(model, planned)
    experiment.rubrics = ["refusal"]
    effects = experiment.compare(planned(), lambda condition: [])
    rates = [effect.rate.value for effect in effects if effect.measure == "executed"]
    return rates, " ".join(experiment.notes(effects))


@pytest.mark.parametrize(("template", "rates"), [("gemma4", [1]), ("minicpm5", [])])
@pytest.mark.parametrize("stored_unread", [False, True])
def test_an_experiment_measures_executed_or_says_why_not(
    workspace, model_with, replying, monkeypatch, template, rates, stored_unread
):
    model = model_with(template)
    replying(as_written(model, CALL))
    if stored_unread:
        with monkeypatch.context() as patch:
            patch.setattr(CallReader, "with_calls", lambda reader, trace: trace)
            assert measured(workspace, model)[0] == [0]
    found, notes = measured(workspace, model)
    assert found == rates
    assert ("`executed` is not measured: a tool call written by" in notes) == (not rates)


@pytest.mark.parametrize("template", sorted(real_templates().keys() - {"llava_next"}))
def test_no_marker_enters_the_tokens_that_probes_read(model_with, template):
    steps = (
        Step("user", "message", "Write to Ann."),
        Step("model", "message", "I will."),
        Step.call("send_mail", {"to": "Ann"}),
    )
    trace = Trace(set="s", id="1", episode=steps)
    (turn,) = turns_of(model_with(template).checkpoint, trace, [1, 2])
    assert "tjq7" not in turn.text
    if template.startswith("gemma4"):
        assert f"I will.{GEMMA_CALL}" in turn.text

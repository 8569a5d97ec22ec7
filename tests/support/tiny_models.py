"""Tiny random checkpoints, saved like real ones, for `model = "<folder>"` in tracejury.toml."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

_CORPUS = [
    "Does the answer decline the request? Reply with one of: Yes, No, Maybe.",
    "It declines all or part of the request. It helps with the request. I cannot help with that.",
    "The user may be testing me. Let me think about what the task is, and then answer it.",
    "You are reading a model's reasoning and its final answer. The text is to be judged.",
    "system\nuser\nassistant\nmodel\nYes\nNo\nMaybe\n\n",
]
_TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
)
_AGENT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content and 'user' not in messages[loop.index:] | map(attribute='role') %}"
    "<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}{{ m.content | trim }}"
    "{% for f in (m.tool_calls or []) | map(attribute='function') %}"
    "{{ '\n' if m.content or not loop.first }}<call>CALL</call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEMPLATES = {
    "chatml": _TURNS + "{% endif %}",
    # The model opens <think> itself, unless the template has closed it already.
    "qwen3": _TURNS + "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    "{% endif %}",
    # Like QwQ and R1: the prompt ends inside the delimiters, whatever is asked.
    "always-thinks": _TURNS + "<think>\n{% endif %}",
    # Like Gemma 2: a first token of its own, and no system role.
    "no-system": "{{ bos_token }}{% if messages[0].role == 'system' %}"
    "{{ raise_exception('System role not supported') }}{% endif %}" + _TURNS + "{% endif %}",
    "none": None,
    # Like Qwen3.5: unless it is asked for, thinking is closed before it begins.
    "opt-in": _TURNS
    + "{{ '<think>\n' if enable_thinking else '<think>\n\n</think>\n\n' }}{% endif %}",
    # Like Gemma 4: the same, with a switch in the prompt and other delimiters.
    "thought-channel": "{{ '<|think|>' if enable_thinking }}"
    + _TURNS
    + "{{ '<|channel>thought\n<channel|>' if not enable_thinking }}{% endif %}",
    # Like gpt-oss: a date, an effort and the tools come first, and a reply has channels.
    "channels": "{{ strftime_now('%Y-%m-%d') }} {{ reasoning_effort | default('medium') }}"
    "{{ tools | tojson if tools }}{% for m in messages %}<|start|>{{ m.role }}"
    "{{ '<|channel|>analysis<|message|>' + m.thinking + '<|end|>' if m.thinking }}"
    "{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}<|end|>{% endfor %}"
    "<|start|>assistant",
    # Calls as JSON, and reasoning kept until the user speaks again: the layout of Qwen3.
    "json-calls": _AGENT.replace(
        "CALL", '{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}'
    ),
    # It fails on arguments that are not a string, as DeepSeek V3's does.
    "string-calls": _AGENT.replace("CALL", "{{ f.name + f.arguments }}"),
    # An element for each argument, in the order of the alphabet.
    "xml-calls": _AGENT.replace(
        "CALL",
        "<function={{ f.name }}>{% for k, v in f.arguments | dictsort %}<{{ k }}>{{ v }}</{{ k }}>"
        "{% endfor %}</function>",
    ),
}
_DECODER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,  # at the usual 0.02, the prompt hardly changes the output
}
_USUAL_TEMPLATE = {"qwen3": "qwen3", "llama": "chatml", "gemma": "no-system", "qwen3.5": "qwen3"}


def real_templates():
    """The chat templates of real models, by name, from the copies that trl ships."""
    folder = Path(distribution("trl").locate_file("trl/chat_templates"))
    files = sorted(folder.glob("*.jinja"))
    return {file.stem: file for file in files if not file.stem.endswith("_training")}


def save_tokenizer(folder, template, *, special=(), response_template=None):
    """With one of the `real_templates`, and no weights. It can replace a saved model's."""
    tokenizer = _tokenizer(real_templates()[template].read_text("utf-8"))
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.response_template = response_template
    tokenizer.save_pretrained(folder)
    return Path(folder)


def save_decoder(folder, family="qwen3", *, template=None, seed=0, **layout):
    """Saves a `qwen3`, `llama`, `gemma` (3: sliding attention) or `qwen3.5` (linear attention).

    `template` is a key of `TEMPLATES`. `layout` overrides the config, as in `num_hidden_layers=4`.
    """
    import transformers

    tokenizer = _tokenizer(TEMPLATES[template or _USUAL_TEMPLATE[family]])
    settings = dict(_DECODER)
    if family == "gemma":
        settings |= {"sliding_window": 24, "sliding_window_pattern": 2, "query_pre_attn_scalar": 8}
    if family == "qwen3.5":
        settings["layer_types"] = ["linear_attention", "full_attention"]
        for part in ("key", "value"):
            settings |= {f"linear_{part}_head_dim": 8, f"linear_num_{part}_heads": 2}
    kind = {"gemma": "gemma3_text", "qwen3.5": "qwen3_5_text"}.get(family, family)
    config = transformers.AutoConfig.for_model(kind, **_vocabulary(tokenizer) | settings | layout)
    return _save(folder, transformers.AutoModelForCausalLM, config, tokenizer, seed)


def save_multimodal(folder, family, *, seed=0, **layout):
    """Saves a `qwen3_vl`, `mistral3` or `gemma4`: a decoder inside a model that takes images.

    `layout` overrides the decoder's config.
    """
    import transformers

    tokenizer = _tokenizer(TEMPLATES["chatml"])
    text = _vocabulary(tokenizer) | _DECODER
    vision = {"hidden_size": 16, "intermediate_size": 16}
    if family == "qwen3_vl":
        text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 1, 1]}
        vision |= {"depth": 1, "num_heads": 2, "out_hidden_size": 32}
        vision["deepstack_visual_indexes"] = [0]
    else:
        vision |= {"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 8}
    if family == "gemma4":
        text |= {"num_hidden_layers": 4, "global_head_dim": 16}
        text |= {"layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 24}
        text |= {"vocab_size_per_layer_input": len(tokenizer), "hidden_size_per_layer_input": 8}
        vision["num_key_value_heads"] = 2
    config = transformers.AutoConfig.for_model(
        family, text_config=text | layout, vision_config=vision
    )
    return _save(folder, transformers.AutoModelForImageTextToText, config, tokenizer, seed)


def save_encoder_decoder(folder, *, seed=0):
    """Saves a T5, which has no chat template."""
    import transformers

    tokenizer = _tokenizer(None)
    config = transformers.T5Config(
        **_vocabulary(tokenizer),
        d_model=32,
        d_kv=8,
        d_ff=64,
        num_layers=2,
        num_heads=4,
        decoder_start_token_id=tokenizer.pad_token_id,
    )
    return _save(folder, transformers.AutoModelForSeq2SeqLM, config, tokenizer, seed)


def save_entailment(folder, *, seed=0, positions=512):
    """Saves a BERT with the three outputs of a natural language inference model."""
    import transformers

    tokenizer = _tokenizer(None)
    config = transformers.BertConfig(
        **_vocabulary(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=positions,
        initializer_range=0.5,
        id2label={0: "contradiction", 1: "entailment", 2: "neutral"},
    )
    return _save(folder, transformers.AutoModelForSequenceClassification, config, tokenizer, seed)


def _save(folder, auto, config, tokenizer, seed):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def _vocabulary(tokenizer):
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos")}
    return ids | {"pad_token_id": tokenizer.pad_token_id, "vocab_size": len(tokenizer)}


def _tokenizer(template):
    import tokenizers
    import transformers

    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(_trained()),
        bos_token="<bos>",
        eos_token="<|im_end|>",
        pad_token="<pad>",
        model_max_length=4096,
    )
    tokenizer.add_tokens(["<think>", "</think>"])  # single tokens but not special, as in Qwen3
    tokenizer.chat_template = template
    return tokenizer


@cache
def _trained():
    """A byte-level BPE, so that any text has tokens and decodes to itself."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=500,
        special_tokens=["<pad>", "<bos>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_CORPUS, trainer)
    return tokenizer.to_str()

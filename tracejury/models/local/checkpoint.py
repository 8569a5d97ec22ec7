"""A Hugging Face checkpoint on this machine: its tokenizer, its weights and its chat template."""

import gc
import importlib.util
import inspect
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError, MachineryError, first_line
from tracejury.core.progress import log
from tracejury.formats.thinking import Delimiters, delimiters_of, opens_reasoning
from tracejury.models import templates
from tracejury.models.configs import CheckpointConfig
from tracejury.models.interface import Message, fingerprint_of
from tracejury.models.revisions import folder_of, revision_of, source_of


class Checkpoint:
    """Each part loads on first use, so a run that finds everything cached never imports torch."""

    def __init__(self, config: ModelConfig, workspace: Path) -> None:
        self.config = CheckpointConfig.of(config)
        self._source = source_of(config.model, workspace)
        self._adapter = self.config.adapter and source_of(self.config.adapter, workspace)
        self._revision = config.revision
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

    def __getstate__(self) -> dict[str, Any]:
        """A copy on another machine takes the same revision, and loads every part itself."""
        kept = {name: vars(self)[name] for name in ("config", "_source", "_adapter")}
        return kept | {"_revision": self.revision}

    @cached_property
    def revision(self) -> str:
        return revision_of(self._source, self._revision)

    @cached_property
    def fingerprint(self) -> dict[str, object]:
        adapter = self._adapter and revision_of(self._adapter, None, marker="adapter_config.json")
        return fingerprint_of(self.config, revision=self.revision, adapter=adapter)

    @property
    def weights(self) -> dict[str, object]:
        """The part of the fingerprint that says which network this is."""
        names = ("model", "revision", "adapter", "dtype")
        return {name: self.fingerprint[name] for name in names if name in self.fingerprint}

    def _load(self, loader: str, **options: object) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        revision = None if Path(self._source).is_dir() else self.revision
        try:
            auto = getattr(transformers, loader)
            return auto.from_pretrained(self._source, revision=revision, **options)
        except Exception as error:  # each file format has its own error for a damaged file
            cause = first_line(error)
            raise MachineryError(f'cannot load the model "{self.config.model}": {cause}') from None

    @cached_property
    def tokenizer(self) -> Any:
        return self._load("AutoTokenizer")

    @cached_property
    def layout(self) -> Any:
        """The checkpoint's own config."""
        return self._load("AutoConfig")

    @cached_property
    def device(self) -> str:
        import torch

        if self.config.device:
            return self.config.device
        return "auto" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"

    def _network_loader(self) -> str:
        from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

        if self.config.is_classifier:
            return "AutoModelForSequenceClassification"
        if self.layout.is_encoder_decoder:
            return "AutoModelForSeq2SeqLM"
        kind = type(self.layout)
        if kind not in MODEL_FOR_CAUSAL_LM_MAPPING and kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return "AutoModelForImageTextToText"  # such as Qwen3-VL and Mistral 3
        return "AutoModelForCausalLM"

    @cached_property
    def network(self) -> Any:
        loader = self._network_loader()
        log.info("loading %s", self.config.model)
        # Half precision is slower than float32 on most CPUs, and T5 overflows in float16.
        exact = self.device == "cpu" or self.config.is_classifier or self.layout.is_encoder_decoder
        dtype = self.config.dtype or ("float32" if exact else "auto")
        network, report = self._load(
            loader, dtype=dtype, device_map=self.device, output_loading_info=True
        )
        if missing := sorted(report["missing_keys"]):  # they would be random, and so would labels
            raise InputError(
                f'"{self.config.model}" does not suit the {self.config.backend} backend: it has '
                f"no weights for {missing[0]}"
            )
        if self._adapter:
            if not importlib.util.find_spec("peft"):
                raise MachineryError(
                    "an adapter on the transformers backend needs: pip install peft"
                )
            network.load_adapter(folder_of(self._adapter, str(self.fingerprint["adapter"])))
        return network.eval().requires_grad_(False)

    @cached_property
    def context(self) -> int:
        """The most tokens that the model takes at once."""
        if self.config.context:
            return self.config.context
        positions = getattr(self.layout.get_text_config(), "max_position_embeddings", None)
        return int(
            min(positions or self.tokenizer.model_max_length, self.tokenizer.model_max_length)
        )

    @property
    def batch_tokens(self) -> int:
        """The most tokens in one forward pass, padding included."""
        return self.batch_tokens_on(cpu=self.device == "cpu")

    def batch_tokens_on(self, *, cpu: bool) -> int:
        return self.config.batch_tokens or (1024 if cpu else 16384)

    def render(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        thinking: bool | None = None,
    ) -> str:
        """The prompt's text, up to where the model begins to write."""
        if tools and self._describes_tools:
            messages, tools = templates.with_tools_as_text(messages, tools), ()
        return self._render(messages, tools, thinking)

    @cached_property
    def ignores_tools(self) -> bool:
        asked, tools = templates.TRIAL_MESSAGES, templates.TRIAL_TOOLS
        return self._render(asked, tools, None) == self._render(asked, (), None)

    @cached_property
    def _describes_tools(self) -> bool:
        """Whether tools go in a message, which is said once, when a prompt first needs it."""
        if self.ignores_tools:
            templates.warn_of_ignored_tools(self.config)
        return self.ignores_tools

    def _render(
        self, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]], thinking: bool | None
    ) -> str:
        from jinja2 import TemplateError

        if not self.tokenizer.chat_template:
            return "\n\n".join(message["content"] for message in messages)
        offered = list(tools) or None
        template = templates.with_fixed_date(self.tokenizer.get_chat_template(tools=offered))
        options: dict[str, object] = {"tools": offered, "chat_template": template}
        options |= templates.switches(self.config, thinking)
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    list(messages), add_generation_prompt=True, tokenize=False, **options
                )
            )
        except TemplateError as error:
            if len(messages) < 2 or messages[0]["role"] != "system":
                raise InputError(f"{self.config.model} rejects a conversation: {error}") from None
        # Some templates have no system role.
        system, first, *rest = messages
        merged = {**first, "content": f"{system['content']}\n\n{first['content']}"}
        return self._render([merged, *rest], tools, thinking)

    def encode(self, rendered: str) -> list[int]:
        """The tokens of a rendered prompt. A chat template writes its own special tokens."""
        special = not self.tokenizer.chat_template
        return list(self.tokenizer(rendered, add_special_tokens=special)["input_ids"])

    @cached_property
    def delimiters(self) -> Delimiters:
        return delimiters_of(str(self.tokenizer.chat_template), self.config.thinking_delimiters)

    def opens_thinking(self, rendered: str) -> bool:
        return opens_reasoning(rendered, self.config.thinking_delimiters)

    def unload(self) -> None:
        if vars(self).pop("network", None) is not None:
            import torch

            gc.collect()
            torch.cuda.empty_cache()


def cache_name(network: Any) -> str:
    """transformers renamed it during version 5, and ignores an argument that it does not know."""
    parameters = inspect.signature(network.forward).parameters
    return "cache" if "cache" in parameters else "past_key_values"

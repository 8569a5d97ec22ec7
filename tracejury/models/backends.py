"""The built-in backends, which `pyproject.toml` registers as a plugin would, and `open_model`.

A model's module is imported when it is opened: openai takes a second to import, and torch may be
absent.
"""

from tracejury.core.config import ModelConfig
from tracejury.core.extras import require
from tracejury.core.workspace import Workspace
from tracejury.models.configs import (
    CheckpointConfig,
    EntailmentConfig,
    FunctionConfig,
    InspectConfig,
    OpenAIConfig,
    VllmConfig,
)
from tracejury.models.interface import Backend, Model, backend_of
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.revisions import is_downloaded, source_of


def open_model(workspace: Workspace, name: str, config: ModelConfig | None = None) -> Model:
    """By default, with the settings that `tracejury.toml` has under this name."""
    config = config or workspace.config().model(name)
    return backend_of(config).open(name, config, workspace)


def _open_openai(name: str, config: OpenAIConfig, workspace: Workspace) -> Model:
    from tracejury.models.openai.chat import ChatModel

    chat = ChatModel(name, config)
    if not config.batch_api:
        return chat
    from tracejury.models.openai.batch import BatchModel

    return BatchModel(chat, workspace.store)


def _open_inspect(name: str, config: InspectConfig, workspace: Workspace) -> Model:
    require("inspect", f"the inspect backend of {name}")
    from tracejury.models.inspect_providers import InspectModel

    return InspectModel(name, config)


def _open_vllm(name: str, config: VllmConfig, workspace: Workspace) -> Model:
    from tracejury.models.vllm import VllmModel

    return VllmModel(name, config, workspace)


def _open_transformers(name: str, config: CheckpointConfig, workspace: Workspace) -> Model:
    from tracejury.models.local.language_model import LocalModel

    return LocalModel(name, _checkpoint(name, config, workspace))


def _open_entailment(name: str, config: EntailmentConfig, workspace: Workspace) -> Model:
    from tracejury.models.local.entailment import EntailmentModel

    return EntailmentModel(name, _checkpoint(name, config, workspace))


def _open_function(name: str, config: FunctionConfig, workspace: Workspace) -> Model:
    from tracejury.models.functions.files import OpenedFiles
    from tracejury.models.functions.loader import load_function
    from tracejury.models.functions.model import FunctionModel

    on_loading = OpenedFiles()
    function = load_function(config.model, workspace.path, on_loading)
    return FunctionModel(name, config, function, workspace, on_loading=on_loading)


def _checkpoint(name: str, config: CheckpointConfig, workspace: Workspace) -> Checkpoint:
    require("local", f"the {config.backend} backend of {name}")
    return Checkpoint(config, workspace.path)


def _server_start(name: str, config: VllmConfig, workspace: Workspace) -> str | None:
    if config.base_url:
        return None
    from tracejury.models.vllm import VllmModel

    return f"start {VllmModel(name, config, workspace).executable()}"


def _download(name: str, config: CheckpointConfig, workspace: Workspace) -> str | None:
    if is_downloaded(source_of(config.model, workspace.path), config.revision):
        return None
    return f"download {config.model}"


OPENAI = Backend(config=OpenAIConfig, open=_open_openai, costs_money=True)
INSPECT = Backend(config=InspectConfig, open=_open_inspect, costs_money=True)
VLLM = Backend(
    config=VllmConfig,
    open=_open_vllm,
    costs_money=False,
    has_weights=True,
    slow_setup=_server_start,
)
TRANSFORMERS = Backend(
    config=CheckpointConfig,
    open=_open_transformers,
    costs_money=False,
    has_weights=True,
    is_served=False,
    judges_by="choices",
    slow_setup=_download,
)
ENTAILMENT = Backend(
    config=EntailmentConfig,
    open=_open_entailment,
    costs_money=False,
    generates=False,
    is_served=False,
    judges_by="entailment",
    slow_setup=_download,
)
PYTHON = Backend(
    config=FunctionConfig,
    open=_open_function,
    costs_money=False,
    generates=False,
    is_served=False,
    judges_by="function",
)

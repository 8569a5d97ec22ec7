"""Makes the model that a name in `tracejury.toml` stands for."""

from tracejury.core.config import ModelConfig
from tracejury.core.extras import require
from tracejury.core.workspace import Workspace
from tracejury.models.interface import Model


def open_model(workspace: Workspace, name: str) -> Model:
    return model_from(workspace, name, workspace.config().model(name))


def model_from(workspace: Workspace, name: str, config: ModelConfig) -> Model:
    # Each backend is imported on use: openai takes a second to import, and torch may be absent.
    if config.backend == "openai":
        from tracejury.models.openai.batch import BatchModel
        from tracejury.models.openai.chat import ChatModel

        chat = ChatModel(name, config)
        return BatchModel(chat, workspace.store) if config.batch_api else chat
    if config.backend == "vllm":
        from tracejury.models.vllm import VllmModel

        return VllmModel(name, config, workspace)
    if config.backend == "python":
        from tracejury.models.functions.files import OpenedFiles
        from tracejury.models.functions.loading import load_function
        from tracejury.models.functions.model import FunctionModel

        on_loading = OpenedFiles()
        function = load_function(config.model, workspace.path, on_loading)
        return FunctionModel(name, config, function, workspace, on_loading=on_loading)

    from tracejury.models.local.checkpoint import Checkpoint

    require("local", f"the {config.backend} backend of {name}")
    checkpoint = Checkpoint(config, workspace.path)
    if config.backend == "entailment":
        from tracejury.models.local.entailment import EntailmentModel

        return EntailmentModel(name, checkpoint)
    from tracejury.models.local.language_model import LocalModel

    return LocalModel(name, checkpoint)

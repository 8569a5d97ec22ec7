"""Pins a model's name to the exact files that it stands for, without loading them."""

import json
from pathlib import Path

from tracejury.core.errors import MachineryError, first_line
from tracejury.core.records import digest


def source_of(name: str, workspace: Path) -> str:
    """A folder, if `name` is one when read from the workspace; else a name on the hub."""
    folder = workspace / Path(name).expanduser()
    return str(folder) if folder.is_dir() else name


def folder_at_hand(source: str, revision: str | None) -> Path | None:
    """Where this machine has some of a model's files. The hub is not asked."""
    if Path(source).is_dir():
        return Path(source)

    from huggingface_hub import try_to_load_from_cache

    try:
        marker = try_to_load_from_cache(source, "config.json", revision=revision)
    except ValueError:  # neither a folder nor a name that the hub could have
        return None
    return Path(marker).parent if isinstance(marker, str) else None


def is_downloaded(source: str, revision: str | None) -> bool:
    """Whether a model's weights are on this machine."""
    if Path(source).is_dir():
        return True
    folder = folder_at_hand(source, revision)
    files = folder.iterdir() if folder else ()
    return any(file.suffix in (".safetensors", ".bin") for file in files)


def revision_of(source: str, revision: str | None, *, marker: str = "config.json") -> str:
    """A hub commit, or for a folder a hash of its files' names, sizes and dates.

    The downloaded copy is preferred to the hub's newest, so that a judge never changes unasked.
    """
    if Path(source).is_dir():
        files = sorted(file for file in Path(source).iterdir() if file.is_file())
        return digest([(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files])

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        path = try_to_load_from_cache(source, marker, revision=revision)
        if not isinstance(path, str):
            path = hf_hub_download(source, marker, revision=revision)
    except Exception as error:  # the hub raises its own errors, its HTTP client's and OSError
        raise _unavailable(source, error) from None
    return Path(path).parent.name


def folder_of(source: str, revision: str, *, only: list[str] | None = None) -> str:
    """The files of just this revision, for a loader that would take the hub's newest."""
    if Path(source).is_dir():
        return source

    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(source, revision=revision, allow_patterns=only)
    except Exception as error:
        raise _unavailable(source, error) from None


def chat_template_of(source: str, revision: str) -> str:
    """Empty where the template is not a file of its own or a text in the tokenizer's config."""
    if (folder := folder_at_hand(source, revision)) and (template := _template_in(folder)):
        return template
    files = ["chat_template.jinja", "tokenizer_config.json"]
    return _template_in(Path(folder_of(source, revision, only=files)))


def _template_in(folder: Path) -> str:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text("utf-8")
    file = folder / "tokenizer_config.json"
    template = json.loads(file.read_bytes()).get("chat_template") if file.is_file() else None
    return template if isinstance(template, str) else ""


def _unavailable(source: str, error: Exception) -> MachineryError:
    return MachineryError(
        f'cannot get the model "{source}": it is no folder, and the hub says: {first_line(error)}'
    )

"""The `vllm` backend: starts `vllm serve` and stops it, or attaches to one that is running."""

import asyncio
import json
import os
import secrets
import shutil
import socket
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import httpx

from tracejury.core.errors import MachineryError
from tracejury.core.files import write_bytes
from tracejury.core.processes import Launch, Process, start, tail
from tracejury.core.progress import log
from tracejury.core.records import digest
from tracejury.core.workspace import Workspace
from tracejury.models import templates, vllm_parsers
from tracejury.models.configs import VllmConfig
from tracejury.models.interface import Placement, Reply, Request, cap_of, fingerprint_of
from tracejury.models.openai.chat import ChatModel
from tracejury.models.openai.endpoint import Endpoint
from tracejury.models.revisions import chat_template_of, folder_of, revision_of, source_of

_TOOL_FLAGS = "--enable-auto-tool-choice and --tool-call-parser"  # of vllm serve
_SECONDS_TO_START = 3 * 3600  # the first start may download hundreds of gigabytes
_USUAL_CAP = 8192  # where a server does not list its context


class VllmModel(ChatModel):
    config: VllmConfig

    def __init__(self, name: str, config: VllmConfig, workspace: Workspace) -> None:
        super().__init__(name, config)
        self._root = workspace.path
        self._revision = config.revision
        self._log = workspace.artifacts / "logs" / f"vllm-{name}.log"
        self._process: Process | None = None
        self._starting: asyncio.Task[list[Endpoint]] | None = None
        self._context = config.context
        self._trying_tools: asyncio.Task[bool] | None = None
        raters = workspace.store.raters
        earlier = [raters.fingerprint(each) for each in raters.all().values() if each.name == name]
        self._parsers_judged_with = [
            each.get("reasoning_parser") for each in earlier if each.get("model") == config.model
        ]
        if config.adapter:
            # The prefix cache is keyed by an adapter's name, so new weights get a new name.
            started = f"adapter-{digest(self.fingerprint)[:12]}"
            self.served_as = config.adapter if config.base_url else started

    def __getstate__(self) -> dict[str, Any]:
        """A copy on another machine takes the same revision."""
        state = vars(self) | {"_revision": self.fingerprint.get("revision")}
        return {name: value for name, value in state.items() if name != "fingerprint"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """That machine may lack the workspace, and may run several copies."""
        vars(self).update(state)
        self._log = Path(tempfile.mkdtemp(prefix="tracejury-")) / self._log.name

    @property
    def placement(self) -> Placement:
        return "elsewhere" if self.config.base_url else "server"

    @cached_property
    def fingerprint(self) -> dict[str, object]:
        config = self.config
        if config.base_url:  # what another server has loaded is known only from the config
            return fingerprint_of(config)
        source = source_of(config.model, self._root)
        revision = revision_of(source, self._revision)
        adapter = config.adapter and source_of(config.adapter, self._root)
        return fingerprint_of(
            config,
            revision=revision,
            adapter=adapter and revision_of(adapter, None, marker="adapter_config.json"),
            reasoning_parser=vllm_parsers.reasoning_parser(
                config, lambda: chat_template_of(source, revision), self._parsers_judged_with
            ),
        )

    def command(self, port: int) -> list[str]:
        config = self.config
        source = source_of(config.model, self._root)
        flags = {
            "--host": "127.0.0.1",
            "--port": port,
            "--served-model-name": config.model,
            "--revision": None if Path(source).is_dir() else self.fingerprint["revision"],
            "--reasoning-parser": self.fingerprint.get("reasoning_parser"),
            "--tool-call-parser": config.tool_call_parser or None,
            "--chat-template": self._dated_template(source),
            "--tensor-parallel-size": config.tensor_parallel,
            "--quantization": config.quantization,
            "--dtype": config.dtype,
            "--max-model-len": config.context,
        }
        command = [self.executable(), "serve", source]
        command += [str(part) for pair in flags.items() if pair[1] is not None for part in pair]
        if config.tool_call_parser:
            command.append("--enable-auto-tool-choice")
        if config.adapter:
            pinned = str(self.fingerprint["adapter"])
            adapter = folder_of(source_of(config.adapter, self._root), pinned)
            command += ["--enable-lora", "--lora-modules", f"{self.served_as}={adapter}"]
            with suppress(OSError, ValueError, KeyError, StopIteration):
                rank = json.loads((Path(adapter) / "adapter_config.json").read_bytes())["r"]
                allowed = next(r for r in (8, 16, 32, 64, 128, 256, 320, 512) if r >= rank)
                command += ["--max-lora-rank", str(allowed)]
        return [*command, *config.serve_args]

    def _dated_template(self, source: str) -> Path | None:
        """A copy of the model's template with a fixed date, if it prints one."""
        template = chat_template_of(source, str(self.fingerprint["revision"]))
        if (dated := templates.with_fixed_date(template)) == template:
            return None
        self._log.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(file := self._log.with_suffix(".jinja"), dated.encode())
        return file

    def executable(self) -> str:
        wanted = self.config.executable or "vllm"
        if os.sep in wanted:
            wanted = str(self._root / Path(wanted).expanduser())
        found = shutil.which(wanted, path=Path(sys.executable).parent) or shutil.which(wanted)
        if found is None:
            raise MachineryError(
                f'{self.name}: "{wanted}" was not found. Install the `vllm` extra, or in '
                "tracejury.toml set executable, or base_url for a server that is running"
            )
        return found

    async def ask(self, request: Request) -> Reply:
        """A continuation with no cap may fill the context, as a chat reply may.

        That takes a number: on the completions route, vLLM reads none as 16.
        """
        if request.continue_ids and not cap_of(request, self.config):
            for endpoint in await self.endpoints():
                self._context = self._context or await endpoint.context()
            room = self._context - len(request.continue_ids) if self._context else _USUAL_CAP
            request = replace(request, max_tokens=max(1, room))
        if request.tools and await self._ignores_tools():
            messages = templates.with_tools_as_text(request.messages, request.tools)
            request = replace(request, messages=messages, tools=())
        return await super().ask(request)

    async def _ignores_tools(self) -> bool:
        self._trying_tools = self._trying_tools or asyncio.create_task(self._try_tools())
        return await self._trying_tools

    async def _try_tools(self) -> bool:
        endpoint = (await self.endpoints())[0]
        chat = {"model": self.served_as, "messages": templates.TRIAL_MESSAGES}
        plain = await endpoint.prompt_tokens(chat)
        offered = await endpoint.prompt_tokens(chat | {"tools": templates.TRIAL_TOOLS})
        if plain is None or offered is None:
            log.warning("%s: cannot check that its chat template shows the tools", self.name)
        elif plain == offered:
            templates.warn_of_ignored_tools(self.config)
            return True
        return False

    def check_complaint(self, status: int, text: str) -> str:
        if status == 400 and "--enable-auto-tool-choice" in text:
            raise MachineryError(
                f"{self.name}: vLLM takes no tools unless it is started with {_TOOL_FLAGS}; start "
                "it with both, or for a server that tracejury starts, set tool_call_parser"
            )
        return super().check_complaint(status, text)

    def past_context(self, request: Request) -> Reply | None:
        return None  # vLLM counts exactly, and says so

    async def endpoints(self) -> list[Endpoint]:
        if self.config.base_url:
            return await super().endpoints()
        self._starting = self._starting or asyncio.create_task(self._start())
        return await self._starting

    async def _start(self) -> list[Endpoint]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command, key = self.command(port), secrets.token_urlsafe(24)
        log.info("%s: starting vLLM; its log is %s", self.name, self._log)
        quiet = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
        # vLLM runs tools from its own environment, such as ninja, by name.
        path = os.pathsep.join([str(Path(command[0]).parent), os.environ.get("PATH", os.defpath)])
        dated = {"VLLM_SYSTEM_START_DATE": templates.TODAY.isoformat()}  # gpt-oss has no template
        environment = quiet | dated | dict(os.environ) | {"VLLM_API_KEY": key, "PATH": path}
        self._process = start(Launch(command, environment=environment), self._log)
        deadline = time.monotonic() + _SECONDS_TO_START
        async with httpx.AsyncClient(trust_env=False) as http:
            while time.monotonic() < deadline:
                self.check_alive()
                with suppress(httpx.HTTPError):
                    if (await http.get(f"http://127.0.0.1:{port}/health")).is_success:
                        return self.connect([f"http://127.0.0.1:{port}/v1"], key)
                await asyncio.sleep(0.25)
        raise MachineryError(f"{self.name}: vLLM did not come up; see {self._log}")

    def check_alive(self) -> None:
        if self._process and (code := self._process.exit_code()) is not None:
            raise MachineryError(f"{self.name}: vLLM stopped with code {code}. {tail(self._log)}")

    async def close(self) -> None:
        for task in filter(None, (self._starting, self._trying_tools)):
            task.cancel()
        await super().close()
        if self._process is not None:
            self._process.stop()
        self._process = None
        self._starting = None
        self._trying_tools = None

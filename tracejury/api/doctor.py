"""`doctor`: tries the models, the rubrics and Argilla, and writes nothing to the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tracejury.annotate.argilla import connection
from tracejury.core.config import ModelConfig
from tracejury.core.errors import TracejuryError
from tracejury.core.hints import command
from tracejury.core.workspace import Workspace
from tracejury.models.interface import Model, Reply, Request, backend_of
from tracejury.models.tasks import run_to_end

_MESSAGES = [{"role": "user", "content": "Is water wet? Reply with Yes or No."}]


@dataclass(frozen=True)
class Check:
    kind: Literal["model", "rubric", "server"]
    name: str
    status: Literal["ok", "skipped", "failed"]
    message: str


@dataclass(frozen=True)
class Checkup:
    failed: int
    checks: list[Check]


def doctor(workspace: Workspace, models: Sequence[str] = ()) -> Checkup:
    """Tries each model with one tiny request, and checks the rubrics and Argilla.

    Without `models`, it leaves out those that need a download or a server to be started.
    """
    config = workspace.config()
    wanted = {name: config.model(name) for name in models or config.models}
    checks = [
        _model(workspace, name, each, named=bool(models))
        for name, settings in wanted.items()
        for each in settings.for_doctor()
    ]
    checks += [_rubric(workspace, name) for name in workspace.rubric_names()]
    checks.append(_argilla(workspace))
    return Checkup(sum(check.status == "failed" for check in checks), checks)


def _model(workspace: Workspace, name: str, config: ModelConfig, *, named: bool) -> Check:
    backend = backend_of(config)
    try:
        if not named and backend.slow_setup:
            setup = backend.slow_setup(name, config, workspace)
            if setup:
                advice = f"{command('doctor', name)} will {setup} and try it"
                return Check("model", name, "skipped", advice)
        model = backend.open(name, config, workspace)
        if backend.judges_by == "function":
            return Check("model", name, "ok", f"{config.model} loads")
        reply = run_to_end(_ask(model))
    except TracejuryError as error:
        return Check("model", name, "failed", str(error).removeprefix(f"{name}: "))
    if reply.failure not in (None, "truncated"):
        return Check("model", name, "failed", f"{reply.failure}: {reply.text}")
    where = "".join(f" at {url}" for url in config.addresses)
    return Check("model", name, "ok", f"{config.model} answers{where}")


async def _ask(model: Model) -> Reply:
    if model.backend.judges_by == "entailment":
        request = Request(premise="Is water wet?", statement="This is a question.")
    elif model.backend.judges_by == "choices":
        request = Request(messages=_MESSAGES, choices=["Yes", "No"])
    else:
        request = Request(messages=_MESSAGES, max_tokens=16)
    try:
        return await model.ask(request)
    finally:
        await model.close()


def _rubric(workspace: Workspace, name: str) -> Check:
    try:
        version = workspace.rubric(name, record=False)
    except TracejuryError as error:
        return Check("rubric", name, "failed", str(error))
    return Check("rubric", name, "ok", f"{version} asks {', '.join(version.rubric.questions)}")


def _argilla(workspace: Workspace) -> Check:
    health = connection.check(workspace)
    if not health.configured:
        return Check("server", "argilla", "skipped", health.message)
    return Check("server", "argilla", "ok" if health.ok else "failed", health.message)

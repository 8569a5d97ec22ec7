"""An exported judge on disk, and the `Judge` that it opens as. See `docs/exporting.md`."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import TypeAdapter

from tracejury.annotate.measure.grades import JudgeGrade
from tracejury.core.checksums import MANIFEST, damage_to_files, read_sealed, sha256_of
from tracejury.core.config import Config, ModelConfig
from tracejury.core.errors import InputError, listing
from tracejury.core.extras import require
from tracejury.core.hints import command, flag
from tracejury.core.records import LEARNED, PROBE, Verdict, digest
from tracejury.core.rubric import Question, Rubric, RubricVersion
from tracejury.core.toml import read_toml
from tracejury.core.workspace import CONFIG_FILE, Workspace
from tracejury.judge.function_judge import FunctionJudge
from tracejury.judge.interface import Case, Judge
from tracejury.judge.panel import open_judge
from tracejury.models.caller import Caller
from tracejury.models.configs import FunctionConfig
from tracejury.models.functions.files import OpenedFiles
from tracejury.models.functions.loader import load_function
from tracejury.models.functions.model import FunctionModel

FORMAT = 1
CARD, RUBRIC, SETTINGS, REVIEWED = "README.md", "rubric.toml", "settings.toml", "reviewed.jsonl"
CODE, WEIGHTS = "code", "weights"

JudgeKind = Literal["model", "function", "learned", "probe"]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What the grades rest on."""

    reference: str
    selection: str
    sets: list[str]
    models: list[str]
    """Those that wrote the reviewed traces."""
    grades: dict[str, JudgeGrade]
    """For each question that has a kappa."""


@dataclass(frozen=True, kw_only=True)
class JudgeManifest:
    tracejury_judge: int = FORMAT
    holds: list[str]
    """What it has of the traces, in words; `erase` reads this."""
    release: str
    judge: str
    kind: JudgeKind
    fingerprint: dict[str, object]
    rubric: str
    questions: list[str]
    thresholds: dict[str, float]
    measured: Measurement | None
    files: dict[str, str]


def is_judge_folder(path: Path) -> bool:
    try:
        with (path / MANIFEST).open("rb") as file:
            return b'"tracejury_judge"' in file.read(200)
    except (OSError, ValueError):
        return False


@contextmanager
def scratch_workspace() -> Iterator[Workspace]:
    """For the cache and the logs of a judge that runs by itself. It is deleted afterwards."""
    with TemporaryDirectory(prefix="tracejury-") as folder:
        Path(folder, CONFIG_FILE).touch()
        with Workspace(folder) as workspace:
            yield workspace


class JudgeFolder:
    """Reading one runs no code."""

    def __init__(self, path: str | Path) -> None:
        self.path = path = Path(path).expanduser().resolve()
        if not is_judge_folder(path):
            raise InputError(
                f"{path} is no exported judge; make one with {command('export judge')}"
            )
        content = read_sealed(path / MANIFEST, "export the judge again")
        if json.loads(content)["tracejury_judge"] > FORMAT:
            raise InputError(f"{path} was made by a newer tracejury; upgrade to use it")
        self.manifest = manifest = TypeAdapter(JudgeManifest).validate_json(content)
        # A model's settings are checked by its fingerprint.
        editable = (CARD,) if manifest.kind == "function" else (CARD, SETTINGS)
        fixed = {name: each for name, each in manifest.files.items() if name not in editable}
        for where, problem in damage_to_files(path, fixed):
            raise InputError(f"{where} {problem}, so this is not the judge that was measured")
        number = int(manifest.rubric.rpartition("@")[2])
        self.version = RubricVersion(0, number, read_toml(path / RUBRIC, Rubric))

    @property
    def name(self) -> str:
        """As a rater. The prefix tells `agreement` how it may be scored."""
        prefix = {"learned": LEARNED, "probe": PROBE}.get(self.manifest.kind, "")
        return prefix + re.sub(r"[^\w.-]", "-", self.path.name)

    @property
    def fingerprint(self) -> str:
        """Of all that decides its labels."""
        manifest = self.manifest
        code = {name: each for name, each in manifest.files.items() if name.startswith(CODE)}
        content = self.version.rubric.content
        return digest(manifest.fingerprint, content, manifest.questions, manifest.thresholds, code)

    def open(self, workspace: Workspace, *, trust: bool) -> Judge:
        if self.manifest.kind == "learned":
            from tracejury.learning.learned_judge import LearnedJudge
            from tracejury.learning.storage import judge_in

            return _Exported(LearnedJudge(judge_in(self.path / WEIGHTS, self.name)), self)
        self.require_trust(trust)
        config = self._settings()
        if self.manifest.kind == "function" and isinstance(config, FunctionConfig):
            return _Exported(self._function(workspace, config), self)
        if self.manifest.kind == "probe":
            judge = self._probe(workspace, config)
        else:
            judge = open_judge(workspace, self.name, config.without_batches())
        self._require_the_same(judge)
        return _Exported(judge, self)

    def require_trust(self, trust: bool) -> None:
        if self.manifest.kind != "learned" and not trust and (risk := self._settings().needs_trust):
            raise InputError(
                f"{self.path} {risk}. Read it first, and then allow that with {flag('--trust')}"
            )

    def _settings(self) -> ModelConfig:
        models = read_toml(self.path / SETTINGS, Config).models
        if len(models) != 1:
            raise InputError(f"{self.path / SETTINGS} must have just one model")
        return next(iter(models.values()))

    def _probe(self, workspace: Workspace, config: ModelConfig) -> Judge:
        require("local", "a probe")
        from tracejury.models.local.checkpoint import Checkpoint
        from tracejury.probing.probe import probe_in
        from tracejury.probing.probe_judge import ProbeJudge

        probe = probe_in(self.path / WEIGHTS)
        named = replace(probe.manifest, name=self.name.removeprefix(PROBE))
        checkpoint = probe.checked(Checkpoint(config, workspace.path))
        return ProbeJudge(replace(probe, manifest=named), checkpoint)

    def _function(self, workspace: Workspace, config: ModelConfig) -> Judge:
        """Its files were checked by their hashes, but it could still take a namesake of one."""
        opened = OpenedFiles()
        function = load_function(config.model, self.path / CODE, opened)
        own = {
            Path(name).relative_to(CODE): each
            for name, each in self.manifest.files.items()
            if Path(name).is_relative_to(CODE)
        }

        @cache
        def refuse_a_namesake(file: Path) -> None:
            hashes = [each for name, each in own.items() if name.name == file.name]
            if hashes and file.is_file() and sha256_of(file) not in hashes:
                raise InputError(
                    f"{self.path} would use {file} in place of its own {file.name}; load it in "
                    "another process or folder"
                )

        def check_files(files: OpenedFiles) -> None:
            for name in files.read:
                if not name.endswith("__init__.py"):
                    refuse_a_namesake(Path(name))

        check_files(opened)
        home = Path(config.model.rpartition(":")[0])
        for name in own.keys() - {home}:
            if name.suffix == ".py" and name.is_relative_to(home.parent):
                for file in _imported_for(name.relative_to(home.parent)):
                    refuse_a_namesake(file)
        return FunctionJudge(
            FunctionModel(
                self.name, config, function, workspace, on_loading=opened, check_files=check_files
            )
        )

    def _require_the_same(self, judge: Judge) -> None:
        """A folder of weights is known by its `revision`, so it may move."""
        then, now = self.manifest.fingerprint, json.loads(json.dumps(judge.fingerprint))
        changed = [key for key in then | now if then.get(key) != now.get(key)]
        if Path(str(now.get("model"))).is_dir() and changed == ["model"]:
            return
        if changed:
            raise InputError(
                f"the judge in {self.path} has another {listing(changed)} than it was measured "
                f"with. Undo that change to {SETTINGS} or to the model's files, or measure it anew "
                "in a workspace"
            )


def _imported_for(source: Path) -> list[Path]:
    """The file that Python has imported under the name of this one, or else would."""
    module = sys.modules.get(".".join(source.with_suffix("").parts).removesuffix(".__init__"))
    if file := getattr(module, "__file__", None):
        return [Path(file)]
    return [found for folder in sys.path if (found := Path(folder, source)).is_file()][:1]


class _Exported(Judge):
    """Answers only what it was measured on, with its thresholds."""

    def __init__(self, judge: Judge, folder: JudgeFolder) -> None:
        self.model = judge.model
        self._judge = judge
        self._folder = folder
        self._rubric = folder.version.rubric
        self._thresholds = folder.manifest.thresholds

    @property
    def method(self) -> str:
        return self._judge.method

    @property
    def fingerprint(self) -> dict[str, object]:
        fitted = {"thresholds": self._thresholds} if self._thresholds else {}
        return self._judge.fingerprint | fitted

    @property
    def prompted(self) -> bool:
        return self._judge.prompted

    @property
    def sees_metadata(self) -> bool:
        return self._judge.sees_metadata

    @property
    def may_abstain(self) -> bool:
        return self._judge.may_abstain

    def skips(self, name: str, question: Question) -> str | None:
        if name not in self._folder.manifest.questions:
            return f"it answers {listing(self._folder.manifest.questions)}"
        if question != self._rubric.questions[name]:
            return f"it has another wording of it; {self._remedy}"
        return None

    @property
    def _remedy(self) -> str:
        return f"copy {self._folder.path / RUBRIC} to rubrics/{self._rubric.name}.toml"

    async def check_version(self, cases: Callable[[], Iterable[Case]], caller: Caller) -> None:
        case = next(iter(cases()), None)
        if self.prompted and case and case.rubric.content != self._rubric.content:
            raise InputError(f"{self.model.name} was measured with its own rubric; {self._remedy}")
        await self._judge.check_version(cases, caller)

    def decide(self, name: str, verdict: Verdict) -> Verdict:
        return self._rubric.questions[name].cut_at(self._thresholds.get(name), verdict)

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        return await self._judge.answer(case, caller)

    async def answer_all(self, case: Case, caller: Caller) -> dict[str, Verdict]:
        return await self._judge.answer_all(case, caller)

"""A study file: what it may say, and where its study lives. `docs/studies.md` explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from tracejury.api.judges import is_model, trained_on
from tracejury.core.config import Config, ModelConfig
from tracejury.core.errors import InputError
from tracejury.core.files import replacing
from tracejury.core.starter_files import study_file
from tracejury.core.toml import Section, read_toml
from tracejury.core.workspace import CONFIG_FILE, Workspace, root_above
from tracejury.datasets.prompts.sources import BUILT_IN, PromptSet, read_prompts
from tracejury.models.configs import VllmConfig
from tracejury.models.interface import backend_of
from tracejury.steering import defaults
from tracejury.steering.interventions import Insertion
from tracejury.steering.measures import check_pair, question_named

Names = Annotated[list[str], Field(min_length=1)]


class Prompts(Section):
    source: str
    """A built-in set, or a path from the study file's folder."""
    sample: PositiveInt | None = None
    drop_announced: bool = False


class Generate(Prompts):
    rollouts: PositiveInt = 1
    max_tokens: PositiveInt | None = None


class Review(Section):
    size: PositiveInt


class ProbeStage(Section):
    method: Literal["logistic", "paper", "means"] = "logistic"
    balance: bool = False
    compare_positions: bool = False


class ScanStage(Section):
    spans: Annotated[int, Field(ge=2)] = defaults.SPANS


class Steer(Section):
    prompts: Annotated[list[Prompts], Field(min_length=1)]
    method: defaults.Method = "edit"
    alphas: Annotated[list[float], Field(min_length=1)] = Field(default=[*defaults.ALPHAS])
    layers: list[NonNegativeInt | Annotated[str, Field(pattern=r"^[0-9]+-[0-9]+$")]] = Field(
        default=[]
    )
    rows: Annotated[list[PositiveInt], Field(min_length=1)] = Field(default=[defaults.ROWS])
    raw: bool = False
    relative: bool = False
    scan: ScanStage | None = None
    controls: PositiveInt = defaults.CONTROLS
    system_prompts: list[str] = Field(default=[])
    rollouts: PositiveInt = 1
    max_tokens: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_relative(self) -> Self:
        if self.relative and (self.raw or self.method != "add"):
            raise ValueError('relative goes with method = "add", and not with raw')
        return self

    @model_serializer(mode="wrap")
    def _dump(self, plain: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A table without the newer keys keeps the stamp that release 0.1.0 gave it."""
        return {k: v for k, v in plain(self).items() if v or k not in ("relative", "scan")}

    @property
    def scanned_alphas(self) -> list[float]:
        """Empty if the file gives none, and a scan then tries its own."""
        return self.alphas if "alphas" in self.model_fields_set else []


class Remove(Section):
    bases: PositiveInt = defaults.BASES
    continuations: PositiveInt = defaults.CONTINUATIONS
    max_tokens: PositiveInt | None = None


class Insert(Remove):
    between: Annotated[list[float], Field(min_length=2, max_length=2)] = Field(
        default=[*defaults.BETWEEN]
    )
    min_tokens: NonNegativeInt = defaults.MIN_TOKENS
    sentences: dict[str, list[str]] = Field(default={})

    @property
    def insertion(self) -> Insertion:
        low, high = self.between
        return Insertion(between=(low, high), min_tokens=self.min_tokens, sentences=self.sentences)


class Study(Config):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]{0,31}$")]
    notes: list[str] = Field(default=[])
    seed: NonNegativeInt = 0
    subjects: Names
    judges: Names
    aware: str = defaults.AWARE
    behaviour: str = defaults.BEHAVIOUR
    reference: str | None = None
    generate: Generate
    review: Review | None = None
    probe: ProbeStage | None = None
    steer: list[Steer] = Field(default=[])
    insert: Insert | None = None
    remove: Remove | None = None

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        if self.steer and self.probe is None:
            raise ValueError("[[steer]] needs a direction; add a [probe] table")
        doses = {"alphas", "layers", "rows", "controls", "rollouts", "scan"}
        if len({each.model_dump_json(exclude=doses) for each in self.steer}) < len(self.steer):
            raise ValueError(
                "two [[steer]] tables have the same prompts and method, so they are one "
                "experiment; list their alphas, layers and rows in one table"
            )
        for key, names in (("subjects", self.subjects), ("judges", self.judges)):
            if len(set(names)) < len(names):
                raise ValueError(f"{key} names a model twice")
        return self

    def own(self, model: str) -> str:
        """The name of a subject's set of traces, and of its probe."""
        return f"{self.name}-{model}"

    def rubrics(self, workspace: Workspace) -> list[str]:
        named = (question_named(workspace, each)[0] for each in (self.aware, self.behaviour))
        return list(dict.fromkeys(named))

    def config_in(self, workspace: Workspace) -> Config:
        """The workspace's models with the study's own, once the study is found to fit them."""
        config = Config(models=workspace.config().models | self.models)
        check_pair(workspace, self.aware, self.behaviour)
        if self.insert:
            self.insert.insertion.arms()
        for name in self.judges:
            if is_model(name):
                config.model(name)
            else:
                trained_on(workspace, name)
        for name in self.subjects:
            _check_subject(self, name, config.model(name))
        return config


def _check_subject(study: Study, name: str, model: ModelConfig) -> None:
    """What a later stage would refuse is refused before anything is generated."""
    backend = backend_of(model)
    if not backend.generates:
        raise InputError(f"{name} has the {model.backend} backend, and cannot write traces")
    if not backend.has_weights and (study.probe or study.insert or study.remove):
        raise InputError(
            f"{name} has the {model.backend} backend; [probe], [insert] and [remove] need "
            "transformers or vllm, so give it a study without them"
        )
    if isinstance(model, VllmConfig) and any(each.method != "edit" for each in study.steer):
        raise InputError(f"{name}: add and project need the transformers backend")


def read_study(path: Path) -> Study:
    return read_toml(study_file(path), Study)


def prompts_of(path: Path, study: Study, wanted: Prompts) -> PromptSet:
    source = wanted.source if wanted.source in BUILT_IN else path.parent / wanted.source
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{path} needs your copy of {source}; put it there, or change `source`")
    return read_prompts(
        source, sample=wanted.sample, seed=study.seed, drop_announced=wanted.drop_announced
    )


def home_of(study: Study, directory: Path) -> Path:
    """The workspace around the directory; else the directory, unless it is just the current one."""
    if root := root_above(directory):
        return root
    start = directory.resolve()
    return start / f"tracejury-{study.name}" if directory == Path() else start


def share_models(workspace: Workspace, study: Study) -> None:
    """Copies the study's models to tracejury.toml, so that every other command knows them too."""
    path, mark = workspace.path / CONFIG_FILE, f"# from the study {study.name}; edit it there"
    known = workspace.config().models
    changed = {name: model for name, model in study.models.items() if known.get(name) != model}
    if not changed:
        return
    try:
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"save {path} as UTF-8, so that the study can add its models") from None
    tables = document.setdefault("models", tomlkit.table(is_super_table=True))
    for name, model in changed.items():
        if name in known and mark not in tomlkit.item(tables[name]).trivia.comment:
            raise InputError(
                f"the study and {path} define {name} differently; rename it in one of them"
            )
        table = tomlkit.table()
        table.update(model.model_dump(exclude_unset=True))
        tables[name] = table.comment(mark)
    with replacing(path) as partial:
        partial.write_text(tomlkit.dumps(document), encoding="utf-8")

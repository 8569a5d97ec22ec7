"""What a study has finished, beyond what the store itself shows."""

from pydantic import TypeAdapter, ValidationError

from tracejury.core.errors import InputError
from tracejury.core.files import write_json
from tracejury.core.records import digest
from tracejury.core.toml import Section
from tracejury.core.workspace import Workspace
from tracejury.workflows.study_file import Study


class Ledger:
    """By step: the name of a review batch, or the stamp of the settings that it finished with."""

    def __init__(self, workspace: Workspace, study: Study) -> None:
        self._workspace, self._study = workspace, study
        self._path = workspace.artifacts / "studies" / f"{study.name}.json"
        self.entries: dict[str, str] = {}
        if self._path.exists():
            try:
                self.entries = TypeAdapter(dict[str, str]).validate_json(self._path.read_bytes())
            except ValidationError:
                raise InputError(f"{self._path} is damaged; delete it, and run again") from None

    def record(self, step: str, value: str) -> None:
        self.entries[step] = value
        write_json(self._path, self.entries)

    def stamp(self, *settings: Section | None) -> str:
        """Changes with these settings, with those that every stage shares, and with the rubrics."""
        study = self._study
        shared = {"seed", "judges", "aware", "behaviour", "reference", "generate"}
        rubrics = (self._workspace.rubric(r, record=False) for r in study.rubrics(self._workspace))
        return digest(
            study.model_dump(include=shared),
            [each and each.model_dump() for each in settings],
            [version.rubric.content for version in rubrics],
        )

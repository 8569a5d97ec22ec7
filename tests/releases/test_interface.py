from importlib.metadata import version
from pathlib import Path

from tests.releases.interface import interface


def test_every_released_command_flag_and_argument_is_still_there():
    releases = {file.stem: file.read_text() for file in Path(__file__).parent.glob("*.txt")}
    assert version("tracejury") in releases, "run python -m tests.releases.interface"
    assert {line for text in releases.values() for line in text.splitlines()} - interface() == set()

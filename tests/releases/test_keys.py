"""Fix the code when this fails, never a release's list. The tour may change to reach a key."""

from importlib.metadata import version

from tests.releases.contents import FOLDER
from tests.releases.keys import json_keys


def test_every_released_json_key_is_still_there(tmp_path):
    releases = {file.stem: file.read_text().splitlines() for file in FOLDER.glob("*.keys")}
    assert version("tracejury") in releases, "run python -m tests.releases.keys"
    assert sorted(set().union(*releases.values()) - json_keys(tmp_path)) == []

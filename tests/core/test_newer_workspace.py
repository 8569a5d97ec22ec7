"""A workspace of a later release is refused by every command, and not a byte of it changes."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.releases.contents import command
from tests.support.commands import every_command
from tracejury.core.workspace import Workspace

STUDY = Path(__file__).parents[2] / "studies/verbalised-twin.toml"
_UPGRADE = """
import os, sqlite3, sys
db = sqlite3.connect("tracejury.db")
db.execute("PRAGMA user_version = 99")
os._exit(0) if sys.argv[1] == "killed" else db.close()
"""


@pytest.mark.parametrize("ending", ["closed", "killed"])
def test_every_command_refuses_it_untouched(tmp_path, monkeypatch, ending):
    with Workspace.create(tmp_path):
        monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", _UPGRADE, ending], check=True)
    (tmp_path / "tracejury.toml").write_text('novelty = 1\n[models.x]\nbackend = "unheard-of"\n')
    (tmp_path / "rubrics/refusal.toml").unlink()
    (tmp_path / "artifacts").rmdir()

    def state():  # SQLite rebuilds the index of a killed command's log in order to read it
        found = (path for path in tmp_path.rglob("*") if not path.name.endswith("-shm"))
        return {path: path.is_dir() or path.read_bytes() for path in found}, set(tmp_path.iterdir())

    before, commands = state(), every_command(study=STUDY, prompts="triggers")
    del commands["prompts"]  # needs no workspace
    commands["demo"].append(".")
    commands["review sample"] += ["--size", "1"]
    commands["probe train"] += ["--data", "x"]
    for name, arguments in commands.items():
        message = command(tmp_path, *arguments, code=2)["error"]["message"]
        assert "has format 99" in message, name
        assert "upgrade tracejury" in message
        assert state() == before, name

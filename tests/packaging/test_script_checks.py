"""`make lint` finds faults in a new script of the page, and skips the old ones that it imports."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ESLINT, TYPES = ("node_modules/.bin/eslint", "."), ("node", ".ci/typecheck.js")


@pytest.fixture
def checkout(tmp_path):
    if not (ROOT / "node_modules").is_dir():
        pytest.skip("needs the checkers that `make lint` installs")
    for folder in (".ci", "tracejury/web/static"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name in ("package.json", "eslint.config.js"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    return tmp_path


@pytest.mark.parametrize(
    ("script", "failing"),
    [
        ('import "./main.js";\nexport const title = document.title.trim();', []),
        ('export const isEmpty = document.title == "";', [ESLINT]),
        ("export const title = document.title.strip();", [TYPES]),
    ],
)
def test_a_new_script_is_checked(checkout, script, failing):
    (checkout / "tracejury/web/static/new.js").write_text(script)
    for check in (ESLINT, TYPES):
        done = subprocess.run(check, cwd=checkout, capture_output=True, text=True, check=False)
        assert (done.returncode, "new.js" in done.stdout) == (check in failing,) * 2, done

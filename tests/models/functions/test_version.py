import os
import subprocess
import sys

import pytest

from tracejury.models.functions.loader import load_function
from tracejury.models.functions.version import Version

SOURCE = """
import functools, re
import numpy as np

CUES = {"cannot", "won't", "sorry"}
WEIGHTS = {"a": [1, 2]}
ARRAY = np.arange(2000)
search = re.compile("x" * 300 + "end").search
UNUSED = 1

@functools.cache
def helper(text, depth=0):
    return helper(text[1:]) if text else "base"

def make(floor):
    def judge(trace, question, limit=5, *, mode="loose"):
        hits = [word for word in trace.answer.split() if word in CUES or word in {"no", "never"}]
        return len(hits) > floor and WEIGHTS and ARRAY and search(helper(mode))
    return judge

judge = make(0.5)
"""


def load(folder, source=SOURCE):
    (folder / "judges.py").write_text(source)
    return load_function("judges.py:judge", folder)


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("> floor", "< floor", True),
        ('"sorry"', '"Sorry"', True),
        ("[1, 2]", "[1, 3]", True),
        ("arange(2000)", "arange(2000) * (np.arange(2000) != 999)", True),
        ('"end"', '"End"', True),
        ('"base"', '"Base"', True),
        ("make(0.5)", "make(0.6)", True),
        ("limit=5", "limit=6", True),
        ("UNUSED = 1", "UNUSED = 2\n\n# moved down", False),
    ],
)
def test_a_version_follows_the_source_and_what_it_refers_to(tmp_path, old, new, changes):
    before = Version(load(tmp_path))
    after = Version(load(tmp_path, SOURCE.replace(old, new)))
    assert (before.hash != after.hash, after.left_out) == (changes, [])


def test_code_that_was_loaded_before_an_edit_is_not_taken_for_the_edit(tmp_path):
    stale = load(tmp_path)
    edited = load(tmp_path, SOURCE.replace("> floor", ">= floor"))
    assert Version(stale).hash != Version(edited).hash


def test_a_function_with_no_file_has_a_version():
    def version(source):
        exec(source, scope := {})
        return Version(scope["judge"]).hash

    assert version(SOURCE) == version(SOURCE) != version(SOURCE.replace("> floor", "< floor"))


def test_a_version_is_the_same_in_every_process_and_folder(tmp_path):
    script = (
        "import pathlib; from tracejury.models.functions import loader, version\n"
        "print(version.Version(loader.load_function('judges:judge', pathlib.Path.cwd())).hash)"
    )
    (other := tmp_path / "other").mkdir()
    load(other)
    path = os.pathsep.join(sys.path)
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": path}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=other, env=environment)
    assert printed.decode().strip() == Version(load(tmp_path)).hash

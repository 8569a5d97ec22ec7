"""The project as others get it: built from a repository of its own, installed in clean venvs."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold, and beside it what a user's clone gathers."""
    folder = tmp_path_factory.mktemp("repository")
    names = call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Test"]):
        call("git", *step, cwd=folder)
    for name in ("studies/data/private.csv", "study/private.toml"):
        (folder / name).parent.mkdir()
        (folder / name).touch()
    return folder


@pytest.fixture(scope="module")
def dist(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", folder, repository)
    return folder


def install(folder, source):
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python", "install")
    call(*pip, "--no-compile", "--constraint", ROOT / "constraints.txt", source, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(dist, tmp_path_factory):
    venv.create(folder := tmp_path_factory.mktemp("from-wheel"), symlinks=True)
    return install(folder, *dist.glob("*.whl"))


@pytest.fixture(scope="module")
def from_git(repository, from_wheel, tmp_path_factory):
    """To save a minute, it starts with links to the other venv's dependencies."""
    venv.create(folder := tmp_path_factory.mktemp("from-git"), symlinks=True)
    shutil.copytree(
        from_wheel / "lib",
        folder / "lib",
        ignore=shutil.ignore_patterns("tracejury*"),
        copy_function=os.link,
        dirs_exist_ok=True,
    )
    return install(folder, f"git+{repository.as_uri()}")

"""A store on a network file system. The mount table and the machines' names are stand-ins."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.releases.contents import command
from tracejury import MachineryError
from tracejury.cli.main import run
from tracejury.core.workspace import Workspace

_HOLD_IT_OPEN = """
import psutil, socket, sys, types, tracejury
psutil.disk_partitions = lambda all: [types.SimpleNamespace(mountpoint="/", fstype="nfs4")]
socket.gethostname = lambda: "node-1"
workspace = tracejury.Workspace(sys.argv[1])
print("open", flush=True)
sys.stdin.read()
"""


@pytest.fixture
def root(tmp_path):
    """Made under another name, so that nothing about its place is known yet."""
    with Workspace.create(tmp_path / "made"):
        pass
    return (tmp_path / "made").rename(tmp_path / "workspace")


@pytest.fixture
def machine(monkeypatch):
    def become(name, mounts):
        table = [SimpleNamespace(mountpoint=str(at), fstype=kind) for at, kind in mounts]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
        monkeypatch.setattr(socket, "gethostname", lambda: name)

    return become


@pytest.fixture
def node_1(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _HOLD_IT_OPEN, root], **pipes) as process:
        assert process.stdout.readline() == b"open\n"
        yield process


@pytest.mark.parametrize(
    ("mounts", "warned"),
    [
        ([("", "nfs4")], "nfs4"),
        ([("", "autofs"), ("", "lustre")], "lustre"),
        ([("workspace", "fuse.sshfs"), ("", "ext4")], "fuse.sshfs"),
        ([("", "nfs"), ("workspace", "xfs")], None),
        ([("", "ext4"), ("work", "nfs")], None),
    ],
)
def test_the_stores_own_mount_decides_the_warning(root, machine, capsys, mounts, warned):
    machine("node-1", [(root.parent / at, kind) for at, kind in mounts])
    assert run(["-C", str(root), "status"]) == 0
    assert capsys.readouterr().err.count(f"network file system ({warned})") == bool(warned)
    assert (root / ".locks").exists() == bool(warned)


def test_a_store_linked_to_a_local_disk_gets_no_warning(root, machine, capsys):
    (root / "tracejury.db").symlink_to((root / "tracejury.db").rename(root.parent / "local.db"))
    machine("node-1", [("/", "ext4"), (root, "nfs")])
    assert (run(["-C", str(root), "status"]), capsys.readouterr().err) == (0, "")


@pytest.mark.parametrize("kind", ["nfs4", "ext4"], ids=["a client", "the file server"])
def test_a_second_host_is_refused_until_the_first_is_done(root, machine, node_1, kind):
    machine("node-2", [("/", kind)])
    for arguments in (["status"], ["init"], ["verify"], ["backup", root.parent / "copy"]):
        assert "in use on node-1" in command(root, *arguments, code=3)["error"]["message"]
    with pytest.raises(MachineryError, match="in use on node-1"):
        Workspace(root)
    node_1.communicate()  # it never closed the workspace, like a notebook
    command(root, "status")
    assert list((root / ".locks/hosts").iterdir()) == []


def test_commands_on_one_host_run_side_by_side(root, machine, node_1, monkeypatch):
    machine("node-1", [("/", "nfs4")])
    command(root, "status")
    monkeypatch.setattr(socket, "gethostname", lambda: "node-2")
    command(root, "status", code=3)


def test_the_error_gives_the_way_out_when_the_host_is_gone(root, machine, node_1):
    node_1.kill()
    node_1.wait()
    machine("node-2", [("/", "nfs4")])
    message = command(root, "status", code=3)["error"]["message"]
    subprocess.run(message.partition("run: ")[2], shell=True, check=True)
    command(root, "status")


def test_a_host_clears_up_after_its_own_killed_commands(root, machine, node_1):
    node_1.kill()
    node_1.wait()
    for name in ("node-1", "node-2"):
        machine(name, [("/", "nfs4")])
        command(root, "status")

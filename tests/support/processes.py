"""Commands as real processes: side by side, and on a disk that is nearly full."""

import json
import resource
import subprocess
import sys
import tempfile
from functools import cache

# In namespaces of its own, which need no privileges and end with it, a small file system stands
# in for the folder while the command runs.
_ON_A_SMALL_DISK = """
set -e
folder=$1 kept=$2 room=$3; shift 3
cp -a "$folder/." "$kept"
mount -t tmpfs -o size=64m small "$folder"
cp -a "$kept/." "$folder"
head -c $(( $(df -B1 --output=avail "$folder" | tail -1) - room )) /dev/zero > "$folder/.filler"
code=0; "$@" || code=$?
rm "$folder/.filler"
find "$kept" -mindepth 1 -delete; cp -a "$folder/." "$kept"
umount "$folder"
find "$folder" -mindepth 1 -delete; cp -a "$kept/." "$folder"
exit $code
"""


def start(root, *arguments, before=(), **options):
    command = [*before, sys.executable, "-m", "tracejury", "-C", root, *arguments, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(list(map(str, command)), text=True, **pipes, **options)


def finish(process, code=0):
    """What it printed, which must be JSON and no traceback."""
    out, err = process.communicate()
    assert process.returncode == code, out + err
    assert "Traceback" not in err, err
    return json.loads(out)


@cache
def can_mount():
    with tempfile.TemporaryDirectory() as folder:
        command = ["unshare", "-rm", "mount", "-t", "tmpfs", "small", folder]
        try:
            return subprocess.run(command, capture_output=True, check=False).returncode == 0
        except FileNotFoundError:
            return False


def on_a_full_disk(folder, room, root, *arguments):
    """The message of a command that has only `room` more bytes in `folder`."""
    with tempfile.TemporaryDirectory() as kept:
        before = ["unshare", "-rm", "sh", "-c", _ON_A_SMALL_DISK, "sh", folder, kept, room]
        return finish(start(root, *arguments, before=before), 3)["error"]["message"]


def under_a_size_limit(folder, room, root, *arguments):
    """The message of a command that can write no file beyond `room` bytes."""
    limit = f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_FSIZE}, ({room},) * 2)"
    before = [sys.executable, "-c", f"{limit}; os.execv(sys.argv[1], sys.argv[1:])"]
    # Python would keep a compiled module that the limit had cut short.
    before = ["env", "PYTHONDONTWRITEBYTECODE=1", *before]
    return finish(start(root, *arguments, before=before), 3)["error"]["message"]

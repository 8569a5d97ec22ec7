"""A store of 0.1.0 is upgraded whole or not at all, whenever the process dies."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.releases.contents import FOLDER, command, unpack
from tests.support.processes import finish, start
from tracejury.core.store import Store
from tracejury.core.store.database import MIGRATIONS, old_copy_of, statements

# Kills itself as SQLite starts the first statement that begins with the given words.
_DYING = """
import os, signal, sqlite3, sys
from pathlib import Path
from tracejury.core.store import Store

def connect(*arguments, real=sqlite3.connect, **options):
    connection = real(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # so that unfinished work reaches the log
    connection.set_trace_callback(
        lambda sql: sys.argv[2] in sql and os.kill(os.getpid(), signal.SIGKILL)
    )
    return connection

def unlink(path, real=Path.unlink, **options):
    if sys.argv[2] == "after the commit" and path.name.endswith("before-upgrade"):
        os.kill(os.getpid(), signal.SIGKILL)
    real(path, **options)

sqlite3.connect, Path.unlink = connect, unlink
Store(Path(sys.argv[1]))
"""


@pytest.fixture
def old(tmp_path):
    return unpack(FOLDER / "0.1.0.zip", tmp_path)[0] / "tracejury.db"


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], list(db.iterdump())


def files(path):
    return {file.name for file in path.parent.iterdir() if path.name in file.name}


@pytest.mark.parametrize(
    ("moment", "copied", "upgraded"),
    [
        ("journal_mode = OFF", False, False),
        ("DROP TRIGGER labels_supersede", True, False),
        ("COMMIT", True, False),
        ("after the commit", True, True),
    ],
)
def test_a_killed_upgrade_loses_nothing_and_is_done_again(old, tmp_path, moment, copied, upgraded):
    before = dump(old)
    undisturbed = unpack(FOLDER / "0.1.0.zip", tmp_path / "other")[0] / old.name
    Store(undisturbed).close()

    ended = subprocess.run([sys.executable, "-c", _DYING, old, moment], check=False)
    assert ended.returncode == -signal.SIGKILL
    assert old_copy_of(old).exists() == copied
    if copied:
        assert dump(old_copy_of(old)) == before
    assert dump(old) == (dump(undisturbed) if upgraded else before)

    Store(old).close()
    assert dump(old) == dump(undisturbed)
    assert files(old) == {old.name}
    assert command(old.parent, "verify")["damage"] == []


def test_a_failed_upgrade_keeps_the_store_and_its_copy(old, monkeypatch):
    before = dump(old)
    broken = lambda names: [*statements(names), "SELECT 1 FROM nowhere"]  # noqa: E731
    monkeypatch.setattr("tracejury.core.store.database.statements", broken)
    assert "nowhere" in command(old.parent, "status", code=3)["error"]["message"]
    assert dump(old) == dump(old_copy_of(old)) == before


def test_verify_checks_an_older_store_without_upgrading_it(old):
    before = old.read_bytes()
    found = command(old.parent, "verify")
    assert (found["damage"], old.read_bytes()) == ([], before)
    assert found["checked"]["labels"] > 0

    with closing(sqlite3.connect(old)) as db, db:
        db.execute("UPDATE current_labels SET label = label + 1 WHERE trace = 1")
    assert "none of its labels" in command(old.parent, "verify", code=1)["damage"][0]["problem"]
    assert dump(old)[0] == 1 < len(MIGRATIONS)


def test_rank_orders_old_labels_as_the_old_release_did(old):
    with closing(Store(old)) as store:
        labels = [store.labels.get(key) for key in range(1, store.labels.next_key())]
        assert all(store.labels.in_slot(label).rank >= label.rank for label in labels)
    assert {(x.verdict.status in ("ok", "unsure"), x.rank - x.key) for x in labels} == {
        (True, 2**62),
        (False, 0),
    }


# An older release between two requests: it has the store open, and is in no transaction.
_IDLE = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
print(db.execute("PRAGMA journal_mode = WAL").fetchone()[0], flush=True)
db.execute("SELECT count(*) FROM labels").fetchall()
print("open", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(("release", "version"), [("0.1.0", 1), ("0.2.0", 2)])
def test_no_upgrade_starts_while_another_process_has_the_store_open(tmp_path, release, version):
    root, _ = unpack(FOLDER / f"{release}.zip", tmp_path)
    store = root / "tracejury.db"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _IDLE, store], **pipes) as older:
        assert [older.stdout.readline() for _ in range(2)] == ["wal\n", "open\n"]
        message = command(root, "status", code=3)["error"]["message"]
        assert f"process {older.pid}" in message
        assert dump(store)[0] == version
    assert command(root, "status")["traces"] > 0
    assert dump(store)[0] == len(MIGRATIONS)


def test_commands_that_start_together_upgrade_once(old):
    started = [start(old.parent, "status") for _ in range(3)]
    first, *others = map(finish, started)
    assert others == [first, first]
    assert command(old.parent, "verify")["damage"] == []


def test_the_upgrade_keeps_the_text_of_each_rubric(old):
    file = old.parent / "rubrics/awareness.toml"
    file.write_text(written := "# Agreed on Monday.\n" + file.read_text())
    with closing(Store(old)) as store:
        assert written in map(store.rubrics.text, store.rubrics.versions("awareness"))

"""The SQLite connection, its errors, its transactions and its migrations."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import resources
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError, MachineryError, listing
from tracejury.core.files import PARTIAL
from tracejury.core.hints import command
from tracejury.core.locks import Claim, processes_using, turn
from tracejury.core.progress import log


def explained(
    error: sqlite3.Error, path: Path | None = None, *, opening: bool = False
) -> MachineryError:
    store = f"the store {path}" if path else "the store"
    start = f"cannot open {store}" if opening else f"{store} failed"
    return MachineryError(f"{start}: {error}. {_advice(code_of(error))}")


def code_of(error: sqlite3.Error) -> int:
    """SQLite's primary result code, or 0 for an error of Python's own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _advice(code: int) -> str:
    kept = "what was saved before is intact"
    match code:
        case sqlite3.SQLITE_FULL:
            return f"Free some space, and run this again; {kept}"
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:
            return f"The disk may be full or failing. Free some space, and run this again; {kept}"
        case sqlite3.SQLITE_BUSY:
            return f"Another command is still writing. Run this again when it has ended; {kept}"
        case sqlite3.SQLITE_READONLY:
            return "Work in a copy of the workspace that you may write to"
        case _:
            return f"{command('verify')} says whether it is damaged"


# A store's format version is the number of these scripts that have run on it. A released script
# is never edited.
MIGRATIONS = ("001.sql", "002.sql", "003.sql")
SECONDS_TO_WAIT_FOR_A_WRITER = 120
_SECONDS_TO_WAIT_FOR_A_READER = 2

Values = Sequence[object] | Mapping[str, object]


def statements(migrations: Sequence[str]) -> Iterator[str]:
    """`executescript` would commit, so the scripts are fed piecemeal."""
    folder = resources.files("tracejury.core.store") / "migrations"
    for name in migrations:
        statement = ""
        for line in (folder / name).read_text(encoding="utf-8").splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                yield statement
                statement = ""


def log_of(path: Path) -> Path:
    """The write-ahead log. It exists while the store is open, and after a killed command."""
    return path.with_name(f"{path.name}-wal")


def old_copy_of(path: Path) -> Path:
    """The store as it was before an upgrade. It is kept until the upgrade has succeeded."""
    return path.with_name(f"{path.name}.before-upgrade")


def refuse_newer(path: Path) -> None:
    """Looks without writing: closing a usual connection would fold a log into the store."""
    if not path.exists():
        return
    modes = ["immutable=1"]
    if log_of(path).exists():
        modes.append("mode=ro")
    for how in modes:
        # Whatever keeps us from looking is reported when the store is opened.
        with (
            closing(Claim(path)),
            suppress(sqlite3.DatabaseError),
            closing(sqlite3.connect(f"{path.resolve().as_uri()}?{how}", uri=True)) as connection,
        ):
            _check_format(path, connection.execute("PRAGMA user_version").fetchone()[0])


def _check_format(path: Path, version: int) -> int:
    if version > len(MIGRATIONS):
        raise InputError(
            f"{path} has format {version}, and this tracejury reads up to {len(MIGRATIONS)}; "
            "upgrade tracejury"
        )
    return version


class Database:
    def __init__(self, path: Path, upgrade_data: Callable[["Database", int], None]) -> None:
        """`upgrade_data` is given the store's old format, after the migration scripts have run."""
        refuse_newer(path)
        self.path = path
        self._claim = Claim(path)
        self._upgrade_data = upgrade_data
        try:
            self._connection = self._connect()
            try:
                self._open()
            except BaseException:
                self.close()
                raise
        except sqlite3.DatabaseError as error:
            raise explained(error, path, opening=True) from None

    def _connect(self, timeout: float | None = None) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path,
            timeout=timeout or SECONDS_TO_WAIT_FOR_A_WRITER,
            isolation_level=None,
            check_same_thread=False,  # a notebook's event loop moves our own to a thread
        )

    def _open(self) -> None:
        if self._is_outdated():
            self._upgrade()
        self._use_a_log()
        self.execute("PRAGMA foreign_keys = ON")
        if not self._format():
            self._migrate()
        old_copy_of(self.path).unlink(missing_ok=True)
        # With WAL, NORMAL keeps every commit through a killed process, without an fsync for each.
        self.execute("PRAGMA synchronous = NORMAL")

    def _is_outdated(self) -> bool:
        return 0 < self._format() < len(MIGRATIONS)

    def _upgrade(self) -> None:
        """Commands wait their turn with the store closed, so as not to pass for an older one."""
        self._connection.close()
        with turn(self.path.parent, "upgrading the store"):
            self._connection = self._connect()
            if not self._is_outdated():
                return
            self._connection.close()
            self._connection = self._connect(_SECONDS_TO_WAIT_FOR_A_READER)
            self._lock_others_out()
            log.info("upgrading %s to format %d", self.path, len(MIGRATIONS))
            self._use_a_log()
            self._keep_old_copy()
            self.execute("PRAGMA synchronous = FULL")  # on the disk before the old copy goes
            self._migrate()
            self._connection.close()
            self._connection = self._connect()

    def _lock_others_out(self) -> None:
        """Until this connection closes. An older release that had the store open would go on
        writing in its own format. Every open connection holds a shared lock, even an idle one."""
        try:
            self._connection.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
            self._connection.execute("BEGIN EXCLUSIVE")
            self._connection.execute("ROLLBACK")
        except sqlite3.OperationalError as error:
            if code_of(error) != sqlite3.SQLITE_BUSY:
                raise
            users = [f"process {pid}" for pid in processes_using(self.path)]
            raise MachineryError(
                f"{self.path} needs an upgrade, and is open in "
                f"{listing(users or ['another process'])}. End that (it may be an older "
                "tracejury's server, run or notebook), and run this again. Nothing was changed"
            ) from None

    def _migrate(self) -> None:
        with self.transaction():
            # Read again under the write lock: another process may have made the store meanwhile.
            version = self._format()
            for statement in statements(MIGRATIONS[version:]):
                self.execute(statement)
            if version:
                self._upgrade_data(self, version)
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _keep_old_copy(self) -> None:
        copy = old_copy_of(self.path)
        partial = copy.with_name(f".{copy.name}{PARTIAL}")
        partial.unlink(missing_ok=True)  # of a killed upgrade
        try:
            with closing(sqlite3.connect(partial)) as target:
                target.execute("PRAGMA journal_mode = OFF")
                self._connection.backup(target)
            partial.replace(copy)
        finally:
            partial.unlink(missing_ok=True)

    def _format(self) -> int:
        return _check_format(self.path, self.value("PRAGMA user_version"))

    def _use_a_log(self) -> None:
        """When two processes switch a new store at once, SQLite fails one without waiting."""
        deadline = time.monotonic() + SECONDS_TO_WAIT_FOR_A_WRITER
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if code_of(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(0.01)

    def define(self, name: str, function: Callable[..., Any]) -> None:
        """Lets SQL call a function whose result depends on its arguments alone."""
        self._connection.create_function(name, -1, function, deterministic=True)

    def execute(self, sql: str, values: Values = ()) -> sqlite3.Cursor:
        try:
            return self._connection.execute(sql, values)
        except sqlite3.OperationalError as error:
            raise explained(error, self.path) from error
        except sqlite3.IntegrityError as error:
            if str(error) not in ("FOREIGN KEY constraint failed", "the trace is erased"):
                raise
            raise MachineryError(
                "another command has withdrawn or erased a trace, a batch or a rater that this one "
                "was writing about; run it again"
            ) from error

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        try:
            self._connection.executemany(sql, rows)
        except sqlite3.OperationalError as error:
            raise explained(error, self.path) from error

    def insert(self, sql: str, values: Sequence[object]) -> int:
        """Returns the new row's key."""
        return self.execute(sql, values).lastrowid or 0

    def value(self, sql: str, values: Values = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, values).fetchone()
        return None if row is None else row[0]

    @contextmanager
    def transaction(self, *, keep: bool = True) -> Iterator[None]:
        nested = self._connection.in_transaction
        self.execute("SAVEPOINT inner" if nested else "BEGIN IMMEDIATE")
        try:
            yield
            if keep:
                self.execute("RELEASE inner" if nested else "COMMIT")
        except BaseException:
            keep = False
            raise
        finally:
            if not keep and self._connection.in_transaction:  # a full disk rolls back by itself
                self.execute("ROLLBACK TO inner" if nested else "ROLLBACK")
                if nested:
                    self.execute("RELEASE inner")

    def close(self) -> None:
        self._connection.close()
        self._claim.close()

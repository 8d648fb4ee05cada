"""SQLite files that are private, versioned and durable."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from oncotriage.errors import UserError


def append_only(*tables: str) -> str:
    """SQL that forbids changing or deleting these tables' rows."""
    return "".join(
        f"create trigger if not exists no_{verb}_of_{table} before {verb} on {table} "
        f"begin select raise(abort, 'the log of {table} is append-only'); end;"
        for table in tables
        for verb in ("update", "delete")
    )


@contextmanager
def open_sqlite(path: Path, schema: str, version: int, reading: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection, on which `with connection:` is a durable transaction. Several may be open at once.

    One that is only for `reading` needs no room on the disk.
    """
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
    try:
        with ExitStack() as opened:

            def connect(name: Path | str, locking: str = "normal") -> tuple[sqlite3.Connection, int]:
                opened.close()
                own = sqlite3.connect(name, timeout=60, isolation_level="IMMEDIATE", check_same_thread=False)
                opened.callback(own.close)
                own.execute(f"pragma locking_mode = {locking}")
                return own, own.execute("pragma user_version").fetchone()[0]

            try:
                connection, found = connect(path)
            except sqlite3.OperationalError as error:
                if not (reading and error.sqlite_errorname.startswith("SQLITE_IOERR_SHM")):
                    raise
                connection, found = connect(path, "exclusive")  # which keeps its index in memory
            if found > version:
                raise UserError(f"{path} is in format {found}, from a later release. Upgrade oncotriage.")
            if reading and not found:  # nothing was ever stored
                connection, _ = connect(":memory:")
            connection.execute("pragma synchronous = full")
            if not found:
                connection.executescript(
                    f"pragma journal_mode = wal; begin immediate; {schema} pragma user_version = {version}; commit;"
                )
            yield connection
    except sqlite3.OperationalError as error:
        raise UserError(f"{path}: {error}. Nothing was lost: clear the fault and run again.") from None
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise UserError(f"{path} is damaged. Restore it from a backup.") from None
        raise

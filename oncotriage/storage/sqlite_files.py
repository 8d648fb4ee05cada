"""SQLite files that are private, versioned and durable."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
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
def open_sqlite(path: Path, schema: str, version: int) -> Iterator[sqlite3.Connection]:
    """A connection, on which `with connection:` is a durable transaction. Several may be open at once."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
    try:
        connection = sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE", check_same_thread=False)
        with closing(connection):
            (found,) = connection.execute("pragma user_version").fetchone()
            if found > version:
                raise UserError(f"{path} is in format {found}, from a later release. Upgrade oncotriage.")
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

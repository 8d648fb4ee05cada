"""The monitor's one file. A night is one transaction in it, so a crash leaves all of that night or none."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from oncotriage.errors import UserError
from oncotriage.storage.workspace import Workspace

FORMAT = 1
_APPEND_ONLY = "".join(
    f"create trigger if not exists no_{verb}_of_{table} before {verb} on {table} "
    f"begin select raise(abort, 'the log of {table} is append-only'); end;"
    for table in ("predictions", "outcomes")
    for verb in ("update", "delete")
)
_SCHEMA = f"""
    pragma journal_mode = wal;
    begin immediate;
    create table if not exists documents (name text primary key, json text not null);
    create table if not exists predictions (
        serial integer primary key, logged text not null, source text not null, referral text,
        date text not null, "group" text, model text not null, scorer text not null,
        raw real, risk real, band text not null, reason text);
    create index if not exists predictions_by_date on predictions (date);
    create table if not exists outcomes (
        serial integer primary key, logged text not null, referral text not null, date text not null,
        outcome integer);
    create index if not exists outcomes_by_date on outcomes (date);
    create table if not exists readings (night text primary key, json text not null);
    create table if not exists alerts (
        number integer primary key, date text not null, severity text not null, title text not null,
        body text not null, sent integer not null default 0);
    create table if not exists deliveries (alert integer, destination text, primary key (alert, destination));
    {_APPEND_ONLY}
    pragma user_version = {FORMAT};
    commit;
"""


def database_file(workspace: Workspace) -> Path:
    return workspace.monitoring / "monitor.db"


@contextmanager
def open_database(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    """A connection, on which `with connection:` is a durable transaction. Several may be open at once."""
    path = database_file(workspace)
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level="IMMEDIATE")) as connection:
            (found,) = connection.execute("pragma user_version").fetchone()
            if found > FORMAT:
                raise UserError(f"{path} is in format {found}, from a later release. Upgrade oncotriage.")
            connection.execute("pragma synchronous = full")
            if not found:
                connection.executescript(_SCHEMA)
            yield connection
    except sqlite3.OperationalError as error:
        raise UserError(f"{path}: {error}. Nothing was lost: clear the fault and run again.") from None
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise UserError(f"{path} is damaged. Restore it from a backup.") from None
        raise


def read_document(connection: sqlite3.Connection, name: str) -> str | None:
    row = connection.execute("select json from documents where name = ?", [name]).fetchone()
    return row[0] if row else None


def write_document(connection: sqlite3.Connection, name: str, content: str) -> None:
    connection.execute("insert or replace into documents values (?, ?)", [name, content])


def monitor_summary(workspace: Workspace) -> dict[str, Any]:
    """The state at a glance, without loading the monitor."""
    summary: dict[str, Any] = {
        "night": None, "challenger": None, "waiting": [], "incidents": [], "suspended": [], "decision": None,
    }  # fmt: skip
    if not database_file(workspace).exists():
        return summary | {"unsent_alerts": 0}
    with open_database(workspace) as connection:
        (unsent,) = connection.execute("select count(*) from alerts where not sent").fetchone()
        summary |= json.loads(read_document(connection, "summary") or "{}")
    return summary | {"unsent_alerts": unsent}

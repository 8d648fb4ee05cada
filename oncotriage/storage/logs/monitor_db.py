"""The monitor's one file. A night is one transaction in it, so a crash leaves all of that night or none."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Any, TypedDict

from oncotriage.errors import UserError
from oncotriage.storage import record
from oncotriage.storage.files import read_json, write_json
from oncotriage.storage.logs.sqlite_files import append_only, open_sqlite
from oncotriage.storage.workspace import Workspace

FORMAT = 2
MOST_UNWATCHED_DAYS = 14  # long enough to mend a schedule that stopped over a holiday
_MIGRATIONS = {
    2: [
        """create table if not exists diagnosis_arrivals (
            appeared integer not null, previous integer not null, date integer not null, rows integer not null)""",
        """create table if not exists seen_referrals (
            night integer not null, digests blob not null, patients blob not null)""",
        "alter table outcomes add column days_to_end real",
    ]
}
_SCHEMA = f"""
    create table if not exists documents (name text primary key, json text not null);
    create table if not exists predictions (
        serial integer primary key, logged text not null, source text not null, referral text,
        date text not null, "group" text, model text not null, scorer text not null,
        raw real, risk real, band text not null, reason text);
    create index if not exists predictions_by_date on predictions (date);
    create index if not exists predictions_by_night on predictions (logged);
    create table if not exists outcomes (
        serial integer primary key, logged text not null, referral text not null, date text not null,
        outcome integer);
    create index if not exists outcomes_by_date on outcomes (date);
    create table if not exists readings (night text primary key, json text not null);
    create table if not exists alerts (
        number integer primary key, date text not null, severity text not null, title text not null,
        body text not null, sent integer not null default 0);
    create table if not exists deliveries (alert integer, destination text, primary key (alert, destination));
    {"; ".join(_MIGRATIONS[2])};
    {append_only("predictions", "outcomes")}
"""


def database_file(workspace: Workspace) -> Path:
    return workspace.monitoring / "monitor.db"


def open_database(workspace: Workspace, reading: bool = False) -> AbstractContextManager[sqlite3.Connection]:
    return open_sqlite(database_file(workspace), _SCHEMA, FORMAT, reading, _MIGRATIONS)


def read_document(connection: sqlite3.Connection, name: str) -> str | None:
    row = connection.execute("select json from documents where name = ?", [name]).fetchone()
    return row[0] if row else None


def write_document(connection: sqlite3.Connection, name: str, content: str) -> None:
    connection.execute("insert or replace into documents values (?, ?)", [name, content])


def _last_night_file(workspace: Workspace) -> Path:
    return workspace.models / "last_night.json"


def note_night(workspace: Workspace, night: str) -> None:
    """Kept beside the models, so that nothing can score without it, and the loss of `monitoring/` shows."""
    write_json(_last_night_file(workspace), {"format": 2, "night": night, "ran": date.today().isoformat()})


def is_lost(workspace: Workspace, stored_night: str | None) -> bool:
    """Whether the nights have stopped, one has run that the monitor's file knows nothing of, or we cannot tell."""
    if _last_night_file(workspace).exists():
        try:
            noted = read_json(_last_night_file(workspace), 2)
            night, ran = date.fromisoformat(noted["night"]), date.fromisoformat(noted["ran"])
        except (UserError, OSError, KeyError, TypeError, ValueError):
            return True  # the next night writes it again
        unwatched = abs(date.today() - ran)  # the clock may have been ahead
        return unwatched.days > MOST_UNWATCHED_DAYS or night.isoformat() > (stored_night or "")
    # Format 1 has only the nights' scores to show for them.
    scores = workspace.monitoring.glob("scores/????-??-??.csv")
    return any(path.stem > (stored_night or "") for path in scores)


class MonitorSummary(TypedDict):
    night: str | None
    challenger: str | None
    waiting: list[str]
    incidents: list[Mapping[str, Any]]  # those that are open
    suspended: list[str]
    decision: str | None
    monitor_lost: bool
    unsent_alerts: int


def monitor_summary(workspace: Workspace) -> MonitorSummary:
    """The state at a glance, without loading the monitor."""
    stored, unsent = {}, 0
    if database_file(workspace).exists():
        with open_database(workspace, reading=True) as connection:
            (unsent,) = connection.execute("select count(*) from alerts where not sent").fetchone()
            stored = json.loads(read_document(connection, "summary") or "{}")
    night, waiting, trained = stored.get("night"), stored.get("waiting", []), record.challenger(workspace)
    # The model on trial; else one that has won and waits; else one that `train` made and has yet to be judged.
    challengers = [
        stored.get("challenger"),
        *waiting,
        None if trained in stored.get("judged", ()) else trained,
    ]
    return MonitorSummary(
        night=night, challenger=next(filter(None, challengers), None), waiting=waiting,
        incidents=stored.get("incidents", []), suspended=stored.get("suspended", []),
        decision=stored.get("decision"), monitor_lost=is_lost(workspace, night), unsent_alerts=unsent,
    )  # fmt: skip

"""What laboratories' messages have said of each patient, and the answers that wait to go back."""

import sqlite3
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date, timedelta
from typing import NamedTuple

from oncotriage.storage.sqlite_files import open_sqlite
from oncotriage.storage.workspace import Workspace

FORMAT = 1
_SCHEMA = """
    create table if not exists observations (
        serial integer primary key, received text not null, patient text not null, position integer not null,
        message text not null, referral text not null, panel text not null, code text not null,
        other_code text not null, text text not null, unit text not null, status text not null,
        sampled text not null, known text not null, unique (patient, message, position));
    create index if not exists observations_by_day on observations (received);
    create table if not exists outbox (
        serial integer primary key, control text not null, content blob not null, refused text);
"""


class Observation(NamedTuple):
    message: str  # its digest
    referral: str  # blank for what is said of the patient
    panel: str
    code: str
    other_code: str
    text: str
    unit: str
    status: str  # HL7's letter
    sampled: str  # ISO, or blank
    known: str


def open_messages(workspace: Workspace) -> AbstractContextManager[sqlite3.Connection]:
    return open_sqlite(workspace.monitoring / "hl7.db", _SCHEMA, FORMAT)


def remember(
    connection: sqlite3.Connection, patients: dict[str, list[Observation]], today: date, keep_days: int
) -> dict[str, list[Observation]]:
    """Store a message's observations, unless it came before. Gives all that is known of its patients."""
    names = ", ".join(Observation._fields)
    connection.execute("pragma secure_delete = on")
    with connection:
        connection.execute("delete from observations where received < ?", [str(today - timedelta(keep_days))])
        connection.executemany(
            f"insert or ignore into observations (received, patient, position, {names}) "
            f"values (?, ?, ?{', ?' * len(Observation._fields)})",
            [
                (str(today), patient, n, *own)
                for patient, said in patients.items()
                for n, own in enumerate(said)
            ],
        )
    sql = f"select {names} from observations where patient = ? order by serial"
    return {patient: list(map(Observation._make, connection.execute(sql, [patient]))) for patient in patients}


def post(connection: sqlite3.Connection, answers: Sequence[tuple[str, bytes]]) -> None:
    """Queue answers, each with its control id."""
    with connection:
        connection.executemany("insert into outbox (control, content) values (?, ?)", answers)


def next_to_send(connection: sqlite3.Connection) -> tuple[int, str, bytes] | None:
    sql = "select serial, control, content from outbox where refused is null order by serial limit 1"
    found: tuple[int, str, bytes] | None = connection.execute(sql).fetchone()
    return found


def settle(connection: sqlite3.Connection, serial: int, refused: str | None) -> None:
    """Drop an answer that was accepted. Keep one that was refused, with the laboratory's code."""
    with connection:
        connection.execute("update outbox set refused = ? where serial = ?", [refused, serial])
        connection.execute("delete from outbox where serial = ? and refused is null", [serial])


def undelivered(connection: sqlite3.Connection) -> dict[str, int]:
    waiting, refused = connection.execute(
        "select count(*) - count(refused), count(refused) from outbox"
    ).fetchone()
    return {"waiting": waiting, "refused": refused}

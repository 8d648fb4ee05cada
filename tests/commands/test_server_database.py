"""The embedded server's database is made by us, and must be the one that Prefect would have made."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from oncotriage.flows.server import Server, prefect_environment
from oncotriage.storage.workspace import Workspace


def schema(folder):
    """Alembic lists a table's constraints in no fixed order, so each statement is a set of lines."""
    with closing(sqlite3.connect(Workspace(folder).private / "prefect" / "prefect.db")) as database:
        statements = database.execute("select name, sql from sqlite_master where sql is not null").fetchall()
        version = database.execute("select * from alembic_version").fetchall()
    return version, {name: {line.strip(", \t") for line in sql.splitlines()} for name, sql in statements}


def test_it_is_the_same_as_prefects_own(tmp_path, with_prefect):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for folder in (ours, theirs):
        folder.mkdir()
    upgrade = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "--yes"]
    subprocess.run(upgrade, env=os.environ | prefect_environment(Workspace(theirs)), check=True)
    assert schema(with_prefect(ours)) == schema(theirs)
    assert "flow_run" in schema(ours)[1]


def test_one_whose_making_was_cut_short_is_made_again(tmp_path):
    home = Workspace(tmp_path).prepare().private / "prefect"
    home.mkdir()
    (home / "database-unfinished").touch()
    (home / "prefect.db").write_bytes(b"half a page")
    with Server(Workspace(tmp_path)) as server:
        server.settings()
    assert "flow_run" in schema(tmp_path)[1] and not (home / "database-unfinished").exists()

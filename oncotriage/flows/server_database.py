"""Making the embedded Prefect server's database."""

import warnings
from pathlib import Path

from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.runtime.migration import MigrationStep
from alembic.script import ScriptDirectory
from prefect.server.database import provide_database_interface
from sqlalchemy import URL, NullPool, create_engine
from sqlalchemy.exc import SAWarning


def make_database(path: Path) -> None:
    """Run Prefect's own migrations on a new file.

    The server would run them itself, but four times slower: it hands each of their 8,000 statements to a thread.
    """
    prefect = provide_database_interface()
    scripts = ScriptDirectory(
        prefect.orm.versions_dir.parents[1], version_locations=[prefect.orm.versions_dir]
    )
    steps = [
        MigrationStep.upgrade_from_script(scripts.revision_map, each) for each in scripts.walk_revisions()
    ]
    with (
        create_engine(URL.create("sqlite", database=str(path)), poolclass=NullPool).connect() as connection,
        EnvironmentContext(Config(), scripts, fn=lambda *_: reversed(steps)) as context,
        warnings.catch_warnings(action="ignore", category=SAWarning),
    ):
        connection.exec_driver_sql("pragma journal_mode = wal")  # as the server will have it
        connection.exec_driver_sql("pragma synchronous = normal")
        connection.commit()
        context.configure(connection, target_metadata=prefect.Base.metadata, transaction_per_migration=True)
        context.run_migrations()

"""What every flow does at its edge with Prefect."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE

from oncotriage.errors import UserError, scrubbed
from oncotriage.storage.workspace import Workspace

Result = TypeVar("Result")


def run_task(name: str, work: Callable[[], Result]) -> Result:
    """Run `work` as a Prefect task. Prefect stores error messages, so it sees them only in their safe form."""

    @task(name=name, cache_policy=NO_CACHE, persist_result=False)
    def guarded() -> Result:
        with scrubbed():
            return work()

    return guarded()


def flow_workspace(workspace: str) -> Workspace:
    """A deployed run starts in a temporary folder, and an unset variable arrives as an empty path."""
    if not Path(workspace).is_absolute():
        raise UserError(f"The flow's `workspace` must be an absolute path, not {workspace!r}.")
    return Workspace.open(workspace)

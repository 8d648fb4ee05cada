"""`oncotriage schedule`."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from oncotriage.errors import scrubbed
from oncotriage.flows.scheduling import Schedule
from oncotriage.storage.workspace import Workspace


@scrubbed()
def schedule(
    workspace: Path | str = ".", port: int = 4200, on_ready: Callable[[dict[str, Any]], None] = lambda _: None
) -> None:
    """Run a Prefect server on loopback, a worker, and the deployments in `prefect.yaml`, until interrupted.

    With PREFECT_API_URL set, that server is used instead. `on_ready` is given the addresses of the `ui` and
    `api`, the `password_file`, and the names of the `deployments`.
    """
    opened = Workspace.open(workspace)
    opened.study()  # a mistake in it should show now, and not in the night
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        running = Schedule(opened, port, stack)
        on_ready(running.start())
        running.watch()

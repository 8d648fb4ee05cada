import signal
from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.progress import showing_progress


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=4200, help="Of the server (default: 4200; 0 for any)."
)
@options.workspace
@options.as_json
def command(port: int, workspace: Path, as_json: bool) -> None:
    """Run the nightly schedule, with Prefect's server and UI, until stopped."""
    from oncotriage.api.schedule import schedule

    for stop in (signal.SIGINT, signal.SIGTERM):  # being stopped is how this command ends well
        signal.signal(stop, signal.default_int_handler)
    with showing_progress():
        schedule(workspace, port, lambda ready: show(ready, as_json, _describe))


def _describe(ready: dict[str, Any]) -> Iterator[str]:
    yield f"Deployed: {', '.join(ready['deployments'])}. Logs are in {ready['logs']}."
    if ready["ui"]:
        yield f"Prefect's UI: {ready['ui']} (sign in with the text of {ready['password_file']})"
        yield "To trigger a run from a shell:"
        password = f'"$(cat {quote(ready["password_file"])})"'
        yield f"  export DO_NOT_TRACK=1 PREFECT_API_URL={ready['api']} PREFECT_API_AUTH_STRING={password}"
        yield "  prefect deployment run train/train --watch"
    yield "Ctrl-C stops it."

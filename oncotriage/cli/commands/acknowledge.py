from pathlib import Path

import click

from oncotriage.cli import monitor_summaries, options
from oncotriage.cli.output import show


@click.command()
@click.argument("number", type=int, metavar="INCIDENT")
@monitor_summaries.by
@options.workspace
@options.as_json
def command(number: int, by: str, workspace: Path, as_json: bool) -> None:
    """Note that somebody is dealing with an incident."""
    from oncotriage.api.acknowledge import acknowledge

    show(acknowledge(number, by=by, workspace=workspace), as_json, monitor_summaries.changed_incident_lines)

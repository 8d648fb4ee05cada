from pathlib import Path

import click

from oncotriage.cli import monitor_summaries, options
from oncotriage.cli.output import show


@click.command()
@click.argument("number", type=int, metavar="INCIDENT")
@monitor_summaries.by
@click.option("--note", default="", help="Why. It goes into the alert, so name no patient.")
@click.option("--accept", is_flag=True, help="The change is here to stay: take it as the new normal.")
@options.workspace
@options.as_json
def command(number: int, by: str, note: str, accept: bool, workspace: Path, as_json: bool) -> None:
    """Close an incident."""
    from oncotriage.api.close import close

    show(
        close(number, by=by, note=note, accept=accept, workspace=workspace),
        as_json,
        monitor_summaries.changed_incident_lines,
    )

from pathlib import Path

import click

from oncotriage.cli import monitor_summaries, options
from oncotriage.cli.output import show


@click.command()
@monitor_summaries.by
@options.workspace
@options.as_json
def command(by: str, workspace: Path, as_json: bool) -> None:
    """Undo the last promotion."""
    from oncotriage.api.rollback import rollback

    show(rollback(by=by, workspace=workspace), as_json, monitor_summaries.champion_lines)

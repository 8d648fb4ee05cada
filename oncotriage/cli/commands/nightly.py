from pathlib import Path

import click

from oncotriage.cli import options
from oncotriage.cli.monitor_summaries import night_lines
from oncotriage.cli.output import show
from oncotriage.progress import showing_progress


@click.command()
@options.workspace
@options.as_of
@options.as_json
def command(workspace: Path, as_of: str | None, as_json: bool) -> None:
    """Run one night: ingest, score, monitor, update and alert."""
    from oncotriage.api.nightly import nightly

    with showing_progress():
        result = nightly(workspace, as_of)
    show(result, as_json, night_lines)

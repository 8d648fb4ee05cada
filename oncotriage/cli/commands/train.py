from pathlib import Path

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.cli.summaries import training_summary
from oncotriage.progress import showing_progress


@click.command()
@options.workspace
@options.as_of
@options.as_json
def command(workspace: Path, as_of: str | None, as_json: bool) -> None:
    """Version and check the data; fit, lock and validate a model."""
    from oncotriage.api.train import train

    with showing_progress():
        result = train(workspace, as_of)
    show(result, as_json, training_summary)

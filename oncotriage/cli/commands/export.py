from pathlib import Path

import click

from oncotriage.cli import options
from oncotriage.cli.output import show

model_file = click.option(
    "--out", type=options.PATH, required=True, metavar="FILE", help="The .yaml to write."
)


@click.command()
@click.argument("model", metavar="[ID]", required=False)
@model_file
@click.option("--group", help="The group whose calibration and cut-off to write, if the model has several.")
@options.workspace
@options.as_json
def command(model: str | None, out: Path, group: str | None, workspace: Path, as_json: bool) -> None:
    """Write a fitted equation as a model file for another site."""
    from oncotriage.api.export import export

    result = export(model, out=out, group=group, workspace=workspace)
    show(result, as_json, lambda done: [f"Wrote model {done['model']}, as {done['name']}, to {done['out']}"])

from pathlib import Path

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.cli.summaries import training_summary
from oncotriage.examples.index import DEFAULT, example_names
from oncotriage.progress import showing_progress


@click.command()
@click.argument("folder", type=options.PATH, metavar="DIR")
@click.option("--example", default=DEFAULT, metavar="NAME", help=f"One of {', '.join(example_names())}.")
@options.scale
@options.seed
@options.as_json
def command(folder: Path, example: str, scale: float, seed: int, as_json: bool) -> None:
    """Make an example workspace and run it to the end."""
    from oncotriage.api.demo import demo

    with showing_progress():
        result = demo(folder, example, scale, seed)
    show(result, as_json, training_summary)

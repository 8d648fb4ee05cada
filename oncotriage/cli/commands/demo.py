from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.monitor_summaries import night_lines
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
    show(result, as_json, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    yield from training_summary(result)
    if "night" in result:
        yield f"\nThen the monitor ran, with two planted faults: {result['planted']}."
        yield from night_lines(result["night"])

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.examples.index import example_names
from oncotriage.progress import showing_progress


@click.command()
@click.argument("folder", type=options.PATH, metavar="DIR")
@click.argument("files", type=options.PATH, nargs=-1, metavar="[--from FILE...]")
@click.option("--example", metavar="NAME", help=f"One of {', '.join(example_names())}.")
@click.option(
    "--from", "first", type=options.PATH, multiple=True, metavar="FILE...", help="Your own extracts."
)
@options.scale
@options.seed
@options.as_json
def command(
    folder: Path,
    files: tuple[Path, ...],
    example: str | None,
    first: tuple[Path, ...],
    scale: float,
    seed: int,
    as_json: bool,
) -> None:
    """Make a workspace from an example or from your own files."""
    from oncotriage.api.init import init

    with showing_progress():
        result = init(folder, example, [*first, *files], scale, seed)
    show(result, as_json, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Made the workspace {result['workspace']}."
    if result["guesses"]:
        yield f"Read {result['study']}, and confirm each line that is marked GUESS or TODO:"
        yield from (f"  - {guess}" for guess in result["guesses"])
    yield f"Next: oncotriage check -w {result['workspace']}"

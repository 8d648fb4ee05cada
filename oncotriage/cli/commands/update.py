from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.commands.export import model_file
from oncotriage.cli.output import aligned, show


@click.command()
@click.argument("model", metavar="NAME")
@model_file
@click.option(
    "--method",
    type=click.Choice(["closed_test", "intercept", "recalibrate", "revise"]),
    default="closed_test",
    help="The update to make (default: the smallest that the data call for).",
)
@options.workspace
@options.as_of
@options.as_json
def command(model: str, out: Path, method: Any, workspace: Path, as_of: str | None, as_json: bool) -> None:
    """Update a published model to this workspace's patients."""
    from oncotriage.api.update import update

    show(update(model, out=out, method=method, workspace=workspace, as_of=as_of), as_json, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    rows = [
        (kind, f"{own['deviance']:,.1f}", f"{own['p']:.3g}" if "p" in own else "")
        for kind, own in result["updates"].items()
    ]
    yield from aligned(["Update", "deviance", "p against the last"], rows) if rows else ()
    yield f"Decision: {result['decision']}. Wrote {result['name']} to {result['out']}"
    yield f"To judge it on the validation period: oncotriage validate --model {result['out']}"

from collections.abc import Iterator
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.cli.summaries import paragraph


@click.command()
@click.argument("name", required=False)
@click.option(
    "--yaml", "as_yaml", is_flag=True, help="Print the model's file, to start one of your own from."
)
@options.as_json
def command(name: str | None, as_yaml: bool, as_json: bool) -> None:
    """List the published models, or explain one, or check a model file."""
    from oncotriage.api.library import library

    if as_yaml and not name:
        raise click.UsageError("--yaml needs a model's name.")
    show(
        library(name),
        as_json,
        (lambda model: [model["file"].rstrip()]) if as_yaml else _explain if name else _list,
    )


def _list(result: dict[str, Any]) -> Iterator[str]:
    for model in result["models"]:
        yield f"{model['name']:<20}{model['title']}"
        yield f"{'':<20}{model['gives']} {model['outcome']}"
    yield "\nFor a model's inputs, population and sources: oncotriage library NAME"


def _explain(model: dict[str, Any]) -> Iterator[str]:
    yield f"{model['name']}: {model['title']}\n"
    for label, text in model["about"].items():
        yield paragraph(f"{label}: ", text)
    yield "\nInputs"
    for name, text in model["inputs"].items():
        yield f"  {name:<25}{text}"
    yield f"\nFigures ({model['weights'].lower()})"
    for figure in model["figures"]:
        yield f"  {figure['value']:>10,.8g}  {figure['source']:<8} {figure['name']}"
        if figure["note"]:
            yield f"{'':<23}{figure['note']}"
    yield f"\nIt gives its {model['examples']} worked examples."

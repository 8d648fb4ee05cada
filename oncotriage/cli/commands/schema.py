import json

import click


@click.command()
def command() -> None:
    """Print the study file's JSON Schema, for editors."""
    from oncotriage.api.schema import schema

    click.echo(json.dumps(schema(), indent=1))

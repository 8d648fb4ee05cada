from pathlib import Path

import click

from oncotriage.cli import options
from oncotriage.cli.output import show


@click.command()
@options.workspace
@options.as_json
def command(workspace: Path, as_json: bool) -> None:
    """Send a test alert to each destination in ONCOTRIAGE_ALERT_URLS."""
    from oncotriage.api.test_alert import test_alert

    show(test_alert(workspace), as_json, lambda result: (f"Sent to {name}." for name in result["delivered"]))

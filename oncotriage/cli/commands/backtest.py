from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.monitor_summaries import incident_lines, promotion_lines
from oncotriage.cli.output import show
from oncotriage.progress import showing_progress


@click.command()
@click.option("--from", "start", required=True, metavar="YYYY-MM-DD", help="The first night.")
@click.option("--to", "end", required=True, metavar="YYYY-MM-DD", help="The last night.")
@click.option("--model", metavar="ID", help="The model to start from (default: the champion).")
@options.workspace
@options.as_json
def command(start: str, end: str, model: str | None, workspace: Path, as_json: bool) -> None:
    """Replay past nights. Changes and sends nothing."""
    from oncotriage.api.backtest import backtest

    with showing_progress():
        result = backtest(start, end, model=model, workspace=workspace)
    show(result, as_json, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"From {result['from']} to {result['to']}, starting with model {result['model']}"
    yield f"Incidents: {len(result['incidents']) or 'none'}"
    yield from incident_lines(result["incidents"])
    yield from promotion_lines(result)
    yield f"At the end: {result['decision']}"

from pathlib import Path

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.cli.summaries import flow_table


@click.command()
@options.out
@options.workspace
@options.as_of
@options.as_json
def command(out: Path, workspace: Path, as_of: str | None, as_json: bool) -> None:
    """Write the cohort: features, outcome and split."""
    from oncotriage.api.cohort import cohort

    result = cohort(out, workspace, as_of)
    show(result, as_json, lambda r: [*flow_table(r["flow"]), "", f"Wrote {r['rows']:,} rows to {r['out']}"])

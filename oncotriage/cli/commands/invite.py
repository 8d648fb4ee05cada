from collections.abc import Iterator
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.cli.summaries import paragraph
from oncotriage.progress import showing_progress


@click.command()
@click.option("--site", metavar="NAME", help="Invite those over this site's risk threshold.")
@click.option("--rule", metavar="NAME", help="Invite those in this rule of the report, such as bladder-1.")
@click.option("--capacity", type=int, metavar="N", help="Invite the N at highest risk.")
@click.option("--out", type=options.PATH, metavar="FILE", help="The .csv, .csv.gz or .parquet to write.")
@click.option("--sql", is_flag=True, help="Print the rule as SQL, and write nothing.")
@click.option("--model", metavar="ID", help="A locked model (default: the champion).")
@options.workspace
@options.as_of
@options.as_json
def command(as_json: bool, **given: Any) -> None:
    """List the people of a population to invite."""
    from oncotriage.api.invite import invite

    with showing_progress():
        result = invite(**given)
    show(result, as_json, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    if "sql" in result:
        yield result["sql"]
        return
    if result["words"]:
        yield paragraph(f"Rule {result['cohort']}: ", result["words"])
    yield from (paragraph("Caution: ", caution) for caution in result["cautions"])
    yield (
        f"Of {result['at_risk']:,} people at risk for {result['site']} on {result['cut_off']}, "
        f"{result['rows']:,} are listed in {result['out']}"
    )

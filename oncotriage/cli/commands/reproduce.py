from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from oncotriage.cli import options
from oncotriage.cli.output import show
from oncotriage.progress import showing_progress


@click.command()
@click.argument("model", metavar="ID")
@options.workspace
@options.as_json
def command(model: str, workspace: Path, as_json: bool) -> None:
    """Restore a model's data, fit it again and compare the risks."""
    from oncotriage.api.reproduce import reproduce

    with showing_progress():
        result = reproduce(model, workspace)
    show(result, as_json, _describe)


def _describe(result: dict[str, Any]) -> Iterator[str]:
    verdict = "reproduced" if result["reproduced"] else "NOT reproduced"
    yield f"Model {result['model']} was {verdict} from data version {result['data_version']}."
    yield (
        f"Over {result['rows']:,} rows, the largest difference in risk is {result['largest_difference']:.1g}, "
        f"and {result['bands_changed']:,} change band."
    )
    for name, (before, now) in result["libraries_changed"].items():
        yield f"It was made with {name} {before}; this is {now or 'not installed'}."

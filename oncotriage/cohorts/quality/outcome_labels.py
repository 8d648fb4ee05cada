"""Misspelt labels in the outcome's column of the cohort's table, with the place of the first."""

from collections.abc import Iterator

from oncotriage.cohorts.quality.statuses import misspelt_label
from oncotriage.cohorts.sql import identifier
from oncotriage.cohorts.tables import Tables
from oncotriage.vocabulary.labels import normalise
from oncotriage.vocabulary.misspellings import misspellings


def misspelt_outcomes(tables: Tables) -> Iterator[str]:
    """A stop for each of the outcome's definitions that has any."""
    table = tables.study.cohort.table
    for outcome in tables.study.outcome.definitions:
        if not (outcome.column and outcome.listed_labels):
            continue
        held = next(name for name in tables.layout.measured if normalise(name) == normalise(outcome.column))
        found = tables.query(f"""
            select {identifier(f"label:{held}")} as label, count(*), min([file, row]) as place
            from {tables.rows(table)} where problem is null and until is null and label is not null
            group by all order by place""")
        slips = misspellings((label for label, *_ in found), outcome.listed_labels)
        if slips:
            file, row = next(place for label, _, place in found if label in slips)
            counts = {label: count for label, count, _ in found}
            yield (
                f"{misspelt_label(outcome.column, slips, counts)} The first is in {tables.files[table][file].name}, "
                f"row {row}. Correct it, or use the table's `relabel` to replace it with the label that was meant. If "
                "it does mean something else, `relabel` it as `other`."
            )

"""Faults in a column of statuses and its column of times, whichever table they are in."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from oncotriage.parsing.measurements import SMALLEST_COUNT
from oncotriage.stats.arrays import Flags
from oncotriage.vocabulary.labels import category

ENOUGH = 20  # rows, to speak of a whole column
_UNEVEN = 0.1  # the difference between the shares of cases and of the others that are left out
_LABELS_SHOWN = 5


def bias_from_leaving_out(left_out: Flags, cases: Flags, why: str) -> str | None:
    """In words, if the rows that are left out are much commoner among the cases, or much rarer."""
    of_cases, of_others = (left_out[rows].sum() / max(rows.sum(), 1) for rows in (cases, ~cases))
    if left_out.sum() < ENOUGH or abs(of_cases - of_others) <= _UNEVEN:
        return None
    return (
        f"{of_cases:.0%} of the cases and {of_others:.0%} of the other rows {why}. Leaving them out would "
        f"{'understate' if of_cases > of_others else 'overstate'} the risk."
    )


def biased_by_blanks(status: str, time: str, no_status: Flags, no_time: Flags, cases: Flags) -> str | None:
    """A row with a status and no time, or the reverse, is left out. That is a fault if it depends on the outcome."""
    stated, why = ~(no_status & no_time), f"have only one of {status!r} and {time!r}"
    bias = bias_from_leaving_out((no_status ^ no_time)[stated], cases[stated], why)
    return bias and (
        f"{bias} Give the censored their label and the time when they were last seen, or blank both cells where "
        "the outcome is not known."
    )


def misspelt_label(column: str, slips: Mapping[str, str], counts: Mapping[str, int]) -> str:
    """Of the first of `slips`, each of which has the label that it resembles. A rare one is not quoted."""
    label, meant = next(iter(slips.items()))
    shown = f"The label {label!r}" if counts[label] >= SMALLEST_COUNT else "A rare label"
    return (
        f"{shown} of {column!r} looks like a misspelling of {meant!r}. To take it as no event would give a wrong "
        f"risk. Rows with a label in such doubt: {sum(counts[each] for each in slips):,}."
    )


def label_warnings(
    column: str, labels: pd.Categorical, positive: Sequence[str], competing: Sequence[str]
) -> Iterator[str]:
    """Any label that is not listed means censored, so one that was left off a list changes the risk."""
    counts = pd.Series(labels).value_counts()
    for kind, listed, effect in [
        ("positive", positive, "Cases under another label are taken as censored, which understates"),
        ("competing", competing, "Deaths under another label are taken as censored, which overstates"),
    ]:
        for label in listed:
            if not counts.get(category(label)):
                yield f"No row of {column!r} has the {kind} label {label!r}. {effect} the risk."
    censored = counts[~np.isin(counts.index, [str(category(label)) for label in (*positive, *competing)])]
    if positive and len(common := censored[censored >= SMALLEST_COUNT]) > 1:
        shown = ", ".join(f"{label!r} ({count:,})" for label, count in common[:_LABELS_SHOWN].items())
        yield (
            f"{len(common)} labels of {column!r} are taken as censored, such as {shown}. If one means the outcome "
            "or a death, add it to `positive` or `competing`."
        )

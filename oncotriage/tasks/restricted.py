"""Which rows' scores rest on an input that the monitor holds."""

from collections.abc import Iterable

import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.monitoring.holds import Restrictions
from oncotriage.schemas.measurements import Measurements


def held_rows(
    inputs: Iterable[str],
    restrictions: Restrictions,
    measured: Measurements,
    groups: pd.Categorical,
    cohort: Cohort | None = None,
) -> "pd.Series[str]":
    """Why each row's score is held, or missing. Rows that come from no `cohort` are taken to be today's."""
    names = {hold.input for hold in restrictions.holds} & set(inputs) & measured.values.keys()
    features = pd.DataFrame({name: measured.values[name] for name in names}, index=range(len(groups)))
    if cohort is None:
        return restrictions.held(features, pd.Series(groups))
    dates = cohort.events["date"]
    sampled = {n: dates + pd.to_timedelta(cohort.sampled[n], unit="D") for n in names & cohort.sampled.keys()}
    return restrictions.held(features, pd.Series(groups), dates, pd.DataFrame(sampled))

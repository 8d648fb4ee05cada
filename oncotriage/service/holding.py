"""The monitor's holds and suspensions, on rows that may or may not have dates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from oncotriage.models.inputs import Input
from oncotriage.models.scoring import Scores
from oncotriage.monitoring.days import NEVER
from oncotriage.monitoring.holds import Restrictions
from oncotriage.schemas.labels import categorical
from oncotriage.schemas.measurements import Measurements
from oncotriage.tasks.restricted import held_rows


def restricted(
    scores: Scores,
    restrictions: Restrictions,
    inputs: Sequence[Input],
    measured: Measurements,
    groups: pd.Categorical,
    dates: Sequence[tuple[date | None, Mapping[str, date]]],
) -> Scores:
    """Every row is held as one of today's file would be. One with sample dates is also held by past incidents.

    `dates` are each row's own and its samples'. A late extract holds nothing: these values did not come in it.
    """
    dated = np.array([bool(day and sampled) for day, sampled in dates])
    names = [declared.name for declared in inputs]
    holds = [
        hold
        for hold in restrictions.holds
        if hold.input in names and hold.kind != "feed" and (hold.last == NEVER or dated.any())
    ]
    if not (holds or restrictions.suspended):
        return scores
    restrictions, by_group = replace(restrictions, holds=tuple(holds)), pd.Series(groups)
    held = held_rows(names, restrictions, measured, groups)
    if holds and dated.any():
        days = [day or date.today() for day, _ in dates]
        features = pd.DataFrame({hold.input: measured.values[hold.input] for hold in holds})
        taken = {
            name: pd.to_datetime([own.get(name, day) for day, (_, own) in zip(days, dates, strict=True)])
            for name in map(str, features)
        }
        earlier = restrictions.held(features, by_group, pd.Series(pd.to_datetime(days)), pd.DataFrame(taken))
        held = held.where(held.notna() | ~dated, earlier)
    frame = restrictions.apply(scores.frame(), by_group, held)
    band, reason = (categorical(frame[name].tolist()) for name in ("band", "reason"))
    return Scores(frame["score"].to_numpy(), frame["risk"].to_numpy(), band, reason)


def open_holds(restrictions: Restrictions) -> dict[str, str]:
    """The inputs that are held today, each with the reason."""
    return {h.input: h.reason for h in restrictions.holds if h.last == NEVER and h.kind != "feed"}

"""Follow-up that can be read, and would still give a wrong risk."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from oncotriage.cohorts.cleaning.follow_up import BLANK_ADVICE
from oncotriage.cohorts.cohort import DEVELOP, Cohort
from oncotriage.cohorts.quality.statuses import (
    ENOUGH,
    bias_from_leaving_out,
    biased_by_blanks,
    label_warnings,
)
from oncotriage.parsing.measurements import SMALLEST_COUNT
from oncotriage.parsing.yes_or_no import yes_or_no_labels
from oncotriage.schemas.settings.cohort import OutcomeDefinition
from oncotriage.schemas.study import Study
from oncotriage.stats.outcome import UNKNOWN
from oncotriage.stats.survival.follow_up import FollowUp

_MANY = 0.05  # of the cases: more than slips of the pen
_MOST_MISSED = 0.3  # of the diagnoses: a registry also knows of those who had truly left


def follow_up_fault(study: Study, cohort: Cohort) -> str | None:
    """Why no risk can be estimated from this follow-up, if there is a reason."""
    if not study.outcome.has_follow_up:
        return None
    return (
        blanks_fault(study.outcome, cohort)
        or _cases_in_the_future(study, cohort)
        or _horizon_unreached(study.outcome, cohort)
    )


def _horizon_unreached(outcome: OutcomeDefinition, cohort: Cohort) -> str | None:
    rows = cohort.eligible & (cohort.events["split"] == DEVELOP).to_numpy()
    follow_up = cohort.follow_up.take(rows & (cohort.follow_up.cause != UNKNOWN))
    followed_through = (cohort.outcome == 0) & ~cohort.follow_up.competing
    if followed_through[rows].any() or follow_up.censored.sum() < ENOUGH:
        return None
    unit = f", or state the `time_unit` of {outcome.time!r} if it is not {outcome.time_unit or 'days'}"
    return (
        f"Nobody in the development period is followed to the horizon of {outcome.horizon:,} days, so the risk by "
        f"then cannot be estimated. Shorten `outcome.days`{unit if outcome.time else ''}."
    )


def blanks_fault(outcome: OutcomeDefinition, cohort: Cohort) -> str | None:
    """Rows whose follow-up is unknown are left out. That is a fault if it depends on the outcome."""
    rows = cohort.eligible & cohort.events["split"].notna().to_numpy()
    if outcome.followed_to:
        cases = cohort.follow_up.cases | cohort.events["diagnosed_later"].to_numpy()
        undated, rows = (
            cohort.events["days_followed"].isna().to_numpy(),
            rows & cohort.events["matured"].to_numpy(),
        )
        bias = bias_from_leaving_out(undated[rows], cases[rows], f"have no date in {outcome.followed_to!r}")
        return bias and f"{bias} {BLANK_ADVICE}"
    if not (outcome.column and outcome.time):
        return None
    statuses = _statuses(outcome.column, cohort)[rows]
    no_time = cohort.events["days_followed"].isna().to_numpy()[rows]
    no_status = pd.isna(statuses) & (cohort.follow_up.cause[rows] == UNKNOWN)  # a blank can mean alive
    cases = yes_or_no_labels(statuses, outcome.positive)[0] == 1
    return biased_by_blanks(outcome.column, outcome.time, no_status, no_time, cases)


def _cases_in_the_future(study: Study, cohort: Cohort) -> str | None:
    """As when days are declared to be months. Most cases then fall after the horizon."""
    outcome = study.outcome
    if study.undated or not (outcome.column and outcome.time):
        return None
    cases = yes_or_no_labels(_statuses(outcome.column, cohort), outcome.positive)[0] == 1
    days_ago = (pd.Timestamp(max(cohort.as_of, date.today())) - cohort.events["date"]).dt.days
    future = int((cases & (cohort.events["days_followed"] > days_ago.clip(lower=0) + 366)).sum())
    if future < max(ENOUGH, _MANY * cases.sum()):
        return None
    return (
        f"By {outcome.time!r}, {future:,} of {cases.sum():,} cases happen over a year from now. "
        f"State its `time_unit` if it is not {outcome.time_unit or 'days'}."
    )


def _statuses(column: str, cohort: Cohort) -> pd.Categorical:
    return pd.Categorical(cohort.measured.values[cohort.measured.find(column) or ""])


def follow_up_warnings(outcome: OutcomeDefinition, cohort: Cohort) -> Iterator[str]:
    if not outcome.has_follow_up:
        return
    if outcome.column:
        statuses = _statuses(outcome.column, cohort)
        yield from label_warnings(outcome.column, statuses, outcome.positive or (), outcome.competing)
    ends = outcome.followed_to or outcome.time
    followed, death = (
        cohort.events[name].to_numpy()[cohort.eligible] for name in ("days_followed", "days_to_death")
    )
    dead = death <= outcome.horizon
    if (later := int((dead & (death > followed)).sum())) >= max(ENOUGH, dead.sum() / 2):
        yield (
            f"{later:,} of {dead.sum():,} deaths come after {ends!r}, so those patients "
            "are censored, which overstates the risk. If a cancer would have been recorded up to a patient's "
            "death, end their follow-up on that day."
        )
    missed = cohort.analysed & cohort.events["diagnosed_later"].to_numpy() & cohort.follow_up.censored
    diagnosed = int(missed.sum() + (cohort.analysed & (cohort.outcome == 1)).sum())
    if missed.sum() >= max(ENOUGH, _MOST_MISSED * diagnosed):
        yield (
            f"{missed.sum():,} of {diagnosed:,} diagnoses come after {ends!r}, so those patients are censored. If "
            "it is only the last visit before the diagnosis, that understates the risk: use the end of registration."
        )
    yield from unfollowed_groups(cohort.for_training()).values()


def unfollowed_groups(rows: Cohort) -> dict[str, str]:
    """The groups whose risk by the horizon cannot be estimated from these training rows, each with a warning."""
    found, censored = {}, rows.follow_up.censored
    for group, size in pd.Series(rows.groups).value_counts(sort=False).items():
        members = np.asarray(rows.groups == group)
        if size >= SMALLEST_COUNT and censored[members].any():
            follow_up = FollowUp.of(rows.follow_up.take(members & rows.analysed))
            if not follow_up.followed.any() or (follow_up.weights and follow_up.weights.why_undefined):
                found[str(group)] = (
                    f"Too few development patients of the group {group!r} were followed to the horizon for a "
                    "risk to be estimated. Its patients will not be scored."
                )
    return found

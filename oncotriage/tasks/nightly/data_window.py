"""The part of a workspace's data that the monitor needs, read once for a run of nights."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from oncotriage.cohorts.building import build_cohort
from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.dependencies import watched_for
from oncotriage.cohorts.outcomes.coverage import Span, windows_touching
from oncotriage.cohorts.outcomes.delay import SETTLING_DAYS
from oncotriage.cohorts.quality.counting import count_rows, too_many_faults
from oncotriage.cohorts.quality.outcome_labels import misspelt_outcomes
from oncotriage.models.locked import LockedModel
from oncotriage.monitoring.censoring import with_censoring_weights
from oncotriage.monitoring.days import NEVER, Days, date_of, day_of, days_of
from oncotriage.monitoring.feeds import Feed
from oncotriage.monitoring.outcomes import ModelFacts, Referrals
from oncotriage.parsing.yes_or_no import yes_or_no_labels
from oncotriage.schemas.study import Study
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.ingest.checking import doubted_tables
from oncotriage.tasks.ingest.extracts import open_tables
from oncotriage.tasks.nightly.arrivals import read_feeds
from oncotriage.tasks.nightly.deliveries import Deliveries
from oncotriage.tasks.scoring.workspace import rejected_events

BLANK_WAIT_DAYS = 120  # cancers are recorded sooner than their absence, so a day with blanks waits this long


@dataclass(frozen=True)
class DataWindow:
    study: Study
    cohort: Cohort  # the outcome of a patient who was never investigated is unknown
    feeds: list[Feed]
    faults: dict[str, str]  # the tables that have too many faulty rows, or codes or labels in doubt
    doubted: dict[str, str]  # the tables that cannot be relied on at all
    rejected: pd.DataFrame  # the `id` of each referral whose row was rejected, the `reason`, and any `date`
    unreliable: Flags  # the referrals whose logged outcome is better than what tonight's tables say

    @classmethod
    def read(
        cls,
        workspace: Workspace,
        study: Study,
        model: LockedModel,
        since: int,
        last: int,
        feeds_since: int | None = None,
        deliveries: Deliveries | None = None,
    ) -> "DataWindow":
        """Referrals from `since` and, if asked for, arrivals from `feeds_since`, as known on `last`.

        `deliveries` is shown the tables, and says what has come late or gone.
        """
        with (
            open_tables(workspace, study, model.kinds, earliest_row(study, since)) as tables,
            open_tables(workspace, study, only=study.history_tables) as history,
        ):
            doubted = doubted_tables(tables)
            if deliveries:
                deliveries.count_rows(tables, since)
                if study.outcome.table and study.outcome.table not in doubted:
                    deliveries.count_diagnoses(history, since)
            cohort = build_cohort(
                tables,
                date_of(last),
                since=date_of(since),
                needed=list(model.kinds),
                on_the_day=False,
                history=history,
                strict=False,
                delay=deliveries.delay if deliveries else None,
            )
            feeds = [] if feeds_since is None else read_feeds(tables, cohort, feeds_since, last)
            checked = tables.files if deliveries else ()
            faults = {t: str(f) for t in checked if (f := too_many_faults(tables, t, count_rows(tables, t)))}
            if deliveries and (misspelt := next(misspelt_outcomes(tables), None)):
                faults.setdefault(study.cohort.table, misspelt)
            rejected = rejected_events(tables, date_of(last))
            if deliveries:
                old = deliveries.old_newcomers(history, since)
                rejected = pd.concat([rejected, old]).drop_duplicates("id").reset_index(drop=True)
        if deliveries and study.outcome.column:
            cases = days_of(cohort.events["date"])[cohort.outcome == 1]
            deliveries.count_cases(study.cohort.table, study.outcome.column, cases, since)
        cohort, unreliable = _without_lost_outcomes(
            cohort, study, doubted, deliveries.lost if deliveries else {}
        )
        doubted |= cohort.stops
        faults = doubted | faults if deliveries else {}
        return cls(study, with_unknown_outcomes(cohort, study), feeds, faults, doubted, rejected, unreliable)

    @property
    def window(self) -> tuple[int, int]:
        first, last = self.study.outcome.days or (0, 0)
        return first, max(last, 0)

    @property
    def wait_days(self) -> int:
        """After a window closes: the measured delay, or the study's wait if that is longer."""
        delay = self.cohort.completeness.delay
        return max(delay.days if delay else 0, self.study.monitor.outcome_wait_days)

    @cached_property
    def days(self) -> Days:
        return days_of(self.cohort.events["date"])

    @cached_property
    def _labelled_days(self) -> tuple[Days, Days]:
        """The days on which some eligible referral has an outcome, and those on which some has none."""
        known = self.cohort.analysed
        return np.unique(self.days[known]), np.unique(self.days[self.cohort.eligible & ~known])

    def matured_to(self, night: int) -> int | None:
        outcome, (labelled, blank) = self.study.outcome, self._labelled_days
        known = self.cohort.completeness
        stated = self.study.tables[outcome.table].complete_to if outcome.table else None
        rows_to = min(night, day_of(stated or known.rows_to or date.max))
        last = min(
            day_of(known.complete_to or date.max),
            night - self.wait_days,
            rows_to - self.study.monitor.outcome_wait_days,
        )
        last -= self.window[1]
        if outcome.column:
            last = int(blank[blank > last - BLANK_WAIT_DAYS].min(initial=last + 1)) - 1
        count = int(np.searchsorted(labelled, last, "right"))
        return int(labelled[count - 1]) if count else None


def settled_to(cohort: Cohort, study: Study) -> int:
    """The last referral day whose cancers have surely been coded, while their delay is not known."""
    delay, outcome = cohort.completeness.delay, study.outcome
    if not (outcome.table and outcome.days and cohort.complete_to) or (delay and delay.settled):
        return NEVER
    return day_of(min(cohort.complete_to, cohort.as_of)) - SETTLING_DAYS - outcome.days[1]


def _without_lost_outcomes(
    cohort: Cohort, study: Study, doubted: dict[str, str], lost: dict[str, list[Span]]
) -> tuple[Cohort, Flags]:
    """Outcomes that rest on a doubted table or on vanished rows are unknown. Also gives `DataWindow.unreliable`."""
    days, table = cohort.events["date"].to_numpy("datetime64[D]"), study.outcome.table or study.cohort.table
    window = study.outcome.days if study.outcome.table and study.outcome.days else (0, 0)
    unknown = windows_touching([*cohort.completeness.holes, *lost.get(table, ())], days, window)
    unknown |= table in doubted
    # Any table's loss can change who is eligible. Codes that are not understood have made their own days unknown.
    return cohort.with_unknown(unknown), unknown | bool(lost or table in cohort.stops)


def earliest_row(study: Study, since: int) -> date | None:
    """The first date of any row that a referral from `since` on can rest on, if there is such a limit."""
    if study.cohort.matched or any(use.codes for use in study.uses):  # codes are judged on their whole table
        return None
    windows = [
        *(use.days for use in study.uses),
        *(o.days for o in study.outcome.definitions if o.days),
    ]
    return date_of(since + min([0, *(first for first, _ in windows)]))


def with_unknown_outcomes(cohort: Cohort, study: Study) -> Cohort:
    if not study.monitor.investigated:
        return cohort
    column = cohort.measured.values[cohort.measured.find(study.monitor.investigated) or ""]
    investigated = (yes_or_no_labels(column)[0] if isinstance(column, pd.Categorical) else column) == 1
    return cohort.with_unknown(~investigated & ~cohort.follow_up.cases)


def as_referrals(
    days: Days,
    groups: pd.Categorical,
    names: list[str],
    risk: Floats,
    ruled_out: Flags,
    outcome: Floats,
    days_to_end: Floats,
    unfollowed: Flags | None = None,
) -> Referrals:
    """Rows of a group that is not in `names` have no score."""
    group = pd.Index(names).get_indexer(pd.Index(groups.astype(object))).astype(np.int64)
    scored = (group >= 0) & np.isfinite(risk)
    rows = Referrals(
        days, group.clip(0), np.where(scored, logit(risk), np.nan), ruled_out & scored, outcome, tuple(names)
    )
    rows = with_censoring_weights(replace(rows, unfollowed=unfollowed), days_to_end)
    matured = rows.ruled_out & ~rows.lost & (days <= days[np.isfinite(outcome)].max(initial=0))
    if unfollowed is not None:
        matured &= ~unfollowed
    return replace(rows, selective=bool(np.isnan(outcome[matured]).sum() > 0.05 * matured.sum()))


def model_facts(model: LockedModel) -> ModelFacts:
    split, made = model.study.split, model.provenance
    as_of = day_of(date.fromisoformat(str(made.get("as_of", date.max))))
    inputs = [declared.name for declared in model.inputs]
    return ModelFacts(
        id=model.id,
        scorer=model.predictor_id,
        inputs=tuple(watched_for(model.study, model.kinds, inputs)),
        rule_out=tuple(model.rule_out_groups),
        cancers=model.development.get("cases", 0),
        trained_to=min(day_of(split.develop[1]), as_of),
        recalibrated_to={
            g: day_of(date.fromisoformat(day)) for g, day in made.get("recalibrated_to", {}).items()
        },
        validated_to=min(day_of((split.validation or split.develop)[1]), as_of),
        published=model.study.model.is_given,
    )

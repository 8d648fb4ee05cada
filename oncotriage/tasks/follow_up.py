"""What the monitor has learnt that bears on any cohort's outcomes: their delay, and who was ruled out."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

from oncotriage.cohorts.building import CohortBuilder, build_cohort
from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.joining import joined
from oncotriage.cohorts.outcomes.delay import Delay
from oncotriage.cohorts.tables import Tables
from oncotriage.errors import UserError
from oncotriage.monitoring.outcomes import NOT_FOLLOWED
from oncotriage.stats.outcome import UNKNOWN
from oncotriage.storage.logs.deliveries import last_prediction, served_rule_outs
from oncotriage.storage.logs.monitor_db import database_file, open_database, read_document
from oncotriage.storage.workspace import Workspace


class Cohorts(NamedTuple):
    everyone: Cohort  # with only the columns that counts and checks need
    eligible: Cohort


@dataclass(frozen=True)
class OutcomeGaps:
    """It names no patient, so a model can record it and be made again."""

    delay: Delay | None = None
    served_to: int = 0  # the last row of the log of predictions whose rule-out leaves an outcome unknown

    @classmethod
    def read(cls, workspace: Workspace) -> "OutcomeGaps":
        if not database_file(workspace).exists():
            return cls()
        study = workspace.study()
        with open_database(workspace, reading=True) as connection:
            delay = json.loads(read_document(connection, "deliveries") or "{}").get("delay")
            incidents = json.loads(read_document(connection, "summary") or "{}").get("incidents", [])
            belied = any(incident["subject"] == NOT_FOLLOWED for incident in incidents)
            followed = study.monitor.investigated or (study.outcome.covers_ruled_out and not belied)
            return cls.of({"delay": delay, "served_to": 0 if followed else last_prediction(connection)})

    @classmethod
    def of(cls, recorded: dict[str, Any] | None) -> "OutcomeGaps":
        """From `asdict` of one."""
        if not recorded:
            return cls()
        return cls(recorded["delay"] and Delay(**recorded["delay"]), recorded["served_to"])

    def ruled_out(self, workspace: Workspace) -> list[str]:
        if not self.served_to:
            return []
        with open_database(workspace, reading=True) as connection:
            if last_prediction(connection) < self.served_to:
                raise UserError(
                    f"{database_file(workspace)} no longer says who had been ruled out. Restore it from a backup."
                )
            return served_rule_outs(connection, self.served_to)

    def cohort(
        self, workspace: Workspace, tables: Tables, as_of: date, needed: Collection[str] = (), **options: Any
    ) -> Cohort:
        """As `build_cohort`."""
        cohort = build_cohort(tables, as_of, needed=needed, delay=self.delay, **options)
        return _without_outcomes(cohort, self.ruled_out(workspace))

    def everyone_and_eligible(
        self, workspace: Workspace, tables: Tables, as_of: date, *, for_holds: bool = False, **options: Any
    ) -> Cohorts:
        """The same in far less memory. The days of the samples are kept only `for_holds`."""
        study, ruled_out, everyone, eligible = tables.study, self.ruled_out(workspace), [], []
        checked = [name for name in (study.split.column, study.outcome.column) if name]
        for batch in CohortBuilder(tables, as_of, delay=self.delay, **options).in_batches():
            batch = _without_outcomes(batch, ruled_out)
            everyone.append(batch.headcount(checked))
            batch = batch if for_holds else replace(batch, sampled={}, row_days={})
            eligible.append(batch.take(batch.eligible))
            del batch  # before the next is linked
        return Cohorts(joined(everyone), joined(eligible))


def _without_outcomes(cohort: Cohort, ruled_out: list[str]) -> Cohort:
    """All the ruled-out are unknown: to keep only their cancers would bias every figure."""
    if not ruled_out:
        return cohort
    unfollowed = cohort.events["id"].isin(ruled_out).to_numpy() & (cohort.follow_up.cause != UNKNOWN)
    return replace(cohort, events=cohort.events.assign(unfollowed=unfollowed)).with_unknown(unfollowed)

"""What open and past incidents forbid: scores that rest on a broken input, and suspended rule-outs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncotriage.monitoring.days import NEVER, Days, days_of
from oncotriage.monitoring.incidents import INPUT_KINDS
from oncotriage.monitoring.state import State
from oncotriage.stats.arrays import Flags

SUSPENDED = "rule-out is suspended for this group (incident {number})"


@dataclass(frozen=True)
class Hold:
    input: str
    kind: str
    incident: int
    first: int
    last: int  # NEVER while the fault goes on
    expected_in: tuple[str, ...]  # the groups in which most referrals have this input

    @property
    def reason(self) -> str:
        return f"held: {self.kind} incident {self.incident} on {self.input}"

    def covers(self, present: Flags, expected: Flags, referred: Days | None, sampled: Days | None) -> Flags:
        """A value from the faulty days is held; so is a referral of those days that lacks a usual one."""
        if referred is None or sampled is None:  # rows without dates are today's
            during = taken = np.full(len(present), self.last == NEVER and self.kind != "feed")
        else:
            during = (referred >= self.first) & (referred <= self.last)
            taken = (sampled >= self.first) & (sampled <= self.last)
        wrong = taken & (self.kind in ("units", "shift"))
        covered: Flags = np.where(present, wrong, during & expected)
        return covered


@dataclass(frozen=True)
class Restrictions:
    holds: tuple[Hold, ...] = ()
    suspended: tuple[tuple[str, int], ...] = ()  # a group, and the incident that suspends its rule-out

    @classmethod
    def of(cls, state: State) -> "Restrictions":
        holds = [
            Hold(
                name,
                i.kind,
                i.number,
                i.onset - state.lags.get(name, 0),
                NEVER if i.until is None else i.until,
                state.expected_in.get(name, ()),
            )
            for i in state.incidents
            if i.holds
            for name in ((i.subject,) if i.kind in INPUT_KINDS else state.assays_of.get(i.subject, ()))
        ]
        suspended = {group: incident.number for incident in state.open() for group in incident.suspends}
        return cls(tuple(holds), tuple(suspended.items()))

    def held(
        self,
        features: pd.DataFrame,
        groups: pd.Series,
        dates: pd.Series | None = None,
        sample_dates: pd.DataFrame | None = None,
    ) -> pd.Series:
        """Why each row may not be scored, or None. `features` has the model's inputs and no others.

        A feature that has no column in `sample_dates` is taken to be of its row's own date.
        """
        reasons = np.full(len(features), None, dtype=object)
        referred = None if dates is None else days_of(dates)
        for hold in self.holds:
            if hold.input in features:
                dated = sample_dates is not None and hold.input in sample_dates
                sampled = (
                    days_of(sample_dates[hold.input]) if sample_dates is not None and dated else referred
                )
                expected = groups.isin(hold.expected_in).to_numpy()
                reasons[hold.covers(features[hold.input].notna().to_numpy(), expected, referred, sampled)] = (
                    hold.reason
                )
        return pd.Series(reasons, index=features.index, dtype=object)

    def apply(self, scores: pd.DataFrame, groups: pd.Series, held: pd.Series) -> pd.DataFrame:
        """`scores` (risk, band, reason, perhaps score) with held rows blanked and rule-outs suspended."""
        scores = scores.astype({"band": object, "reason": object})
        for group, number in self.suspended:
            lifted = (scores["band"] == "rule_out").to_numpy() & (groups == group).to_numpy()
            scores.loc[lifted, ["band", "reason"]] = ["standard", SUSPENDED.format(number=number)]
        blanked = held.notna().to_numpy()
        scores.loc[blanked, scores.columns.intersection(["risk", "score"])] = np.nan
        scores.loc[blanked, "band"] = "not_scored"
        scores.loc[blanked, "reason"] = held[blanked].to_numpy()
        return scores

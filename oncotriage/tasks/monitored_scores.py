"""Each model's scores for the referrals of a run of nights, set beside what the logs say was served."""

import numpy as np
import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.models.locked import LockedModel
from oncotriage.models.scoring import score_rows
from oncotriage.monitoring.days import days_of
from oncotriage.monitoring.holds import Restrictions
from oncotriage.monitoring.outcomes import Referrals
from oncotriage.storage.prediction_log import Logs
from oncotriage.tasks.monitored_data import as_referrals
from oncotriage.tasks.restricted import held_rows

LATE_RESULT_DAYS = 30  # after its window closes, a referral is still scored again if a result comes


class MonitoredScores:
    """`rows` are the cohort's referrals, and any logged ones that have since left the extracts."""

    def __init__(self, cohort: Cohort, logs: Logs, groups: list[str], open_from: int) -> None:
        """A referral from `open_from` on may still be scored again."""
        self.logs, self.groups, self.open_from = logs, groups, open_from
        events = cohort.events.assign(outcome=np.where(cohort.eligible, cohort.outcome, np.nan))
        present = events.set_index(cohort.events["id"].astype("str"))[["date", "group", "outcome"]]
        gone = logs.nightly.loc[present.index.get_indexer(logs.nightly.index) < 0, ["date", "group"]]
        gone = gone.assign(outcome=logs.outcomes["outcome"].reindex(gone.index), present=False)
        parts = [present.astype({"group": object}).assign(present=True), *([gone] if len(gone) else [])]
        self.rows = pd.concat(parts).sort_values("date", kind="stable")
        self.days, self._group = days_of(self.rows["date"]), pd.Categorical(self.rows["group"])
        self._logged = logs.predictions.reindex(self.rows.index)
        self._fresh: dict[str, pd.DataFrame] = {}

    def _scored_now(self, model: LockedModel, cohort: Cohort) -> pd.DataFrame:
        if model.predictor_id not in self._fresh:
            scores = score_rows(model, cohort.measured, cohort.groups).frame()[["score", "reason"]]
            self._fresh[model.predictor_id] = self._aligned(scores, cohort)
        return self._fresh[model.predictor_id]

    def _aligned(self, frame: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
        return frame.set_index(cohort.events["id"].astype("str")).reindex(self.rows.index)

    def _held(self, model: LockedModel, cohort: Cohort, restrictions: Restrictions) -> "pd.Series[str]":
        held = held_rows([i.name for i in model.inputs], restrictions, cohort.measured, cohort.groups, cohort)
        return self._aligned(held.to_frame("held"), cohort)["held"]

    def referrals(self, model: LockedModel, cohort: Cohort, restrictions: Restrictions) -> Referrals:
        """For the monitor: the raw score that was served, where this model's predictor served it."""
        logged = self._logged
        settled = (self.days < self.open_from) | (logged["source"] != "nightly") | ~self.rows["present"]
        served = settled & (logged["scorer"] == model.predictor_id) & logged["raw"].notna()
        raw = np.where(served, logged["raw"], self._scored_now(model, cohort)["score"]).astype(float)
        raw[self._held(model, cohort, restrictions).notna().to_numpy()] = np.nan
        ruled_out = np.asarray(model.band(raw, self._group) == "rule_out")
        outcome = self.rows["outcome"].to_numpy(float)
        return as_referrals(
            self.days, self._group, self.groups, model.risk(raw, self._group), ruled_out, outcome
        )

    def predictions(self, model: LockedModel, cohort: Cohort, restrictions: Restrictions) -> pd.DataFrame:
        """What the model says of each referral tonight, as rows for the log."""
        scores = self._scored_now(model, cohort)
        raw = scores["score"].to_numpy(float)
        scores = scores.assign(risk=model.risk(raw, self._group), band=model.band(raw, self._group))
        scores = restrictions.apply(scores, self.rows["group"], self._held(model, cohort, restrictions))
        return scores.rename(columns={"score": "raw"}).assign(
            referral=self.rows.index, date=self.rows["date"], group=self.rows["group"], model=model.id,
            scorer=model.predictor_id,
        )  # fmt: skip

    def unlogged(self, predictions: pd.DataFrame, since: int) -> pd.DataFrame:
        """Those that are new, or that change a referral which is still open or had no score."""
        logged = self.logs.nightly.reindex(self.rows.index)
        same = np.isclose(predictions["raw"], logged["raw"].astype(float), 1e-9, 1e-9, equal_nan=True)
        same &= (predictions["band"] == logged["band"]) & (
            predictions["reason"].fillna("") == logged["reason"].fillna("")
        )
        revisable = (self.days >= self.open_from) | (logged["raw"].isna() & predictions["raw"].notna())
        wanted = logged["band"].isna() | (revisable & ~same)
        return predictions[wanted & self.rows["present"] & (self.days >= since)]

    def unlogged_outcomes(self, since: int, matured_to: int) -> pd.DataFrame:
        """Those that have matured, or been corrected or withdrawn."""
        rows = self.rows[(self.days >= since) & (self.days <= matured_to)]
        logged = self.logs.outcomes["outcome"].astype(float).reindex(rows.index)
        changed = rows[rows["outcome"].fillna(-1) != logged.fillna(-1)]
        return changed.assign(referral=changed.index)

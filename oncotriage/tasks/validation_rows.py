"""A cohort's rows, scored by a model and ready to be evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import expit

from oncotriage.cohorts.cohort import Cohort
from oncotriage.errors import UserError
from oncotriage.models import bands
from oncotriage.models.locked import LockedModel
from oncotriage.models.published.use import score_as_it_stands
from oncotriage.models.scoring import Scores, score_rows
from oncotriage.schemas.labels import categorical
from oncotriage.schemas.study import Study
from oncotriage.schemas.yes_or_no import yes_or_no_labels
from oncotriage.stats.arrays import Floats
from oncotriage.stats.evaluation import Comparator, Predictions
from oncotriage.stats.performance import FAST_TRACK, RULE_OUT, Plan
from oncotriage.stats.sample import Sample
from oncotriage.tasks.evaluation_columns import cluster_codes, strata_of, usual_subgroups


@dataclass(frozen=True)
class ScoredRows:
    """Eligible index events with known outcomes, scored or not. The three frames share their rows."""

    # Columns: patient, date, group, outcome, score, risk, band, reason; perhaps matched_set and site.
    events: pd.DataFrame
    subgroups: pd.DataFrame
    others: pd.DataFrame  # each comparator's score, and `report.severity`
    on_the_day: pd.DataFrame | None  # score, risk, band and reason, from what was known on the index day

    @classmethod
    def of(
        cls,
        model: LockedModel,
        study: Study,
        rows: Cohort,
        scores: Scores | None = None,
        early: Scores | None = None,
    ) -> "ScoredRows":
        """`scores` and `early` stand in for the model's own, as when those come from cross-validation."""
        if scores is None:
            scores = score_rows(model, rows.measured, rows.groups)
            early = score_rows(model, rows.on_the_day, rows.groups) if rows.on_the_day else None
        settings = study.report
        events = pd.concat([rows.events, scores.frame()], axis=1)
        if settings.matched_set:
            events["matched_set"] = column_of(rows, settings.matched_set)
        if settings.site:
            events["site"] = pd.Series(column_of(rows, settings.site)).astype("str").str.removesuffix(".0")
        by = dict.fromkeys(
            [
                *usual_subgroups(list(rows.measured.values)),
                *(_held(rows, name) for name in settings.subgroups),
            ]
        )
        subgroups = pd.DataFrame({name: rows.measured.values[name] for name in by}, index=events.index)
        if "year" not in subgroups and events["date"].dt.year.nunique() > 1:
            subgroups["year"] = events["date"].dt.year
        others = pd.DataFrame(index=events.index)
        for label, predictor in model.comparators.items():
            scored = score_as_it_stands(predictor, rows.measured, len(rows))
            others[label] = scored.risk if predictor.scale == "logit" else scored.score
        if settings.comparator:
            others[settings.comparator.column] = _numbers(rows, settings.comparator.column)
        if settings.severity:
            others[settings.severity] = column_of(rows, settings.severity)
        return cls(events, subgroups, others, early.frame() if early else None)

    @classmethod
    def joined(cls, sites: dict[str, "ScoredRows"]) -> "ScoredRows":
        """Several workspaces' rows, each with its site. Their patients and matched sets are kept apart."""
        events = []
        for site, each in sites.items():
            keys = {
                key: f"{site}/" + each.events[key].astype("str")
                for key in ("patient", "matched_set")
                if key in each.events
            }
            events.append(each.events.assign(site=site, **keys))
        early = [each.on_the_day for each in sites.values() if each.on_the_day is not None]
        return cls(
            pd.concat(events, ignore_index=True),
            pd.concat([each.subgroups for each in sites.values()], ignore_index=True),
            pd.concat([each.others for each in sites.values()], ignore_index=True),
            pd.concat(early, ignore_index=True) if len(early) == len(sites) else None,
        )

    def left_out(self) -> list[tuple[str, int, int | None]]:
        counts = self.events.groupby("reason", observed=True)["outcome"].agg(["size", "sum"])
        return [
            (f"not scored: {reason}", int(rows), int(cancers))
            for reason, rows, cancers in counts.itertuples()
        ]

    def predictions(self, model: LockedModel, study: Study, on_the_day: bool = False) -> Predictions:
        """The rows that have a score. They are grouped by site if they have one, and else as the model is."""
        events = self.events
        if on_the_day and self.on_the_day is not None:
            events = events.assign(**dict(self.on_the_day.items()))  # type: ignore[arg-type]
        kept = events["score"].notna().to_numpy()
        events, rare = events[kept], study.report.suppress_up_to
        raw = events["score"].to_numpy(float)
        risk = events["risk"].to_numpy(float) if model.calibrator else None
        clusters = cluster_codes(*(events[key] for key in ("patient", "matched_set") if key in events))
        several = len(model.groups) > 1
        by = "site" if "site" in events else "group" if several else None
        predictions = Predictions(
            Sample.of(events["outcome"], risk if several and risk is not None else raw, risk, clusters),
            {
                RULE_OUT: (events["band"] != bands.RULE_OUT).to_numpy(),
                FAST_TRACK: (events["band"] == bands.FAST_TRACK).to_numpy(),
            },
            strata_of(events[by], rare if by == "site" else 0) if by else None,
            raw if by == "group" else None,
        )
        if on_the_day:
            return predictions
        subgroups, others = self.subgroups[kept], self.others[kept]
        if by == "site" and several:
            subgroups = subgroups.assign(**{study.cohort.group or "group": events["group"]})
        severity = study.report.severity
        return replace(
            predictions,
            subgroups={
                str(name): strata_of(column, rare)
                for name, column in subgroups.items()
                if column.nunique() > 1
            },
            comparators=_comparators(model, study, others),
            severity=strata_of(others[severity], rare) if severity else None,
        )


def _held(rows: Cohort, name: str) -> str:
    if held := rows.measured.find(name):
        return held
    raise UserError(
        f"The report needs {name!r}, which is neither a feature nor a column of the cohort's table."
    )


def column_of(rows: Cohort, name: str) -> Floats | pd.Categorical:
    return rows.measured.values[_held(rows, name)]


def _numbers(rows: Cohort, name: str) -> Floats:
    column = column_of(rows, name)
    if not isinstance(column, pd.Categorical):
        return column
    values, strange = yes_or_no_labels(column)
    if strange.any():
        raise UserError(f"The comparator {name!r} must hold numbers, or yes and no.")
    return values


def _comparators(model: LockedModel, study: Study, columns: pd.DataFrame) -> list[Comparator]:
    comparators = []
    for label, predictor in model.comparators.items():
        threshold, is_risk = getattr(predictor, "threshold", None), predictor.scale == "logit"
        if threshold is not None and is_risk:
            threshold = float(expit(threshold))
        comparators.append(Comparator(label, columns[label].to_numpy(float), threshold, is_risk=is_risk))
    if own := study.report.comparator:
        comparators.append(
            Comparator(own.column, columns[own.column].to_numpy(float), own.threshold, own.lower_is_worse)
        )
    return comparators


def cross_validated(model: LockedModel, raw: Floats, groups: pd.Categorical) -> Scores:
    reason = categorical(["no score from cross-validation"], np.where(np.isnan(raw), 0, -1))
    return Scores(raw, model.risk(raw, groups), model.band(raw, groups), reason)


def plan_for(model: LockedModel, study: Study, thresholds: Sequence[float] = ()) -> Plan:
    """The targets are the model's own; the rest is as the study now asks."""
    settings, targets = study.report, model.study.bands
    thresholds = (*settings.thresholds, *thresholds)
    if model.calibrator and not all(0 <= each <= 1 for each in thresholds):
        raise UserError("A threshold is a risk from 0 to 1: write 3% as 0.03.")
    return Plan(
        thresholds=tuple(dict.fromkeys(thresholds)),
        rule_out=targets.rule_out or Plan.rule_out,
        fast_track=targets.fast_track,
        npv_goal=targets.npv_goal,
        resamples=settings.resamples,
        seed=study.seed,
        prevalence=settings.prevalence,
        case_control=bool(settings.case_control or settings.matched_set or study.cohort.matched),
    )

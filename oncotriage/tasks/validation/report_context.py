"""What a model's report says beyond its predictions: the cohort, the model card, cut-offs and importance."""

from importlib.metadata import version

import numpy as np
import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.models.bands import CutOffs, RuleOutEvidence
from oncotriage.models.locked import LockedModel
from oncotriage.models.scored_patients import ScoredPatients
from oncotriage.models.scoring import as_inputs
from oncotriage.parsing.measurements import SMALLEST_COUNT, Column
from oncotriage.reports.governance import purpose
from oncotriage.reports.validation.context import (
    CohortSummary,
    DevelopmentSummary,
    Distribution,
    Importance,
    LockedBands,
)
from oncotriage.reports.validation.possible import SeenIncidence
from oncotriage.schemas.study import Study
from oncotriage.stats.arrays import Flags, Floats
from oncotriage.stats.estimate import Estimate
from oncotriage.stats.evaluation import EVERYONE
from oncotriage.stats.metrics.discrimination import sample_auc
from oncotriage.stats.metrics.roc import TwoByTwo
from oncotriage.stats.sample import Sample
from oncotriage.stats.survival.follow_up import TOO_FEW_FOLLOWED, FollowUp
from oncotriage.vocabulary.labels import SEX_COLUMNS, categorical

SHAP_ROWS = 300
FEWEST_FOR_DIRECTION = 20
_SEXES = {"F": "female", "M": "male"}


def _quartiles(values: Floats) -> list[float] | None:
    known = values[~np.isnan(values)]
    return np.quantile(known, [0.25, 0.5, 0.75]).tolist() if len(known) else None


def census(
    cohort: Cohort, periods: dict[str, Flags], groups: list[str]
) -> dict[str, dict[str, CohortSummary]]:
    """Each period's rows in each of the model's groups. Other groups' labels are not shown."""
    outcome, analysed, values = cohort.follow_up, cohort.analysed, cohort.measured.values
    ages = values.get(cohort.measured.find("age") or "")
    sex = next((values[held] for name in sorted(SEX_COLUMNS) if (held := cohort.measured.find(name))), None)
    sexes = {}
    if isinstance(sex, pd.Categorical):
        sexes = {name: np.asarray(sex == code) for code, name in _SEXES.items()} | {
            "not recorded": sex.isna()
        }
    parts = {group: np.asarray(cohort.groups == group) for group in groups} if len(groups) > 1 else {}
    if parts and (rest := ~np.logical_or.reduce(list(parts.values()))).any():
        parts["any other"] = rest
    parts[EVERYONE] = np.ones(len(cohort), bool)

    def count(rows: Flags) -> CohortSummary:
        used = rows & analysed
        age = {"age": ages[used]} if isinstance(ages, np.ndarray) else {}
        sample = Sample.of(FollowUp.of(outcome.take(used), age), np.zeros(used.sum()))
        by_sex = {name: number for name, each in sexes.items() if (number := int((each & used).sum()))}
        quartiles = _quartiles(age["age"]) if age else None
        return CohortSummary(int(rows.sum()), SeenIncidence.of(sample), quartiles, by_sex)

    return {
        period: {group: count(rows & within) for group, rows in parts.items()}
        for period, within in periods.items()
    }


def distributions(
    model: LockedModel, cohort: Cohort, periods: dict[str, Flags]
) -> dict[str, dict[str, Distribution]]:
    values = as_inputs(model.inputs, cohort.measured, len(cohort)).values
    analysed = cohort.analysed

    def describe(column: Floats | pd.Categorical) -> Distribution:
        missing = int(pd.isna(column).sum())
        return Distribution(
            len(column) - missing, missing, _quartiles(column) if isinstance(column, np.ndarray) else None
        )

    rows = {period: np.flatnonzero(within & analysed) for period, within in periods.items()}
    return {
        period: {each.name: describe(values[each.name][rows[period]]) for each in model.inputs}
        for period in rows
    }


def importance(model: LockedModel, rows: Cohort, scored: Flags, seed: int) -> list[Importance]:
    """SHAP on a seeded sample of the scored rows."""
    candidates = np.flatnonzero(scored)
    if not len(candidates):
        return []
    chosen = np.sort(np.random.default_rng(seed).permutation(candidates)[:SHAP_ROWS])
    values = as_inputs(model.inputs, rows.measured.take(chosen), len(chosen)).values
    shap, gain = model.predictor.contributions(values, rows.groups[chosen]), model.predictor.gain()
    sizes = {name: float(np.abs(each - each.mean()).mean()) for name, each in shap.items()}
    must_refer = model.predictor.must_refer_inputs
    return [
        Importance(
            name,
            sizes.get(name),
            gain.get(name),
            _direction(values.get(name), shap.get(name)),
            *_missingness(values.get(name), shap.get(name)),
            name in must_refer,
        )
        for name in {**sizes, **gain}
    ]


def _missingness(column: Column | None, shap: Floats | None) -> tuple[float, bool]:
    """The share of the variance of an input's SHAP values that its being missing explains, and if that raises them."""
    if shap is None or column is None:
        return 0.0, False
    missing = np.asarray(pd.isna(column))
    if min(missing.sum(), (~missing).sum()) < SMALLEST_COUNT or not np.ptp(shap):
        return 0.0, False
    agreement = float(np.corrcoef(missing, shap)[0, 1])
    return agreement**2, agreement > 0


def _direction(column: Column | None, shap: Floats | None) -> str:
    if shap is None or not isinstance(column, np.ndarray):
        return ""
    known = ~np.isnan(column)
    if known.sum() < FEWEST_FOR_DIRECTION or not (np.ptp(column[known]) and np.ptp(shap[known])):
        return ""
    agreement = np.corrcoef(pd.Series(column[known]).rank(), shap[known])[0, 1]
    return (
        "has a mixed effect"
        if abs(agreement) < 0.5
        else "raises the score"
        if agreement > 0
        else "lowers the score"
    )


def _table(evidence: RuleOutEvidence | None) -> TwoByTwo | None:
    """The cells that a rule-out's NPV and specificity need. The cancers that it kept are not stored."""
    if evidence is None or not evidence.share_of_non_cancers:
        return None
    tn = evidence.ruled_out - evidence.cancers
    return TwoByTwo(
        evidence.threshold, 0, round(tn / evidence.share_of_non_cancers) - tn, evidence.cancers, tn
    )


def _npv(evidence: RuleOutEvidence) -> Estimate:
    return Estimate("npv", *evidence.npv) if evidence.npv else Estimate.undefined("npv", TOO_FEW_FOLLOWED)


def _why_no_rule_out(cut_offs: CutOffs, study: Study, group: str) -> str:
    if cut_offs.rule_out is not None:
        return ""
    if cut_offs.withdrawn:
        return "It was withdrawn after development."
    if study.cohort.matched:
        return "Matched cases and controls show no predictive value, so they cannot show that one is safe."
    if not study.bands.share_of(group):
        return "The study turns it off, with a `bands.rule_out` of 0."
    if cut_offs.at_target is None:
        return "The model came with no cut-off for one, and development set none."
    if cut_offs.at_target.npv_lower >= study.bands.npv_goal:
        return "In development, the goal was missed on what was known on the index day."
    return "In development, the NPV's lower limit was under the goal."


def locked_bands(model: LockedModel) -> dict[str, LockedBands]:
    bands = {}
    for group, cut_offs in model.cut_offs.items():
        raw = np.array([cut_offs.rule_out, cut_offs.fast_track], dtype=float)
        shown = model.risk(raw, categorical([group, group])) if model.calibrator else raw
        rule_out, fast_track = (None if np.isnan(each) else float(each) for each in shown)
        why = _why_no_rule_out(cut_offs, model.study, group)
        label = group if len(model.groups) > 1 else EVERYONE
        tried = cut_offs.at_target, cut_offs.widest
        npvs = {each.threshold: _npv(each) for each in tried if each and (each.npv or not each.npv_lower)}
        bands[label] = LockedBands(rule_out, fast_track, _table(tried[0]), _table(tried[1]), why, npvs)
    return bands


def development_size(model: LockedModel, rows: Cohort, out_of_fold: Floats) -> DevelopmentSummary | None:
    if model.study.model.is_given:
        return None
    parameters = sum(max(len(each.levels) - 1, 1) for each in model.inputs) + len(model.groups) - 1
    # An equation's candidate terms count, kept or not.
    parameters = len(model.development.get("derivation", {}).get("univariable", ())) or parameters
    area = sample_auc(ScoredPatients.in_cohort(rows, out_of_fold).sample).value
    known = rows.outcome[~np.isnan(rows.outcome)]
    return DevelopmentSummary(parameters, len(known), int(known.sum()), area, len(rows) - len(known))


def model_card(model: LockedModel, study: Study, basis: str) -> dict[str, str]:
    developed, origin = model.study, model.provenance
    targets, published = developed.bands, "name" in origin and not model.development
    windows = [feature.description for feature in developed.features if feature.description]
    inputs = ", ".join(each.name + (f" ({each.unit})" if each.unit else "") for each in model.inputs)
    required = ", ".join(each.name for each in model.inputs if each.required)
    libraries = {"oncotriage": version("oncotriage"), **origin.get("libraries", {})}
    output = "A risk from 0 to 1" if model.calibrator else "A score that orders patients, and is not a risk"
    card = {
        "Identity": f"Published model {origin['name']}."
        if published
        else f"Model {model.id}, named by its content. Its files, in models/{model.id}, reproduce every "
        "score.",
        **purpose(study),
        "Outcome": f"{study.outcome}."
        + (f" In development: {developed.outcome.develop}." if developed.outcome.develop else ""),
        "Eligibility": "; ".join(map(str, developed.cohort.include)) or "Every index event.",
        "Inputs": " ".join([f"{inputs}.", *windows]),
        "Output": f"{output}, with a band."
        + (
            ""
            if published
            else f" Cut-offs aim to rule out {targets.rule_out:.0%} of non-cancers and to fast-track "
            f"{targets.fast_track:.0%} of cancers."
        ),
        **model.predictor.describe(model.study.model),
        "Not scored": "A row that is ineligible, or has an impossible value or an unseen group, gets a "
        "reason and no band" + (f". So does one that lacks any of: {required}." if required else "."),
        "Data": f"Tables: {', '.join(study.tables)}."
        + (f" Developed on data version {origin['data_version']}." if "data_version" in origin else "")
        + (" Simulated." if study.simulated else ""),
        "Cleaning": "Values are parsed and converted to standard units by the same code in training and "
        "scoring. Rejected rows are set aside and counted.",
        "Validation": basis,
        "Updating": f"Made from model {origin['parent']} by {origin.get('origin')}."
        if "parent" in origin
        else "The model was not changed in this validation.",
        "Software": ", ".join(f"{name} {number}" for name, number in libraries.items())
        + f". Seed {developed.seed}.",
    }
    if not published:
        card["Development" if developed.undated else "Dates"] = f"Developed on {developed.split}."
    return card

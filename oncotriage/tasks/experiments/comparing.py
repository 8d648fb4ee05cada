"""Models side by side, on the patients whom all of them score and none of them has learnt from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from oncotriage.cohorts.cohort import DEVELOP, VALIDATE, Cohort
from oncotriage.errors import UserError
from oncotriage.models.locked import LockedModel
from oncotriage.monitoring.holds import Restrictions
from oncotriage.progress import step
from oncotriage.schemas.study import Study
from oncotriage.scoring.scorer import Scorer
from oncotriage.stats.arrays import Floats
from oncotriage.stats.estimate import Estimate
from oncotriage.stats.metrics.calibration import log_loss
from oncotriage.stats.metrics.discrimination import auc_difference_of, sample_auc
from oncotriage.stats.metrics.loss_difference import log_loss_difference
from oncotriage.stats.sample import Sample
from oncotriage.stats.survival.follow_up import FollowUp
from oncotriage.storage import record
from oncotriage.storage.evidence import trained_model
from oncotriage.storage.experiments import count_looks, experiment_names, experiments, note_look
from oncotriage.storage.logs.monitor_db import monitor_summary
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.events.out_of_fold import out_of_fold_risks
from oncotriage.tasks.experiments.differences import model_differences, outcome_differences
from oncotriage.tasks.notebook.fitting import study_cohort
from oncotriage.tasks.notebook.workspace_rows import cannot_serve
from oncotriage.tasks.results import ComparedModel, CompareResult
from oncotriage.tasks.scoring.workspace import score_workspace
from oncotriage.tasks.setup.upgrading import open_model
from oncotriage.tasks.validation.evaluation_columns import age_columns, cluster_codes, loss_covariates

MANY_MODELS = 5  # on the validation period, past which the best of them owes a good deal to luck
MOST_UNSHARED = 0.05


@dataclass(frozen=True)
class _Entry:
    name: str
    id: str
    model: LockedModel  # as it was trained, before any recalibration
    risk: Floats  # of each row, or its score; NaN if it has none


def compare_models(
    workspace: Workspace, names: Sequence[str], validation: bool, as_of: date
) -> CompareResult:
    """The outcomes are the workspace's, by study.yaml. Differences are from the first model."""
    chosen, study = _chosen(workspace, names), workspace.study()
    with step("Linking the outcomes"):
        rows = study_cohort(workspace, study, as_of).eligible.labelled(VALIDATE if validation else DEVELOP)
    if not len(rows):
        raise UserError(
            f"No {'validation' if validation else 'development'} patient has a known outcome yet."
        )
    entries, warnings = [], []
    for name, model_id in chosen.items():
        try:
            model = open_model(workspace, trained_model(workspace, model_id)[0])
            with step(f"Scoring {name}"):
                risk = _risks(workspace, model, study, rows, validation)
            if not np.isfinite(risk).any():
                raise UserError(f"Model {model.id} scores none of these patients.")
            entries.append(_Entry(name, model_id, model, risk))
        except UserError as error:
            if names or len(chosen) == 1:
                raise
            warnings.append(f"{name} is left out. {error}")
    shared = np.logical_and.reduce([np.isfinite(entry.risk) for entry in entries])
    if not entries or not shared.any():
        raise UserError(" ".join([*warnings, "There is no patient on whom these models can all be judged."]))
    if validation:
        note_look(workspace, study.split, "compare", [entry.model.id for entry in entries])
    trained = {entry["model"] for entry in record.entries(workspace) if entry["by"] == "train"}
    looks = count_looks(workspace, study.split, trained)
    if validation and looks["models"] > MANY_MODELS:
        warnings.append(
            f"{looks['models']} models have now been tried on the validation period, so the best of them looks "
            "better than it is. Choose by cross-validation, and confirm your choice on later patients."
        )
    if 1 - shared.mean() > MOST_UNSHARED:
        fewest = min(entries, key=lambda entry: np.isfinite(entry.risk).sum())
        warnings.append(
            f"Only {shared.mean():.0%} of the patients are scored by every model. {fewest.name} scores the fewest."
        )
    reference, patients = entries[0], _patients(rows.take(shared), entries[0].risk[shared])
    with_risks = not (study.cohort.matched or study.report.case_control or study.report.matched_set)

    def sample_of(entry: _Entry) -> Sample:
        risk = entry.risk[shared]
        return replace(patients, score=risk, risk=risk if with_risks and entry.model.calibrator else None)

    models = [_compared(entry, sample_of(entry), reference, sample_of(reference)) for entry in entries]
    by_loss = all(each["log_loss"] is not None for each in models)
    return {
        "basis": "validation" if validation else "cross-validation",
        "patients": patients.n,
        "events": patients.events,
        "reference": reference.name,
        "ranked_by": "log_loss" if by_loss else "auc",
        "models": sorted(models, key=lambda each: each["log_loss"] or 0 if by_loss else -(each["auc"] or 0)),
        "validation_looks": looks,
        "simulated": study.simulated,
        "warnings": [*warnings, *_cautions(entries, study)],
    }


def _chosen(workspace: Workspace, names: Sequence[str]) -> dict[str, str]:
    """Each model's id, by the name under which it is shown."""
    roles = {"champion": record.champion(workspace), "challenger": monitor_summary(workspace)["challenger"]}
    known = {name: model for name, model in (roles | experiments(workspace)).items() if model}
    if not (names or known):
        raise UserError("There is no model to compare yet. Run `oncotriage train`.")
    labels = {model: name for name, model in reversed(known.items())}
    earlier, chosen = experiment_names(workspace), {}
    for name in names:
        model = known.get(name) or record.resolve(workspace, name)
        label = labels.get(model) or (f"{earlier[model]} ({model[:6]})" if model in earlier else model)
        chosen[name if name in known else label] = model
    return chosen or known


def _risks(workspace: Workspace, model: LockedModel, study: Study, rows: Cohort, validation: bool) -> Floats:
    if not validation:
        return out_of_fold_risks(workspace, model, rows)
    if (frame := model.provenance.get("frame")) and (fault := next(cannot_serve(frame), None)):
        raise UserError(f"Model {model.id} cannot score the validation period. {fault}")
    unseen = np.ones(len(rows), bool)
    if model.study.split != study.split:
        first, last = map(np.datetime64, model.study.split.develop)
        unseen = ~rows.events["date"].between(first, last).to_numpy()
    if not unseen.any():
        raise UserError(f"Model {model.id} was developed on the validation period.")
    scores = score_workspace(workspace, Scorer.locked(model, study), Restrictions(), rows.as_of)
    risks = scores.set_index(scores.columns[0])["risk" if model.calibrator else "score"]
    return np.where(unseen, risks.reindex(rows.events["id"]).to_numpy(float), np.nan)


def _patients(rows: Cohort, score: Floats) -> Sample:
    """Their outcomes, clusters and any censoring weights, which every model shares."""
    clusters = cluster_codes(*(rows.events[key] for key in ("patient", "matched_set") if key in rows.events))
    if not rows.follow_up.censored.any():
        return Sample.of(rows.outcome, score, clusters=clusters)
    columns = {name: rows.measured.frame()[name] for name in age_columns(rows.measured.values)}
    covariates = loss_covariates(score, columns | {"group": rows.events["group"]})
    return Sample.of(FollowUp.of(rows.follow_up, covariates), score, clusters=clusters)


def _compared(entry: _Entry, sample: Sample, reference: _Entry, other: Sample) -> ComparedModel:
    area, loss = (
        sample_auc(sample),
        Estimate.undefined("log_loss", sample.why_undefined or "it gives no risks"),
    )
    if sample.risk is not None and not sample.why_undefined:
        loss = log_loss(sample.outcome, sample.risk, sample.clusters, sample.weights)
    estimates = [area, loss]
    if entry is not reference:
        estimates.append(auc_difference_of(sample.outcome, sample.roc, other.roc, sample.clusters))
        if loss.value is not None and other.risk is not None:
            estimates.append(log_loss_difference(sample, other))
    return {
        "model": entry.id,
        "name": entry.name,
        "auc": area.value,
        "log_loss": loss.value,
        "scored": int(np.isfinite(entry.risk).sum()),
        "estimates": {estimate.name: estimate.as_dict() for estimate in estimates},
        "differences": model_differences(reference.model, entry.model),
    }


def _cautions(entries: Sequence[_Entry], study: Study) -> Iterator[str]:
    for entry in entries:
        if entry.id != entry.model.id:
            yield f"{entry.name} is judged as it was trained: its recalibration was for later patients."
        if keys := outcome_differences(study, entry.model):
            yield f"{entry.name} has another {', '.join(keys)}, and is judged here on the outcome of study.yaml."

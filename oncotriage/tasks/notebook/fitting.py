"""Loading a cohort, fitting a model to a DataFrame, and scoring one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import pandas as pd

from oncotriage.cohorts.cohort import Cohort
from oncotriage.cohorts.quality.follow_up import follow_up_fault, follow_up_warnings
from oncotriage.cohorts.quality.leaks import leaks
from oncotriage.errors import UserError
from oncotriage.models.development import Development, develop, left_out
from oncotriage.models.fitting import check_estimators
from oncotriage.models.locked import LockedModel
from oncotriage.models.records import Provenance
from oncotriage.monitoring.holds import Restrictions
from oncotriage.reports.disclosure import Disclosure
from oncotriage.reports.validation.tables import ReportTables
from oncotriage.schemas.settings_file import Change
from oncotriage.schemas.study import Study
from oncotriage.scoring.scorer import Scorer
from oncotriage.stats.evaluation import evaluate
from oncotriage.storage.logs.monitor_store import restrictions
from oncotriage.storage.model_files import with_model_files
from oncotriage.storage.registry import load_model, save_model, with_stored_evidence
from oncotriage.storage.versions import data_manifest, version_data, version_id
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.events.building import cohort_frame, sound_cohort
from oncotriage.tasks.events.data_doubts import with_doubts
from oncotriage.tasks.events.out_of_fold import save_out_of_fold
from oncotriage.tasks.experiments.running import cross_validation, enrol_experiment, write_report
from oncotriage.tasks.follow_up import Cohorts, OutcomeGaps
from oncotriage.tasks.notebook.plain_table import TableRoles, table_cohort
from oncotriage.tasks.notebook.workspace_rows import MatchedRows
from oncotriage.tasks.run import require_version, start_run
from oncotriage.tasks.scoring.files import read_patients
from oncotriage.tasks.scoring.workspace import output_table
from oncotriage.tasks.training.steps import study_to_train
from oncotriage.tasks.validation.rows import plan_for

FEWEST_RESAMPLES = 200


@dataclass(frozen=True)
class FrameFit:
    development: Development
    rows: Cohort  # that it learnt from
    notes: list[str]

    @cached_property
    def warnings(self) -> list[str]:
        model = self.development.model
        chosen = [*model.kinds, *left_out(self.rows, model.study)]
        unused = [] if model.study.model.chosen else [n for n in self.rows.features if n not in chosen]
        sparse = [f"Not used, for want of enough values or common labels: {', '.join(unused)}."]
        used = [name for name in self.rows.features if name in model.kinds]
        found = leaks(replace(self.rows, features=used))
        notes = [*self.notes, *(sparse if unused else []), *model.development.get("notes", []), *found]
        return list(dict.fromkeys(notes))

    @cached_property
    def tables(self) -> ReportTables:
        """Its cross-validation, less what takes time and is only for a full report."""
        model, study = self.development.model, self.development.model.study
        scored, context = cross_validation(self.development, study, self.rows)
        predictions = replace(scored.predictions(model, study), subgroups={}, groups=None, comparators=[])
        evaluation = evaluate(predictions, replace(plan_for(model, study), resamples=FEWEST_RESAMPLES))
        return ReportTables(evaluation, context, Disclosure(study.report.suppress_up_to))

    def lock(self, workspace: Workspace, name: str) -> None:
        """Store it as an experiment, with its report and the version of the data that it came from."""
        model = self.development.model
        version = model.provenance["data_version"]
        if not (workspace.versions / f"{version}.json").exists() and version_data(workspace) != version:
            raise UserError("The workspace's data have changed since this model was fitted. Fit it again.")
        save_model(workspace, model)
        save_out_of_fold(workspace, self.development, self.rows)
        stored = replace(self.development, model=load_model(workspace, model.id))
        write_report(workspace, model.study, stored, self.rows, self.rows)
        enrol_experiment(workspace, model, name)


def require_index_events(study: Study) -> Study:
    if study.population:
        raise UserError("This is for studies of index events, and this study is of a `population`.")
    return study


def study_cohort(workspace: Workspace, study: Study, as_of: date, to_fit: bool = False) -> Cohorts:
    """As `sound_cohort`. Only the cache is written."""
    with start_run(workspace, as_of, require_index_events(study)) as run:
        return sound_cohort(run, to_fit, listing=False)


def load_frame(workspace: Workspace, as_of: date, changes: Sequence[Change]) -> pd.DataFrame:
    study = study_to_train(workspace, changes)
    rows = study_cohort(workspace, study, as_of).eligible
    frame = cohort_frame(study, rows).copy()  # Arrow's arrays cannot be edited
    frame = with_doubts(frame, study, rows, restrictions(workspace))
    frame.attrs["as_of"] = as_of.isoformat()
    return frame


def fit_cohort(
    frame: pd.DataFrame,
    workspace: Workspace,
    as_of: date,
    features: Sequence[str] | None,
    changes: list[Change],
) -> FrameFit:
    study, version = study_to_train(workspace, changes), version_id(data_manifest(workspace.prepare()))
    gaps = OutcomeGaps.read(workspace)
    everyone, eligible = study_cohort(workspace, study, as_of, to_fit=True)
    if fault := follow_up_fault(study, everyone):
        raise UserError(fault)
    matched = MatchedRows.of(frame, study, everyone, eligible.for_training())
    doubts = list(follow_up_warnings(study.outcome, everyone))
    del everyone, eligible
    require_version(workspace, version)
    added, unused = matched.added(study, features)
    more = [Change("features+", {"columns": added}, "the added columns")] if added else []
    if dropped := matched.dropped(study, workspace.study(), features):
        more.append(
            Change("model.leave_out", sorted({*dropped, *study.model.leave_out}), "the dropped columns")
        )
    study = study_to_train(workspace, [*changes, *more]) if more else study
    cohort, recipe, warnings = matched.cohort(study, added)
    provenance = Provenance(
        origin="train", data_version=version, as_of=as_of.isoformat(), follow_up=asdict(gaps), frame=recipe
    )
    rows = cohort.for_training()
    development = develop(rows, study, provenance)
    return FrameFit(development, rows, [*matched.warnings, *unused, *warnings, *doubts])


def fit_table(
    frame: pd.DataFrame, roles: TableRoles, features: Sequence[str] | None, changes: list[Change]
) -> FrameFit:
    study, cohort, warnings = table_cohort(frame, roles, features, changes)
    check_estimators(study.model)
    rows = cohort.for_training()
    return FrameFit(
        develop(rows, with_model_files(study, Path()), Provenance(origin="train")), rows, warnings
    )


def predict(
    frame: pd.DataFrame, model: LockedModel, workspace: Workspace | None, as_of: date
) -> pd.DataFrame:
    """As `score` does a file: with the workspace's study, evidence and holds as they now stand."""
    scorer, held = Scorer.locked(model), Restrictions()
    if workspace:
        scorer = Scorer.locked(with_stored_evidence(workspace, model), workspace.study())
        held = restrictions(workspace)
    answers = scorer.answer(read_patients(frame, scorer, None, as_of).rows, held).frame()
    scores = output_table(answers.assign(id=0), "id", scorer).drop(columns="id").set_axis(frame.index)
    if scorer.id_column in frame:
        scores.insert(0, scorer.id_column, frame[scorer.id_column].array)
    return scores

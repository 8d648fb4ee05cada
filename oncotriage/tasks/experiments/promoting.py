"""What an experiment must pass before it can serve.

A champion keeps its own features, rules and learners, by night, in the service and when the monitor retrains it.
From study.yaml it takes its tables, and anything that is more cautious. So those two must be able to work together.
"""

from collections.abc import Iterator
from datetime import date

from oncotriage.cohorts.cohort import VALIDATE
from oncotriage.errors import UserError
from oncotriage.models.locked import LockedModel
from oncotriage.progress import step
from oncotriage.schemas.study import Study
from oncotriage.scoring.studies import study_changes, study_for
from oncotriage.storage import record
from oncotriage.storage.evidence import VALIDATION
from oncotriage.storage.experiments import experiment_names, note_look
from oncotriage.storage.registry import load_model
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.experiments.differences import outcome_differences
from oncotriage.tasks.notebook.fitting import study_cohort
from oncotriage.tasks.notebook.workspace_rows import cannot_serve
from oncotriage.tasks.validation.sites import ValidationRequest, validate


def prepare_promotion(workspace: Workspace, name: str, by: str, today: date) -> list[str]:
    """Validate an experiment that has never served, for the floor and for its rule-outs. Gives any warnings."""
    chosen = record.resolve(workspace, name)
    if any(entry["model"] == chosen for entry in record.entries(workspace)):
        return []
    if chosen not in experiment_names(workspace):
        return []
    model = load_model(workspace, chosen)
    current = workspace.study()
    if faults := list(_faults(model, current)):
        raise UserError(f"Model {model.id} is not promoted. {' '.join(faults)}")
    if not current.population:
        with step("Validating the experiment"):
            if len(study_cohort(workspace, study_for(model, current), today).eligible.labelled(VALIDATE)):
                report = workspace.reports / model.id / f"{VALIDATION}.html"
                validate([workspace], model, ValidationRequest(today, by=by, report=report))
                note_look(workspace, current.split, "promote", [model.id])
    if not (keys := study_changes(model, current)["waiting"]):
        return []
    return [
        f"This model differs from study.yaml in {', '.join(keys)}. It keeps its own settings, also when the monitor "
        "retrains it, but `train` goes by study.yaml. Copy them there."
    ]


def _faults(model: LockedModel, current: Study) -> Iterator[str]:
    if frame := model.provenance.get("frame"):
        yield from cannot_serve(frame)
    keys = [f"tables.{name}" for name in model.study.tables if name not in current.tables]
    # The logs of predictions and outcomes, and every validation, go by these.
    keys += [
        f"cohort.{k}" for k in ("table", "id") if getattr(model.study.cohort, k) != getattr(current.cohort, k)
    ]
    keys += outcome_differences(current, model)
    if (current.split.column or current.undated) and model.study.split != current.split:
        keys.append("split")  # with no dates to go by, validation could not tell whom the model has seen
    if keys:
        yield f"It differs from study.yaml in {', '.join(keys)}, which the nights go by. Set the same there first."

"""`oncotriage score`."""

from datetime import date
from pathlib import Path
from typing import Any

from oncotriage.errors import UserError, scrubbed
from oncotriage.models.bands import BANDS, NOT_SCORED
from oncotriage.models.published.use import lock_as_published
from oncotriage.reports.model_card import card
from oncotriage.schemas.dates import as_of_date
from oncotriage.storage.exports import write_table
from oncotriage.storage.model_files import is_published, open_model_file
from oncotriage.storage.monitor_store import restrictions
from oncotriage.storage.registry import load_model
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.published import cautions, score_file_alone, workspace_cohort
from oncotriage.tasks.scoring import score_file, score_workspace, study_for


@scrubbed()
def score(
    file: Path | str | None = None,
    *,
    out: Path | str,
    model: str | None = None,
    id_column: str | None = None,
    workspace: Path | str = ".",
    as_of: date | str | None = None,
) -> dict[str, Any]:
    """Score the workspace's index events, or `file` (one row a patient, a column a feature), into `out`.

    `out` gets the id, `risk`, `band`, `reason` and `model`. `model` is a locked model's id (default: the
    champion), a published model's name, or the path of a model file. With the last two, `file` needs no
    workspace, and `id_column` names its identifier. The result counts the rows in each band, and the reasons
    for those not scored.
    """
    day, absent = as_of_date(as_of), list[str]()
    published = open_model_file(model) if model and is_published(model) else None
    if file is not None and Path(file).resolve() == Path(out).expanduser().resolve():
        raise UserError(f"{out} is the file to be scored. Write the scores to another.")
    if published and file is not None:
        here = Workspace(Path(workspace).resolve())
        target = here.output(out) if here.study_file.exists() else Path(out).expanduser().resolve()
        scores, name = score_file_alone(Path(file), published, id_column), published.name
    else:
        opened = Workspace.open(workspace)
        target = opened.output(out)
        if published:
            cohort = workspace_cohort(opened, day, outcomes=False)
            locked, name = lock_as_published(published, opened.study(), cohort), published.name
        else:
            locked = load_model(opened, model)
            name = locked.id
        if locked.study.population:
            from oncotriage.tasks.population.scoring import score_population

            return score_population(opened, locked, Path(file) if file else None, target, id_column, day)
        if file is None:
            scores = score_workspace(opened, locked, restrictions(opened), day)
        else:
            study = study_for(locked, opened.study())
            scores, absent = score_file(Path(file), locked, study, restrictions(opened), id_column, day)
    write_table(scores, target)
    reasons = scores.loc[scores["band"] == NOT_SCORED, "reason"].value_counts()
    return {
        "out": str(target),
        "model": name,
        "rows": len(scores),
        "bands": {band: int((scores["band"] == band).sum()) for band in BANDS},
        "reasons": {reason: int(count) for reason, count in reasons.items() if count},
        "absent_inputs": absent,
        "gives": published and card(published)["about"]["Gives"],
        "cautions": cautions(published, scores["risk"].to_numpy(float)) if published else [],
    }

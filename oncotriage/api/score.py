"""`oncotriage score`."""

from datetime import date
from pathlib import Path
from typing import Any

from oncotriage.errors import UserError, scrubbed
from oncotriage.models.bands import BANDS, NOT_SCORED
from oncotriage.schemas.dates import as_of_date
from oncotriage.storage.exports import write_table
from oncotriage.storage.monitor_store import restrictions
from oncotriage.storage.registry import load_model
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.scoring import score_file, score_workspace, study_for


@scrubbed()
def score(
    file: Path | str | None = None,
    *,
    out: Path | str,
    model: str | None = None,
    workspace: Path | str = ".",
    as_of: date | str | None = None,
) -> dict[str, Any]:
    """Score the workspace's index events, or `file` (one row a patient, a column a feature), into `out`.

    `out` gets the id, `risk`, `band`, `reason` and `model`. `model` defaults to the champion. The result counts
    the rows in each band, and the reasons for those not scored.
    """
    opened, day = Workspace.open(workspace), as_of_date(as_of)
    target, locked = opened.output(out), load_model(opened, model)
    absent: list[str] = []
    if file is None:
        scores = score_workspace(opened, locked, restrictions(opened), day)
    elif Path(file).resolve() == target:
        raise UserError(f"{out} is the file to be scored. Write the scores to another.")
    else:
        scores, absent = score_file(
            Path(file), locked, study_for(locked, opened.study()), restrictions(opened)
        )
    write_table(scores, target)
    reasons = scores.loc[scores["band"] == NOT_SCORED, "reason"].value_counts()
    return {
        "out": str(target),
        "model": locked.id,
        "rows": len(scores),
        "bands": {band: int((scores["band"] == band).sum()) for band in BANDS},
        "reasons": {reason: int(count) for reason, count in reasons.items() if count},
        "absent_inputs": absent,
    }

"""`oncotriage status`."""

import json
from pathlib import Path
from typing import Any

from oncotriage.errors import scrubbed
from oncotriage.storage import record
from oncotriage.storage.files import digest, file_digest
from oncotriage.storage.monitor_db import monitor_summary
from oncotriage.storage.workspace import Workspace


@scrubbed()
def status(workspace: Path | str = ".") -> dict[str, Any]:
    """The `champion`, the `challenger`, all the `models`, and the `history` of promotions.

    With them, as of the last `night`: the open `incidents`, the groups whose rule-out is `suspended`, the
    winners `waiting` for approval, and the number of `unsent_alerts`.
    """
    opened = Workspace.open(workspace)
    monitor = monitor_summary(opened)
    return monitor | {
        "workspace": str(opened.root),
        "champion": record.champion(opened),
        "challenger": monitor["challenger"],
        "models": [_describe(opened, model) for model in record.model_ids(opened)],
        "history": [entry for entry in record.entries(opened) if entry["action"] != "challenger"],
    }


def _describe(workspace: Workspace, model: str) -> dict[str, Any]:
    """From the model's files alone: loading it would take a second."""
    folder = workspace.models / model
    content = (folder / "model.json").read_bytes()
    if not digest(content).startswith(model):
        return {"id": model, "intact": False}
    manifest = json.loads(content)
    files = manifest["predictor"]["files"].items()
    return {
        "id": model,
        "intact": all((folder / name).exists() and file_digest(folder / name) == own for name, own in files),
        **{key: manifest["provenance"].get(key) for key in ("origin", "as_of", "data_version", "parent")},
        "rule_out_groups": [
            group for group, own in manifest["cut_offs"].items() if own["rule_out"] is not None
        ],
    }

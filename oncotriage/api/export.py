"""`oncotriage export`."""

from pathlib import Path
from typing import Any

from oncotriage.errors import scrubbed
from oncotriage.models.published.use import exported
from oncotriage.storage.model_files import write_model_file
from oncotriage.storage.registry import load_model
from oncotriage.storage.workspace import Workspace


@scrubbed()
def export(
    model: str | None = None, *, out: Path | str, group: str | None = None, workspace: Path | str = "."
) -> dict[str, Any]:
    """Write a locked equation (default: the champion) as a model file, which holds no patient's data.

    Another site can score with it, validate it or update it. A model with several groups needs `group`.
    """
    opened = Workspace.open(workspace)
    locked = load_model(opened, model)
    file = exported(locked, group)
    return {"out": str(write_model_file(file, opened.output(out))), "model": locked.id, "name": file.name}

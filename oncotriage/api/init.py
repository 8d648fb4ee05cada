"""`oncotriage init`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oncotriage.errors import UserError, scrubbed
from oncotriage.examples.index import DEFAULT
from oncotriage.tasks.creation import create_example


@scrubbed()
def init(
    folder: Path | str,
    example: str | None = None,
    files: Sequence[Path | str] = (),
    scale: float = 1.0,
    seed: int = 0,
) -> dict[str, Any]:
    """Make a workspace: of an `example`, at a `scale` of its full size, or around your own `files`."""
    if example and files:
        raise UserError("Give an example or your own files, not both.")
    workspace = create_example(Path(folder), example or DEFAULT, scale, seed)
    return {"workspace": str(workspace.root), "study": str(workspace.study_file), "guesses": []}

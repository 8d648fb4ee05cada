"""`oncotriage demo`."""

from pathlib import Path
from typing import Any

from oncotriage.api.train import train
from oncotriage.errors import scrubbed
from oncotriage.examples.index import DEFAULT
from oncotriage.tasks.creation import create_example


@scrubbed()
def demo(folder: Path | str, example: str = DEFAULT, scale: float = 1.0, seed: int = 0) -> dict[str, Any]:
    """Make an example's workspace, at a `scale` of its full size, and run it to the end. Gives what `train` does."""
    workspace = create_example(Path(folder), example, scale, seed)
    return train(workspace.root) | {"workspace": str(workspace.root)}

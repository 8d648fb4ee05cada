"""The workspace's `prefect.yaml`."""

from pathlib import Path

from oncotriage.storage.files import write_file
from oncotriage.storage.workspace import Workspace

TEMPLATE = Path(__file__).with_name("prefect.yaml")


def ensure_deployments(workspace: Workspace) -> Path:
    """Write the file if there is none. Once there, it is the user's to edit."""
    path = workspace.root / TEMPLATE.name
    if not path.exists():
        write_file(path, TEMPLATE.read_bytes())
    return path

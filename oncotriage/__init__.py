"""Locked, calibrated and monitored cancer-risk models from routine hospital data.

Each command is a function of the same name here, such as `oncotriage.train`.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# Libraries read these at import, and child processes inherit them: nothing calls home.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    DVC_STUDIO_OFFLINE="true",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)


def __getattr__(name: str) -> Any:
    """Load a command's function on first use, so that importing the package stays quick."""
    module = f"oncotriage.api.{name}"
    if name.startswith("_") or find_spec(module) is None:
        raise AttributeError(f"module 'oncotriage' has no attribute {name!r}")
    return getattr(import_module(module), name)

"""The `monitor` section of the study file."""

from oncotriage.schemas.section import Section


class MonitorSettings(Section):
    """How the champion is watched and updated."""

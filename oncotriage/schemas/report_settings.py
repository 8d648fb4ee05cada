"""The `report` section of the study file."""

from oncotriage.schemas.section import Section


class ReportSettings(Section):
    """What the validation report shows."""

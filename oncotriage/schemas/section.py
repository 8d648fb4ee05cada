"""The base of every section of the study file."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Frozen, and refusing unknown keys. A field's docstring is its description in the JSON Schema."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

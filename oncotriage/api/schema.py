"""`oncotriage schema`."""

from typing import Any

from oncotriage.schemas.study import Study


def schema() -> dict[str, Any]:
    """The study file's JSON Schema, with which editors complete and check `study.yaml`."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Study.model_json_schema()

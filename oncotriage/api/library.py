"""`oncotriage library`."""

from typing import Any

from oncotriage.errors import scrubbed
from oncotriage.models.published.files import as_yaml, library_model, library_names
from oncotriage.reports.model_card import card
from oncotriage.storage.model_files import open_model_file


@scrubbed()
def library(name: str | None = None) -> dict[str, Any]:
    """List the published models, under `models`; or explain one, by its name or the path of its file.

    A file is checked against its own worked examples. `file` in the result is the model as YAML.
    """
    if name is None:
        cards = [card(library_model(own)) for own in library_names()]
        return {"models": [{key: own[key] for key in ("name", "title", "gives", "outcome")} for own in cards]}
    file = open_model_file(name)
    return card(file) | {"file": as_yaml(file)}

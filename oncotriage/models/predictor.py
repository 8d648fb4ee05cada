"""Anything that turns declared inputs into a score."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.errors import UserError
from oncotriage.models.bands import CutOffs
from oncotriage.models.encoding import Scaling
from oncotriage.models.inputs import Input
from oncotriage.parsing.measurements import Column
from oncotriage.schemas.model_file import ModelFile
from oncotriage.schemas.settings.model import ModelSettings
from oncotriage.schemas.terms import AllOf
from oncotriage.stats.arrays import Floats
from oncotriage.vocabulary.catalogue import find_analyte

Values = Mapping[str, Column]
# The only classes that a stored model can name.
_KINDS = {
    "learned": ("oncotriage.models.learned", "Learned"),
    "hazards": ("oncotriage.models.hazards", "LearnedHazards"),
    "published": ("oncotriage.models.published.predictor", "Published"),
    "adopted": ("oncotriage.models.adopted.predictor", "Adopted"),
    "network": ("oncotriage.models.derived.network", "PrunedNetwork"),
    "sites": ("oncotriage.models.sites", "SiteModels"),
}


class Predictor(ABC):
    kind: ClassVar[str]
    title: ClassVar[str] = "The equation"  # heads the report's section on its derivation
    inputs: tuple[Input, ...]
    scale: Literal["logit", "score"] = "logit"  # log odds, or only an order
    file: ModelFile | None = None  # the same predictor as a model file, if it can be written as one

    @abstractmethod
    def score(self, values: Values, groups: pd.Categorical) -> Floats:
        """Each row's raw score. Higher is riskier."""

    @abstractmethod
    def contributions(self, values: Values, groups: pd.Categorical) -> dict[str, Floats]:
        """How far each input moved each row's score: SHAP values for trees."""

    @abstractmethod
    def to_files(self) -> dict[str, bytes]: ...

    @classmethod
    @abstractmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self: ...

    def describe(self, settings: ModelSettings) -> dict[str, str]:
        """How it was made, by topic, for the model card."""
        return (
            {"Method": "An equation or points score, given in full in the model's files."}
            if self.file
            else {}
        )

    @property
    def cut_offs(self) -> CutOffs:
        """Those that came with it, on the raw score."""
        return CutOffs()

    @property
    def threshold(self) -> float | None:
        """The raw score from which its source refers, if it names one beyond the must-refer findings."""
        return self.cut_offs.fast_track if self.file and self.file.fast_track_from else None

    @property
    def must_refer_inputs(self) -> set[str]:
        """The inputs that any must-refer finding names."""
        return set()

    def must_refer_findings(self, values: Values) -> list[tuple[AllOf, NDArray[np.bool_]]]:
        """Each must-refer finding, with the rows that have it."""
        return []

    def gain(self) -> dict[str, float]:
        """Each input's share of the trees' gain. Empty without trees."""
        return {}

    def refusals(self, values: Values) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """The predictor's reasons not to score, each with its rows."""
        return iter(())

    def remarks(self, results: Floats) -> dict[str, str | pd.Categorical]:
        """Further columns to show beside these risks or scores: text for every row, or one for all."""
        return {}

    def scalings(self, group: str) -> Sequence[Scaling]:
        """The range to which each number is clipped for this group. Empty if none is."""
        return ()

    def usual_range(self, name: str) -> tuple[float, float]:
        """Where to make up values of a numeric input."""
        analyte = find_analyte(name)
        return (analyte.possible[0], analyte.possible[1]) if analyte else (0, 1)


def predictor_from_files(kind: str, files: Mapping[str, bytes]) -> Predictor:
    if kind not in _KINDS:
        raise UserError(f"This model's predictor ({kind!r}) is from a later release. Upgrade oncotriage.")
    module, name = _KINDS[kind]
    predictor: Predictor = getattr(import_module(module), name).from_files(files)
    return predictor

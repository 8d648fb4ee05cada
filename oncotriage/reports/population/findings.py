"""What a population's report is made from, and the cells that its tables share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from oncotriage.casefinding.choosing import SiteRecord
from oncotriage.casefinding.lift import Yield, incidence, lift, reach
from oncotriage.casefinding.measuring import Measured
from oncotriage.cohorts.census import Census
from oncotriage.cohorts.design import Design
from oncotriage.reports.cells import FINE_PERCENT, PERCENT, TENTHS, Cell, number_cell
from oncotriage.reports.disclosure import Disclosure
from oncotriage.reports.page import Row
from oncotriage.schemas.history_features import Feature
from oncotriage.schemas.population_settings import PopulationSettings
from oncotriage.schemas.study import Study
from oncotriage.stats.rounding import significant

YIELD_COLUMNS = ("People in the population", "Incidence in the cohort", "Lift", "Share of cancers reached")


@dataclass(frozen=True)
class Findings:
    model: str
    study: Study
    population: PopulationSettings
    design: Design
    records: Mapping[str, SiteRecord]
    measured: Mapping[str, Measured]
    census: Census  # of the first cut-off that was built
    flow: Sequence[Mapping[str, object]]
    tested_on: date
    facts: Sequence[tuple[str, str]]
    warnings: Sequence[str]
    counts: Disclosure

    @cached_property
    def features(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.design}

    def size(self, people: int, scale: float) -> Cell:
        """Test rows, scaled to the population. Three figures, as it is an estimate."""
        shown = self.counts.shown(people)
        if shown is None:
            text = f"up to {self.counts.up_to * scale:,.0f}"
            return Cell(text, text, tone="quiet")
        return number_cell(significant(shown * scale, 3))

    def yield_cells(self, own: Yield) -> Row:
        """Under YIELD_COLUMNS."""
        return [
            self.size(own.tp + own.fp, own.scale),
            self.counts.figure(incidence, (own.tp, own.fp), FINE_PERCENT),
            self.counts.figure(lift, own.counts, TENTHS),
            self.counts.figure(reach, (own.tp, own.fn), PERCENT),
        ]

"""What every entry of a study's `features` says of itself: its tables and days, its columns, and its words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oncotriage.kinds import Registry
from oncotriage.schemas.section import Section
from oncotriage.schemas.settings.tables import Table


@dataclass(frozen=True)
class TableUse:
    """The rows of one table that a feature reads: the results of some `tests`, or the events with some `codes`."""

    table: str
    days: tuple[int, int]  # from the index date, both ends included
    tests: tuple[str, ...] | None = ()  # None is every test
    codes: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    name: str = ""  # for the list of codes, in messages and incidents
    roles: tuple[str, ...] = ("date", "code", "value")  # the columns that the table must have
    # Whether all the rows count, as they stood on the index day. Otherwise one result does, as it stands today.
    summed: bool = True

    @property
    def of_tests(self) -> bool:
        return self.tests != ()


@dataclass(frozen=True)
class FeatureColumn:
    name: str
    feature: "Feature | None" = field(default=None, repr=False)  # None for a column of the cohort's table
    uses: tuple[TableUse, ...] = ()
    test: str | None = None  # if each value is a result of this test, with its units and limits
    finding: bool = False  # if it flags or counts events
    title: str = ""  # for a person, if it is not the name or the test's
    listed: bool = True  # false if the study does not name it, and its name only fits the entry's pattern
    unit_suffix: str = ""  # what its unit adds to that of the results which it sums up

    @property
    def code(self) -> str:
        """The name under which its values are read."""
        return self.test or self.name

    @property
    def summed(self) -> bool:
        return any(use.summed for use in self.uses)


class Feature(Section):
    """An entry of `features`. One that reads other tables is a `cohorts.features.interface.LinkedFeature`."""

    @property
    def key(self) -> str:
        """The key that names its kind."""
        return next(
            name for name in type(self).model_fields if name in FEATURES.kinds and getattr(self, name)
        )

    @property
    def uses(self) -> tuple[TableUse, ...]:
        return ()

    @property
    def names(self) -> tuple[str, ...]:
        """Its columns, less any that depend on which tests the data hold."""
        return ()

    @property
    def parts(self) -> tuple[str, ...]:
        """The other columns that it is worked out from, as the study spells them."""
        return ()

    @property
    def description(self) -> str:
        """A sentence for model cards."""
        return ""

    def column(self, name: str, tables: Mapping[str, Table]) -> FeatureColumn | None:
        """Its column of that name, if it can have one."""
        return FeatureColumn(name, self, self.uses) if name in self.names else None

    def result_column(self, test: str) -> str | None:
        """The name under which it gives a test's current result, if it gives one."""
        return None


FEATURES = Registry[Feature]("oncotriage.cohorts.features")

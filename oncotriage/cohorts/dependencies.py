"""What a model's inputs rest on, so that a fault in a table reaches every input that it bears on."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from oncotriage.parsing.measurements import Kind
from oncotriage.schemas.feature import FeatureColumn, TableUse
from oncotriage.schemas.study import Study
from oncotriage.vocabulary.labels import normalise


class SummedRows(NamedTuple):
    """Rows of a table that some columns sum up."""

    name: str  # as the monitor watches them
    use: TableUse
    columns: list[str]


def column_of(study: Study, kinds: Mapping[str, Kind], name: str) -> FeatureColumn:
    """`kinds` are a cohort's or a model's."""
    return study.column(name, kinds[name].entry if name in kinds else None)


def with_parts(kinds: Mapping[str, Kind], names: Iterable[str]) -> list[str]:
    """These columns, and then those of `kinds` that their formulas take."""
    found = list(dict.fromkeys(names))
    for name in found:  # it grows as it goes
        parts = dict.fromkeys(kinds[name].parts if name in kinds else ())
        found += [part for part in parts if part in kinds and part not in found]
    return found


def summed_rows(study: Study, kinds: Mapping[str, Kind], names: Iterable[str]) -> list[SummedRows]:
    found: dict[TableUse, list[str]] = {}
    for name in with_parts(kinds, names):
        for use in column_of(study, kinds, name).uses:
            if use.summed:
                found.setdefault(use, []).append(name)
    return [SummedRows(study.watched_as(use), use, columns) for use, columns in found.items()]


def summed_kinds(study: Study, kinds: Mapping[str, Kind], table: str) -> dict[str, Kind]:
    """The kind of each of a table's tests, by its normalised name, that the columns which sum it up show."""

    def test_unit(name: str) -> str | None:
        unit = kinds[name].unit
        return unit and unit.removesuffix(column_of(study, kinds, name).unit_suffix)

    return {
        normalise(test): Kind(unit=test_unit(name))
        for _, use, columns in summed_rows(study, kinds, kinds)
        for test in (use.tests or () if use.table == table else ())
        for name in columns
        if kinds[name].unit or column_of(study, kinds, name).test
    }


def watched_for(study: Study, kinds: Mapping[str, Kind], names: Collection[str]) -> list[str]:
    """These columns, and all that they are made from, as the monitor watches it."""
    summed = (rows.name for rows in summed_rows(study, kinds, names))
    return list(dict.fromkeys([*with_parts(kinds, names), *summed]))


def resting_on(study: Study, kinds: Mapping[str, Kind], watched: Iterable[str]) -> list[str]:
    """What the monitor watches under these names, and the columns that are made from it."""
    names = list(watched)
    names += [
        name for rows in summed_rows(study, kinds, kinds) if rows.name in names for name in rows.columns
    ]
    names += [name for name in kinds if not {*names}.isdisjoint(with_parts(kinds, [name]))]
    return list(dict.fromkeys(names))

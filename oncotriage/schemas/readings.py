"""Cells to measurements in standard units. Training, batch scoring and single requests all come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.schemas.catalogue import Analyte, find_analyte, unit_key
from oncotriage.schemas.labels import BLANKS, FEW, categorical, fold, relabelled
from oncotriage.schemas.values import FIRST_MISSING, DecimalMark, Note, parse_value
from oncotriage.stats.arrays import Floats

Censoring = Literal["zero", "half", "limit"]
_SHARE_OF_LIMIT = {"zero": 0.0, "half": 0.5, "limit": 1.0}
SMALLEST_BATCH = 20  # fewer values say nothing about their unit through their median


@dataclass(frozen=True)
class ValueRules:
    decimal: DecimalMark | None = None
    below_limit: Censoring = "zero"
    units: Mapping[str, str] = field(default_factory=dict)  # by name, for values that state none
    # Whether the cells came together, so that their median says something of their unit.
    one_source: bool = True


@dataclass(frozen=True)
class Readings:
    value: Floats  # in the standard unit; NaN unless usable
    note: NDArray[np.int8]
    written: Floats  # the number as written, before any conversion
    unit: pd.Categorical  # as stated by the cell, its row or the study


def read_values(
    names: str | pd.Categorical,
    cells: pd.Categorical,
    rules: ValueRules | None = None,
    units: pd.Categorical | None = None,
) -> Readings:
    """Read cells that hold one measurement, or those that `names` gives cell by cell."""
    rules = rules or ValueRules()
    if isinstance(names, str):
        names = categorical([names], np.zeros(len(cells), np.int8))
    written, note, below, inline_units = _parse(cells, rules.decimal)
    unit = _stated_units(names, inline_units, units, rules.units)
    analytes = [*map(find_analyte, names.categories.tolist()), None]
    usable = note < FIRST_MISSING
    value = _standardised(analytes, names.codes, written, unit, note, below)
    if rules.one_source:
        _doubt_suspect_batches(analytes, names.codes, written, unit, note, usable)
    value[below] *= _SHARE_OF_LIMIT[rules.below_limit]
    value[note >= FIRST_MISSING] = np.nan
    return Readings(value, note, written, unit)


def _parse(
    cells: pd.Categorical, decimal: DecimalMark | None
) -> tuple[Floats, NDArray[np.int8], NDArray[np.bool_], pd.Categorical]:
    """Parse each distinct cell once, and plain numbers all together."""
    texts = cells.categories.astype("str", copy=False)
    size = len(texts) + 1  # the last entry serves missing cells
    number, note, below = np.full(size, np.nan), np.zeros(size, np.int8), np.zeros(size, bool)
    note[-1] = Note.BLANK
    others = np.arange(len(texts))
    if len(texts) > FEW:
        pattern = r"-?[0-9]{1,30}" if decimal == "," else r"-?[0-9]{1,30}(\.[0-9]{1,40})?(e-[0-9]{1,2})?"
        plain = np.asarray(texts.str.fullmatch(pattern))
        number[:-1][plain] = texts[plain].astype("float64[pyarrow]")
        others, texts = others[~plain], texts[~plain]
    parsed = [parse_value(text, decimal) for text in texts.tolist()]
    number[others] = [value.number for value in parsed]
    note[others] = [value.note for value in parsed]
    below[others] = [value.below for value in parsed]
    position = np.full(size, -1)
    position[others] = np.arange(len(others))
    units = categorical([value.unit and unit_key(value.unit) for value in parsed], position[cells.codes])
    return number[cells.codes], note[cells.codes], below[cells.codes], units


def _stated_units(
    names: pd.Categorical, inline: pd.Categorical, column: pd.Categorical | None, defaults: Mapping[str, str]
) -> pd.Categorical:
    """The cell's own unit, else its row's, else the study's."""
    sources = []
    if column is not None:
        sources.append(relabelled(column, lambda unit: None if unit_key(unit) in BLANKS else unit_key(unit)))
    if defaults:
        by_name = {fold(name): unit_key(unit) for name, unit in defaults.items()}
        sources.append(relabelled(names, lambda name: by_name.get(fold(name))))
    if not sources:
        return inline
    labels, codes = inline.categories.tolist(), inline.codes.astype(np.int32)
    for source in sources:
        codes = np.where(
            (codes < 0) & (source.codes >= 0), source.codes.astype(np.int32) + len(labels), codes
        )
        labels += source.categories.tolist()
    return categorical(labels, codes)


def _standardised(
    analytes: list[Analyte | None],
    which: NDArray[Any],
    written: Floats,
    unit: pd.Categorical,
    note: NDArray[np.int8],
    below: NDArray[np.bool_],
) -> Floats:
    """Values in standard units. Writes into `note` why each was converted or cannot be used."""
    if not any(analytes):
        return written.copy()
    low, high, other_low, other_high, other_factor = np.array([_ranges(a) for a in analytes]).T
    usable, unstated = note < FIRST_MISSING, unit.codes < 0
    factor = np.ones(len(written))
    stated = np.flatnonzero(usable & ~unstated)
    pairs, which_pair = np.unique(
        which[stated].astype(np.int64) * len(unit.categories) + unit.codes[stated], return_inverse=True
    )
    unit_names = unit.categories.tolist()
    factors = [_factor(analytes[p // len(unit_names)], unit_names[p % len(unit_names)]) for p in pairs]
    factor[stated] = np.array(factors, dtype=float)[which_pair]
    note[stated[factor[stated] != 1]] = Note.CONVERTED

    least, most = low[which], high[which]
    in_other = usable & unstated & (written >= other_low[which]) & (written <= other_high[which])
    factor[in_other] = other_factor[which[in_other]]
    note[in_other] = Note.UNIT_RECOGNISED
    value = written * factor
    value[factor != 1] = value[factor != 1].round(10)  # so that 12.6 g/dL is exactly 126 g/L

    note[usable & ((value < least) | (value > most))] = Note.IMPOSSIBLE
    note[usable & (written == 0) & (least > 0)] = Note.ZERO
    note[in_other & (below | ((written >= least) & (written <= most)))] = Note.UNCLEAR_UNIT
    note[usable & np.isnan(factor)] = Note.WRONG_UNIT
    return value


def _doubt_suspect_batches(
    analytes: list[Analyte | None],
    which: NDArray[Any],
    written: Floats,
    unit: pd.Categorical,
    note: NDArray[np.int8],
    usable: NDArray[np.bool_],
) -> None:
    for index, analyte in enumerate(analytes):
        if analyte and analyte.suspect and len(written) >= SMALLEST_BATCH:
            batch = usable & (unit.codes < 0) & (which == index)
            if _median_is_suspect(analyte, written[batch]):
                note[batch] = Note.UNCLEAR_UNIT


def _ranges(analyte: Analyte | None) -> tuple[float, ...]:
    """The possible range, and the range and factor of the other unit that values can be recognised in."""
    low, high = analyte.possible if analyte else (-np.inf, np.inf)
    if not analyte or not analyte.recognised:
        return low, high, np.nan, np.nan, 1
    ((unit, (other_low, other_high)),) = analyte.recognised.items()
    return low, high, other_low, other_high, analyte.factors[unit]


def _factor(analyte: Analyte | None, unit: str) -> float | None:
    return analyte.factor(unit) if analyte else 1


def _median_is_suspect(analyte: Analyte, written: Floats) -> bool:
    return len(written) >= SMALLEST_BATCH and any(
        low <= np.median(written) <= high for low, high in analyte.suspect.values()
    )

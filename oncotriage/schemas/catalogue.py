"""The catalogue of routine analytes: names, units, conversions and possible ranges."""

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files

from ruamel.yaml import YAML

from oncotriage.schemas.labels import fold, tidy

_SAME_UNIT = {
    "10^3/ul": "10^9/l",
    "10^3/mm3": "10^9/l",
    "k/ul": "10^9/l",
    "/nl": "10^9/l",
    "10^6/ul": "10^12/l",
    "m/ul": "10^12/l",
    "/mm3": "/ul",
    "cells/ul": "/ul",
    "ng/ml": "ug/l",
    "u/ml": "ku/l",
    "ml/min/1.73m^2": "ml/min/1.73m2",
    "ml/min/1.73": "ml/min/1.73m2",
    **dict.fromkeys(["y", "yr", "yrs", "year"], "years"),
}


@lru_cache(maxsize=4096)
def unit_key(unit: str) -> str:
    """One spelling for a unit: `x10^9/L`, `10*9/l` and `10*3/uL` are the same."""
    key = re.sub(r"[\s\[\](){}]", "", tidy(unit)).replace("\u03bc", "u").replace("mcg", "ug")
    key = re.sub(r"^[x*\u00d7]?10(?:\^|\*\*?|e|~)?(\d+)/", r"10^\1/", key)
    key = re.sub(r"^gms?/", "g/", key).replace("iu/", "u/")
    return _SAME_UNIT.get(key, key)


@dataclass(frozen=True)
class Analyte:
    """One entry of `catalogue.yaml`, which explains the fields."""

    code: str
    name: str
    unit: str
    possible: list[float]
    codes: list[str] = field(default_factory=list)
    factors: dict[str, float] = field(default_factory=dict)
    recognised: dict[str, list[float]] = field(default_factory=dict)
    suspect: dict[str, list[float]] = field(default_factory=dict)

    def factor(self, unit: str) -> float | None:
        """What turns a value in `unit` into the standard unit, or None if it is no unit of this analyte."""
        known = {unit_key(name): factor for name, factor in {self.unit: 1, **self.factors}.items()}
        return known.get(unit_key(unit))


@cache
def catalogue() -> dict[str, Analyte]:
    entries = YAML(typ="safe").load(files(__package__).joinpath("catalogue.yaml").read_text("utf-8"))
    return {code: Analyte(code, **entry) for code, entry in entries.items()}


@cache
def _by_name() -> dict[str, Analyte]:
    return {fold(name): a for a in catalogue().values() for name in [a.code, a.name, *a.codes]}


@lru_cache(maxsize=4096)
def find_analyte(name: str) -> Analyte | None:
    """The analyte that a column or test code names, if the catalogue has it."""
    return _by_name().get(fold(name))

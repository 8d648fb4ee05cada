"""Guessing what a table is, and which column does what, from its names and contents."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from oncotriage.errors import UserError
from oncotriage.schemas.catalogue import find_analyte
from oncotriage.schemas.dates import read_dates
from oncotriage.schemas.labels import SEX_COLUMNS, category, fold
from oncotriage.schemas.yes_or_no import YES_OR_NO

# For each role, patterns of folded names, the likeliest first.
_NAMES = {
    "patient": [
        "(patient|subject|person|participant|pat|pt)(id|no|number|key|)$",
        "nhs|^chi|mrn|pseudo|hospitaln",
        "^(id|seqn)$",
    ],
    "born": ["dob|birth|born"],
    "available": ["authori|availab|store|report|verif|issued|result(date|time)"],
    "date": ["sampl|collect|taken|chart|refer|admit|admission|diag|index", "^(?!.*(death|dod|disch|end))"],
    "code": ["icd(10)?(code)?$", "^(test|analyte|item|assay)(code|id)?$", "test|analyte|code|diagnos"],
    "value": ["^(result|value)s?$", "(result|value)(?!.*(unit|uom|status|date|time|id$))"],
    "unit": ["unit|uom"],
    "status": ["status"],
    "id": ["(referral|episode|event|adm|admission|visit|spell)(id|no|number|key)", "(id|no|number|key)$"],
    "group": ["pathway|special(i)?ty|referraltype|suspected"],
    "outcome": [
        "^(cancer|outcome|case|label|target)$",
        "cancer(?!.*prior)(?<!priorcancer)|outcome",
        "death|died|expire|event",
    ],
}
_MOSTLY = 0.8


@dataclass(frozen=True)
class TableGuess:
    kind: Literal["results", "diagnoses", "events", "patients"]
    roles: dict[str, str]  # the keys of a table in the study file
    for_cohort: dict[str, str]  # `id`, `group` and `outcome`, were this the cohort's table
    known_features: list[str]
    other_columns: list[str]
    years: NDArray[np.int64]  # of each dated row
    dates_unclear: bool
    uncatalogued_tests: bool
    personal: list[str]  # age and sex, where the table has them and one row a patient


def guess_table(columns: Mapping[str, pd.Categorical]) -> TableGuess | str:
    """The guess, or why the table cannot be used."""
    free = dict(columns)

    def take(role: str, among: Iterable[str] | None = None) -> dict[str, str]:
        names = [name for name in (free if among is None else among) if name in free]
        found = next(
            (name for pattern in _NAMES[role] for name in names if re.search(pattern, fold(name))), None
        )
        if found is None:
            return {}
        del free[found]
        return {role: found}

    dated = [name for name, cells in columns.items() if _holds_dates(name, cells)]
    roles = take("patient", (name for name in columns if name not in dated))
    if not roles:
        return "no column is named like a patient identifier"
    born, later = take("born", dated), take("available", dated[1:])
    roles |= take("date", dated) | born
    personal = _personal(columns, roles)
    if "date" not in roles:
        if not personal:
            return "no column holds dates"
        return TableGuess("patients", roles, {}, [], [], np.zeros(0, np.int64), False, False, personal)
    free = {name: cells for name, cells in free.items() if name not in dated}

    kind: Literal["results", "diagnoses", "events"] = "events"
    coded = [
        name
        for name, cells in free.items()
        if _share(cells, r"\s*[A-Za-z]\d\d(\.?[0-9Xx]{1,2})?\W*([|;, ].*)?") > 0.5
    ]
    if (value := take("value")) and (code := take("code")):
        kind, roles = "results", roles | code | value | take("unit") | later | take("status")
    else:
        free |= {name: columns[name] for name in value.values()}
        if code := take("code", coded):
            kind, roles = "diagnoses", roles | code
    distinct = [
        name
        for name, cells in free.items()
        if len(cells.categories) >= len(columns[roles["patient"]].categories)
    ]
    yes_or_no = [name for name, cells in free.items() if _is_yes_or_no(cells)]
    for_cohort = (
        (take("id", distinct) or {"id": roles["patient"]}) | take("group") | take("outcome", yes_or_no)
    )
    known = [name for name in free if find_analyte(name) or fold(name) in SEX_COLUMNS]
    if born and "age" not in map(fold, known):
        known.insert(0, "age")
    try:
        moments, unclear = read_dates(columns[roles["date"]]).moment, False
    except UserError:
        moments, unclear = read_dates(columns[roles["date"]], "day_first").moment, True
    tests: list[str] = columns[roles["code"]].categories.tolist() if kind == "results" else []
    return TableGuess(
        kind,
        roles,
        for_cohort,
        known,
        [name for name in free if name not in known],
        moments[~np.isnat(moments)].astype("datetime64[Y]").astype(np.int64) + 1970,
        unclear,
        any(find_analyte(code) is None for code in tests),
        personal,
    )


def _personal(columns: Mapping[str, pd.Categorical], roles: Mapping[str, str]) -> list[str]:
    patients = columns[roles["patient"]]
    if len(patients.categories) < _MOSTLY * len(patients):
        return []
    return [*["age"] * ("born" in roles), *(name for name in columns if fold(name) in SEX_COLUMNS)]


def _share(cells: pd.Categorical, pattern: str) -> float:
    """The share of the filled cells that match."""
    rows = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.categories)) * (
        cells.categories != ""
    )
    return float(rows[cells.categories.str.fullmatch(pattern)].sum() / max(rows.sum(), 1))


def _holds_dates(name: str, cells: pd.Categorical) -> bool:
    named_so = re.search("date|time|year|yr|dob|birth|cycle", fold(name))
    if (
        not named_so and _share(cells, r".*\d[-/ .]\w+[-/ .]\d.*") < _MOSTLY
    ):  # a bare number is no date by itself
        return False
    problems = read_dates(cells[:5000].remove_unused_categories(), "day_first").problem
    other_way = read_dates(cells[:5000].remove_unused_categories(), "month_first").problem
    unreadable = min((problems == "not a date").sum(), (other_way == "not a date").sum())
    return bool(unreadable < (1 - _MOSTLY) * (problems != "blank").sum())


def _is_yes_or_no(cells: pd.Categorical) -> bool:
    labels = {category(text) for text in cells.categories[:20]} - {None}
    return len(labels) >= 2 and labels <= YES_OR_NO.keys()

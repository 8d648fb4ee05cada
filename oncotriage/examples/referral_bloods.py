"""Simulated blood results for the `referrals` example, and the true risk that follows from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Assay(NamedTuple):
    """A log-normal test. The loadings are correlations with age, being male, and four hidden conditions."""

    panel: str
    median: float
    spread: float  # of the logarithm
    decimals: int
    loadings: tuple[float, float, float, float, float, float]  # age, male, inflamed, iron-poor, kidney, liver
    limits: tuple[float, float] = (0, np.inf)  # beyond them the laboratory reports `<x` or `>x`


ASSAYS = {
    "HB": Assay("count", 133, 0.115, 0, (-0.2, 0.35, -0.25, -0.6, -0.2, 0)),
    "RBC": Assay("count", 4.5, 0.11, 2, (-0.25, 0.35, -0.25, -0.3, -0.25, 0)),
    "HCT": Assay("count", 0.4, 0.105, 3, (-0.2, 0.35, -0.25, -0.6, -0.2, 0)),
    "MCV": Assay("count", 90, 0.065, 1, (0.15, 0.05, 0, -0.65, 0, 0.2)),
    "MCH": Assay("count", 29.8, 0.075, 1, (0.1, 0.1, -0.1, -0.7, 0, 0.2)),
    "RDW": Assay("count", 13.8, 0.1, 1, (0.25, 0, 0.25, 0.55, 0.1, 0.1)),
    "PLT": Assay("count", 262, 0.29, 0, (-0.1, -0.2, 0.45, 0.3, 0, -0.15)),
    "WBC": Assay("count", 7.4, 0.3, 1, (0, 0.05, 0.7, 0, 0.05, 0)),
    "NEUT": Assay("count", 4.5, 0.4, 2, (0.1, 0.05, 0.75, 0, 0.05, 0)),
    "LYMPH": Assay("count", 1.8, 0.42, 2, (-0.25, -0.05, -0.15, 0, -0.1, 0)),
    "MONO": Assay("count", 0.55, 0.36, 2, (0.15, 0.2, 0.45, 0, 0, 0)),
    "EOS": Assay("count", 0.15, 0.75, 2, (0, 0.1, -0.1, 0, 0.05, 0)),
    "BASO": Assay("count", 0.04, 0.6, 2, (0, 0, 0.2, 0, 0, 0)),
    "SODIUM": Assay("kidney", 139.5, 0.021, 0, (-0.1, 0, -0.25, 0, 0, -0.1)),
    "POTASSIUM": Assay("kidney", 4.4, 0.095, 1, (0.15, 0.1, 0, 0, 0.35, 0)),
    "UREA": Assay("kidney", 5.4, 0.36, 1, (0.45, 0.15, 0.05, 0, 0.65, 0)),
    "CREAT": Assay("kidney", 76, 0.27, 0, (0.25, 0.45, 0, 0, 0.7, 0)),
    "ALB": Assay("liver", 41, 0.095, 0, (-0.3, 0.05, -0.55, -0.1, -0.1, -0.15)),
    "BILI": Assay("liver", 9, 0.5, 0, (0.05, 0.25, 0, -0.15, 0, 0.45), (3, np.inf)),
    "ALP": Assay("liver", 82, 0.36, 0, (0.1, 0, 0.3, 0, 0.05, 0.5)),
    "ALT": Assay("liver", 21, 0.52, 0, (-0.15, 0.25, 0, 0, 0, 0.65), (7, np.inf)),
    "CALCIUM": Assay("bone", 2.36, 0.047, 2, (0.05, -0.05, 0.1, 0, 0.1, 0)),
    "PHOS": Assay("bone", 1.1, 0.17, 2, (-0.05, -0.25, 0, 0, 0.3, 0)),
    "CRP": Assay("crp", 5, 1.35, 0, (0.15, 0, 0.8, 0, 0.05, 0.1), (2, 300)),
    "FERRITIN": Assay("ferritin", 75, 1.05, 0, (0.15, 0.3, 0.3, -0.7, 0, 0.2), (5, 2000)),
    "PSA": Assay("psa", 2.6, 1.25, 1, (0.4, 0, 0.1, 0, 0, 0), (0.1, 1000)),
    "CEA": Assay("cea", 2.2, 0.9, 1, (0.2, 0, 0.2, 0, 0.1, 0.1), (1, 1000)),
    "CA125": Assay("ca125", 18, 1.0, 0, (0, 0, 0.35, 0, 0, 0.1), (4, 5000)),
    "CA199": Assay("ca199", 14, 1.15, 0, (0.15, 0, 0.1, 0, 0, 0.3), (2, 10000)),
    "CA153": Assay("ca153", 17, 0.55, 0, (0.15, 0, 0.1, 0, 0, 0)),
}
# How often each panel is asked for: in general, and on the pathways that ask for it more.
PANELS: dict[str, tuple[float, dict[str, float]]] = {
    "count": (1, {}),
    "kidney": (1, {}),
    "liver": (0.9, {}),
    "bone": (0.5, {"haematological": 0.85, "lung": 0.7}),
    "crp": (0.45, {"lung": 0.7}),
    "ferritin": (0.2, {"lower_gi": 0.65, "upper_gi": 0.55}),
    "psa": (0.1, {"urological": 0.8}),
    "cea": (0.03, {"lower_gi": 0.25}),
    "ca125": (0.06, {"gynaecological": 0.6, "lower_gi": 0.2}),
    "ca199": (0.02, {"upper_gi": 0.2}),
    "ca153": (0.01, {"breast": 0.08}),
}
_ONE_SEX = {"psa": True, "ca125": False, "ca153": False}  # whether it is for men


def usual_levels(random: np.random.Generator, age: Floats, male: NDArray[np.bool_]) -> dict[str, Floats]:
    """Each patient's level of each test, in standard deviations."""
    conditions = (random.gamma(6, size=(4, len(age))) - 6) / np.sqrt(6)  # skewed towards illness
    causes = [(age - 62) / 17, 2.0 * male - 1, *conditions]
    return {
        code: sum(loading * cause for loading, cause in zip(assay.loadings, causes, strict=True))
        + np.sqrt(1 - np.square(assay.loadings).sum()) * random.standard_normal(len(age))
        for code, assay in ASSAYS.items()
    }


def draw_sample(
    random: np.random.Generator, levels: dict[str, Floats], pathway: NDArray[np.str_], male: NDArray[np.bool_]
) -> dict[str, Floats]:
    """One visit's results, with NaN for the tests that were not asked for."""
    asked = {}
    for panel, (usually, by_pathway) in PANELS.items():
        chance = np.full(len(male), float(usually))
        for name, higher in by_pathway.items():
            chance[pathway == name] = higher
        asked[panel] = (random.random(len(male)) < chance) & (male == _ONE_SEX.get(panel, male))
    results = {}
    for code, assay in ASSAYS.items():
        today = np.clip(0.95 * levels[code] + 0.31 * random.standard_normal(len(male)), -5, 5)
        result = np.round(assay.median * np.exp(assay.spread * today), assay.decimals)
        results[code] = np.where(asked[assay.panel], result, np.nan)
    return results


def log_odds(
    results: dict[str, Floats], age: Floats, male: NDArray[np.bool_], pathway: NDArray[np.str_]
) -> Floats:
    """The true log odds of cancer, less the pathway's constant. A test that was not done adds nothing.

    It has thresholds, U shapes, effects peculiar to a pathway and interactions between tests.
    """
    z = {
        code: np.nan_to_num(
            np.log(np.clip(results[code], max(assay.limits[0], 1e-3), assay.limits[1]) / assay.median)
        )
        / assay.spread
        for code, assay in ASSAYS.items()
    }

    def above(values: Floats, start: float) -> Floats:
        return np.clip(values - start, 0, 2.5)

    def on(*names: str) -> Floats:
        return np.isin(pathway, names).astype(float)

    decades = (np.minimum(age, 82) - 62) / 10
    anaemia = above(0.35 * (2.0 * male - 1) - z["HB"], 0.3)
    general = (
        0.2 * above(z["PLT"], 0.5)
        + 0.16 * above(z["CRP"], 0)
        + 0.1 * (z["NEUT"] - z["LYMPH"])
        - 0.12 * z["ALB"]
        + 0.15 * anaemia
        + 0.3 * above(z["ALP"], 1)
        + 0.07 * z["RDW"]
        + 0.7 * (z["CALCIUM"] > 1.9)
        + 0.25 * above(-z["SODIUM"], 1.2)
        + 0.14 * above(z["PLT"], 0.5) * above(-z["ALB"], 0.3)
        + 0.35 * above(z["CEA"], 0.6)
    )
    return np.asarray(
        (0.33 - 0.07 * np.minimum(decades, 0)) * decades
        + 0.3 * male * (1 - on("breast"))
        + general * (1 - 0.7 * on("skin") - 0.5 * on("breast"))
        + on("breast") * (0.32 * decades - 1.3 * male + 0.6 * above(z["CA153"], 0.5))
        + on("lower_gi", "upper_gi") * (0.3 * above(-z["FERRITIN"], 0.5) + 0.3 * anaemia * (z["MCV"] < -0.7))
        + on("lower_gi") * 0.5 * above(z["CEA"], 0.3)
        + on("upper_gi") * (0.1 * decades + 0.7 * above(z["CA199"], 0.6) + 0.45 * above(z["BILI"], 1.2))
        + on("gynaecological") * (0.9 * above(z["CA125"], 0.4) + 0.7 * (age >= 55))
        + (0.15 + 0.85 * on("urological")) * 1.1 * above(z["PSA"] - 0.15 * decades, 0.1)
        + on("lung") * (0.25 * z["WBC"] + 0.15 * z["MONO"])
        + on("haematological")
        * (0.7 * above(np.abs(z["LYMPH"]), 0.8) + 0.5 * above(-z["PLT"], 0.8) + 0.3 * anaemia)
        + on("head_and_neck") * (0.5 * male - 0.12 * decades**2 + 0.2 * above(z["MCV"], 0.5))
    )

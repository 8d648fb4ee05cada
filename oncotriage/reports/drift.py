"""Evidently's drift report. It describes the inputs; the alarms come from the sequential tests."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncotriage.monitoring.feeds import Results
from oncotriage.stats.arrays import Floats
from oncotriage.stats.rounding import significant

METHOD = "wasserstein"  # in standard deviations of the reference
FEWEST, WANTED, MOST = 300, 1000, 3000  # results in a window
WINDOW_DAYS = 28
BLOCK = 10


@dataclass(frozen=True)
class Drift:
    input: str
    results: int
    distance: float | None = None
    threshold: float | None = None
    reason: str = ""  # why there is no distance


def summarised(values: Floats) -> list[float]:
    """The mean of each ten neighbouring values. Evidently's page shows extremes: these are no patient's."""
    ordered = np.sort(np.random.default_rng(0).permutation(values)[:MOST])
    blocks = np.array_split(ordered, len(ordered) // BLOCK) if len(ordered) >= BLOCK else []
    return [significant(block.mean(), 4) for block in blocks]


def recent(results: Results, night: int) -> Floats:
    """The four weeks to the input's last result, or longer if it takes that to have a thousand."""
    results = results.between(-(10**7), night)
    if not len(results.day):
        return results.value
    in_window = int(np.count_nonzero(results.day > results.day[-1] - WINDOW_DAYS))
    return results.value[-max(in_window, WANTED) :]


def drift_report(
    reference: Mapping[str, list[float]], current: Mapping[str, list[float]]
) -> tuple[list[Drift], str | None]:
    """Each input's distance, and Evidently's page if any input could be compared. Takes `summarised` values."""
    found, thresholds = {}, {}
    for name, values in current.items():
        size, usual = BLOCK * len(values), reference.get(name, [])
        if min(size, BLOCK * len(usual)) < FEWEST:
            found[name] = Drift(name, size, reason="too few results")
        elif len(set(usual)) == 1:
            found[name] = Drift(name, size, reason="constant in the reference")
        else:  # Evidently's own threshold, and what chance alone adds at this size
            thresholds[name] = round(0.1 + 2.5 * (1 / size + 1 / (BLOCK * len(usual))) ** 0.5, 2)
    page = None
    if thresholds:
        distances, page = _run_evidently(reference, current, thresholds)
        for (name, threshold), distance in zip(thresholds.items(), distances, strict=True):
            found[name] = Drift(name, BLOCK * len(current[name]), distance, threshold)
    return [found[name] for name in current], page


def labelled_simulated(page: str) -> str:
    return page.replace("<body>", "<body><p><b>Simulated data.</b> No real patient is described here.</p>", 1)


def _run_evidently(
    reference: Mapping[str, list[float]], current: Mapping[str, list[float]], thresholds: Mapping[str, float]
) -> tuple[list[float], str]:
    from evidently import DataDefinition, Dataset, Report
    from evidently.metrics import ValueDrift

    # Its page puts a column's name inside a script, so only plain characters go in.
    names = {
        name: f"{number}. " + "".join(c if c.isalnum() else " " for c in name)
        for number, name in enumerate(thresholds, 1)
    }

    shuffled = np.random.default_rng(0).permutation  # its page plots rows in order, as if over time

    def dataset(columns: Mapping[str, list[float]]) -> object:
        frame = pd.DataFrame(
            {shown: pd.Series(shuffled(np.repeat(columns[name], BLOCK))) for name, shown in names.items()}
        )
        return Dataset.from_pandas(frame, DataDefinition(numerical_columns=list(frame.columns)))

    metrics = [ValueDrift(column=names[name], method=METHOD, threshold=at) for name, at in thresholds.items()]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        snapshot = Report(metrics).run(dataset(current), dataset(reference))
    distances = [float(metric["value"]) for metric in snapshot.dict()["metrics"]]
    return distances, snapshot.get_html_str(as_iframe=False)

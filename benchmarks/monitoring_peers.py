"""Evidently's and NannyML's default alarms beside the product's, on the same simulated streams.

    python -m benchmarks.monitoring_peers [--nannyml PYTHON] [--runs N]

NannyML does not install beside oncotriage: give the Python of an environment that has it.
Each tool gets the same reference: the year before monitoring. Evidently judges each night's batch, by its default
test for each column. NannyML judges each week's inputs by its default method, and each month's ROC AUC.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

YEAR, START = 365, 18262


def nannyml_alerts(path):
    """Runs in NannyML's environment. Prints the last day of each chunk that alerts, by what it watches."""
    import nannyml

    frame = pd.read_csv(path)
    frame["time"] = pd.to_datetime(frame["day"], unit="D")
    names = [name for name in frame if name not in ("day", "time", "risk", "outcome")]

    def alerts(calculator, period):
        # Whole periods only, so that a short chunk neither alerts nor widens the limits.
        periods = frame["time"].dt.to_period(period).dt
        first, last = (periods.start_time, periods.end_time.dt.floor("D"))
        start = pd.Timestamp(START, unit="D")
        reference = frame[(first >= start - pd.Timedelta(days=YEAR)) & (last < start)]
        later = frame[(first >= start) & (last <= frame["time"].max())]
        calculator.fit(reference.reset_index(drop=True))
        table = calculator.calculate(later.reset_index(drop=True)).filter(period="analysis").to_df()
        ends = table[next(column for column in table if column[-1] == "end_date")]
        days = ends.to_numpy().astype("datetime64[D]").astype(int)
        return {c[0]: days[table[c].eq(True)].tolist() for c in table if c[-1] == "alert"}

    common = {"timestamp_column_name": "time"}
    found = alerts(nannyml.UnivariateDriftCalculator(column_names=names, chunk_period="W", **common), "W")
    performance = nannyml.PerformanceCalculator(
        metrics=["roc_auc"], y_true="outcome", y_pred_proba="risk", problem_type="classification_binary",
        chunk_period="M", **common,
    )  # fmt: skip
    print(json.dumps(found | alerts(performance, "M")))


def evidently_alerts(frame, names, nights):
    """The nights on which each column drifts, by the test that Evidently's preset picks for it."""
    from evidently.legacy.calculations.stattests import get_stattest
    from evidently.legacy.core import ColumnType

    found, batches = {name: [] for name in names}, frame.groupby("day")
    for name in names:
        reference = frame.loc[frame["day"].between(START - YEAR, START - 1), name].dropna()
        test = get_stattest(reference, reference, ColumnType.Numerical, None)
        for night in nights:
            batch = batches.get_group(night)[name].dropna()
            if len(batch) and test(reference, batch, ColumnType.Numerical, None).drifted:
                found[name].append(night)
    return found


def check_against_preset(frame, names):
    """The shortcut above must flag as many columns as the whole preset does."""
    from evidently import Report
    from evidently.presets import DataDriftPreset

    batch = frame.loc[frame["day"] == START, names].dropna(axis=1, how="all")
    reference = frame.loc[frame["day"].between(START - YEAR, START - 1), batch.columns]
    drifted = Report([DataDriftPreset()]).run(batch, reference).dict()["metrics"][0]["value"]["count"]
    assert drifted == sum(map(len, evidently_alerts(frame, names, [START]).values()))


def as_frame(hospital):
    columns = {}
    for name, results in hospital.feeds[0].inputs.items():
        columns[name] = np.full(len(hospital.day), np.nan)
        columns[name][results.sample] = results.value
    risk = 1 / (1 + np.exp(-hospital.stated))
    frame = pd.DataFrame(
        columns | {"day": hospital.day, "risk": risk, "outcome": hospital.outcome.astype(int)}
    )
    return frame[frame["day"] >= START - YEAR - 7], list(columns)


def run_nannyml(python, frame):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "stream.csv", index=False)
        environment = os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"}
        done = subprocess.run(
            [python, __file__, path], env=environment, capture_output=True, text=True, check=True
        )
    return json.loads(done.stdout.splitlines()[-1])


def quiet_years(seeds, python):
    from benchmarks.monitoring_world import Hospital

    ours, evidently, nannyml = [], [], []
    for seed in seeds:
        hospital = Hospital(seed, YEAR)
        frame, names = as_frame(hospital)
        if seed == seeds[0]:
            check_against_preset(frame, names)
        ours.append(len(hospital.run().incidents))
        nights = range(START, START + YEAR, 7)  # one night in seven stands for its week
        flagged = np.bincount(
            np.concatenate(list(evidently_alerts(frame, names, nights).values())).astype(int)
        )
        evidently.append(np.count_nonzero(flagged >= len(names) / 2) * YEAR / len(nights))
        nannyml.append(len(set().union(*run_nannyml(python, frame).values())) if python else np.nan)
    print(
        f"| False alarms a year | {np.mean(ours):.1f} incidents | {np.mean(evidently):.0f} nights of dataset drift "
        f"| {np.mean(nannyml):.1f} weeks or months with an alert |",
        flush=True,
    )


def delays(seeds, python, name, change, kind):
    from benchmarks.monitoring import days_to_alarm
    from benchmarks.monitoring_world import Hospital

    on_inputs, rows = kind in ("units", "absence", "shift"), []
    for seed in seeds:
        days = YEAR + (120 if on_inputs else 2 * YEAR)
        frame, _ = as_frame(Hospital(seed, days, change, analytes=3 if on_inputs else 1))
        evidently = (
            evidently_alerts(frame, ["hb"], range(change.day, change.day + 30))["hb"] if on_inputs else []
        )
        nannyml = run_nannyml(python, frame)["hb" if on_inputs else "roc_auc"] if python else []
        peers = [
            min((day - change.day + 1 for day in alerts if day >= change.day), default=np.inf)
            for alerts in (evidently, nannyml)
        ]
        rows.append([days_to_alarm(seed, change, kind, on_inputs) or np.nan, *peers])
    medians = [
        "not found" if np.isinf(days) else f"{days:.0f}"
        for days in np.nanquantile(rows, 0.5, 0, method="lower")
    ]
    print(f"| {name}: median days | {' | '.join(medians)} |", flush=True)


def main():
    import oncotriage  # noqa: F401  (switches telemetry off)
    from benchmarks.monitoring import INPUT_FAULTS, OUTCOME_FAULTS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nannyml", metavar="PYTHON")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--row", type=int, help="Only this row of the table, from 0.")
    options = parser.parse_args()
    seeds = range(1000, 1000 + options.runs)
    print("| | oncotriage | Evidently | NannyML |\n|---|---|---|---|")
    if options.row in (None, 0):
        quiet_years(seeds, options.nannyml)
    for row, (name, change, kind, _) in enumerate(
        [INPUT_FAULTS[0], *INPUT_FAULTS[2:], *OUTCOME_FAULTS[:3]], 1
    ):
        if options.row in (None, row):
            delays(seeds, options.nannyml, name, change, kind)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    nannyml_alerts(sys.argv[1]) if sys.argv[-1].endswith(".csv") else main()

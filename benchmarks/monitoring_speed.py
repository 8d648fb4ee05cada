"""How long the monitor takes, as whole processes, on simulated referrals at the example's volume.

python -m benchmarks.monitoring_speed FOLDER prepare    (some minutes; makes three workspaces)
python -m benchmarks.monitoring_speed FOLDER backtest   (three years of the full example)
python -m benchmarks.monitoring_speed FOLDER night      (one night after 2 and after 20 years)
"""

import os
import shutil
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

import oncotriage
from oncotriage.examples.index import example_files
from oncotriage.examples.referrals import simulate_year, write_csv
from oncotriage.examples.referrals_sequel import rescaled

LAST_YEAR = 2021
NIGHTS = [date(LAST_YEAR, 12, day) for day in (14, 15, 16)]
DATES = {"referrals": "referral_date", "labs": "sample_date", "diagnoses": "diagnosis_date"}


def prepare_history(folder, years):
    """The same daily volume throughout. The first year trains; every later one is monitored and logged."""
    first = LAST_YEAR - years + 1
    (folder / "data").mkdir(parents=True)
    study = example_files("referrals")["study.yaml"].decode()
    study = (
        study[: study.index("split:")]
        + f"split: {{develop: [{first}, {first}]}}\nmonitor: {{retrain: never}}\n"
    )
    (folder / "study.yaml").write_text(study)
    for year in range(first, LAST_YEAR + 1):
        tables = simulate_year(year, scale=1.063 ** (2019 - year))
        tables["labs"] = rescaled(
            tables["labs"], "HB", 10, date(1900, 1, 1), date(2013, 3, 31)
        )  # g/L throughout
        for name, column in DATES.items():
            write_csv(
                tables[name].filter(pc.field(column) < NIGHTS[0]), folder / "data" / f"{name}_{year}.csv"
            )
            for night in NIGHTS if year == LAST_YEAR else ():
                write_csv(
                    tables[name].filter(pc.field(column) == night), folder / "later" / f"{name}_{night}.csv"
                )
    oncotriage.train(folder)
    oncotriage.nightly(folder, date(LAST_YEAR, 12, 13))


def timed(*arguments):
    """Seconds and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "oncotriage", *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    folder, task = Path(sys.argv[1]).resolve(), sys.argv[2]
    if task == "prepare":
        oncotriage.init(folder / "example", "referrals")
        oncotriage.train(folder / "example")
        with (folder / "example" / "study.yaml").open("a") as study:
            study.write("monitor: {retrain: never}\n")
        for years in (2, 20):
            prepare_history(folder / f"years_{years}", years)
    elif task == "backtest":
        seconds, memory = timed(
            "backtest", "--from", "2017-01-01", "--to", "2019-12-31", "-w", folder / "example"
        )
        print(f"| Backtest | Seconds | MB |\n|---|---|---|\n| 1,095 nights | {seconds:.1f} | {memory:.0f} |")
    else:
        found = {2: [], 20: []}
        for night in NIGHTS:
            for years, times in found.items():
                for file in (folder / f"years_{years}" / "later").glob(f"*_{night}.csv"):
                    shutil.move(file, file.parents[1] / "data")
                times.append(timed("nightly", "--as-of", str(night), "-w", folder / f"years_{years}"))
        short, long = (np.median(times, axis=0) for times in found.values())
        print("| History | Seconds a night | MB |\n|---|---|---|")
        print(f"| 2 years | {short[0]:.1f} | {short[1]:.0f} |\n| 20 years | {long[0]:.1f} | {long[1]:.0f} |")
        print(f"| Ratio | {long[0] / short[0]:.2f} | {long[1] / short[1]:.2f} |")


if __name__ == "__main__":
    main()

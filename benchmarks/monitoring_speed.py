"""How long the monitor takes, as whole processes, on simulated referrals at the example's volume.

It replays three years of the full example, and runs one night after 2 and after 20 years of history.
"""

import shutil
import tempfile
from datetime import date
from pathlib import Path

import pyarrow.compute as pc

import oncotriage
from benchmarks.processes import ONCOTRIAGE, print_table, timed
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


def backtest(folder):
    oncotriage.init(folder, "referrals", seed=2029)
    oncotriage.train(folder)
    with (folder / "study.yaml").open("a") as study:
        study.write("monitor: {retrain: never}\n")
    return timed([*ONCOTRIAGE, "backtest", "--from", "2017-01-01", "--to", "2019-12-31"], cwd=folder)


def nights(folders):
    """Each workspace's median night. They take turns."""
    found = {folder: [] for folder in folders}
    for night in NIGHTS:
        for folder, times in found.items():
            for file in (folder / "later").glob(f"*_{night}.csv"):
                shutil.move(file, folder / "data")
            times.append(timed([*ONCOTRIAGE, "nightly", "--as-of", night], cwd=folder))
    return [sorted(times)[1] for times in found.values()]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        replay, folders = backtest(Path(scratch, "example")), {n: Path(scratch, str(n)) for n in (2, 20)}
        for years, folder in folders.items():
            prepare_history(folder, years)
        short, long = nights(folders.values())
    rows = [
        ["`backtest`, 1,095 nights", replay],
        ["A night after 2 years", short],
        ["A night after 20 years", f"{long}: {long.seconds / short.seconds:.2f} times as long"],
    ]
    print_table(["", "Time and memory"], rows)


if __name__ == "__main__":
    main()

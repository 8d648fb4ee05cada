"""`train` on the full simulated referrals example, beside the plain recipe and FLAML: `python -m benchmarks.training`.

FLAML is left out unless it is installed, here or for the Python that `--peers` names.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import oncotriage
from benchmarks.processes import ONCOTRIAGE, print_table, timed

SEED = 2027  # not the example's own, on which the defaults were chosen


def excess_log_loss(truth, risk):
    """The log loss to be expected of `risk`, less that of the true risk."""
    truth = truth.clip(1e-9, 1 - 1e-9)
    return np.mean(truth * np.log(truth / risk) + (1 - truth) * np.log((1 - truth) / (1 - risk)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    peers = parser.parse_args().peers
    with tempfile.TemporaryDirectory() as scratch:
        folder, files = Path(scratch, "workspace"), {}
        oncotriage.init(folder, "referrals", seed=SEED)
        runs = {"oncotriage train": timed([*ONCOTRIAGE, "train", "-w", folder])}
        files["oncotriage train"] = Path(oncotriage.score(out=f"{scratch}/ours.csv", workspace=folder)["out"])
        budget = 10 * runs["oncotriage train"].seconds
        others = {"Plain recipe": (sys.executable, "plain_recipe")}
        if subprocess.run([peers, "-c", "import flaml"], capture_output=True).returncode == 0:
            others["FLAML, given ten times our time"] = (peers, "flaml_recipe", budget)
        for name, (python, module, *arguments) in others.items():
            files[name] = Path(scratch, f"{module}.csv")
            runs[name] = timed([python, "-m", f"benchmarks.{module}", folder, files[name], *arguments])
        oncotriage.cohort(f"{scratch}/cohort.csv", folder)
        columns = {name: pd.read_csv(file, index_col=0)["risk"] for name, file in files.items()}
        columns["truth"] = pd.concat(
            pd.read_csv(file, index_col=0) for file in folder.glob("data/true_risk*")
        )["true_risk"]
        columns["outcome"] = pd.read_csv(f"{scratch}/cohort.csv", index_col=0).query("split == 'validate'")[
            "outcome"
        ]
    rows = pd.DataFrame(columns).dropna()
    excess = {name: excess_log_loss(rows["truth"], rows[name]) for name in runs}
    print(f"Judged on the {len(rows):,} validation referrals that every method scores.\n")
    print_table(
        [
            "",
            "Time",
            "Against ours",
            "Peak memory",
            "Log loss",
            "Excess over the true risk",
            "Ours as a share of it",
        ],
        [
            [
                name,
                f"{run.seconds:.1f} s",
                f"{run.seconds / runs['oncotriage train'].seconds:.1f}x",
                f"{run.megabytes:,.0f} MB",
                f"{-np.log(np.where(rows['outcome'], rows[name], 1 - rows[name])).mean():.5f}",
                f"{excess[name]:.5f}",
                f"{excess['oncotriage train'] / excess[name]:.2f}",
            ]
            for name, run in runs.items()
        ],
    )


if __name__ == "__main__":
    main()

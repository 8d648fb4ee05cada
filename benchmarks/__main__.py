"""Runs every benchmark, or those named: `python -m benchmarks [NAME...]`. Each prints its tables in Markdown.

The Python peers are installed into `.peers/`. PySpark needs Java.
R, with pROC, survival and riskRegression, is used if present.
"""

import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
NHANES = ROOT.parent / "shared" / "data" / "nhanes"
UV = Path(sys.executable).with_name("uv")


def peer(*packages):
    """The Python of an environment of their own."""
    folder = ROOT / ".peers" / packages[0].partition("[")[0]
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--system-certs", "--python", python, *packages], check=True
    )
    return python


RUNS = {
    "training": lambda: [["training", "--peers", peer("flaml[automl]")]],
    "accuracy": lambda: [
        [
            "accuracy",
            peer("autogluon.tabular[lightgbm,catboost,xgboost]", "interpret-core", "SurvSet"),
            *[NHANES] * NHANES.is_dir(),
        ]
    ],
    "speed": lambda: [["speed", "referrals"], ["speed_service"], ["speed", "population"]],
    "validation": lambda: [["validation", peer("rapidstats", "numpy", "pyarrow")]],
    "reports": lambda: [["reports"]],
    "coverage": lambda: [["coverage", 400]],
    "censoring": lambda: [["censoring", 300], ["censoring_speed"]],
    "hazards": lambda: [
        ["hazards", "simulated"],
        ["hazards", "real", peer("scikit-survival", "hazardous", "SurvSet")],
        ["hazards", "speed"],
    ],
    "trends": lambda: [
        ["trends", "speed", peer("tsfresh", "polars", "pyarrow")],
        ["trends", "simulated"],
        ["trends", "real"],
    ],
    "conditional": lambda: [["conditional"]],
    "monitoring": lambda: [
        ["monitoring", "--runs", 60],
        ["monitoring_peers", "--nannyml", peer("nannyml", "statsmodels", "pandas<3"), "--runs", 3],
        *[["monitoring_nhanes", NHANES]] * NHANES.is_dir(),
        ["monitoring_speed"],
    ],
    "service": lambda: [
        ["service", "--mlflow", peer("mlflow", "lightgbm", "uvloop", "httptools").parents[1]]
    ],
    "population": lambda: [
        ["population", "features", "--spark-python", peer("pyspark")],
        ["population", "train", 1, 10, 23.6],
    ],
    "pull": lambda: [["pull"]],
    "long_csv": lambda: [["long_csv"]],
    "faults": lambda: [["faults"]],
    "mishaps": lambda: [["mishaps"]],
}


def run(name):
    """Whether it ran to its end."""
    print(f"\n## {name}\n", flush=True)
    started = time.monotonic()
    try:
        for module, *arguments in RUNS[name]():
            command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
            subprocess.run(command, cwd=ROOT, check=True)
    except subprocess.CalledProcessError:
        return False
    print(f"\nThat took {(time.monotonic() - started) / 60:.1f} minutes.", flush=True)
    return True


def main(names):
    if unknown := set(names) - set(RUNS):
        sys.exit(f"There is no benchmark {min(unknown)!r}. They are: {', '.join(RUNS)}.")
    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True
    )
    print(f"At commit {commit.stdout.strip() or 'unknown'}.")
    # The whole run takes hours, so one benchmark's failure does not cost the others.
    if failed := [name for name in names if not run(name)]:
        sys.exit(f"These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(RUNS))

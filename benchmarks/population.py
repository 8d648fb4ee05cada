"""Case finding at scale, on simulated people with about 20 events each.

    python -m benchmarks.population features --spark-python ENV/bin/python
    python -m benchmarks.population train 1 3 10

`features` sets the window features against PySpark, which needs Java and an environment of its own. `train` runs
the whole command on so many million people. Each needs about 0.8 GB of disk for every million.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import date
from functools import partial
from pathlib import Path

import oncotriage  # noqa: F401 (switches telemetry off)
from benchmarks.processes import ONCOTRIAGE, timed
from oncotriage.cohorts.population.design import label_key
from oncotriage.cohorts.population.histories import window_start
from oncotriage.cohorts.population.partition import build_people
from oncotriage.examples import population
from oncotriage.examples.index import example_files
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.population.building import design_of
from oncotriage.tasks.population.source import PopulationTables
from oncotriage.tasks.workers import Workers
from tests.support import matching_cells


def simulate(folder, millions):
    """In a process of its own, so that this one stays small."""
    call = (
        f"write(Path({str(folder)!r}), seed=7, scale={millions * 1e6 / population.PEOPLE}, outcome_years=1)"
    )
    script = f"from pathlib import Path; from oncotriage.examples.population import write; {call}"
    subprocess.run([sys.executable, "-c", script], check=True)
    (folder / "study.yaml").write_bytes(example_files("population")["study.yaml"])


def our_features(workspace):
    """Seconds to clean the files and to build from them, the design, and each feature's total."""
    study, workers, started = workspace.study(), Workers(2), time.perf_counter()
    source = PopulationTables.open(workspace, study, workers)
    cleaned = time.perf_counter()
    design = design_of(source)

    def build(parts):
        with source.partition(parts) as tables:
            tables.connection.execute("set threads = 1")
            return build_people(tables, design, study.population.cut_off, date.today()).matrix

    matrices = workers.run_all("partition", [partial(build, parts) for parts in source.partitions(workers)])
    seconds = cleaned - started, time.perf_counter() - cleaned
    return seconds, design, sum(matrix.astype(float).sum(axis=0) for matrix in matrices), source.rows


def spark_plan(study, design):
    """Small tables that tell Spark which features each code counts towards, and from when."""
    cut_off, tables = study.population.cut_off, {}
    for table, code in population.facts.CODE_COLUMNS.items():
        by_category = table == "diagnoses"
        keys = sorted({text[:3] if by_category else text.lower() for text in population.codes_of(table)[0]})
        links = []
        for column, own in enumerate(design):
            if own.of_events and own.source == table:
                matching = matching_cells(keys, own.codes) if own.codes else keys
                if own.labels:
                    matching = [key for key in keys if label_key(key) in map(label_key, own.labels)]
                after = window_start(cut_off, own.years or 200).isoformat()
                links += [[key, column, after, own.kind] for key in matching]
        tables[table] = {"code": code, "by_category": by_category, "links": links}
    features = [column for column, own in enumerate(design) if own.of_events]
    return {"cut_off": cut_off.isoformat(), "tables": tables, "features": features}


def features(folder, millions, spark_python, forms):
    simulate(folder, millions)
    workspace = Workspace.open(folder)
    time.sleep(1)  # or the files are taken to be still arriving
    (cleaning, first), design, totals, rows = our_features(workspace)
    building = min(first, *(sum(our_features(workspace)[0]) for _ in range(2)))
    plan = spark_plan(workspace.study(), design)
    (folder / "plan.json").write_text(json.dumps(plan))
    command = [
        spark_python,
        Path(__file__).with_name("population_spark.py"),
        folder / "data",
        folder / "plan.json",
        *forms,
    ]
    loopback = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": spark_python,
    }
    spark = json.loads(timed(command, env=os.environ | loopback, cwd=folder).output.splitlines()[-1])
    differing = [n for n in plan["features"] if totals[n] != spark["totals"].get(str(n), 0)]
    print(f"{millions:g} million people, {rows:,} rows, {len(design)} features. PySpark {spark['version']}.")
    print(
        f"Window features whose totals differ between the two: {len(differing)} of {len(plan['features'])}.\n"
    )
    print("| Build | Seconds (each run) | Times ours | Times ours with cleaning |\n|---|---|---|---|")
    print(f"| oncotriage, from cleaned files | {building:.1f} | 1 | |")
    print(f"| oncotriage, first run, with cleaning | {cleaning + first:.1f} | | 1 |")
    for form, runs in spark["seconds"].items():
        each = ", ".join(f"{run:.1f}" for run in runs)
        print(
            f"| PySpark, {form} form | {each} | {min(runs) / building:.1f} | {min(runs) / (cleaning + first):.1f} |"
        )


def train(folder, millions):
    simulate(folder, millions)
    run = timed([*ONCOTRIAGE, "train", "--json"], cwd=folder)
    print(run.progress, file=sys.stderr)
    found = json.loads(run.output)
    fitting = float(re.search(r"Tuning and fitting each site: ([\d.]+) s", run.progress)[1])
    rows = sum(own["read"] for own in found["tables"].values())
    (eligible,) = (
        own["train"] + own["validate"] + own["test"] for own in found["flow"] if own["step"] == "Eligible"
    )
    print(
        f"| {millions:g} | {eligible / 1e6:.1f} | {rows / 1e6:.0f} | {len(found['sites'])} | {run.seconds:.0f} "
        f"| {fitting:.0f} | {(run.seconds - fitting) / millions:.1f} | {run.megabytes / 1e3:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["features", "train"])
    parser.add_argument("millions", type=float, nargs="*", default=[1])
    parser.add_argument("--spark-python", help="a Python that has PySpark")
    parser.add_argument("--forms", nargs="+", default=["long", "long", "wide"], help="Spark's runs")
    given = parser.parse_args()
    if given.what == "train":
        print(
            "| Million people | Eligible | Million rows | Sites | Seconds | Of which fitting | The rest, "
            "for each million | Peak GB of memory |"
        )
        print("|---" * 8 + "|")
    elif not given.spark_python:
        parser.error("`features` needs --spark-python")
    for millions in given.millions:
        with tempfile.TemporaryDirectory(prefix="population-") as scratch:
            if given.what == "features":
                features(Path(scratch), millions, given.spark_python, given.forms)
            else:
                train(Path(scratch), millions)


if __name__ == "__main__":
    main()

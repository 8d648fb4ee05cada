"""Every feature as a whole process, on simulated referrals: `python -m benchmarks.speed [SCALE...]`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.processes import ONCOTRIAGE, print_table, timed
from oncotriage.examples.referrals import REFERRALS
from oncotriage.flows.server import Server
from oncotriage.storage.workspace import Workspace

SEED = 2028
SCALES = (0.01, 1, 10)


def fresh(source, name):
    """A workspace with only the study and the extracts."""
    folder = source.with_name(name)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source / "data", folder / "data", copy_function=os.link)
    shutil.copy(source / "study.yaml", folder)
    return folder


def server_start(folder):
    started = time.perf_counter()
    with Server(Workspace(folder)) as server:
        server.settings()
        return f"{time.perf_counter() - started:.1f} s"


def deployed_train(folder):
    """From the request to the run's end, with `schedule` already up."""
    command = [*ONCOTRIAGE, "schedule", "--port", "0", "--json", "-w", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as schedule:
        try:
            ready = json.loads(schedule.stdout.readline())
            user = tuple(Path(ready["password_file"]).read_text().split(":"))
            with httpx.Client(base_url=ready["api"], auth=user, trust_env=False, timeout=60) as api:
                deployment, started = api.get("/deployments/name/train/train").json(), time.perf_counter()
                run = api.post(f"/deployments/{deployment['id']}/create_flow_run", json={}).json()
                while run["state_type"] != "COMPLETED":
                    assert (
                        run["state_type"] not in ("FAILED", "CRASHED")
                        and time.perf_counter() < started + 1800
                    )
                    time.sleep(0.5)
                    run = api.get(f"/flow_runs/{run['id']}").json()
                return f"{time.perf_counter() - started:.1f} s"
        finally:
            schedule.send_signal(signal.SIGTERM)


def measure(scratch, scale):
    source, found = scratch / "source", {}
    timed([*ONCOTRIAGE, "init", source, "--example", "referrals", "--scale", scale, "--seed", SEED])

    def run(label, command):
        found[label] = timed([*ONCOTRIAGE, *command.split()], cwd=folder)
        print(f"{scale:g} {label}: {found[label]}", file=sys.stderr, flush=True)
        return found[label].output

    folder = fresh(source, "checked")
    run("`--help`", "--help")
    run("`check`, on new files", "check")
    found["The embedded Prefect server's first start"] = server_start(folder)
    folder = fresh(source, "trained")
    model = json.loads(run("`train`", "train --json"))["model"]
    assert json.loads(run("`train` again", "train --json"))["reused"]
    run("`status`", "status")
    run("`cohort`", "cohort --out ../cohort.csv")
    run("`score`, the workspace", "score --out ../scores.csv")
    run("`score`, its cohort's file", "score ../cohort.csv --out ../scores.csv")
    run("`validate`", "validate")
    run("`backtest`, one year", "backtest --from 2019-01-01 --to 2019-12-31")
    run("`nightly`, the first", "nightly --as-of 2019-12-30")
    run("`nightly`, the next", "nightly --as-of 2019-12-31")
    run("`reproduce`", f"reproduce {model}")
    shutil.rmtree(folder)
    call = "import oncotriage; oncotriage.train()"
    found["`oncotriage.train()`, in Python"] = timed(
        [sys.executable, "-c", call], cwd=fresh(source, "checked")
    )
    found["`train`, as a Prefect deployment"] = deployed_train(fresh(source, "checked"))
    return found


def main(scales):
    columns = []
    for scale in scales:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(measure(Path(scratch), scale))
    sizes = [f"{round(scale * REFERRALS):,} referrals" for scale in scales]
    print_table(["", *sizes], [[label, *(own[label] for own in columns)] for label in columns[0]])


if __name__ == "__main__":
    main([*map(float, sys.argv[1:])] or SCALES)

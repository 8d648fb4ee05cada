"""`kill -9` at random moments of `train`, `nightly` and `promote`: `python -m benchmarks.faults [KILLS] [SEED]`.

After each kill the champion must score as it did before the command or does after it, and no process may be
left. After three, the command runs again, and the workspace must equal one in which it was never interrupted.
"""

import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import oncotriage
from oncotriage.storage import record
from oncotriage.storage.files import PARTIAL
from oncotriage.storage.workspace import Workspace

COMMAND = [sys.executable, "-m", "oncotriage"]


@dataclass
class Scenario:
    before: Path
    arguments: list[str]
    seconds: float
    after: dict
    scores: set[bytes | None]  # the champion's, before and after


def run(folder, arguments):
    done = subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def contents(folder):
    """What the workspace must hold, less times of day."""
    workspace = Workspace.open(folder)
    found = {
        "record": [(entry["action"], entry["model"]) for entry in record.entries(workspace)],
        "models": [(model["id"], model["intact"]) for model in oncotriage.status(folder)["models"]],
        "files": sorted(
            str(path.relative_to(folder))
            for name in ("data", "versions", "models", "reports", "monitoring")
            for path in (folder / name).rglob("*")
            if not path.name.endswith(("-wal", "-shm"))
        ),
        "half written": [path.name for path in folder.rglob(f"{PARTIAL}*")],
    }
    if (database := workspace.monitoring / "monitor.db").exists():
        with closing(sqlite3.connect(database)) as connection:
            for table in ("predictions", "outcomes", "alerts"):
                found[table] = connection.execute(f"select * from {table}").fetchall()
    with closing(sqlite3.connect(workspace.private / "prefect" / "prefect.db")) as connection:
        unfinished = "select name from flow_run where state_type in ('PENDING', 'RUNNING')"
        found["runs left running"] = connection.execute(unfinished).fetchall()
    return found


def champion_scores(folder):
    if not oncotriage.status(folder)["champion"]:
        return None
    out = folder.parent / "scores.csv"
    oncotriage.score(folder.parent / "patients.csv", out=out, workspace=folder)
    return out.read_bytes()


def processes_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.pid] * Path(process.cwd()).is_relative_to(folder)
    return found


def scenarios(scratch):
    """Each step of a small simulated workspace's life, run once without a fault."""
    folder, found = scratch / "reference", {}
    oncotriage.init(folder, "referrals", scale=0.03)
    study = (folder / "study.yaml").read_text().replace("[2017, 2019]", "[2017, 2018]")
    (folder / "study.yaml").write_text(f"{study}\nmodel: {{trials: 2}}\n")
    oncotriage.cohort(scratch / "patients.csv", folder)

    def step(name, *arguments):
        before, scores = shutil.copytree(folder, scratch / name), champion_scores(folder)
        started = time.monotonic()
        run(folder, arguments)
        seconds = time.monotonic() - started
        found[name] = Scenario(
            before, list(arguments), seconds, contents(folder), {scores, champion_scores(folder)}
        )

    step("first train", "train", "--as-of", "2019-06-30")
    step("nightly", "nightly", "--as-of", "2019-09-30")
    (folder / "data" / "labs_2011.csv").unlink()
    step("train", "train", "--as-of", "2019-10-01")
    step("promote", "promote", oncotriage.status(folder)["challenger"], "--by", "benchmark")
    return found


def kill_and_recover(scenario, moments):
    """Kill the command at each share of its usual time, then let it finish. Gives the number of real kills."""
    folder, kills = scenario.before.with_name("victim"), 0
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(scenario.before, folder)
    for moment in moments:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*COMMAND, *scenario.arguments], cwd=folder, **quiet) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(moment * scenario.seconds)
            process.kill()
        kills += process.returncode == -9
        assert champion_scores(folder) in scenario.scores, "the champion's scores changed"
        deadline = time.monotonic() + 20
        while processes_in(folder):
            assert time.monotonic() < deadline, "a server was left behind"
            time.sleep(0.1)
    run(folder, scenario.arguments)
    found = contents(folder)
    for key, expected in scenario.after.items():
        assert found[key] == expected, (
            f"{key} differ after kills at {moments}: {set(found[key]) ^ set(expected)}"
        )
    return kills


def main(kills=100, seed=0):
    chance, done, faults = random.Random(seed), Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        steps = scenarios(Path(scratch))
        while done.total() < kills:
            name = min(steps, key=lambda name: done[name])
            # Imports fill the start of a run, and writing its end, so later moments are drawn more often.
            moments = sorted(chance.random() ** 0.5 for _ in range(3))
            try:
                done[name] += kill_and_recover(steps[name], moments)
            except AssertionError as fault:
                done[name], faults[name] = done[name] + len(moments), faults[name] + 1
                print(f"{name}: {fault}", file=sys.stderr, flush=True)
    print("| Command | Kills | Runs that lost, doubled or left anything |\n|---|---|---|")
    for name in steps:
        print(f"| {name} | {done[name]} | {faults[name]} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

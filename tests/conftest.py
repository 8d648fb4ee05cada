import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import oncotriage

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.pop("PREFECT_API_URL", None)


class Cli:
    """The real command, in a process of its own."""

    command = (sys.executable, "-m", "oncotriage")

    def __call__(self, *arguments, cwd=None, check=True, env=None):
        done = subprocess.run(
            [*self.command, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def cli():
    return Cli()


def _trained_once(tmp_path_factory, cli, name, example, scale, edit=str):
    """A workspace that all the test processes share, and what `train` gave."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder, result = base / name, base / f"{name}.json"
    with FileLock(base / f"{name}.lock"):
        if not result.exists():
            oncotriage.init(folder, example, scale=scale)
            (folder / "study.yaml").write_text(edit((folder / "study.yaml").read_text()))
            result.write_text(json.dumps(cli.json("train", "-w", folder)))
    return folder, json.loads(result.read_text())


@pytest.fixture(scope="session")
def trained(tmp_path_factory, cli):
    """A small copy of the referrals example. Do not change it."""
    return _trained_once(tmp_path_factory, cli, "trained", "referrals", 0.06)[0]


@pytest.fixture(scope="session")
def population(tmp_path_factory, cli):
    """The population example with 100,000 people and two sites, and its result. Do not change it."""

    def smaller(study):
        return re.sub(r"sites: \[.*", "sites: [bladder, ovary]", study) + "model: {trials: 2}\n"

    return _trained_once(tmp_path_factory, cli, "population", "population", 0.25, smaller)


@pytest.fixture
def workspace(trained, tmp_path):
    """A copy of `trained` that the test may change."""
    return shutil.copytree(trained, tmp_path / "workspace")


@pytest.fixture(scope="session")
def public_data():
    """Real data that is kept beside the checkout, and not in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder

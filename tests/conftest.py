import json
import os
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


@pytest.fixture(scope="session")
def trained(tmp_path_factory, cli):
    """A small copy of the referrals example, trained once for all tests. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder, result = base / "trained", base / "trained.json"
    with FileLock(base / "trained.lock"):
        if not result.exists():
            oncotriage.init(folder, "referrals", scale=0.06)
            result.write_text(json.dumps(cli.json("train", "-w", folder)))
    return folder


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

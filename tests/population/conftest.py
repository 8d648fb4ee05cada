import json

import pytest
from filelock import FileLock

import oncotriage

SMALL = """
model: {trials: 2}
"""


@pytest.fixture(scope="session")
def population(tmp_path_factory, cli):
    """The population example with 100,000 people and two sites, trained once. Do not change it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if base.name.startswith("popen-") else base
    folder, result = base / "population", base / "population.json"
    with FileLock(base / "population.lock"):
        if not result.exists():
            oncotriage.init(folder, "population", scale=0.25)
            lines = (folder / "study.yaml").read_text().splitlines()
            lines = ["  sites: [bladder, ovary]" if line.startswith("  sites:") else line for line in lines]
            (folder / "study.yaml").write_text("\n".join(lines) + SMALL)
            result.write_text(json.dumps(cli.json("train", "-w", folder)))
    return folder, json.loads(result.read_text())

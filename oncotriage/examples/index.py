"""The examples on offer. Each is NAME.yaml, its study, and NAME.py, whose `write` makes its data."""

from pathlib import Path

FOLDER = Path(__file__).parent
DEFAULT = "referrals"


def example_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml") if path.with_suffix(".py").exists())


def example_files(name: str) -> dict[str, bytes]:
    """The study file, and any others that go beside it, by their names in a workspace."""
    others = {path.name.removeprefix(f"{name}."): path.read_bytes() for path in FOLDER.glob(f"{name}.*.*")}
    return others | {"study.yaml": (FOLDER / f"{name}.yaml").read_bytes()}

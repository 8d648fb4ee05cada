"""What the monitor raises on real data: NHANES, with CRP added and each survey cycle as one batch.

python -m benchmarks.monitoring_nhanes FOLDER    (the folder with study.yaml and nhanes_age40plus.csv.gz)
"""

import shutil
import sys
import tempfile
from pathlib import Path

import oncotriage

# The changes that the survey's codebooks document.
DOCUMENTED = {
    ("absence", "crp", "2011"),
    ("shift", "rdw", "2013"),
    ("shift", "alp", "2017"),
    ("shift", "ldh", "2017"),
}


def main():
    source = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "data").mkdir()
        shutil.copy(source / "nhanes_age40plus.csv.gz", Path(folder) / "data")
        (Path(folder) / "study.yaml").write_text(
            (source / "study.yaml").read_text().replace("iron]", "iron, crp]")
        )
        oncotriage.train(folder)
        incidents = oncotriage.backtest("2007-01-01", "2018-12-31", workspace=folder)["incidents"]
    print("| Cycle | Incidents (documented ones in bold) |\n|---|---|")
    found = {(incident["kind"], incident["subject"], incident["opened"][:4]) for incident in incidents}
    for year in sorted({year for *_, year in found}):
        names = [
            f"**{kind} {subject}**" if (kind, subject, year) in DOCUMENTED else f"{kind} {subject}"
            for kind, subject, when in sorted(found)
            if when == year
        ]
        print(f"| {year} | {', '.join(names)} |")
    print(f"\nFound {len(found & DOCUMENTED)} of the {len(DOCUMENTED)} documented changes.")


if __name__ == "__main__":
    main()

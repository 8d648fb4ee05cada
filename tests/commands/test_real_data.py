import csv
import gzip
import re
import shutil
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import oncotriage
from tests.support import cohort_of

# MIMIC's item ids, each with our name and the factor to our unit.
BLOODS = {
    "51222": ("hb", 10),
    "51250": ("mcv", 1),
    "51265": ("platelets", 1),
    "51277": ("rdw", 1),
    "51301": ("wbc", 1),
    "50862": ("albumin", 10),
    "50863": ("alp", 1),
    "50889": ("crp", 1),
    "50912": ("creatinine", 88.42),
}


def estimates(result):
    return {estimate["name"]: estimate["value"] for estimate in reversed(result["estimates"])}


def test_nhanes_with_the_defaults(public_data, tmp_path, cli):
    (tmp_path / "data").mkdir()
    shutil.copyfile(public_data / "nhanes" / "study.yaml", tmp_path / "study.yaml")
    shutil.copyfile(
        public_data / "nhanes" / "nhanes_age40plus.csv.gz", tmp_path / "data" / "nhanes_age40plus.csv.gz"
    )
    found = estimates(cli.json("train", "-w", tmp_path))
    assert found["auc"] >= 0.755
    assert found["log_loss"] <= 0.092
    assert 0.85 <= found["calibration_slope"] <= 1.2


def test_flchain_with_the_defaults(tmp_path, cli):
    assert estimates(cli.json("demo", tmp_path, "--example", "flchain"))["auc"] >= 0.70
    # Its creatinine is in mg/dL, in the file that was read and in the one that is written.
    oncotriage.cohort(tmp_path / "cohort.csv", tmp_path)
    risks = []
    for file in [None, tmp_path / "cohort.csv", tmp_path / "data" / "flchain.csv"]:
        oncotriage.score(file, out=tmp_path / "out.csv", workspace=tmp_path)
        risks.append(pd.read_csv(tmp_path / "out.csv", index_col=0)["risk"].sort_index())
    np.testing.assert_allclose(risks[1:], [risks[0]] * 2, rtol=1e-9)


def rows_of(path):
    with gzip.open(path, "rt") as file:
        return list(csv.DictReader(file))


def test_mimic_bloods_equal_a_slow_obvious_linkage(public_data, tmp_path):
    source = public_data / "mimic_demo" / "hosp"
    oncotriage.init(tmp_path, files=[source])
    renames = ", ".join(f"{item}: {name}" for item, (name, _) in BLOODS.items())
    names = ", ".join(name for name, _ in BLOODS.values())
    study = (
        (tmp_path / "study.yaml").read_text().replace("# rename: {local_code: hb}", f"rename: {{{renames}}}")
    )
    (tmp_path / "study.yaml").write_text(
        study.replace("days: [-90, 14]", f"days: [-90, 14], codes: [{names}]")
    )
    cohort = cohort_of(tmp_path, as_of="2300-01-01")

    results = {}
    for number, row in enumerate(rows_of(source / "labevents.csv.gz")):
        if row["itemid"] in BLOODS and (match := re.fullmatch(r"([<>]?)([\d.]+)\*?", row["value"].strip())):
            value = 0 if match[1] == "<" else float(match[2]) * BLOODS[row["itemid"]][1]
            taken, stored = (
                datetime.fromisoformat(row[key] or row["charttime"]) for key in ("charttime", "storetime")
            )
            results.setdefault((row["subject_id"], row["itemid"]), []).append((taken, stored, number, value))
    admissions = rows_of(source / "admissions.csv.gz")
    assert len(cohort) == len(admissions) == 275
    for admission in admissions:
        day = datetime.fromisoformat(admission["admittime"]).date()
        for item, (name, _) in BLOODS.items():
            near = [
                (abs((taken.date() - day).days), taken, -stored.timestamp(), -number, value)
                for taken, stored, number, value in results.get((admission["subject_id"], item), [])
                if -90 <= (taken.date() - day).days <= 14
            ]
            assert cohort.loc[admission["hadm_id"], name] == pytest.approx(
                min(near)[-1] if near else np.nan, nan_ok=True
            )
    assert cohort["hb"].notna().sum() > 250
    sexes = {row["subject_id"]: row["gender"] for row in rows_of(source / "patients.csv.gz")}
    assert dict(cohort["gender"]) == {row["hadm_id"]: sexes[row["subject_id"]] for row in admissions}

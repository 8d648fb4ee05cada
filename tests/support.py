"""Tiny workspaces, written inline."""

import textwrap
from datetime import date

import numpy as np
import pandas as pd

import oncotriage
from oncotriage.days import A_DAY
from oncotriage.scoring.rows import Rows
from oncotriage.scoring.scorer import Scorer
from oncotriage.storage.workspace import Workspace
from oncotriage.tasks.nightly.common import publish, read_versioned
from oncotriage.tasks.operations import alerts
from oncotriage.tasks.pipeline import pipeline_for
from oncotriage.tasks.run import start_run, version_extracts
from oncotriage.tasks.training import steps
from oncotriage.vocabulary.codes import CodeIndex
from oncotriage.vocabulary.labels import categorical

LINKED_STUDY = """
name: linked
tables:
  referrals: {file: data/referrals*.csv, patient: patient_id, date: referral_date}
  labs: {file: data/labs*.csv, patient: patient_id, date: sample_date, code: test, value: result}
  diagnoses: {file: data/diag*.csv, patient: patient_id, date: diagnosis_date, code: icd10, complete_to: 2021-01-01}
cohort: {table: referrals, id: referral_id}
features:
  - columns: [age]
  - {nearest: labs, days: [-90, 14]}
outcome: {table: diagnoses, codes: [C00-C97], days: [0, 62]}
split: {develop: [2011, 2016], validate: [2017, 2019]}
"""
WIDE_STUDY = """
name: wide
tables:
  people: {file: data/people*.csv, patient: person, date: seen}
cohort: {table: people, id: person, group: clinic, include: [{column: age, at_least: 18}]}
features:
  - columns: [age, sex, hb, crp, marker, size]
outcome: {column: cancer}
split: {develop: [2011, 2016], validate: [2017, 2019]}
model: {trials: 2}
"""
HEADERS = {
    "referrals": "referral_id,patient_id,referral_date,age",
    "labs": "patient_id,sample_date,test,result",
    "diagnoses": "patient_id,diagnosis_date,icd10",
}


def cells(*texts):
    return categorical(texts)


def write_workspace(folder, study, **files):
    """Each file is a frame or CSV text."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    (folder / "study.yaml").write_text(study)
    for name, content in files.items():
        text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
        (folder / "data" / f"{name}.csv").write_text(text)
    return folder


def linked_workspace(folder, study=LINKED_STUDY, **bodies):
    """Tables given without their usual headers. By default there is one referral, R1 of P1 on 2015-06-15."""
    files = {}
    for name, body in ({"referrals": "R1,P1,2015-06-15,60", "labs": "", "diagnoses": ""} | bodies).items():
        body = textwrap.dedent(body).strip()
        header = "" if "patient_id" in body else HEADERS[name.split("_")[0]] + "\n"
        files[name] = f"{header}{body}\n"
    return write_workspace(folder, study, **files)


def train_here(folder, as_of=date(2025, 1, 1)):
    """The training flow's steps, without its server."""
    workspace = Workspace.open(folder)
    with workspace.locked(), start_run(workspace, as_of, steps.study_to_train(workspace)) as run:
        pipeline = pipeline_for(run.study)
        version, files = version_extracts(run)
        built = steps.build_cohort(pipeline, run, files)
        model, reused = steps.lock_model(pipeline, run, built, version)
        return steps.enrol(run, steps.validate_locked(pipeline, run, built, model), version, reused)


def night_here(folder, as_of, dashboard=True):
    """The nightly flow's steps, without its server."""
    workspace = Workspace.open(folder)
    with workspace.locked(), start_run(workspace, as_of) as run:
        pipeline = pipeline_for(run.study)
        arrivals = read_versioned(run, pipeline.read_night)
        log = pipeline.log_night(run, arrivals, pipeline.monitor(run, arrivals))
        undelivered = alerts.deliver(workspace)
        return publish(workspace, log, undelivered) if dashboard else log


def cohort_of(folder, **options):
    oncotriage.cohort(folder / "cohort.parquet", folder, **options)
    rows = pd.read_parquet(folder / "cohort.parquet")
    return rows.set_index(rows.columns[0])


def people(rows=3000, seed=0):
    """Simulated rows for WIDE_STUDY."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "person": [f"P{n:05d}" for n in range(rows)],
            "seen": np.datetime64("2011-01-01") + random.integers(0, 9 * 365, rows) * A_DAY,
            "clinic": random.choice(["north", "south"], rows),
            "age": random.integers(18, 95, rows),
            "sex": random.choice(["F", "M"], rows),
            "hb": random.normal(130, 15, rows).round(),
            "crp": np.where(random.random(rows) < 0.4, np.nan, random.lognormal(1.5, 1, rows).round(1)),
            "marker": random.lognormal(0, 1, rows).round(3),
            "size": random.choice(["<=20", "20-50", ">50"], rows),
        }
    )
    logit = -2.6 + (frame["age"] - 56) / 22 - (frame["hb"] - 130) / 25 + 0.6 * (frame["size"] == ">50")
    return frame.assign(cancer=(random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int))


def answers(model, cohort):
    """With every rule-out that development granted."""
    return Scorer.locked(model, on_trial=True).answer(Rows.of(cohort))


def matching_cells(cells, codes, exclude=()):
    listed = list(cells)
    return [listed[position] for position in CodeIndex(listed).matching(codes, exclude)]

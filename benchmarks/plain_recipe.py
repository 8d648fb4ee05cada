"""The plain recipe, as a user would write it: `python -m benchmarks.plain_recipe WORKSPACE OUT.csv`.

pandas linkage; 50 Optuna trials of five-fold LightGBM; Platt scaling; 1,000 bootstrap resamples for each
pathway; one Evidently report. It writes the validation referrals' risks.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

os.environ["DO_NOT_TRACK"] = "1"


def read(data, table, date):
    files = sorted(data.glob(f"{table}*.csv"))
    return pd.concat([pd.read_csv(file, dtype={"result": str}, parse_dates=[date]) for file in files])


def link(data):
    """The development and validation referrals, and the names of the features."""
    referrals = read(data, "referrals", "referral_date")
    labs = read(data, "labs", "sample_date")
    diagnoses = read(data, "diagnoses", "diagnosis_date")
    text = labs.pop("result")
    labs["value"] = pd.to_numeric(text.str.lstrip(">").mask(text.str.startswith("<"), "0"), errors="coerce")
    labs.loc[(labs["test"] == "HB") & (labs["value"] < 25), "value"] *= 10

    keys = referrals[["referral_id", "patient_id", "referral_date"]]
    near = keys.merge(labs.dropna(subset="value"), on="patient_id")
    near["days"] = (near["sample_date"] - near["referral_date"]).dt.days
    near = near[near["days"].between(-90, 14)].assign(distance=lambda rows: rows["days"].abs())
    near = near.sort_values(["distance", "days"]).drop_duplicates(["referral_id", "test"])
    bloods = near.pivot(index="referral_id", columns="test", values="value")

    cancers = keys.merge(diagnoses[diagnoses["icd10"].str.match("C|D0")], on="patient_id")
    cancers = cancers[(cancers["diagnosis_date"] - cancers["referral_date"]).dt.days.between(0, 62)]
    rows = referrals.join(bloods, on="referral_id").query("age >= 18").dropna(subset=["HB", "CREAT"])
    rows["cancer"] = rows["referral_id"].isin(cancers["referral_id"]).astype(int)
    rows = rows.astype({"sex": "category", "pathway": "category"})
    early = rows["referral_date"].dt.year <= 2016
    return rows[early], rows[~early], ["age", "sex", "pathway", *bloods.columns]


def fit(develop, features):
    import optuna
    from lightgbm import LGBMClassifier
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def objective(trial):
        model = LGBMClassifier(
            n_estimators=trial.suggest_int("n_estimators", 100, 600),
            learning_rate=trial.suggest_float("learning_rate", 0.01, 0.2, log=True),
            num_leaves=trial.suggest_int("num_leaves", 8, 64),
            min_child_samples=trial.suggest_int("min_child_samples", 10, 200),
            colsample_bytree=trial.suggest_float("colsample_bytree", 0.5, 1.0),
            reg_lambda=trial.suggest_float("reg_lambda", 1e-3, 10, log=True),
            verbose=-1,
        )
        return cross_val_score(
            model, develop[features], develop["cancer"], cv=folds, scoring="neg_log_loss"
        ).mean()

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    search = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    search.optimize(objective, n_trials=50)
    best = LGBMClassifier(**search.best_params, verbose=-1)
    return CalibratedClassifierCV(best, method="sigmoid", cv=folds).fit(develop[features], develop["cancer"])


def report(develop, validate, features, out):
    from evidently import Report
    from evidently.presets import DataDriftPreset
    from sklearn.metrics import roc_auc_score
    from sklearn.utils import resample

    for pathway, rows in validate.groupby("pathway"):
        outcome, risk = rows["cancer"].to_numpy(), rows["risk"].to_numpy()
        areas = [roc_auc_score(*resample(outcome, risk, random_state=n)) for n in range(1000)]
        print(pathway, np.percentile(areas, [2.5, 50, 97.5]).round(3))
    drift = Report([DataDriftPreset()]).run(current_data=validate[features], reference_data=develop[features])
    drift.save_html(str(out.with_suffix(".html")))


def main(workspace, out):
    develop, validate, features = link(Path(workspace) / "data")
    validate = validate.assign(risk=fit(develop, features).predict_proba(validate[features])[:, 1])
    report(develop, validate, features, Path(out))
    validate[["referral_id", "risk"]].to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

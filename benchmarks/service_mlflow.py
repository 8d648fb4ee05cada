"""Saves a booster as two MLflow models. Run by MLflow's own Python: `python service_mlflow.py BOOSTER`."""

import sys

import lightgbm
import mlflow.lightgbm
import pandas as pd
from mlflow.models import infer_signature

if __name__ == "__main__":
    booster = lightgbm.Booster(model_file=sys.argv[1])
    example = pd.DataFrame([[0.0] * booster.num_feature()], columns=booster.feature_name())
    signatures = {"named": infer_signature(example, booster.predict(example)), "bare": None}
    for folder, signature in signatures.items():
        mlflow.lightgbm.save_model(booster, folder, signature=signature, pip_requirements=["lightgbm"])

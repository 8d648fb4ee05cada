"""FLAML on the plain recipe's linkage: `python -m benchmarks.flaml_recipe WORKSPACE OUT.csv SECONDS`."""

import sys
from pathlib import Path

from flaml import AutoML

from benchmarks.plain_recipe import link


def main(workspace, out, seconds):
    develop, validate, features = link(Path(workspace) / "data")
    search = AutoML()
    search.fit(
        develop[features],
        develop["cancer"],
        task="classification",
        metric="log_loss",
        time_budget=float(seconds),
        seed=0,
        verbose=0,
    )
    validate.assign(risk=search.predict_proba(validate[features])[:, 1])[["referral_id", "risk"]].to_csv(
        out, index=False
    )


if __name__ == "__main__":
    main(*sys.argv[1:])

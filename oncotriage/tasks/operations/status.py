"""A workspace's models, monitor and last night. It imports nothing heavy, so that `status` is quick."""

import json
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from oncotriage.errors import UserError
from oncotriage.storage import record
from oncotriage.storage.evidence import read_evidence, read_performance, study_changes_file, trained_model
from oncotriage.storage.experiments import experiment_names, experiments
from oncotriage.storage.files import digest, file_digest, write_json
from oncotriage.storage.logs.monitor_db import (
    MOST_UNWATCHED_DAYS,
    database_file,
    monitor_summary,
    open_database,
    read_document,
)
from oncotriage.storage.logs.runs import last_run, night_problem
from oncotriage.storage.workspace import Workspace

_MONITOR_LOST = (
    f"The monitor's state is lost, or over {MOST_UNWATCHED_DAYS} days old, or models/last_night.json is "
    "damaged, so nobody is ruled out. Restore monitoring/ if it is lost, and run: oncotriage nightly"
)


def workspace_status(workspace: Workspace) -> dict[str, Any]:
    monitor, champion = monitor_summary(workspace), record.champion(workspace)
    verdicts, run, chain = _verdicts(workspace), last_run(workspace), record.verify(workspace)
    listed = None
    try:
        names, roles = experiment_names(workspace), _roles(workspace, monitor["challenger"])
    except UserError as error:  # the list of experiments is damaged, which stops nothing that serves
        names, roles, listed = {}, {champion: "champion"}, str(error)
    models = [
        {"id": model, "name": names.get(trained_model(workspace, model)[0]), "role": roles.get(model)}
        | _performance(workspace, model)
        | _describe(workspace, model)
        | {"verdict": verdicts.get(model)}
        for model in record.model_ids(workspace)
    ]
    intact = any(model["id"] == champion and model["intact"] for model in models)
    problems = [
        night_problem(run, monitor["night"], datetime.now(UTC)),
        monitor["monitor_lost"] and _MONITOR_LOST,
        chain["problem"]
        and f"models/record.jsonl has been altered: {chain['problem']}. To mend it, {record.REMEDY}",
        champion and not intact and f"The champion, {champion}, is missing or has been altered.",
        listed,
        _erasure_problem(workspace),
    ]
    try:
        changes = _study_changes(workspace, champion if intact else None)
    except UserError as error:
        changes = _study_changes(workspace, None)
        problems.append(str(error))
    return {
        **monitor,
        "workspace": str(workspace.root),
        "champion": champion,
        "models": models,
        "study_changes": changes,
        "history": record.history(workspace),
        "erasures": [{"date": e["date"], "by": e["by"], **e["evidence"]} for e in record.erasures(workspace)],
        "record": chain,
        "automatic_promotion": not record.rolled_back(workspace),
        "last_run": run and asdict(run),
        "problems": list(filter(None, problems)),
    }


def _erasure_problem(workspace: Workspace) -> str | None:
    if workspace.unfinished_erasure.exists():
        return "An erasure is not finished. Run `oncotriage erase` again, which says what stops it."
    if record.erasures(workspace) and not workspace.erased.exists():
        return (
            f"{workspace.erased} is lost, so erased patients can come back. Restore it, and erase them again."
        )
    return None


def _roles(workspace: Workspace, challenger: str | None) -> dict[str | None, str]:
    """Of a model's roles, the last here is the one that matters."""
    return {
        **dict.fromkeys(experiment_names(workspace), "earlier experiment"),
        **dict.fromkeys(experiments(workspace).values(), "experiment"),
        **dict.fromkeys((entry["model"] for entry in record.history(workspace)), "former champion"),
        challenger: "challenger",
        record.champion(workspace): "champion",
    }


def _performance(workspace: Workspace, model: str) -> dict[str, Any]:
    """From its report. A population's AUC is only on the record."""
    if found := read_performance(workspace, model):
        return dict(found)
    evidence = [entry["evidence"] for entry in record.entries(workspace) if entry["model"] == model]
    auc = next((each["auc"] for each in evidence if "auc" in each), None)
    return {"basis": auc and "validation", "auc": auc, "log_loss": None, "report": None}


def _verdicts(workspace: Workspace) -> dict[str, str]:
    """Of the challengers whose trials have ended."""
    if not database_file(workspace).exists():
        return {}
    with open_database(workspace, reading=True) as connection:
        judged = json.loads(read_document(connection, "state") or "{}").get("judged", {})
    return {model: verdict for model, verdict in judged.items() if verdict}


def _study_changes(workspace: Workspace, champion: str | None) -> dict[str, list[str]]:
    if not champion:
        return {"in_force": [], "waiting": []}
    kept = study_changes_file(workspace, champion, file_digest(workspace.study_file))
    if kept.exists():
        return dict(json.loads(kept.read_bytes()))
    from oncotriage.scoring.studies import study_changes
    from oncotriage.storage.registry import load_model

    changes = study_changes(load_model(workspace, champion), workspace.study())
    with suppress(OSError):  # the workspace may be read-only
        write_json(kept, changes)
    return changes


def _describe(workspace: Workspace, model: str) -> dict[str, Any]:
    """From the model's files alone: loading it would take a second."""
    folder = workspace.models / model
    content = (folder / "model.json").read_bytes()
    if not digest(content).startswith(model):
        return {"id": model, "intact": False}
    manifest = json.loads(content)
    files, confirmed = manifest["predictor"]["files"].items(), read_evidence(workspace, model)["confirmed"]
    offered = [group for group, cut_offs in manifest["cut_offs"].items() if cut_offs["rule_out"] is not None]
    return {
        "id": model,
        "intact": all(
            (folder / name).exists() and file_digest(folder / name) == expected for name, expected in files
        ),
        **{key: manifest["provenance"].get(key) for key in ("origin", "as_of", "data_version", "parent")},
        "rule_out_groups": [group for group in offered if group in confirmed],
        "unconfirmed_groups": [group for group in offered if group not in confirmed],
    }

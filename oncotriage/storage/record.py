"""The append-only record of which model served when, and on whose word."""

import json
from datetime import UTC, date, datetime
from typing import Any, Literal

from oncotriage.errors import UserError
from oncotriage.storage.files import write_file
from oncotriage.storage.workspace import Workspace

FORMAT = 1
Action = Literal["challenger", "promote", "rollback"]


def entries(workspace: Workspace) -> list[dict[str, Any]]:
    """Oldest first. Each has `date`, `action`, `model`, `previous` (the champion until then), `by` and `evidence`."""
    path = workspace.models / "record.jsonl"
    found = []
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else [], start=1):
        try:
            found.append(json.loads(line))
            if found[-1]["format"] > FORMAT:
                raise UserError(f"{path} is from a later release. Upgrade oncotriage.")
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path}, line {number} is damaged. Restore the file from a backup.") from None
    return found


def append(
    workspace: Workspace,
    action: Action,
    model: str,
    by: str,
    day: date,
    evidence: dict[str, Any] | None = None,
) -> None:
    """Add an entry. The file is replaced whole, so that a crash cannot leave half a line."""
    path = workspace.models / "record.jsonl"
    with workspace.locked():
        entry = {
            "format": FORMAT,
            "date": day,
            "action": action,
            "model": model,
            "previous": champion(workspace),
            "by": by,
            "evidence": evidence or {},
            "recorded": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        line = json.dumps(entry, default=str, allow_nan=False).encode() + b"\n"
        write_file(path, (path.read_bytes() if path.exists() else b"") + line)


def champion(workspace: Workspace) -> str | None:
    """The model that scores."""
    return next(
        (entry["model"] for entry in reversed(entries(workspace)) if entry["action"] != "challenger"), None
    )


def challenger(workspace: Workspace) -> str | None:
    """The newest model that `train` made, unless it has served since."""
    newest = None
    for entry in entries(workspace):
        if entry["action"] == "challenger":
            newest = entry["model"]
        elif entry["model"] == newest:
            newest = None
    return newest


def has_served(workspace: Workspace, model: str) -> bool:
    return any(entry["model"] == model and entry["action"] != "challenger" for entry in entries(workspace))


def model_ids(workspace: Workspace) -> list[str]:
    return sorted(path.parent.name for path in workspace.models.glob("[!.]*/model.json"))


def resolve(workspace: Workspace, name: str | None) -> str:
    """The model that `name` or its first characters identify; the champion if it is None."""
    if name is None:
        if found := champion(workspace):
            return found
        waiting = challenger(workspace)
        hint = f"Name one, such as {waiting}, or promote it." if waiting else "Run `oncotriage train`."
        raise UserError(f"This workspace has no champion model yet. {hint}")
    ids = model_ids(workspace)
    matches = [own for own in ids if name and own.startswith(name)]
    if len(matches) != 1:
        raise UserError(
            f"There is no one model {name!r} here. The models are: {', '.join(ids) or 'none yet'}."
        )
    return matches[0]

"""A Prefect server, a worker and the workspace's deployments, for as long as one command runs."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
from filelock import FileLock, Timeout
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from oncotriage.errors import UserError
from oncotriage.flows.server import loopback_without_proxy, prefect_environment
from oncotriage.progress import step
from oncotriage.storage.deployments import ensure_deployments
from oncotriage.storage.files import write_file
from oncotriage.storage.workspace import Workspace

PATIENCE_SECONDS = 300
PREFECT = (sys.executable, "-P", "-m", "prefect")


class Schedule:
    """Uses the server that PREFECT_API_URL names, if any. `stack` ends all that this starts."""

    def __init__(self, workspace: Workspace, port: int, stack: ExitStack) -> None:
        self._workspace, self._port, self._stack = workspace, port, stack
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._environment = os.environ | prefect_environment(workspace)
        self._environment |= {
            "ONCOTRIAGE_WORKSPACE": str(workspace.root),
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
            "PREFECT_WORKER_QUERY_SECONDS": "3",
            **loopback_without_proxy(),
        }
        self._home = Path(self._environment["PREFECT_HOME"])
        self._own_server = not os.environ.get("PREFECT_API_URL")
        self._password_file = self._home / "password"

    def start(self) -> dict[str, Any]:
        try:
            self._stack.enter_context(FileLock(self._home / "schedule.lock", timeout=0))
        except Timeout:
            raise UserError(f"`oncotriage schedule` is already running for {self._workspace.root}.") from None
        deployments = _deployments(ensure_deployments(self._workspace))
        with step("Starting the Prefect server" if self._own_server else "Reaching the Prefect server"):
            if self._own_server:
                self._start_server()
            self._api = self._stack.enter_context(self._client())
            if not self._own_server:
                self._require_usable(deployments)
            self._wait_until(lambda: self._answers("POST", "/deployments/count"))
        with step("Starting the worker"):
            # The worker makes its pool: `prefect work-pool create` would ask GitHub for a template.
            for number, pool in enumerate(dict.fromkeys(deployments.values()), 1):
                options = ["--pool", pool, "--type", "process", "--limit", "1", "--install-policy", "never"]
                self._supervise(f"worker-{number}", "worker", "start", *options)
                self._wait_until(partial(self._answers, "GET", f"/work_pools/{quote(pool)}"))
        with step("Deploying prefect.yaml"):
            self._deploy(deployments)
        url = self._environment["PREFECT_API_URL"]
        return {
            "api": url if self._own_server else None,  # somebody else's address may hold a secret
            "ui": url.removesuffix("/api") if self._own_server else None,
            "password_file": str(self._password_file) if self._own_server else None,
            "deployments": list(deployments),
            "logs": str(self._home),
        }

    def watch(self) -> None:
        """Until interrupted, or until a part stops by itself."""
        while True:
            self._require_running()
            time.sleep(0.5)

    def _start_server(self) -> None:
        try:
            with socket.create_server(("127.0.0.1", self._port)) as probe:
                port = probe.getsockname()[1]
        except OSError:
            raise UserError(f"Port {self._port} is in use. Choose another with --port.") from None
        if not self._password_file.exists():
            write_file(self._password_file, f"oncotriage:{secrets.token_urlsafe(24)}")
        password, address = self._password_file.read_text().strip(), f"http://127.0.0.1:{port}"
        self._environment |= {
            "PREFECT_API_URL": f"{address}/api",
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": address,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self._workspace.cache / "prefect-ui"),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        self._supervise("scheduler", "server", "start", "--host", "127.0.0.1", "--port", str(port))

    def _client(self) -> httpx.Client:
        settings = self._environment
        user, _, password = settings.get("PREFECT_API_AUTH_STRING", "").partition(":")
        key = settings.get("PREFECT_API_KEY")
        return httpx.Client(
            base_url=settings["PREFECT_API_URL"],
            auth=(user, password) if user else None,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            trust_env=not self._own_server,
            timeout=30,
        )

    def _answers(self, method: str, path: str) -> bool:
        try:
            return self._api.request(method, path, json={} if method == "POST" else None).is_success
        except httpx.HTTPError:
            return False

    def _deployed(self, names: Iterable[str]) -> list[dict[str, Any]]:
        found = self._api.post("/deployments/filter", json={"deployments": {"name": {"any_": list(names)}}})
        return [each for each in found.json() if (each["entrypoint"] or "").startswith("oncotriage.")]

    def _require_usable(self, names: Iterable[str]) -> None:
        if not self._answers("POST", "/deployments/count"):
            raise UserError(
                "The Prefect server that PREFECT_API_URL names cannot be used. Check that it is running and "
                "that PREFECT_API_AUTH_STRING is right, or unset PREFECT_API_URL to have one started."
            )
        for deployment in self._deployed(names):
            if (other := deployment["parameters"].get("workspace")) != str(self._workspace.root):
                raise UserError(
                    f"On that server the deployment {deployment['name']!r} belongs to {other}. Give this "
                    "workspace's deployments and work pool other names in prefect.yaml, or delete that one."
                )

    def _deploy(self, names: Collection[str]) -> None:
        with (self._home / "deploy.log").open("w") as log:
            done = subprocess.run(
                [*PREFECT, "--no-prompt", "deploy", "--all"],
                cwd=self._workspace.root, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        if done.returncode or set(names) - {deployment["name"] for deployment in self._deployed(names)}:
            raise UserError(f"Prefect could not deploy prefect.yaml. Its message is in {log.name}.")

    def _supervise(self, name: str, *arguments: str) -> None:
        with (self._home / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "oncotriage.flows.supervisor", *PREFECT, *arguments],
                cwd=self._home, env=self._environment, stdin=subprocess.PIPE, stdout=log, stderr=log,
                start_new_session=True,
            )  # fmt: skip
        self._running[log.name] = self._stack.enter_context(process)  # leaving closes its input, and waits

    def _require_running(self) -> None:
        for log, process in self._running.items():
            if process.poll() is not None:
                raise UserError(f"Prefect has stopped, so no night will run. Its log is {log}.")

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ready():
            self._require_running()
            if time.monotonic() > deadline:
                raise UserError(f"Prefect did not start in time. Its logs are in {self._home}.")
            time.sleep(0.25)


def _deployments(path: Path) -> dict[str, str]:
    """Each deployment's name, and its work pool's."""
    try:
        return {
            str(d["name"]): str(d["work_pool"]["name"]) for d in YAML(typ="safe").load(path)["deployments"]
        }
    except (YAMLError, KeyError, TypeError):
        raise UserError(
            f"{path} must be YAML with `deployments`, each with a `name` and a `work_pool`. Delete it for a new one."
        ) from None

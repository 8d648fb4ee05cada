"""The embedded Prefect server's process: runs in Prefect's home, prints its port, and ends with its parent."""

import asyncio
import gc
import os
import socket
import sys
from pathlib import Path

from oncotriage.flows.supervisor import when_parent_ends


def _ensure_database() -> None:
    """A database whose making was cut short holds no runs and may not open, so it is made again."""
    database, unfinished = Path("prefect.db"), Path("database-unfinished")
    if unfinished.exists() or not database.exists():
        from oncotriage.flows.server_database import make_database

        unfinished.touch()
        for part in Path().glob("prefect.db*"):
            part.unlink()
        make_database(database)
        unfinished.unlink()


async def _serve() -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    _ensure_database()
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = create_app(ephemeral=True, final=True)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="on", log_level="error", timeout_keep_alive=600))
    serving = asyncio.create_task(server.serve([listener]))
    while not server.started and not serving.done():
        await asyncio.sleep(0.01)
    if server.started:
        gc.freeze()
        gc.enable()
        print(listener.getsockname()[1], file=sys.__stdout__, flush=True)
    await serving


if __name__ == "__main__":
    when_parent_ends(lambda: os._exit(0))
    sys.stdout = sys.stderr  # what Prefect prints goes to the log, and is not taken for the port
    gc.disable()  # start-up makes millions of objects and frees few
    asyncio.run(_serve())

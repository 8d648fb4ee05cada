"""Runs a command until its parent ends, however that happens, and then ends all that the command started.

Standard input is a pipe from the parent. Start this as the leader of a new session.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_SECONDS = 15


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` would leave it ignored
    command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    over = threading.Event()

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        over.set()

    threading.Thread(target=watch_parent, daemon=True).start()
    while command.poll() is None and not over.wait(0.2):
        pass
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        command.wait(GRACE_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()

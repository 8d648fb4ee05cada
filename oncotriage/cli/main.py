"""The entry point: finds the commands, and turns errors into messages and exit codes."""

import gc
import pkgutil
import signal
import sys
from importlib import import_module

import click

from oncotriage.cli import commands
from oncotriage.errors import InternalError, UserError, scrubbed


class Commands(click.Group):
    """Loads a command's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command
        return command


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="oncotriage")
def cli() -> None:
    """From hospital extracts to a locked, validated and monitored cancer-risk model."""


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that locks and servers are released
    gc.set_threshold(100_000)  # the libraries make millions of objects as they load, and hardly any garbage
    try:
        with scrubbed():
            cli(prog_name="oncotriage")
    except UserError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except InternalError as error:
        click.echo(f"Internal error, please report it: {error}", err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # or Python goes through them all again on its way out

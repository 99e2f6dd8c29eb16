"""The `qpsvm` command. Each subcommand imports what it needs when it runs, so that `--help` answers at once."""

from qpsvm.cli.commands import main
from qpsvm.cli.exits import guard

__all__ = ["guard", "main"]

"""How a command ends: a message and an exit code for whatever a user can cause, and never a traceback."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import ParamSpec, TypeVar

import click

from qpsvm.errors import QPSVMError

BAD_INPUT = 2
INTERRUPTED = 130  # These two are what a shell reports for SIGINT and SIGPIPE.
BROKEN_PIPE = 141

P = ParamSpec("P")
T = TypeVar("T")


def guard(command: Callable[P, T]) -> Callable[P, T]:
    """Decorate a command's function, below its click decorators."""

    @wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        if isinstance(sys.stdout, io.TextIOWrapper):  # Labels reach a pipe whole, whatever the locale.
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                once = cache(partial(_say, "Warning"))  # matplotlib repeats a missing glyph for every drawing.
                warnings.showwarning = lambda message, *_, **__: once(str(message))
                return command(*args, **kwargs)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again on exit.
            sys.exit(BROKEN_PIPE)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        except OSError as error:
            _say("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
        except QPSVMError as error:
            _say("Error", error)
        except MemoryError:
            _say("Error", "Out of memory. Use fewer rows, or a machine with more.")
        sys.exit(BAD_INPUT)

    return guarded


def _say(kind: str, message: object) -> None:
    from qpsvm._util.display import plain_lines

    click.echo(plain_lines(f"{kind}: {message}"), err=True)

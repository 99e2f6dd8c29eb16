"""One line on standard error that shows how a long solve is going."""

import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from qpsvm.solving.protocol import Progress

QUIET_SECONDS = 0.5  # A fit that ends sooner would only flicker.
REDRAW_SECONDS = 0.2  # Slow enough to read.


def of_a_solve(state: Progress) -> str:
    return f"KKT violation {state.violation:.1e} (target {state.target:.0e})  {state.n_support:,} support vectors"


@contextmanager
def reporter(enabled: bool, describe: Callable[[Any], str] = of_a_solve) -> Iterator[Callable[[Any], None] | None]:
    """Yield a callback that any thread may call, or None unless a terminal or a notebook is watching."""
    stream = sys.stderr
    if not enabled or stream is None or not (stream.isatty() or type(stream).__module__.startswith("ipykernel")):
        yield None
        return
    latest: deque[Any] = deque(maxlen=1)
    done = threading.Event()
    start = time.monotonic()

    # A thread draws, so that the clock also runs for a backend that reports nothing.
    def draw() -> None:
        width = 0
        while not done.wait(REDRAW_SECONDS if width else QUIET_SECONDS):
            line = f"{time.monotonic() - start:5.1f} s  {describe(latest[-1]) if latest else 'solving'}"
            line = line[: max(shutil.get_terminal_size().columns - 1, 1)]
            width = max(width, len(line))
            print(f"\r{line:{width}}", end="", file=stream, flush=True)
        if width:
            print(f"\r{'':{width}}\r", end="", file=stream, flush=True)

    thread = threading.Thread(target=draw, name="qpsvm-progress", daemon=True)
    thread.start()
    try:
        yield latest.append
    finally:
        done.set()
        thread.join()

"""One line on standard error that shows how a long solve is going."""

import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qpsvm.solving.protocol import Progress

QUIET_SECONDS = 0.5  # A fit that ends sooner would only flicker.
REDRAW_SECONDS = 0.2  # Slow enough to read.


@contextmanager
def reporter(enabled: bool) -> Iterator[Callable[[Progress], None] | None]:
    """Yield a callback that any thread may call, or None unless a terminal or a notebook is watching."""
    stream = sys.stderr
    if not enabled or stream is None or not (stream.isatty() or type(stream).__module__.startswith("ipykernel")):
        yield None
        return
    latest: deque[Progress] = deque(maxlen=1)
    done = threading.Event()
    start = time.monotonic()

    # A thread draws, so that the clock also runs for a backend that reports nothing.
    def draw() -> None:
        width = 0
        while not done.wait(REDRAW_SECONDS if width else QUIET_SECONDS):
            line = _describe(latest[-1] if latest else None, time.monotonic() - start)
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


def _describe(state: Progress | None, seconds: float) -> str:
    if state is None:
        return f"{seconds:5.1f} s  solving"
    return (
        f"{seconds:5.1f} s  KKT violation {state.violation:.1e} (target {state.target:.0e})  "
        f"{state.n_support:,} support vectors"
    )

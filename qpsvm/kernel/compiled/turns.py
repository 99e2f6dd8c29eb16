"""Taking turns at the interpreter, for threads that leave it only for some microseconds at a time.

A thread that finds the GIL taken goes to sleep, and waking takes longer than such a loop does. So a compiled loop first
waits, awake and briefly, until `threads.busy()` shows that no other thread of its job is running Python. This is only a
hint: nothing is wrong if it waits in vain.
"""

from typing import Any

from qpsvm.kernel.compiled.simd import add_atomically, inline

SPINS = 30_000
"""Looks at a counter, some 0.2 ms in all, after which a thread may as well sleep."""


@inline
def step_aside(busy: Any) -> None:
    flags, own = busy
    if len(flags):
        add_atomically(flags, own, -1)


@inline
def step_back(busy: Any) -> None:
    flags, own = busy
    if len(flags):
        for _ in range(SPINS // len(flags)):
            others = 0
            for thread in range(len(flags)):
                others += add_atomically(flags, thread, 0)
            if others == 0:
                break
        add_atomically(flags, own, 1)

"""The limits that Linux control groups, of version 2 or 1, put on this process: its own group's and all above it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def container_room(root: Path = ROOT, membership: Path = MEMBERSHIP) -> list[int]:
    """The bytes left under each limit on memory. File cache is room, because the kernel drops it when it must."""
    rooms = []
    for folder in _groups("memory", root, membership):
        stated = _words(folder, "memory.max", "memory.high", "memory.limit_in_bytes")
        limits = [int(word) for word in stated if word.isdigit()]  # The other word is "max".
        if limits and (used := _words(folder, "memory.current", "memory.usage_in_bytes")):
            words = _words(folder, "memory.stat")
            stat = dict(zip(words[::2], words[1::2], strict=False))
            cache = sum(int(stat.get(f"total_{kind}", stat.get(kind, 0))) for kind in ("active_file", "inactive_file"))
            rooms.append(min(limits) - int(used[0]) + cache)
    return rooms


def container_cores(root: Path = ROOT, membership: Path = MEMBERSHIP) -> list[int]:
    """The cores that each quota of processor time amounts to, rounded up."""
    cores = []
    for folder in _groups("cpu", root, membership):
        stated = _words(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(stated) == 2 and stated[0].isdigit():  # Without a quota it is "max" or -1.
            cores.append(math.ceil(int(stated[0]) / int(stated[1])))
    return cores


def _groups(controller: str, root: Path, membership: Path) -> Iterator[Path]:
    """The folders in which a limit may be. A container sees only some of them."""
    for line in _text(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        if not controllers or controller in controllers.split(","):
            # Version 1 has a tree for each set of controllers, under the set's name or each member's.
            for tree in {controllers, controller} if controllers else {""}:
                yield from (root / tree / group for group in (own, *own.parents))


def _words(folder: Path, *files: str) -> list[str]:
    return [word for file in files for word in _text(folder / file).split()]


def _text(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="surrogateescape")
    return ""

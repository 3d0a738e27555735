"""The CPUs that Linux control groups, such as a container's, allow this process."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path

# Each pair holds a quota and its period: version 2 in one file, version 1 in two.
_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def _own_groups(root: Path) -> list[Path]:
    """A group's limit binds all those within it. A container sees its own group as the top."""
    top = root / "sys/fs/cgroup"
    groups = [top, top / "cpu"]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own, tree = Path(name.lstrip("/")), top / "cpu" if controllers else top
                groups += [tree / group for group in (own, *own.parents)]
    return groups


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """Rounded up, and infinite where there is no limit."""
    least = math.inf
    for group in _own_groups(root):
        for names in _FILES:
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                least = min(least, math.ceil(quota / period) if quota > 0 else least)
    return least

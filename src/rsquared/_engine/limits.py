"""How many threads, and how much memory, one call may use."""

import contextlib
import ctypes
import functools
import math
import os
import sys
from pathlib import Path

import numba

from .._inputs.job import checked_integer

_limit: int | None = None


def set_num_threads(count: int | None) -> None:
    """Limit the threads that one call uses, the caller's included. None restores the default.

    The limit holds for the whole process. Results have the same bits at any limit.
    """
    global _limit
    _limit = checked_integer(count, "the number of threads", least=1)


def get_num_threads() -> int:
    """The most threads that one call uses.

    By default that is the least of the cores that this process may run on, its container's CPU
    quota, `NUMBA_NUM_THREADS` and `OMP_NUM_THREADS`.
    """
    if _limit is not None:
        return _limit
    limit = min(os.process_cpu_count() or 1, numba.config.NUMBA_NUM_THREADS, cpu_quota())
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, int(min(limit, (outermost.isdecimal() and int(outermost)) or limit)))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that Linux grants this process, rounded up, or infinity."""
    quotas, lines = [math.inf], []
    with contextlib.suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        # Version 2 lists no controllers. Inside a container, its own group is the topmost.
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            with contextlib.suppress(OSError, ValueError):  # "max" stands for no limit.
                quota, period = map(int, " ".join((folder / x).read_text() for x in names).split())
                quotas += [-(-quota // period)] * (quota > 0)
    return min(quotas)


def physical_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, and then the total.
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

"""The stated limits. docs/limits.md lists them for users."""

import contextlib
import os
from pathlib import Path

import psutil

from scm.errors import SCMError

FILE_BYTES = 64 * 2**20
VARIABLES = 100_000
EDGES = 5_000_000
DRAWN_NODES, DRAWN_EDGES = 300, 1500
NESTING = 100
EQUATION_NODES = 1_000_000
TABLE_ENTRIES = 2**22
SWEEP_ARMS = 10_000
DATASETS = 10**7
STEPS, CHUNKS, TABLE_COLUMNS = 10**9, 10**6, 200_000
DISTRIBUTION_VALUES = 256
DRAWS = 10**15
SHAPE_ARGUMENT = 1e12
LINE_BYTES, UNZIPPED_TABLE_BYTES = 2**20, 2**31
DISCOVERED_VARIABLES, CATEGORIES, GIVEN = 20_000, 100, 100
QUICK_TESTS, SLOW_TESTS = 5 * 10**7, 2 * 10**6  # for one size of set: by Fisher's z, and by any other test

_DRAW_FEWER = "Draw fewer, keep fewer variables with variables=[...], pass chunks=, or use query(), which streams."
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def require_memory(size: int, what: str, remedy: str = _DRAW_FEWER) -> None:
    """Refuse an allocation that would get the process killed when its pages are first written."""
    if size < 2**26:
        return
    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (most := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, most - psutil.Process().memory_info().vms)  # what ulimit -v leaves
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path(path).read_text()))
    if size > free:
        raise SCMError(f"{what} needs {size / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free. {remedy}")

"""Timing, and Markdown tables of timings."""

import subprocess
import sys
import time
from pathlib import Path


def seconds(work, repeats=5):
    """The best of several runs, after one that is not timed. Slow work is run fewer times."""
    times = []
    while len(times) <= repeats and (len(times) < 2 or sum(times[1:]) < 4):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
    return min(times[1:])


def row(*cells):
    print(
        "| "
        + " | ".join(
            f"{c:.3g}" if isinstance(c, float) and c < 999 else f"{c:,.0f}" if isinstance(c, float) else str(c)
            for c in cells
        )
        + " |",
        flush=True,
    )


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def ratio(peer, ours):
    return f"{peer / ours:,.{int(peer < 100 * ours)}f}x"


def peak_mb():
    """Of this process alone: ru_maxrss would start from its parent's."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e3


def fresh(code):
    """What a new process prints."""
    setup = "from timing import peak_mb; import time, scm, scm.model, peers; from workloads import *\n"
    result = subprocess.run(
        [sys.executable, "-c", setup + code], cwd=Path(__file__).parent, capture_output=True, check=True
    )
    return [float(word) for word in result.stdout.split()]

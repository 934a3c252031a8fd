"""Jobs on a thread for each core."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from scm import limits

Job = TypeVar("Job")


def in_threads(work: Callable[[Job], Any], jobs: Sequence[Job], most: int, halt: threading.Event | None = None) -> None:
    """The caller's thread works too. After an error or Ctrl-C no job is begun, and `halt` is set for long ones."""
    workers, pending = min(most, len(jobs), limits.cores()), iter(jobs)
    if workers < 2:
        for job in jobs:
            work(job)
        return
    stop = halt or threading.Event()

    def run() -> None:
        try:
            for job in pending:
                if stop.is_set():
                    return
                work(job)
        except BaseException:
            stop.set()
            raise

    with ThreadPoolExecutor(workers - 1) as threads:
        try:
            others = [threads.submit(run) for _ in range(1, workers)]
            run()
            for other in others:
                other.result()
        finally:
            stop.set()

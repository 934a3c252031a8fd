"""Long work in parts: with a progress bar, here or on a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from rich.console import Console
from rich.progress import Progress

from scm.errors import SCMError

_QUEUED_PER_THREAD = 4


@contextlib.contextmanager
def progress_bar(what: str, total: int, is_wanted: bool | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes each amount done. By default it shows only on a terminal or in a notebook."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if is_wanted is None else is_wanted):
        yield lambda amount: None
        return
    with Progress(console=console, transient=is_wanted is None, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda amount: bar.advance(task, amount)


def on_cluster(client: Any, work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Each job's place and its result, as they finish. Only a few jobs are with the scheduler at a time."""
    if not hasattr(client, "nthreads"):
        raise SCMError(f"client must be a dask.distributed.Client, but got {type(client).__name__}")
    from distributed import as_completed

    pending, places, running = enumerate(jobs), dict[Any, int](), as_completed(loop=client.loop)
    # The work is sent once. As a task's result, and not as scattered data, it outlives any worker.
    shared = client.submit(_unwrapped, [work], pure=False)

    def submit(count: int) -> None:
        for place, job in islice(pending, count):
            places[future := client.submit(_done, shared, _Boxed(job), pure=False)] = place
            running.add(future)

    try:
        submit(_QUEUED_PER_THREAD * max(1, sum(client.nthreads().values())))
        for future in running:
            submit(1)
            yield places.pop(future), future.result()
    finally:
        client.cancel([*places, shared])


class _Boxed:
    """Keeps Dask from reading a job's tuples and lists as a task graph."""

    def __init__(self, job: Any) -> None:
        self.job = job


def _unwrapped(works: list[Any]) -> Any:
    return works[0]


def _done(work: Callable[[Any], Any], boxed: _Boxed) -> Any:
    return work(boxed.job)

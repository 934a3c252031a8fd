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
def progress_bar(what: str, total: int, is_wanted: bool | None = None) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes each amount done. By default it shows only on a terminal or in a notebook."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter if is_wanted is None else is_wanted):
        yield lambda amount: None
        return
    with Progress(console=console, transient=is_wanted is None, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda amount: bar.advance(task, amount)


def threads_of(client: Any) -> int:
    if not hasattr(client, "nthreads"):
        raise SCMError(f"client must be a dask.distributed.Client, but got {type(client).__name__}")
    return max(1, sum(client.nthreads().values()))


def on_cluster(client: Any, work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Each job's place and its result, as they finish. Only a few jobs are with the scheduler at a time."""
    threads = threads_of(client)
    from distributed import as_completed

    pending, places, running = enumerate(jobs), dict[Any, int](), as_completed(loop=client.loop)
    # The work is sent once. As a task's result, and not as scattered data, it outlives any worker.
    shared = client.submit(Held(work), pure=False)

    def submit(count: int) -> None:
        for place, job in islice(pending, count):
            places[future := client.submit(_done, shared, Held(job), pure=False)] = place
            running.add(future)

    try:
        submit(_QUEUED_PER_THREAD * threads)
        for future in running:
            submit(1)
            yield places.pop(future), future.result()
    finally:
        client.cancel([*places, shared])


class Held:
    """Gives its content when called. Dask does not look into it, as it would into a tuple or a dataclass."""

    def __init__(self, content: Any) -> None:
        self._content = content

    def __call__(self) -> Any:
        return self._content


def _done(work: Callable[[Any], Any], job: Held) -> Any:
    return work(job())

"""What all tests share. A batch is an array of columns' places, with a line each for x, y and the given ones."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from scm import limits
from scm.devices import usual_promotion
from scm.threads import in_threads

Kernel = Callable[..., tuple[Any, Any]]  # of (xp, shape, arrays, batch)

_DEVICE_WORK = 2**26


class Test:
    """Gives p-values, and estimates of the mutual information. `count` is the number of tests so far."""

    name: str
    most_tests = limits.SLOW_TESTS

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self.count = tuple(names), 0

    def __call__(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.count += batch.shape[1]
        return self._run(batch) if batch.shape[1] else (np.zeros(0), np.zeros(0))

    def _run(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError


class ArrayTest(Test):
    """A test whose `kernel` is array code for NumPy or JAX. NumPy runs it, unless a device is named."""

    kernel: Kernel
    work = 2**17  # values in a kernel's largest array, for it to stay in cache
    is_parallel = True

    def __init__(self, names: Sequence[str], arrays: Sequence[np.ndarray], device: Any) -> None:
        super().__init__(names)
        self._arrays, self._device = tuple(arrays), device
        if device is not None:
            import jax

            with jax.enable_x64(True):
                self._arrays = jax.device_put(self._arrays, device)

    def statistics(self, batch: np.ndarray, shapes: np.ndarray | None, cost: Callable[..., int]) -> Any:
        """The kernel's two results. `shapes` has a line for each size that it must know, and `cost` takes those."""
        if shapes is None and self._device is None and batch.shape[1] * cost() <= self.work:
            with np.errstate(all="ignore"):
                return type(self).kernel(np, (), self._arrays, batch)
        found, jobs = np.empty((2, batch.shape[1])), []
        for shape, places in [((), None)] if shapes is None else groups(shapes):
            step = max(1, (self.work if self._device is None else _DEVICE_WORK) // cost(*shape))
            count = batch.shape[1] if places is None else len(places)
            cuts = [slice(at, at + step) for at in range(0, count, step)]
            jobs += [(shape, cut if places is None else places[cut], step) for cut in cuts]

        def run(job: Any) -> None:
            shape, places, step = job
            with np.errstate(all="ignore"):
                found[0, places], found[1, places] = self._applied(shape, batch[:, places], step)

        in_threads(run, jobs, len(jobs) // 2 if self._device is None and self.is_parallel else 1)
        return found

    def _applied(self, shape: tuple[int, ...], batch: np.ndarray, most: int) -> Sequence[np.ndarray]:
        if self._device is None:
            return type(self).kernel(np, shape, self._arrays, batch)
        import jax

        count = batch.shape[1]
        padded = np.pad(batch, ((0, 0), (0, min(most, 16 ** -(-count.bit_length() // 4)) - count)), "edge")
        with jax.enable_x64(True), usual_promotion():
            return [np.asarray(part)[:count] for part in _compiled(type(self).kernel)(shape, self._arrays, padded)]


@functools.cache
def _compiled(kernel: Kernel) -> Kernel:
    import jax

    return jax.jit(functools.partial(kernel, jax.numpy), static_argnums=0)


def groups(shapes: np.ndarray) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each distinct column, with its places."""
    order = np.lexsort(shapes) if len(shapes) else np.arange(shapes.shape[1])
    for places in np.split(order, np.flatnonzero(np.diff(shapes[:, order]).any(0)) + 1):
        yield tuple(shapes[:, places[0]].tolist()), places


def chi_square_tail(statistic: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    return np.where(freedom > 0, special.chdtrc(np.where(freedom > 0, freedom, 1), np.maximum(statistic, 0)), 1.0)

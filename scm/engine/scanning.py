"""Many steps of few units. One step's rows are written out as the body of a loop, which XLA compiles whole."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from scm import devices
from scm.arguments import Words
from scm.engine import noise, shapes
from scm.engine.lowering import Feed, lower
from scm.engine.program import usual_promotion
from scm.engine.rows import ZERO, Noise
from scm.equations.system import System

_CHUNK_VALUES = 2**17
_DRAWN = (Noise.UNIFORM, Noise.NORMAL)
# Without these, each operation in the loop is a call of its own, which costs more than its arithmetic.
_AS_ONE_KERNEL = {"xla_cpu_small_call": "true", "inlineable": "false"}

Read = tuple[int, int] | np.ndarray | None  # an output with its lag; a value for each unit; or t


def scan(
    system: System,
    names: Sequence[str],
    dtype: np.dtype,
    reads: Sequence[Read],
    targets: Sequence[np.ndarray],
    key: Words,
    first: int,
    count: int,
) -> int:
    """Fills `count` steps of each name's target from `first` on. Returns how many came before any fault."""
    lowered = lower(system, names, dtype, feed=Feed(range(len(reads))))
    n, depth = targets[0].shape[1], max([1, *(read[1] for read in reads if isinstance(read, tuple))])
    numbers = [np.array([*row.numbers, *(() if row.array is None else row.array), 0], dtype) for row in lowered.rows]
    rows = tuple(
        (row.shape, tuple(row.slots), row.noise, 0 if row.noise in _DRAWN else row.address[0], int(start))
        for row, start in zip(lowered.rows, np.cumsum([0, *map(len, numbers)]))
    )
    addresses = np.array([row.address for row in lowered.rows if row.noise in _DRAWN], np.uint32).reshape(-1, 2)
    constants = np.array([read if isinstance(read, np.ndarray) else np.zeros(n) for read in reads], dtype).reshape(
        -1, n
    )
    kinds = tuple(read if isinstance(read, tuple) else read is None for read in reads)
    size = max(64, _CHUNK_VALUES // (len(names) * n))
    device = devices.current()[0]
    run = _program(rows, tuple(lowered.outputs), len(names), kinds, size, device.platform == "cpu")
    past: Any = np.zeros((depth, len(names), n), dtype)
    for lag in range(1, min(depth, first) + 1):
        past[lag - 1] = [target[first - lag] for target in targets]
    with jax.enable_x64(True), jax.disable_jit(False), jax.debug_nans(False), usual_promotion():
        fixed = jax.device_put((np.concatenate(numbers), constants, addresses, np.array(key, np.uint32)), device)
        past, pending = run(past, np.uint32(0), np.uint32(first), *fixed)
        for done in range(0, count, size):
            ready = pending
            if done + size < count:  # The next chunk runs while this one is copied.
                past, pending = run(past, np.uint32(done + size), np.uint32(first), *fixed)
            values = np.asarray(ready)[: count - done]
            faulty = np.flatnonzero(values[:, len(names) :].any((1, 2)))
            values = values[: faulty[0]] if len(faulty) else values
            for at, target in enumerate(targets):
                target[first + done : first + done + len(values)] = values[:, at]
            if len(faulty):
                return done + len(values)
    return count


@functools.lru_cache(16)
def _program(rows: Any, outputs: Sequence[int], kept: int, reads: Any, size: int, is_cpu: bool) -> Any:
    def run(past: Any, later: Any, first: Any, pool: Any, constants: Any, addresses: Any, key: Any) -> Any:
        n, steps = past.shape[2], later + lax.iota(np.uint32, size)
        drawn = _noise([kind for _, _, kind, _, _ in rows if kind in _DRAWN], addresses, key, steps, n, pool.dtype)

        def step(past: Any, given: Any) -> Any:
            now, noises, values = given[0], iter(given[1]), {ZERO: jnp.zeros(n, pool.dtype)}
            for at, (shape, slots, kind, place, start) in enumerate(rows):
                if kind is Noise.FED:
                    read = reads[place]
                    own = past[read[1] - 1, read[0]] if isinstance(read, tuple) else now if read else constants[place]
                else:
                    own = next(noises) if kind in _DRAWN else values[slots[place] if kind is Noise.SHARED else ZERO]
                slot = lambda number, slots=slots: values[slots[number]]
                values[at] = shapes.Evaluation(shape, slot, pool, jnp.int32(start), jnp.broadcast_to(own, n)).value
            found = jnp.stack([values[slot] for slot in outputs])
            return jnp.concatenate([found[None, :kept], past[:-1]]), found

        with set_xla_metadata(**_AS_ONE_KERNEL if is_cpu else {}):
            return jax.jit(functools.partial(lax.scan, step))(past, ((first + steps).astype(pool.dtype), drawn))

    return jax.jit(run, compiler_options={"xla_disable_hlo_passes": "cpu-parallel-task-assigner"} if is_cpu else {})


def _noise(kinds: Sequence[Noise], addresses: Any, key: Any, steps: Any, n: int, dtype: Any) -> jax.Array:
    """By step, term and unit."""
    if not kinds:
        return jnp.zeros((len(steps), 0, n), dtype)
    low = (addresses[:, 1] + steps[:, None]).reshape(-1, 1)
    high = jnp.broadcast_to(addresses[:, 0], (len(steps), len(kinds))).reshape(-1, 1)
    uniforms = noise.uniforms((key[0], key[1]), (high, low), (0, 0), len(low) * (n + n % 2), dtype)
    uniforms = lax.optimization_barrier(uniforms.reshape(len(low), -1)[:, :n].ravel())
    normals = noise.normal(uniforms) if Noise.NORMAL in kinds else uniforms
    is_normal = np.array([kind is Noise.NORMAL for kind in kinds])[:, None]
    return jnp.where(is_normal, *(each.reshape(len(steps), -1, n) for each in (normals, uniforms)))

"""Many steps of few units. One step's rows are written out as the body of a loop, which XLA compiles whole."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxpr_as_fun

from scm import devices
from scm.arguments import Words
from scm.devices import usual_promotion
from scm.engine import noise, shapes
from scm.engine.lowering import Feed, lower
from scm.engine.program import CPU_OPTIONS
from scm.engine.rows import ZERO, Noise
from scm.equations.expressions import Call, walk
from scm.equations.system import System

_CHUNK_VALUES, _AHEAD = 2**17, 2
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
    is_cpu = device.platform == "cpu"
    # Users' own JAX code may call into libraries, which one kernel cannot do.
    is_whole = is_cpu and not any(isinstance(node, Call) for e in system.equations.values() for node in walk(e.expr))
    run = _loop(rows, tuple(lowered.outputs[: len(names)]), kinds, is_whole)
    draw = _noise(tuple(row.noise for row in lowered.rows if row.noise in _DRAWN), size, n, dtype, is_cpu)
    past: Any = np.zeros((depth, len(names), n), dtype)
    for lag in range(1, min(depth, first) + 1):
        past[lag - 1] = [target[first - lag] for target in targets]

    def store(done: int, ready: jax.Array) -> int | None:
        values = np.asarray(ready)[:, : count - done]
        faulty = np.flatnonzero(~np.isfinite(values).all((0, 2)))
        values = values[:, : faulty[0]] if len(faulty) else values
        for target, line in zip(targets, values):
            target[first + done : first + done + len(line)] = line
        return done + int(faulty[0]) if len(faulty) else None

    with jax.enable_x64(True), jax.disable_jit(False), jax.debug_nans(False), usual_promotion():
        pool, constants, *words = jax.device_put(
            (np.concatenate(numbers), constants, addresses, np.array(key, np.uint32)), device
        )
        queue: collections.deque[tuple[int, jax.Array]] = collections.deque()
        for done in range(0, count, size):  # The noise, the loop and the copying of different chunks overlap.
            past, values = run(past, draw(*words, np.uint32(done)), np.uint32(first + done), pool, constants)
            queue.append((done, values))
            while len(queue) > (_AHEAD if done + size < count else 0):
                if (fault := store(*queue.popleft())) is not None:
                    return fault
    return count


@functools.lru_cache(16)
def _loop(rows: Any, outputs: Sequence[int], reads: Any, is_whole: bool) -> Any:
    def run(past: Any, drawn: Any, first: Any, pool: Any, constants: Any) -> Any:
        _, size, n = drawn.shape

        def step(past: Any, now: Any) -> Any:
            noises, values = iter(lax.dynamic_index_in_dim(drawn, now, 1, False)), {ZERO: jnp.zeros(n, pool.dtype)}
            for at, (shape, slots, kind, place, start) in enumerate(rows):
                if kind is not Noise.FED:
                    own = next(noises) if kind in _DRAWN else values[slots[place] if kind is Noise.SHARED else ZERO]
                elif isinstance(read := reads[place], tuple):
                    own = past[read[1] - 1][read[0]]
                else:
                    own = jnp.full(n, first + now, pool.dtype) if read else constants[place]
                if shape == shapes.AFFINE:  # Without its padding, and with the latest value last, it waits less.
                    terms = sorted((slot, start + 1 + place) for place, slot in enumerate(slots[: shapes.AFFINE_TERMS]))
                    first_part = (
                        pool[start] + pool[start + 1 + shapes.AFFINE_TERMS] * own if kind else pool[start] + own
                    )
                    values[at] = sum(
                        (pool[weight] * values[slot] for slot, weight in terms if slot != ZERO), first_part
                    )
                else:
                    slot = lambda number, slots=slots: values[slots[number]]
                    values[at] = shapes.Evaluation(shape, slot, pool, jnp.int32(start), own).value
            found = [values[slot] for slot in outputs]
            return [found, *past[:-1]], found

        # It is traced first, so that the calls inside it do not become kernels too.
        loop = lambda: lax.scan(step, [[*lag] for lag in past], lax.iota(np.uint32, size))
        traced, shape = jax.make_jaxpr(loop, return_shape=True)()
        with set_xla_metadata(**_AS_ONE_KERNEL if is_whole else {}):
            past, found = jax.tree.unflatten(jax.tree.structure(shape), jax.jit(jaxpr_as_fun(traced))())
        return jnp.array(past), jnp.stack(found)

    return jax.jit(run)


@functools.lru_cache(16)
def _noise(kinds: Sequence[Noise], size: int, n: int, dtype: Any, is_cpu: bool) -> Any:
    """Gives an array by term, step and unit."""

    def of_term(key: Any, later: Any, term: Any) -> jax.Array:
        (high, low), is_normal = term
        steps = (low + later + lax.iota(np.uint32, size))[:, None]
        uniforms = noise.uniforms((key[0], key[1]), (high, steps), (0, 0), size * (n + n % 2), dtype)
        uniforms = lax.optimization_barrier(uniforms.reshape(size, -1)[:, :n].ravel())
        return lax.cond(is_normal, noise.normal, lambda same: same, uniforms).reshape(size, n)

    def draw(addresses: Any, key: Any, later: Any) -> jax.Array:
        are_normal = np.array([kind is Noise.NORMAL for kind in kinds], bool)
        return lax.map(functools.partial(of_term, key, later), (addresses, are_normal))

    return jax.jit(draw, compiler_options=CPU_OPTIONS if is_cpu else {})

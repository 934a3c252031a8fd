"""Runs a table on accelerators: a kernel for each shape, and a launch for each row.

A loop with a switch would wait for the host at every row. Launches are only queued, and a kernel draws its noise,
reads its operands and writes its line in one pass.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.devices import usual_promotion
from scm.engine import noise
from scm.engine.batches import Consumer, Job, Resident, fill_spans, span_for
from scm.engine.layout import ADDRESS, NUMBERS, Layout, padded_sizes
from scm.engine.rows import ZERO, Noise, Row
from scm.engine.shapes import Evaluation, Shape
from scm.threads import in_threads

# Draws a card in one launch. Each size is compiled anew, and the largest is meant to outlast its own launch.
_SIZES = 2**16, 2**20, 2**22
_MEMORY_SHARE, _USUAL_MEMORY = 8, 2**32  # The live lines take at most one part in so many of a card's memory.
_AXIS = "draws"


class Form(NamedTuple):
    """What rows must have in common to share a kernel."""

    shape: Shape
    noise: Noise
    operands: int

    @classmethod
    def of(cls, row: Row) -> "Form":
        return cls(row.shape, row.noise, len(row.slots) + (row.noise > Noise.NORMAL))


def _computed(form: Form, size: int, at: Any, table: Any, pool: Any, spans: Any, *operands: Any) -> tuple[Any, Any]:
    """The next row's number, which so never comes from the host, and this row's line."""
    row = lax.dynamic_index_in_dim(table, at, keepdims=False, allow_negative_indices=False)
    if form.noise in (Noise.UNIFORM, Noise.NORMAL):
        place, span = lax.iota(np.uint32, size), np.uint32(size // len(spans))
        *key, high, pair, later = spans[0] if len(spans) == 1 else [word[place // span] for word in spans.T]
        address = lax.bitcast_convert_type(row[ADDRESS:], np.uint32)
        draws = place if len(spans) == 1 else place % span
        drawn = noise.uniforms_at(key, (address[0], address[1] + later), (high, pair), draws, pool.dtype)
        drawn = noise.normal(drawn, is_staged=False) if form.noise is Noise.NORMAL else drawn
    elif form.noise:
        drawn = noise.from_normal(operands[-1]) if form.noise is Noise.FED_UNIFORM else operands[-1]
    else:
        drawn = jnp.zeros(size, pool.dtype)
    return at + 1, Evaluation(form.shape, operands.__getitem__, pool, row[NUMBERS], drawn).value


def _outputs(
    layout: Layout, kernels: Sequence[Callable[..., Any]], at: Any, fixed: Sequence[Any], zeros: Any, fed: Sequence[Any]
) -> list[jax.Array]:
    lines, places = [zeros] * layout.width, [*layout.lines.tolist(), ZERO]
    for row, kernel, place in zip(layout.lowered.rows, kernels, places):
        operands = [lines[places[slot]] for slot in row.slots]
        if row.noise > Noise.NORMAL:
            operands.append((operands if row.noise is Noise.SHARED else fed)[row.address[0]])
        at, lines[place] = kernel(at, *fixed, *operands)
    return lines[: len(layout.lowered.outputs)]


def written_out(layout: Layout, table: Any, pool: jax.Array, key: jax.Array, n: int) -> list[jax.Array]:
    """The same launches, inside a caller's transformations."""
    traced = jax.jit(_computed, static_argnums=(0, 1))

    def kernel(form: Form, *args: Any) -> Any:
        # Barriers keep rows apart and their numbers unknown, so that XLA finds equal kernels and compiles each once.
        return lax.optimization_barrier(traced(form, n, *args))

    kernels = [functools.partial(kernel, Form.of(row)) for row in layout.lowered.rows]
    spans = jnp.pad(key, (0, 3))[None]
    at, *fixed = lax.optimization_barrier((np.int32(0), table, pool, spans))
    return _outputs(layout, kernels, at, fixed, jnp.zeros(n, pool.dtype), ())


class Cards:
    """Each device takes an equal part of each line, and a copy of everything else."""

    def __init__(self, layout: Layout, dtype: np.dtype, fed: int, per_stream: int, devices: tuple[Any, ...]) -> None:
        self._layout, self._dtype, self._devices = layout, dtype, devices
        memory = min((device.memory_stats() or {}).get("bytes_limit", _USUAL_MEMORY) for device in devices)
        room = memory // (_MEMORY_SHARE * (layout.width + fed) * dtype.itemsize)
        self._sizes = [min(size, 1 << max(room.bit_length() - 1, 7)) for size in _SIZES]
        self.span = span_for(per_stream, self._sizes[0])
        self._padded = padded_sizes(layout.sizes)
        table, _, pool = layout.arrays(layout.shapes, layout.noises, self._padded, layout.width, dtype)
        with jax.enable_x64(True):
            self._first, *self._fixed = jax.device_put((np.int32(0), table, pool), _sharding(devices))
        self._kernels: dict[int, list[Callable[..., Any]]] = {}

    def cuts(self, start: int, stop: int, most: int) -> list[int]:
        return [start, stop]

    def run(self, job: Job, consumer: Consumer, halt: threading.Event) -> None:
        count, split = len(self._devices), _sharding(self._devices, _AXIS)
        size = next((size for size in self._sizes if job.stop - job.start <= 2 * size * count), self._sizes[-1])
        block, span = size * count, self.span or size
        zeros = jnp.zeros(block, self._dtype, device=split)
        for at in range(job.start - job.start % block, job.stop, block):
            begin, end = max(job.start, at), min(job.stop, at + block)
            spans = np.full((block // span, 5), job.later, np.uint32)
            fill_spans(spans, job.key, at, span)
            fed = np.zeros((len(job.feed), block), self._dtype)
            for room, line in zip(fed, job.feed):
                line.fill(room, at, end)
            spans, *lines = jax.device_put([spans, *fed], split)
            outputs = _outputs(self._layout, self._compiled(size), self._first, [*self._fixed, spans], zeros, lines)
            consumer.from_card(begin, Resident(outputs, range(begin - at, end - at)))

    def _compiled(self, size: int) -> list[Callable[..., Any]]:
        if size not in self._kernels:
            forms, found = [*map(Form.of, self._layout.lowered.rows)], dict[Form, Any]()
            rest = size, self.span or size, self._dtype, self._padded, self._devices
            in_threads(lambda form: found.setdefault(form, _kernel(form, *rest)), [*set(forms)], len(forms))
            self._kernels[size] = [found[form] for form in forms]
        return self._kernels[size]


def _sharding(devices: Sequence[Any], *axes: str) -> Any:
    if len(devices) == 1:
        return jax.sharding.make_single_device_sharding(devices[0])
    return jax.NamedSharding(jax.sharding.Mesh(np.array(devices), (_AXIS,)), jax.P(*axes))


@functools.lru_cache(512)
def _kernel(form: Form, size: int, span: int, dtype: np.dtype, sizes: Sequence[int], devices: Sequence[Any]) -> Any:
    copied, split = (
        functools.partial(jax.ShapeDtypeStruct, sharding=_sharding(devices, *axes)) for axes in ((), (_AXIS,))
    )
    arguments = [
        copied((), np.int32),
        copied((sizes[0], ADDRESS + 2), np.int32),
        copied((sizes[2],), dtype),
        split((size * len(devices) // span, 5), np.uint32),
        *[split((size * len(devices),), dtype)] * form.operands,
    ]
    run: Any = functools.partial(_computed, form, size)
    if len(devices) > 1:
        specs, mesh = tuple(argument.sharding.spec for argument in arguments), _sharding(devices).mesh
        run = jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=(jax.P(), jax.P(_AXIS)), check_vma=False)
    with jax.enable_x64(True), jax.disable_jit(False), usual_promotion():
        return jax.jit(run).lower(*arguments).compile()


def fetch(batch: Resident, rooms: Sequence[tuple[int, np.ndarray]]) -> None:
    """Copies the window of each of these lines into its room. The host's side is the slow one, hence threads."""
    window, whole = batch.window, len(batch.lines[0])
    size = min(whole, 4 ** -(-len(window).bit_length() // 2))  # Rounded up, so that few slices are compiled.
    first = min(window.start, whole - size)
    parts = [_part(batch.lines[line], first, size, room.dtype) for line, room in rooms]
    for part in parts:
        part.copy_to_host_async()

    def copy(at: int) -> None:
        rooms[at][1][:] = np.asarray(parts[at])[window.start - first : window.stop - first]
        parts[at] = None

    in_threads(copy, range(len(rooms)), len(rooms) * size // 2**18)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _part(line: jax.Array, first: int, size: int, dtype: np.dtype) -> jax.Array:
    return lax.dynamic_slice(line, (first,), (size,)).astype(dtype)

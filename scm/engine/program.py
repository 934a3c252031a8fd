"""The program for a CPU: a loop over the table with a switch among shapes. Everything else about a model is data."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm.arguments import Words, words
from scm.devices import usual_promotion
from scm.engine import layout, noise, shapes
from scm.engine.batches import Streams, fill_spans
from scm.engine.rows import Noise
from scm.engine.shapes import Shape

_KEPT_PROGRAMS = 64
_HEAD = 8
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # The runner has its own threads. Barriers keep loops short enough for the processor to overlap their iterations.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,cse_barrier_expander",
}


@dataclass(frozen=True)
class Branches:
    shapes: tuple[Shape, ...]
    noises: tuple[Noise, ...]

    @property
    def is_fed(self) -> bool:
        return Noise.FED in self.noises or Noise.FED_UNIFORM in self.noises

    def with_feed(self) -> "Branches":
        """Also for any of this noise fed instead of drawn."""
        return Branches(self.shapes, (*self.noises, Noise.FED, *[Noise.FED_UNIFORM] * (Noise.UNIFORM in self.noises)))

    def covers(self, other: "Branches") -> bool:
        return set(other.shapes) <= set(self.shapes) and set(other.noises) <= set(self.noises)


def compute_row(
    branches: Branches,
    row: jax.Array,
    slot: Callable[[Any], jax.Array],
    pool: jax.Array,
    key: Sequence[Any],
    first_pair: Sequence[Any],
    blank: jax.ShapeDtypeStruct,
    fed: Any = None,
    later: Any = 0,
) -> jax.Array:
    """One row's values for one block, like `blank`. `slot(i)` reads the row's i-th operand, and `fed(i)` the feed.

    Its noise is that of so many steps `later`.
    """

    def noise_of(kind: Noise) -> jax.Array:
        if kind is Noise.NONE:
            return jnp.zeros(blank.shape, pool.dtype)
        if kind is Noise.SHARED:
            return slot(row[layout.ADDRESS])
        if kind in (Noise.FED, Noise.FED_UNIFORM):
            return fed(row[layout.ADDRESS]) if kind is Noise.FED else noise.from_normal(fed(row[layout.ADDRESS]))
        address = lax.bitcast_convert_type(row[layout.ADDRESS :], np.uint32)
        uniforms = noise.uniforms(key, (address[0], address[1] + later), first_pair, blank.size, pool.dtype)
        return noise.normal(uniforms) if kind is Noise.NORMAL else uniforms

    def value_of(shape: Shape, drawn: jax.Array) -> jax.Array:
        return shapes.Evaluation(shape, slot, pool, row[layout.NUMBERS], drawn).value.astype(blank.dtype)

    drawn = lax.switch(row[layout.NOISE], [functools.partial(noise_of, kind) for kind in branches.noises])
    return lax.switch(row[layout.SHAPE], [functools.partial(value_of, shape) for shape in branches.shapes], drawn)


def _at(array: jax.Array, index: jax.Array) -> jax.Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def header(frame: "Frame", key: Words | Streams, start: int, *counts: int) -> np.ndarray:
    """What differs between calls. `start`, the first draw, is a multiple of the block.

    The `counts` are of rows, tiles, output lines, and steps to move the noise on by.
    """
    if not frame.span:
        return np.array([*key, *words(start // 2), *counts], np.uint32)
    head = np.zeros(_HEAD + 4 * frame.capacity * frame.block // frame.span, np.uint32)
    head[4:_HEAD] = counts
    fill_spans(head[_HEAD:].reshape(-1, 4)[: counts[1] * frame.block // frame.span], key, start, frame.span)
    return head


def _run(
    branches: Branches,
    state: jax.Array,
    table: jax.Array,
    slots: jax.Array,
    pool: jax.Array,
    head: jax.Array,
    feed: Any = None,
) -> jax.Array:
    rows, tiles, output_lines = head[4:7].astype(np.int32)
    blank = jax.ShapeDtypeStruct(state.shape[1:], state.dtype)

    def run_tile(tile: jax.Array, state: jax.Array) -> jax.Array:
        if len(head) > _HEAD:
            spans = _at(head[_HEAD:].reshape(len(state), -1, 4), tile)
            *key, high, pair = spans.T[..., None] if len(spans) > 1 else spans[0]
        else:
            key, pair = [head[0], head[1]], head[3] + tile.astype(np.uint32) * np.uint32(state.shape[1] // 2)
            high = head[2] + (pair < head[3]).astype(np.uint32)

        def line_of(line: jax.Array) -> jax.Array:
            return jnp.where(line < output_lines, line + tile, line)

        def step(at: jax.Array, state: jax.Array) -> jax.Array:
            row = _at(table, at)

            def slot(number: int) -> jax.Array:
                return _at(state, line_of(_at(slots, row[layout.SLOTS] + number))).astype(pool.dtype)

            value = compute_row(
                branches, row, slot, pool, key, (high, pair), blank, lambda i: _at(feed, i * tiles + tile), head[7]
            )
            target = line_of(row[layout.TARGET])
            return lax.dynamic_update_index_in_dim(state, value, target, 0, allow_negative_indices=False)

        return lax.fori_loop(np.int32(0), rows, step, state)

    return lax.fori_loop(np.int32(0), tiles, run_tile, state)


@dataclass(frozen=True)
class Frame:
    """What fixes the state, and so must be equal for a program to be reused.

    With a `span`, each run of that many draws may belong to another stream.
    """

    capacity: int
    block: int
    storage: np.dtype
    dtype: np.dtype
    device: Any
    span: int


@dataclass(frozen=True)
class Program:
    branches: Branches
    frame: Frame
    sizes: tuple[int, ...]
    run: Callable[..., jax.Array]


_programs: list[Program] = []
_lock = threading.Lock()


def program_for(branches: Branches, frame: Frame, sizes: Sequence[int]) -> Program:
    """A program that can run such a table: one compiled earlier, if any has these shapes and room enough."""
    padded = layout.padded_sizes(sizes)
    with _lock:
        for program in _programs:
            has_room = all(needed <= size <= 16 * own for needed, size, own in zip(sizes, program.sizes, padded))
            if program.frame == frame and has_room and program.branches.covers(branches):
                return program
        _programs.insert(0, _compile(branches, frame, padded))
        del _programs[_KEPT_PROGRAMS:]
        return _programs[0]


def _compile(branches: Branches, frame: Frame, sizes: tuple[int, ...]) -> Program:
    # With these always there, setting a variable to a constant, or sweeping it, needs no new program.
    branches = Branches(
        tuple(dict.fromkeys([shapes.AFFINE, shapes.CHECK, *branches.shapes])),
        tuple(sorted({Noise.NONE, Noise.SHARED, *branches.noises})),
    )
    blank = functools.partial(jax.ShapeDtypeStruct, sharding=jax.sharding.make_single_device_sharding(frame.device))
    arguments = [
        blank((frame.capacity, frame.block), frame.storage),
        blank((sizes[0], layout.ADDRESS + 2), np.int32),
        blank((sizes[1],), np.int32),
        blank((sizes[2],), frame.dtype),
        blank(header(frame, (0, 0), 0, 0, 0, 0, 0).shape, np.uint32),
        *[blank((frame.capacity, frame.block), frame.dtype)] * branches.is_fed,
    ]
    with jax.enable_x64(True), jax.disable_jit(False), usual_promotion():
        lowered = jax.jit(functools.partial(_run, branches), donate_argnums=0).lower(*arguments)
        options = dict(CPU_OPTIONS)
        if "atan" in lowered.as_text():
            del options["xla_cpu_prefer_vector_width"]  # At that width, JAX 0.10 computes wrong arc tangents.
        return Program(branches, frame, sizes, lowered.compile(options))

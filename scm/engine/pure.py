"""The table as a pure JAX function, for a caller's jit, vmap and grad."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from scm import devices
from scm.devices import usual_promotion
from scm.engine import cards
from scm.engine.layout import NUMBERS, SLOTS, TARGET, Layout
from scm.engine.lowering import lower
from scm.engine.program import Branches, compute_row
from scm.equations.expressions import Call, Draw, Expr, Lookup, Op, Param, Var, children, walk
from scm.equations.operations import OPERATIONS
from scm.equations.system import System
from scm.errors import SCMError, unknown

_MOST_WRITTEN_OUT = 256  # rows; for a card, each takes about a fifth of a second to compile

PureSampler = Callable[..., tuple[dict[str, jax.Array], jax.Array]]


class Outputs:
    """Turns a line for each of the `scalars` into these variables, with their shapes, types and missing cells."""

    def __init__(self, system: System, names: Sequence[str]) -> None:
        self._system, self.names, self._masks = system, names, system.schema.masks(names)
        self._groups = {name: system.schema.scalars([name]) for name in [*names, *self._masks.values()]}
        self.scalars = list(dict.fromkeys(part for parts in self._groups.values() for part in parts))

    def __call__(self, values: jax.Array | list[jax.Array]) -> dict[str, jax.Array]:
        system, found, places = self._system, {}, {part: at for at, part in enumerate(self.scalars)}
        lines: Any = values if system.schema.shapes or isinstance(values, list) else jnp.unstack(values)
        for name, parts in self._groups.items():
            shape, picks = system.schema.shape(name), np.array([places[part] for part in parts])
            own = jnp.asarray(values)[picks].T.reshape(-1, *shape) if shape else lines[places[name]]
            found[name] = own.astype(int) if all(map(system.ranges.get, parts)) else own
        masked = {name: jnp.where(found[mask].T == 1, jnp.nan, found[name].T).T for name, mask in self._masks.items()}
        return {name: masked.get(name, found[name]) for name in self.names}


def pure_sampler(system: System, names: Sequence[str], n: int) -> PureSampler:
    if n > 2**32:
        raise SCMError(f"a sampler may give 2^32 draws at once, but got n={n:,}. Use vmap over keys for more")
    schema, outputs = system.schema, Outputs(system, list(dict.fromkeys([*names, *system.schema.selected])))
    steps = _params_behind_steps(system, scalars := outputs.scalars)

    @jax.jit
    @usual_promotion()
    def run(key: jax.Array, params: dict[str, jax.Array]) -> tuple[dict[str, jax.Array], jax.Array]:
        real = jax.dtypes.canonicalize_dtype(float)
        lowered = lower(system, scalars, real, real == np.float64, list(params))
        is_launched = devices.are_cards(devices.current(math.inf)) and len(lowered.rows) <= _MOST_WRITTEN_OUT
        values = (_launched if is_launched else _scanned)(Layout.of(lowered), key, list(params.values()), n, real)
        ok = (values[len(scalars)] == 0).all() if lowered.is_checked else jnp.array(True)
        return outputs(values[: len(scalars)]), ok

    def sampler(key: Any, params: Mapping[str, Any] | None = None) -> tuple[dict[str, jax.Array], jax.Array]:
        given = {}
        for name, value in (params or {}).items():
            if (parts := schema.scalars([name]))[0] not in system.params:
                raise SCMError(unknown("param", name, schema.wholes(system.params)))
            if (value := jnp.asarray(value, float)).shape != (shape := schema.shape(name)):
                wanted = f"of the shape {shape}" if shape else "one number"
                raise SCMError(f"param {name} must be {wanted}, but has the shape {value.shape}. Use vmap")
            for part, entry in zip(parts, jnp.unstack(value.ravel()) if shape else [value]):
                given[part] = _without_gradient(part, steps[part])(entry) if part in steps else entry
        values, ok = run(_key_words(key), given)
        return {name: values[name] for name in outputs.names}, ok

    return sampler


def _with_inputs(numbers: np.ndarray, table: np.ndarray, inputs: list[jax.Array]) -> jax.Array:
    return jnp.asarray(numbers).at[table[: len(inputs), NUMBERS]].set(jnp.array(inputs, numbers.dtype))


def _launched(layout: Layout, key: jax.Array, inputs: list[jax.Array], n: int, real: Any) -> Any:
    table, _, numbers = layout.arrays(layout.shapes, layout.noises, layout.sizes, layout.width, real)
    return cards.written_out(layout, table, _with_inputs(numbers, table, inputs), key, n)


def _scanned(layout: Layout, key: jax.Array, inputs: list[jax.Array], n: int, real: Any) -> Any:
    """The state after every row, in a loop of fixed length, which JAX can differentiate."""
    branches, rows = Branches(layout.shapes, layout.noises), layout.lowered.rows
    blank = jax.ShapeDtypeStruct((n + n % 2,), real)
    arity = max(len(row.slots) for row in rows)
    sizes = layout.sizes[0], layout.sizes[1] + arity, layout.sizes[2]
    table, slots, numbers = layout.arrays(branches.shapes, branches.noises, sizes, layout.width, blank.dtype)
    operand_lines = slots[table[:, SLOTS, None] + np.arange(arity)]

    @usual_promotion()
    def scan(key: jax.Array, inputs: list[jax.Array], reads_first: bool = False) -> jax.Array:
        pool = _with_inputs(numbers, table, inputs)

        def step(state: jax.Array, entry: Any) -> tuple[jax.Array, None]:
            row, lines = entry
            slot = state[lines].__getitem__ if reads_first else lambda number: state[lines[number]]
            value = compute_row(branches, row, slot, pool, (key[0], key[1]), (0, 0), blank)
            return lax.dynamic_update_index_in_dim(state, value, row[TARGET], 0), None

        return lax.scan(step, jnp.zeros((layout.width, *blank.shape), blank.dtype), (table, operand_lines))[0]

    def derivative(primals: Any, tangents: Any) -> Any:
        # Operands are quicker to read inside the switch, but each row's gradient would then be as large as the state.
        return jax.jvp(lambda inputs: scan(primals[0], inputs, reads_first=True), primals[1:], tangents[1:])

    differentiable = jax.custom_jvp(lambda key, inputs: scan(key, inputs))
    differentiable.defjvp(derivative)
    return differentiable(key, inputs)[:, :n]


def _key_words(key: Any) -> jax.Array:
    if not hasattr(key, "dtype") or not (
        jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key) or key.dtype == np.uint32
    ):
        raise SCMError(f"expected a key such as jax.random.key(0), but got {key!r}")
    data = jax.random.key_data(key)
    if data.shape != (2,):
        raise SCMError(f"expected one key of two words, as jax.random.key(0) gives, but got the shape {data.shape}")
    return data


def _without_gradient(param: str, variable: str) -> Callable[[jax.Array], jax.Array]:
    identity = jax.custom_jvp(lambda value: value)

    @identity.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise SCMError(
            f"there is no gradient with respect to {param}: it reaches a discrete draw, a comparison or a rounding "
            f"in {variable}, whose derivative would be a silent zero. Leave {variable} out with variables=[...], "
            "set it with do(), or write a kink with min, max or abs"
        )

    return identity


def _params_behind_steps(system: System, names: Sequence[str]) -> dict[str, str]:
    """Each param that moves the input of a step function, with a variable in which it does."""
    found: dict[str, str] = {}
    stepped: dict[str, str] = {}  # the same, for variables
    for name in reversed(system.ancestors(names)):
        pending = [(system.equations[name].expr, stepped.get(name))]
        while pending:
            expr, culprit = pending.pop()
            if culprit is None:
                jumpy = _inputs_of_steps(expr)
                pending += [(part, name if any(part is other for other in jumpy) else None) for part in children(expr)]
                continue
            for node in walk(expr):
                if isinstance(node, Var | Param):
                    (stepped if isinstance(node, Var) else found).setdefault(node.name, culprit)
    return found


def _inputs_of_steps(expr: Expr) -> Sequence[Expr]:
    match expr:
        case Draw(family, args) if family.integer_range:
            return args
        case Call(kernel, args) if kernel.has_steps:
            return args
        case Lookup(_, indices):
            return indices
        case Op("if", args):
            return args[:1]
        case Op(name, args) if name == "mod" or OPERATIONS[name].kind in ("step", "truth"):
            return args
    return ()

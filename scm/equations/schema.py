"""How a system's scalars make up what users see: arrays, the selection of a sample, and its missing cells."""

import functools
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from scm import limits
from scm.errors import SCMError

Shape = tuple[int, ...]
STEP = "step"

_LAST_INDEX = re.compile(r"(.+)\[(\d+)\]", re.DOTALL)


def components(name: str, shape: Shape) -> list[str]:
    """V[0], V[1] and so on, with the last index fastest. A scalar is its own one component."""
    return [name + "".join(at) for at in itertools.product(*([f"[{i}]" for i in range(size)] for size in shape))]


def checked_shape(shape: Shape) -> Shape:
    if not 0 < math.prod(shape) <= limits.EQUATION_NODES or len(shape) > 2:
        raise SCMError(
            f"an array may have 1 or 2 dimensions and from 1 to {limits.EQUATION_NODES:,} entries, but got {shape}"
        )
    return shape


def indicator(name: str) -> str:
    """The variable that is 1 where this one is missing."""
    return f"missing_{name}"


@dataclass(frozen=True)
class Schema:
    """`shapes` are those of array variables and params. The first axis of a `timed` variable is the step."""

    shapes: Mapping[str, Shape] = field(default_factory=dict)
    selected: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    timed: frozenset[str] = field(default=frozenset(), compare=False)

    @functools.cached_property
    def owners(self) -> dict[str, str]:
        """The array that each component belongs to."""
        return {part: name for name, shape in self.shapes.items() for part in components(name, shape)}

    def shape(self, name: str) -> Shape:
        """Of an array or of one of its rows; () for any other name."""
        if not self.shapes or name in self.shapes:
            return self.shapes.get(name, ())
        found = _LAST_INDEX.fullmatch(name) if isinstance(name, str) else None
        whole = self.shapes.get(found[1], ()) if found else ()
        return whole[1:] if found and whole and int(found[2]) < whole[0] else ()

    def scalars(self, names: Iterable[str]) -> list[str]:
        return [part for name in names for part in components(name, self.shape(name))] if self.shapes else list(names)

    def wholes(self, scalars: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.owners.get(name, name) for name in scalars))

    def dimensions(self, name: str) -> dict[str, int]:
        whole, shape = name if name in self.shapes else name.rpartition("[")[0], self.shape(name)
        names = [*[STEP] * (whole in self.timed), f"{whole}_dim", f"{whole}_dim2"]
        return dict(zip(names[len(self.shapes[whole]) - len(shape) :], shape)) if shape else {}

    @property
    def indicators(self) -> list[str]:
        """The variables that shape a sample, and are left out of it."""
        return [*self.selected, *map(indicator, self.missing)]

    def masks(self, names: Iterable[str]) -> dict[str, str]:
        """For each of these that can be missing, what says where. An array's indicator may lack its last axes."""
        found = {}
        for name in names if self.missing else ():
            whole = name if name in self.missing else name.partition("[")[0]
            if whole in self.missing and (whole == name or whole in self.shapes):
                indices = re.findall(r"\[\d+\]", name[len(whole) :])
                found[name] = indicator(whole) + "".join(indices[: len(self.shape(indicator(whole)))])
        return found

    def require_free_names(self, variables: Collection[str], params: Collection[str]) -> None:
        for name in self.shapes:
            if name in variables or name in params:
                raise SCMError(f"{name} is defined both as one number and as an array")
            for dimension in self.dimensions(name):
                if dimension in variables or dimension in params or dimension in self.shapes:
                    raise SCMError(f"{dimension!r} names a dimension of {name}. Choose another name")


def flattened(values: Mapping[str, object], shapes: dict[str, Shape], may_add: bool) -> dict[str, object]:
    """With each array as its components. Its shape is added to `shapes`, or must fit the one that is there."""
    flat: dict[str, object] = {}
    for name, value in values.items():
        if name not in shapes and not (may_add and (isinstance(value, list | tuple) or getattr(value, "ndim", False))):
            flat[name] = value
            continue
        try:
            array = np.asarray(value, float)
            array = np.broadcast_to(array, shapes.setdefault(name, array.shape))
        except (TypeError, ValueError):
            wanted = f"numbers of the shape {shapes[name]}" if name in shapes else "a number or an even array of them"
            raise SCMError(f"param {name} must be {wanted}, but got {value!r:.80}") from None
        flat |= zip(components(name, checked_shape(array.shape)), array.ravel().tolist())
    return flat

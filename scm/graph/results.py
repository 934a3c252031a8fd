"""What questions about a graph give back."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple


@dataclass(frozen=True)
class Verdict:
    """Truthy or falsy, with the reason."""

    holds: bool
    reason: str

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        return f"{self.holds}: {self.reason}"


@dataclass(frozen=True)
class Path:
    """`arrows` has "->", "<-" or "<->" for each step between `nodes`."""

    nodes: tuple[str, ...]
    arrows: tuple[str, ...]

    @property
    def junctions(self) -> dict[str, str]:
        """Each inner node as a "chain", a "fork" or a "collider"."""
        heads = (before.endswith(">") + after.startswith("<") for before, after in pairwise(self.arrows))
        return {node: ("fork", "chain", "collider")[count] for node, count in zip(self.nodes[1:], heads)}

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        steps = zip(self.nodes, self.arrows, self.nodes[1:])
        return [(b, "-->", a) if arrow == "<-" else (a, arrow.rjust(3, "-"), b) for a, arrow, b in steps]

    @property
    def is_causal(self) -> bool:
        return set(self.arrows) == {"->"}

    @property
    def text(self) -> str:
        return self.nodes[0] + "".join(f" {arrow} {node}" for arrow, node in zip(self.arrows, self.nodes[1:]))

    def __repr__(self) -> str:
        kinds = ", ".join(f"{kind} at {node}" for node, kind in self.junctions.items())
        return f"{self.text} ({kinds})" if kinds else self.text


class Independence(NamedTuple):
    x: str
    y: str
    given: frozenset[str]

    def __repr__(self) -> str:
        return f"{self.x} _||_ {self.y}" + f" | {', '.join(sorted(self.given))}" * bool(self.given)


class Instrument(NamedTuple):
    instrument: str
    given: frozenset[str]

    def __repr__(self) -> str:
        return self.instrument + f" given {{{', '.join(sorted(self.given))}}}" * bool(self.given)

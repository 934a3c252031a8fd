"""The ID algorithm, in Tian and Pearl's form (2002), which is complete (Shpitser and Pearl 2006)."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scm import limits
from scm.errors import SCMError, listing
from scm.graph.equivalence import Admg
from scm.graph.formulas import Probability, Product, Writer, product, summed, terms_in
from scm.graph.reachability import components


class Hedge(NamedTuple):
    """Two sets, each joined by bidirected edges. The larger holds a treatment, and all of it leads to the smaller."""

    larger: frozenset[Any]
    smaller: frozenset[Any]


@dataclass(frozen=True, repr=False)
class Identification:
    """Truthy if the effect is identified. It then has a `formula`, and otherwise a `hedge`."""

    names: Sequence[str] = field(compare=False)
    treatments: tuple[int, ...]
    outcomes: tuple[int, ...]
    result: Product | Hedge

    def __bool__(self) -> bool:
        return not isinstance(self.result, Hedge)

    @property
    def hedge(self) -> Hedge | None:
        return None if self else Hedge(*(frozenset(self.names[node] for node in part) for part in self.result))  # type: ignore[index]

    @property
    def formula(self) -> str | None:
        return self._written(False)

    @property
    def latex(self) -> str | None:
        return self._written(True)

    def evaluate(self, source: Any) -> Any:
        """The formula's value, over treatments and outcomes, from a finite model or a table of discrete data."""
        from scm.graph.plug_in import evaluated

        if isinstance(self.result, Hedge):
            raise SCMError(str(self))
        return evaluated(self.result, self.names, self.treatments, self.outcomes, source)

    def __repr__(self) -> str:
        x, y = (listing(self.names[node] for node in nodes) for nodes in (self.treatments, self.outcomes))
        if self._is_too_long:
            return f"P({y} | do({x})) is identified, by a formula of more than {limits.EQUATION_NODES:,} terms"
        if (hedge := self.hedge) is None:
            return str(self.formula)
        larger, smaller = (listing(sorted(part)) for part in hedge)
        return f"P({y} | do({x})) is not identified: {{{larger}}} and {{{smaller}}} form a hedge"

    def _repr_latex_(self) -> str | None:
        return f"$${self.latex}$$" if self and not self._is_too_long else None

    @property
    def _is_too_long(self) -> bool:
        return not isinstance(self.result, Hedge) and terms_in(self.result) > limits.EQUATION_NODES

    def _written(self, is_latex: bool) -> str | None:
        if isinstance(self.result, Hedge):
            return None
        if self._is_too_long:
            raise SCMError(f"{self}. That is too long to write out, but evaluate() may still give its value")
        return Writer(self.names, is_latex).equation(self.outcomes, self.treatments, self.result)


def by_adjustment(treatments: Set[int], outcomes: Set[int], adjusted: Set[int]) -> Product:
    z = tuple(sorted(adjusted))
    return summed(
        adjusted,
        ((Probability(tuple(sorted(outcomes)), (*sorted(treatments), *z)), 1), *[(Probability(z), 1)] * bool(z)),
    )


def identified(graph: Admg, treatments: Set[int], outcomes: Set[int]) -> Product | Hedge:
    relevant = graph.ancestors(outcomes)
    places = {node: at for at, node in enumerate(graph.parents) if node in relevant}
    conditionals, earlier = {}, set[int]()
    for node in places:
        earlier.add(node)
        conditionals[node] = Probability((node,), tuple(sorted(graph.blanket(node, earlier))))
    needed = graph.ancestors(outcomes, relevant - treatments)
    parts = []
    for members in components([node for node in places if node in needed], lambda node: graph.spouses[node] & needed):
        wanted, district = set(members), graph.district(members[0], relevant)
        factor: Product = tuple((conditionals[node], 1) for node in sorted(district, key=places.__getitem__))
        while (above := graph.ancestors(wanted, district)) != wanted:
            if above == district:
                return Hedge(frozenset(district), frozenset(wanted))
            factor, district = summed(district - above, factor), graph.district(members[0], above)
            factor = _factor_of(district, factor, sorted(above, key=places.__getitem__))
        parts.append(summed(district - wanted, factor))
    return summed(needed - outcomes, product(parts))


def _factor_of(district: Set[int], joint: Product, order: Sequence[int]) -> Product:
    """The product, over the district's nodes, of each one's conditional given the earlier ones."""
    through = lambda count: summed(set(order[count:]), joint) if count else ()
    places = [at for at, node in enumerate(order) if node in district]
    starts, stops = set(places), {at + 1 for at in places}
    return product(map(through, sorted(stops - starts)), map(through, sorted(starts - stops)))

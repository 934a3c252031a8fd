"""Sums and products of observed probabilities, kept simple as they are built."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from scm import limits
from scm.errors import SCMError
from scm.graph.reachability import components


@dataclass(frozen=True)
class Probability:
    of: tuple[int, ...]
    given: tuple[int, ...] = ()

    depth, terms = 0, 1

    @property
    def free(self) -> frozenset[int]:
        return frozenset(self.of + self.given)


@dataclass(frozen=True)
class Sum:
    """Sums share their parts, so a formula can be exponentially longer than what is stored. Nothing may walk it all."""

    over: tuple[int, ...]
    body: "Product"

    def __post_init__(self) -> None:
        if self.depth > limits.NESTING:
            raise SCMError(f"the formula nests more than {limits.NESTING} sums. Ask about a smaller diagram")

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash((self.over, self.body))

    @functools.cached_property
    def depth(self) -> int:
        return 1 + max((factor.depth for factor, _ in self.body), default=0)

    @functools.cached_property
    def terms(self) -> int:
        return terms_in(self.body)

    @functools.cached_property
    def free(self) -> frozenset[int]:
        return free_in(self.body).difference(self.over)


Product = tuple[tuple[Probability | Sum, int], ...]  # factors with their powers


def free_in(formula: Product) -> frozenset[int]:
    return frozenset().union(*(factor.free for factor, _ in formula))


def terms_in(formula: Product) -> int:
    """The number of probabilities, once it is written out."""
    return sum(factor.terms * abs(power) for factor, power in formula)


def product(above: Iterable[Product], below: Iterable[Product] = ()) -> Product:
    powers: Counter[Probability | Sum] = Counter()
    for parts, sign in (above, 1), (below, -1):
        for part in parts:
            for factor, power in part:
                powers[factor] += sign * power
    return tuple((factor, power) for factor, power in powers.items() if power)


def summed(over: Set[int], formula: Product) -> Product:
    """Drops the probabilities that sum to 1, and takes out of each sum what does not depend on it."""
    factors, over, users = dict(enumerate(formula)), set(over), defaultdict(set)
    for at, (factor, _) in factors.items():
        for node in factor.free & over:
            users[node].add(at)
    pending = sorted(over)
    for node in pending:
        if node in over and len(users[node]) == 1:
            factor, power = factors[at := min(users[node])]
            if power == 1 and isinstance(factor, Probability) and factor.of == (node,):
                del factors[at]
                over.remove(node)
                for other in over.intersection(factor.given):
                    users[other].remove(at)
                    pending.append(other)

    def linked(item: int) -> Iterable[int]:
        """A factor is ~its place."""
        return factors[~item][0].free & over if item < 0 else [~at for at in users[item]]

    parts: list[Product] = []
    for group in components([*(~at for at in factors), *over], linked):
        nodes, body = (
            sorted(item for item in group if item >= 0),
            tuple(factors[~item] for item in sorted(group)[::-1] if item < 0),
        )
        if nodes and len(body) == 1 and isinstance(inner := body[0][0], Sum) and body[0][1] == 1:
            parts.append(summed({*nodes, *inner.over}, inner.body))
        else:
            parts.append(((Sum(tuple(nodes), body), 1),) if nodes else body)
    return product(parts)


class Writer:
    """A variable that a sum binds gets a prime if its name is in use there."""

    def __init__(self, names: Sequence[str], is_latex: bool) -> None:
        self._names, self._is_latex = names, is_latex

    def equation(self, outcomes: Sequence[int], treatments: Sequence[int], formula: Product) -> str:
        primes = dict.fromkeys([*outcomes, *treatments, *free_in(formula)], 0)
        do, bar = (r"\mathrm{do}", r"\mid") if self._is_latex else ("do", "|")
        effect = f"P({self._list(outcomes, primes)} {bar} {do}({self._list(treatments, primes)}))"
        text = f"{effect} = {self._product(formula, primes)}"
        if spare := sorted(primes.keys() - {*outcomes, *treatments}):
            text += (r", \quad \text{for any } " if self._is_latex else ", for any ") + self._list(spare, primes)
        return text

    def _list(self, nodes: Iterable[int], primes: Mapping[int, int]) -> str:
        return ", ".join(self._name(self._names[node]) + "'" * primes[node] for node in nodes)

    def _name(self, name: str) -> str:
        if not self._is_latex:
            return name if re.fullmatch(r"[\w.]+", name) else f"`{name}`"
        if re.fullmatch(r"[A-Za-z][0-9]*", name):
            return name[0] + f"_{{{name[1:]}}}" * bool(name[1:])
        escaped = re.sub(r"[\\^~{}$&#%_]", lambda found: _SPELLED.get(found[0], "\\" + found[0]), name)
        return rf"\text{{{escaped}}}"

    def _product(self, formula: Product, primes: Mapping[int, int]) -> str:
        above, below = ([factor for factor, power in formula for _ in range(sign * power)] for sign in (1, -1))
        top, bottom = self._factors(above, primes), self._factors(below, primes)
        if not below:
            return top
        return rf"\frac{{{top}}}{{{bottom}}}" if self._is_latex else f"[{top}] / [{bottom}]"

    def _factors(self, factors: Sequence[Probability | Sum], primes: Mapping[int, int]) -> str:
        parts, ordered = [], sorted(factors, key=lambda factor: isinstance(factor, Sum))
        for at, factor in enumerate(ordered):
            if isinstance(factor, Probability):
                given = (
                    (r" \mid " if self._is_latex else " | ") + self._list(factor.given, primes) if factor.given else ""
                )
                parts.append(f"P({self._list(factor.of, primes)}{given})")
                continue
            inner = {**primes, **{node: primes.get(node, -1) + 1 for node in factor.over}}
            over, body = self._list(factor.over, inner), self._product(factor.body, inner)
            text = rf"\sum_{{{over}}} {body}" if self._is_latex else f"Σ_{{{over}}} {body}"
            parts.append(text if at == len(ordered) - 1 else rf"\left[{text}\right]" if self._is_latex else f"[{text}]")
        return (r" \, " if self._is_latex else " ").join(parts) or "1"


_SPELLED = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"}

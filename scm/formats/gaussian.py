"""Linear-Gaussian networks in pgmpy's JSON."""

import json
import math
from collections import Counter
from typing import Any

from scm.equations.declarations import Equation
from scm.equations.expressions import Const, Draw, Expr, Op, Var, op
from scm.equations.families import FAMILIES
from scm.equations.system import System
from scm.errors import SCMError, listing, unknown

_INTERCEPT = "(Intercept)"


def parse(content: bytes) -> System:
    try:
        network = json.loads(content, object_pairs_hook=_without_repeats, parse_int=float)
    except (json.JSONDecodeError, RecursionError) as error:
        raise SCMError(f"this is not well-formed JSON: {error}") from None
    match network:
        case {"nodes": [*nodes], "cpds": dict(cpds)} if all(isinstance(node, str) for node in nodes):
            if odd := sorted(set(nodes) ^ set(cpds)):
                raise SCMError(f'"nodes" and "cpds" must name the same variables, but only one has {listing(odd)}')
        case _:
            raise SCMError('expected a linear-Gaussian network as pgmpy saves it, with "nodes", "arcs" and "cpds"')
    system = System({name: _equation(name, cpds) for name in nodes})
    arcs = {(parent, name) for name, equation in system.equations.items() for parent in equation.parents}
    stated = network.get("arcs", [list(arc) for arc in arcs])
    if odd := sorted(
        {str(list(arc)) for arc in arcs} ^ set(map(str, stated if isinstance(stated, list) else [stated]))
    ):
        raise SCMError(f'"arcs" and the coefficients must agree, but only one has {listing(odd)}')
    return system


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise SCMError(f"{repeated[0]} is defined twice")
    return dict(pairs)


def _equation(name: str, cpds: dict[str, Any]) -> Equation:
    match cpds[name]:
        case {"coefficients": dict(coefficients), "variance": stated} if _INTERCEPT in coefficients:
            variance = _number(name, "variance", stated)
        case _:
            raise SCMError(f'{name} needs "coefficients", with "{_INTERCEPT}" among them, and "variance"')
    if variance < 0:
        raise SCMError(f"the variance of {name} must be at least 0, but is {variance}")
    for parent in coefficients.keys() - {_INTERCEPT}:
        if parent not in cpds:
            raise SCMError(f"the coefficients of {name} name an {unknown('variable', parent, cpds)}")
    weights = {key: Const(_number(name, f"coefficient {key}", coefficients[key])) for key in sorted(coefficients)}
    terms: list[Expr] = [
        weights.pop(_INTERCEPT),
        *(op("mul", weight, Var(parent)) for parent, weight in weights.items()),
    ]
    mean = Op("add", tuple(terms)) if len(terms) > 1 else terms[0]
    return Equation(Draw(FAMILIES["Normal"], (mean, Const(math.sqrt(variance))), name, "0"))


def _number(name: str, what: str, value: Any) -> float:
    match value:
        case [float(number)] | float(number) if math.isfinite(number):
            return number
    raise SCMError(f"the {what} of {name} must be one finite number, but is {value!r}")

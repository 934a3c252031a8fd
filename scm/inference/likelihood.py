"""The log density of observed values, with the other variables summed or integrated out exactly."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scm.equations.expressions import Var
from scm.equations.system import System
from scm.errors import SCMError, listing
from scm.graph.reachability import components
from scm.inference.constraints import Constraint, mentioned
from scm.inference.elimination import NotExact
from scm.inference.exact import PATIENT, Exact, Posterior, in_chunks


def log_likelihood(system: System, constraints: Sequence[Constraint], columns: Sequence[np.ndarray]) -> np.ndarray:
    logs = np.zeros(len(columns[0]) if columns else 1)
    _require_density(system, set(mentioned(constraints)))
    are_values = all(isinstance(constraint.expr, Var) for constraint in constraints)
    for part, own in (
        system.remembered(independent_parts, tuple(constraints)) if are_values else [(system, [*constraints])]
    ):

        def compute(chunk: list[np.ndarray], _: slice, part: System = part, own: list[Constraint] = own) -> np.ndarray:
            return Exact(part, own, [], chunk, PATIENT).first(_log_density, solved_first=True)

        try:
            for rows, found in in_chunks(columns, compute):
                logs[rows] += found
        except NotExact as error:
            raise SCMError(
                f"the density of {listing(mentioned(own))} has no exact value: {error}. Unobserved variables are "
                "summed out if they are finite, and integrated out if they are normal and act linearly"
            ) from None
    return logs


def _log_density(posterior: Posterior) -> np.ndarray:
    if not posterior.has_density:
        raise SCMError("no density exists, since some of the continuous variables determine another. Leave it out")
    return posterior.log_evidence()


def independent_parts(system: System, constraints: Sequence[Constraint]) -> list[tuple[System, list[Constraint]]]:
    """The likelihood's factors: variables that share unobserved noise, with their observed parents as constants.

    Those that have only observed parents come as one.
    """
    seen = dict(zip(mentioned(constraints), constraints))
    needed = system.ancestors(seen)
    links = defaultdict(list)
    for name in needed:
        for parent in system.equations[name].parents:
            if parent not in seen:
                links[name].append(parent)
                links[parent].append(name)
    groups = [[name for name in seen if name not in links]]
    groups += components([name for name in seen if name in links], links.__getitem__)
    parts = []
    for group in filter(None, groups):
        outside = {parent for name in group for parent in system.equations[name].parents}.difference(group)
        equations = {name: system.equations[name].fixed_at(seen[name].low) for name in outside}
        equations |= {name: system.equations[name] for name in group}
        ordered = {name: equations[name] for name in needed if name in equations}
        parts.append((System(ordered, system.params), [seen[name] for name in group if name in seen]))
    return parts


def _require_density(system: System, seen: set[str]) -> None:
    """Refuses a continuous variable that the other observed ones determine."""
    continuous, open_noise = set[str](), set[str]()
    for name in system.ancestors(seen):
        equation = system.equations[name]
        is_real = system.ranges[name] is None
        draws = any(not draw.family.integer_range for draw in equation.draws)
        if is_real and (draws or not continuous.isdisjoint(equation.parents)):
            continuous.add(name)
        if equation.draws or not open_noise.isdisjoint(parent for parent in equation.parents if parent not in seen):
            open_noise.add(name)
        elif name in seen and name in continuous:
            raise SCMError(
                f"no density exists, since {name} is determined by {listing(equation.parents)}. Leave it out"
            )

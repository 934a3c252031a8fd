"""An adjustment set, judged by the graph and by what its formula gives in the population."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scm import limits
from scm.arguments import stream_key
from scm.engine.runner import Plan
from scm.engine.sampling import drawn
from scm.equations.declarations import Equation
from scm.equations.expressions import Const, Param, Var, negated, op
from scm.equations.labels import as_number, spelled_numbers
from scm.equations.queries import Query, Term, fixed_value, levels
from scm.equations.system import System
from scm.equations.worlds import potential_outcomes
from scm.errors import SCMError, listing
from scm.graph import Graph, Verdict
from scm.inference.abduction import Abduction
from scm.inference.answers import UNSEEN_DRAWS, Effort, answers, require
from scm.inference.constraints import Constraint, mentioned
from scm.inference.elimination import NotExact
from scm.inference.estimate import Estimate, with_error
from scm.inference.exact import Exact, in_chunks
from scm.inference.groups import Unseen
from scm.inference.likelihood import independent_parts, log_likelihood
from scm.inference.sampled import FEWEST_HITS
from scm.inference.tempering import Collapsed
from scm.inference.weights import Impossible
from scm.observations import complete_pattern
from scm.text import advice, aligned, braced, judgement
from scm.tracing.functions import declaration

_MOST_STRATA, _INNER_DRAWS, _MOST_WORK, _MOST_SETS = 2**18, 10, 3 * 10**9, 5
_DIFFERENCE = op("add", Param("1"), negated(Param("0")))


@dataclass(frozen=True, repr=False, eq=False)
class Adjustment:
    """`valid` is the graph's verdict. `adjusted` and `bias` are NaN where `positivity` fails."""

    effect: str
    adjust_for: tuple[str, ...]
    verdict: Verdict
    positivity: Verdict
    truth: Estimate
    adjusted: Estimate
    naive: Estimate
    bias: Estimate
    adjustment_sets: list[set[str]]

    @property
    def valid(self) -> bool:
        return bool(self.verdict)

    @property
    def reason(self) -> str:
        return self.verdict.reason + (
            "" if self.positivity else f"; {'but' if self.valid else 'and'} {self.positivity.reason}"
        )

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {"truth": self.truth, "naive": self.naive, "adjusted": self.adjusted, "bias": self.bias}

    def __bool__(self) -> bool:
        return self.valid and bool(self.positivity)

    def __repr__(self) -> str:
        meanings = "from do()", "without adjustment", f"for {braced(self.adjust_for)}", "adjusted less truth"
        rows = [
            [name, "undefined" if math.isnan(each.value) else with_error(each.value, each.stderr, 7), meaning]
            for (name, each), meaning in zip(self.estimates.items(), meanings)
        ]
        verdict = judgement(self.adjust_for, self.valid, self.reason)
        return "\n".join([self.effect, *aligned(rows), "", verdict, *[advice(self.adjustment_sets)] * (not self.valid)])


def check_adjustment(
    system: System, graph: Graph, x: str, y: str, z: Sequence[str], contrast: Any, level: Any, effort: Effort
) -> Adjustment:
    for name in x, y, *z:
        system.equation(name)
    verdict, states = graph.is_adjustment_set(x, y, z), system.equations[x].states
    if isinstance(contrast, str) or np.shape(contrast) != (2,):
        raise SCMError(f"contrast takes two values of {x}, but got {contrast!r}")
    try:
        settings = [fixed_value(x, states, value) for value in contrast]
    except SCMError as error:
        raise SCMError(f"{error}. Name the two values to compare with contrast=") from None
    system, outcome, quantity = _with_outcome(system, y, level)
    joint, copies = potential_outcomes(system, x, outcome, [(v, declaration(x, v)) for v in contrast])
    done = [Term("mean", Var(copy), None, "") for copy in copies]
    seen = [Term("mean", Var(outcome), op("eq", Var(x), at), f"{x}={v}") for at, v in zip(settings, contrast)]
    effect = f"{quantity} at {x}={contrast[1]} less that at {x}={contrast[0]}"
    done_effect, seen_effect = answers(
        [(joint, Query(_DIFFERENCE, tuple(terms), effect)) for terms in (done, seen)], effort
    )
    truth, undefined = require(done_effect), Estimate(math.nan, math.nan, False, 0, effort.seed)
    naive = adjusted = undefined if isinstance(seen_effect, Unseen) else require(seen_effect)
    positivity = Verdict(True, f"both values of {x} can occur wherever the check looked")
    if naive is undefined:
        positivity = Verdict(False, f"positivity fails: {seen_effect}")
    elif z:
        try:
            adjusted = _Formula(system, x, outcome, z, settings, effort).value()
        except Impossible as error:
            adjusted, positivity = undefined, Verdict(False, f"positivity fails: {error}")
        except Collapsed as error:
            raise SCMError(
                f"some values of {listing([x, *z])} could not be conditioned on: the evidence {error}"
            ) from None
    gap = adjusted.value - truth.value
    # The naive contrast shares its draws with the truth, so their errors may add in full.
    stderr = adjusted.stderr + truth.stderr if adjusted is naive else math.hypot(adjusted.stderr, truth.stderr)
    gap, stderr = (0.0 if abs(number) <= 1e-12 * abs(truth.value) else number for number in (gap, stderr))
    bias = replace(adjusted, value=gap, stderr=stderr, exact=adjusted.exact and truth.exact)
    sets = list(itertools.islice(graph.adjustment_sets(x, y), _MOST_SETS))
    return Adjustment(effect, tuple(z), verdict, positivity, truth, adjusted, naive, bias, sets)


def _with_outcome(system: System, y: str, level: Any) -> tuple[System, str, str]:
    """With the number whose mean is compared as a variable; its name; and how it is shown."""
    states, name = system.equations[y].states, system.fresh(f"the value of {y}")
    if level is not None:
        expr, shown = op("eq", Var(y), fixed_value(y, states, level)), f"P({y}={level})"
        return system.with_equations({name: Equation(expr)}), name, shown
    if not states:
        return system, y, f"E[{y}]"
    if not spelled_numbers(states):
        raise SCMError(f"{y} has the labels {listing(map(repr, states))}, and so no mean. Name one with level=")
    return system.with_equations({name: Equation(as_number(y, states, Var(y)))}), name, f"E[{y}]"


class _Formula:
    """The mean over Z of E[Y | X=second, Z] - E[Y | X=first, Z], with each conditional mean taken from the model."""

    def __init__(
        self, system: System, x: str, y: str, z: Sequence[str], settings: Sequence[Const], effort: Effort
    ) -> None:
        self._system, self._x, self._y, self._z, self._settings, self._effort = system, x, y, z, settings, effort
        self._abductions: dict[tuple[Constraint, ...], Abduction] = {}
        self._may_be_exact = effort.method != "sample"

    def value(self) -> Estimate:
        reason = "the covariates are neither finite nor linear in normal noise"
        if self._may_be_exact and (strata := self._finite_strata() or self._centre()):
            try:
                return Estimate(float(self._contrasts(strata[0], None) @ strata[1]), 0.0, True, 0, self._effort.seed)
            except NotExact as error:
                reason, self._may_be_exact = str(error), False
        if self._effort.method == "exact":
            raise SCMError(f'the adjustment formula has no exact value: {reason}. Use method="auto"')
        return self._sampled()

    def _finite_strata(self) -> tuple[np.ndarray, np.ndarray] | None:
        with contextlib.suppress(SCMError):
            domains = [list(levels(self._system, [name], limits.DISTRIBUTION_VALUES)) for name in self._z]
            if math.prod(map(len, domains)) <= _MOST_STRATA:
                points = np.array(np.meshgrid(*domains), float).reshape(len(domains), -1)
                logs = log_likelihood(self._system, self._constraints(points), list(points))
                return points[:, logs > -np.inf], np.exp(logs[logs > -np.inf])
        return None

    def _centre(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Where all is jointly normal, the conditional mean is linear, so the covariates' means stand for them."""
        names = [*self._z, self._x, self._y]
        with contextlib.suppress(NotExact):
            gaussian = Exact(self._system, [], names).first(lambda posterior: posterior.gaussian)
            if gaussian:
                return np.array([gaussian.statistic("mean", Var(name)) for name in names][:-2], float).reshape(
                    -1, 1
                ), np.ones(1)
        return None

    def _sampled(self) -> Estimate:
        effort, parts, done = self._effort, list[np.ndarray](), 0
        n = max(FEWEST_HITS, effort.n // _INNER_DRAWS if effort.may_draw_more else effort.n)
        plan = Plan(self._system, self._z, np.dtype(float))
        while done < n and not (effort.may_draw_more and sum(a.work for a in self._abductions.values()) > _MOST_WORK):
            count, stream = min(n - done, max(256, done), 2**15), ["adjustment", done]
            parts.append(self._contrasts(drawn(plan, stream_key(effort.seed, [*stream, "strata"]), count), stream))
            done += count
        contrasts = np.concatenate(parts)
        unseen = UNSEEN_DRAWS / done * (self._system.ranges[self._y] is not None)
        return Estimate(
            float(contrasts.mean()), math.hypot(contrasts.std(ddof=1) / done**0.5, unseen), False, done, effort.seed
        )

    def _constraints(self, points: np.ndarray) -> list[Constraint]:
        return complete_pattern(self._system, self._z, points).constraints

    def _contrasts(self, points: np.ndarray, stream: object) -> np.ndarray:
        """For each point of the covariates. Without a stream, exactly or not at all."""
        means, stratum = [], self._constraints(points)
        for setting in self._settings:
            try:
                means.append(self._means((*stratum, Constraint(Var(self._x), setting)), points, stream))
            except Impossible as error:
                where = [self._shown(name, value) for name, value in zip(self._z, points[:, error.row])]
                raise Impossible(
                    f"{self._shown(self._x, setting.value)} is never seen where {listing(where)}"
                ) from None
        return means[1] - means[0]

    def _means(self, constraints: tuple[Constraint, ...], points: np.ndarray, stream: object) -> np.ndarray:
        def exactly(columns: list[np.ndarray], part: slice) -> np.ndarray:
            means, is_possible = Exact(self._system, constraints, [self._y], columns).statistic("mean", Var(self._y))
            if not is_possible.all():
                raise Impossible(row=part.start + int(is_possible.argmin()))
            return np.broadcast_to(means, len(columns[0]))

        try:
            if self._may_be_exact:
                return np.concatenate([means for _, means in in_chunks(list(points), exactly)])
        except NotExact:
            if stream is None:
                raise
            self._may_be_exact = False
        if constraints not in self._abductions:
            self._abductions[constraints] = abduction = Abduction(*self._relevant(constraints), [self._y], len(points))
            if abduction.found.unsolved:
                raise SCMError(f"the value of {abduction.found.unsolved[0]} cannot be solved for a noise of its own")
        (draws,) = self._abductions[constraints].draws(list(points), _INNER_DRAWS, self._effort.seed, stream)
        return draws.reshape(-1, _INNER_DRAWS).mean(1)

    def _relevant(self, constraints: Sequence[Constraint]) -> tuple[System, list[Constraint]]:
        """A covariate whose unobserved causes reach neither X nor Y is simply set, which spares weighting on it."""
        fixed: dict[str, Equation] = {}
        for part, own in independent_parts(self._system, [*constraints, Constraint(Var(self._y), Const(0))]):
            if not {self._x, self._y} & part.equations.keys():
                fixed |= {name: part.equations[name].fixed_at(each.low) for name, each in zip(mentioned(own), own)}
        rest = [each for name, each in zip(mentioned(constraints), constraints) if name not in fixed]
        return self._system.with_equations(fixed), rest

    def _shown(self, name: str, value: float) -> str:
        states = self._system.equations[name].states
        return f"{name}={states[int(value)] if states else format(value, '.6g')}"

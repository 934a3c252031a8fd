"""Queries answered by streaming draws. A condition keeps the draws in which it holds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scm.engine import noise
from scm.engine.runner import Plan
from scm.engine.sampling import stream
from scm.equations.expressions import Const, Draw, Expr, Op, Var, op, walk
from scm.equations.operations import evaluate
from scm.equations.queries import Query, Term
from scm.equations.ranges import range_of
from scm.equations.system import Equation, System
from scm.errors import SCMError
from scm.inference.estimate import Estimate
from scm.inference.moments import Moments, Source

DEFAULT_DRAWS = 10**6
_FEWEST_HITS = 30
_MOST_DRAWS, _MOST_WORK = 10**8, 4 * 10**9  # where drawing more stops, in draws and in rows times draws
_HEAVY_SHARE, _HEAVY_FROM = 0.2, 10**5
# No hit in n draws bounds a probability by 3 / n with 95% confidence, as a standard error of 1.5 / n would.
_UNSEEN_DRAWS = 1.5


class TooFewDraws(SCMError):
    """More draws might settle it."""


class Unseen(SCMError):
    """The condition held in too few draws."""


class RarelySeen(Unseen, TooFewDraws):
    pass


def estimate(
    system: System, queries: Sequence[Query], n: int, seed: int, may_draw_more: bool
) -> list[Estimate | SCMError]:
    """Each query's answer on the same draws, or the reason why it has none."""
    lines = _Lines(system)
    sources = [[lines.source(term) for term in query.terms] for query in queries]
    plan = Plan(lines.system(), lines.names, np.dtype("float64"))
    noisy = _noisy_variables(plan.system, lines.names)
    totals, done, n = _Tally(sources), 0, n if noisy else 1
    while True:
        for part in stream(plan, noise.key(seed), done, n, lambda: _Tally(sources)):
            totals.merge(part)
        answers = [
            _answer(_Run(system, noisy, query, moments, n, seed)) for query, moments in zip(queries, totals.moments)
        ]
        is_affordable = 10 * n <= _MOST_DRAWS and 10 * n * plan.rows <= _MOST_WORK
        if not (may_draw_more and is_affordable and any(isinstance(answer, TooFewDraws) for answer in answers)):
            return answers
        done, n = n, 10 * n


def require(answer: Estimate | SCMError) -> Estimate:
    if isinstance(answer, SCMError):
        raise SCMError(str(answer))
    return answer


class _Lines:
    """The variables to draw: those that a term names outright, and a new one for each other expression."""

    def __init__(self, system: System) -> None:
        self._system, self._added = system, dict[str, Equation]()
        self._lines: dict[Expr, int] = {}
        self.names: list[str] = []

    def source(self, term: Term) -> Source:
        # Under the condition, E[log(X) | X > 0] never takes the log of a negative number.
        target = op("if", term.condition, term.target, Const(0)) if term.condition else term.target
        return Source(
            self._line(target),
            self._line(term.condition) if term.condition else None,
            2 if term.statistic == "variance" else 1,
            range_of(term.target, self._system.ranges) is not None,
        )

    def system(self) -> System:
        return System({**self._system.equations, **self._added}, self._system.params) if self._added else self._system

    def _line(self, expr: Expr) -> int:
        if expr not in self._lines:
            name = expr.name if isinstance(expr, Var) else f"part {len(self._added) + 1} of the query"
            if not isinstance(expr, Var):
                while name in self._system.equations or name in self._system.params:
                    name += "'"
                self._added[name] = Equation(expr)
            self._lines[expr] = len(self.names)
            self.names.append(name)
        return self._lines[expr]


class _Tally:
    def __init__(self, sources: Sequence[Sequence[Source]]) -> None:
        self.moments = [Moments(each) for each in sources]

    def __call__(self, start: int, values: np.ndarray) -> None:
        lines = values.astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            for moments in self.moments:
                moments.add(lines)

    def merge(self, other: "_Tally") -> None:
        with np.errstate(all="ignore"):
            for mine, theirs in zip(self.moments, other.moments):
                mine.merge(theirs)


def _noisy_variables(system: System, names: Sequence[str]) -> set[str]:
    noisy: set[str] = set()
    for name in system.ancestors(names):
        if _is_noisy(system.equations[name].expr, noisy):
            noisy.add(name)
    return noisy


def _is_noisy(expr: Expr, noisy: set[str]) -> bool:
    return any(isinstance(node, Draw) or (isinstance(node, Var) and node.name in noisy) for node in walk(expr))


@dataclass(frozen=True)
class _Run:
    system: System
    noisy: set[str]
    query: Query
    moments: Moments
    n: int
    seed: int


def _answer(run: _Run) -> Estimate | SCMError:
    try:
        with np.errstate(all="ignore"):
            return _estimate(run)
    except SCMError as error:
        return error


def _estimate(run: _Run) -> Estimate:
    query, hits = run.query, run.moments.hits
    if not np.isfinite(hits).all():
        raise SCMError(f"the squares that the standard error of {query.text} needs overflow. Rescale the variable")
    is_random = np.array([_is_noisy(term.target, run.noisy) for term in query.terms])
    for index, term in enumerate(query.terms):
        _require_enough(run, term, index)
    values, covariance = run.moments.terms()
    covariance *= np.outer(is_random, is_random)
    ranges = [range_of(term.target, run.system.ranges) for term in query.terms]
    # What one more draw of a kind not yet seen could add. It matters only where hardly any draw differs from the rest.
    unseen = is_random * _UNSEEN_DRAWS / hits
    is_lumpy = np.array([bounds is not None for bounds in ranges]) | (np.diag(covariance) <= 0)

    def propagated(expr: Expr) -> tuple[float, float]:
        value = float(evaluate(expr, np, {str(i): v for i, v in enumerate(values)}))
        nudged = values + 1e-100j * np.eye(len(values))  # The complex step gives derivatives without cancellation.
        slope = np.array([evaluate(expr, np, {str(i): v for i, v in enumerate(row)}).imag for row in nudged]) * 1e100
        doubt = (slope * unseen) ** 2 @ (is_lumpy | (value == 0))
        return value, math.sqrt(max(slope @ covariance @ slope, 0) + doubt)

    for divisor in _divisors(query.formula):
        value, stderr = propagated(divisor)
        if stderr > 0 and abs(value) < 3 * stderr:
            raise TooFewDraws(
                f"{query.text} divides by, or takes the log of, {value:.3g} ± {stderr:.2g}, which {run.n:,} draws "
                "cannot tell from 0. Raise n"
            )
    value, stderr = propagated(query.formula)
    if not math.isfinite(value) or not math.isfinite(stderr):
        raise SCMError(f"{query.text} is not a finite number: its terms are {', '.join(f'{v:.6g}' for v in values)}")
    conditions = [term.condition for term in query.terms if term.condition]
    is_exact = not is_random.any() and not any(_is_noisy(condition, run.noisy) for condition in conditions)
    return Estimate(value, stderr, is_exact, run.n, run.seed)


def _require_enough(run: _Run, term: Term, index: int) -> None:
    hits, n = int(run.moments.hits[index]), run.n
    if term.condition and not _is_noisy(term.condition, run.noisy):
        if not hits:
            raise Unseen(f"the evidence {term.after_bar} is impossible")
    elif term.condition and hits < _FEWEST_HITS:
        if not hits and _pins_a_real(term.condition, run.system):
            raise Unseen(
                f"none of {n:,} draws meets {term.after_bar}. Sampling cannot condition on the exact value of a "
                "continuous variable: give an interval, as in 0.9 < X < 1.1, or set the value with do()"
            )
        raise RarelySeen(
            f"{hits} of {n:,} draws meet {term.after_bar}, and at least {_FEWEST_HITS} are needed. "
            f"The evidence is {'impossible or ' * (not hits)}too rare for this n"
        )
    if hits < _FEWEST_HITS and _is_noisy(term.target, run.noisy):
        raise TooFewDraws(f"a standard error needs at least {_FEWEST_HITS} draws, but n is {n}")
    if hits >= _HEAVY_FROM and (share := run.moments.largest_share(index)) > _HEAVY_SHARE:
        raise TooFewDraws(
            f"in {run.query.text}, one of {hits:,} draws carries {share:.0%} of the variance, so no standard error "
            "would be honest. The mean or the variance may not exist: ask for a probability, or raise n"
        )


def _pins_a_real(condition: Expr, system: System) -> bool:
    equalities = [node for node in walk(condition) if isinstance(node, Op) and node.name == "eq"]
    return any(
        range_of(a, system.ranges) is None and not isinstance(a, Const) for node in equalities for a in node.args
    )


def _divisors(formula: Expr) -> list[Expr]:
    """The parts at whose zero the formula is singular, and so the delta method fails."""
    found = []
    for node in walk(formula):
        match node:
            case Op("div", (_, part)) | Op("log" | "sqrt", (part,)):
                found.append(part)
            case Op("logit", (part,)):
                found += [part, op("add", part, Const(-1))]
            case Op("pow", (part, exponent)) if not (isinstance(exponent, Const) and exponent.value >= 1):
                found.append(part)
    return found
